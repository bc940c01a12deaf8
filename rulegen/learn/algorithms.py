"""The algorithms: each is a kernel that proposes a split a column, and a way to pick among them."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from rulegen.execute.memory.metrics import Mask
from rulegen.learn.kernels import c45, cart, chaid, id3
from rulegen.learn.kernels.layout import GAIN, MERIT, TIE, Columns, Floats
from rulegen.options import AlgorithmName, PruningMethod

Filter = Callable[[Floats, Floats, Columns, float], Mask]


def _below_average_gain(found: Floats, weights: Floats, columns: Columns, rows: float) -> Mask:
    """C4.5 ranks by gain ratio, but only the columns whose gain is at least the average."""
    gains = found[:, :, GAIN] / weights[:, None]
    # Columns of nearly unique categories would raise the average beyond the others' reach.
    counted = columns.ordered | (columns.sizes < 0.3 * rows)
    valid = np.isfinite(gains) & (counted | ~counted.any())
    average = np.where(valid, gains, 0).sum(1) / np.maximum(valid.sum(1), 1)
    passes = valid.any(1, keepdims=True) & (gains >= average[:, None] - 1e-3)
    ruled_out: Mask = ~passes | (found[:, :, MERIT] <= c45.LEAST_GAIN)
    return ruled_out


@dataclass(frozen=True)
class Algorithm:
    """`criteria` and `regression_criteria` start with the default; `pruning` is the default too.

    An algorithm that goes `by_gain` needs only the best cut of all, so sources may skip others.
    `ruled_out` marks the proposals that may not be chosen, whatever their merit.
    """

    name: AlgorithmName
    title: str
    splitter: ModuleType
    criteria: tuple[str, ...]
    regression_criteria: tuple[str, ...]
    pruning: PruningMethod
    by_gain: bool = True
    ruled_out: Filter | None = None
    tie: float = TIE
    most_cuts: int = 1
    cuts_at_data: bool = False


_ALL = (
    Algorithm(
        "cart", "CART", cart, ("gini", "entropy"), ("squared_error", "std"), "cost-complexity"
    ),
    Algorithm("id3", "ID3", id3, ("entropy", "gini"), ("std", "squared_error"), "cost-complexity"),
    Algorithm(
        "c45",
        "C4.5",
        c45,
        ("entropy",),
        (),
        "pessimistic",
        by_gain=False,
        ruled_out=_below_average_gain,
        tie=c45.LEAST_GAIN,
        cuts_at_data=True,
    ),
    Algorithm(
        "chaid",
        "CHAID",
        chaid,
        ("gini", "entropy"),
        ("squared_error",),
        "none",
        by_gain=False,
        tie=1e-7,
        most_cuts=chaid.DECILES,
    ),
)
ALGORITHMS = {algorithm.name: algorithm for algorithm in _ALL}
