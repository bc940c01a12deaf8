"""A model as a flat list of rules, each with a stable id."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rulegen.collector import collector_paused
from rulegen.ir.cache import cached, fill_cache
from rulegen.ir.conditions import ALWAYS, NEVER, Condition, In, Or, all_of, any_of, conjuncts
from rulegen.ir.model import Model
from rulegen.ir.outputs import probabilities
from rulegen.ir.overrides import grafted
from rulegen.ir.rules import (
    Box,
    Boxes,
    condition_of_box,
    contains,
    count_rules,
    is_first_match,
    is_ordered,
    leaf_boxes,
    node_boxes,
    override_arms,
    telling_apart,
)
from rulegen.ir.tree import Answer, Node, Stats, Tree, pool
from rulegen.ir.values import NumberSet
from rulegen.passes.manager import optimized
from rulegen.solver.path import PathCondition, restrict, truth_in_box
from rulegen.syntax.plain import plain

# This is hashlib's own function, without the wait for hashlib to load OpenSSL.
try:
    from _blake2 import blake2s
except ImportError:
    from hashlib import blake2s

# A condition with more alternatives than this is shorter in its nested form.
_MOST_ALTERNATIVES = 8
# A late arm of a long CASE overlaps too many earlier ones to spell them all out.
MOST_EXCLUSIONS = 6


def flat_alternatives(condition: Condition) -> list[Condition]:
    """Conditions whose OR is this one. They may overlap, but none lies within another."""
    flat = {*map(type, conjuncts(condition))} <= {In}
    if flat or not (boxes := _boxes(condition, [{}])):
        return [condition]
    return [*map(condition_of_box, boxes)]


def _boxes(condition: Condition, within: list[Box]) -> list[Box] | None:
    """Where the condition holds within these boxes; None if that takes too many."""
    if isinstance(condition, In):
        name, values = condition.feature, condition.values
        narrowed = ((box, box[name] & values if name in box else values) for box in within)
        return [{**box, name: both} for box, both in narrowed if not both.empty]
    found: list[Box] = [] if isinstance(condition, Or) else within
    for part in condition.parts:
        if isinstance(condition, Or):
            more = _boxes(part, within)
            boxes = None if more is None else _widest(found + more)
        else:
            boxes = _boxes(part, found)
        if boxes is None or len(boxes) > _MOST_ALTERNATIVES:
            return None
        found = boxes
    return found


def _widest(boxes: list[Box]) -> list[Box]:
    kept: list[Box] = []
    for box in boxes:
        if not any(contains(other, box) for other in kept):
            kept = [other for other in kept if not contains(box, other)] + [box]
    return kept


class Rule(NamedTuple):
    """A leaf that answers.

    condition: true on exactly its rows. With `after_earlier`, those of earlier rules are excepted.
    own: the tests on its line of `show`, which leave out the overrides and any earlier arms.
    """

    leaf: int
    id: str
    condition: Condition
    answer: Answer
    stats: Stats | None
    after_earlier: bool
    own: Condition


def rule_model(model: Model, output: str = "label") -> Model:
    """The model optimised for an output, with a leaf for each rule. Rule ids are this model's.

    A single tree's overrides are among its leaves here, since they have ids too.
    """
    return _rule_model(model, "probabilities" if output == "probabilities" else "label")


@cached
@collector_paused()
def _rule_model(model: Model, output: str) -> Model:
    return unfused(grafted(optimized(model, output)))


@cached
def count_listed_rules(model: Model) -> int:
    """How many rules `show` lists. An additive model's are its leaves."""
    return count_rules(model if model.is_additive else optimized(model))


