"""The files that differ between two versions, each beside the file that it came from."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rulegen.errors import RulegenError
from rulegen.frontends.found import FoundRules, Unread
from rulegen.frontends.registry import import_rules
from rulegen.frontends.source import GeneratedComments, decoded, read_bytes
from rulegen.ir.overrides import lifted
from rulegen.linting.checking import kind_of, scanner
from rulegen.linting.project import Projects, walk
from rulegen.syntax.wording import printable

# A file is taken to be renamed if it keeps this share of its lines.
_KEPT_IN_A_RENAME = 0.5
# A line that more files have is no help in finding one.
_MOST_HOLDERS = 20


class RuleFile:
    """One version of a file. It is read only when asked, and as `lint` reads it."""

    def __init__(self, name: str, content: bytes, dialect: str | None) -> None:
        self.name, self.content, self.dialect = printable(name), content, dialect
        self.path = Path(self.name)

    @cached_property
    def text(self) -> str:
        return decoded(self.content, self.path, limited=kind_of(self.path) != "model")

    @cached_property
    def _header(self) -> GeneratedComments:
        return GeneratedComments("" if kind_of(self.path) == "model" else self.text)

    @cached_property
    def found(self) -> list[FoundRules | Unread]:
        try:
            scan = scanner(self.path, self.dialect, to_pair=True)
            # The trees of a sum that rulegen wrote mean little one by one.
            found = [] if self._header.is_sum else [*scan(self.text)]
            # What rulegen wrote holds rules, even if the scanner sees none.
            if found or self._header.options is None:
                return found
            return [FoundRules(lifted(import_rules(self.path, self.text, {})))]
        except RulegenError as error:
            return [Unread(1, str(error))]

    @property
    def is_query(self) -> bool:
        """Whether it is a query that someone wrote by hand."""
        return self._header.options is None and "select" in self.text.lower()

    @property
    def has_several_cases(self) -> bool:
        """Those inside another do not count, nor those that rulegen wrote."""
        if kind_of(self.path) != "CASE" or self.text.lower().count("case") < 2:
            return False
        if self._header.options is not None:
            return False
        ends = [(x.span.end_line, x.span.end_column) for x in self.found if x.span]
        return any(end > ends[0] for end in ends)

    @cached_property
    def lines(self) -> set[bytes]:
        return {line.strip() for line in self.content.splitlines()} - {b""}


class FilePair(NamedTuple):
    """None for a file that was added or removed."""

    old: RuleFile | None
    new: RuleFile | None

    def is_readable(self, name: str | None) -> bool:
        """Whether each file has some rules that can be read, by that name if one is given."""
        found = (
            [x for x in file.found if isinstance(x, FoundRules)] if file else [] for file in self
        )
        return all(any(x.written.is_called(name) for x in own) for own in found)


def named_files(paths: Sequence[Path], dialect: str | None) -> FilePair:
    return FilePair(*(RuleFile(path.as_posix(), read_bytes(path), dialect) for path in paths))


def changed_in_folders(old: Path, new: Path, dialect: str | None) -> list[FilePair]:
    """The newer folder's settings hold for both."""
    projects = Projects()
    before, after = (
        {path.relative_to(root).as_posix(): path for path in walk(root)} for root in (old, new)
    )
    if not (before or after):
        raise RulegenError(f"Neither {old} nor {new} holds a .sql or .py file. Check the paths.")
    pairs = []
    for name in sorted({*before, *after}):
        if not (project := projects.of(new / name)).excludes(new / name):
            contents = (read_bytes(x[name]) if name in x else None for x in (before, after))
            pairs.append(pair_of(name, *contents, dialect=dialect or project.settings.dialect))
    return with_renames(pairs)


def pair_of(name: str, *contents: bytes | None, dialect: str | None) -> FilePair:
    return FilePair(*(None if x is None else RuleFile(name, x, dialect) for x in contents))


def with_renames(pairs: list[FilePair]) -> list[FilePair]:
    """Those that differ, with each removed file joined to the added one that is most like it."""
    removed = [old for old, new in pairs if old and not new]
    added = [new for old, new in pairs if new and not old]
    found = [x for x in pairs if x.old and x.new and x.old.content != x.new.content]
    taken: set[RuleFile] = set()
    for _, old, new in sorted(_likenesses(removed, added), key=lambda each: -each[0]):
        if taken.isdisjoint((old, new)):
            found.append(FilePair(old, new))
            taken |= {old, new}
    found += [FilePair(old, None) for old in removed if old not in taken]
    return found + [FilePair(None, new) for new in added if new not in taken]


def _likenesses(
    removed: list[RuleFile], added: list[RuleFile]
) -> Iterator[tuple[float, RuleFile, RuleFile]]:
    """A file that keeps its own name in another folder needs to keep fewer lines."""
    holders = defaultdict[object, list[RuleFile]](list)
    for old in removed if added else ():
        for key in (old.path.name, old.content, *old.lines):
            holders[key].append(old)
    for new in added if removed else ():
        lists = (holders[key] for key in (new.path.name, new.content, *sorted(new.lines)))
        shared = Counter(old for each in lists if len(each) <= _MOST_HOLDERS for old in each)
        for old, _ in shared.most_common(_MOST_HOLDERS):
            kept = len(old.lines & new.lines) / max(len(old.lines), len(new.lines), 1)
            kept += 0.4 * (old.path.name == new.path.name)
            if kept >= _KEPT_IN_A_RENAME and kind_of(old.path) == kind_of(new.path):
                yield kept, old, new
