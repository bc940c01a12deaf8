"""What a change of rules does to a table, worked out from counts that any engine can supply."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rulegen.analysis.answers import Given, Likeness, given_by
from rulegen.analysis.rules import Rule, list_rules
from rulegen.ir.origin import Score
from rulegen.ir.tree import Tree


class Route(NamedTuple):
    """The rows that reach one leaf of each tree, by position; and their ids, if they are wanted."""

    before: int
    after: int
    rows: int
    ids: Sequence[object] = ()


class Move(NamedTuple):
    """Rows that pass from one rule to another, and get another answer. A gap has no rule."""

    before: Given
    after: Given
    rule_before: Rule | None
    rule_after: Rule | None
    rows: int
    ids: Sequence[object]


class Effect(NamedTuple):
    """`moves` has the largest first. `scores` is before and after, if the rows have labels."""

    rows: int
    moves: list[Move]
    scores: tuple[Score, Score] | None = None

    @property
    def moved(self) -> int:
        return sum(move.rows for move in self.moves)


def effect_of(
    first: Tree, second: Tree, routes: Iterable[Route], output: str, alike: Likeness
) -> Effect:
    """Count the routes on optimised trees, as rule ids are theirs, and pass those trees."""
    old, new = given_by(first, output), given_by(second, output)
    old_rules, new_rules = ({rule.leaf: rule for rule in list_rules(t)} for t in (first, second))
    total, moves = 0, []
    for before, after, rows, ids in sorted(routes, key=lambda route: (-route.rows, *route[:2])):
        total += rows
        if not alike(old[before], new[after]):
            rules = old_rules.get(before), new_rules.get(after)
            moves.append(Move(old[before], new[after], *rules, rows, ids))
    return Effect(total, moves)
