"""Pair the rules of two versions, through moved lines, new names and other files."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from rulegen.frontends.found import FoundRules, Unread
from rulegen.linting.fixing import SourceText
from rulegen.revisions.changed_files import FilePair, RuleFile

_WORD = re.compile(r"\w+|\S")
# Under two names, or in two files, rules are one if they have this share of their words in common.
_ALIKE = 0.6
# With more candidates than this, each is held against those near its own place only.
_MOST_CANDIDATES = 50


class Version:
    """One CASE or function. `pair` numbers its file and the other version of that file."""

    def __init__(self, file: RuleFile, found: FoundRules | Unread, pair: int) -> None:
        self.file, self.found, self.pair = file, found, pair
        self.name, self.scope, self.text = found.written.name.lower(), *found.written[1:3]

    @property
    def line(self) -> int:
        return self.found.span.line if self.found.span else getattr(self.found, "line", 1)

    @cached_property
    def words(self) -> Counter[Hashable]:
        """Each two that follow one another, since all CASEs have many single words in common."""
        return Counter(pairwise(_WORD.findall(self.text.lower())))


class Match(NamedTuple):
    old: Version | None
    new: Version | None


class Pairing(NamedTuple):
    """`changed_outside` has the files in which more changed than the rules that are paired."""

    matches: list[Match]
    changed_outside: list[str]


def pair_rules(files: Sequence[FilePair], name: str | None) -> Pairing:
    """With a `name`, other CASEs and functions are left out."""
    pairer, changed_outside = _Pairer(), []
    for number, pair in enumerate(files):
        old, new = ([Version(x, y, number) for y in x.found] if x else [] for x in pair)
        unread = [x for x in (*new, *old) if x.found.span is None]
        if unread:
            pairer.matches.append(
                Match(None, unread[0]) if unread[0] in new else Match(unread[0], None)
            )
            continue
        in_place = _around(pair.old, old) == _around(pair.new, new) and len(old) == len(new)
        old, new = ([x for x in side if x.found.written.is_called(name)] for side in (old, new))
        is_one_each = len(old) == len(new) == 1 and not (old[0].name and new[0].name)
        if is_one_each or (in_place and [x.name for x in old] == [x.name for x in new]):
            pairer.matches += map(Match, old, new)
        else:
            pairer.old += old
            pairer.new += new
        if not in_place and (file := pair.new or pair.old):
            changed_outside.append(file.name)
    return Pairing(pairer.paired(), sorted(changed_outside))


def _around(file: RuleFile | None, versions: list[Version]) -> list[list[str]]:
    """The words before, between and after the rules. Those with no text are the whole file."""
    if file is None or any(not x.text for x in versions):
        return []
    source, done, pieces = SourceText(file.text), 0, []
    for start, stop in sorted(source.offsets(x.found.span) for x in versions if x.found.span):
        if start >= done:
            pieces.append(source.text[done:start])
            done = stop
    return [_WORD.findall(piece) for piece in (*pieces, source.text[done:])]


class _Pairer:
    """The surest pairs are made first."""

    def __init__(self) -> None:
        self.matches: list[Match] = []
        self.old: list[Version] = []
        self.new: list[Version] = []

    def paired(self) -> list[Match]:
        self._equal(lambda x: (x.pair, x.scope, x.name, x.text))
        self._nearest(lambda x: x.name and (x.pair, x.scope, x.name), 0.1)
        self._equal(lambda x: (x.pair, x.name, x.text))
        self._nearest(lambda x: x.name and (x.pair, x.name), 0)
        self._equal(lambda x: (x.pair, x.text))
        self._equal(lambda x: x.name and (x.name, x.text))
        self._nearest(lambda x: (x.pair, x.name), _ALIKE / 2)
        self._nearest(lambda x: (x.pair,), _ALIKE)
        self._nearest(lambda x: x.name, _ALIKE)
        left = (*(Match(x, None) for x in self.old), *(Match(None, x) for x in self.new))
        return [*self.matches, *left]

    def _equal(self, key: Callable[[Version], Hashable]) -> None:
        self._take([Match(*each) for old, new in self._groups(key) for each in zip(old, new)])

    def _nearest(self, key: Callable[[Version], Hashable], least: float) -> None:
        scored = [
            (-likeness, abs(place - other), Match(old[place], new[other]))
            for old, new in self._groups(key)
            for place in range(len(old))
            for other in _near(place * len(new) // len(old), len(new))
            if (likeness := _likeness(old[place], new[other])) >= least
        ]
        self._take([match for *_, match in sorted(scored, key=lambda each: each[:2])])

    def _groups(self, key: Callable[[Version], Hashable]) -> Iterator[list[list[Version]]]:
        """The old and the new that share a key. An empty key is shared with nothing."""
        groups = defaultdict[Hashable, list[list[Version]]](lambda: [[], []])
        for side, versions in enumerate((self.old, self.new)):
            for version in versions:
                groups[key(version)][side].append(version)
        return (group for name, group in groups.items() if name and all(group))

    def _take(self, matches: list[Match]) -> None:
        taken: set[Version | None] = set()
        for match in matches:
            if taken.isdisjoint(match):
                self.matches.append(match)
                taken.update(match)
        self.old, self.new = ([x for x in side if x not in taken] for side in (self.old, self.new))


def _near(place: int, count: int) -> range:
    start = max(min(place - _MOST_CANDIDATES // 2, count - _MOST_CANDIDATES), 0)
    return range(start, min(start + _MOST_CANDIDATES, count))


def _likeness(one: Version, other: Version) -> float:
    shared = (one.words & other.words).total()
    return 2 * shared / max(one.words.total() + other.words.total(), 1)
