"""Where a model came from. Nothing here affects an answer."""

from typing import Literal

from msgspec.structs import replace

from rulegen.errors import command, listing
from rulegen.ir.schema import Record
from rulegen.ir.tree import Answer

# Whether a model learnt from a table. No fingerprint can tell that two tables share no row, so
# the rows of an "other" table are held out only as far as the user knows.
History = Literal["training", "other", "unknown"]

_EDITED = "edited by hand"

HISTORY_NOTES: dict[History, str] = {
    "training": "These are the training rows, so expect lower scores on new ones.",
    "other": "This is not the training table: its rows are held out, unless the two share some.",
    "unknown": (
        "These rows' history is unknown: rulegen cannot tell whether the rules were learnt from "
        "them. If so, expect lower scores on new ones."
    ),
}


def stale_counts_note() -> str:
    recount = command("refit RULES", data="DATA", writes=True)
    return f"The model's counts of rows no longer fit its tests. Learn them again with: {recount}"


class Score(Record, frozen=True):
    """`metric` is accuracy or RMSE; `baseline` is the score of always giving one answer.

    The rest are None where they are undefined. `auc` is that of the `positive` class, or without
    one the mean over the classes. `rate` is the share of rows that are of the positive class, and
    `flagged` the share that are given it. Only `evaluate` measures `ks`.
    """

    metric: str
    method: str
    value: float
    baseline: float
    auc: float | None = None
    positive: Answer | None = None
    precision: float | None = None
    recall: float | None = None
    flagged: float | None = None
    rate: float | None = None
    ks: float | None = None

    @property
    def gini(self) -> float | None:
        return None if self.auc is None else 2 * self.auc - 1


class Imitation(Record, frozen=True):
    """How a student compares with its teacher, on the rows that `method` names.

    agreement: the share of rows with the teacher's label, or of the variance in its amounts.
    score: the teacher's own, if the rows have labels.
    """

    teacher: str
    method: str
    agreement: float
    score: Score | None = None


class CurvePoint(Record, frozen=True):
    """One tree on the cost-complexity path, with its scores."""

    alpha: float
    leaves: int
    training: float
    held_out: float | None = None


Basis = Literal["labels", "predictions", "spread"]


class Shrinkage(Record, frozen=True):
    """What pruning cost a model of several trees, by this `loss` on the rows that `method` names.

    basis: the loss is against the rows' "labels", or else the original's "predictions". An amount's
        then also has the original's own loss added, or without labels that of its mean: "spread".
    curve: numbers of tests, ascending, with the loss that the search reached at each.
    changed: the share of the rows whose label changed. `changed_limit` is its 95% upper limit.
    """

    loss: str
    method: str
    basis: Basis
    before: float
    after: float
    curve: tuple[tuple[int, float], ...] = ()
    changed: float | None = None
    changed_limit: float | None = None

    def rise(self, loss: float) -> float:
        """As a share of the original's loss."""
        return (loss - self.before) / max(self.before, 1e-12)


class LeftOut(Record, frozen=True):
    column: str
    reason: str


class Growth(Record, frozen=True):
    """How the tree was grown, so that cross-validation can grow its folds the same way.

    `smoothing` is how many rows' worth of its parent's probabilities each node was given.
    `class_weight` is only in older files: it is now part of the model's decision.
    """

    algorithm: str = "cart"
    stopping: tuple[tuple[str, float], ...] = ()
    significance: float | None = None
    weight: str | None = None
    class_weight: Literal["balanced"] | tuple[tuple[Answer, float], ...] | None = None
    count: str | None = None
    id: str | None = None
    time: str | None = None
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    smoothing: float = 0.0


def constraint_steps(growth: Growth) -> tuple[str, ...]:
    """Phrases for the model's history."""
    pairs = ("increasing", growth.increasing), ("decreasing", growth.decreasing)
    return tuple(f"{word} in {listing(names)}" for word, names in pairs if names)


