"""MySQL and MariaDB, read in one read-only transaction."""

import importlib
import math
import os
from collections.abc import Callable, Mapping, Sequence
from configparser import ConfigParser
from contextlib import closing
from typing import Any, ClassVar

from rulegen.errors import RulegenError, import_extra, unknown
from rulegen.execute.db.column_types import DbColumn
from rulegen.execute.db.database import (
    POSITION,
    AutoCommitting,
    Database,
    QueryError,
    Record,
    quietly,
)
from rulegen.ir.schema import Kind
from rulegen.syntax.sql_literals import identifier

_BINARY_CHARSET = 63
_UNSIGNED_FLAG = 32
# The protocol calls BOOLEAN a TINYINT one digit wide, and PyMySQL has two names for some types.
_MAYBE_BOOLEAN = "tinyint(1)"
_TYPE_NAMES = {"CHAR": "tinyint", "INTERVAL": "enum", "TIMESTAMP": "timestamptz"}
_TABLE_EXISTS, _LOCK_WAIT_TIMEOUT = 1050, 1205
# Storage engines that read no table behind the server's back, as FEDERATED and CONNECT can.
_PLAIN_ENGINES = {
    *("archive", "aria", "blackhole", "csv", "innodb", "memory", "mrg_myisam", "myisam"),
    *("ndbcluster", "ndbinfo", "performance_schema", "rocksdb", "s3", "sequence"),
}


def _boolean(text: str) -> bool:
    return ConfigParser.BOOLEAN_STATES[text.lower()]


# PyMySQL takes any text for true, so each setting of a URL is converted to the type it expects.
_SETTINGS: dict[str, Callable[[str], object]] = {
    name: convert
    for convert, names in (
        (_boolean, "autocommit local_infile ssl_disabled ssl_verify_cert ssl_verify_identity"),
        (int, "client_flag max_allowed_packet port"),
        (float, "connect_timeout read_timeout write_timeout"),
        (str, "bind_address charset collation database host init_command program_name sql_mode"),
        (str, "read_default_file read_default_group unix_socket user"),
        (str, "ssl_ca ssl_cert ssl_key ssl_key_password"),
    )
    for name in names.split()
}


def _setting(name: str, text: str) -> object:
    if name not in _SETTINGS:
        raise unknown("MySQL setting", name, _SETTINGS)
    try:
        return _SETTINGS[name](text)
    except (KeyError, ValueError):
        wanted = "true or false" if _SETTINGS[name] is _boolean else "a number"
        raise RulegenError(f"In the database URL, {name} must be {wanted}.") from None


