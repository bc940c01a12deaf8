"""A tree as shallow statements, which every target prints.

Of each test's two sides, one nests and the other carries on at the same level: an early return, or
further arms of the same CASE. Nesting the shallower side keeps depth within log2 of the leaves.
"""

from collections.abc import Iterator
from typing import NamedTuple

from rulegen.ir.conditions import NEVER, And, Condition, In, all_of, negate, tests_of
from rulegen.ir.model import Model
from rulegen.ir.raw_values import raw_model
from rulegen.ir.tree import ROOT, Cursor, Tree, sides
from rulegen.rules.effects import node_weights
from rulegen.rules.flattening import condition_of, leaf_paths
from rulegen.solver.path import PathCondition
from rulegen.syntax.printer import Present


class Step(NamedTuple):
    """If the condition holds, answer with the leaf; with no leaf, enter a block one level deeper.

    A step with no condition answers for the rest of its block, and ends it.
    `present` names the columns that cannot be missing here, so that they need no guard.
    """

    depth: int
    condition: Condition | None
    leaf: int | None
    present: Present = frozenset()


def steps_of(
    model: Model, number: int, flat: bool, most_levels: int = 64, bare: Present | None = None
) -> list[Step]:
    """One of `model.trees`, with tests of raw cells.

    SQL gives `bare`, the columns whose tests need no guard. Then the deeper side may nest, if it
    fits and its test has fewer guards. Where guards do not decide, the side with fewer rows nests,
    since an engine copies a result once for each CASE that it leaves.
    """
    model = raw_model(model)
    tree, present = model.trees[number], _known_present(model.assumptions.condition, True)
    if present and any(node.override is not None for node in tree.leaf_nodes):
        present = frozenset()  # Policy must hold on rows that break the assumptions too.
    if flat:
        return _flat_steps(tree, present)
    return list(_nested_steps(tree, present, most_levels, bare))


def _nested_steps(
    tree: Tree, present: Present, most_levels: int, bare: Present | None
) -> Iterator[Step]:
    nodes = tree.nodes
    (needs, needs_from), rows = _levels(tree), node_weights(tree)
    levels = min(most_levels, max(1, len(tree.leaves).bit_length() - 1))

    # `outer` holds the conditions of blocks that were too deep to open, which each arm repeats.
    waiting: list[tuple[Cursor, int, Present, tuple[Condition, ...]]]
    waiting = [(ROOT, 0, present, ())]
    while waiting:
        place, depth, present, outer = waiting.pop()
        index, arm, child = place
        conditions = nodes[index].conditions
        if not conditions:
            yield Step(depth, all_of(outer) if outer else None, index, present)
            continue
        condition, room = conditions[arm], levels - depth - 1
        inner, onward = sides(tree, place)
        inner_needs, onward_needs = needs[child], needs_from[tree.ends[child]]
        is_free = bare is not None and max(inner_needs, onward_needs) <= room

        if arm + 1 < len(conditions):
            # A list of arms keeps its author's order, if there is room.
            swap = inner_needs > max(room, onward_needs)
        elif (is_free or inner_needs == onward_needs) and (
            missing := _missing_passes(condition, present.union(bare or ()))
        ):
            # A test that missing values pass needs one more guard than its opposite.
            swap = 2 * sum(missing) > len(missing)
        elif is_free and inner_needs and onward_needs and rows[0]:
            swap = rows[child] > rows[onward[0]]
        else:
            swap = inner_needs > onward_needs
        if swap:
            condition, inner, onward = negate(condition), onward, inner

        beyond = present if outer else present | _known_present(condition, False)
        waiting.append((onward, depth, beyond, outer))
        opens = bool(nodes[inner[0]].conditions)
        if outer or (opens and room == 0):
            waiting.append((inner, depth, present, (*outer, condition)))
        elif opens:
            yield Step(depth, condition, None, present)
            waiting.append((inner, depth + 1, present | _known_present(condition, True), ()))
        else:
            yield Step(depth, condition, inner[0], present)


def _flat_steps(tree: Tree, present: Present) -> list[Step]:
    """One step a rule, each with its whole condition. The last one, or the gaps, take the rest."""
    paths = leaf_paths(Model((), (tree,)), PathCondition())
    found = [(leaf, *condition_of(path)) for leaf, path in paths]
    rules = [(leaf, condition) for leaf, condition, _ in found if condition != NEVER]
    if not any(leans_on_earlier for _, _, leans_on_earlier in found):
        gaps = {x for x in tree.leaves if tree.nodes[x].answer is None and not tree.nodes[x].scores}
        last = [rule for rule in rules if rule[0] in gaps][:1]
        rules = [rule for rule in rules if rule[0] not in gaps] + last
    steps = [Step(0, condition, leaf, present) for leaf, condition in rules]
    return [*steps[:-1], Step(0, None, steps[-1].leaf)]


def _levels(tree: Tree) -> tuple[list[int], list[int]]:
    """The fewest levels for each node; and for each child together with its later siblings."""
    needs, needs_from = [0] * len(tree.nodes), [0] * len(tree.nodes)
    ends, parents = tree.ends, tree.parents
    for index in range(len(tree.nodes) - 1, 0, -1):
        own = needs[index]
        if ends[index] < ends[parents[index]]:
            later = needs_from[ends[index]]
            own = own + 1 if own == later else max(own, later)
        needs_from[index] = needs[parents[index]] = own
    return needs, needs_from


def _known_present(condition: Condition, outcome: bool) -> Present:
    """The columns that cannot be missing once the condition has had this outcome."""
    if isinstance(condition, In):
        return frozenset(() if condition.values.missing == outcome else (condition.feature,))
    if isinstance(condition, And) != outcome:
        return frozenset()
    return frozenset().union(*(_known_present(part, outcome) for part in condition.parts))


def _missing_passes(condition: Condition, present: Present) -> list[bool]:
    """For each test of a column that may be missing, whether it then holds."""
    return [test.values.missing for test in tests_of(condition) if test.feature not in present]
