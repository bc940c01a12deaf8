"""The columns that say why: a tree's rule, or a sum's reasons, by code or in words."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, count, zip_longest

from rulegen.ir.expr import Const, Term, Type, call, case, picked
from rulegen.ir.outputs import TREES_PER_GROUP
from rulegen.ir.overrides import overrides_in
from rulegen.ir.tree import Answer
from rulegen.lower.contributions import leading_columns, why_no_contributions
from rulegen.lower.formulas import Formulas
from rulegen.lower.terms import Lookup
from rulegen.rules.card import is_card
from rulegen.rules.flattening import describe_rule, own_conditions, rule_ids
from rulegen.rules.projection import LeafValues
from rulegen.rules.reasons import MOST_REASONS, Reason, Reasons, adverse

Columns = Iterator[tuple[str, Term]]
# A reason's value when it is at one leaf of its only tree, and otherwise as a term.
Pick = Callable[[Reason, int | None], Term]


def explanation(formulas: Formulas, adverse_only: bool) -> Columns:
    """The columns of `--explain`. A sum's reasons are for the row's own label, or adverse ones."""
    model = formulas.model
    if not model.is_additive:
        return _rule(formulas)
    if adverse_only or is_card(model) or why_no_contributions(model):
        return _named(formulas, _lines(formulas, adverse_only))
    return _named(formulas, leading_columns(formulas, MOST_REASONS))


def _rule(formulas: Formulas) -> Columns:
    model = formulas.model
    ids, own = rule_ids(model), own_conditions(model)

    @cache
    def condition(leaf: int) -> str | None:
        return describe_rule(model, leaf, own[leaf], True) if leaf in ids else None

    yield "rule", formulas.lookup("rule", "text", ids.get)
    yield "condition", formulas.lookup("condition", "text", condition)


def reason_codes(formulas: Formulas) -> Columns:
    """An override is its row's only reason, and none if it gives the row a better class."""
    model, label = formulas.model, adverse(formulas.model)
    better = {*model.classes} - {*model.classes[label : label + 1]}
    forced = [None if x.answer in better else x.reason or "Override" for x in overrides_in(model)]
    codes = _Ranking(Reasons(model), [label], None).pick(lambda x, _: Const(x.code), None)
    for place, code in enumerate(codes):
        yield f"reason_{place + 1}", _overridden(formulas, forced * (place == 0), None, code)


def _lines(formulas: Formulas, adverse_only: bool) -> Iterable[tuple[Term, Term]]:
    """Each reason's line in words, and its points."""
    model = formulas.model
    reasons = Reasons(model)
    if adverse_only or not model.classes:
        ranking = _Ranking(reasons, [adverse(model)], None)
    else:
        own = formulas.relabelled(model.classes.index)
        ranking = _Ranking(reasons, range(len(model.classes)), own)

    def lost(reason: Reason, tree: int) -> Term:
        return ranking.lookup("lost", "float", tree, reason.lost[tree].get)

    def points(reason: Reason, leaf: int | None) -> Term:
        if leaf is not None:
            return Const(next(iter(reason.lost.values()))[leaf])
        return call("sum", *(lost(reason, tree) for tree in reason.lost))

    @cache
    def lines(tree: int) -> Term:
        return ranking.lookup("line", "text", tree, lambda leaf: reasons.line(tree, leaf))

    def line(reason: Reason, leaf: int | None) -> Term:
        """Of a column's lines in several tables, the one that loses most."""
        if leaf is not None:
            return Const(reasons.line(next(iter(reason.lost)), leaf))
        return call("best", *chain.from_iterable((lost(reason, x), lines(x)) for x in reason.lost))

    most = MOST_REASONS if adverse_only else len(model.all_trees)
    return [*zip(ranking.pick(line, None), ranking.pick(points, 0.0))][:most]


def _named(formulas: Formulas, reasons: Iterable[tuple[Term, Term]]) -> Columns:
    overrides = overrides_in(formulas.model)
    forced = [f"Override: {x.reason}" if x.reason else "Override" for x in overrides]
    for place, (text, amount) in enumerate(reasons):
        yield f"reason_{place + 1}", _overridden(formulas, forced * (place == 0), None, text)
        yield f"reason_{place + 1}_points", _overridden(formulas, [], 0.0, amount)


