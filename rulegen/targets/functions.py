"""What Python and JavaScript share: a function that reads columns from a row.

A single tree is a series of early returns. `function_sums.py` writes an additive model.
A missing number is NaN, which fails every comparison, and any other missing value is the
language's null. A date is ISO text, which sorts as time does.
"""

import itertools
import re
import unicodedata
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import ClassVar, Literal, NamedTuple

from rulegen.errors import RulegenError, option
from rulegen.ir.cleaning import on_raw_values
from rulegen.ir.comparisons import Bound, Comparison, Lookup
from rulegen.ir.conditions import tests_of
from rulegen.ir.derived import is_derived
from rulegen.ir.expr import result_kind
from rulegen.ir.model import Model
from rulegen.ir.retyping import compared_columns
from rulegen.ir.schema import Feature, date_text
from rulegen.ir.tree import Answer, Tree
from rulegen.ir.values import Order, ValueSet
from rulegen.options import EmitOptions
from rulegen.rules.projection import (
    Result,
    has_whole_scores,
    leaf_results,
    parts_of,
    result_keys,
)
from rulegen.syntax.header import remark
from rulegen.syntax.printer import CodePrinter, Term
from rulegen.targets.derived import HELPER_NAMES, function_code, helpers_for
from rulegen.targets.emit_options import renamed
from rulegen.targets.lowering import Step
from rulegen.targets.sums import Arithmetic

PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_LONGEST = 32
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


def variable_names(
    columns: Iterable[str], spell: Callable[[list[str]], str], taken: Set[str]
) -> dict[str, str]:
    """A distinct name for each column: `spell` joins its words, and none is one of `taken`."""
    names, used = {}, set(taken)
    for column in columns:
        words = _words(column)
        if not words or not words[0].isidentifier():
            words = ["column", *words]
        elif spell(words) in taken:
            words.append("value")
        endings = ([str(count)] if count > 1 else [] for count in itertools.count(1))
        # Python reads an identifier in this normal form.
        spelt = (unicodedata.normalize("NFKC", spell(words + ending)) for ending in endings)
        names[column] = next(name for name in spelt if name not in used)
        used.add(names[column])
    return names


def _words(column: str) -> list[str]:
    text = unicodedata.normalize("NFKC", _WORD_START.sub(" ", column)).lower()[:_LONGEST]
    return "".join(c if c.isalnum() and f"a{c}".isidentifier() else " " for c in text).split()


# Up to this size the columns are all read at the top, which is easiest on the eye. Larger trees
# read each further down, since a row meets only a few of their tests.
_MOST_RULES_TO_READ_FIRST = 16
# A column is read once above a branch, not again on each side, if this share of its rows needs it.
_LIKELY = 0.7

_OPPOSITE: dict[Order, Order] = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class Variable(NamedTuple):
    """`key` is its name as a literal; `reader` is the template's helper that checks its type."""

    variable: str
    key: str
    reader: str


class Statement(NamedTuple):
    """Read some columns, then answer if the condition holds. An empty answer opens a block.

    An empty condition answers for the rest of the block, and ends it.
    """

    depth: int
    reads: list[Variable]
    condition: str
    answer: str
    comment: str


