"""What `lint` found, and its three formats."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from rulegen.errors import option, plural
from rulegen.linting.findings import LintFinding, some_of
from rulegen.linting.repeats import patterns
from rulegen.present.annotations import annotation
from rulegen.present.blocks import as_json
from rulegen.syntax.wording import and_list, printable

LintFormat = Literal["text", "json", "github"]

_IN_JSON = "file line column end_line code severity message fixable rows repeats"


class Skipped(Struct, frozen=True):
    """A CASE, function or file that was not wholly checked."""

    file: str
    line: int
    reason: str


class LintResult(Struct, frozen=True):
    """What `rulegen.lint` returns. `str` gives the text that the command prints.

    Attributes:
        files: how many files were read.
        checked: how many CASEs, functions and models were checked.
        by_kind: the same, for each of "CASE", "function" and "model" that there was.
        suppressed: how many findings and skips a comment or pyproject.toml left out.
        fixed: the dead arms that were removed, at the lines that they had.
    """

    files: int
    checked: int
    findings: list[LintFinding]
    skipped: list[Skipped]
    suppressed: int
    fixed: list[LintFinding]
    by_kind: dict[str, int]

    @property
    def errors(self) -> list[LintFinding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def __str__(self) -> str:
        return self.formatted("text")

    def formatted(self, format: LintFormat) -> str:
        if format == "json":
            findings, fixed = (
                [{name: getattr(finding, name) for name in _IN_JSON.split()} for finding in each]
                for each in (self.findings, self.fixed)
            )
            return as_json(asdict(self) | {"findings": findings, "fixed": fixed})
        lines = self._annotations() if format == "github" else self._lines()
        return "".join(f"{printable(line)}\n" for line in (*lines, self._summary()))

    def _each_once(self) -> Iterator[LintFinding]:
        """The first finding of each pattern, which says where the others are."""
        for first, *others in patterns(self.findings):
            if others:
                places = [
                    f"line {x.line}" if x.file == first.file else f"{x.file}:{x.line}"
                    for x in others
                ]
                also = f"This pattern occurs {len(others) + 1:,} times, also at {some_of(places)}."
                first = replace(first, message=f"{first.message} {also}")
            yield first

    def _lines(self) -> list[str]:
        return [
            *(f"{f.file}:{f.line}: fixed {f.code}: {f.message}" for f in self.fixed),
            *(f"{f.file}:{f.line}: {f.severity} {f.code}: {f.message}" for f in self._each_once()),
            *(f"{skip.file}:{skip.line}: skipped: {skip.reason}" for skip in self.skipped),
        ]

    def _annotations(self) -> list[str]:
        levels = {"error": "error", "note": "notice"}
        return [
            *(
                annotation(levels[f.severity], f.file, f.line, f.end_line, f.code, f.message)
                for f in self._each_once()
            ),
            *(
                annotation("warning", skip.file, skip.line, skip.line, "skipped", skip.reason)
                for skip in self.skipped
            ),
        ]

    def _summary(self) -> str:
        errors, fixable = len(self.errors), sum(finding.fixable for finding in self.findings)
        counts = [plural(errors, "error"), plural(len(self.findings) - errors, "note")]
        others = len(self.fixed), len(self.skipped), self.suppressed
        counts += [
            f"{n:,} {word}" for n, word in zip(others, ("fixed", "skipped", "suppressed")) if n
        ]
        checked = and_list([plural(n, kind) for kind, n in self.by_kind.items()] or ["no rules"])
        hint = f" {option('fix', True)} removes {plural(fixable, 'dead arm')}." if fixable else ""
        return f"Checked {checked} in {plural(self.files, 'file')}: {', '.join(counts)}.{hint}"
