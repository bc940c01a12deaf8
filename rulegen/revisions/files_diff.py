"""Compare the rules in many files, and give the result as text, Markdown, JSON or annotations."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

from msgspec import Struct

from rulegen.collector import collector_paused
from rulegen.diffing.change_words import Wording, example_of, outputs_of
from rulegen.diffing.diff import Diff
from rulegen.diffing.diff_json import change_record
from rulegen.diffing.diff_report import MOST_LISTED, diff_blocks, diff_notes
from rulegen.diffing.widening import widened
from rulegen.errors import flag, plural
from rulegen.linting.findings import some_of
from rulegen.present.annotations import annotation
from rulegen.present.blocks import Block, TextTable, as_json, as_markdown, as_text, left_out
from rulegen.revisions.changed_files import FilePair
from rulegen.revisions.pairing import pair_rules
from rulegen.revisions.verdicts import CaseDiff, Compare, Status, judge
from rulegen.syntax.wording import printable

_STATUSES: tuple[Status, ...] = get_args(Status)
_IN_JSON = "file line status name message old_file old_line edited renamed"
# This many times as many CASEs are listed as regions of each.
_CASES_FOR_A_REGION = 5
# Longer answers get lines of their own.
_WIDEST_ANSWERS = 50
# GitHub takes 65,536 characters. The rest is for the first and last lines.
_COMMENT_SIZE = 60_000
_SCOPE = (
    "Only CASEs and rule functions were compared. Changes outside them, as to a join or a filter, "
    "were not examined."
)
_UNLESS = "unless another rule applies"
_OPAQUE = "Expressions in brackets were taken to be independent, so some such rows may not exist."


class FilesDiff(Struct, frozen=True):
    """What changed in the CASEs and rule functions of two folders or commits.

    Attributes:
        cases: those of the files that differ, in the order of the newer text.
        files: how many .sql and .py files differ.
        changed_outside: the files in which something else changed too, which was not examined.
        only: the one name that was asked for, if any.
    """

    cases: list[CaseDiff]
    files: int
    changed_outside: list[str]
    only: str | None = None

    @property
    def same(self) -> bool | None:
        """True is a proof for every CASE. None means that none differs, but some are undecided."""
        statuses = {case.status for case in self.cases} - {"same"}
        return None if statuses == {"undecided"} else not statuses

    def text(self, most: int | None = MOST_LISTED, width: int | None = None) -> str:
        return as_text(self.blocks(most), width)

    def markdown(self, most: int | None = MOST_LISTED) -> str:
        """Unless everything is asked for, it fits in a comment on GitHub."""
        return as_markdown(self.blocks(most, most and _COMMENT_SIZE))

    def annotations(self, most: int | None = MOST_LISTED) -> str:
        """Workflow commands for GitHub Actions."""
        lines = [_annotation(case, most) for case in self._listed()]
        return "".join(f"{line}\n" for line in (*lines, self._headline(), _SCOPE))

    def json(self) -> str:
        cases = [*map(_record, self.cases)]
        outside = {"changed_outside": self.changed_outside, "notes": [self._scope()]}
        return as_json({"same": self.same, "files": self.files, "cases": cases, **outside})

    def blocks(self, most: int | None, size: int | None = None) -> Iterator[Block]:
        """`size` is the most bytes of Markdown for the CASEs and notes."""
        yield self._headline()
        wording, most_cases = Wording(brief=most is not None), most and most * _CASES_FOR_A_REGION
        # Those of one file of which the same is to be said are listed together.
        groups: dict[str, tuple[list[CaseDiff], list[Block]]] = {}
        listed = self._listed()
        for number, case in enumerate(listed):
            if len(groups) == most_cases:
                break
            details = [*_details(case, wording, most)]
            key = repr((case.file, case.status, case.message, details, most or number))
            groups.setdefault(key, ([], details))[0].append(case)
        room, shown = size or math.inf, 0
        notes = [*wording.notes][: most and most * _CASES_FOR_A_REGION]
        room -= _size(notes)
        for (first, *others), details in groups.values():
            places = [f"{x.name} on line {x.line}" if x.name else f"line {x.line}" for x in others]
            also = f" So too {some_of(places)}." if others else ""
            own = [f"{first.file}:{first.line}: {_title(first)}: {first.message}{also}", *details]
            if size and _size(own) > room:
                own[1:] = [f"It is too long to show without {flag('all')}."] * bool(details)
            if size and (room := room - _size(own)) < 0:
                break
            shown += 1 + len(others)
            yield from own
        yield from left_out(len(listed), shown)
        yield from notes
        yield self._scope()

    __repr__ = text

    def _listed(self) -> list[CaseDiff]:
        """What a reviewer most needs comes first, and what was not touched is only counted."""
        touched = (case for case in self.cases if case.edited or case.status != "same")
        return sorted(touched, key=lambda case: _STATUSES.index(case.status))

    def _headline(self) -> str:
        verdict = {True: "Same", False: "Different", None: "Undecided"}[self.same]
        if not self.files:
            return f"{verdict}: no .sql or .py file changed."
        files = "with that name " * bool(self.only) + f"in {plural(self.files, 'changed file')}"
        if not self.cases:
            return f"{verdict}: there is no CASE or rule function {files}."
        counts = Counter(case.status for case in self.cases)
        words = ", ".join(f"{counts[x]:,} {x}" for x in _STATUSES if counts[x])
        return f"{verdict}: of the CASEs and rule functions {files}, {words}."

    def _scope(self) -> str:
        outside = self.changed_outside
        return f"{_SCOPE} There are some in {some_of(outside)}." if outside else _SCOPE


@collector_paused()
def compare_files(
    files: Sequence[FilePair], compare: Compare, name: str | None = None
) -> FilesDiff:
    matches, changed_outside = pair_rules(files, name)
    cases = [judge(x, files[last.pair], compare) for x in matches if (last := x.new or x.old)]
    cases.sort(key=lambda case: (case.file, case.line))
    return FilesDiff(cases, len(files), changed_outside, name)


def _size(blocks: Sequence[Block]) -> int:
    return len(as_markdown(blocks).encode()) + 1


def _title(case: CaseDiff) -> str:
    return f"{case.status} {case.name}".rstrip()


class _Rows(NamedTuple):
    """The rows whose answer changes in one way. `when` has a line for each alternative."""

    before: str
    after: str
    when: list[str]
    example: str


def _changed_rows(diff: Diff, wording: Wording, most: int | None) -> list[_Rows]:
    diff, found = diff.renaming[1] if diff.renaming else diff, []
    groups = [[x] for x in diff.changes] if diff.is_additive else widened(diff, wording.brief)
    for changes in groups:
        first, *others = (wording.of(change.condition, change.schema) for change in changes[:most])
        when = [first, *(f"or {other}" for other in others)]
        when += [_UNLESS] * any(change.region.after_earlier for change in changes[:most])
        example, caveat = example_of(changes[0], tested_only=True)
        if caveat:
            wording.notes[_OPAQUE] = None
        when = [example] if diff.is_additive else [*when, *left_out(len(changes), most)]
        found.append(_Rows(*outputs_of(diff, changes[0]), when, example * (not caveat)))
    return found


def _details(case: CaseDiff, wording: Wording, most: int | None) -> Iterator[Block]:
    if (diff := case.diff) is None or case.status not in ("changed", "same"):
        return
    if case.status == "changed" and (diff.is_additive or not diff.changes):
        yield from diff_blocks(diff, most)
        return
    wording.notes |= dict.fromkeys(diff_notes(diff))
    if case.status == "same":
        return
    rows = _changed_rows(diff, wording, most)
    if any(len(row.before + row.after) > _WIDEST_ANSWERS for row in rows[:most]):
        turned = [(row.when, row.before, row.after, row.example) for row in rows[:most]]
        yield TextTable(("When", "Before", "After", "Example"), turned, details=3)
    else:
        yield TextTable(("Before", "After", "When", "Example"), rows[:most], details=1)
    yield from left_out(len(rows), most)


def _annotation(case: CaseDiff, most: int | None) -> str:
    lines = [f"{case.name}: {case.message}" if case.name else case.message]
    if case.diff and case.status == "changed":
        wording = Wording(brief=most is not None)
        rows = _changed_rows(case.diff, wording, most)
        lines += (
            printable(f"{x.before} → {x.after} where {' '.join(x.when)}") for x in rows[:most]
        )
        lines += [*left_out(len(rows), most), *wording.notes]
    level = "warning" if case.status in ("changed", "undecided") else "notice"
    return annotation(level, case.file, case.line, case.line, case.status, "\n".join(lines))


def _record(case: CaseDiff) -> dict[str, Any]:
    changes = case.diff.changes if case.diff and case.status == "changed" else []
    record = {name: getattr(case, name) for name in _IN_JSON.split()}
    notes = [*diff_notes(case.diff)] if case.diff else []
    return record | {"changes": [*map(change_record, changes)], "notes": notes}
