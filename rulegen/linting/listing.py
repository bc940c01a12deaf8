"""One model's findings and gaps as tables, for `optimize` and the report."""

from collections.abc import Iterator, Sequence

from rulegen.errors import plural
from rulegen.ir.model import Model
from rulegen.ir.tree import Span
from rulegen.linting.findings import Findings, LintFinding
from rulegen.present.blocks import Block, TextTable, left_out
from rulegen.rules.gaps import Gaps
from rulegen.rules.regions import (
    Region,
    describe_example,
    describe_rows,
    plain_rows,
)
from rulegen.syntax.plain import plain
from rulegen.syntax.wording import describe


def place(model: Model, span: Span | None, tree: int | None) -> str:
    if span:
        return f"line {span.line}"
    if tree is None:
        return ""
    return "overrides" if tree == len(model.trees) else f"tree {tree + 1}"


def dead_blocks(
    model: Model, findings: Findings, most: int | None, words: bool = False
) -> Iterator[Block]:
    """With `words`, conditions are in plain words and not in SQL."""
    if dead := findings.dead:
        spell, brief = plain if words else describe, most is not None
        yield f"{plural(len(dead), 'dead branch', 'dead branches')}:"
        rows = [
            (place(model, x.span, x.tree), spell(x.condition, model.schema, brief), x.message)
            for x in dead[:most]
        ]
        yield TextTable(("Where", "When", "Why"), rows, details=1, words=words)
        yield from left_out(len(dead), most)
    if findings.undecided:
        yield "The search ran out of budget on some branches, which may be dead."


def gap_blocks(
    model: Model, gaps: Gaps, holes: Sequence[LintFinding], most: int | None, words: bool = False
) -> Iterator[Block]:
    def when(gap: Region) -> list[str]:
        if not words:
            return describe_rows(gap.condition, gap.after_earlier, model.schema, most is not None)
        return plain_rows(gap, model.schema, most is not None)

    if gaps.undecided:
        places = plural(gaps.undecided, "place")
        yield f"The search ran out of budget on {places} with no answer, which rows may reach."
    if not gaps.regions:
        return
    verb = "had" if model.assumptions.gaps_filled else "gets"
    yield f"{plural(len(gaps.regions), 'gap')}, where a row {verb} no answer:"
    rows = [
        (str(number), when(gap), *describe_example(gap, model.schema))
        for number, gap in enumerate(gaps.regions[:most], 1)
    ]
    yield TextTable(("Gap", "When", "Example", "Note"), rows, details=2, words=words)
    yield from left_out(len(gaps.regions), most)
    if holes:
        yield f"That includes {plural(len(holes), 'hole')} between two ranges:"
        listed = [(place(model, x.span, x.tree), x.message) for x in holes[:most]]
        yield TextTable(("Where", "Hole"), listed, words=words)
        yield from left_out(len(holes), most)
