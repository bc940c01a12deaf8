"""The passes with a proof of their result, and an account of what each removed."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from rulegen.collector import collector_paused
from rulegen.ir.search import DEFAULT_BUDGET, Search
from rulegen.ir.tree import Tree
from rulegen.passes.forks import GAP, Leaf, to_forks
from rulegen.passes.pairing import whole_disagreements
from rulegen.passes.pipeline import PASSES, Step, rebuilt, run_passes


class Optimization(NamedTuple):
    """`after` is proved equal to `before`. `unproved` names the pass at which it had to stop."""

    before: Tree
    after: Tree
    steps: list[Step]
    unproved: str | None = None


@collector_paused()
def proved_optimization(
    tree: Tree, output: str = "label", names: Iterable[str] = PASSES, budget: int = DEFAULT_BUDGET
) -> Optimization:
    """Run the passes, and keep the last tree that can be proved equal to the first."""
    steps = list(run_passes(tree, output, names))
    result = rebuilt(tree, steps[-1].root if steps else None, output)
    if not steps or _proved_equal(tree, result, output, budget):
        return Optimization(tree, result, steps)
    # Small steps are easier to prove than their sum.
    proved = rebuilt(tree, None, output)
    for count, step in enumerate(steps):
        result = rebuilt(tree, step.root, output)
        if not _proved_equal(proved, result, output, budget):
            logging.getLogger("rulegen").warning(
                f"The self-check could not prove the work of the {step.name} pass within its "
                "budget, so the result is the last tree that it did prove."
            )
            return Optimization(tree, proved, steps[:count], step.name)
        proved = result
    return Optimization(tree, proved, steps)


def _proved_equal(old: Tree, new: Tree, output: str, budget: int) -> bool:
    def agree(before: Leaf, after: Leaf) -> bool:
        filled = old.assumptions.gaps_filled and before.outcome == GAP
        return filled or before.outcome == after.outcome

    search = Search(old.assumptions, budget)
    doubts = whole_disagreements(to_forks(old, output), to_forks(new, output), search, agree)
    return not any(True for _ in doubts)