class FunctionPrinter(CodePrinter):
    LANGUAGE: ClassVar[str]
    RESERVED: ClassVar[Set[str]]
    # The names that an additive model's formulas call.
    MATHS: ClassVar[Set[str]]
    EQUALS: ClassVar[str]

    def __init__(self, model: Model, options: EmitOptions) -> None:
        if options["output"] != "rule":
            model.require_constant_answers(self.LANGUAGE)
        self.results = _results(model, options["output"])
        self.model = model = on_raw_values(model)
        self.options = options
        super().__init__(model.schema)
        self.reads_first = model.is_additive or model.n_leaves <= _MOST_RULES_TO_READ_FIRST
        if not options["name"].isascii() or not options["name"].isidentifier():
            raise RulegenError(
                f"{option('name')} must be letters, digits and _, not {options['name']!r}."
            )
        if options["name"] in {*self.RESERVED, *(self.MATHS if model.is_additive else ())}:
            raise RulegenError(
                f"{options['name']!r} is taken in {self.LANGUAGE}. Give another {option('name')}."
            )
        for feature in model.used_features:
            if (sql := feature.opaque) and not is_derived(feature):
                # What LIKE means depends on the engine.
                is_like = sql.call and result_kind(sql.call) == "boolean"
                hint = f" Or name the engine that it was written for, with {option('dialect')}."
                raise RulegenError(
                    f"{self.LANGUAGE} cannot express the SQL test {feature.name}. Emit SQL, or "
                    "compute that test as a column of its own and have the rules read the column."
                    + (hint if is_like and not sql.dialect else "")
                )
        keys = {feature.name: renamed(feature.name, options) for feature in model.used_features}
        taken = {*self.RESERVED, options["name"]}
        # For each derived feature's key, the code that stands in the place of its cell.
        self.formulas = {
            self.literal(keys[each.name]): function_code(each, self.LANGUAGE, self.literal, options)
            for each in model.used_features
            if is_derived(each)
        }
        if self.formulas:
            if options["name"] in HELPER_NAMES:
                raise RulegenError(
                    f"{options['name']!r} is taken here. Give another {option('name')}."
                )
            taken |= HELPER_NAMES
        if model.is_additive:
            taken |= {*self.MATHS, *sum_variables(model, options["output"])}
        variables = variable_names(keys.values(), self.variable, taken)
        self.columns = {
            name: Variable(variables[key], self.literal(key), reader)
            for (name, key), reader in zip(keys.items(), _readers(model))
        }

    @abstractmethod
    def type_name(self, result: Result) -> str: ...

    @abstractmethod
    def variable(self, words: list[str]) -> str: ...

    @abstractmethod
    def literal(self, value: Result) -> str: ...

    @abstractmethod
    def negated(self, comparison: str) -> str: ...

    @abstractmethod
    def mapping(self, pairs: Iterable[tuple[Answer, str]]) -> str:
        """A dict or an object, from its keys and the code of its values."""

    @abstractmethod
    def declare(self, variable: str, value: str) -> str: ...

    @abstractmethod
    def arithmetic(self) -> Arithmetic: ...

    def value(self, feature: Feature, value: str | bool | float) -> str:
        """The literal that a column is compared with."""
        return self.literal(date_text(float(value)) if feature.kind == "date" else value)

    def guarded(self, feature: Feature, values: ValueSet, choices: list[list[Comparison]]) -> Term:
        passes = _missing_passes(feature, choices)
        if passes == values.missing:
            return self.plain(feature, choices)
        match choices:
            case [[Bound(operator, value)]] if feature.kind == "number":
                opposite, _ = self.compare(feature, Bound(_OPPOSITE[operator], value))
                return self.negated(opposite), ""
        parts = [self.is_missing(feature, values.missing), self.plain(feature, choices)]
        return self.join(self.OR if values.missing else self.AND, parts)

    def context(self) -> dict[str, object]:
        """What the template prints."""
        samples = {result is None: result for result in self.results.values()}
        return {
            "name": self.options["name"],
            "returns": " | ".join(self.type_name(samples[gap]) for gap in sorted(samples)),
            "columns": list(self.columns.values()),
            "readers": {column.reader for column in self.columns.values()}
            | helpers_for(self.model),
            "formulas": self.formulas,
            "reads_first": self.reads_first,
        }

    def statements(self, steps: Sequence[Step]) -> list[Statement]:
        """The body of one function."""
        statements = []
        early = {0: [*self.columns]} if self.reads_first else _likely_needed(steps, self.model.tree)
        reads = _reads(steps, early)
        for (depth, condition, leaf, present, part), names in zip(steps, reads):
            text = "" if condition is None else self.condition(condition, present)[0]
            answer = "" if leaf is None else self.literal(self.results[leaf])
            if part:
                answer = f"{self.options['name']}_{part}(row)"
            comment = "" if leaf is None else remark(self.model.tree.nodes[leaf])
            columns = [self.columns[name] for name in names]
            statements.append(Statement(depth, columns, text, answer, comment))
        return statements


