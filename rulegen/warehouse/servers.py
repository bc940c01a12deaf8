"""PostgreSQL and MariaDB, read in one read-only transaction."""

import importlib
from collections.abc import Sequence
from typing import Any

from rulegen.engines.database import scratch_name
from rulegen.warehouse.columns import Column
from rulegen.warehouse.session import Session

# MySQL's protocol calls TEXT a blob, and BOOLEAN a TINYINT one digit wide.
_MYSQL_TYPES = {"CHAR": "tinyint", "INTERVAL": "enum"}
_MAYBE_BOOLEAN = "tinyint(1)"


class PostgresSession(Session):
    def begin(self, writable: bool) -> None:
        if not writable:
            with self.reporting():
                self.connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        # Every cursor is read to its end, so none should be planned to start quickly.
        self.query("SET cursor_tuple_fraction = 1")

    def describe(self, source: str) -> list[Column]:
        with self.reporting():
            found = self.connection.execute(f"SELECT * FROM {source} AS t LIMIT 0").description
        codes = ", ".join(["0", *(str(column.type_code) for column in found)])
        name = "CASE typtype WHEN 'e' THEN 'enum' ELSE typname END"
        named = self.query(f"SELECT oid, {name} FROM pg_type WHERE oid IN ({codes})")
        types = {record[0]: record[1] for record in named}
        return [Column(column.name, types[column.type_code]) for column in found]

    def _streaming_cursor(self) -> Any:
        return self.connection.cursor(scratch_name())

    def _is_lost(self) -> bool:
        return bool(self.connection.closed)


class MySQLSession(Session):
    ROLLS_BACK = False

    def begin(self, writable: bool) -> None:
        self.query("SET time_zone = '+00:00'")
        if not writable:
            self.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            self.query("START TRANSACTION READ ONLY")

    def describe(self, source: str) -> list[Column]:
        codes = vars(importlib.import_module("pymysql.constants.FIELD_TYPE"))
        names = {code: name for name, code in codes.items() if name.isupper()}
        with self.reporting(), self.connection.cursor() as cursor:
            cursor.execute(f"SELECT * FROM {source} AS t LIMIT 0")
            found = [(field[0], names[field[1]], field[3]) for field in cursor.description]
        return [
            Column(name, "text" if "BLOB" in of else f"{_MYSQL_TYPES.get(of, of.lower())}({width})")
            for name, of, width in found
        ]

    def examine(self, source: str, columns: Sequence[Column]) -> list[Column]:
        doubtful = [column for column in columns if column.type == _MAYBE_BOOLEAN]
        if not doubtful:
            return list(columns)
        probes = ", ".join(f"max({self.sql.name(c.name)} NOT IN (0, 1))" for c in doubtful)
        [others] = self.query(f"SELECT {probes} FROM {source} AS t")
        booleans = {column for column, other in zip(doubtful, others) if not other}
        return [Column(c.name, "boolean") if c in booleans else c for c in columns]

    def _streaming_cursor(self) -> Any:
        return self.connection.cursor(importlib.import_module("pymysql.cursors").SSCursor)

    def _is_lost(self) -> bool:
        try:
            self.connection.ping(reconnect=False)
        except Exception:  # Whatever the driver calls it.
            return True
        return False
