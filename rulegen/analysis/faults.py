"""What a person would want to mend in rules written by hand: dead branches and gaps."""

from typing import NamedTuple

from rulegen.analysis.areas import Area, area_at
from rulegen.analysis.rules import leaf_paths
from rulegen.ir.path import Path
from rulegen.ir.search import Search
from rulegen.ir.tree import Tree
from rulegen.passes.eliminate_dead_branches import ALWAYS_TRUE, eliminate_dead_branches
from rulegen.passes.forks import to_forks
from rulegen.passes.work import Finding, Work


class Gaps(NamedTuple):
    """`undecided` counts the places with no answer that the search could not rule in or out."""

    areas: list[Area]
    undecided: int


def find_gaps(tree: Tree) -> Gaps:
    areas: list[Area] = []
    undecided = 0
    if tree.n_rules == len(tree.leaves):
        return Gaps(areas, undecided)
    search, assumed = Search(tree.assumptions), Path(tree.assumptions)
    for leaf, _ in leaf_paths(tree, search):
        if tree.nodes[leaf].answer is None and (found := search.has_rows()) is not False:
            if found and (area := area_at(search, assumed)):
                areas.append(area)
            else:
                undecided += 1
    return Gaps(areas, undecided)


class DeadBranches(NamedTuple):
    """If `undecided`, the search ran out of budget, and there may be more."""

    findings: list[Finding]
    undecided: bool


def find_dead_branches(tree: Tree) -> DeadBranches:
    """Those that someone wrote; a gap that no row reaches is no fault."""
    work, root = Work(tree, Search(tree.assumptions)), to_forks(tree, "label")
    while (pruned := eliminate_dead_branches(root, work)) is not root:
        root = pruned
    written = [finding for finding in work.findings if finding.reason != ALWAYS_TRUE]
    return DeadBranches(written, work.search.gave_up)
