"""Compare two models. `compare` is the way in, and `Diff` what comes out."""

from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from rulegen.collector import collector_paused
from rulegen.diffing.diff_report import MOST_LISTED, diff_blocks
from rulegen.diffing.differences import Change, Differences, Walk, overrides_alone
from rulegen.diffing.effect import Effect
from rulegen.diffing.rule_changes import RuleChanges, rule_changes
from rulegen.diffing.stand_ins import renaming, rewritten_answers, rewritten_expressions
from rulegen.errors import RulegenError, option, unknown
from rulegen.ir.links import link_of
from rulegen.ir.model import Assumptions, Decision, Model, limits_rows
from rulegen.ir.outputs import check_output, class_costs
from rulegen.ir.rules import is_ordered
from rulegen.present.blocks import as_markdown, as_text
from rulegen.rules.flattening import rule_model
from rulegen.rules.projection import Tolerance
from rulegen.solver.alignment import computed_differently
from rulegen.solver.search import DEFAULT_BUDGET

if TYPE_CHECKING:
    from rulegen.diffing.paired_trees import ScoreChanges
    from rulegen.diffing.sum_differences import SumDifferences
    from rulegen.diffing.worst_row import WorstRow

COMPARED = "label", "probability", "probabilities", "rule", "score"


class Diff(Struct, frozen=True, dict=True):
    """How two rule sets differ. Printing it gives the report that the command prints.

    complete: there is no difference beyond `changes`. Where a sum answers, `changes` has only an
        example of each direction.
    effect: what the changes do to the rows of a table, if one was given.
    scores: how the trees differ, if both models are additive.
    worst: the row that moves most, of those that a search tried, if a model is additive.
    exceptions: in words, the rows that were not compared, since two languages part on them.
    ran_out: there may be more differences even apart from those.
    overrides_differ: they are different policies, whether or not any answer changes today.
    """

    first: Model
    second: Model
    output: str
    tolerance: float
    changes: list[Change]
    complete: bool
    effect: Effect | None = None
    scores: "ScoreChanges | None" = None
    worst: "WorstRow | None" = None
    exceptions: tuple[str, ...] = ()
    overrides_differ: bool = False
    ran_out: bool = False

    @property
    def is_additive(self) -> bool:
        return self.first.is_additive or self.second.is_additive

    @property
    def limits_rows(self) -> bool:
        return limits_rows(self.first.assumptions) or limits_rows(self.second.assumptions)

    @cached_property
    def is_written(self) -> bool:
        """Whether both were imported from source code, whose amounts are never rounded."""
        return not self.is_additive and _is_written(self.first) and _is_written(self.second)

    @cached_property
    def rules(self) -> RuleChanges:
        """The rules that were added, removed or changed. None are, beside an additive model."""
        if self.is_additive:
            return RuleChanges([], 0, (0, 0))
        return rule_changes(self.first, self.second, self.output, Tolerance(self.tolerance))

    @cached_property
    def renaming(self) -> "tuple[dict[str, str], Diff] | None":
        """New names for columns that explain an edit, and what differs even so."""
        return renaming(self, self._compared) if self._is_edit else None

    @property
    def renamed(self) -> dict[str, str]:
        """The new name of each column, if written rules differ in nothing else."""
        return self.renaming[0] if self.renaming and self.renaming[1].same else {}

    @cached_property
    def rewritten(self) -> dict[str, str]:
        """The new text of each expression that may mean the same, if nothing else differs."""
        if not self._is_edit or self.renamed:
            return {}
        found = rewritten_expressions(self.first, self.second, self._compared)
        return found or (rewritten_answers(self) if self.complete else {})

    @property
    def _is_edit(self) -> bool:
        return bool(self.changes) and self.is_written and self.output == "label"

    def _compared(self, first: Model, second: Model) -> "Diff | None":
        try:
            return compare(first, second, tolerance=self.tolerance)
        except RulegenError:
            return None

    @cached_property
    def decisions(self) -> tuple[Decision, Decision] | None:
        """Before and after, if two additive models weigh their probabilities differently."""
        first, second = self.first, self.second
        if self.same or self.output != "label" or not (first.is_additive and second.is_additive):
            return None
        was, now = (
            {label: cost for label, cost in zip(model.classes, class_costs(model)) if cost != 1}
            for model in (first, second)
        )
        return None if was == now else (first.decision, second.decision)

    @property
    def same(self) -> bool | None:
        """True is a proof for every possible row. None means that rulegen could not decide."""
        if self.changes or self.overrides_differ:
            return None if self.rewritten and not self.overrides_differ else False
        if self.complete:
            return True
        # A row of the table settles it too, unless it may be one that breaks an assumption.
        return False if self.effect and self.effect.moved and not self.limits_rows else None

    def text(self, most: int | None = MOST_LISTED, width: int | None = None) -> str:
        return as_text(diff_blocks(self, most), width)

    def markdown(self, most: int | None = MOST_LISTED) -> str:
        return as_markdown(diff_blocks(self, most))

    def json(self) -> str:
        from rulegen.diffing.diff_json import diff_json

        return diff_json(self)

    __repr__ = text


