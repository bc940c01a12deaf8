"""A model as a flat list of rules, each with a stable id."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2s
from itertools import chain, repeat

from msgspec import Struct
from msgspec.structs import replace

from rulegen.collector import collector_paused
from rulegen.ir.cache import cached, fill_cache
from rulegen.ir.conditions import ALWAYS, NEVER, Condition, In, Or, all_of, any_of, conjuncts
from rulegen.ir.model import Model
from rulegen.ir.outputs import kept_by_leaves, probabilities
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
from rulegen.ir.tree import Answer, Node, Span, Stats, Tree, pool
from rulegen.ir.values import NumberSet
from rulegen.passes.manager import optimized
from rulegen.solver.path import PathCondition, restrict, truth_in_box
from rulegen.syntax.plain import plain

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


class Rule(Struct, frozen=True):
    """A line of the table of rules: a rule, an override, a line of a card, or a gap.

    leaf: its position in its section's tree. `node` is that leaf, with training's counts.
    id: empty for a gap, and for a line of a card, which has the number of its `table`, from 1.
    own: the tests on its line, which leave out the overrides and any earlier arms.
    counted: the node that training's counts come from. Rules that were fused may share one.
    answer, when: in plain words.
    rows, share, rate: on a table that was measured. The rate is that of the positive class;
        without one, the share answered rightly, or the mean label. `totals` are of its labels.
    woe: the weight of evidence of a card's line, on that table.
    """

    leaf: int
    id: str
    node: Node
    own: Condition
    counted: int
    table: int | None = None
    answer: str = ""
    when: str = ""
    rows: int | None = None
    share: float | None = None
    rate: float | None = None
    totals: Stats | None = None
    training_share: float | None = None
    training_rate: float | None = None
    woe: float | None = None

    @property
    def override(self) -> str | None:
        return self.node.override

    @property
    def training_rows(self) -> int | None:
        return rows_in_training(self.node)

    @property
    def counted_together(self) -> bool:
        return self.counted != self.leaf

    @property
    def is_gap(self) -> bool:
        return self.node.answer is None and self.table is None


def rows_in_training(node: Node) -> int | None:
    """As rulegen counted them, or as the library that fitted the tree did."""
    counts = node.stats or node.cover
    return counts.rows if counts else None


def rule_model(model: Model, output: str = "label") -> Model:
    """The model optimised for an output, with a leaf for each rule. Rule ids are this model's.

    A single tree's overrides are among its leaves here, since they have ids too.
    """
    return _rule_model(model, kept_by_leaves(output))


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

    That split keeps the leaf's counts, except those that `source`, the model before it was
    optimised, can give to single rules. `source` also says on which line each was written.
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
    if source and is_ordered(source.trees[0]):
        _place_in_source(nodes, splits, own, source)
    if source and any(nodes[index].stats for index in splits):
        _share_out_counts(nodes, splits, source)
    ruled = model.with_nodes(nodes)
    fill_cache(leaf_boxes, ruled.trees[0], own)  # This saves a second walk of the tree.
    return ruled


def _shares(model: Model, node: Node) -> tuple[float, ...] | None:
    """The leaf's probabilities, for its rules to keep: their own counts would give others."""
    wanted = model.optimized_for != "label" and (node.stats or node.probabilities)
    return probabilities(model, node) if wanted and model.classes else None


def _place_in_source(
    nodes: list[Node], splits: list[int], own: dict[int, Boxes], source: Model
) -> None:
    """Give each rule of a fused leaf the span of the arm that it came from, or none."""
    arms: dict[Answer | None, list[tuple[Span | None, Box]]] = defaultdict(list)
    for leaf, boxes in leaf_boxes(source.trees[0]).items():
        node = source.trees[0].nodes[leaf]
        # An optimised leaf has kept only the span of its first arm.
        spans = chain([node.span], repeat(None if source.optimized_for else node.span))
        arms[node.answer] += zip(spans, boxes or ())
    for index in splits:
        for child in range(index + 1, index + 2 + len(nodes[index].conditions)):
            [box], alike = own[child] or [{}], arms[nodes[child].answer]
            around = (span for span, written in alike if contains(written, box))
            within = (span for span, written in alike if contains(box, written))
            nodes[child] = replace(nodes[child], span=next(chain(around, within), None))


