"""Find dead branches and gaps."""

from typing import NamedTuple

from rulegen.analysis.regions import Region, region_at
from rulegen.analysis.rules import leaf_paths
from rulegen.ir.binary import to_binary
from rulegen.ir.model import Model
from rulegen.passes.context import Finding, PassContext
from rulegen.passes.eliminate_dead_branches import ALWAYS_TRUE, eliminate_dead_branches
from rulegen.solver.path import PathCondition
from rulegen.solver.search import Solver


class Gaps(NamedTuple):
    """`undecided` counts the places with no answer that the search could not rule in or out."""

    regions: list[Region]
    undecided: int


def find_gaps(model: Model) -> Gaps:
    regions: list[Region] = []
    undecided = 0
    if model.n_leaves == len(model.tree.leaves):
        return Gaps(regions, undecided)
    solver, assumed = Solver(model.assumptions), PathCondition(model.assumptions)
    for leaf, _ in leaf_paths(model, solver):
        if model.tree.nodes[leaf].answer is None and (found := solver.has_rows()) is not False:
            if found and (region := region_at(solver, assumed)):
                regions.append(region)
            else:
                undecided += 1
    return Gaps(regions, undecided)


class DeadBranches(NamedTuple):
    """If `undecided`, the search ran out of budget, and there may be more."""

    findings: list[Finding]
    undecided: bool


def find_dead_branches(model: Model) -> DeadBranches:
    """Those that someone wrote; a gap that no row reaches is no fault."""
    context, root = PassContext(model, Solver(model.assumptions)), to_binary(model, "label")
    while (pruned := eliminate_dead_branches(root, context)) is not root:
        root = pruned
    written = [finding for finding in context.findings if finding.reason != ALWAYS_TRUE]
    return DeadBranches(written, context.solver.gave_up)
