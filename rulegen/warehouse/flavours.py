"""The SQL that training needs beyond a CASE, as each engine spells it. `{}` is the operand."""

from typing import NamedTuple

from rulegen.backends.dialects import DIALECTS

# SQLite has no hash of its own, so its session defines this one.
SQLITE_HASH = "rulegen_hash"


class Flavour(NamedTuple):
    """An empty pattern is something that the engine lacks.

    number: a float64, with NULL for NaN. `seconds` is the same for a date.
    text: text that compares byte by byte. `utc` is a timestamp freed of its time zone.
    hash: a whole number, not negative, from a seed and a list of values.
    array, item: a constant list, and its member `{1}` counting from 0.
    search: how many of the ascending numbers `{1}` do not exceed `{0}`.
    unnest, numbered: one row for each of a list's members, as `item`, and with its `place` too.
    fence: ends a subquery whose expressions must be worked out once, not at each mention.
    """

    hash: str
    seconds: str
    number: str = "nullif(CAST({} AS DOUBLE), CAST('NaN' AS DOUBLE))"
    text: str = "{}"
    utc: str = "{}"
    small: str = "{}"
    big: str = "CAST({} AS BIGINT)"
    array: str = ""
    item: str = ""
    search: str = ""
    unnest: str = ""
    numbered: str = ""
    fence: str = ""
    parquet: str = ""


FLAVOURS = {
    "sqlite": Flavour(
        hash=SQLITE_HASH + "({}, {})",
        seconds=f"({DIALECTS['sqlite'].date_column})",
        number="CAST({} AS REAL)",
        text="{} COLLATE BINARY",
        fence=" LIMIT -1 OFFSET 0",
    ),
    "duckdb": Flavour(
        # Its hash of several values mixes them too little, so that is hashed again.
        hash="CAST(hash(hash({}, {})) >> 2 AS BIGINT)",
        seconds="(epoch_us(CAST({} AS TIMESTAMP)) / 1e6)",
        # COLLATE "binary" would clash with another column's collation inside a hash.
        text="decode(encode(CAST({} AS VARCHAR)))",
        utc="make_timestamp(epoch_us({}))",
        small="CAST({} AS SMALLINT)",
        array="[{}]",
        item="{}[{} + 1]",
        unnest="unnest({}) AS item",
        numbered="unnest({}) AS item, unnest({}) AS place",
        parquet="read_parquet({}, union_by_name = true)",
    ),
    "postgres": Flavour(
        hash="(hash_record_extended(ROW({1}), {0}) >> 2 & 1152921504606846975)",
        seconds="CAST(extract(epoch FROM {}) AS float8)",
        number="nullif(CAST({} AS float8), 'NaN')",
        text='CAST({} AS text) COLLATE "C"',
        utc="({} AT TIME ZONE 'UTC')",
        array="ARRAY[{}]",
        item="({})[{} + 1]",
        search="width_bucket({}, CAST(ARRAY[{}] AS float8[]))",
        unnest="unnest({}) AS item",
        numbered="unnest({}) AS item, unnest({}) AS place",
    ),
    "mysql": Flavour(
        hash="CAST(CONV(LEFT(SHA2(JSON_ARRAY({}, {}), 256), 15), 16, 10) AS SIGNED)",
        seconds="(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {}) / 1e6)",
        number="CAST({} AS DOUBLE)",
        big="{}",
        search="INTERVAL({}, {})",
        fence=" LIMIT 18446744073709551615",
    ),
    "spark": Flavour(
        hash="shiftrightunsigned(xxhash64({}, {}), 2)",
        seconds=(
            "(timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', CAST({} AS TIMESTAMP_NTZ))"
            " / 1e6)"
        ),
        # With nullif, its optimiser takes time exponential in the number of columns.
        number="nanvl(CAST({} AS DOUBLE), NULL)",
        text="CAST({} AS STRING COLLATE UTF8_BINARY)",
        utc="(TIMESTAMP_NTZ '1970-01-01' + INTERVAL '0.000001' SECOND * unix_micros({}))",
        small="CAST({} AS SMALLINT)",
        array="array({})",
        item="{}[{}]",
        unnest="explode({}) AS item",
        numbered="posexplode({}) AS (place, item)",
        parquet="parquet.{1}",
    ),
}
