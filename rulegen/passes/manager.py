"""Run the passes until none finds anything, and prove the result equal to the input."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from rulegen.collector import collector_paused
from rulegen.errors import RulegenError, unknown
from rulegen.ir.binary import Subtree, to_binary, to_nodes
from rulegen.ir.model import Model
from rulegen.ir.outputs import check_output
from rulegen.ir.tree import Tree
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
from rulegen.solver.equivalence import check_equivalence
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
    """One run of a pass that changed something. `root` is what it left of tree number `tree`."""

    name: str
    findings: list[Finding]
    root: Subtree
    tree: int


class Optimization(NamedTuple):
    """`after` is proved equal to `before`. `unproved` names the pass at which the proof stopped."""

    before: Model
    after: Model
    steps: list[PassRun]
    unproved: str | None = None


class MiscompileError(RulegenError):
    """A pass changed an answer. This is a fault in rulegen, not in its input."""


@collector_paused()
def optimized(model: Model, output: str = "label") -> Model:
    """The smallest model that the passes find for this output. Rule ids are those of labels."""
    return after_runs(model, run_passes(model, output), output)


def run_passes(model: Model, output: str, names: Iterable[str] = PASSES) -> Iterator[PassRun]:
    check_output(model, output)
    chosen = list(names)
    for name in chosen:
        if name not in PASSES:
            raise unknown("pass", name, PASSES)
    for tree in range(len(model.trees)):
        yield from _run_on_tree(model, tree, output, [name for name in PASSES if name in chosen])


def _run_on_tree(model: Model, tree: int, output: str, names: list[str]) -> Iterator[PassRun]:
    solver = Solver(model.assumptions, BUDGET)
    contexts = {name: PassContext(model, solver) for name in names}
    root = to_binary(model, output, tree)
    while True:
        for name, context in contexts.items():
            if (changed := PASSES[name](root, context)) is not root:
                break
        else:
            return
        if context.rerouted:
            contexts = {name: PassContext(model, solver) for name in names}
        yield PassRun(name, context.findings, root := changed, tree)
        context.findings = []


def after_runs(model: Model, runs: Iterable[PassRun], output: str) -> Model:
    """The model as these runs left it, marked with the output that it still gives."""
    trees = list(model.trees)
    for tree, root in {run.tree: run.root for run in runs}.items():
        trees[tree] = Tree(to_nodes(root))
    kept = "probabilities" if output == "probabilities" or model.is_additive else "label"
    return model.replace(trees=tuple(trees), optimized_for=kept)


@collector_paused()
def proved_optimization(
    model: Model, output: str = "label", names: Iterable[str] = PASSES, budget: int = DEFAULT_BUDGET
) -> Optimization:
    """Run the passes, and keep the last model that can be proved equal to the first."""
    steps = list(run_passes(model, output, names))
    result = after_runs(model, steps, output)
    changed = dict.fromkeys(step.tree for step in steps)
    if all(_is_proved(model, result, tree, output, budget, "The passes") for tree in changed):
        return Optimization(model, result, steps)
    # One step at a time is easier to prove than all of them at once.
    proved = after_runs(model, [], output)
    for count, step in enumerate(steps):
        result = after_runs(proved, [step], output)
        if not _is_proved(proved, result, step.tree, output, budget, f"The {step.name} pass"):
            logging.getLogger("rulegen").warning(
                f"The self-check could not prove the work of the {step.name} pass within its "
                "budget, so the result is the last tree that it did prove."
            )
            return Optimization(model, proved, steps[:count], step.name)
        proved = result
    return Optimization(model, proved, steps)


def _is_proved(old: Model, new: Model, tree: int, output: str, budget: int, author: str) -> bool:
    """False means undecided. A counterexample raises."""
    verdict = check_equivalence(old, new, output, budget, tree)
    if verdict.equal is False:
        raise MiscompileError(
            f"{author} changed the answer for the row {verdict.row}. This is a fault in rulegen: "
            "please report it. Until it is mended, --no-optimize leaves the passes out."
        )
    return bool(verdict.equal)
