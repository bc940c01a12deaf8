"""PostgreSQL, read in one read-only transaction."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rulegen.errors import RulegenError, import_extra
from rulegen.execute.db.column_types import DbColumn
from rulegen.execute.db.database import Database, DependencyError, QueryError, Record, scratch_name
from rulegen.ir.schema import Kind

# Planning a query locks all that it names, and all that its views do. To those are added their
# partitions, and whatever their materialized views are made from.
_IS_READ = """
WITH RECURSIVE uses(whole, part) AS (
    SELECT inhparent, inhrelid FROM pg_inherits
    UNION ALL
    SELECT ev_class, refobjid FROM pg_rewrite JOIN pg_depend ON objid = pg_rewrite.oid
    WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass
), read(relation) AS (
    SELECT relation FROM pg_locks WHERE pid = pg_backend_pid()
    UNION
    SELECT part FROM uses JOIN read ON whole = relation
)
SELECT 1 FROM read WHERE relation = {0}
"""
_OPTIONS = "coalesce('WITH (' || array_to_string(reloptions, ', ') || ')', '')"
_GRANTEE = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
_GRANT_OPTION = "CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END"
# Statements that give a new view all that the old one of its name has. Each comes with the column
# that it needs, if any. They are written before the old view is renamed, so they name the new one.
_INHERITANCE = f"""
WITH old AS (SELECT oid::regclass AS view, * FROM pg_class WHERE oid = {{0}})
SELECT NULL, format('ALTER VIEW %s OWNER TO %s', view, relowner::regrole) FROM old
UNION ALL
SELECT NULL, format('COMMENT ON VIEW %s IS %L', view, obj_description(view, 'pg_class')) FROM old
UNION ALL
SELECT attname, format('COMMENT ON COLUMN %s.%I IS %L', view, attname, description)
FROM old JOIN pg_attribute ON attrelid = view
JOIN pg_description ON (objoid, objsubid, classoid) = (view, attnum, 'pg_class'::regclass)
UNION ALL
SELECT NULL, format('GRANT %s ON %s TO %s%s', privilege_type, view, {_GRANTEE}, {_GRANT_OPTION})
FROM old, aclexplode(coalesce(relacl, acldefault('r', relowner)))
UNION ALL
SELECT attname, format(
    'GRANT %s (%I) ON %s TO %s%s', privilege_type, attname, view, {_GRANTEE}, {_GRANT_OPTION}
)
FROM old JOIN pg_attribute ON attrelid = view, aclexplode(attacl)
UNION ALL
SELECT NULL, pg_get_triggerdef(t.oid) FROM old JOIN pg_trigger AS t ON tgrelid = view
UNION ALL
SELECT NULL, pg_get_ruledef(r.oid)
FROM old JOIN pg_rewrite AS r ON ev_class = view AND rulename <> '_RETURN'
UNION ALL
SELECT NULL, format(
    'CREATE OR REPLACE VIEW %s %s AS %s', oid::regclass, {_OPTIONS}, pg_get_viewdef(oid)
)
FROM pg_class WHERE relkind = 'v' AND oid <> {{0}} AND oid IN (
    SELECT ev_class FROM pg_rewrite JOIN pg_depend ON objid = pg_rewrite.oid
    WHERE classid = 'pg_rewrite'::regclass AND refobjid = {{0}}
)
"""


class Postgres(Database):
    def _connect(self) -> Any:
        at = self.address
        named = {"user": at.user, "password": at.password, "host": at.host, "dbname": at.path}
        given = {key: value for key, value in {**named, "port": at.port}.items() if value}
        defaults = {"connect_timeout": 15, "client_encoding": "utf8"}
        psycopg = import_extra("psycopg", "postgres")
        # As a connection string, every setting goes to libpq, which knows their types.
        settings = psycopg.conninfo.make_conninfo(**{**defaults, **given, **at.settings})
        connection = psycopg.connect(settings, prepare_threshold=None)
        # Compiling a CASE of thousands of arms takes far longer than running it.
        connection.execute("SET jit = off")
        return connection

    def _cancel(self) -> None:
        self.connection.cancel_safe()

    def _is_lost(self) -> bool:
        return bool(self.connection.closed)

    def _run(self, sql: str) -> list[Record]:
        with self.connection.transaction():  # A savepoint, so that an error spoils nothing else.
            return super()._run(sql)

    def _streaming_cursor(self) -> Any:
        return self.connection.cursor(scratch_name())

    def begin(self) -> None:
        if not self.writable:
            with self.reporting():
                self.connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        # Every cursor is read to its end, so none should be planned to start quickly.
        self.query("SET cursor_tuple_fraction = 1")
        # With a lower setting, the server rounds the floats that it sends.
        self.query("SET extra_float_digits = 1")

    def describe(self, source: str) -> list[DbColumn]:
        with self.reporting():
            found = self.connection.execute(f"SELECT * FROM {source} AS t LIMIT 0").description
        codes = ", ".join(["0", *(str(column.type_code) for column in found)])
        name = "CASE typtype WHEN 'e' THEN 'enum' ELSE typname END"
        named = self.query(f"SELECT oid, {name} FROM pg_type WHERE oid IN ({codes})")
        types = {record[0]: record[1] for record in named}
        return [DbColumn(column.name, types[column.type_code]) for column in found]

    def _replace(self, what: str, name: str, select: str) -> None:
        [(old,)] = self.query(f"SELECT to_regclass({self._literal(self._quoted(name))})::oid")
        if old is None:
            self._create_as(what, name, select)
            return
        columns = self.describe(f"({select})")
        if self.query(_IS_READ.format(old)):
            raise DependencyError(name)
        # The search path may have found it in another schema than the one that CREATE would use.
        [(schema, options, kind)] = self.query(
            f"SELECT nspname, {_OPTIONS}, relkind FROM pg_class AS c "
            f"JOIN pg_namespace AS n ON n.oid = relnamespace WHERE c.oid = {old}"
        )
        name = f"{schema}.{name.split('.')[-1]}"
        if (what, kind) != ("VIEW", "v"):
            super()._replace(what, name, select)
            return
        create = f"CREATE OR REPLACE VIEW {self._quoted(name)} {options} AS {select}"
        try:
            self.query(create)
        except QueryError:  # That can only add columns, not change or remove any.
            self._rebuild_view(name, old, create, {column.name for column in columns})
        self._probe(f"SELECT * FROM {self._quoted(name)}")  # A function in it may read the view.

    @contextmanager
    def _reserving(self, name: str) -> Iterator[None]:
        # A type takes a table's name, and cannot be read.
        self.query(f"CREATE TYPE {self._quoted(name)} AS ()")
        yield
        self.query(f"DROP TYPE {self._quoted(name)}")

    def _rebuild_view(self, name: str, old: int, create: str, columns: set[str]) -> None:
        """Make a new view, and move to it the grants of the old one and the views that read it."""
        view, inheritance = self._quoted(name), self.query(_INHERITANCE.format(old))
        self._rename(name, scratch_name())
        self.query(create)
        # Default privileges may have granted what the old view did not.
        for (grantee,) in self.query(
            f"SELECT DISTINCT {_GRANTEE} FROM pg_class, aclexplode(relacl) "
            f"WHERE oid = to_regclass({self._literal(view)}) AND grantee <> relowner"
        ):
            self.query(f"REVOKE ALL ON {view} FROM {grantee}")
        try:
            for column, statement in inheritance:
                if column is None or column in columns:
                    self.query(statement)
            [(renamed,)] = self.query(f"SELECT {old}::regclass::text")
            self.query(f"DROP VIEW {renamed}")
        except QueryError as error:
            raise RulegenError(
                f"Cannot replace the view {name!r}: its columns would change, and something that "
                f"uses it cannot follow ({error}). Keep the columns, or drop what uses the view."
            ) from None

    def _create(self, table: str, columns: Mapping[str, Kind], records: list[Record]) -> None:
        self._create_empty(table, columns)
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for record in records:
                copy.write_row(record)
