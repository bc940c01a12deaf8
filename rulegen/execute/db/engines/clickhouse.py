"""ClickHouse, which chDB runs in this process."""

from collections.abc import Mapping
from typing import Any, ClassVar

from rulegen.errors import import_extra
from rulegen.execute.db.database import Record
from rulegen.execute.db.engines.inline_rows import InlineRows
from rulegen.ir.schema import Kind

# The limits that a long file's header names, and floats that are read from text to the last bit.
_SETTINGS = (
    "SET max_query_size = 1000000000, max_ast_elements = 1000000000,"
    " max_expanded_ast_elements = 1000000000, precise_float_parsing = 1"
)


class ClickHouse(InlineRows):
    TYPES: ClassVar[Mapping[Kind, str]] = {
        "number": "Nullable(Float64)",
        "text": "Nullable(String)",
        "boolean": "Nullable(Bool)",
        "date": "Nullable(DateTime64(6, 'UTC'))",
    }
    ROWS = "(SELECT arrayJoin(JSONExtract({}, 'Array(Array(Nullable(String)))')) AS rulegen_cells)"
    CELL = "rulegen_cells[{} + 1]"

    def _connect(self) -> Any:
        self._refuse_a_server()
        connection = import_extra("chdb", "clickhouse").connect(":memory:")
        connection.query(_SETTINGS)
        return connection

    def _run(self, sql: str) -> list[Record]:
        import pyarrow

        if not (found := self.connection.query(sql, "Arrow").bytes()):
            return []
        table = pyarrow.ipc.open_file(found).read_all()
        return [*zip(*(column.to_pylist() for column in table.columns))]

    def _cancel(self) -> None:
        self.connection.interrupt()
