"""Check one file, and fix it if asked."""

import codecs
from collections.abc import Iterable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from rulegen.frontends.found import FoundRules, Unread
from rulegen.ir.serialize import decode
from rulegen.ir.tree import Span
from rulegen.linting.fixing import Scanner, SourceText, without_arms
from rulegen.linting.lint import Fault, find_faults
from rulegen.linting.monotonic import Constraints
from rulegen.linting.project import Suppressions
from rulegen.linting.results import LintFinding, Skipped

_UNDECIDED = "The search ran out of budget on some arms, which may be dead."
_TOP = Span(1, 1, 1, 1)


def kind_of(path: Path) -> str:
    """What is checked in such a file."""
    return {".json": "model", ".sql": "CASE"}.get(path.suffix.lower(), "function")


def scanner(path: Path, dialect: str | None) -> Scanner:
    """A reader is loaded only when it is needed, since sqlglot takes a while."""
    if kind_of(path) == "model":
        return lambda text: [FoundRules(decode(text, str(path)), _TOP, fixable=False)]
    if kind_of(path) == "CASE":
        from rulegen.frontends.sql.scanning import scan

        return partial(scan, dialect=dialect)
    from rulegen.frontends.python.scanning import scan as scan_python

    return scan_python


class _Located(NamedTuple):
    fault: Fault
    rules: FoundRules


class FileCheck:
    """The findings in a file's text, less those that are suppressed."""

    def __init__(
        self, path: Path, text: str, scan: Scanner, ignored: set[str], constraints: Constraints
    ) -> None:
        self.path, self.text = path, text
        self._scan, self._ignored, self._constraints = scan, ignored, constraints
        self.checked = self.suppressed = 0
        self.skipped: list[Skipped] = []
        self._faults: list[_Located] = []
        self._suppressions = Suppressions(text, ignored)
        for found in scan(text):
            if isinstance(found, Unread):
                self.skip(*found)
                continue
            faults, undecided = find_faults(found.model, found.labels)
            self.checked += found.size
            if undecided:
                self.skip(found.span.line, _UNDECIDED)
            for fault in (*faults, *constraints.check(found.model)):
                if isinstance(fault, str):
                    self.skip(found.span.line, fault)
                else:
                    self.add(fault, found)

    def skip(self, line: int, reason: str) -> None:
        if self._suppressions.cover("skipped", [line]):
            self.suppressed += 1
        else:
            self.skipped.append(Skipped(self.path.as_posix(), line, reason))

    def add(self, fault: Fault, rules: FoundRules) -> None:
        if fault.code in rules.unwanted:
            return
        if self._suppressions.hide(fault, rules.span.line):
            self.suppressed += 1
        else:
            self._faults.append(_Located(fault, rules))

    @property
    def findings(self) -> list[LintFinding]:
        return sorted(map(self._finding, self._faults), key=lambda f: (f.line, f.column))

    def _finding(self, located: _Located) -> LintFinding:
        fault, rules = located
        span = fault.span or rules.span
        place = span.line, span.column or 1, span.end_line or span.line
        text = fault.code, fault.severity, fault.message
        return LintFinding(self.path.as_posix(), *place, *text, _is_fixable(located), fault.rows)

    def fixed(self) -> tuple["FileCheck", list[LintFinding]]:
        """The check of the text without its removable arms, and the findings that those were."""
        check, removed = self, list[LintFinding]()
        while chosen := _innermost(each for each in check._faults if _is_fixable(each)):
            arms = [(rules, fault.span) for fault, rules in chosen if fault.span]
            text = without_arms(SourceText(check.text), arms, self._scan)
            if text is None:
                check.skip(
                    arms[0][1].line, "It was not fixed, since no proof of equality was found."
                )
                break
            removed += map(check._finding, chosen)
            check = FileCheck(self.path, text, self._scan, self._ignored, self._constraints)
        return check, removed

    def encoded(self) -> bytes:
        """The text, with the byte order mark if the file has one."""
        has_mark = self.path.read_bytes().startswith(codecs.BOM_UTF8)
        return self.text.encode("utf-8-sig" if has_mark else "utf-8")


def _is_fixable(located: _Located) -> bool:
    fault, rules = located
    can_go = rules.fixable and (rules.removable_arms is None or fault.span in rules.removable_arms)
    return fault.removable and can_go and bool(fault.span and fault.span.column)


def _innermost(faults: Iterable[_Located]) -> list[_Located]:
    """Faults in inner CASEs are fixed first, since that changes the text of the outer ones."""
    in_order = sorted(faults, key=lambda each: (each.rules.span.line, each.rules.span.column))
    spans = list(dict.fromkeys(each.rules.span for each in in_order))
    outer = {
        span
        for span, following in pairwise(spans)
        if (following.line, following.column) < (span.end_line, span.end_column)
    }
    return [each for each in in_order if each.rules.span not in outer]
