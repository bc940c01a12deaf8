"""Everything that decides how a tree grows."""

from dataclasses import dataclass

from rulegen.errors import RulegenError
from rulegen.pruning.stopping import Stopping
from rulegen.training.algorithms import Algorithm
from rulegen.training.kernels import layout

_CODES = {
    "gini": layout.GINI,
    "entropy": layout.ENTROPY,
    "squared_error": layout.SQUARED_ERROR,
    "std": layout.DEVIATION,
}
_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Recipe:
    """`category_cost` handicaps a split by so many rows' impurity for each category past two,
    since some subset of many categories always looks good. A node whose risk is no more than
    `least_risk` is not split: pruning at that alpha would undo it.
    """

    algorithm: Algorithm
    criterion: str
    stopping: Stopping
    significance: float = _SIGNIFICANCE
    category_cost: float = 0.0
    least_risk: float = 0.0

    @property
    def regression(self) -> bool:
        return _CODES[self.criterion] >= layout.SQUARED_ERROR

    def rules(self, classes: int) -> layout.Rules:
        least_rows = int(self.stopping.min_samples_leaf or 1)
        return layout.Rules(_CODES[self.criterion], least_rows, classes, self.significance)


def make_recipe(
    algorithm: Algorithm,
    criterion: str | None,
    stopping: Stopping,
    significance: float | None,
    regression: bool,
) -> Recipe:
    criteria = algorithm.regression_criteria if regression else algorithm.criteria
    task = "regression" if regression else "classification"
    if not criteria:
        raise RulegenError(
            f"{algorithm.title} does not do {task}. Use --algorithm cart, or --task classification."
        )
    if criterion not in (None, *criteria):
        raise RulegenError(
            f"{algorithm.title} for {task} has no criterion {criterion!r}. "
            f"Use {' or '.join(criteria)}."
        )
    if significance is not None and (algorithm.name != "chaid" or not 0 < significance <= 1):
        raise RulegenError("--significance is for --algorithm chaid: above 0, and at most 1.")
    stopping.check_task(regression)
    return Recipe(
        algorithm, criterion or criteria[0], stopping, float(significance or _SIGNIFICANCE)
    )
