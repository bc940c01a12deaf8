"""Work terms out with NumPy, for many rows at once. What the terms mean is `lower`'s business."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.errors import unknown
from rulegen.execute.memory.routing import Rows, leaf_ranks_by_tree
from rulegen.execute.memory.shap import contributions_of
from rulegen.execute.memory.summing import scorer_of
from rulegen.execute.memory.tree_program import program_of, stumps_of
from rulegen.ir.expr import LARGEST_EXPONENT, Call, Const, Term, Var
from rulegen.ir.model import Model
from rulegen.lower.terms import (
    Contribution,
    Lookup,
    Sum,
    Test,
    may_be_none,
    results_of,
    type_of,
    variables,
    walk,
)

Array = NDArray[Any]
Codes = NDArray[np.intp]

# On a few rows, NumPy takes twice as long with a Python float as with an array of one.
_LEAST_EXPONENT, _LARGEST_EXPONENT = np.array(-LARGEST_EXPONENT), np.array(LARGEST_EXPONENT)


class Coded(NamedTuple):
    """Row i has `values[codes[i]]`, which may be None."""

    values: Array
    codes: Codes


# A term's value for each row.
Values = Array | Coded


def to_numpy(values: Values) -> Array:
    """Numbers and booleans in their own dtype; text, or anything with a gap, as objects."""
    if not isinstance(values, Coded):
        return values
    found = values.values.take(values.codes, mode="wrap")
    if found.dtype != object or str in map(type, values.values):
        return found
    return typed_array(found.tolist())  # Perhaps no row fell in a gap.


def to_numbers(values: Values) -> Array:
    """As `to_numpy`, with NaN in a gap."""
    if not isinstance(values, Coded):
        return values
    table = values.values.astype(float) if values.values.dtype == object else values.values
    return table.take(values.codes, mode="wrap")


def count_gaps(values: Values) -> int:
    if not isinstance(values, Coded) or values.values.dtype != object:
        return 0
    return int(pd.isna(values.values)[values.codes].sum())


def typed_array(values: Sequence[Any]) -> Array:
    types = {*map(type, values)}
    if types == {float}:
        return np.fromiter(values, float, len(values))
    return np.array(values, None if types.isdisjoint({str, type(None)}) else object)


def _exp(x: Array) -> Any:
    return np.exp(np.minimum(np.maximum(x, _LEAST_EXPONENT), _LARGEST_EXPONENT))


def _divide(x: Array, y: Array) -> Any:
    # Every arm of a choice is worked out, even where it is not taken.
    with np.errstate(divide="ignore", invalid="ignore"):
        return x / y


def _first_true(*tests: Array) -> Any:
    chosen = 1 - tests[-1].astype(np.intp)
    for test in tests[-2::-1]:
        chosen = np.where(test, 0, chosen + 1)
    return chosen


def _first_greatest(*merits: Any) -> Any:
    return np.argmax(np.broadcast_arrays(*merits), axis=0)


def _first_equal(subject: Array, *keys: Any) -> Any:
    """Past the last if none is. Constants may be many, so they are looked up all at once."""
    constants = {key: at for at, key in reversed([*enumerate(keys)]) if np.isscalar(key)}
    positions = np.array([*constants.values(), len(keys)], np.intp)
    chosen = positions[pd.Index([*constants], float).get_indexer(pd.Index(subject))]
    for at, key in enumerate(keys):
        if not np.isscalar(key):
            chosen = np.where(subject == key, np.minimum(chosen, at), chosen)
    return chosen


# These mean what `expr.FUNCTIONS` says. A missing number is NaN.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "divide": _divide,
    "negate": operator.neg,
    "abs": abs,
    "sum": lambda *terms: reduce(operator.add, terms),
    "exp": _exp,
    "log": np.log,
    "greatest": lambda *terms: reduce(np.maximum, terms),
    "least": lambda *terms: reduce(np.minimum, terms),
    "interpolate": lambda x, *knots: np.interp(x, knots[::2], knots[1::2]),
    "is_null": np.isnan,
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# For a call that chooses: the arguments that decide, and the position of the result that they pick.
_CHOICES: dict[str, tuple[Callable[[Sequence[Term]], Sequence[Term]], Callable[..., Any]]] = {
    "case": (lambda arguments: arguments[:-1:2], _first_true),
    "best": (lambda arguments: arguments[::2], _first_greatest),
    "switch": (lambda arguments: (arguments[0], *arguments[1:-1:2]), _first_equal),
}


def _pick(chosen: Codes, *results: Any) -> Array:
    found = results[-1]
    for position, result in enumerate(results[:-1]):
        found = np.where(chosen == position, result, found)
    return np.asarray(found)


def _pick_coded(chosen: Codes, *results: Any) -> Coded:
    parts = [x if isinstance(x, Coded) else (np.array([x], object), 0) for x in results]
    starts = np.cumsum([0, *(len(values) for values, _ in parts)])
    codes = _pick(chosen, *(start + codes for start, (_, codes) in zip(starts, parts)))
    return Coded(np.concatenate([values for values, _ in parts], dtype=object), codes)


class _Leaves:
    """A `Lookup`'s value at each leaf."""

    def __init__(self, lookup: Lookup) -> None:
        self.lookup, self.tree = lookup, lookup.model.trees[lookup.tree]

    @cached_property
    def every_value(self) -> Array:
        if self.lookup.table is not None:
            return np.ascontiguousarray(self.lookup.table)
        if self.lookup.values is None:
            return typed_array(self.tree.leaf_answers)
        return typed_array([*map(self.lookup.values, self.tree.leaves)])

    def at(self, ranks: Codes) -> Coded:
        """Text can be slow to write, so for a few rows only their own is asked for."""
        values = self.lookup.values
        if values and self.lookup.type == "text" and len(ranks) < 20 * len(self.tree.leaves):
            codes, reached = pd.factorize(ranks)
            texts = [values(self.tree.leaves[rank]) for rank in reached.tolist()]
            return Coded(np.array(texts, object), codes)
        return Coded(self.every_value, ranks)


