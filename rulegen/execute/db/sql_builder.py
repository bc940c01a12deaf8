"""Pieces of SQL for one engine: values, hashes, look-ups, and columns stacked into rows."""

from collections.abc import Mapping, Sequence

from rulegen.execute.db.column_types import DbColumn
from rulegen.syntax import sql_literals
from rulegen.syntax.dialects import Dialect

# SQLite and PostgreSQL limit the arguments of a function and the fields of a row.
_HASHED_AT_ONCE = 100


def select(columns: Mapping[str, str], source: str, where: str = "", fence: str = "") -> str:
    """A subquery. `columns` maps names to expressions, and `source` is a table or a subquery.

    The dialect's `fence` makes the engine work out each column once a row.
    """
    clause = f" WHERE {where}" if where else ""
    return f"(SELECT {_named(columns)} FROM {source} AS t{clause}{fence})"


def kept(*names: str) -> dict[str, str]:
    """Columns that a subquery passes on as they are."""
    return {name: name for name in names}


def with_layers(source: str, layers: Sequence[Mapping[str, str]], fence: str) -> str:
    """The source with each layer's columns added. SQLite cannot parse many nested subqueries."""
    steps = []
    for number, layer in enumerate(layers):
        steps.append(
            f"rulegen_layer_{number} AS {select({'t.*': 't.*', **layer}, source, '', fence)}"
        )
        source = f"rulegen_layer_{number}"
    return f"(WITH {', '.join(steps)} SELECT * FROM {source})" if steps else source


def binary_search(operand: str, starts: Sequence[str], results: Sequence[str]) -> str:
    """A binary search as nested CASEs. `starts` has the least operand for each later result."""
    if len(results) == 1:
        return results[0]
    half = len(results) // 2
    below = binary_search(operand, starts[: half - 1], results[:half])
    above = binary_search(operand, starts[half:], results[half:])
    return f"CASE WHEN {operand} < {starts[half - 1]} THEN {below} ELSE {above} END"


class SqlBuilder:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect

    def name(self, name: str) -> str:
        return sql_literals.identifier(name, self.dialect)

    def literal(self, value: str | float) -> str:
        return sql_literals.answer(value, self.dialect)

    def plain(self, column: DbColumn) -> str:
        """The column as emitted SQL expects it: text that compares exactly, dates in UTC."""
        name = self.name(column.name)
        if column.kind == "text":
            return self.dialect.exact_text.format(name)
        return self.dialect.in_utc.format(name) if column.zoned else name

    def value(self, column: DbColumn) -> str:
        """Exact text, or else a float64: booleans as 0 and 1, dates as seconds."""
        plain = self.plain(column)
        if column.kind == "text":
            return self.dialect.text_column.format(plain)
        if column.kind == "date":
            return self.dialect.as_seconds.format(plain)
        if column.kind == "boolean":
            plain = f"CASE WHEN {plain} THEN 1 WHEN NOT {plain} THEN 0 END"
        return self.dialect.as_float.format(plain)

    def key(self, column: DbColumn) -> str:
        """The column for hashing, where a float64 would round a long id."""
        if column.kind in ("text", "date"):
            return self.value(column)
        if column.binary:
            return self.as_text(column)
        return self.as_fetched(column) if column.is_integral else self.name(column.name)

    def as_fetched(self, column: DbColumn) -> str:
        """The column as `Database.tables` expects it."""
        name = self.name(column.name)
        if column.is_integral:
            return self.dialect.fetch_integer.format(name)
        if column.arrow_type == "float32":
            return self.dialect.fetch_float32.format(name)
        return self.plain(column) if column.zoned else name

    def as_text(self, column: DbColumn) -> str:
        dialect = self.dialect
        pattern = dialect.as_hex if column.binary else dialect.as_json if column.nested else ""
        return (pattern or dialect.as_text).format(self.name(column.name))

    def hash(self, seed: int, values: Sequence[str]) -> str:
        if len(values) > _HASHED_AT_ONCE:
            starts = range(0, len(values), _HASHED_AT_ONCE)
            values = [self.hash(seed, values[at : at + _HASHED_AT_ONCE]) for at in starts]
        return self.dialect.hash.format(seed, ", ".join(values))

    def pick(self, place: str, members: Sequence[str]) -> str:
        """The member at a place, which counts from 0."""
        if self.dialect.array_item:
            return self.dialect.array_item.format(self._array(members), place)
        return binary_search(place, [*map(str, range(1, len(members)))], members)

    def stack(
        self,
        items: Sequence[str],
        beside: Mapping[str, str],
        source: str,
        where: str = "",
        numbered: bool = False,
    ) -> str:
        """A subquery with a row for each item of each row: `item`, and if `numbered` its `place`.

        This is how one GROUP BY counts every column in one scan.
        """
        dialect, places = self.dialect, [*map(str, range(len(items)))]
        if dialect.unnest:
            pattern = dialect.unnest_numbered if numbered else dialect.unnest
            stacked = pattern.format(self._array(items), self._array(places))
            return select({**kept(stacked), **beside}, source, where)
        numbers, after = " UNION ALL ".join(f"SELECT {place} AS place" for place in places), ""
        if self.dialect.name == "sqlite":
            # A UNION takes at most 500 SELECTs. Without a fence, each sorted row holds every item.
            numbers = f"SELECT column1 AS place FROM (VALUES ({'), ('.join(places)}))"
            after = dialect.fence
        named = {f"item{place}": item for place, item in zip(places, items)}
        once = select({**named, **beside}, source, where, dialect.fence)
        picked = _named({"item": self.pick("place", [*named]), **kept("place", *beside)})
        pairs = f"{once} AS t CROSS JOIN ({numbers}) AS p"
        return f"(SELECT {picked} FROM {pairs}{after})"

    def _array(self, members: Sequence[str]) -> str:
        return self.dialect.array.format(", ".join(members))


def _named(columns: Mapping[str, str]) -> str:
    return ", ".join(sql if sql == name else f"{sql} AS {name}" for name, sql in columns.items())