def _overridden(
    formulas: Formulas, given: Sequence[Answer | None], rest: Answer | None, term: Term
) -> Term:
    """Each override gives its own of `given`, or else `rest`."""
    results = given or [rest] * len(formulas.overrides)
    return case([(test, Const(x)) for (test, _), x in zip(formulas.overrides, results)], term)


class _Ranking:
    """Each reason has a key: the points that it loses, and then digits that tell it from the rest.

    Keys are whole numbers, so every engine ranks them alike. `label` is the row's among `labels`.
    """

    def __init__(self, reasons: Reasons, labels: Sequence[int], label: Term | None) -> None:
        self.model = reasons.model
        by_label = [reasons.towards(each) for each in labels]
        every = [*chain.from_iterable(by_label)]
        tables = [lost for reason in every for lost in reason.lost.values()]
        self._unit = 10 ** len(str(sum(map(len, tables))))
        largest = max(
            (sum(max(x.values()) for x in each.lost.values()) for each in every), default=1
        )
        is_whole = all(points % 1 == 0 for lost in tables for points in lost.values())
        self._type: Type = "integer" if is_whole and largest < 2**31 / self._unit - 1 else "float"
        self._step = 1 if self._type == "integer" else largest * self._unit / 10**14
        self._serials = count(self._unit - 1, -1)
        # A key, with the reason that has it, and the leaf if the key is a constant.
        self._arms: list[tuple[Term, Reason, int | None]] = []
        keys = [[*map(self._key, own)] for own in by_label]
        nothing = Const(self._number(0))
        merged = [
            picked(label, column) if label else column[0]
            for column in zip_longest(*keys, fillvalue=nothing)
        ]
        # A reason that loses nothing has a key below one unit, and is raised to one that none has.
        self._ranked = [call("greatest", x, self._number(self._unit)) for x in _greatest(merged)]

    def lookup(self, name: str, type: Type, tree: int, values: LeafValues) -> Term:
        return Lookup(name, type, model=self.model, tree=tree, values=values)

    def pick(self, result: Pick, nothing: Answer | None) -> list[Term]:
        """The result of the row's first reason, of its second, and so on."""
        arms = [x for key, reason, leaf in self._arms for x in (key, result(reason, leaf))]
        found: list[Term] = [call("switch", x, *arms, Const(nothing)) for x in self._ranked]
        return found + [Const(nothing)] * (MOST_REASONS - len(found))

    def _number(self, whole: int) -> float:
        return whole if self._type == "integer" else float(whole)

    def _key(self, reason: Reason) -> Term:
        parts = []
        for tree, lost in reason.lost.items():
            keys = {x: self._number(round(lost[x] / self._step) * self._unit) for x in lost}
            if len(reason.lost) == 1:
                for leaf in filter(keys.get, keys):
                    keys[leaf] += next(self._serials)
                    self._arms.append((Const(keys[leaf]), reason, leaf))
            parts.append(self.lookup("lost", self._type, tree, keys.get))
        if not parts[1:]:
            return parts[0]
        groups = (parts[at : at + TREES_PER_GROUP] for at in range(0, len(parts), TREES_PER_GROUP))
        key = call("sum", *(call("sum", *x) for x in groups), self._number(next(self._serials)))
        self._arms.append((key, reason, None))
        return key


def _greatest(keys: Sequence[Term]) -> list[Term]:
    """The greatest key, the second and so on, by merging halves.

    Where SQL cannot name a value, each of 16 keys is then written 15 times for the fourth reason.
    Taking out the greatest three times over would write it 30,000 times.
    """
    if len(keys) < 2:
        return [*keys]
    left, right = _greatest(keys[: len(keys) // 2]), _greatest(keys[len(keys) // 2 :])
    merged: list[Term] = []
    for place in range(min(len(left) + len(right), MOST_REASONS)):
        ways = [*left[place : place + 1], *right[place : place + 1]]
        both = (at for at in range(len(left)) if 0 <= place - 1 - at < len(right))
        ways += [call("least", left[at], right[place - 1 - at]) for at in both]
        merged.append(call("greatest", *ways) if ways[1:] else ways[0])
    return merged