def unfused(model: Model, source: Model | None = None) -> Model:
    """The same answers, with a leaf for each rule: a leaf under an OR becomes a split.

    That split keeps the leaf's counts. They are shared out among its rules if the leaves of
    `source`, the model before it was optimised, say how.
    """
    if model.is_additive or not model.trees[0].is_compound:
        return model
    given, own = leaf_boxes(model.trees[0]), dict[int, Boxes]()
    nodes, splits = list[Node](), list[int]()
    for index, node in enumerate(model.trees[0].nodes):
        if (boxes := given.get(index)) and boxes[1:] and node.answer is not None:
            splits.append(len(nodes))
            nodes.append(Node(telling_apart(boxes), None, node.stats, node.span))
            own |= {len(nodes) + at: [box] for at, box in enumerate(boxes)}
            nodes += [replace(node, stats=None, probabilities=_shares(model, node))] * len(boxes)
        else:
            if not node.conditions:
                own[len(nodes)] = boxes
            nodes.append(node)
    if not splits:
        return model
    if source and any(nodes[index].stats for index in splits):
        tree = Tree(tuple(nodes))
        counts = _counts_by_leaf(source.trees[0], tree)
        for index in splits:
            found = {child: pool(counts[child]) for child in tree.children(index)}
            whole, parts = nodes[index].stats, pool([*found.values()])
            if whole and parts and whole.rows == parts.rows:
                for child, stats in found.items():
                    empty = replace(whole, rows=0, weights=(0.0,) * len(whole.weights))
                    nodes[child] = replace(nodes[child], stats=stats or empty)
    ruled = model.with_nodes(nodes)
    fill_cache(leaf_boxes, ruled.trees[0], own)  # This saves a second walk of the tree.
    return ruled


def _shares(model: Model, node: Node) -> tuple[float, ...] | None:
    """The leaf's probabilities, for its rules to keep: their own counts would give others."""
    wanted = model.optimized_for != "label" and (node.stats or node.probabilities)
    return probabilities(model, node) if wanted and model.classes else None


def _counts_by_leaf(source: Tree, tree: Tree) -> dict[int, list[Stats]]:
    """For each leaf of the tree, the counts of the source's leaves that lie wholly within it."""
    counts, tree = defaultdict(list), without_overrides(tree)
    # For each node of the source, a node of the tree that all of its rows reach.
    reached = {-1: 0}
    for index, boxes in node_boxes(source):
        node, start = source.nodes[index], reached[source.parents[index]]
        found = {_deepest_holding(tree, start, box) for box in boxes or ()}
        reached[index] = found.pop() if len(found) == 1 else start
        if node.stats and not node.conditions and node.override is None and boxes:
            counts[reached[index]].append(node.stats)
    return counts


def _deepest_holding(tree: Tree, index: int, box: Box) -> int:
    """The deepest node, from this one down, that all of the box reaches."""
    while conditions := tree.nodes[index].conditions:
        child = index + 1
        for condition in conditions:
            passes = truth_in_box(condition, box)
            if passes is None:
                return index
            if passes:
                break
            child = tree.ends[child]
        index = child
    return index


def without_overrides(tree: Tree) -> Tree:
    """The same nodes, with the overrides' conditions made false."""
    nodes = list(tree.nodes)
    for child in override_arms(tree):
        parent = tree.parents[child]
        arms = zip(tree.children(parent), nodes[parent].conditions)
        conditions = tuple([NEVER if at == child else condition for at, condition in arms])
        nodes[parent] = replace(nodes[parent], conditions=conditions)
    return Tree(tuple(nodes))


def counted_node(tree: Tree, leaf: int) -> int:
    """The node with the leaf's counts: itself, or its parent if they are pooled with others'."""
    parent = tree.parents[leaf]
    if tree.nodes[leaf].stats or parent < 0 or not tree.nodes[parent].stats:
        return leaf
    below = tree.nodes[parent + 1 : tree.ends[parent]]
    return leaf if any(node.stats for node in below) else parent


def is_counted(tree: Tree) -> bool:
    """Whether every leaf has counts, so that they add up to the training rows."""
    return all(node.stats for node in tree.leaf_nodes)


def list_rules(model: Model) -> list[Rule]:
    """The leaves that answer, in order. One that no row reaches has NEVER."""
    tree, own, ids = model.tree, own_conditions(model), rule_ids(model)
    if is_first_match(tree) or override_arms(tree) or None in leaf_boxes(tree).values():
        exact = {leaf: condition_of(path) for leaf, path in leaf_paths(model, PathCondition())}
    else:
        exact = {leaf: (condition, False) for leaf, condition in own.items()}
    return [
        Rule(leaf, ids[leaf], condition, answer, tree.nodes[leaf].stats, abridged, own[leaf])
        for leaf, (condition, abridged) in exact.items()
        if (answer := tree.nodes[leaf].answer) is not None
    ]


