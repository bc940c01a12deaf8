"""Trino, through its Python client."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from rulegen.errors import RulegenError, import_extra, unknown
from rulegen.execute.db.database import Record
from rulegen.execute.db.engines.inline_rows import InlineRows
from rulegen.ir.reference import Row
from rulegen.ir.schema import Kind

_SETTINGS = ("http_scheme", "verify")


class Trino(InlineRows):
    TYPES: ClassVar[Mapping[Kind, str]] = {
        "number": "DOUBLE",
        "text": "VARCHAR",
        "boolean": "BOOLEAN",
        "date": "TIMESTAMP(6)",
    }
    ROWS = "UNNEST(CAST(json_parse({}) AS ARRAY(ARRAY(VARCHAR)))) AS t (rulegen_cells)"
    CELL = "rulegen_cells[{} + 1]"

    def _connect(self) -> Any:
        at = self.address
        if not (at.host and at.user):
            raise RulegenError("Name Trino's user and host, as in trino://user@host:8080.")
        for name in (name for name in at.settings if name not in _SETTINGS):
            raise unknown("setting", name, _SETTINGS)
        catalog, _, schema = at.path.partition("/")
        # Trino takes a password only over HTTPS.
        scheme = at.settings.get(
            "http_scheme", "https" if at.password or at.port == 443 else "http"
        )
        if at.password and scheme != "https":
            raise RulegenError("Trino takes a password only over HTTPS. Leave out http_scheme.")
        trino = import_extra("trino", "trino")
        connection = trino.dbapi.connect(
            host=at.host,
            port=at.port or (443 if scheme == "https" else 8080),
            user=at.user,
            catalog=catalog or None,
            schema=schema or None,
            http_scheme=scheme,
            auth=trino.auth.BasicAuthentication(at.user, at.password) if at.password else None,
            verify=at.settings.get("verify", True),
        )
        # The client sends nothing until its first statement.
        self._cursor = connection.cursor()
        self._run("SELECT 1")
        return connection

    def _run(self, sql: str) -> list[Record]:
        return [*map(tuple, self._cursor.execute(sql).fetchall())]

    def _cancel(self) -> None:
        self._cursor.cancel()

    def on_rows(
        self, select: Callable[[str], str], columns: Mapping[str, Kind], rows: Sequence[Row]
    ) -> list[Record]:
        """The rows count towards the length of the query, so they may need several."""
        with self.scratch_table(columns, rows) as table:
            fits = len(select(table)) <= (self.dialect.most_bytes or 0)
        if fits or not rows[1:]:
            return super().on_rows(select, columns, rows)
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        return [record for half in halves for record in self.on_rows(select, columns, half)]
