"""Run the passes until none finds anything, and prove the result equal to the input."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from rulegen.collector import collector_paused
from rulegen.errors import unknown
from rulegen.ir.binary import GAP, Leaf, Subtree, to_binary, to_nodes
from rulegen.ir.model import Model
from rulegen.ir.outputs import check_output
from rulegen.passes.context import Finding, PassContext
from rulegen.passes.drop_redundant_tests import drop_redundant_tests
from rulegen.passes.eliminate_dead_branches import eliminate_dead_branches
from rulegen.passes.fill_gaps import fill_gaps
from rulegen.passes.fuse_chains import fuse_chains
from rulegen.passes.group_one_hot_tests import group_one_hot_tests
from rulegen.passes.merge_equal_subtrees import merge_equal_subtrees
from rulegen.passes.merge_identical_leaves import merge_identical_leaves
from rulegen.passes.remove_unreachable_thresholds import remove_unreachable_thresholds
from rulegen.passes.shorten_thresholds import shorten_thresholds
from rulegen.solver.equivalence import tree_disagreements
from rulegen.solver.search import DEFAULT_BUDGET, Solver

# A pass runs only when those before it find nothing. Fusing is last: it hides tests from the rest.
PASSES: dict[str, Callable[[Subtree, PassContext], Subtree]] = {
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


class PassRun(NamedTuple):
    """One run of a pass that changed something, and the tree that it left."""

    name: str
    findings: list[Finding]
    root: Subtree


@collector_paused()
def optimized(model: Model, output: str = "label") -> Model:
    """The smallest tree that the passes find for this output. Rule ids are those of labels."""
    root = None
    for step in run_passes(model, output):
        root = step.root
    return rebuilt(model, root, output)


def run_passes(model: Model, output: str, names: Iterable[str] = PASSES) -> Iterator[PassRun]:
    check_output(model, output)
    chosen = list(names)
    for name in chosen:
        if name not in PASSES:
            raise unknown("pass", name, PASSES)
    solver = Solver(model.assumptions, BUDGET)
    contexts = {name: PassContext(model, solver) for name in PASSES if name in chosen}
    root = to_binary(model, output)
    while True:
        for name, context in contexts.items():
            if (changed := PASSES[name](root, context)) is not root:
                break
        else:
            return
        if context.rerouted:
            contexts = {name: PassContext(model, solver) for name in contexts}
        yield PassRun(name, context.findings, root := changed)
        context.findings = []


def rebuilt(model: Model, root: Subtree | None, output: str) -> Model:
    """The tree with this root in place of its own, marked with the output that it still gives."""
    nodes = model.tree.nodes if root is None else to_nodes(root)
    kept = "probabilities" if output == "probabilities" else "label"
    return model.with_nodes(nodes, optimized_for=kept)


class Optimization(NamedTuple):
    """`after` is proved equal to `before`. `unproved` names the pass at which it had to stop."""

    before: Model
    after: Model
    steps: list[PassRun]
    unproved: str | None = None


@collector_paused()
def proved_optimization(
    model: Model, output: str = "label", names: Iterable[str] = PASSES, budget: int = DEFAULT_BUDGET
) -> Optimization:
    """Run the passes, and keep the last tree that can be proved equal to the first."""
    steps = list(run_passes(model, output, names))
    result = rebuilt(model, steps[-1].root if steps else None, output)
    if not steps or _proved_equal(model, result, output, budget):
        return Optimization(model, result, steps)
    # Small steps are easier to prove than their sum.
    proved = rebuilt(model, None, output)
    for count, step in enumerate(steps):
        result = rebuilt(model, step.root, output)
        if not _proved_equal(proved, result, output, budget):
            logging.getLogger("rulegen").warning(
                f"The self-check could not prove the work of the {step.name} pass within its "
                "budget, so the result is the last tree that it did prove."
            )
            return Optimization(model, proved, steps[:count], step.name)
        proved = result
    return Optimization(model, proved, steps)


def _proved_equal(old: Model, new: Model, output: str, budget: int) -> bool:
    def agree(before: Leaf, after: Leaf) -> bool:
        filled = old.assumptions.gaps_filled and before.outcome == GAP
        return filled or before.outcome == after.outcome

    solver = Solver(old.assumptions, budget)
    doubts = tree_disagreements(to_binary(old, output), to_binary(new, output), solver, agree)
    return not any(True for _ in doubts)
