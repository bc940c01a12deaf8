"""The variables that stand for a model's trees in an expression, and the type of any term."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from rulegen.errors import RulegenError, option
from rulegen.ir.conditions import Condition, In, map_tests
from rulegen.ir.expr import Call, Const, Term, Type, Var
from rulegen.ir.model import Model
from rulegen.ir.raw_values import preimage, raw_model
from rulegen.ir.tree import Answer
from rulegen.passes.manager import optimized
from rulegen.rules.projection import LeafValues, member

Kind = TypeVar("Kind", bound=Var)

_TYPES: dict[type, Type] = {float: "float", int: "integer", str: "text", bool: "boolean"}
_GIVE_FLOATS = frozenset({"divide", "exp", "log", "interpolate"})
COMPARISONS = frozenset({"=", "<", "<=", ">", ">="})


class Lookup(Var, frozen=True, eq=False, kw_only=True):
    """What the row's leaf holds, in one of `model.trees`. Without `values`, that is its answer.

    `has_gaps` says that the value may be None, and `merges` that leaves which differ in the model
    may agree in it. `table` has the `values` of all the leaves, if those are at hand.
    """

    model: Model
    tree: int = 0
    values: LeafValues | None = None
    has_gaps: bool = False
    merges: bool = False
    table: Any = None

    def value(self, leaf: int) -> Answer | None:
        return self.values(leaf) if self.values else self.model.trees[self.tree].nodes[leaf].answer

    def as_model(self, optimize: bool = False) -> Model:
        """The tree alone, with these values for answers."""
        if not self.values:
            return self.model.replace(overrides=None) if self.model.overrides else self.model
        model = member(self.model, self.tree, self.values)
        has_policy = any(node.override is not None for node in model.tree.leaf_nodes)
        return optimized(model) if optimize and self.merges and not has_policy else model


class Sum(Var, frozen=True, eq=False, kw_only=True):
    """One of an additive model's scores, added up in the order that `tree_groups` gives."""

    model: Model
    score: int

    def amount(self, number: float) -> int | float:
        """Whole points are integers, which every target adds exactly."""
        return int(number) if self.type == "integer" else float(number)

    def addend(self, tree: int) -> Lookup:
        """What one tree adds."""
        nodes = self.model.trees[tree].nodes

        def added(leaf: int) -> float:
            return self.amount((nodes[leaf].scores or ())[self.score])

        return Lookup("points", self.type, model=self.model, tree=tree, values=added)


class Contribution(Var, frozen=True, eq=False, kw_only=True):
    """The SHAP value, in one score, of the feature at this position. No target prints it."""

    model: Model
    score: int
    feature: int


class Test(Var, frozen=True, eq=False, kw_only=True):
    """Whether the row meets an override's condition, which is over the features of `model`."""

    model: Model
    condition: Condition
    reason: str

    @property
    def raw_condition(self) -> Condition:
        """The same test, of cells that have not been cleaned."""
        schema = self.model.schema
        return map_tests(
            self.condition, lambda x: In(x.feature, preimage(schema[x.feature], x.values))
        )


def type_of_answer(answer: Answer | None) -> Type:
    return "text" if answer is None else _TYPES[type(answer)]


def type_of(term: Term) -> Type:
    if isinstance(term, Var):
        return term.type
    if not isinstance(term, Call):
        assert isinstance(term, Const | str | float | int)
        return type_of_answer(term.value if isinstance(term, Const) else term)
    if term.function in COMPARISONS:
        return "boolean"
    if term.function in _GIVE_FLOATS:
        return "float"
    if results := results_of(term):
        first = type_of(next((x for x in results if x != Const(None)), results[0]))
        return "float" if first == "integer" and "float" in map(type_of, results) else first
    return "float" if any(type_of(x) == "float" for x in term.arguments) else "integer"


def results_of(term: Call) -> tuple[Term, ...]:
    """What a call that chooses may give. Any other call has none."""
    arguments = term.arguments
    if term.function in ("case", "switch"):
        return (*arguments[1 + (term.function == "switch") :: 2], arguments[-1])
    return arguments[1::2] if term.function == "best" else ()


def may_be_none(term: Term) -> bool:
    if isinstance(term, Call):
        return any(map(may_be_none, results_of(term)))
    return term.has_gaps if isinstance(term, Lookup) else term == Const(None)


def walk(terms: Iterable[Term]) -> Iterator[Term]:
    """Each call and variable once, after its arguments."""
    seen: set[int] = set()

    def visit(term: Term) -> Iterator[Term]:
        if isinstance(term, Call | Var) and id(term) not in seen:
            seen.add(id(term))
            for argument in term.arguments if isinstance(term, Call) else ():
                yield from visit(argument)
            yield term

    for term in terms:
        yield from visit(term)


def functions_in(terms: Iterable[Term]) -> set[str]:
    return {term.function for term in walk(terms) if isinstance(term, Call)}


def variables(terms: Iterable[Term], kind: type[Kind]) -> list[Kind]:
    return [term for term in walk(terms) if isinstance(term, kind)]


def models_in(terms: Iterable[Term]) -> list[Model]:
    """Those whose trees or conditions the terms read."""
    found = (x.model for x in walk(terms) if isinstance(x, Lookup | Sum | Contribution | Test))
    return [*{id(model): model for model in found}.values()]


def tested_by(terms: Iterable[Term], model: Model) -> Model:
    """The model, with every tree that the terms read in place of its own, and on raw cells."""
    if variables(terms := [*terms], Contribution):
        raise RulegenError(
            f"Contributions, on which {option('explain', True)} of a large ensemble rests too, are "
            f"worked out only by predict, from a file or a frame. {option('output', 'reasons')} "
            "runs anywhere."
        )
    trees = [tree for each in models_in(terms) for tree in raw_model(each).trees]
    return raw_model(model).replace(trees=tuple(trees), overrides=None)
