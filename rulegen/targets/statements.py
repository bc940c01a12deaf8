"""The one printer of statements: a plan as functions, in any `Language`."""

from collections.abc import Callable, Sequence

from rulegen.errors import RulegenError, option
from rulegen.ir.derived import is_derived
from rulegen.ir.expr import Call, Const, Term, Var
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
    Statement,
)
from rulegen.lower.statements import lower
from rulegen.lower.terms import tested_by, type_of_answer
from rulegen.options import EmitOptions
from rulegen.syntax.calls import spell
from rulegen.syntax.header import remark
from rulegen.syntax.layout import laid_out
from rulegen.targets.cells import Cells
from rulegen.targets.conditions import TestPrinter
from rulegen.targets.emit_options import renamed
from rulegen.targets.identifiers import variable_names
from rulegen.targets.language import Language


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
        self.answer, self.keys = answer or language.literal, [*map(language.key, plan.keys)]
        model = tested_by(plan.terms, plan.model)
        self.schema, self.cells = model.schema, Cells(model, language, options)
        features = [feature.name for feature in model.used_features]
        longest = None if options["flat"] else language.longest_function
        self.functions = as_functions(lower(plan, options["flat"]), features, longest)

        computes = plan.model.is_additive or any(map(is_derived, model.used_features))
        taken = language.reserved | (language.helpers if computes else frozenset())
        _check_name(self.name, taken, language)
        own = [x.variable.name for x in self.functions[0] if isinstance(x, Let)]
        self.variables = variable_names(own, language.variable, taken | {self.name})
        keys = {name: renamed(name, options) for name in features}
        taken |= {self.name, *self.variables.values()}
        columns = variable_names(keys.values(), language.variable, taken)
        self.columns = {name: columns[key] for name, key in keys.items()}
        self.tests = TestPrinter(model.schema, language, self.columns)
        self._reads: dict[str, list[str]] = {}
        self.bodies = [self._block(body, language.indent, []) for body in self.functions]

    def context(self) -> dict[str, object]:
        """What every template is given, besides the header and the functions."""
        helpers, sets = self.cells.helpers, self.tests.sets
        return {"name": self.name, "reads": bool(self._reads), "helpers": helpers, "sets": sets}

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
        return lines

    def _read(self, name: str) -> list[str]:
        if name not in self._reads:
            self._reads[name] = self.cells.lines(self.schema[name], self.columns[name])
        return self._reads[name]

    def _comment(self, statement: Statement, margin: str) -> list[str]:
        if not isinstance(statement, Return) or statement.reason is None:
            return []
        return [margin + self.language.comment.format(remark(statement.reason))]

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
            case AddTo(variable, Var() as value):
                text = f"{self._value(variable)} += {self._value(value)}"
            case AddTo(variable, float() | int() as number):
                sign = "-" if number < 0 else "+"
                text = f"{self.variables[variable.name]} {sign}= {language.literal(abs(number))}"
            case Return(values):
                text = f"return {self._result(values)}"
            case Assign(variable, value):
                text = f"{self._value(variable)} = {self._value(value)}"
            case Let(variable, value, may_be_none):
                types = " | ".join(
                    language.types[x] for x in [variable.type, None][: 1 + may_be_none]
                )
                pattern = language.let_optional if may_be_none else language.let
                text = pattern.format(
                    name=self._value(variable), type=types, value=self._value(value)
                )
            case Delegate(function):
                text = f"return {self.name}_{function}(row)"
            case _:
                raise AssertionError(statement)
        return text + language.end

    def _result(self, values: Sequence[Term]) -> str:
        if not self.keys:
            return self._value(values[0])
        if not self.plan.outputs[1:] and all(value == Const(None) for value in values):
            return self.answer(None)
        entries = map(self.language.entry.format, self.keys, map(self._value, values))
        return self.language.mapping.format(", ".join(entries))

    def _value(self, term: Term) -> str:
        text = self._atom(term, None)
        return laid_out(spell(term, self._atom, self.language.calls)) if text is None else text

    def _atom(self, term: Term, caller: Call | None) -> str | None:
        if isinstance(term, Const):
            return self.answer(term.value)
        if isinstance(term, Var):
            return self.variables[term.name]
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


def _check_name(name: str, taken: frozenset[str], language: Language) -> None:
    if not name.isascii() or not name.isidentifier():
        raise RulegenError(f"{option('name')} must be letters, digits and _, not {name!r}.")
    if name in taken:
        raise RulegenError(f"{name!r} is taken in {language.title}. Give another {option('name')}.")