def _share_out_counts(nodes: list[Node], splits: list[int], source: Model) -> None:
    """Give each rule of a fused leaf its own counts, where the source's leaves settle them."""
    tree = Tree(tuple(nodes))
    reaching: dict[int, list[tuple[set[int], Stats]]] = {index: [] for index in splits}
    for ends, stats in _leaves_within(source, tree):
        owners = {at if at in reaching else tree.parents[at] for at in ends}
        if len(owners) == 1 and (index := owners.pop()) in reaching:
            reaching[index].append(({*tree.children(index)} if index in ends else ends, stats))
    for index, found in reaching.items():
        whole = nodes[index].stats
        if whole is None or whole.rows != sum(stats.rows for _, stats in found):
            continue
        pooled = {child for ends, _ in found if len(ends) > 1 for child in ends}
        empty = replace(whole, rows=0, weights=(0.0,) * len(whole.weights))
        for child in {*tree.children(index)} - pooled:
            own = pool([stats for ends, stats in found if child in ends])
            nodes[child] = replace(nodes[child], stats=own or empty)
        if pooled:
            nodes[index] = replace(nodes[index], stats=pool([x for at, x in found if at <= pooled]))


def _leaves_within(source: Model, tree: Tree) -> Iterator[tuple[set[int], Stats]]:
    """For each of the source's leaves with rows: nodes of the tree that between them hold those."""
    grown = source.trees[0]
    if is_ordered(grown):
        # Without spans, an arm's boxes leave out the rows of the arms before it.
        grown = Tree(tuple([replace(node, span=None) for node in grown.nodes]))
    # For each node of the source, a node of the tree that all of its rows reach.
    reached = {-1: 0}
    for index, boxes in node_boxes(grown):
        node, start = grown.nodes[index], reached[grown.parents[index]]
        found = {_deepest_holding(tree, start, box) for box in boxes or ()}
        reached[index] = min(found) if len(found) == 1 else start
        if node.stats and node.stats.rows and not node.conditions and boxes:
            if len(found) > 1 and (met := [box for box in boxes if _was_met(box, source)]):
                found = {_deepest_holding(tree, start, box) for box in met}
            yield found, node.stats


def _was_met(box: Box, model: Model) -> bool:
    """False if only a missing value or a new category fits, and the counted rows had neither."""
    for name, values in box.items() if len(model.origin.tables) == 1 else ():
        feature = model.schema[name]
        if isinstance(values, NumberSet):
            has_known = bool(values.spans())
        else:
            has_known = not feature.seen or any(values.has(str(x)) for x in feature.seen)
        if not has_known and (feature.complete or not values.missing):
            return False
    return True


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


def counted_node(tree: Tree, leaf: int) -> int:
    """The node with the leaf's counts: itself, or its parent if they are pooled with others'."""
    node, parent = tree.nodes[leaf], tree.parents[leaf]
    if node.stats or node.answer is None or parent < 0 or not tree.nodes[parent].stats:
        return leaf
    below = (tree.nodes[at] for at in range(parent + 1, tree.ends[parent]))
    return parent if all(each.answer == node.answer for each in below) else leaf


def leaf_rules(model: Model) -> list[Rule]:
    """A line for each leaf of a single tree, in order, not yet put in words."""
    tree, ids, rules = model.tree, rule_ids(model), []
    for leaf, own in own_conditions(model).items():
        node, counted = tree.nodes[leaf], counted_node(tree, leaf)
        node = node if counted == leaf else replace(node, stats=tree.nodes[counted].stats)
        rules.append(Rule(leaf, ids.get(leaf, ""), node, own, counted))
    return rules


def list_rules(model: Model) -> list[Rule]:
    """The leaves that answer, in order."""
    return [rule for rule in leaf_rules(model) if rule.id]


def exact_conditions(model: Model) -> dict[int, tuple[Condition, bool]]:
    """For each leaf, what is true on exactly its rows, and whether that excepts earlier rules'.

    A leaf that no row reaches has NEVER.
    """
    tree = model.tree
    if is_first_match(tree) or override_arms(tree) or None in leaf_boxes(tree).values():
        return {leaf: condition_of(path) for leaf, path in leaf_paths(model, PathCondition())}
    return {leaf: (own, False) for leaf, own in own_conditions(model).items()}


@cached
def rule_ids(model: Model) -> dict[int, str]:
    """The id of each leaf that answers, by position. A gap has none."""
    own = own_conditions(model)
    leaves = [leaf for leaf in own if model.tree.nodes[leaf].answer is not None]
    return dict(zip(leaves, unique_ids([own[leaf] for leaf in leaves])))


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
    if own == ALWAYS or is_first_match(tree):
        return True
    root = tree.children(0)[-1] if tree.leaf_nodes[0].override is not None else 0
    return is_ordered(tree) and tree.parents[leaf] == root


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
    if not path.live:
        return condition_of_box({name: x for name, x in path.box.items() if not x.full}), False
    abridged = (path.live & path.exclusions).bit_count() > MOST_EXCLUSIONS
    tests = [In(name, values) for name, values in path.box.items()]
    clauses = path.index.select(path.live & ~path.exclusions if abridged else path.live)
    return all_of([*tests, *(restrict(Or(parts), path.box) for parts in clauses)]), abridged


def unique_ids(conditions: list[Condition]) -> list[str]:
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