class MySQL(AutoCommitting):
    TYPES: ClassVar[Mapping[Kind, str]] = {
        **Database.TYPES,
        "text": "LONGTEXT CHARACTER SET utf8mb4",
        "date": "DATETIME(6)",
    }

    def _connect(self) -> Any:
        at = self.address
        given = {
            "host": at.host or None,
            "port": at.port or 0,
            "user": at.user or None,
            "password": (at.password or os.environ.get("MYSQL_PWD", "")).encode(),
            "database": at.path or None,
            "charset": "utf8mb4",
        }
        settings = {name: _setting(name, text) for name, text in at.settings.items()}
        return import_extra("pymysql", "mysql").connect(**given | settings)

    def _cancel(self) -> None:
        with closing(self._connect()) as other:
            other.query(f"KILL QUERY {self.connection.thread_id():d}")

    def _is_lost(self) -> bool:
        try:
            self.connection.ping(reconnect=False)
        except Exception:  # Whatever the driver calls it.
            return True
        return False

    def _streaming_cursor(self) -> Any:
        cursor = self.connection.cursor(importlib.import_module("pymysql.cursors").SSCursor)
        self._cleanup.callback(quietly, cursor.close)  # Dropped sooner, it would read every row.
        return cursor

    def close(self) -> None:
        result = self.connection._result
        if result and result.unbuffered_active:  # Its reader stopped before the last row.
            result.unbuffered_active = False
            if self.connection.open:
                quietly(self._cancel)
        super().close()

    def begin(self) -> None:
        if not self.writable:
            self.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            self.query("START TRANSACTION READ ONLY")

    def describe(self, source: str) -> list[DbColumn]:
        codes = vars(importlib.import_module("pymysql.constants.FIELD_TYPE"))
        names = {code: name for name, code in codes.items() if name.isupper()}
        with self.reporting(), self.connection.cursor() as cursor:
            self._call(lambda: cursor.execute(f"SELECT * FROM {source} AS t LIMIT 0"))
            # The cursor's description leaves out the sign and the character set.
            fields = cursor._result.fields
        return [DbColumn(f.name, _type_of(f, names.get(f.type_code, "BLOB"))) for f in fields]

    def examine(self, source: str, columns: Sequence[DbColumn]) -> list[DbColumn]:
        """A TINYINT(1) of 0 and 1 is a boolean, and bytes that all spell UTF-8 are text."""
        doubts = {
            _MAYBE_BOOLEAN: ("boolean", "{0} NOT IN (0, 1)"),
            "binary": (
                "binary_text",
                "NOT (HEX(CONVERT({0} USING utf8mb4)) <=> HEX({0})) OR LOCATE(0x00, {0}) > 0",
            ),
        }
        doubtful = [column for column in columns if column.type in doubts]
        if not doubtful:
            return list(columns)
        tests = [doubts[c.type][1].format(identifier(c.name, self.dialect)) for c in doubtful]
        [refuted] = self.query(f"SELECT max({'), max('.join(tests)}) FROM {source} AS t")
        narrowed = {column for column, is_refuted in zip(doubtful, refuted) if not is_refuted}
        return [DbColumn(c.name, doubts[c.type][0]) if c in narrowed else c for c in columns]

    def _reads(self, select: str, what: str, name: str) -> bool | None:
        """Let another session open the SELECT, and see whether that locks the name.

        The server locks all that a query reaches, through views, functions and MERGE tables,
        until its transaction ends.
        """
        self._commit()
        # Each waits for sole use of the name, and only then fails because it is taken.
        quoted = self._quoted(name)
        claim = (
            f"CREATE VIEW {quoted} AS SELECT 1"
            if what == "VIEW"
            else f"RENAME TABLE {quoted} TO {quoted}"
        )
        [(patience,)] = self.query("SELECT @@lock_wait_timeout")
        with MySQL(self.address) as reader:
            reader.begin()
            if self._times_out(claim):
                raise QueryError("Another session is using the old one. Try again later")
            reader.describe(f"({select})")
            self.query("SET lock_wait_timeout = 1")
            if self._times_out(claim):
                return True
        self.query(f"SET lock_wait_timeout = {patience:d}")
        installed = self.query(
            "SELECT lower(engine) FROM information_schema.engines "
            "WHERE support IN ('YES', 'DEFAULT')"
        )
        return False if {engine for (engine,) in installed} <= _PLAIN_ENGINES else None

    def _times_out(self, claim: str) -> bool:
        def attempt() -> bool:
            try:
                self._run(claim)
            except self.connection.OperationalError as error:
                if error.args[0] not in (_TABLE_EXISTS, _LOCK_WAIT_TIMEOUT):
                    raise
                return bool(error.args[0] == _LOCK_WAIT_TIMEOUT)
            return False

        return self._call(attempt)

    def _create_as(self, what: str, name: str, select: str) -> None:
        if what != "TABLE":
            super()._create_as(what, name, select)
            return
        # Zero dates and other invalid ones that the source holds are copied as they are.
        [(modes,)] = self.query("SELECT @@sql_mode")
        kept = set(modes.split(",")) - {"", "NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TRADITIONAL"}
        self.query(f"SET sql_mode = '{','.join(sorted(kept | {'ALLOW_INVALID_DATES'}))}'")
        required = self.query(
            "SHOW VARIABLES WHERE value = 'ON' AND "
            "variable_name IN ('sql_require_primary_key', 'innodb_force_primary_key')"
        )
        key = f"({POSITION} BIGINT UNSIGNED AUTO_INCREMENT INVISIBLE PRIMARY KEY)"
        self.query(f"CREATE TABLE {self._quoted(name)} {key if required else ''} AS {select}")

    def holds(self, value: object) -> bool:
        return super().holds(value) and value not in (math.inf, -math.inf)

    def _create(self, table: str, columns: Mapping[str, Kind], records: list[Record]) -> None:
        # Some servers require a primary key.
        self._create_empty(table, columns, f"PRIMARY KEY ({POSITION})")
        marks = ", ".join(["%s"] * len(columns))
        self.connection.cursor().executemany(f"INSERT INTO {table} VALUES ({marks})", records)

    def _drop(self, table: str) -> None:
        # Without TEMPORARY, DROP TABLE commits the transaction.
        self._run(f"DROP TEMPORARY TABLE IF EXISTS {table}")


def _type_of(field: Any, name: str) -> str:
    if name == "BIT":
        return "boolean" if field.length == 1 else "ubigint"
    if name == "LONGLONG" and field.flags & _UNSIGNED_FLAG:
        return "ubigint"
    if name.endswith(("BLOB", "STRING", "VARCHAR", "GEOMETRY", "VECTOR")):
        return "binary" if field.charsetnr == _BINARY_CHARSET else "text"
    return f"{_TYPE_NAMES.get(name, name.lower())}({field.length})"
