"""Where two trees disagree, over every possible row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from rulegen.analysis.alignment import aligned
from rulegen.analysis.answers import Given, Likeness, given_by
from rulegen.analysis.areas import Area, area_at, describe_rows, join_areas
from rulegen.collector import collector_paused
from rulegen.errors import RulegenError
from rulegen.ir.assuming import together
from rulegen.ir.conditions import Condition
from rulegen.ir.examples import Value, example_row
from rulegen.ir.path import Path
from rulegen.ir.schema import Feature
from rulegen.ir.search import Search
from rulegen.ir.tree import Tree
from rulegen.passes.forks import Leaf, Subtree, preorder, to_forks
from rulegen.passes.pairing import whole_disagreements

# Two unrelated trees can differ in as many regions as the product of their sizes.
MOST_REGIONS = 200_000
# Examples that avoid missing values take searching, and few people read past this many.
_TIDY_EXAMPLES = 200
# After this many questions that it could not answer, the search gives up on the rest.
_MOST_UNDECIDED = 1_000

Kind = Literal["changed", "newly answered", "no longer answered"]


@dataclass(frozen=True)
class Change:
    """A region in which every row had the answer `before` and now has `after`."""

    before: Given
    after: Given
    area: Area = field(repr=False)
    schema: Mapping[str, Feature] = field(repr=False)
    nan_flags: Mapping[str, str] = field(repr=False)

    @property
    def kind(self) -> Kind:
        return kind_of(self.before, self.after)

    @property
    def condition(self) -> Condition:
        return self.area.condition

    @property
    def when(self) -> str:
        return " ".join(describe_rows(self.condition, self.area.after_earlier, self.schema))

    @cached_property
    def example(self) -> dict[str, Value]:
        """A whole row of the region."""
        row = example_row(self.area.box, self.schema.values())
        for flag, name in self.nan_flags.items():
            if row.pop(flag) and flag in self.area.box and row[name] is None:
                row[name] = math.nan
        return row


def kind_of(before: Given, after: Given) -> Kind:
    if before is None:
        return "newly answered"
    return "no longer answered" if after is None else "changed"


class Differences(NamedTuple):
    """`complete` is false if there may be more: the search or the list ran past its limit."""

    changes: list[Change]
    complete: bool


@collector_paused()
def find_differences(
    first: Tree, second: Tree, output: str, alike: Likeness, budget: int
) -> Differences:
    """Among the rows that keep to both trees' assumptions."""
    given = [given_by(first, output), given_by(second, output)]
    first, second, nan_flags = aligned(first, second)
    assumptions = together([first.assumptions, second.assumptions])
    search, assumed = Search(assumptions, budget), Path(assumptions)
    if search.has_rows() is False:
        raise RulegenError(
            "The two rule sets' assumptions leave no row in common. Compare the models that they "
            "were made from."
        )
    roots = [to_forks(tree, "label") for tree in (first, second)]
    answers = _by_leaf(roots[0], given[0]) | _by_leaf(roots[1], given[1])

    found: list[tuple[tuple[Given, Given], Area]] = []
    undecided = 0
    for pair in whole_disagreements(
        roots[0], roots[1], search, lambda old, new: alike(answers[old], answers[new])
    ):
        if pair and (area := area_at(search, assumed, tidy=len(found) < _TIDY_EXAMPLES)):
            found.append(((answers[pair[0]], answers[pair[1]]), area))
        else:
            undecided += 1
        if len(found) == MOST_REGIONS or undecided == _MOST_UNDECIDED:
            break
    changes = [Change(*key, area, first.schema, nan_flags) for key, area in join_areas(found)]
    return Differences(changes, not undecided and len(found) < MOST_REGIONS)


def _by_leaf(root: Subtree, given: Mapping[int, Given]) -> dict[Leaf, Given]:
    return dict(zip((part for part in preorder(root) if isinstance(part, Leaf)), given.values()))
