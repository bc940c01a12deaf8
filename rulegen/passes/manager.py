"""Run the passes until none finds anything, and prove the result equal to the input."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from rulegen.collector import collector_paused
from rulegen.errors import RulegenError, option, unknown
from rulegen.ir.binary import Subtree, to_binary, to_nodes
from rulegen.ir.conditions import ALWAYS
from rulegen.ir.model import Model
from rulegen.ir.outputs import check_output, kept_by_leaves
from rulegen.ir.tree import Tree, constant_tree
from rulegen.passes.context import PassContext, Remark
from rulegen.passes.drop_redundant_tests import drop_redundant_tests
from rulegen.passes.eliminate_dead_branches import eliminate_dead_branches
from rulegen.passes.fill_gaps import fill_gaps
from rulegen.passes.fuse_chains import fuse_chains
from rulegen.passes.group_one_hot_tests import group_one_hot_tests
from rulegen.passes.merge_equal_subtrees import merge_equal_subtrees
from rulegen.passes.merge_identical_leaves import has_identical_leaves, merge_identical_leaves
from rulegen.passes.merge_trees import (
    BASE,
    Merge,
    Trees,
    fold_constant_trees,
    fold_into_bands,
    merge_shared_tests,
)
from rulegen.passes.remove_unreachable_thresholds import remove_unreachable_thresholds
from rulegen.passes.shorten_thresholds import shorten_thresholds
from rulegen.solver.equivalence import check_equivalence
from rulegen.solver.search import DEFAULT_BUDGET, Solver
from rulegen.solver.sums import check_sum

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

# These follow, on an additive model, and the passes above run again on each tree that they make.
SUM_PASSES: dict[str, Callable[[Trees], Iterator[Merge]]] = {
    "constant-trees": fold_constant_trees,
    "shared-tests": merge_shared_tests,
    "column-bands": fold_into_bands,
}
PASS_NAMES = (*PASSES, *SUM_PASSES)

# Search steps to start with. Every emit waits for this, so hard questions are given up early.
BUDGET = 20_000
# An additive model with more nodes than this comes from a trainer, which leaves little to find.
LARGE_MODEL = 2_000


class PassRun(NamedTuple):
    """One run of a pass that changed something.

    `root` is what it left of tree number `tree`, with the `absorbed` trees added into it. Trees
    keep the numbers that they have at the start, and the base score's is BASE.
    """

    name: str
    remarks: list[Remark]
    root: Subtree
    tree: int
    absorbed: tuple[int, ...] = ()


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
    """The smallest model that the passes find for this output. Rule ids are those of labels.

    Every command waits for this, so the trees of a large additive model get only the quick passes.
    """
    large = model.is_additive and sum(len(tree.nodes) for tree in model.trees) > LARGE_MODEL
    names = ("identical-leaves", *SUM_PASSES) if large else PASS_NAMES
    return after_runs(model, run_passes(model, output, names), output)


def run_passes(model: Model, output: str, names: Iterable[str] = PASS_NAMES) -> Iterator[PassRun]:
    check_output(model, output)
    chosen = list(names)
    for name in chosen:
        if name not in PASS_NAMES:
            raise unknown("pass", name, PASS_NAMES)
    on_trees = [name for name in PASSES if name in chosen]
    if not model.is_additive:
        return _run_on_tree(_with_only(model, model.trees[0]), 0, output, on_trees)
    if output == "points":
        return iter(())  # Its columns are named after the tests that the trees were given with.
    return _run_on_sum(model, on_trees, [name for name in SUM_PASSES if name in chosen])


def _run_on_tree(model: Model, number: int, output: str, names: list[str]) -> Iterator[PassRun]:
    """The model has one tree, whose runs are given this number."""
    solver = Solver(model.assumptions, BUDGET)
    contexts = {name: PassContext(model, solver) for name in names}
    root = to_binary(model, output)
    while True:
        for name, context in contexts.items():
            if (changed := PASSES[name](root, context)) is not root:
                break
        else:
            return
        if context.rerouted:
            contexts = {name: PassContext(model, solver) for name in names}
        yield PassRun(name, context.remarks, root := changed, number)
        context.remarks = []


def _run_on_sum(model: Model, on_trees: list[str], on_sum: list[str]) -> Iterator[PassRun]:
    trees = _numbered(model)

    def optimize_tree(number: int) -> Iterator[PassRun]:
        if on_trees == ["identical-leaves"] and not has_identical_leaves(trees[number]):
            return
        run = None
        for run in _run_on_tree(_with_only(model, trees[number]), number, "label", on_trees):
            yield run._replace(remarks=[each._replace(tree=number) for each in run.remarks])
        if run:
            trees[number] = Tree(to_nodes(run.root))

    for number in range(len(model.trees)):
        yield from optimize_tree(number)
    while True:
        for name in on_sum:
            if merges := list(SUM_PASSES[name](trees)):
                break
        else:
            return
        for into, absorbed, tree, reason in merges:
            firsts = (next(iter(trees.pop(number).arms), ALWAYS) for number in absorbed)
            remarks = [Remark(reason, first, None, at) for at, first in zip(absorbed, firsts)]
            trees[into] = tree
            yield PassRun(
                name, remarks, to_binary(_with_only(model, tree), "label"), into, absorbed
            )
        for number in sorted({merge.into for merge in merges} - {BASE}):
            yield from optimize_tree(number)


def _numbered(model: Model) -> dict[int, Tree]:
    base = {BASE: constant_tree(model.base_score)} if model.is_additive else {}
    return base | dict(enumerate(model.trees))


def _with_only(model: Model, tree: Tree) -> Model:
    """One of the trees, as the model that a pass or a proof is given.

    No pass sees the overrides, since policy must hold even on rows that break the assumptions.
    """
    return model.replace(trees=(tree,), overrides=None)


def after_runs(model: Model, runs: Iterable[PassRun], output: str) -> Model:
    """The model as these runs left it, marked with the output that it still gives."""
    trees, roots = _numbered(model), {}
    for run in runs:
        roots[run.tree] = run.root
        for number in run.absorbed:
            del trees[number]
            roots.pop(number, None)
    trees |= {number: Tree(to_nodes(root)) for number, root in roots.items()}
    if not model.is_additive:
        return model.replace(trees=(trees[0],), optimized_for=kept_by_leaves(output))
    return model.replace(
        base_score=trees.pop(BASE).nodes[0].scores,
        # Targets need something to add up.
        trees=(*trees.values(),) or (constant_tree((0.0,) * len(model.base_score)),),
        optimized_for="probabilities",
    )


@collector_paused()
def proved_optimization(
    model: Model,
    output: str = "label",
    names: Iterable[str] = PASS_NAMES,
    budget: int = DEFAULT_BUDGET,
) -> Optimization:
    """Run the passes, and keep the last model that can be proved equal to the first."""
    steps = list(run_passes(model, output, names))
    trees, proved = _numbered(model), 0
    kept = "label" if model.is_additive else output

    def prove(runs: list[PassRun], author: str) -> bool:
        """False means undecided. A counterexample raises."""
        last, old = runs[-1], trees[runs[-1].tree]
        new = Tree(to_nodes(last.root))
        if last.absorbed:
            verdict = check_sum([old, *(trees[at] for at in last.absorbed)], new, budget)
        else:
            verdict = check_equivalence(
                _with_only(model, old), _with_only(model, new), kept, budget
            )
        if verdict.equal is False:
            row = "a row" if verdict.row is None else f"the row {verdict.row}"
            raise MiscompileError(
                f"{author} changed the answer for {row}. This is a fault in rulegen: please "
                f"report it. Until it is mended, {option('optimize', False)} leaves the passes "
                "out."
            )
        if verdict.equal:
            trees[last.tree] = new
        return bool(verdict.equal)

    # All the runs on one tree are proved at once. Failing that, one at a time is easier.
    for _, group in groupby(steps, key=lambda step: (step.tree, step.absorbed)):
        runs = list(group)
        if prove(runs, "The passes"):
            proved += len(runs)
            continue
        for run in runs:
            if not prove([run], f"The {run.name} pass"):
                logging.getLogger("rulegen").warning(
                    f"The self-check could not prove the work of the {run.name} pass within its "
                    "budget, so the result is the last model that it did prove."
                )
                done = steps[:proved]
                return Optimization(model, after_runs(model, done, output), done, run.name)
            proved += 1
    return Optimization(model, after_runs(model, steps, output), steps)
