"""Check one file, and fix it if asked."""

import codecs
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from rulegen.frontends.found import FoundRules, Unread
from rulegen.linting.copies import Copy, drifted_copies
from rulegen.linting.findings import Findings, LintFinding, lint_model
from rulegen.linting.fixing import Scanner, SourceText, without_arms
from rulegen.linting.lint_result import Skipped
from rulegen.linting.monotonic import Constraints
from rulegen.linting.project import Suppressions
from rulegen.linting.slips import slip_findings

_UNDECIDED = "The search ran out of budget on some arms, which may be dead."


def kind_of(path: Path) -> str:
    """What is checked in such a file."""
    return {".json": "model", ".sql": "CASE"}.get(path.suffix.lower(), "function")


def scanner(path: Path, dialect: str | None, to_pair: bool = False) -> Scanner:
    """A reader is loaded only when it is needed, since sqlglot takes a while."""
    if kind_of(path) == "model":
        from rulegen.ir.serialize import decode

        return lambda text: [FoundRules(decode(text, str(path)), fixable=False)]
    if kind_of(path) == "CASE":
        from rulegen.frontends.sql.scanning import scan

        return partial(scan, dialect=dialect, to_pair=to_pair)
    from rulegen.frontends.python.scanning import scan as scan_python

    return scan_python


class Checked(NamedTuple):
    rules: FoundRules
    findings: Findings


class FileCheck:
    """The findings in a file's text, less those that are suppressed."""

    def __init__(
        self, path: Path, text: str, scan: Scanner, ignored: set[str], constraints: Constraints
    ) -> None:
        self.path, self.text = path, text
        self._scan, self._ignored, self._constraints = scan, ignored, constraints
        self.suppressed = 0
        self.checked: list[Checked] = []
        self.skipped: list[Skipped] = []
        self._suppressions = Suppressions(text, ignored)
        for found in scan(text):
            if isinstance(found, Unread):
                self._skip(found.line, found.reason)
            else:
                self._check(found)

    def _check(self, rules: FoundRules) -> None:
        found, undecided = lint_model(rules.model, rules.labels)
        if undecided:
            self._skip(rules.span.line, _UNDECIDED)
        # Of an arm that no row reaches, that is all there is to say.
        dead = {each.span for each in found if each.code == "dead-branch" and not each.guess}
        found += (each for each in slip_findings(rules) if each.span not in dead)
        self.checked.append(checked := Checked(rules, Findings([], undecided)))
        for finding in (*found, *self._constraints.check(rules.model)):
            if isinstance(finding, str):
                self._skip(rules.span.line, finding)
            else:
                self.add(checked, finding)

    def add(self, checked: Checked, finding: LintFinding) -> None:
        """Report a finding in some of the file's rules, unless it is suppressed."""
        rules = checked.rules
        if finding.code in rules.unwanted:
            return
        if self._suppressions.hide(finding, rules.span.line):
            self.suppressed += 1
            return
        fixable = finding.fixable and rules.can_remove(finding.span)
        checked.findings.found.append(replace(finding, file=self.path.as_posix(), fixable=fixable))

    def _skip(self, line: int, reason: str) -> None:
        if self._suppressions.cover("skipped", [line]):
            self.suppressed += 1
        else:
            self.skipped.append(Skipped(self.path.as_posix(), line, reason))

    def wants(self, code: str, rules: FoundRules) -> bool:
        """False if no such finding is reported anywhere in these rules."""
        return not (code in rules.unwanted or self._suppressions.cover(code, [rules.span.line]))

    @property
    def findings(self) -> list[LintFinding]:
        placed = (
            replace(finding, span=finding.span or rules.span)
            for rules, findings in self.checked
            for finding in findings.found
        )
        return sorted(placed, key=lambda each: (each.line, each.column))

    def fixed(self) -> tuple["FileCheck", list[LintFinding]]:
        """The check of the text without its fixable arms, and the findings that those were."""
        check, removed = self, list[LintFinding]()
        while chosen := _innermost_fixable(check.checked):
            arms = [(rules, finding.span) for rules, finding in chosen if finding.span]
            text = without_arms(SourceText(check.text), arms, self._scan)
            if text is None:
                check._skip(
                    arms[0][1].line, "It was not fixed, since no proof of equality was found."
                )
                break
            removed += (finding for _, finding in chosen)
            check = FileCheck(self.path, text, self._scan, self._ignored, self._constraints)
        return check, removed

    def encoded(self) -> bytes:
        """The text, with the byte order mark if the file has one."""
        has_mark = self.path.read_bytes().startswith(codecs.BOM_UTF8)
        return self.text.encode("utf-8-sig" if has_mark else "utf-8")


def check_copies(checks: Sequence[FileCheck]) -> None:
    """Add to each file's findings those that take all the files to see."""
    places = [(x, each) for x in checks if kind_of(x.path) != "model" for each in x.checked]
    copies = [Copy(check.path.as_posix(), x.rules, n) for n, (check, x) in enumerate(places)]
    for copy, finding in drifted_copies(copies):
        check, checked = places[copy.number]
        check.add(checked, finding)


def _innermost_fixable(checked: Iterable[Checked]) -> list[tuple[FoundRules, LintFinding]]:
    """Inner CASEs are fixed first, since that changes the text of the outer ones."""
    in_order = sorted(checked, key=lambda each: (each.rules.span.line, each.rules.span.column))
    found = [(rules, each) for rules, (own, _) in in_order for each in own if each.fixable]
    spans = list(dict.fromkeys(rules.span for rules, _ in found))
    outer = {
        span
        for span, following in pairwise(spans)
        if (following.line, following.column) < (span.end_line, span.end_column)
    }
    return [(rules, each) for rules, each in found if rules.span not in outer]