class Fingerprint(Record, frozen=True):
    """A table's number of rows, and checksums of its tested columns and of its labels."""

    rows: int
    columns: tuple[tuple[str, int], ...]
    labels: int | None = None


class Distribution(Record, frozen=True):
    """The training rows in each band of a column or the score, and any weights.

    The bands are: each of `values`; the other values, divided after each of `upto`; new values,
    which are categories that training never saw or numbers beyond the `limits`; and missing ones.
    """

    name: str
    values: tuple[str | bool | float, ...] = ()
    upto: tuple[float, ...] = ()
    limits: tuple[float, float] | None = None
    rows: tuple[int, ...] = ()
    weights: tuple[float, ...] = ()


class Baseline(Record, frozen=True):
    """What drift is measured from. `size` is how many rows of equal weight it is worth.

    A single tree has no `score`, since its leaves hold their own counts.
    """

    size: int
    columns: tuple[Distribution, ...]
    score: Distribution | None = None


def without_score_bands(baseline: Baseline | None) -> Baseline | None:
    """For a model whose scores have changed."""
    return baseline and replace(baseline, score=None)


class Qualifier(Record, frozen=True, array_like=True):
    """Where a query took a column from: what stood before its dot, and the table, if known."""

    column: str
    alias: str
    table: str


class Origin(Record, frozen=True):
    """`source` is a file or table name, never a path or URL; `steps` are phrases for headers.

    tables: those that training and pruning learnt from.
    all_tables_known: it learnt from nothing else. Not so of an imported model, a teacher's student,
        or one that was trained in a database or by an earlier version.
    fitted: another library fitted it, so it takes a table as that library would.
    dialect: the SQL that it was imported from, which may be "standard".
    defaults: what Python rules take for a column that they are not given, as with `row.get`.
    outputs: what the code that it was imported from gives, if its answers are not all of that.
    """

    source: str = ""
    steps: tuple[str, ...] = ()
    tables: tuple[Fingerprint, ...] = ()
    all_tables_known: bool = False
    baseline: Baseline | None = None
    fitted: bool = False
    dialect: str | None = None
    qualifiers: tuple[Qualifier, ...] = ()
    defaults: tuple[tuple[str, str], ...] = ()
    outputs: tuple[str, ...] = ()
    growth: Growth | None = None
    left_out: tuple[LeftOut, ...] = ()
    score: Score | None = None
    # Set when the rules test a date: the score on the latest rows, after learning from the others.
    latest_score: Score | None = None
    imitation: Imitation | None = None
    alpha: float | None = None
    curve: tuple[CurvePoint, ...] = ()
    shrinkage: Shrinkage | None = None
    # Set when a test was edited in the file after the nodes' rows were counted.
    stale_counts: bool = False


def after_edit(origin: Origin, tests: bool, answers: bool) -> Origin:
    """What still holds of a model whose tests, or whose answers or points, were edited by hand.

    Its history no longer claims a direction. After an edit of tests, `growth` keeps the
    constraints, for the answers to be learnt again under them.
    """
    growth = origin.growth or Growth()
    # Choosing the other class as the positive one turns the constraints round, but not the steps.
    turned = Growth(increasing=growth.decreasing, decreasing=growth.increasing)
    claims = {*constraint_steps(growth), *constraint_steps(turned), _EDITED}
    if answers and not tests:
        growth = replace(growth, increasing=(), decreasing=())
    return replace(
        origin,
        steps=(*(step for step in origin.steps if step not in claims), _EDITED),
        growth=origin.growth and growth,
        # The bands repeat the thresholds, so replacing one may have changed them too.
        baseline=None if tests else without_score_bands(origin.baseline),
        score=None,
        latest_score=None,
        imitation=None,
        alpha=None,
        curve=(),
        shrinkage=None,
        stale_counts=origin.stale_counts or tests,
    )
