"""`rulegen.diff`."""

from typing import Unpack

from rulegen.api.arguments import public
from rulegen.diffing.diff import find_differences
from rulegen.diffing.diff_report import MOST_LISTED, Diff, diff_blocks
from rulegen.errors import RulegenError, option
from rulegen.ir.model import Model, Task
from rulegen.ir.outputs import Output, check_output
from rulegen.ir.overrides import grafted
from rulegen.options import Data, DatabaseOptions, SourceOptions, given_in
from rulegen.rules.flattening import rule_model
from rulegen.rules.projection import Tolerance
from rulegen.solver.search import DEFAULT_BUDGET


def _diff_html(result: Diff) -> str:
    from rulegen.reporting.notebook import blocks_html

    return blocks_html(diff_blocks(result, MOST_LISTED))


# Notebooks look for this method. It is added here because diffing may not import the report.
Diff._repr_html_ = _diff_html  # type: ignore[attr-defined]


@public
def diff(
    first: Model,
    second: Model,
    *,
    data: Data = None,
    id: str | None = None,
    target: str | None = None,
    task: Task | None = None,
    output: Output = "label",
    tolerance: float = 0.0,
    budget: int = DEFAULT_BUDGET,
    **options: Unpack[SourceOptions],
) -> Diff:
    """Prove that two models agree on every possible row, or find where they do not.

    Args:
        first: The earlier model.
        second: The later one.
        data: A table whose changed rows are counted. A Spark DataFrame is counted in Spark.
        id: The table's column that names each row.
        target: The label's column, if the models do not name it.
        task: Whether whole-number answers are scored as classes or amounts.
        output: What to compare.
        tolerance: Amounts or probabilities this close count as equal.
        budget: The solver's steps to spend on hard questions.
        **options: Where the table is, and how to read it.

    Returns:
        `same` (None if undecided), the `changes`, and with a table their `effect` on its rows.
        For additive models, `changes` are examples, and `scores` says how the trees differ.

    Example:
        >>> golf = rulegen.load("samples/emitted/golf.json")
        >>> rulegen.diff(golf, rulegen.load("samples/emitted/golf.py")).same
        True
    """
    alike = Tolerance(tolerance)
    for model in (first, second):
        check_output(model, output)
        if tolerance and model.task == "classification" and output in ("label", "rule"):
            raise RulegenError(
                f"{option('tolerance')} is for amounts and probabilities, not for labels."
            )
    if output == "points":
        raise RulegenError(
            f"diff always lists the points that changed. Use {option('output', 'score')}."
        )
    has_rows = data is not None or bool(given_in(DatabaseOptions, options))
    if not has_rows and (id or target):
        raise RulegenError(
            f"{option('id')} and {option('target')} name columns of a table. Give it with "
            f"{option('data')}."
        )
    effect = None
    if has_rows:
        from rulegen.execute.changed_rows import measure

        effect = measure((first, second), data, id, target, task, output, alike, options)
    first, second = grafted(first), grafted(second)
    if output == "rule":
        first, second = rule_model(first), rule_model(second)
    if first.is_additive or second.is_additive:
        from rulegen.diffing.additive_diff import compare_additive

        found, scores = compare_additive(first, second, output, alike, budget)
    else:
        found, scores = find_differences(first, second, output, alike, budget), None
    return Diff(first, second, output, tolerance, *found, effect, scores)