@cached
def rule_ids(model: Model) -> dict[int, str]:
    """The id of each leaf that answers, by position. A gap has none."""
    own = own_conditions(model)
    leaves = [leaf for leaf in own if model.tree.nodes[leaf].answer is not None]
    return dict(zip(leaves, _unique_ids([own[leaf] for leaf in leaves])))


def nodes_under_leaves(model: Model, grown: Model) -> dict[int, list[int]]:
    """`grown` is the model with some leaves split. For each leaf: the nodes under it, or itself."""
    found, at = {}, 0
    for index, node in enumerate(model.tree.nodes):
        stop = at + 1 if node.conditions else grown.tree.ends[at]
        if not node.conditions:
            found[index] = [*range(at + 1, stop)] or [at]
        at = stop
    return found


@cached
def own_conditions(model: Model) -> dict[int, Condition]:
    """The condition on each leaf's line, by position."""
    found = leaf_boxes(model.tree)
    paths = leaf_paths(model, PathCondition()) if None in found.values() else ()
    nested = {leaf: condition_of(path)[0] for leaf, path in paths if found[leaf] is None}
    return {leaf: nested[leaf] if x is None else _either(x) for leaf, x in found.items()}


def describe_rule(model: Model, leaf: int, own: Condition, brief: bool) -> str:
    """A leaf's line in plain words."""
    return "otherwise" if is_otherwise(model, leaf, own) else plain(own, model.schema, brief)


def is_otherwise(model: Model, leaf: int, own: Condition) -> bool:
    """Whether the leaf's line is the last, and takes what the others leave, as an ELSE does."""
    tree = model.tree
    if not 0 < leaf == len(tree.nodes) - 1:
        return False
    return own == ALWAYS or is_first_match(tree) or (is_ordered(tree) and not tree.parents[leaf])


def _either(boxes: Sequence[Box]) -> Condition:
    return condition_of_box(boxes[0]) if len(boxes) == 1 else any_of(map(condition_of_box, boxes))


def leaf_paths(model: Model, path: PathCondition) -> Iterator[tuple[int, PathCondition]]:
    """Each leaf in order, with the path, which leads to it until the next one is taken."""
    waiting: list[tuple[int, tuple[Condition, ...], int]] = []
    for index, node in enumerate(model.tree.nodes):
        conditions, arm = node.conditions, 0
        if not conditions:
            yield index, path
            if not waiting:
                return
            length, conditions, arm = waiting.pop()
            path.rewind(length)
            path.push(conditions[arm - 1], False)
        if arm < len(conditions):
            waiting.append((len(path.steps), conditions, arm + 1))
            path.push(conditions[arm])


def condition_of(path: PathCondition) -> tuple[Condition, bool]:
    """Where the path leads, and whether earlier arms were left out of that for being too many."""
    path.update()
    if path.blocked:
        return NEVER, False
    abridged = (path.live & path.exclusions).bit_count() > MOST_EXCLUSIONS
    tests = [In(name, values) for name, values in path.box.items()]
    clauses = path.index.select(path.live & ~path.exclusions if abridged else path.live)
    return all_of([*tests, *(restrict(Or(parts), path.box) for parts in clauses)]), abridged


def _unique_ids(conditions: list[Condition]) -> list[str]:
    """A hash of each condition. The leading letter stops spreadsheets reading it as a number."""
    spelt: dict[In, str] = {}

    def spell(condition: Condition) -> str:
        if not isinstance(condition, In):
            return f"{type(condition).__name__}({','.join(sorted(map(spell, condition.parts)))})"
        if (text := spelt.get(condition)) is None:
            values = condition.values
            if isinstance(values, NumberSet):
                text = ascii((condition.feature, values.cuts, values.low, values.missing))
            else:
                members = sorted(values.members)
                text = ascii((condition.feature, members, values.negated, values.missing))
            spelt[condition] = text
        return text

    hashes = ["r" + blake2s(spell(each).encode()).hexdigest() for each in conditions]
    sharing = Counter(text[:9] for text in hashes)
    used: Counter[str] = Counter()
    ids = []
    for text in hashes:
        short = text[:9] if sharing[text[:9]] == 1 else text[:17]
        used[short] += 1
        ids.append(short if used[short] == 1 else f"{short}-{used[short]}")
    return ids