def check_comparable(first: Model, second: Model, output: str, tolerance: float) -> None:
    if output == "points":
        raise RulegenError(
            f"diff always lists the points that changed. Use {option('output', 'score')}."
        )
    if output not in COMPARED:
        raise unknown("output", output, COMPARED)
    for model in (first, second):
        link_of(model)
        check_output(model, output)
        if tolerance and model.task == "classification" and output in ("label", "rule"):
            raise RulegenError(
                f"{option('tolerance')} is for amounts and probabilities, not for labels."
            )


@collector_paused()
def compare(
    first: Model,
    second: Model,
    output: str = "label",
    tolerance: float = 0.0,
    budget: int = DEFAULT_BUDGET,
    effect: Effect | None = None,
) -> Diff:
    """Among the rows that keep to both models' assumptions, and those that an override takes.

    `effect` is what was measured on a table. Its rows that moved most start the search for worse.
    """
    check_comparable(first, second, output, tolerance)
    alike = Tolerance(tolerance)
    models = (rule_model(first), rule_model(second)) if output == "rule" else (first, second)
    policy = Differences([], True)
    if (first.overrides or second.overrides) and output != "score":
        policies = overrides_alone(first), overrides_alone(second)
        policy = Walk(*policies, "label", Tolerance(), budget).differences()

    # Policy holds on every row, so where it changed no assumption limits the search.
    walk = Walk(*models, output, alike, budget)
    is_apart = bool(policy.changes) and limits_rows(walk.assumptions)
    if sums := _sums_of(walk):
        sums.try_rows()
    changes, complete = walk.differences(sums, overridden=False if is_apart else None)
    if is_apart:
        old, new = (model.replace(assumptions=Assumptions()) for model in models)
        unlimited = Walk(old, new, output, alike, budget)
        more = unlimited.differences(_sums_of(unlimited), overridden=True)
        changes, complete = changes + more.changes, complete and more.complete

    complete &= policy.complete
    exceptions = tuple(computed_differently(first, second))
    # Code that marks no overrides may still state the policy, so only its answers are compared.
    is_marked = all(model.overrides or not _is_written(model) for model in (first, second))
    return Diff(
        first,
        second,
        output,
        tolerance,
        changes,
        complete and not exceptions,
        effect,
        scores=sums.score_changes() if sums and first.is_additive == second.is_additive else None,
        worst=sums.worst_row(effect.shift if effect else None) if sums and not complete else None,
        exceptions=exceptions,
        overrides_differ=is_marked and bool(policy.changes),
        ran_out=not complete,
    )


def _sums_of(walk: Walk) -> "SumDifferences | None":
    if not (walk.first.is_additive or walk.second.is_additive):
        return None
    from rulegen.diffing.sum_differences import SumDifferences

    return SumDifferences(walk)


def _is_written(model: Model) -> bool:
    return any(map(is_ordered, model.trees))
