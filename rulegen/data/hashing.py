"""The hash behind a table's fingerprint. Saved models rely on it, so it may never change."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulegen.jit import inlined, kernel


@inlined
def hashed(numbers: Any) -> Any:
    """SplitMix64's finaliser, of an array or in a kernel of one number.

    Numbers count as float32, since formats and parsers differ in the last digits. NaN and zero lose
    their signs, and adding one keeps zero from hashing to zero.
    """
    plain: Any = np.fmax(np.float32(numbers) + np.float32(0), np.float32(-np.inf))
    bits = np.uint64(np.float32(plain).view(np.uint32)) + np.uint64(1)
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@kernel
def sum_of_hashes(numbers: NDArray[np.float64], factors: NDArray[np.uint64]) -> Any:
    total = np.uint64(0)
    for row in range(len(numbers)):
        total += hashed(numbers[row]) * factors[row]
    return total
