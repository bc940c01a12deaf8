"""The model: its features, its trees, and how the leaves that a row reaches become an answer."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from rulegen.errors import RulegenError, plural
from rulegen.ir.conditions import ALWAYS, Condition, In, all_of, tests_of
from rulegen.ir.expr import Sql
from rulegen.ir.origin import Origin
from rulegen.ir.schema import Feature, Record, SqlLiterals
from rulegen.ir.tree import Answer, Node, Tree

Task = Literal["classification", "regression"]
TASKS: tuple[Task, ...] = get_args(Task)


class Assumptions(Struct, frozen=True):
    """What the user promised about rows. Answers are preserved only for rows that keep to it.

    `decimals` pairs a column with its decimal places: 0 for whole numbers.
    """

    condition: Condition = ALWAYS
    decimals: tuple[tuple[str, int], ...] = ()
    gaps_filled: bool = False


class Decision(Record, frozen=True):
    """How class probabilities become a label. By default the likeliest class wins.

    positive: the class that matters. With a `threshold`, it wins when its probability is higher.
    costs: what it costs to miss a row of each class; 1 for a class that is not listed.
    """

    positive: Answer | None = None
    threshold: float | None = None
    costs: tuple[tuple[Answer, float], ...] = ()


LIKELIEST_CLASS = Decision()


class Calibrator(Record, frozen=True):
    """A map from one score to the probability of its class: of two classes, the second.

    logistic: the score is first turned into a probability, by the logistic function or by the
        softmax of its fold's scores.
    knots: ascending (x, probability) pairs, joined by straight lines and flat beyond the ends.
    slope, intercept: with no knots, the result is the logistic function of `slope * x + intercept`.
    least_odds: if not 0, x is the log-odds of the probability, with the odds of either outcome kept
        at this or above.
    """

    logistic: bool = False
    knots: tuple[tuple[float, float], ...] = ()
    slope: float = 0.0
    intercept: float = 0.0
    least_odds: float = 0.0


class Scale(Record, frozen=True):
    """`points` stand for `odds` to 1 against the positive class, and `pdo` more double the odds."""

    points: float
    odds: float
    pdo: float


class Grade(Record, frozen=True, array_like=True):
    """A grade and its lowest score. The last may have none, and so take the rest."""

    name: str
    lowest: float | None


class Characteristic(Record, frozen=True):
    """What a card file said of one column.

    special: codes that have lines of their own, outside the bands and their constraint.
    fixed: its bands or groups were given, so pruning leaves them.
    required: pruning leaves it a test.
    reason: its code in the `reasons` output.
    """

    column: str
    special: tuple[float | str, ...] = ()
    fixed: bool = False
    required: bool = False
    reason: str = ""


class Model(Struct, frozen=True, dict=True):
    """A compiled model: what `train`, `load` and `from_sklearn` return. It never changes.

    Most models are one tree whose leaves hold answers. An additive model has a `base_score`: each
    tree adds its leaf's `scores` to that, in order, and the `link` and the `decision` turn the sums
    into an answer.

    Attributes:
        features: the columns, or expressions over columns, that the trees may test.
        task: None for imported rules whose answers are all integers, which could be either.
        classes: the labels of its probabilities, in order. Empty for regression.
        labels: the classes, and then any new labels that overrides give.
        target: the name of the label's column, if known.
        criterion: the impurity that grew it: gini, entropy, squared_error or another loss.
        optimized_for: the output that the optimiser preserved, if it has run.
        origin: where it came from, and its held-out `score`.
        literals: the answers as imported SQL wrote them.
        score_offset, score_scale: the link is given `(sum - score_offset) * score_scale`.
        scale: what the points of a card stand for. The two fields above then follow from it.
        grades: names for ranges of the score, from the highest.
        characteristics: the special codes and reason codes of a card's columns.
        exposure: the column that counts were divided by, so that the answer is a rate.
        calibrators: under the calibrated link, one for each score. Each fold has one score, or with
            more than two classes one for each. The folds' probabilities are averaged.
        link: one of `links.LINKS`.
        overrides: policy that is tried first: one split, with a leaf for each override and a gap
            that passes the row on. Neither pruning nor optimising touches it.
        answer_exprs: if not empty, each answer is the text of one of these expressions.
        n_rules: the number of lines that `show` lists. For a tree, this runs the optimiser once.
        n_leaves: the number of leaves that answer, in the model as it stands.
        n_tests: the number of comparisons and set lookups.
    """

    features: tuple[Feature, ...]
    trees: tuple[Tree, ...]
    task: Task | None = None
    classes: tuple[Answer, ...] = ()
    target: str | None = None
    criterion: str | None = None
    optimized_for: Literal["label", "probabilities"] | None = None
    assumptions: Assumptions = Assumptions()
    origin: Origin = Origin()
    literals: SqlLiterals | None = None
    answer_exprs: tuple[Sql, ...] = ()
    base_score: tuple[float, ...] = ()
    score_offset: float = 0.0
    score_scale: float = 1.0
    link: str = "identity"
    decision: Decision = LIKELIEST_CLASS
    overrides: Tree | None = None
    calibrators: tuple[Calibrator, ...] = ()
    scale: Scale | None = None
    grades: tuple[Grade, ...] = ()
    characteristics: tuple[Characteristic, ...] = ()
    exposure: str | None = None

    @classmethod
    def of(
        cls, features: Iterable[Feature], nodes: Iterable[Node], *fields: Any, **named: Any
    ) -> "Model":
        """A model of one tree."""
        return cls(tuple(features), (Tree(tuple(nodes)),), *fields, **named)

    @property
    def is_additive(self) -> bool:
        return bool(self.base_score)

    @cached_property
    def tree(self) -> Tree:
        """The whole model as one tree, with its overrides first. An additive model is refused."""
        if self.is_additive:
            trees = plural(len(self.trees), "tree")
            raise RulegenError(f"This needs a single tree, but the model adds up {trees}.")
        if not self.overrides:
            return self.trees[0]
        return Tree(self.overrides.nodes[:-1] + self.trees[0].nodes)

    @cached_property
    def labels(self) -> tuple[Answer, ...]:
        forced = [node.answer for node in self.overrides.nodes] if self.overrides else []
        new = (answer for answer in forced if answer is not None and self.classes)
        return tuple(dict.fromkeys([*self.classes, *new]))

    @property
    def all_trees(self) -> tuple[Tree, ...]:
        """The trees, and then the overrides if there are any."""
        return (*self.trees, self.overrides) if self.overrides else self.trees

    def require_constant_answers(self, work: str) -> None:
        if self.answer_exprs:
            example = next((sql for sql in self.answer_exprs if sql.columns), self.answer_exprs[0])
            raise RulegenError(
                f"{work} needs constant answers, but these rules answer with {example.text}. "
                "Emit them as SQL and run that, or use diff to compare them."
            )

    def answers(self) -> Iterator[Answer]:
        """Every answer that a node holds, in preorder, with repeats."""
        return (n.answer for t in self.all_trees for n in t.nodes if n.answer is not None)

    def conditions(self) -> Iterator[Condition]:
        return chain.from_iterable(tree.arms for tree in self.all_trees)

    def tests(self) -> Iterator[In]:
        """Every test of one feature, in order, with repeats."""
        return chain.from_iterable(tree.tests() for tree in self.all_trees)

    def tests_and_assumptions(self) -> Iterator[In]:
        return chain(self.tests(), tests_of(self.assumptions.condition))

    @cached_property
    def schema(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    @cached_property
    def used_features(self) -> tuple[Feature, ...]:
        """The features that some condition reads, in the order of `features`."""
        used = set[str]().union(*(tree.tested for tree in self.all_trees))
        return tuple(feature for feature in self.features if feature.name in used)

    if TYPE_CHECKING:
        # Defined in `rulegen/__init__.py`, since it needs the optimiser.
        @property
        def n_rules(self) -> int: ...

    @property
    def n_leaves(self) -> int:
        return sum(tree.n_leaves for tree in self.all_trees)

    @property
    def n_tests(self) -> int:
        return sum(tree.n_tests for tree in self.all_trees)

    def replace(self, **changes: Any) -> "Model":
        return replace(self, **changes)

    def with_nodes(self, nodes: Iterable[Node], **changes: Any) -> "Model":
        """The model with these nodes as its one tree, behind the same overrides."""
        return replace(self, trees=(Tree(tuple(nodes)),), **changes)

    def with_origin(self, **changes: Any) -> "Model":
        return self.replace(origin=replace(self.origin, **changes))

    def with_step(self, step: str) -> "Model":
        """The model with one more phrase in its history."""
        return self.with_origin(steps=(*self.origin.steps, step))

    def __repr__(self) -> str:
        subject = f" for {self.target!r}" if self.target else ""
        size = plural(len(self.trees), "tree") if self.is_additive else plural(self.n_rules, "rule")
        if not self.is_additive and self.n_leaves > self.n_rules:
            size += f", optimised from {self.n_leaves:,} leaves"
            return f"<Model{subject}: {size} and {plural(self.n_tests, 'test')}>"
        return f"<Model{subject}: {size}, {plural(self.n_tests, 'test')}>"


def combine_assumptions(parts: Sequence[Assumptions]) -> Assumptions:
    """Rows keep to the result exactly when they keep to every part."""
    # Sorted with the most decimal places first, so that the dict keeps the fewest.
    decimals = dict(sorted((pair for part in parts for pair in part.decimals), reverse=True))
    return Assumptions(
        all_of(part.condition for part in parts),
        tuple(sorted(decimals.items())),
        any(part.gaps_filled for part in parts),
    )


def limits_rows(assumptions: Assumptions) -> bool:
    return assumptions.condition != ALWAYS or bool(assumptions.decimals)
