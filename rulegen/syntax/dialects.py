"""What each SQL engine does differently, as data. In a pattern, `{}` is the column or the value."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from rulegen.errors import RulegenError, flag, option, unknown


class Dialect(NamedTuple):
    """The defaults are standard SQL.

    runs: whether the tests run it. `note` goes into every header.
    unfit_name: a regular expression that finds what no name may hold. `unfit_column` finds more,
        for the name of a column.
    aliases_shadow_columns: all through a SELECT, a result's name is read in place of a column.
    nan: how NaN compares: "absent" if no column can hold one, else "largest" or "unordered".
    strings: how awkward text is escaped; a key of `sql_literals.STRING_STYLES`.
    is_nan_of_any_type: the test for NaN in a column of unknown type. It is never NULL.
    floats: "exponent" where 0.1 would be a decimal; "guarded" where short ones can be misread.
    rounds_literals: a decimal that is compared with a float32 column is rounded to float32.
    literal_places: a literal with more decimal places is rounded to meet a decimal column.
    case_type: "widest" if a CASE has room for the digits of all its arms, "unsized" if its decimal
        type has no size, and "per row" if each arm keeps its own type.
    decimals_keep_places: `0.10` and `0.1` in one CASE stay different results.
    true_is_one: `b = TRUE` means `b = 1`, so it differs from `b` where b is 2.
    is_true_compares: `b IS TRUE` means that too.
    not_between_is_or: `x NOT BETWEEN a AND b` means `x < a OR x > b`, which NaN fails.
    text_column, text_member: what makes equality exact. `case_blind` says that a plain `=` is not.
    ignores_trailing_spaces: a plain `=` does, whatever the type of the text.
    empty_is_null: `''` is NULL.
    lists_null_as_value: NULL is not unknown in a list after IN, or after WHEN in a simple CASE.
    varchar_column: a shorter `text_column`, for a column that is neither padded nor an enum.
    trim: removes spaces (U+0020), and no other character, from both ends.
    text_column_levels: the levels of CASE that the engine counts `text_column` as.
    date_column, date, timestamp: what makes dates compare in UTC, whatever the session's zone.
    timestamp: also gets {1}, the text up to the whole second, and {2}, the fraction after it.
    datetime_rounds: a cast to DATETIME does not keep a fraction of a second.
    zero_dates: a column can hold 0000-00-00, which `date_column` makes NULL.
    greatest_takes_one_type: it refuses integers beside floats.
    label_of_greatest: of some `labelled` numbers, the label of the greatest. It is for engines that
        would work out a simple CASE's operand again for every arm.
    runs_in_batches: each part of an expression is worked out for many rows at once.
    long_sum: the same sum, in a form that the engine plans faster.
    names_each_tree: a long sum adds up named values, since the engine compiles each by itself.
    apart: the same CASE, which the engine compiles by itself.
    number_at: member `{2}`, counted from 1, of the constants `{0}`, whose type is `{1}`. With it, a
        tree that adds to several sums is walked once.
    without: every column but those listed. Failing that, `lateral` joins a row's own named `values`
        to it as `alias`; it may also use the `names`, and the values `unnamed` or in `arrays`.
    before_lateral: a join that the first `lateral` needs.
    lateral_entries: for a `lateral` that carries only numbers, in JSON, the pattern of each of its
        `entries` by type. It has the `name`, the `value`, and its place `at`, counted from 0.
    lateral_member: reads a `name` of such a join, if that is not a column. The join then has the
        `lateral_columns` instead, whatever the table has.
    missing_lowest, missing_highest: a number, or a float beyond any threshold where it is missing.
    shares_a_bit: the test that two integers do.
    names_in_subquery: a subquery in the FROM of a scalar subquery may read the outer row.
    most_columns, most_bytes: the limits of a result and of a statement. Stored ones may be lower.
    most_operands: how many names and constants one expression may hold. A list after IN counts
        as `list_operands`, if that is given.
    most_arms: how many WHENs a row may pass on its way to an answer.
    size_notes: what the header says of a statement of more bytes than the key. `{}` is a size
        with room to spare, and `{prune}` the command that would fit.

    The rest is for work inside the engine. An empty pattern is something that the engine lacks.

    hash: a whole number, not negative, from a seed and a list of values.
    as_float, as_seconds: a number, and a date, as a float64 with NULL for NaN.
    exact_text: text that compares byte by byte. `in_utc` is a timestamp without its time zone.
    array, array_item: a constant list, and its member `{1}` counting from 0.
    bucket: how many of the ascending numbers `{1}` do not exceed `{0}`.
    unnest, unnest_numbered: a row for each member of a list, as `item`, and with its `place` too.
    fence: ends a subquery whose expressions must be evaluated once, not at each mention.
    fetch_integer, fetch_float32: a value in a form that the driver reads exactly.
    as_text, as_hex, as_json: any value, bytes, and a nested value, as text that loses nothing.
    unfit_for_arrow: for a pattern of types, the test for a value that their Arrow type cannot
        hold. `{1}` is the operand in UTC.
    """

    name: str
    title: str
    sqlglot: str
    runs: bool = True
    note: str = ""

    quotes: str = '""'
    names_ignore_case: bool = True
    unfit_name: str = r"\A\Z"
    unfit_column: str = ""
    aliases_shadow_columns: bool = False
    longest_name: int = 255
    names_count_bytes: bool = False

    strings: str = "chr"
    case_blind: bool = False
    ignores_trailing_spaces: bool = False
    empty_is_null: bool = False
    lists_null_as_value: bool = False
    text_column: str = "{}"
    varchar_column: str = ""
    text_column_levels: int = 0
    text_member: str = "{}"
    trim: str = "TRIM({})"
    bars_concatenate: bool = True

    nan: Literal["absent", "largest", "unordered"] = "absent"
    is_nan: str = "isnan({})"
    is_not_nan: str = "NOT isnan({})"
    is_nan_of_any_type: str = ""
    floats: Literal["plain", "exponent", "guarded"] = "exponent"
    float_column: str = "CAST({} AS DOUBLE)"
    float_answer: str = "{}"
    lists_take_column_type: bool = False
    rounds_literals: bool = False
    literal_places: int | None = None
    case_type: Literal["widest", "unsized", "per row"] = "widest"
    decimals_keep_places: bool = False

    booleans: tuple[str, str] = ("FALSE", "TRUE")
    predicates_are_values: bool = True
    columns_shadow_booleans: bool = False
    true_is_one: bool = False
    is_true_compares: bool = False
    not_between_is_or: bool = False

    date_column: str = "{}"
    date: str = "DATE '{}'"
    timestamp: str = "TIMESTAMP '{}'"
    datetime_rounds: bool = False
    zero_dates: bool = False

    greatest: str = "GREATEST"
    least: str = "LEAST"
    greatest_takes_one_type: bool = False
    natural_log: str = "LN"
    label_of_greatest: str = ""
    labelled: str = ""
    runs_in_batches: bool = False
    long_sum: str = "{}"
    names_each_tree: bool = False
    apart: str = ""
    number_at: str = ""
    names_in_subquery: bool = False
    without: str = ""
    lateral: str = ""
    before_lateral: str = ""
    lateral_entries: Mapping[str, str] = {}
    lateral_member: str = ""
    lateral_columns: str = ""
    missing_lowest: str = "COALESCE({}, -1e308)"
    missing_highest: str = "COALESCE({}, 1e308)"
    shares_a_bit: str = "({} & {}) > 0"

    most_columns: int | None = None
    most_bytes: int | None = None
    most_stored_columns: int | None = None
    most_view_bytes: int | None = None
    most_operands: int | None = None
    list_operands: int | None = None
    most_arms: int | None = None
    most_brackets: int | None = None
    size_notes: Mapping[int, str] = {}

    hash: str = ""
    as_seconds: str = ""
    as_text: str = ""
    as_hex: str = ""
    unfit_for_arrow: Mapping[str, str] = {}
    as_json: str = ""
    fetch_integer: str = "{}"
    fetch_float32: str = "{}"
    as_float: str = "nullif(CAST({} AS DOUBLE), CAST('NaN' AS DOUBLE))"
    exact_text: str = "{}"
    in_utc: str = "{}"
    as_smallint: str = "{}"
    as_bigint: str = "CAST({} AS BIGINT)"
    array: str = ""
    array_item: str = ""
    bucket: str = ""
    unnest: str = ""
    unnest_numbered: str = ""
    fence: str = ""
    read_parquet: str = ""


# A date becomes a timestamp, and a timestamp keeps its type. Text beside it is read as that type:
# as a moment in UTC if the column has a time zone, and without the offset if it has none.
_AS_TIMESTAMP = "COALESCE({{}}, CAST(NULL AS {}))"
_UTC_DATE, _UTC_TIMESTAMP = "'{} 00:00:00+00:00'", "'{}+00:00'"
# MySQL shows a TIMESTAMP in the session's zone. This is its value in UTC, or NULL if it is zero.
MYSQL_UTC = "TIMESTAMP '1970-01-01 00:00:00' + INTERVAL NULLIF(UNIX_TIMESTAMP({0}), 0) SECOND"
# Seconds since 1970. The fraction is added apart, since SQLite would round it to milliseconds.
_SQLITE_SECONDS = (
    "unixepoch(substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789'))"
    " + ('0' || substr({0}, 20))"
)
# SQLite has no hash of its own, so its connection defines this one.
SQLITE_HASH = "rulegen_hash"
_DATES = r"(date|timestamp)[\w ]*"

_SQLITE = Dialect(
    "sqlite",
    "SQLite",
    "sqlite",
    # A misspelt name in double quotes would be read as a string.
    quotes="``",
    longest_name=1_000_000,
    strings="char",
    floats="guarded",
    case_type="per row",
    columns_shadow_booleans=True,
    true_is_one=True,
    date_column=_SQLITE_SECONDS,
    date="unixepoch('{}')",
    timestamp="unixepoch('{1}') + 0{2}",
    greatest="max",
    least="min",
    names_in_subquery=True,
    # Only a table-valued function can read the row beside it. A subquery would show its names, and
    # would score the whole table for a query that wants one row.
    lateral="CROSS JOIN json_each(json_array(json_object({entries}))) AS {alias}",
    # Its JSON keeps 15 digits of a float, and quote() can be a bit off. 19 come back unchanged.
    lateral_entries={
        "float": "'{name}', json(printf('%!.18e', {value}))",
        "integer": "'{name}', {value}",
    },
    lateral_member="({alias}.value ->> '{name}')",
    lateral_columns="key value type atom id parent fullkey path json root rowid oid _rowid_",
    most_columns=2000,
    most_bytes=1_000_000_000,
    most_brackets=22,
    hash=SQLITE_HASH + "({}, {})",
    as_seconds=f"({_SQLITE_SECONDS})",
    as_float="CAST({} AS REAL)",
    exact_text="{} COLLATE BINARY",
    fence=" LIMIT -1 OFFSET 0",
    # Its own cast would round a float, so numbers are left for Python to write.
    as_text="CASE typeof({0}) WHEN 'blob' THEN '0x' || hex({0}) ELSE {0} END",
    as_hex="CASE WHEN {0} IS NOT NULL THEN '0x' || hex({0}) END",
    unfit_for_arrow={
        "real": f"typeof({{0}}) = 'integer' AND {{0}} NOT BETWEEN {-(2**53)} AND {2**53}"
    },
)
_DUCKDB = Dialect(
    "duckdb",
    "DuckDB",
    "duckdb",
    # By default it removes every Unicode space. An enum must be cast.
    trim="trim({}::text, ' ')",
    longest_name=1_000_000,
    nan="largest",
    is_nan_of_any_type=(
        "concat(typeof({0}), ' ', {0}) IN ('FLOAT nan', 'FLOAT -nan', 'DOUBLE nan', 'DOUBLE -nan')"
    ),
    rounds_literals=True,
    true_is_one=True,
    date_column=_AS_TIMESTAMP.format("TIMESTAMP"),
    date=_UTC_DATE,
    timestamp=_UTC_TIMESTAMP,
    label_of_greatest="{}[3]",
    labelled="({}, {}, {})",
    runs_in_batches=True,
    number_at="('[{0}]'::{1}[])[{2}]",
    without="* EXCLUDE ({})",
    missing_lowest="CASE WHEN NOT isnan({0}) THEN {0}::double ELSE -1e308 END",
    missing_highest="COALESCE({}::double, 1e308)",
    # It does not search inside TRY for common subexpressions, which takes quadratic time.
    long_sum="COALESCE(TRY{}, error('A column holds a value of the wrong type'))",
    names_in_subquery=True,
    # Its hash of several values mixes them too little, so that is hashed again.
    hash="CAST(hash(hash({}, {})) >> 2 AS BIGINT)",
    # epoch_us gives NULL for an infinite date, which must not pass for a missing one.
    as_seconds="coalesce(epoch_us(CAST({0} AS TIMESTAMP)) / 1e6, CAST({0} AS VARCHAR)::DOUBLE)",
    # COLLATE "binary" would clash with another column's collation inside a hash.
    exact_text="decode(encode(CAST({} AS VARCHAR)))",
    in_utc="coalesce(make_timestamp(epoch_us({0})), CAST({0} AS VARCHAR)::TIMESTAMP)",
    as_smallint="CAST({} AS SMALLINT)",
    array="[{}]",
    array_item="{}[{} + 1]",
    unnest="unnest({}) AS item",
    unnest_numbered="unnest({}) AS item, unnest({}) AS place",
    read_parquet="read_parquet({}, union_by_name = true)",
    as_text="CAST({} AS VARCHAR)",
    as_hex="'0x' || hex({})",
    as_json="CAST(to_json({}) AS VARCHAR)",
    unfit_for_arrow={_DATES: "NOT isfinite({0}) OR year({0}) NOT BETWEEN 1 AND 9999"},
)
_POSTGRES = Dialect(
    "postgres",
    "PostgreSQL",
    "postgres",
    names_ignore_case=False,
    longest_name=63,
    names_count_bytes=True,
    strings="escape",
    # An enum refuses to be compared with a label that it lacks.
    text_column="{}::text",
    varchar_column="{}",
    trim="btrim({}::text)",
    nan="largest",
    is_nan="{} = 'NaN'::float8",
    is_not_nan="{} <> 'NaN'::float8",
    is_nan_of_any_type=(
        "concat(pg_typeof({0}), ' ', {0}) IN ('real NaN', 'double precision NaN', 'numeric NaN')"
    ),
    floats="plain",
    float_column="{}::float8",
    float_answer="{}::float8",
    lists_take_column_type=True,
    case_type="unsized",
    decimals_keep_places=True,
    date_column=_AS_TIMESTAMP.format("TIMESTAMP"),
    date=_UTC_DATE,
    timestamp=_UTC_TIMESTAMP,
    names_in_subquery=True,
    number_at="('{{{0}}}'::{1}[])[{2}]",
    # It may cache a LATERAL, by one key for each mention of a column, and fail past 1,664 keys.
    # It does not if one key is JSON, which has no hash.
    before_lateral="CROSS JOIN (SELECT NULL::json AS uncached OFFSET 0) AS rulegen_0",
    lateral="CROSS JOIN LATERAL (SELECT rulegen_0.uncached,{values}OFFSET 0) AS {alias}",
    missing_lowest="CASE WHEN {0} <> 'NaN'::float8 THEN {0}::float8 ELSE -1e308::float8 END",
    missing_highest="COALESCE({}::float8, 1e308::float8)",
    most_columns=1664,
    most_stored_columns=1600,
    size_notes={10_000: "First SET jit = off, or PostgreSQL may spend minutes compiling this."},
    fence=" OFFSET 0",
    hash="(hash_record_extended(ROW({1}), {0}) >> 2 & 1152921504606846975)",
    as_seconds="CAST(extract(epoch FROM {}) AS float8)",
    as_float="nullif(CAST({} AS float8), 'NaN')",
    exact_text='CAST({} AS text) COLLATE "C"',
    in_utc="({} AT TIME ZONE 'UTC')",
    array="ARRAY[{}]",
    array_item="({})[{} + 1]",
    bucket="width_bucket({}, CAST(ARRAY[{}] AS float8[]))",
    unnest="unnest({}) AS item",
    unnest_numbered="unnest({}) AS item, unnest({}) AS place",
    # Unlike a cast, concat writes every type as psql does.
    as_text="CASE WHEN num_nulls({0}) = 0 THEN concat({0}) END",
    as_hex="chr(92) || 'x' || encode({}, 'hex')",
    unfit_for_arrow={_DATES: "extract(year FROM {1}) NOT BETWEEN 1 AND 9999"},
)
_MYSQL = Dialect(
    "mysql",
    "MySQL and MariaDB",
    "mysql",
    quotes="``",
    unfit_name=r"\A\Z|\s\Z|[\U00010000-\U0010ffff]",
    longest_name=64,
    strings="hex",
    case_blind=True,
    text_column="CAST(CONVERT({} USING utf8mb4) AS BINARY)",
    bars_concatenate=False,
    decimals_keep_places=True,
    true_is_one=True,
    # JSON tells a TIMESTAMP from a DATETIME, except on MariaDB, which is spared its cost.
    # A date with a zero month or day is NULL.
    date_column=(
        "IF(INSTR(VERSION(), 'MariaDB') = 0"
        " AND JSON_TYPE(JSON_EXTRACT(JSON_ARRAY({0}), '$[0]')) = 'TIMESTAMP', "
        + MYSQL_UTC
        + ", IF(MONTH({0}) * DAYOFMONTH({0}) > 0, {0}, NULL))"
    ),
    datetime_rounds=True,
    zero_dates=True,
    # MariaDB has no LATERAL. On both engines a float comes through JSON unchanged.
    lateral="CROSS JOIN JSON_TABLE(JSON_ARRAY({unnamed}), '$' COLUMNS ({entries})) AS {alias}",
    lateral_entries={
        "float": "{name} DOUBLE PATH '$[{at}]'",
        "integer": "{name} BIGINT PATH '$[{at}]'",
    },
    most_columns=4096,
    most_bytes=16 * 2**20,
    hash="CAST(CONV(LEFT(SHA2(JSON_ARRAY({}, {}), 256), 15), 16, 10) AS SIGNED)",
    as_seconds="(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {}) / 1e6)",
    as_float="CAST({} AS DOUBLE)",
    in_utc=f"({MYSQL_UTC})",
    as_bigint="{}",
    bucket="INTERVAL({}, {})",
    fence=" LIMIT 18446744073709551615",
    fetch_integer="({} + 0)",  # A BIT is sent as bytes.
    fetch_float32="CAST({} AS DOUBLE)",  # A FLOAT is sent with six digits.
    as_text="CAST({} AS CHAR CHARACTER SET utf8mb4)",
    as_hex="CONCAT('0x', HEX({}))",
    unfit_for_arrow={
        _DATES: "YEAR({0}) * MONTH({0}) * DAY({0}) = 0 OR DAY({0}) > DAY(LAST_DAY({0}))",
    },
)
_SPARK = Dialect(
    "spark",
    "Spark",
    "spark",
    quotes="``",
    unfit_name=r"\A\Z|\$\{",
    longest_name=1_000_000,
    strings="backslash",
    nan="largest",
    is_nan_of_any_type=(
        "concat_ws(' ', typeof({0}), CAST({0} AS STRING)) IN ('float NaN', 'double NaN')"
    ),
    date_column=_AS_TIMESTAMP.format("TIMESTAMP_NTZ"),
    date=_UTC_DATE,
    timestamp=_UTC_TIMESTAMP,
    # Before version 4 it has no EXCEPT after a star.
    lateral="LATERAL VIEW inline(array(struct({unnamed}))) {alias} AS {names}",
    # Its isnan is false of NULL.
    missing_lowest="CASE WHEN {0} IS NULL OR isnan({0}) THEN -1e308 ELSE CAST({0} AS DOUBLE) END",
    missing_highest="COALESCE(CAST({} AS DOUBLE), 1e308)",
    label_of_greatest="{}.label",
    labelled="named_struct('merit', {}, 'rank', {}, 'label', {})",
    hash="shiftrightunsigned(xxhash64({}, {}), 2)",
    as_seconds=(
        "(timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', CAST({} AS TIMESTAMP_NTZ)) / 1e6)"
    ),
    # With nullif, its optimiser takes time exponential in the number of columns.
    as_float="nanvl(CAST({} AS DOUBLE), NULL)",
    exact_text="CAST({} AS STRING COLLATE UTF8_BINARY)",
    in_utc="(TIMESTAMP_NTZ '1970-01-01' + INTERVAL '0.000001' SECOND * unix_micros({}))",
    as_smallint="CAST({} AS SMALLINT)",
    array="array({})",
    array_item="{}[{}]",
    unnest="explode({}) AS item",
    unnest_numbered="posexplode({}) AS (place, item)",
    read_parquet="parquet.{1}",
    as_text="CAST({} AS STRING)",
    as_hex="'0x' || hex({})",
    as_json=(
        "to_json({}, map('ignoreNullFields', 'false', "
        "'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSSXXX', "
        "'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS'))"
    ),
    unfit_for_arrow={_DATES: "year({1}) NOT BETWEEN 1 AND 9999"},
)
_TSQL = Dialect(
    "tsql",
    "SQL Server",
    "tsql",
    natural_log="LOG",
    lateral="CROSS APPLY (SELECT{values}) AS {alias}",
    missing_lowest="COALESCE(CAST({} AS FLOAT), -1e308)",
    missing_highest="COALESCE(CAST({} AS FLOAT), 1e308)",
    runs=False,
    quotes="[]",
    unfit_name=r"\A\Z|\s\Z",
    longest_name=128,
    strings="national",
    case_blind=True,
    # Every collation ignores trailing spaces, so the bytes are compared. Only CHAR(n) is trimmed:
    # ISNULL gives '' the column's type, which has a length only if that type pads.
    text_column=(
        "CAST(CAST(IIF(DATALENGTH(ISNULL(NULLIF({0}, {0}), '')) > 0, RTRIM({0}), {0})"
        " AS NVARCHAR(MAX)) AS VARBINARY(MAX))"
    ),
    varchar_column="CAST(CAST({} AS NVARCHAR(MAX)) AS VARBINARY(MAX))",
    text_column_levels=2,
    text_member="CAST({} AS VARBINARY(MAX))",
    bars_concatenate=False,
    float_column="CAST({} AS FLOAT)",
    rounds_literals=True,
    booleans=("CAST(0 AS BIT)", "CAST(1 AS BIT)"),
    predicates_are_values=False,
    date="CAST('{}' AS DATE)",
    timestamp="CAST('{}' AS DATETIME2)",
    datetime_rounds=True,
    most_columns=4096,
    most_stored_columns=1024,
    most_bytes=65_536 * 4096 // 2,
    most_operands=65_535,
)
_BIGQUERY = Dialect(
    "bigquery",
    "BigQuery",
    "bigquery",
    note="Tested on ZetaSQL, which implements BigQuery's language, but not on BigQuery itself.",
    quotes="``",
    unfit_name=r"\A\Z|[\\`\r\n]",
    unfit_column=r'[!"$()*,./;?@[\]^{}~]',
    longest_name=300,
    strings="backslash",
    nan="unordered",
    is_nan="IS_NAN({})",
    is_not_nan="NOT IS_NAN({})",
    is_nan_of_any_type="IFNULL({0} <> {0}, FALSE)",
    floats="plain",
    float_column="CAST({} AS FLOAT64)",
    literal_places=9,
    trim="TRIM({}, ' ')",
    # A TIMESTAMP compares with neither a DATE nor a DATETIME, and a cast of one follows the
    # session's zone. Its JSON is always in UTC.
    date_column="CAST(RTRIM(JSON_VALUE(TO_JSON({})), 'Z') AS DATETIME)",
    date="DATETIME '{}'",
    timestamp="DATETIME '{}'",
    without="* EXCEPT ({})",
    missing_lowest="IF({0} = {0}, CAST({0} AS FLOAT64), -1e308)",
    missing_highest="IF({0} = {0}, CAST({0} AS FLOAT64), 1e308)",
    most_columns=10_000,
    most_bytes=1_024_000,
    most_view_bytes=256_000,
    size_notes={256_000: "Too long for a view, which takes 256,000 bytes. For one, run: {prune}"},
)
_SNOWFLAKE = Dialect(
    "snowflake",
    "Snowflake",
    "snowflake",
    runs=False,
    note=f"Names are quoted, so their case counts: see {flag('rename')}.",
    names_ignore_case=False,
    strings="backslash",
    nan="largest",
    is_nan="{} = 'NaN'::float",
    is_not_nan="{} <> 'NaN'::float",
    is_nan_of_any_type="COALESCE(IS_DOUBLE({0}::variant) AND {0}::varchar = 'NaN', FALSE)",
    float_answer="{}::float",
    without="* EXCLUDE ({})",
    missing_lowest="COALESCE(NULLIF({}::float, 'NaN'::float), -1e308::float)",
    missing_highest="COALESCE(NULLIF({}::float, 'NaN'::float), 1e308::float)",
    shares_a_bit="BITAND({}, {}) > 0",
    date_column="DATEADD(second, 0, {})",
    date=_UTC_DATE,
    timestamp=_UTC_TIMESTAMP,
)
_TRINO = Dialect(
    "trino",
    "Trino",
    "trino",
    note="Tested on Trino, but not on Athena.",
    # It cannot find a column again once it has put this letter in lower case.
    unfit_column="\u0130",
    longest_name=1_000_000,
    trim="TRIM({}, ' ')",
    nan="unordered",
    is_nan="is_nan({})",
    is_not_nan="NOT is_nan({})",
    is_nan_of_any_type="COALESCE({0} <> {0}, FALSE)",
    rounds_literals=True,
    # A plain cast would keep the time of day in the value's own zone.
    date_column=(
        "IF(typeof({0}) LIKE '%zone', CAST(at_timezone({0}, 'UTC') AS TIMESTAMP(6)),"
        " CAST({0} AS TIMESTAMP(6)))"
    ),
    # An expression becomes one Java method, of 64 KB at most.
    names_each_tree=True,
    apart="TRY({})",
    most_operands=1500,
    list_operands=8,
    # It nests each arm in the one before, and runs out of stack between 500 and 700.
    most_arms=500,
    # It would merge a LATERAL into the one expression that reads it.
    lateral="CROSS JOIN UNNEST({arrays}) AS {alias} ({names})",
    missing_lowest="IF({0} = {0}, CAST({0} AS DOUBLE), -1e308)",
    missing_highest="IF({0} = {0}, CAST({0} AS DOUBLE), 1e308)",
    shares_a_bit="bitwise_and({}, {}) > 0",
    most_bytes=1_000_000,
    size_notes={262_144: "Too long for Athena, which accepts 262,144 bytes. For it, run: {prune}"},
)
_CLICKHOUSE = Dialect(
    "clickhouse",
    "ClickHouse",
    "clickhouse",
    names_ignore_case=False,
    unfit_name=r"\A\Z|\\",
    aliases_shadow_columns=True,
    longest_name=1_000_000,
    strings="bytes",
    lists_null_as_value=True,
    trim="trimBoth(toString({}))",
    nan="unordered",
    # It refuses a decimal.
    is_nan="isNaN(toFloat64({}))",
    is_not_nan="NOT isNaN(toFloat64({}))",
    is_nan_of_any_type="COALESCE({0} <> {0}, FALSE)",
    floats="plain",
    float_column="toFloat64({})",
    lists_take_column_type=True,
    columns_shadow_booleans=True,
    true_is_one=True,
    is_true_compares=True,
    not_between_is_or=True,
    date_column="toDateTime64({}, 6, 'UTC')",
    date="'{}'",
    timestamp="'{}'",
    without="* EXCEPT ({})",
    missing_lowest="if({0} = {0}, toFloat64({0}), -1e308)",
    missing_highest="if({0} = {0}, toFloat64({0}), 1e308)",
    greatest_takes_one_type=True,
    shares_a_bit="bitAnd({}, {}) > 0",
    # By default it takes 262,144 bytes and 50,000 elements, each of which needs a byte at least.
    size_notes={
        50_000: "If ClickHouse finds it too big, first SET max_query_size = {0}, "
        "max_ast_elements = {0}, max_expanded_ast_elements = {0}."
    },
)
# Of these two, only what bears on reading is given.
_REDSHIFT = Dialect(
    "redshift",
    "Redshift",
    "redshift",
    runs=False,
    names_ignore_case=False,
    strings="backslash",
    ignores_trailing_spaces=True,
    nan="largest",
    floats="plain",
    lists_take_column_type=True,
    rounds_literals=True,
)
_ORACLE = Dialect(
    "oracle",
    "Oracle",
    "oracle",
    runs=False,
    names_ignore_case=False,
    empty_is_null=True,
    nan="largest",
    floats="plain",
    rounds_literals=True,
    case_type="unsized",
)

# Those that rulegen writes, and all that it reads.
DIALECTS = {
    dialect.name: dialect
    for dialect in (
        *(_SQLITE, _DUCKDB, _POSTGRES, _MYSQL, _SPARK, _TRINO, _CLICKHOUSE),
        *(_TSQL, _BIGQUERY, _SNOWFLAKE),
    )
}
READ_DIALECTS = DIALECTS | {dialect.name: dialect for dialect in (_REDSHIFT, _ORACLE)}


def find_dialect(name: str | None) -> Dialect:
    """One to write in."""
    if name in READ_DIALECTS and name not in DIALECTS:
        raise RulegenError(
            f"rulegen reads {READ_DIALECTS[name].title} SQL, but cannot write it. Import it "
            f"as a model, and emit that with a {option('dialect')} from: {', '.join(DIALECTS)}."
        )
    if name is None:
        raise RulegenError(
            "SQL needs a dialect, since text that is right on one engine is silently wrong on "
            f"another. Add {option('dialect')} with one of: {', '.join(DIALECTS)}."
        )
    if name not in DIALECTS:
        raise unknown("dialect", name, DIALECTS)
    return DIALECTS[name]


def dialect_to_read(name: str) -> Dialect:
    if name not in READ_DIALECTS:
        raise unknown("dialect", name, READ_DIALECTS)
    return READ_DIALECTS[name]
