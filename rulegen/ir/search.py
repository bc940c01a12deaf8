"""Is there a row in this region? A backtracking search, with a budget since it is NP-hard."""

from rulegen.ir.conditions import ALWAYS, In, all_of, negate
from rulegen.ir.regions import Box, Region, restrict

DEFAULT_BUDGET = 200_000


class Undecided(Exception):
    """The search ran out of budget."""


def find_box(region: Region, budget: int = DEFAULT_BUDGET) -> Box | None:
    """A box that lies wholly inside the region, or None if the region is empty."""
    stack = [region]
    while stack:
        current = stack.pop()
        budget -= len(current.clauses)
        if budget < 0:
            raise Undecided
        left = all_of(restrict(clause, current.box) for clause in current.clauses)
        if left == ALWAYS:
            return current.box
        narrowed = Region(current.box).where(left)
        if narrowed is None:
            continue
        if narrowed.box != current.box or not narrowed.clauses:
            stack.append(narrowed)
            continue
        clause = min(narrowed.clauses, key=lambda clause: len(clause.parts))
        guess = clause.parts[0]
        while not isinstance(guess, In):
            guess = guess.parts[0]
        stack += filter(None, (narrowed.where(negate(guess)), narrowed.where(guess)))
    return None
