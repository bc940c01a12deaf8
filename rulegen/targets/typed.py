"""What the printer of statements adds for a typed language: records, conversions and limits."""

from collections.abc import Sequence
from functools import cached_property

from rulegen.errors import RulegenError, command
from rulegen.ir.expr import Const, Term, Type, Var
from rulegen.ir.model import Model
from rulegen.ir.tree import Answer
from rulegen.lower.functions import count_terms, returns
from rulegen.lower.plan import Plan
from rulegen.lower.program import If, Let, statements_in
from rulegen.options import EmitOptions
from rulegen.syntax.header import header_lines, inert
from rulegen.targets.arithmetic import spelt_out
from rulegen.targets.emit_options import recorded
from rulegen.targets.fields import SPACES, Fields
from rulegen.targets.language import Language, Maybe
from rulegen.targets.signature import Signature
from rulegen.targets.statement_printer import FUNCTIONS_A_GROUP, StatementPrinter
from rulegen.targets.templates import render


def emit_typed(
    plan: Plan, language: Language, options: EmitOptions, template: str, **more: object
) -> str:
    """The function is named by the last part of the `name` option."""
    name = options["name"].rpartition(".")[2]
    printer = TypedPrinter(plan, language, options | {"name": name})
    settings = recorded(options, "output", "name", "rename") | printer.signature._asdict()
    header = header_lines(plan.model, settings)
    return render(template, options["templates"], header=header, **printer.context(), **more)


def typed_keys(plan: Plan) -> list[Answer]:
    """A result of several values has a field for each column."""
    return [column.name for column in plan.columns if plan.keys]


class TypedPrinter(StatementPrinter):
    cells: Fields

    def __init__(self, plan: Plan, language: Language, options: EmitOptions) -> None:
        assert language.typing
        self.typing, literal, pattern = language.typing, language.literal, "{}"
        if abs(largest := plan.largest_label) >= 2**63:
            raise RulegenError(
                f"The label {largest} does not fit the 64 bits of a whole number in "
                f"{language.title}. Give the labels as text."
            )
        if abs(largest) >= 2**31:
            wide, pattern = self.typing.wide_integer
            # Go would give a variable the default type of its literal.
            types = {**language.types, "integer": wide}
            language = language._replace(types=types, let=language.let_optional)

        def answer(value: Answer | None) -> str:
            return pattern.format(literal(value)) if type(value) is int else literal(value)

        self._optional_types = set[Type]()
        types_given = {x.name: x.type + "?" * x.may_be_none for x in plan.columns}
        self._returns = types_given if plan.keys else types_given[plan.columns[0].name]
        self.results = Signature({}, self._returns).results(language)
        super().__init__(plan, language, options, answer)
        self.signature = Signature(self.cells.row, self._returns)
        self._check_size()

    def _keys(self) -> list[str]:
        return [field.name for field in self.results if self.plan.keys]

    def _cells(self, model: Model, options: EmitOptions) -> Fields:
        return Fields(model, self.language, options)

    def _check_size(self) -> None:
        for block in self.functions if self.typing.most_terms else ():
            for statement in statements_in(block):
                pieces = statement.arms if isinstance(statement, If) else [statement]
                if (count := max(map(count_terms, pieces))) > (self.typing.most_terms or 0):
                    raise RulegenError(
                        f"One statement would hold {count:,} values or comparisons, and a "
                        f"{self.language.title} method has room for {self.typing.most_terms:,}. "
                        f"Ask for another output, or shrink the model with: {command('prune')}"
                    )

    @cached_property
    def _shared(self) -> list[Let]:
        """The variables that are fields of the state."""
        return [*self.lets.values()] if self.functions[1:] else []

    def _variable(self, variable: Var) -> str:
        name = self.variables[variable.name]
        return self.typing.state.format(name) if self._shared else name

    def _arguments(self) -> str:
        return "row, state" if self._shared or self.tables else "row"

    def _maybe(self, type: Type, is_optional: bool, is_result: bool = False) -> Maybe:
        name = self.language.types[type]
        if not is_optional:
            return Maybe(name, "{}", "")
        # An optional variable could not be turned into a result in one expression.
        is_alone = is_result and not (self.keys or any(x.may_be_none for x in self.lets.values()))
        maybe = (self.typing.no_answer if is_alone else self.typing.optional)(type, name)
        self.cells.helpers.update(["no answer"] * is_alone)
        self._optional_types.add(type)
        return Maybe(*(part.replace("$", self.language.prefix) for part in maybe))

    def _as(self, term: Term, type: Type, maybe: Maybe) -> str:
        if term == Const(None):
            return maybe.none
        text = super()._value(spelt_out(term, self.language.calls, type))
        is_optional = isinstance(term, Var) and self.lets[term.name].may_be_none
        return text if is_optional else maybe.some.format(text)

    def _value(self, term: Term) -> str:
        return super()._value(spelt_out(term, self.language.calls))

    def _type_of(self, let: Let) -> Maybe:
        return self._maybe(let.variable.type, let.may_be_none)

    def _assignment(self, variable: Var, value: Term) -> str:
        text = self._as(value, variable.type, self._type_of(self.lets[variable.name]))
        return f"{self._variable(variable)} = {text}"

    def _let(self, let: Let) -> str:
        if self._shared:
            return self._assignment(let.variable, let.value)
        maybe, language = self._type_of(let), self.language
        value = self._as(let.value, let.variable.type, maybe)
        pattern = language.let_optional if let.may_be_none else language.let
        return pattern.format(name=self._variable(let.variable), type=maybe.type, value=value)

    @cached_property
    def _result_types(self) -> list[Maybe]:
        return [self._maybe(x.type, x.is_optional, True) for x in self.results]

    def _result(self, values: Sequence[Term]) -> str:
        texts = [*map(self._as, values, (x.type for x in self.results), self._result_types)]
        if not self.keys:
            return texts[0]
        return self.language.mapping.format(
            ", ".join(map(self.language.entry.format, self.keys, texts))
        )

    def context(self) -> dict[str, object]:
        """Fields are triples of a name, a type, and the column."""
        language = self.language
        inputs = self.signature.inputs(language)
        types = [maybe.type for maybe in self._result_types]
        shared = [(self.variables[x.variable.name], self._type_of(x).type) for x in self._shared]
        return super().context() | {
            "row": [(x.name, self.typing.columns[x.kind], x.column) for x in inputs],
            "kinds": {x.kind for x in inputs},
            "result": [(x.name, own, x.column) for x, own in zip(self.results, types) if self.keys],
            "returns": None if self.keys else types[0],
            "has_gaps": any(x.is_optional for x in self.results),
            "optional_types": self._optional_types,
            "spaces": SPACES,
            "state": shared,
            "has_state": self._arguments() != "row",
            "bodies": ["\n".join(lines) for lines in self.bodies],
            "returning": [*map(returns, self.functions)],
            "functions_a_group": FUNCTIONS_A_GROUP,
            "casings": self.cells.casings(),
            "types": language.types,
            "literal": language.literal,
            "comment": language.comment,
            "naming": lambda name, column: _naming(name, column, language),
        }


def _naming(name: str, column: str, language: Language) -> str:
    """A comment that gives a field's column, unless its name does."""
    plain = (text.lower().replace("_", "").replace(" ", "") for text in (name, column))
    return "" if len({*plain}) == 1 else " " + language.comment(inert(f'"{column}"'))
