"""C4.5's pessimistic estimate of a leaf's errors, with the constants of Weka's J48."""

import math
from statistics import NormalDist
from typing import NamedTuple

from rulegen.execute.memory.metrics import Floats
from rulegen.jit import inlined, kernel

# The smaller tree wins unless the larger saves this many estimated errors, or training errors.
SLACK = 0.1 + 1e-6
COLLAPSE_SLACK = 1e-3


class Certainty(NamedTuple):
    confidence: float
    z: float


def certainty(confidence: float) -> Certainty:
    return Certainty(confidence, NormalDist().inv_cdf(1 - confidence))


@kernel
def upper_limits(counts: Floats, errors: Floats, level: Certainty, out: Floats) -> None:
    for node in range(len(counts)):
        out[node] = upper_limit(counts[node], errors[node], level)


@inlined
def upper_limit(count: float, errors: float, level: Certainty) -> float:
    if count < 1e-6:
        return 0.0
    if errors >= 1:
        return _wilson(count, errors, level.z)
    # The normal approximation fails near no errors, so go in a line from the exact limit for none.
    for_none = count * (1 - math.pow(level.confidence, 1 / count))
    return for_none + errors * (_wilson(count, 1.0, level.z) - for_none)


@inlined
def _wilson(count: float, errors: float, z: float) -> float:
    if errors + 0.5 >= count:
        return max(count, errors)
    rate = (errors + 0.5) / count
    spread = z * math.sqrt((rate - rate * rate + z * z / (4 * count)) / count)
    return count * (rate + z * z / (2 * count) + spread) / (1 + z * z / count)
