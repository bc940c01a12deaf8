"""Which rows a tree is kept from seeing, in terms that memory and databases both follow."""

from typing import NamedTuple


class Fold(NamedTuple):
    """Row number `i` is held out if `(i + shift) * held % of < held`: `held` in every `of` rows.

    Each `seed` numbers the rows in another way.
    """

    held: int
    of: int
    shift: int = 0
    seed: int = 0

    @property
    def held_rows(self) -> str:
        return f"a held-out {self.held / self.of:.0%}"


ALL_ROWS = Fold(0, 1)


def folds_of(folds: int, seed: int, rounds: int = 1) -> list[Fold]:
    seeds = [(seed + turn * 1_000_003) % 2**32 for turn in range(rounds)]
    return [Fold(1, folds, fold, numbering) for numbering in seeds for fold in range(folds)]


def holdout_of(share: float, seed: int) -> Fold:
    return Fold(round(100 * share), 100, 0, seed)
