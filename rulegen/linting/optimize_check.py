"""What `optimize --check` prints: lint's findings in one file, and every gap besides."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from rulegen.errors import plural
from rulegen.frontends.found import FoundRules, Unread
from rulegen.frontends.source import read_text
from rulegen.ir.model import Model
from rulegen.linting.checking import kind_of, scanner
from rulegen.linting.lint import Fault, Gaps, find_dead_branches, find_gaps
from rulegen.linting.optimization_report import finding_blocks, gap_blocks
from rulegen.linting.project import Projects, Suppressions
from rulegen.present.blocks import Block


class OptimizeCheck:
    """`is_partial` says that something was skipped, or that the search ran out of budget."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.has_faults = self.is_partial = False
        self._blocks: list[Block] = []
        self._not_checked = ""

    @cached_property
    def _suppressions(self) -> Suppressions:
        is_model = kind_of(self.path) == "model"
        ignored = Projects().of(self.path).ignored(self.path)
        return Suppressions("" if is_model else read_text(self.path), ignored)

    def _cases(self, dialect: str | None) -> list[FoundRules | Unread]:
        is_sql = kind_of(self.path) == "CASE"
        return list(scanner(self.path, dialect)(read_text(self.path))) if is_sql else []

    def add_every_case(self, dialect: str | None) -> bool:
        """False if there is no CASE that can be read."""
        cases = self._cases(dialect)
        if all(isinstance(case, Unread) for case in cases):
            return False
        for case in cases:
            if isinstance(case, Unread):
                self.is_partial = True
                self._blocks.append(f"Line {case.line} was skipped. {case.reason}")
            else:
                heading = f"The CASE on line {case.span.line}:" if cases[1:] else ""
                self._add(case.model, heading, case.span.line, case.unwanted)
        return True

    def add_chosen(self, model: Model, dialect: str | None) -> None:
        self._add(model, "", 0, frozenset())
        if (others := len(self._cases(dialect)) - 1) > 0:
            self._not_checked = f"Not checked: {plural(others, 'other CASE')} in the file."

    def _add(self, model: Model, heading: str, line: int, unwanted: frozenset[str]) -> None:
        def is_wanted(fault: Fault) -> bool:
            return fault.code not in unwanted and not self._suppressions.hide(fault, line)

        dead = find_dead_branches(model, is_wanted)
        wants_gaps = "hole" not in unwanted and not self._suppressions.cover("hole", [line])
        gaps = find_gaps(model) if wants_gaps else Gaps([], 0)
        blocks: list[Block] = []
        if count := len(dead.findings):
            blocks.append(f"{plural(count, 'dead branch', 'dead branches')}:")
            blocks += finding_blocks(dead.findings, model, None)
        if dead.undecided:
            blocks.append("The search ran out of budget on some branches, which may be dead.")
        blocks += gap_blocks(gaps, model, None)
        self._blocks += [heading, *blocks] if heading and blocks else blocks
        counted = Gaps([], 0) if model.assumptions.gaps_filled else gaps
        self.has_faults |= bool(dead.findings or counted.regions)
        self.is_partial |= bool(dead.undecided or counted.undecided)

    def blocks(self) -> Iterator[Block]:
        yield from self._blocks or ["No dead branches and no gaps."]
        if self._not_checked:
            yield self._not_checked
