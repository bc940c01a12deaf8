"""The SQL that is needed beyond a CASE, as each engine spells it. `{}` is the operand."""

from collections.abc import Mapping
from typing import NamedTuple

from rulegen.syntax.dialects import DIALECTS, MYSQL_UTC

# SQLite has no hash of its own, so its connection defines this one.
SQLITE_HASH = "rulegen_hash"

_DATES = r"(date|timestamp)[\w ]*"


class Flavour(NamedTuple):
    """An empty pattern is something that the engine lacks.

    number: a float64, with NULL for NaN. `seconds` is the same for a date.
    text: text that compares byte by byte. `utc` is a timestamp freed of its time zone.
    hash: a whole number, not negative, from a seed and a list of values.
    array, item: a constant list, and its member `{1}` counting from 0.
    search: how many of the ascending numbers `{1}` do not exceed `{0}`.
    unnest, numbered: one row for each of a list's members, as `item`, and with its `place` too.
    fence: ends a subquery whose expressions must be worked out once, not at each mention.
    whole, single: a whole number or boolean, and a 32-bit float, as a driver reads them exactly.
    as_text, as_hex, as_json: any value, bytes, and a nested value, as text that loses nothing.
    unfit: for a pattern of types, the test for a value that their Arrow type cannot hold. `{1}` is
        the operand in UTC.
    """

    hash: str
    seconds: str
    as_text: str
    as_hex: str
    unfit: Mapping[str, str]
    as_json: str = ""
    whole: str = "{}"
    single: str = "{}"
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
        # Its own cast would round a float, so numbers are left for Python to write.
        as_text="CASE typeof({0}) WHEN 'blob' THEN '0x' || hex({0}) ELSE {0} END",
        as_hex="CASE WHEN {0} IS NOT NULL THEN '0x' || hex({0}) END",
        unfit={"real": f"typeof({{0}}) = 'integer' AND {{0}} NOT BETWEEN {-(2**53)} AND {2**53}"},
    ),
    "duckdb": Flavour(
        # Its hash of several values mixes them too little, so that is hashed again.
        hash="CAST(hash(hash({}, {})) >> 2 AS BIGINT)",
        # epoch_us gives NULL for an infinite date, which must not pass for a missing one.
        seconds="coalesce(epoch_us(CAST({0} AS TIMESTAMP)) / 1e6, CAST({0} AS VARCHAR)::DOUBLE)",
        # COLLATE "binary" would clash with another column's collation inside a hash.
        text="decode(encode(CAST({} AS VARCHAR)))",
        utc="coalesce(make_timestamp(epoch_us({0})), CAST({0} AS VARCHAR)::TIMESTAMP)",
        small="CAST({} AS SMALLINT)",
        array="[{}]",
        item="{}[{} + 1]",
        unnest="unnest({}) AS item",
        numbered="unnest({}) AS item, unnest({}) AS place",
        parquet="read_parquet({}, union_by_name = true)",
        as_text="CAST({} AS VARCHAR)",
        as_hex="'0x' || hex({})",
        as_json="CAST(to_json({}) AS VARCHAR)",
        unfit={_DATES: "NOT isfinite({0}) OR year({0}) NOT BETWEEN 1 AND 9999"},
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
        # Unlike a cast, concat writes every type as psql does.
        as_text="CASE WHEN num_nulls({0}) = 0 THEN concat({0}) END",
        as_hex="chr(92) || 'x' || encode({}, 'hex')",
        unfit={_DATES: "extract(year FROM {1}) NOT BETWEEN 1 AND 9999"},
    ),
    "mysql": Flavour(
        hash="CAST(CONV(LEFT(SHA2(JSON_ARRAY({}, {}), 256), 15), 16, 10) AS SIGNED)",
        seconds="(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {}) / 1e6)",
        number="CAST({} AS DOUBLE)",
        utc=f"({MYSQL_UTC})",
        big="{}",
        search="INTERVAL({}, {})",
        fence=" LIMIT 18446744073709551615",
        whole="({} + 0)",  # A BIT is sent as bytes.
        single="CAST({} AS DOUBLE)",  # A FLOAT is sent with six digits.
        as_text="CAST({} AS CHAR CHARACTER SET utf8mb4)",
        as_hex="CONCAT('0x', HEX({}))",
        unfit={
            _DATES: "YEAR({0}) * MONTH({0}) * DAY({0}) = 0 OR DAY({0}) > DAY(LAST_DAY({0}))",
        },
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
        as_text="CAST({} AS STRING)",
        as_hex="'0x' || hex({})",
        as_json=(
            "to_json({}, map('ignoreNullFields', 'false', "
            "'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSSXXX', "
            "'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS'))"
        ),
        unfit={_DATES: "year({1}) NOT BETWEEN 1 AND 9999"},
    ),
}
