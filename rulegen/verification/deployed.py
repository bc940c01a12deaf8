"""A deployed file, and running it on a database if it is SQL."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2.sandbox
import msgspec

from rulegen.errors import RulegenError, command, option
from rulegen.execute.db.database import Connection, QueryError, Record
from rulegen.execute.db.urls import parse_url
from rulegen.files import PathLike
from rulegen.frontends.source import read_text
from rulegen.ir.reference import Row
from rulegen.ir.schema import Feature
from rulegen.lower.plan import output_names
from rulegen.options import EmitOptions, declarations, given_in, with_defaults
from rulegen.syntax.dialects import Dialect, find_dialect
from rulegen.syntax.header import read_options
from rulegen.syntax.sql_literals import fits_as_name, qualified
from rulegen.targets.emit_options import renamed
from rulegen.targets.sql import is_query
from rulegen.targets.sql_conditions import foreign_text
from rulegen.targets.targets import target_of

# The table that a dbt macro is given, if it takes one.
_RELATION = "rulegen_relation"
_LITERAL = re.compile(r""""([^"\\\n]*)"|'([^'\\\n]*)'|(?<![\w.])(-?\d+\.?\d*(?:e[-+]?\d+)?)""")


class DeployedFile:
    """Its `options` are those in its header; `defaults` stand in where the header has none."""

    def __init__(self, path: PathLike, defaults: Mapping[str, Any]) -> None:
        if (target := target_of(path)) is None:
            raise RulegenError(
                f"{path} is a model, not code. Compare models with: {command('diff')}"
            )
        self.path, self.target = Path(path), target
        self.text = read_text(self.path, limited=False)
        header = read_options(self.text)
        try:
            given = {
                name: msgspec.convert(value, declarations(EmitOptions)[name][0])
                for name, value in given_in(EmitOptions, header or {}).items()
                if name != "templates"
            }
        except msgspec.ValidationError as error:
            raise RulegenError(f"Cannot tell how to run {path}: {error}. Emit it again.") from error
        self.options = with_defaults(EmitOptions, defaults if header is None else given)
        self.outputs = output_names(self.options["output"])
        self.column_types = self.options["column_type"] or {}
        self.integer_columns = [c for c, given in self.column_types.items() if given == "integer"]

    def admits(self, row: Row) -> bool:
        """Whether columns of the types that the header states could hold the row."""
        return all(
            given == "float" or (given == "integer" and value.is_integer())
            for name, given in self.column_types.items()
            if isinstance(value := row.get(name), float)
        )

    def literals(self) -> list[float | str]:
        """Roughly, the numbers and the text that the file holds."""
        found = dict.fromkeys(_LITERAL.findall(self.text))
        return [float(number) if number else double or single for double, single, number in found]

    def mentions(self, feature: Feature) -> bool:
        return renamed(feature.name, self.options) in self.text


_EMBEDDED = ("sqlite", "duckdb", "spark", "clickhouse", "bigquery")


def by_dialect(urls: Sequence[str]) -> dict[str, str]:
    servers = {parse_url(url).dialect: url for url in urls}
    if len(servers) < len(urls):
        raise RulegenError(
            f"Give one {option('database')} for each dialect, and run again for the others."
        )
    return servers


def urls_for(files: Sequence[DeployedFile], servers: dict[str, str]) -> list[str]:
    """Empty for a file that is not SQL. A server that would go unused is refused."""
    urls = [_url_for(file, servers) if file.target.name == "sql" else "" for file in files]
    if unused := [url for url in servers.values() if url not in urls]:
        address = parse_url(unused[0])
        raise RulegenError(
            f"No file here is {address.dialect} SQL, so none would run on {address}. Emit one "
            f"with {option('dialect', address.dialect)}, or leave out {option('database')}."
        )
    return urls


def _url_for(file: DeployedFile, servers: dict[str, str]) -> str:
    if file.options["dialect"] is None:
        raise RulegenError(
            f"{file.path} has no rulegen header to name its engine. Add {option('dialect')}."
        )
    dialect = find_dialect(file.options["dialect"])
    if not dialect.runs:
        raise RulegenError(
            f"Cannot verify {file.path}: rulegen cannot connect to {dialect.title}. Compare its "
            f"results there with those of: {command('predict')}"
        )
    if dialect.name not in (*servers, *_EMBEDDED):
        raise RulegenError(
            f"{file.path} is SQL for {dialect.title}, which needs a server. Add "
            + option("database", f"{dialect.name}://user:password@host/name")
        )
    return servers.get(dialect.name, f"{dialect.name}://")


def run_sql_file(
    file: DeployedFile, database: Connection, features: Sequence[Feature], rows: Sequence[Row]
) -> list[Record]:
    """The columns that the file adds to each row. Rows name their columns as the model does."""
    options, dialect = file.options, database.dialect
    sql = (
        (_rendered(file, dialect) if options["form"] == "dbt" else file.text)
        .strip()
        .removesuffix(";")
    )
    sources: dict[str, Feature] = {}
    taken: set[str] = set()
    for feature in features:
        name = renamed(feature.name, options)
        if feature.opaque:
            name = f"rulegen_test_{len(sources)}"
            sql = sql.replace(f"({foreign_text(feature.opaque, dialect, options)})", f"({name})")
            logging.getLogger("rulegen").warning(
                "%s: trying each outcome of %s, without running it.", file.path, feature.name
            )
        folded = name.lower() if dialect.names_ignore_case else name
        if fits_as_name(name, dialect) and folded not in taken:
            sources[name] = feature
            taken.add(folded)
    columns = {name: feature.kind for name, feature in sources.items()}
    table_rows = [{name: row[feature.name] for name, feature in sources.items()} for row in rows]
    if not is_query(options):
        return database.evaluate(sql, columns, table_rows, options["table_alias"] or "t")

    # The query reads the temporary table in place of the real one, and no view is made.
    if options["form"] == "view":
        sql = _swap(sql, f"CREATE VIEW {qualified(options['name'], dialect)} AS", "")
    source = f"FROM {qualified(options['from_table'] or _RELATION, dialect)}"
    found = database.on_rows(lambda table: _swap(sql, source, f"FROM {table}"), columns, table_rows)
    return [record[len(columns) :] for record in found]


def _swap(sql: str, old: str, new: str) -> str:
    before, found, after = sql.rpartition(f"\n{old}")
    if not found:
        raise QueryError(f"no line starts with {old}, as its header says that one does")
    return f"{before}\n{new}{after}"


def _rendered(file: DeployedFile, dialect: Dialect) -> str:
    """A dbt model, or what a macro gives."""
    try:
        template = jinja2.sandbox.SandboxedEnvironment().from_string(file.text)
        if file.options["from_table"]:
            return template.render(ref=lambda name: qualified(name, dialect))
        relation = [qualified(_RELATION, dialect)] * is_query(file.options)
        return str(getattr(template.module, file.options["name"])(*relation))
    except (jinja2.TemplateError, AttributeError, TypeError) as error:
        raise QueryError(f"Jinja: {error}") from error
