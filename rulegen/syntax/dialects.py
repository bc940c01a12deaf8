"""What each SQL engine does differently, as data. In a pattern, `{}` is the column or the value."""

from typing import Literal, NamedTuple

from rulegen.errors import RulegenError, unknown


class Dialect(NamedTuple):
    """The defaults are standard SQL.

    runs: whether the tests run it. `note` goes into every header.
    unfit_name: a regular expression that finds what no name may hold.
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
    text_column, text_member: what makes equality exact. `case_blind` says that a plain `=` is not.
    text_column_levels: the levels of CASE that the engine counts `text_column` as.
    date_column, date, timestamp: what makes dates compare in UTC, whatever the session's zone.
    timestamp: also gets {1}, the text up to the whole second, and {2}, the fraction after it.
    datetime_rounds: a cast to DATETIME does not keep a fraction of a second.
    zero_dates: a column can hold 0000-00-00, which `date_column` makes NULL.
    """

    name: str
    title: str
    sqlglot: str
    runs: bool = True
    note: str = ""

    quotes: str = '""'
    names_ignore_case: bool = True
    unfit_name: str = r"\A\Z"
    longest_name: int = 255
    names_count_bytes: bool = False

    strings: str = "chr"
    case_blind: bool = False
    text_column: str = "{}"
    text_column_levels: int = 0
    text_member: str = "{}"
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

    date_column: str = "{}"
    date: str = "DATE '{}'"
    timestamp: str = "TIMESTAMP '{}'"
    datetime_rounds: bool = False
    zero_dates: bool = False

    most_bytes: int | None = None
    most_brackets: int | None = None


# A date becomes a timestamp, and a timestamp keeps its type. Text beside it is read as that type:
# as a moment in UTC if the column has a time zone, and without the offset if it has none.
_AS_TIMESTAMP = "COALESCE({{}}, CAST(NULL AS {}))"
_UTC_DATE, _UTC_TIMESTAMP = "'{} 00:00:00+00:00'", "'{}+00:00'"
# MySQL shows a TIMESTAMP in the session's zone. This is its value in UTC, or NULL if it is zero.
MYSQL_UTC = "TIMESTAMP '1970-01-01 00:00:00' + INTERVAL NULLIF(UNIX_TIMESTAMP({0}), 0) SECOND"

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
    # Seconds since 1970. The fraction is added apart, since SQLite would round it to milliseconds.
    date_column=(
        "unixepoch(substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789'))"
        " + ('0' || substr({0}, 20))"
    ),
    date="unixepoch('{}')",
    timestamp="unixepoch('{1}') + 0{2}",
    most_bytes=1_000_000_000,
    most_brackets=22,
)
_DUCKDB = Dialect(
    "duckdb",
    "DuckDB",
    "duckdb",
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
    most_bytes=16 * 2**20,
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
)
_TSQL = Dialect(
    "tsql",
    "SQL Server",
    "tsql",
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
    most_bytes=65_536 * 4096 // 2,
)
_BIGQUERY = Dialect(
    "bigquery",
    "BigQuery",
    "bigquery",
    runs=False,
    quotes="``",
    unfit_name=r"\A\Z|[\\`\r\n]",
    longest_name=300,
    strings="backslash",
    nan="unordered",
    is_nan="IS_NAN({})",
    is_not_nan="NOT IS_NAN({})",
    is_nan_of_any_type="IFNULL({0} <> {0}, FALSE)",
    floats="plain",
    float_column="CAST({} AS FLOAT64)",
    literal_places=9,
    # A TIMESTAMP compares with neither a DATE nor a DATETIME, and a cast of one follows the
    # session's zone. Its JSON is always in UTC.
    date_column="CAST(RTRIM(JSON_VALUE(TO_JSON({})), 'Z') AS DATETIME)",
    date="DATETIME '{}'",
    timestamp="DATETIME '{}'",
    most_bytes=1_024_000,
)
_SNOWFLAKE = Dialect(
    "snowflake",
    "Snowflake",
    "snowflake",
    runs=False,
    note="Names are quoted, so their case counts: see --rename.",
    names_ignore_case=False,
    strings="backslash",
    nan="largest",
    is_nan="{} = 'NaN'::float",
    is_not_nan="{} <> 'NaN'::float",
    is_nan_of_any_type="COALESCE(IS_DOUBLE({0}::variant) AND {0}::varchar = 'NaN', FALSE)",
    float_answer="{}::float",
    date_column="DATEADD(second, 0, {})",
    date=_UTC_DATE,
    timestamp=_UTC_TIMESTAMP,
)

DIALECTS = {
    dialect.name: dialect
    for dialect in (_SQLITE, _DUCKDB, _POSTGRES, _MYSQL, _SPARK, _TSQL, _BIGQUERY, _SNOWFLAKE)
}


def find_dialect(name: str | None) -> Dialect:
    if name is None:
        raise RulegenError(
            "SQL needs a dialect, since text that is right on one engine is silently wrong on "
            f"another. Add --dialect with one of: {', '.join(DIALECTS)}."
        )
    if name not in DIALECTS:
        raise unknown("dialect", name, DIALECTS)
    return DIALECTS[name]
