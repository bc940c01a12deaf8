"""Find near copies of one CASE that have drifted apart."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from rulegen.errors import RulegenError, plural
from rulegen.frontends.found import FoundRules
from rulegen.ir.conditions import ALWAYS, In, alternatives, count_tests
from rulegen.ir.expr import Sql
from rulegen.ir.tree import Span, Tree
from rulegen.ir.values import CategorySet
from rulegen.linting.findings import LintFinding, labelled
from rulegen.syntax.wording import literal

# Near copies share this many entries, and this share of them.
_LEAST_SHARED = 3
_SHARE_UNDER_ONE_NAME = 0.6
_SHARE_UNDER_TWO_NAMES = 0.8
# An entry that more versions have, such as `ELSE 0`, is no help in finding a copy.
_MOST_HOLDERS = 30
_BUDGET = 2_000


class Copy(NamedTuple):
    file: str
    rules: FoundRules
    number: int


class _Version(NamedTuple):
    """Rules that are written alike, in one place or several."""

    copies: list[Copy]
    entries: set[Hashable]
    names: set[str]
    tested: set[str]


def drifted_copies(found: Sequence[Copy]) -> Iterator[tuple[Copy, LintFinding]]:
    """Each version is held against the nearest that is more common or, failing that, earlier."""
    versions: list[_Version] = []
    holders = defaultdict[Hashable, list[int]](list)
    for version in sorted(_versions(found), key=lambda each: -len(each.copies)):
        lists = (holders[entry] for entry in version.entries)
        shared = Counter(number for each in lists if len(each) <= _MOST_HOLDERS for number in each)
        near = [(-_nearness(version, versions[number]), number) for number in shared]
        if near and (nearest := min(near))[0]:
            yield from _findings(version, versions[nearest[1]])
        for entry in version.entries:
            holders[entry].append(len(versions))
        versions.append(version)


def _versions(found: Sequence[Copy]) -> Iterator[_Version]:
    alike = defaultdict[Hashable, list[Copy]](list)
    for copy in found:
        written, model = copy.rules.written, copy.rules.model
        if not (written.statements or model.is_additive):
            nodes = model.trees[0].nodes
            alike[tuple([(node.conditions, node.answer) for node in nodes])].append(copy)
    for copies in alike.values():
        if len(entries := set(_entries(copies[0].rules.model.trees[0]))) >= _LEAST_SHARED:
            names = {copy.rules.written.name.lower() for copy in copies} - {""}
            tested = {name.lower() for name in copies[0].rules.model.trees[0].tested}
            yield _Version(copies, entries, names, tested)


def _entries(tree: Tree) -> Iterator[Hashable]:
    """Each answer with each thing that leads to it: a listed value, a condition or the ELSE."""
    for index, node in enumerate(tree.nodes):
        if not node.conditions:
            continue
        answers = [tree.nodes[child].answer for child in tree.children(index)]
        for condition, answer in zip(node.conditions, answers):
            for way in alternatives(condition):
                if isinstance(way, In) and isinstance(values := way.values, CategorySet):
                    yield from ((way.feature, values.negated, x, answer) for x in values.members)
                else:
                    yield way, answer
        yield answers[-1]


def _nearness(one: _Version, other: _Version) -> float:
    """0 unless they are near copies. In one file, two names mean that two things are wanted."""
    shared = len(one.entries & other.entries)
    share = shared / max(len(one.entries), len(other.entries))
    # One that tests something else in a test's place was adapted, and has not drifted.
    is_adapted = one.tested - other.tested and other.tested - one.tested
    if shared < _LEAST_SHARED or is_adapted:
        return 0
    if one.names & other.names:
        return 1 + share if share >= _SHARE_UNDER_ONE_NAME else 0
    are_apart = {x.file for x in one.copies}.isdisjoint(x.file for x in other.copies)
    return share if are_apart and share >= _SHARE_UNDER_TWO_NAMES else 0


def _findings(version: _Version, usual: _Version) -> Iterator[tuple[Copy, LintFinding]]:
    # Loaded late, since most runs find no copy.
    from rulegen.diffing.change_words import example_of
    from rulegen.diffing.diff import compare
    from rulegen.diffing.widening import widened

    own, (file, other, _) = version.copies[0].rules, usual.copies[0]
    try:
        # Copies are expected to read different tables.
        first, second = (x.model.with_origin(qualifiers=()) for x in (other, own))
        diff = compare(first, second, budget=_BUDGET)
    except RulegenError:
        return
    # Two expressions may be one answer in other words.
    changes = [x for x, *_ in widened(diff, True) if {type(x.before), type(x.after)} != {Sql}]
    if not changes:
        return
    change = min(changes, key=lambda each: count_tests(each.condition))
    row = labelled(example_of(change, tested_only=True)[0], other.labels | own.labels)
    more = f" and {plural(len(usual.copies) - 1, 'other')}" * (len(usual.copies) > 1)
    message = (
        f"This is a near copy of {file}:{other.span.line}{more}, but for {row} it gives "
        f"{literal(change.after)}, not {literal(change.before)}."
    )
    for copy in version.copies:
        span = Span(copy.rules.span.line, copy.rules.span.column)
        yield copy, LintFinding("drifted-copy", "note", message, ALWAYS, span)
