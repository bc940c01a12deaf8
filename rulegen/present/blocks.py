"""Paragraphs and tables, printed for a terminal or as Markdown. Users' text stays text in both."""

import io
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from rulegen.errors import flag
from rulegen.present.spreadsheets import inert
from rulegen.syntax.wording import printable

DEFAULT_WIDTH = 100
# A column is padded to its longest cell, up to this width.
_WIDEST = 40
# The least room that a wrapped cell gets, however narrow the terminal.
_NARROWEST = 30
_FIGURE = re.compile(r"[-+\d,.%†]*")


# A list is a cell of several lines.
Cell = str | list[str]


class TextTable(NamedTuple):
    """Empty columns are left out. In a terminal, the last `details` go on lines under each row.

    Cells are code, unless they are `words`.
    """

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    details: int = 0
    words: bool = False

    def columns(self) -> list[tuple[int, bool]]:
        """The position of each column that is not empty or a detail, and whether it is figures."""
        main = zip(self.headings[: len(self.headings) - self.details], *self.rows)
        return [(at, _are_figures(column)) for at, column in enumerate(main) if any(column[1:])]


Block = str | TextTable


def as_text(blocks: Iterable[Block], width: int | None = None) -> str:
    """With a `width`, paragraphs and each table's last column are wrapped to fit it."""
    parts = (
        "\n".join(_wrapped(printable(block), width))
        if isinstance(block, str)
        else _aligned(block, width)
        for block in blocks
    )
    return "\n\n".join(parts) + "\n"


def as_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet could take for a formula gets an apostrophe in front."""
    import csv

    file = io.StringIO()
    safe = (
        [inert(printable(x)) if isinstance(x, str) else x for x in row] for row in [headings, *rows]
    )
    csv.writer(file, lineterminator="\n").writerows(safe)
    return file.getvalue()


def as_markdown(blocks: Iterable[Block]) -> str:
    parts = (_escaped(block) if isinstance(block, str) else _piped(block) for block in blocks)
    return "\n\n".join(parts) + "\n"


def as_json(record: object) -> str:
    return msgspec.json.format(msgspec.json.encode(record)).decode() + "\n"


def left_out(count: int, most: int | None) -> Iterator[str]:
    if most is not None and count > most:
        yield f"And {count - most:,} more, which {flag('all')} lists."


def _lines(cell: Cell) -> list[str]:
    return [printable(cell)] if isinstance(cell, str) else [*map(printable, cell)]


def _wrapped(text: str, width: int | None) -> list[str]:
    if width is None or len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def _wrapped_cell(text: str, width: int | None) -> list[str]:
    """Broken after commas where that is enough, and with the later lines indented."""
    if width is None or len(text) <= width:
        return [text]
    lines: list[str] = []
    for clause in re.split(r"(?<=,) ", text):
        if lines and len(lines[-1]) + 1 + len(clause) <= width:
            lines[-1] += f" {clause}"
        else:
            for part in _wrapped(clause, width - 2):
                lines.append(f"  {part}" if lines else part)
    return lines


def _are_figures(column: Sequence[Cell]) -> bool:
    return all(isinstance(cell, str) and _FIGURE.fullmatch(cell) for cell in column[1:])


def _aligned(table: TextTable, width: int | None) -> str:
    count = len(table.headings) - table.details
    *columns, last = (x for x in zip(table.headings[:count], *table.rows) if any(x[1:]))
    if _are_figures(last):
        columns, last = [*columns, last], ("",) * len(last)
    padded = []
    for column in columns:
        texts = [_lines(cell)[0] for cell in column]
        widest = min(max(map(len, texts)), _WIDEST)
        pad = str.rjust if _are_figures(column) else str.ljust
        padded.append([pad(text, widest) + "  " for text in texts])
    lines = []
    for *starts, end, row in zip(*padded, last, [(), *table.rows]):
        details = zip(table.headings[count:], row[count:])
        leads = [("".join(starts), end), *((f"    {x.lower()}: ", y) for x, y in details if y)]
        for lead, cell in leads:
            room = width and max(width - len(lead), _NARROWEST)
            parts = [part for line in _lines(cell) for part in _wrapped_cell(line, room)]
            lines.append(lead + f"\n{' ' * len(lead)}".join(parts))
    return "\n".join(map(str.rstrip, lines))


def _piped(table: TextTable) -> str:
    columns = [column for column in zip(table.headings, *table.rows) if any(column[1:])]
    headings, *rows = zip(*columns)
    quoted = _escaped if table.words else _code
    cells = (["<br>".join(map(quoted, _lines(cell))) for cell in row] for row in rows)
    headings = tuple(map(_escaped, headings))
    return "\n".join(f"| {' | '.join(x)} |" for x in (headings, ["---"] * len(headings), *cells))


def _code(cell: str) -> str:
    if _FIGURE.fullmatch(cell):
        return cell
    fence = "`" * (max(map(len, re.findall("`+", cell)), default=0) + 1)
    gap = " " if len(fence) > 1 else ""
    return fence + gap + cell.replace("|", "\\|") + gap + fence


def _escaped(text: str) -> str:
    if _FIGURE.fullmatch(text):
        return text
    return re.sub(r"[\\`*_\[\]&|~$@#]|<(?! )|(?<!\S )>|^[-+=]", r"\\\g<0>", printable(text))
