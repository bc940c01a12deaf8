"""What each SQL engine does differently, as data. In a pattern, `{}` is the column or the value."""

from typing import Literal, NamedTuple

from rulegen.errors import RulegenError, unknown


class Dialect(NamedTuple):
    """The defaults are standard SQL.

    runs: whether the tests run it. `note` goes into every header.
    unfit_name: a regular expression that finds what no name may hold.
    nan: how NaN compares: "absent" if no column can hold one, else "largest" or "unordered".
    strings: how awkward text is escaped; a key of `sql_literals.STRING_STYLES`.
    floats: "exponent" where 0.1 would be a decimal; "guarded" where short ones can be misread.
    text_column, text_member: what makes equality exact. `case_blind` says that a plain `=` is not.
    timestamp: also gets {1}, the text up to the whole second, and {2}, the fraction after it.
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
    text_member: str = "{}"
    bars_concatenate: bool = True

    nan: Literal["absent", "largest", "unordered"] = "absent"
    is_nan: str = "isnan({})"
    is_not_nan: str = "NOT isnan({})"
    floats: Literal["plain", "exponent", "guarded"] = "exponent"
    float_column: str = "CAST({} AS DOUBLE)"
    float_answer: str = "{}"
    lists_take_column_type: bool = False

    booleans: tuple[str, str] = ("FALSE", "TRUE")
    predicates_are_values: bool = True
    columns_shadow_booleans: bool = False

    date_column: str = "{}"
    date: str = "DATE '{}'"
    timestamp: str = "TIMESTAMP '{}'"

    checks_types: bool = True
    most_bytes: int | None = None
    most_brackets: int | None = None


_SQLITE = Dialect(
    "sqlite",
    "SQLite",
    "sqlite",
    # A misspelt name in double quotes would be read as a string.
    quotes="``",
    longest_name=1_000_000,
    strings="char",
    floats="guarded",
    columns_shadow_booleans=True,
    # Seconds since 1970. The fraction is added apart, since SQLite would round it to milliseconds.
    date_column=(
        "unixepoch(substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789'))"
        " + ('0' || substr({0}, 20))"
    ),
    date="unixepoch('{}')",
    timestamp="unixepoch('{1}') + 0{2}",
    most_bytes=1_000_000_000,
    most_brackets=22,
    checks_types=False,
)
_DUCKDB = Dialect("duckdb", "DuckDB", "duckdb", longest_name=1_000_000, nan="largest")
_POSTGRES = Dialect(
    "postgres",
    "PostgreSQL",
    "postgres",
    names_ignore_case=False,
    longest_name=63,
    names_count_bytes=True,
    strings="escape",
    nan="largest",
    is_nan="{} = 'NaN'::float8",
    is_not_nan="{} <> 'NaN'::float8",
    floats="plain",
    float_column="{}::float8",
    float_answer="{}::float8",
    lists_take_column_type=True,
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
    # Every collation ignores trailing spaces, so the bytes are compared.
    text_column="CAST(CAST({} AS NVARCHAR(MAX)) AS VARBINARY(MAX))",
    text_member="CAST({} AS VARBINARY(MAX))",
    bars_concatenate=False,
    float_column="CAST({} AS FLOAT)",
    booleans=("CAST(0 AS BIT)", "CAST(1 AS BIT)"),
    predicates_are_values=False,
    date="CAST('{}' AS DATE)",
    timestamp="CAST('{}' AS DATETIME2)",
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
    floats="plain",
    float_column="CAST({} AS FLOAT64)",
    # A TIMESTAMP compares with neither a DATE nor a DATETIME.
    date_column="CAST({} AS DATETIME)",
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
    float_answer="{}::float",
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
