"""What `verify` found, as data and as text."""

from typing import NamedTuple

from rulegen.errors import plural
from rulegen.ir.reference import Row
from rulegen.syntax.wording import printable
from rulegen.targets.child_process import Raised

SHOWN = 3


class Disagreement(NamedTuple):
    """`rule` is the id of the model's rule for the row; None in a gap."""

    row: Row
    rule: str | None
    expected: object
    found: object

    def __str__(self) -> str:
        source = f"rule {self.rule} gives" if self.rule else "the model gives"
        found = self.found
        outcome = f"fails with {found.message}" if isinstance(found, Raised) else f"gives {found!r}"
        cells = ", ".join(
            f"{name}={value!r}" if isinstance(value, str) else f"{name}={value}"
            for name, value in self.row.items()
        )
        return printable(f"{source} {self.expected!r} but the file {outcome}, on: {cells}")


class FileResult(NamedTuple):
    """`failure` is why the file did not run at all, if it did not."""

    path: str
    engine: str
    rows: int
    rules_reached: int
    rules: int
    disagreements: tuple[Disagreement, ...] = ()
    failure: str | None = None

    @property
    def ok(self) -> bool:
        return not (self.disagreements or self.failure)

    def __str__(self) -> str:
        subject = f"{self.path} ({self.engine})"
        if self.failure:
            return printable(f"{subject}: DOES NOT RUN. {self.failure}")
        wrong = len(self.disagreements)
        verdict = f"DISAGREES on {plural(wrong, 'row')}" if wrong else "agrees"
        reached = f"{self.rules_reached:,} of {plural(self.rules, 'rule')} reached"
        lines = [printable(f"{subject}: {verdict}. {plural(self.rows, 'row')} tried, {reached}.")]
        return "\n".join([*lines, *(f"  {one}" for one in self.disagreements[:SHOWN])])


class Verification(NamedTuple):
    files: tuple[FileResult, ...]

    @property
    def ok(self) -> bool:
        """Whether every file ran, and gave the model's answer on every row."""
        return all(file.ok for file in self.files)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(map(str, self.files))
