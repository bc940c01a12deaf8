"""Select a table's columns so that their values reach Python unchanged."""

from collections.abc import Sequence

from rulegen.engines.columns import Column
from rulegen.warehouse.table import Table


def lossless(table: Table, columns: Sequence[Column], for_text: bool) -> dict[Column, str]:
    """Each column with the type that it will arrive as, and the SQL that selects it.

    What Arrow or Python cannot hold comes as text that the engine wrote. So do bytes and nested
    values, if they are `for_text` output.
    """
    sql, unfit = table.sql, _with_unfit_values(table, columns)
    selected = {}
    for column in columns:
        has_no_text = column.binary or column.nested
        if column in unfit or not table.database.can_fetch(column) or (for_text and has_no_text):
            selected[Column(column.name, "text")] = sql.as_text(column)
        else:
            selected[column] = sql.as_fetched(column)
    return selected


def _with_unfit_values(table: Table, columns: Sequence[Column]) -> set[Column]:
    """Such as the date 'infinity'. They are looked for first, since a file has one schema."""
    tests = {
        column: test.format(table.sql.name(column.name), table.sql.plain(column))
        for column in columns
        for types, test in table.sql.flavour.unfit.items()
        if column.is_a(types)
    }
    if not tests:
        return set()
    counts = ", ".join(f"count(CASE WHEN {test} THEN 1 END)" for test in tests.values())
    [found] = table.database.query(f"SELECT {counts} FROM {table.source} AS t")
    return {column for column, count in zip(tests, found) if count}
