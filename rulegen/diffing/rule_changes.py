"""Match the rules of two trees: which were added, removed, moved, or given another answer."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Literal, NamedTuple

from rulegen.collector import collector_paused
from rulegen.diffing.differences import outputs_by_leaf
from rulegen.ir.comparisons import bound_at
from rulegen.ir.conditions import Condition, In, conjuncts
from rulegen.ir.model import Model
from rulegen.ir.outputs import kept_by_leaves
from rulegen.ir.overrides import grafted
from rulegen.ir.schema import Feature
from rulegen.ir.values import NumberSet
from rulegen.passes.manager import optimized
from rulegen.rules.flattening import counted_node, is_otherwise, own_conditions, rule_ids, unfused
from rulegen.rules.projection import LeafOutput, Tolerance
from rulegen.syntax.plain import plain, plain_bound, plain_name

RuleChangeKind = Literal["added", "removed", "moved", "new answer"]

# How many rules of the same form one rule is compared with, in looking for the nearest.
_MOST_CANDIDATES = 20


class RuleLine(NamedTuple):
    """A line of `show`. `rows` counts its training rows, if the model has them."""

    leaf: int
    id: str
    condition: Condition
    output: LeafOutput
    rows: int | None


class RuleChange(NamedTuple):
    before: RuleLine | None
    after: RuleLine | None

    @property
    def kind(self) -> RuleChangeKind:
        if self.before is None or self.after is None:
            return "removed" if self.before else "added"
        return "new answer" if self.before.id == self.after.id else "moved"


class RuleChanges(NamedTuple):
    """For each model, `sizes` has its number of rules, and `otherwise` the leaf shown as that."""

    changes: list[RuleChange]
    unchanged: int
    sizes: tuple[int, int]
    otherwise: tuple[int | None, int | None] = (None, None)


@collector_paused()
def rule_changes(first: Model, second: Model, output: str, alike: Tolerance) -> RuleChanges:
    """A rule has moved if it tests the same columns in the same way, but at other values."""
    (old, old_rest), (new, new_rest) = _lines(first, output), _lines(second, output)
    sizes, pairs = (len(old), len(new)), []
    # An ELSE is one rule, whatever the arms before it leave to it.
    rests = old_rest, new_rest
    if old_rest in old and new_rest in new and alike(old[old_rest].output, new[new_rest].output):
        pairs.append((old.pop(old_rest), new.pop(new_rest)))
    likenesses: list[Callable[[RuleLine], Hashable]] = [
        lambda line: line.id,
        lambda line: (_form(line.condition), repr(line.output)),
    ]
    if "regression" in (first.task, second.task) or kept_by_leaves(output) != "label":
        # A rule that moves takes other rows, so its number changes too.
        likenesses.append(lambda line: _form(line.condition))
    for likeness in likenesses:
        waiting: dict[Hashable, list[RuleLine]] = defaultdict(list)
        for line in reversed(new.values()):
            waiting[likeness(line)].append(line)
        for line in list(old.values()):
            if candidates := waiting.get(likeness(line)):
                nearest = _take_nearest(line, candidates)
                pairs.append((old.pop(line.leaf), new.pop(nearest.leaf)))
    changes = [
        RuleChange(one, other)
        for one, other in pairs
        if (one.id != other.id and (one.leaf, other.leaf) != rests)
        or not alike(one.output, other.output)
    ]
    unchanged = len(pairs) - len(changes)
    changes += [RuleChange(None, line) for line in new.values()]
    changes += [RuleChange(line, None) for line in old.values()]
    return RuleChanges(changes, unchanged, sizes, rests)


def _lines(model: Model, output: str) -> tuple[dict[int, RuleLine], int | None]:
    ruled = grafted(unfused(optimized(model, output), model))
    own = own_conditions(ruled)
    given = outputs_by_leaf(ruled, "label" if output == "rule" else output)
    lines = {}
    for leaf, id in rule_ids(ruled).items():
        stats = ruled.tree.nodes[leaf].stats if counted_node(ruled.tree, leaf) == leaf else None
        lines[leaf] = RuleLine(leaf, id, own[leaf], given[leaf], stats.rows if stats else None)
    last = ruled.tree.leaves[-1]
    return lines, last if is_otherwise(ruled, last, own[last]) else None


def _take_nearest(line: RuleLine, candidates: list[RuleLine]) -> RuleLine:
    """Remove the candidate that shares the most tests with the line. The last wins a tie."""
    if len(candidates) == 1:
        return candidates.pop()
    own = set(conjuncts(line.condition))
    places = range(len(candidates) - 1, -1, -1)[:_MOST_CANDIDATES]
    shared = {at: len(own.intersection(conjuncts(candidates[at].condition))) for at in places}
    return candidates.pop(max(shared, key=shared.__getitem__))


def _form(condition: Condition) -> Hashable:
    """The condition without its values."""

    def form(part: Condition) -> Hashable:
        if not isinstance(part, In):
            return part
        values = part.values
        shape = (values.low, len(values.cuts)) if isinstance(values, NumberSet) else ()
        return part.feature, shape

    return frozenset(map(form, conjuncts(condition)))


def describe_moves(
    before: RuleLine, after: RuleLine, old: Mapping[str, Feature], new: Mapping[str, Feature]
) -> Iterator[str]:
    """For a rule that moved, a phrase for each test that changed, such as `Income 85 → 92`."""
    earlier = {part.feature: part for part in conjuncts(before.condition) if isinstance(part, In)}
    for test in conjuncts(after.condition):
        if not isinstance(test, In) or (was := earlier.get(test.feature, test)) == test:
            continue
        feature, one, other = new[test.feature], was.values, test.values
        if isinstance(one, NumberSet) and isinstance(other, NumberSet):
            ends = [
                [plain_bound(bound_at(cut, below=True), feature) for cut in each.cuts]
                for each in (one, other)
            ]
            moved = [f"{a} → {b}" for a, b in zip(*ends) if a != b]
            if moved and len(one.cuts) <= 2:
                text = f"{plain_name(feature)} {' and '.join(dict.fromkeys(moved))}"
                verb = "now passes" if other.missing else "no longer passes"
                yield text + f" (a missing value {verb})" * (one.missing != other.missing)
                continue
        yield f"{plain(was, old, brief=True)} → {plain(test, new, brief=True)}"