def _results(model: Model, output: str) -> dict[int, Result]:
    """What each leaf returns. For an additive model, examples that show the type of its results."""
    if not model.is_additive:
        return leaf_results(model, output)
    if output == "label":
        return dict(enumerate(model.classes or [0.0]))
    number = 0 if output != "probabilities" and has_whole_scores(model) else 0.0
    return {0: dict.fromkeys(result_keys(model, output), number) or number}


def numbered(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}_{number}" for number in range(count)]


def sum_variables(model: Model, output: str) -> list[str]:
    """The names that an additive model's code may assign to."""
    if output == "points":
        return numbered("points", len(parts_of(model)))
    width = len(model.base_score)
    steps = [f"calibration_{number}" for number in range(6 * len(model.calibrators) + 1)]
    return [*numbered("score", width), *numbered("subtotal", width), *steps, "best"]


def _likely_needed(steps: Sequence[Step], tree: Tree) -> dict[int, list[str]]:
    """For each step that opens a block, the columns that most rows go on to need from there."""
    likely = {}
    # For the rest of each open block: its training rows, and how many of them need each column.
    rows: list[int] = []
    needs: list[dict[str, int]] = []
    for position in reversed(range(len(steps))):
        _, condition, leaf, _, _ = steps[position]
        stats = None if leaf is None else tree.nodes[leaf].stats
        own = 1 + (stats.rows if stats else 0)
        if condition is None:
            rows.append(own)
            needs.append({})
            continue
        if leaf is None:
            own, inner = rows.pop(), needs.pop()
            for name, count in inner.items():
                needs[-1][name] = needs[-1].get(name, 0) + count
        rows[-1] += own
        for test in tests_of(condition):
            needs[-1][test.feature] = rows[-1]
        if leaf is None:
            likely[position] = [name for name, n in needs[-1].items() if n > _LIKELY * rows[-1]]
    return likely


def _reads(steps: Sequence[Step], early: Mapping[int, list[str]]) -> Iterator[list[str]]:
    """The columns to read before each step, so that no path reads one twice."""
    # The columns read so far, in order, and how many of them each open block began with.
    read: dict[str, None] = {}
    marks = [0]
    for position, step in enumerate(steps):
        if step.condition is None:
            yield []
            for _ in range(len(read) - marks.pop()):
                read.popitem()
            continue
        wanted = [*early.get(position, ()), *[test.feature for test in tests_of(step.condition)]]
        fresh = {name: None for name in wanted if name not in read}
        yield list(fresh)
        read |= fresh
        if step.leaf is None:
            marks.append(len(read))


def _readers(model: Model) -> Iterator[str]:
    """A column that is tested only for being missing has no known type, so it may hold any."""
    has_text = any(feature.kind == "text" for feature in model.used_features)
    compared = compared_columns(model) if has_text else set()
    for feature in model.used_features:
        if feature.is_trimmed:
            yield "trimmed"
        elif feature.kind == "text" and feature.name not in compared:
            yield "nullable" if feature.nan_is_largest else "anything"
        elif feature.nan_is_largest:
            yield {"number": "ranked", "boolean": "truth"}.get(feature.kind, feature.kind)
        else:
            yield feature.kind


def _missing_passes(feature: Feature, choices: list[list[Comparison]]) -> bool | Literal["raises"]:
    """What the comparisons make of a missing value, left to themselves."""
    if feature.kind == "date" and any(isinstance(part, Bound) for c in choices for part in c):
        return "raises"
    return any(
        all(isinstance(part, Lookup) and part.operator == "not in" for part in parts)
        for parts in choices
    )
