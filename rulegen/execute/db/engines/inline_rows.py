"""Engines that are given their rows inside each query, so that nothing is written to them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import ClassVar

from rulegen.errors import RulegenError, option
from rulegen.execute.db.database import POSITION, Connection
from rulegen.ir.reference import Row
from rulegen.ir.schema import Kind
from rulegen.syntax.sql_literals import identifier, string


class InlineRows(Connection):
    """The rows travel as one JSON text, which is far quicker to plan than a list of VALUES.

    ROWS makes a row, `rulegen_cells`, of each array in that text. CELL gives one of its members,
    counted from 0, as text.
    """

    ROWS: ClassVar[str]
    CELL: ClassVar[str]

    @contextmanager
    def scratch_table(self, columns: Mapping[str, Kind], rows: Sequence[Row]) -> Iterator[str]:
        records = [
            [str(at), *(_text(row[name]) for name in columns)] for at, row in enumerate(rows)
        ]
        typed: dict[str, Kind] = {POSITION: "number", **columns}
        cells = (
            f"CAST({self.CELL.format(at)} AS {self.TYPES[kind]}) AS {identifier(x, self.dialect)}"
            for at, (x, kind) in enumerate(typed.items())
        )
        text = string(json.dumps(records, separators=(",", ":")), self.dialect)
        yield f"(SELECT {', '.join(cells)} FROM {self.ROWS.format(text)})"

    def _refuse_a_server(self) -> None:
        if self.address.url.partition("://")[2]:
            raise RulegenError(
                f"rulegen cannot connect to {self.address}. It runs such SQL in a copy of "
                f"{self.title} on this machine, so leave out {option('database')}."
            )


def _text(value: object) -> str | None:
    if isinstance(value, bool | float):
        return json.dumps(value)
    return None if value is None else str(value)
