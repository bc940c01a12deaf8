"""Paragraphs and tables, printed for a terminal or as Markdown. Users' text stays text in both."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from rulegen.syntax.wording import printable

# A longer cell is not worth lining the others up with.
_WIDEST = 40
_FIGURE = re.compile(r"[-+\d,.%]*")


# A list is a cell of several lines.
Cell = str | list[str]


class TextTable(NamedTuple):
    """Empty columns are left out. In a terminal, the last `details` go on lines under each row."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    details: int = 0


Block = str | TextTable


def as_text(blocks: Iterable[Block]) -> str:
    parts = (printable(block) if isinstance(block, str) else _aligned(block) for block in blocks)
    return "\n\n".join(parts) + "\n"


def as_markdown(blocks: Iterable[Block]) -> str:
    parts = (_escaped(block) if isinstance(block, str) else _piped(block) for block in blocks)
    return "\n\n".join(parts) + "\n"


def as_json(record: object) -> str:
    return msgspec.json.format(msgspec.json.encode(record)).decode() + "\n"


def left_out(count: int, most: int | None) -> Iterator[str]:
    if most is not None and count > most:
        yield f"And {count - most:,} more, which --all lists."


def _lines(cell: Cell) -> list[str]:
    return [printable(cell)] if isinstance(cell, str) else [*map(printable, cell)]


def _are_figures(column: Sequence[Cell]) -> bool:
    return all(isinstance(cell, str) and _FIGURE.fullmatch(cell) for cell in column[1:])


def _aligned(table: TextTable) -> str:
    count = len(table.headings) - table.details
    *columns, last = (x for x in zip(table.headings[:count], *table.rows) if any(x[1:]))
    if _are_figures(last):
        columns, last = [*columns, last], ("",) * len(last)
    padded = []
    for column in columns:
        texts = [_lines(cell)[0] for cell in column]
        width = min(max(map(len, texts)), _WIDEST)
        pad = str.rjust if _are_figures(column) else str.ljust
        padded.append([pad(text, width) + "  " for text in texts])
    lines = []
    for *starts, end, row in zip(*padded, last, [(), *table.rows]):
        details = zip(table.headings[count:], row[count:])
        leads = [("".join(starts), end), *((f"    {x.lower()}: ", y) for x, y in details if y)]
        lines += [lead + f"\n{' ' * len(lead)}".join(_lines(cell)) for lead, cell in leads]
    return "\n".join(map(str.rstrip, lines))


def _piped(table: TextTable) -> str:
    columns = [column for column in zip(table.headings, *table.rows) if any(column[1:])]
    headings, *rows = zip(*columns)
    cells = (["<br>".join(map(_code, _lines(cell))) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(x)} |" for x in (headings, ["---"] * len(headings), *cells))


def _code(cell: str) -> str:
    if _FIGURE.fullmatch(cell):
        return cell
    fence = "`" * (max(map(len, re.findall("`+", cell)), default=0) + 1)
    gap = " " if len(fence) > 1 else ""
    return fence + gap + cell.replace("|", "\\|") + gap + fence


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&|~$@#]|^[-+=]", r"\\\g<0>", printable(text))
