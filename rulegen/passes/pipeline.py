"""The order of the passes, and the loop that runs them until none finds anything."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from rulegen.collector import collector_paused
from rulegen.errors import unknown
from rulegen.ir.outcomes import check_output
from rulegen.ir.search import Search
from rulegen.ir.tree import Tree
from rulegen.passes.drop_redundant_tests import drop_redundant_tests
from rulegen.passes.eliminate_dead_branches import eliminate_dead_branches
from rulegen.passes.fill_gaps import fill_gaps
from rulegen.passes.forks import Subtree, to_forks, to_nodes
from rulegen.passes.fuse_chains import fuse_chains
from rulegen.passes.group_one_hot_tests import group_one_hot_tests
from rulegen.passes.merge_equal_subtrees import merge_equal_subtrees
from rulegen.passes.merge_identical_leaves import merge_identical_leaves
from rulegen.passes.remove_unreachable_thresholds import remove_unreachable_thresholds
from rulegen.passes.shorten_thresholds import shorten_thresholds
from rulegen.passes.work import Finding, Work

# A pass runs only when those before it find nothing. Fusing is last: it hides tests from the rest.
PASSES: dict[str, Callable[[Subtree, Work], Subtree]] = {
    "dead-branches": eliminate_dead_branches,
    "short-thresholds": shorten_thresholds,
    "identical-leaves": merge_identical_leaves,
    "equal-subtrees": merge_equal_subtrees,
    "unreachable-thresholds": remove_unreachable_thresholds,
    "one-hot-tests": group_one_hot_tests,
    "redundant-tests": drop_redundant_tests,
    "fill-gaps": fill_gaps,
    "fuse-chains": fuse_chains,
}

# Search steps to start with. Every emit waits for this, so hard questions are given up early.
BUDGET = 20_000


class Step(NamedTuple):
    """One run of a pass that changed something, and the tree that it left."""

    name: str
    findings: list[Finding]
    root: Subtree


@collector_paused()
def optimized(tree: Tree, output: str = "label") -> Tree:
    """The smallest tree that the passes find for this output. Rule ids are those of labels."""
    root = None
    for step in run_passes(tree, output):
        root = step.root
    return rebuilt(tree, root, output)


def run_passes(tree: Tree, output: str, names: Iterable[str] = PASSES) -> Iterator[Step]:
    check_output(tree, output)
    chosen = list(names)
    for name in chosen:
        if name not in PASSES:
            raise unknown("pass", name, PASSES)
    search = Search(tree.assumptions, BUDGET)
    works = {name: Work(tree, search) for name in PASSES if name in chosen}
    root = to_forks(tree, output)
    while True:
        for name, work in works.items():
            if (changed := PASSES[name](root, work)) is not root:
                break
        else:
            return
        if work.rerouted:
            works = {name: Work(tree, search) for name in works}
        yield Step(name, work.findings, root := changed)
        work.findings = []


def rebuilt(tree: Tree, root: Subtree | None, output: str) -> Tree:
    """The tree with this root in place of its own, marked with the output that it still gives."""
    nodes = tree.nodes if root is None else to_nodes(root)
    kept = "probabilities" if output == "probabilities" else "label"
    return tree.replace(nodes=nodes, optimized_for=kept)
