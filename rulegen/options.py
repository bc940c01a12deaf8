"""The options that several functions share, each declared once.

A declaration gives the keyword's type, default and description. From it come the signatures and
docstrings of the Python API, the checks on their arguments, and the command line's options.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, Protocol, TypedDict, TypeVar, cast, get_args

from rulegen.errors import RulegenError, flag, option
from rulegen.ir.model import Task
from rulegen.ir.tree import Answer

Group = TypeVar("Group", bound=Mapping[str, Any])

# A path, `-` for standard input, or a pandas, Polars, Arrow or Spark table.
Data = Any
Columns = str | Sequence[str] | None

Decimal = Literal[".", ","]
DateOrder = Literal["day-first", "month-first"]
AlgorithmName = Literal["cart", "c45", "id3", "chaid", "scorecard"]
Criterion = Literal["gini", "entropy", "squared_error", "std"]
PruningMethod = Literal["cost-complexity", "reduced-error", "pessimistic", "none"]
Risk = Literal["error", "impurity"]
Selection = Literal["best", "1se", "mean"]
ClassWeight = Literal["balanced"] | Mapping[Any, float] | None
DialectName = Literal[
    "sqlite",
    "duckdb",
    "postgres",
    "mysql",
    "spark",
    "trino",
    "clickhouse",
    "tsql",
    "bigquery",
    "snowflake",
    "redshift",
    "oracle",
]
# Each is a module of `targets` that defines TARGET.
TargetName = Literal["python", "javascript", "java", "c", "go", "sql"]
Form = Literal["expression", "select", "view", "dbt", "where"]
Module = Literal["esm", "commonjs"]
ShowFormat = Literal["rules", "markdown", "sql", "tree", "csv", "json", "mermaid", "graphviz"]


class CrossValidator(Protocol):
    """A scikit-learn splitter, such as `TimeSeriesSplit`."""

    def split(self, X: Any, y: Any = ..., /) -> Iterable[tuple[Any, Any]]: ...


Folds = int | CrossValidator | Iterable[tuple[Any, Any]] | None


class Option(NamedTuple):
    """`metavar` names the value on the command line. An option that is `python_only` has none.

    `help_if_off` describes `--no-NAME`, which is the flag of a switch that is on by default.
    """

    help: str
    metavar: str | None = None
    default: Any = None
    python_only: bool = False
    help_if_off: str = ""


class ReadOptions(TypedDict, total=False):
    """How to read a table. What is not given is worked out from the file."""

    sheet: Annotated[str | None, Option("The sheet of a workbook that holds the table.", "NAME")]
    encoding: Annotated[str | None, Option("The table's text encoding, if not UTF-8.", "NAME")]
    delimiter: Annotated[
        str | None, Option("What separates cells: a character, 'tab' or 'space'.", "CHAR")
    ]
    header_row: Annotated[
        int | None, Option("The row that holds the column names, counting from 1.", "N")
    ]
    header: Annotated[
        bool | None,
        Option(
            "Whether a row holds the column names.",
            help_if_off=f"The first row is data. Columns are x0, x1, ..., or {flag('names')}.",
        ),
    ]
    names: Annotated[
        Sequence[str] | None,
        Option("Column names for a table with no header, or in place of its own.", "A,B,..."),
    ]
    decimal: Annotated[Decimal | None, Option("The decimal mark in numbers.")]
    dates: Annotated[DateOrder | None, Option("How to read a date such as 03/04/2024.")]
    earliest_year: Annotated[
        int | None,
        Option("Two-digit years fall in the 100 years from this: with 1930, 65 is 1965.", "YEAR"),
    ]
    missing: Annotated[
        str | float | Sequence[str | float] | None,
        Option("Cell text to read as a missing value, such as -999.", "TEXT"),
    ]
    case: Annotated[
        Literal["keep", "merge"] | None,
        Option("Keep Yes and yes as two categories, or merge them."),
    ]
    number_duplicates: Annotated[
        bool, Option("Read repeated column names as x, x.1, x.2.", default=False)
    ]


class DatabaseOptions(TypedDict, total=False):
    """A table that stays in its database."""

    database: Annotated[
        str | None,
        Option("Work inside sqlite:///FILE, duckdb://, postgres://, mysql:// or spark://.", "URL"),
    ]
    table: Annotated[
        str | os.PathLike[str] | None,
        Option("The table in the database. DuckDB and Spark also take Parquet paths.", "NAME"),
    ]
    query: Annotated[str | None, Option("A SELECT to read in place of a table.", "SQL")]


class SourceOptions(DatabaseOptions, ReadOptions, total=False):
    """A table in a file, in memory or in a database."""


class StoppingOptions(TypedDict, total=False):
    """When a node is not split."""

    max_depth: Annotated[
        int | None, Option("At most this many splits from the root to a leaf.", "N")
    ]
    max_leaves: Annotated[int | None, Option("The best tree of at most this many leaves.", "N")]
    max_nodes: Annotated[int | None, Option("At most this many nodes, largest gain first.", "N")]
    min_samples_split: Annotated[
        int | None, Option("Split only nodes of at least this many rows.", "N")
    ]
    min_samples_leaf: Annotated[
        float | None,
        Option("Leave at least this many rows in every leaf, or below 1 this share.", "X"),
    ]
    min_gain: Annotated[
        float | None, Option("Split only if the tree's impurity falls by at least this.", "X")
    ]
    min_impurity: Annotated[
        float | None, Option("Split only nodes of at least this impurity.", "X")
    ]
    min_std_ratio: Annotated[
        float | None, Option("Stop below this share of the label's standard deviation.", "X")
    ]


class DecisionOptions(TypedDict, total=False):
    """How probabilities become a label. By default the likeliest class wins."""

    positive: Annotated[
        Answer | None, Option("The class to rank rows by. By itself it changes no answer.", "LABEL")
    ]
    threshold: Annotated[
        float | None, Option("Answer the positive class above this probability.", "P")
    ]
    flag_rate: Annotated[
        float | None, Option("Answer the positive class for at most this share of rows.", "SHARE")
    ]
    cost: Annotated[
        Mapping[Any, float] | None,
        Option("What it costs to miss a row of a class (default: 1).", "LABEL=X"),
    ]


class CountOption(TypedDict, total=False):
    count: Annotated[
        str | None, Option("The column that says how many cases each row stands for.", "COL")
    ]


class LabelOptions(TypedDict, total=False):
    """What the labels are, and how much each counts."""

    task: Annotated[Task | None, Option("Whether whole-number labels are classes or amounts.")]
    weight: Annotated[str | None, Option("The column of row weights.", "COL")]
    exposure: Annotated[
        str | None, Option("The labels are counts over this column: learn their rate.", "COL")
    ]


class ConstraintOptions(TypedDict, total=False):
    """What the business fixes."""

    increasing: Annotated[
        Columns, Option("The probability or amount never falls as this column rises.", "COL")
    ]
    decreasing: Annotated[
        Columns, Option("The probability or amount never rises as this column rises.", "COL")
    ]
    card: Annotated[
        str | os.PathLike[str] | Mapping[str, Any] | None,
        Option("A TOML file of a scorecard's scale, grades, bands and codes.", "FILE"),
    ]


class SizeOptions(StoppingOptions, DecisionOptions, CountOption, total=False):
    """What `train`, `prune` and the estimators all take."""

    id: Annotated[
        str | None, Option("Keep rows with the same value of this column in one fold.", "COL")
    ]
    time: Annotated[
        str | None, Option("Order rows by this column, and validate only on later ones.", "COL")
    ]
    max_tests: Annotated[int | None, Option("At most this many tests in a sum of trees.", "N")]
    alpha: Annotated[float | None, Option("Cost-complexity pruning: the price of a leaf.", "X")]
    risk: Annotated[Risk | None, Option("What alpha is weighed against (default: error).")]
    select: Annotated[Selection | None, Option("How cross-validation chooses alpha.")]
    confidence: Annotated[
        float | None, Option("Pessimistic pruning: lower prunes more (default: 0.25).", "X")
    ]
    holdout: Annotated[
        float | None, Option("Prune against this share of the rows, held out.", "SHARE")
    ]
    class_weight: Annotated[ClassWeight, Option("'balanced' gives every class equal weight.")]
    seed: Annotated[int, Option("The random seed for drawing folds.", "N", 0)]
    threads: Annotated[int | None, Option("How many threads (default: one for each core).", "N")]


class TreeOptions(SizeOptions, ConstraintOptions, total=False):
    """What `train` and the estimators take."""

    algorithm: Annotated[AlgorithmName, Option("How the model is grown.", default="cart")]
    criterion: Annotated[Criterion | None, Option("The impurity that splits reduce.")]
    significance: Annotated[float | None, Option("CHAID's p-value (default: 0.05).", "X")]
    prune: Annotated[
        PruningMethod | None, Option("The pruning method (default: the algorithm's own).")
    ]
    categorical: Annotated[Columns, Option("A column of numbers that are categories.", "COL")]
    ordered: Annotated[
        Mapping[str, Sequence[Any]] | None,
        Option("A column's categories, from lowest to highest.", "COL=A,B,..."),
    ]
    teacher: Annotated[Any, Option("A model whose predictions to learn from.", "MODEL")]


class PruneOptions(SizeOptions, ReadOptions, LabelOptions, total=False):
    """What `train` and `prune` take."""

    folds: Annotated[Folds, Option("The number of cross-validation folds.", "N")]
    validation: Annotated[Data, Option("A table to prune against.", "DATA")]
    curve: Annotated[
        bool,
        Option("Cross-validate the whole pruning curve.", default=False, python_only=True),
    ]


class TrainOptions(TreeOptions, PruneOptions, DatabaseOptions, total=False):
    """What `train` takes."""

    ignore: Annotated[Columns, Option("A column to leave out.", "COL")]
    bins: Annotated[
        int | None, Option("In a database, the most bins for a column (default: 256).", "N")
    ]


class RefitOptions(
    LabelOptions, CountOption, ConstraintOptions, DecisionOptions, ReadOptions, total=False
):
    """What `refit` takes."""


class DialectOption(TypedDict, total=False):
    dialect: Annotated[
        DialectName | None,
        Option(
            "The SQL engine: for writing SQL, and for reading SQL that rulegen did not write. "
            "tsql and snowflake are untested. redshift and oracle can only be read."
        ),
    ]


class LoadOptions(DialectOption, total=False):
    """How to read a rule file."""

    alias: Annotated[str | None, Option("Which CASE to read from a query with several.", "NAME")]
    function: Annotated[
        str | None, Option("Which function to read from a file with several.", "NAME")
    ]
    feature_names: Annotated[
        Sequence[str] | None,
        Option("Names for columns that the rules know only by position.", "A,B,..."),
    ]


class EmitOptions(DialectOption, total=False):
    """The shape of emitted code. A target ignores the options of other targets."""

    output: Annotated[
        str | Sequence[str],
        Option(
            "What the code gives: label, probability, probabilities, rule, score, points, grade or "
            "reasons. Join several with commas.",
            "NAMES",
            "label",
        ),
    ]
    name: Annotated[
        str,
        Option(
            "Names the function, view or dbt macro; if given, a SELECT's column too.",
            "NAME",
            "decide",
        ),
    ]
    optimize: Annotated[
        bool,
        Option(
            "Shrink the model first, which never changes an answer.",
            default=True,
            help_if_off="Write the model as it is, without shrinking it first.",
        ),
    ]
    flat: Annotated[
        bool, Option("Write each rule whole, on one line, without nesting.", default=False)
    ]
    rename: Annotated[
        Mapping[str, str] | None, Option("Call column OLD by the name NEW in the code.", "OLD NEW")
    ]
    form: Annotated[Form, Option("The shape of the SQL.", default="expression")]
    label: Annotated[Answer | None, Option("The label that the 'where' form selects.", "LABEL")]
    from_table: Annotated[str | None, Option("The table that a query or dbt model reads.", "NAME")]
    table_alias: Annotated[str | None, Option("Put this before every column in SQL.", "NAME")]
    column_type: Annotated[
        Mapping[str, str] | None,
        Option("A column's type where the SQL runs: integer, float or varchar.", "COL TYPE"),
    ]
    module: Annotated[Module, Option("The kind of JavaScript module.", default="esm")]
    templates: Annotated[
        str | os.PathLike[str] | None, Option("A folder of your own Jinja templates.", "DIR")
    ]


@cache
def declarations(group: type) -> dict[str, tuple[Any, Option]]:
    """Each option of a group, with its type."""
    return {name: get_args(declared) for name, declared in group.__annotations__.items()}


def given_in(group: type[Group], options: Mapping[str, Any]) -> Group:
    """Those of the options that belong to a group and are not None."""
    names = declarations(group)
    return cast(Group, {name: options[name] for name in names if options.get(name) is not None})


def with_defaults(group: type[Group], options: Mapping[str, Any]) -> Group:
    """Every option of a group: as given, or else its default."""
    defaults = {name: option.default for name, (_, option) in declarations(group).items()}
    return cast(Group, {**defaults, **given_in(group, options)})


def check_read_options(options: ReadOptions) -> None:
    if not isinstance(header := options.get("header"), bool | None):
        raise RulegenError(f"header is True or False, not {header!r}. For a row, give header_row.")
    if (row := options.get("header_row")) is not None:
        if header is False:
            raise RulegenError(
                f"Give either {option('header', False)} or {option('header_row')}, not both."
            )
        if row < 1:
            raise RulegenError(f"{option('header_row')} counts from 1, so it cannot be {row}.")
    if (year := options.get("earliest_year")) is not None and year not in range(1000, 9901):
        raise RulegenError(f"{option('earliest_year')} takes a year such as 1930, not {year!r}.")


def as_list(names: str | float | Iterable[object] | None) -> list[str]:
    """The value of a repeatable option, where one bare name is as good as a list of one."""
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int | float) else [*map(str, names)]
