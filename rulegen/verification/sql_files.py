"""Running a deployed SQL file, of any form, on a temporary table."""

import logging
from collections.abc import Sequence

import jinja2.sandbox

from rulegen.backends.sql import qualified
from rulegen.backends.sql_literals import fits_as_name
from rulegen.backends.sql_opaque import opaque_text
from rulegen.engines.database import Database, QueryError, Record
from rulegen.ir.evaluate import Row
from rulegen.ir.schema import Feature
from rulegen.verification.deployed import Deployed


def run_sql_file(
    file: Deployed, database: Database, features: Sequence[Feature], rows: Sequence[Row]
) -> list[Record]:
    """The columns that the file adds to each row. Rows name their columns as the model does."""
    options, dialect = file.options, database.dialect
    sql = (_call_macro(file) if options.form == "dbt" else file.text).strip().removesuffix(";")
    sources: dict[str, Feature] = {}
    taken: set[str] = set()
    for feature in features:
        name = options.column(feature.name)
        if feature.opaque:
            name = f"rulegen_test_{len(sources)}"
            sql = sql.replace(f"({opaque_text(feature, dialect, options)})", f"({name})")
            logging.getLogger("rulegen").warning(
                "%s: trying each outcome of %s, without running it.", file.path, feature.name
            )
        folded = name.lower() if dialect.names_ignore_case else name
        if fits_as_name(name, dialect) and folded not in taken:
            sources[name] = feature
            taken.add(folded)
    columns = {name: feature.kind for name, feature in sources.items()}
    table_rows = [{name: row[feature.name] for name, feature in sources.items()} for row in rows]
    if options.form not in ("select", "view"):
        return database.evaluate(sql, columns, table_rows, options.table_alias or "t")

    # The query reads the temporary table in place of the real one, and no view is made.
    if options.form == "view":
        sql = _swap(sql, f"CREATE VIEW {qualified(options.name, dialect)} AS", "")
    source = f"FROM {qualified(options.from_table or '', dialect)}"
    with database.scratch_table(columns, table_rows) as table:
        found = database.query(_swap(sql, source, f"FROM {table}"))
    return [record[1 + len(columns) :] for record in sorted(found, key=lambda record: record[0])]


def _swap(sql: str, old: str, new: str) -> str:
    before, found, after = sql.rpartition(f"\n{old}")
    if not found:
        raise QueryError(f"no line starts with {old}, as its header says that one does")
    return f"{before}\n{new}{after}"


def _call_macro(file: Deployed) -> str:
    try:
        template = jinja2.sandbox.SandboxedEnvironment().from_string(file.text)
        return str(getattr(template.module, file.options.name)())
    except (jinja2.TemplateError, AttributeError, TypeError) as error:
        raise QueryError(f"Jinja: {error}") from error