def _ranks_in(model: Model, tree: int, by_tree: Codes) -> Codes:
    ranks: Codes = by_tree[tree] - program_of(model).first_leaves[tree] if tree else by_tree[0]
    return ranks


def _score(term: Sum, sums: Array) -> Array:
    line: Array = sums[term.score]
    return line.astype(np.int64) if term.type == "integer" else line


def _filled(values: Array, rows: Any) -> Coded:
    return Coded(values, np.zeros(len(rows), np.intp))


def input_of(variable: Var) -> object:
    """Variables with the same input are read from the same leaf, sum or test."""
    return (id(variable.model), variable.tree) if isinstance(variable, Lookup) else id(variable)


_ROWS, _THREADS = 0, 1


class Interpreter:
    """Terms as a list of steps, each of which fills a slot from earlier ones.

    With `given`, no rows are routed: `run` takes a line for each of those variables. For a `Lookup`
    that is its leaf's position in `tree.leaves`, and for a `Test` 0 if it holds.
    """

    def __init__(self, terms: Sequence[Term], given: Sequence[Var] = ()) -> None:
        self._slots: list[Any] = [None, None]
        self._steps: list[tuple[int, Callable[..., Any], tuple[int, ...]]] = []
        self._known: dict[object, int] = {}
        self._coded: set[int] = set()
        self._inputs = {
            input_of(variable): self._step(operator.itemgetter(at), _ROWS)
            for at, variable in enumerate(given)
        }
        self._tests = variables(terms, Test)
        for term in walk(terms):
            slot = self._call(term) if isinstance(term, Call) else self._variable(term)
            self._known[id(term)] = slot
        self._results = [*map(self._column, terms)]
        # A slot is emptied after its last use, since each may hold a number for every row.
        last = {slot: step for step, _, slots in self._steps for slot in slots}
        self._spent: dict[int, list[int]] = {step: [] for step, _, _ in self._steps}
        for slot in last.keys() - {*self._results}:
            self._spent[last[slot]].append(slot)

    def run(self, rows: Rows | Sequence[Array], threads: int = 1) -> list[Values]:
        slots = self._slots.copy()
        slots[_ROWS], slots[_THREADS] = rows, threads
        read, spent = slots.__getitem__, self._spent
        for step, function, arguments in self._steps:
            slots[step] = function(*map(read, arguments))
            for slot in spent[step]:
                slots[slot] = None
        return [*map(read, self._results)]

    def _constant(self, value: object) -> int:
        self._slots.append(value)
        return len(self._slots) - 1

    def _step(self, function: Callable[..., Any], *arguments: int, coded: bool = False) -> int:
        self._steps.append((slot := self._constant(None), function, arguments))
        if coded:
            self._coded.add(slot)
        return slot

    def _shared(self, key: object, function: Callable[..., Any], *arguments: int) -> int:
        if key not in self._known:
            self._known[key] = self._step(function, *arguments)
        return self._known[key]

    def _slot(self, term: Term) -> int:
        return self._constant(_literal(term)) if _is_literal(term) else self._known[id(term)]

    def _number(self, term: Term) -> int:
        slot = self._slot(term)
        return self._step(to_numbers, slot) if slot in self._coded else slot

    def _column(self, term: Term) -> int:
        if _is_literal(term):
            return self._step(partial(_filled, typed_array([_literal(term)])), _ROWS)
        return self._known[id(term)]

    def _variable(self, term: Term) -> int:
        given = self._inputs.get(input_of(term)) if isinstance(term, Var) else None
        if isinstance(term, Lookup):
            ranks = given or self._ranks(term.model, term.tree)
            return self._step(_Leaves(term).at, ranks, coded=True)
        if isinstance(term, Sum):
            if given:
                return given
            sums = self._shared(
                ("sums", id(term.model)), scorer_of(term.model).sums, _ROWS, _THREADS
            )
            return self._step(partial(_score, term), sums)
        if isinstance(term, Contribution):
            key, share_out = ("shap", id(term.model)), partial(contributions_of, term.model)
            line = operator.itemgetter(term.score * len(term.model.features) + term.feature)
            return self._step(line, self._shared(key, share_out, _ROWS, _THREADS))
        if isinstance(term, Test):
            stumps, tree = self._stumps[id(term)]
            return self._step(np.equal, given or self._ranks(stumps, tree), self._constant(0))
        raise unknown("variable", type(term).__name__, ["Lookup", "Sum", "Contribution", "Test"])

    def _ranks(self, model: Model, tree: int) -> int:
        route = partial(leaf_ranks_by_tree, model)
        by_tree = self._shared(("ranks", id(model)), route, _ROWS, _THREADS)
        return self._shared((id(model), tree), partial(_ranks_in, model, tree), by_tree)

    @cached_property
    def _stumps(self) -> Mapping[int, tuple[Model, int]]:
        """Each test as a tree. Those on one model's features are routed together."""
        found: dict[int, tuple[Model, int]] = {}
        for model in {id(test.model): test.model for test in self._tests}.values():
            own = [test for test in self._tests if test.model is model]
            stumps = stumps_of(model, [test.condition for test in own])
            found |= {id(test): (stumps, tree) for tree, test in enumerate(own)}
        return found

    def _call(self, term: Call) -> int:
        if term.function in _FUNCTIONS:
            arguments = (
                self._constant(np.array(x)) if type(x) is float else self._number(x)
                for x in term.arguments
            )
            return self._step(_FUNCTIONS[term.function], *arguments)
        if term.function not in _CHOICES:
            raise unknown("function", term.function, [*_FUNCTIONS, *_CHOICES])
        (deciding, choose), results = _CHOICES[term.function], results_of(term)
        chosen = self._step(choose, *map(self._number, deciding(term.arguments)))
        if all(map(_is_literal, results)):
            table = typed_array([*map(_literal, results)])
            return self._step(partial(Coded, table), chosen, coded=True)
        if type_of(term) == "text" or may_be_none(term):
            return self._step(_pick_coded, chosen, *map(self._slot, results), coded=True)
        return self._step(_pick, chosen, *map(self._number, results))


def _is_literal(term: Term) -> bool:
    return isinstance(term, Const | float | int | str)


def _literal(term: Term) -> object:
    return term.value if isinstance(term, Const) else term
