"""Skipping ahead in a long list of arms, to the next one that rows in a box could match."""

from rulegen.ir.clauses import ClauseIndex
from rulegen.ir.conditions import alternatives, negate
from rulegen.ir.path import Box
from rulegen.passes.forks import Fork, Subtree


class Arms:
    """A fork and those that follow it when each fails, indexed by what makes them fail."""

    def __init__(self, subtree: Subtree) -> None:
        self.places: dict[Fork, int] = {}
        self._owners: list[Subtree] = []
        self._failures = ClauseIndex()
        while isinstance(subtree, Fork):
            for way in alternatives(subtree.condition):
                self._failures.push(alternatives(negate(way)))
                self._owners.append(subtree)
            self.places[subtree] = len(self._owners)
            subtree = subtree.no
        self._owners.append(subtree)

    def next_possible(self, after: Fork, box: Box) -> Subtree:
        failing, features = 0, self._failures.features
        for name in box.keys() & features.keys():
            failing |= features[name].outcomes(box[name])[0]
        failing >>= self.places[after]
        lowest_clear_bit = ~failing & (failing + 1)
        return self._owners[self.places[after] + lowest_clear_bit.bit_length() - 1]
