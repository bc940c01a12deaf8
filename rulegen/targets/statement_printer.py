"""The one printer of statements: a plan as functions, in any `Language`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from rulegen.errors import RulegenError, option
from rulegen.ir.derived import is_derived
from rulegen.ir.expr import Call, Const, Term, Var
from rulegen.ir.model import Model
from rulegen.ir.tree import Answer
from rulegen.lower.functions import as_functions
from rulegen.lower.plan import Plan
from rulegen.lower.program import (
    AddTo,
    Assign,
    Block,
    Delegate,
    If,
    Let,
    Meets,
    Paragraph,
    Read,
    Return,
    SetBin,
    Statement,
    Strike,
)
from rulegen.lower.statements import lower
from rulegen.lower.tables import Tables
from rulegen.lower.terms import tested_by, type_of_answer
from rulegen.options import EmitOptions
from rulegen.syntax.calls import spell
from rulegen.syntax.header import remark
from rulegen.syntax.indenting import laid_out
from rulegen.targets.condition_printer import TestPrinter
from rulegen.targets.emit_options import renamed
from rulegen.targets.identifiers import variable_names
from rulegen.targets.language import Language
from rulegen.targets.lists import Constants
from rulegen.targets.reads import Cells

if TYPE_CHECKING:
    from rulegen.targets.fields import Fields


# Java's classes hold only so many constants, so it keeps its functions in groups.
FUNCTIONS_A_GROUP = 25


class StatementPrinter:
    """`bodies` has the lines of each function, the entry first. `answer` spells a result."""

    def __init__(
        self,
        plan: Plan,
        language: Language,
        options: EmitOptions,
        answer: Callable[[Answer | None], str] | None = None,
    ) -> None:
        if plan.outputs != ("rule",):
            plan.model.require_constant_answers(language.title)
        self.plan, self.language, self.name = plan, language, options["name"]
        self.answer, self.keys = answer or language.literal, self._keys()
        model = tested_by(plan.terms, plan.model)
        self.schema, self.cells = model.schema, self._cells(model, options)
        held, features = self.cells.schema, [feature.name for feature in model.used_features]
        binned = {name for name in features if held[name].kind in language.bins}
        tabulate = partial(
            Tables, binned=binned, bits=language.word_bits, merges=language.merges_masks
        )
        body, self.tables = lower(plan, options["flat"], tabulate if language.strike else None)
        self.lets = {x.variable.name: x for x in body if isinstance(x, Let)}
        # Only a typed language has a record in which functions can share variables.
        can_split = language.typing or not (self.lets or options["flat"])
        self.functions = as_functions(
            body, features, language.longest_function if can_split else None
        )

        computes = plan.model.is_additive or any(map(is_derived, model.used_features))
        taken = language.reserved | (language.helpers if computes else frozenset())
        check_name(self.name, taken, language)
        names = partial(
            variable_names,
            spell=language.variable,
            ascii_only=bool(language.typing),
            prefix=language.prefix,
        )
        self.variables = names(self.lets, taken=taken | {self.name})
        keys = {name: renamed(name, options) for name in features}
        columns = names(keys.values(), taken=taken | {self.name, *self.variables.values()})
        self.columns = {name: columns[key] for name, key in keys.items()}
        self.constants = Constants(language)
        dates = {x for x in features if self.schema[x].kind == "date" != held[x].kind}
        self.tests = TestPrinter(held, self.constants, self.columns, dates)
        self._reads: dict[str, list[str]] = {}
        self.bodies = [self._block(body, language.indent, []) for body in self.functions]

    def _keys(self) -> list[str]:
        return [*map(self.language.key, self.plan.keys)]

    def _cells(self, model: Model, options: EmitOptions) -> "Cells | Fields":
        return Cells(model, self.language, options)

    def context(self) -> dict[str, object]:
        """What every template is given, besides the header and the functions."""
        return {
            "name": self.name,
            "reads": bool(self._reads),
            "helpers": self.cells.helpers,
            "sets": [*self.constants.sets.values()],
            "edges": [*self.constants.edges.values()],
            "tables": self.constants.of_tables(self.tables) if self.tables else {},
            "size": self.tables.size if self.tables else 0,
            "slots": len(self.tables.binning) if self.tables else 0,
            "has_long_trees": bool(self.tables and self.tables.has_long_trees),
        }

    def _block(self, block: Block, margin: str, lines: list[str]) -> list[str]:
        for statement in block:
            if isinstance(statement, If):
                self._branch(statement, margin, lines)
            elif isinstance(statement, Paragraph):
                lines += [""] * bool(lines and lines[-1])
            elif isinstance(statement, Read):
                lines += [margin + line for line in self._read(statement.feature)]
            else:
                lines += self._comment(statement, margin)
                lines.append(margin + self._simple(statement))
        return (
            lines[:-1]
            if lines[-1:] == [""] and block and isinstance(block[-1], Paragraph)
            else lines
        )

    def _read(self, name: str) -> list[str]:
        if name not in self._reads:
            self._reads[name] = self.cells.lines(self.schema[name], self.columns[name])
        return self._reads[name]

    def _comment(self, statement: Statement, margin: str) -> list[str]:
        if not isinstance(statement, Return) or statement.reason is None:
            return []
        return [margin + self.language.comment(remark(statement.reason))]

    def _branch(self, statement: If, margin: str, lines: list[str]) -> None:
        language, closing = self.language, ""
        for place, (test, body) in enumerate(statement.arms):
            head = "else"
            if test is not None:
                head = (language.else_if if place else language.if_).format(self._test(test))
            if language.bare_statements and len(body) == 1 and not isinstance(body[0], If):
                lines += self._comment(body[0], margin)
                lines.append(f"{margin}{closing}{head} {self._simple(body[0])}")
                closing = ""
                continue
            lines.append(f"{margin}{closing}{head}{language.opens}")
            self._block(body, margin + language.indent, lines)
            if language.empty and not body:
                lines.append(margin + language.indent + language.empty)
            closing = language.closes and f"{language.closes} "
        if closing:
            lines.append(margin + language.closes)

    def _test(self, test: Meets | Term) -> str:
        if isinstance(test, Meets):
            return self.tests.condition(test.condition, test.present)[0]
        return self._value(test)

    def _simple(self, statement: Statement) -> str:
        language = self.language
        match statement:
            case AddTo(variable, float() | int() as number):
                sign = "-" if number < 0 else "+"
                text = f"{self._variable(variable)} {sign}= {language.literal(abs(number))}"
            case AddTo(variable, value):
                text = f"{self._variable(variable)} += {self._value(value)}"
            case Return(values):
                text = f"return {self._result(values)}"
            case Assign(variable, value):
                text = self._assignment(variable, value)
            case Let():
                text = self._let(statement)
            case Delegate(number, returns):
                group = (number - 1) // FUNCTIONS_A_GROUP + 1
                fields = {"number": number, "group": group, "arguments": self._arguments()}
                text = "return " * returns + language.delegate.format(name=self.name, **fields)
            case Strike():
                text = language.strike
            case SetBin(slot):
                text = language.set_bin.format(slot, self._bin(statement))
            case _:
                raise AssertionError(statement)
        return text + language.end

    def _variable(self, variable: Var) -> str:
        return self.variables[variable.name]

    def _arguments(self) -> str:
        return "row"

    def _assignment(self, variable: Var, value: Term) -> str:
        return f"{self._variable(variable)} = {self._value(value)}"

    def _let(self, let: Let) -> str:
        language = self.language
        types = " | ".join(
            language.types[x] for x in [let.variable.type, None][: 1 + let.may_be_none]
        )
        pattern = language.let_optional if let.may_be_none else language.let
        return pattern.format(
            name=self._variable(let.variable), type=types, value=self._value(let.value)
        )

    def _bin(self, found: SetBin) -> str:
        if found.feature is None:
            return str(found.bin)
        name, kind = self.columns[found.feature], self.cells.schema[found.feature].kind
        constant = self.constants.name(self.constants.edges, name, found.edges)
        fields = {"name": name, "constant": constant, "count": len(found.edges)}
        return self.language.bins[kind].format(first=found.bin, **fields)

    def _result(self, values: Sequence[Term]) -> str:
        if not self.keys:
            return self._value(values[0])
        if not self.plan.outputs[1:] and all(value == Const(None) for value in values):
            return self.answer(None)
        entries = map(self.language.entry.format, self.keys, map(self._value, values))
        return self.language.mapping.format(", ".join(entries))

    def _value(self, term: Term) -> str:
        if (text := self._atom(term, None)) is not None:
            return text
        return laid_out(
            spell(term, self._atom, self.language.calls, self.language.tight_arithmetic)
        )

    def _atom(self, term: Term, caller: Call | None) -> str | None:
        if isinstance(term, Const):
            return self.answer(term.value)
        if isinstance(term, Var):
            return self._variable(term)
        if isinstance(term, Call):
            self.cells.helpers.add(term.function)
            return None
        assert isinstance(term, str | float | int)
        return self.language.literal(term)


def result_type(plan: Plan, language: Language, mapping: Callable[[str, str], str]) -> str:
    """What the function returns, in a language of unions. `mapping` makes the type of a dict."""
    types = [language.types[column.type] for column in plan.columns]
    none = [language.types[None]] * any(column.may_be_none for column in plan.columns)
    if not plan.keys:
        return " | ".join([*types, *none])
    key = language.types[type_of_answer(plan.keys[0])]
    if plan.outputs[1:]:
        return mapping(key, " | ".join([*dict.fromkeys(types), *none]))
    return " | ".join([mapping(key, " | ".join(dict.fromkeys(types))), *none])


def check_name(name: str, taken: frozenset[str], language: Language) -> None:
    if not name.isascii() or not name.isidentifier():
        raise RulegenError(f"{option('name')} must be letters, digits and _, not {name!r}.")
    if name in taken:
        raise RulegenError(f"{name!r} is taken in {language.title}. Give another {option('name')}.")
