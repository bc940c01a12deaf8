"""Lower a plan to statements: early returns where one tree gives everything, and else variables."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from rulegen.ir.expr import Call, Const, Term, Type, Var, call, pairs
from rulegen.ir.model import Model
from rulegen.ir.outputs import tree_groups
from rulegen.ir.tree import scores_changed
from rulegen.lower.plan import Plan
from rulegen.lower.program import (
    AddTo,
    Arm,
    Assign,
    Block,
    If,
    Let,
    Meets,
    Paragraph,
    Return,
    Strike,
)
from rulegen.lower.rewrites import as_case, in_plain_arithmetic, mentions, name_for, rewritten
from rulegen.lower.steps import steps_of
from rulegen.lower.tables import Tables, suits_tables
from rulegen.lower.terms import Lookup, Sum, Test, may_be_none, type_of, variables

Tabulator = Callable[[Model], Tables]


def lower(
    plan: Plan, flat: bool = False, tabulate: Tabulator | None = None
) -> tuple[Block, Tables | None]:
    """The body of one function, which does not yet read its columns, and any tables that it needs.

    A language that gains from tables gives `tabulate`, which makes them to suit it.
    """
    terms = rewritten(in_plain_arithmetic(plan.terms), as_case)
    lowering = _Lowering(terms, flat, None if flat else tabulate)
    lowering.give(terms, [column.name for column in plan.columns])
    return lowering.body, lowering.tables


class _Lowering:
    """Each value is worked out at the top level, where it is first needed, and only then."""

    def __init__(self, terms: Sequence[Term], flat: bool, tabulate: Tabulator | None) -> None:
        self.body: Block = []
        self.tabulate = tabulate
        self.tables: Tables | None = None
        self.flat, self.mentions = flat, mentions(terms)
        self.sums = sorted(variables(terms, Sum), key=lambda each: each.score)
        self.lookups = defaultdict[tuple[int, int], list[Lookup]](list)
        for lookup in variables(terms, Lookup):
            self.lookups[_tree_of(lookup)].append(lookup)
        self.names, self.taken = dict[int, str](), Counter[str]()
        self.values: dict[int, Term] = {}

    def give(self, terms: Sequence[Term], names: Sequence[str]) -> None:
        self.names |= {id(term): name for term, name in zip(terms, names)}
        cases = [term for term in terms if isinstance(term, Call) and term.function == "case"]
        # Overrides are the same for every column that they touch, so they can return at once.
        early = [x for x in cases if isinstance(x.arguments[0], Test) or len(terms) == 1]
        if early:
            self._return_early(terms, early)
            self.give([x.arguments[-1] if _is_in(x, early) else x for x in terms], names)  # type: ignore[union-attr]
            return
        lookups = [term for term in terms if isinstance(term, Lookup)]
        if len(lookups) == len(terms) and len({*map(_tree_of, lookups)}) == 1:
            self.body += self._returning_tree(lookups)
        else:
            values = tuple(map(self.value, terms))
            self.body.append(Return(values))

    def _return_early(self, terms: Sequence[Term], cases: Sequence[Call]) -> None:
        for place in range(0, len(cases[0].arguments) - 1, 2):
            test = cases[0].arguments[place]
            results = (x.arguments[place + 1] if _is_in(x, cases) else x for x in terms)  # type: ignore[union-attr]
            reason = test.reason if isinstance(test, Test) else None
            arm = Arm(self._test(test), [Return(tuple(map(self.value, results)), reason)])
            self.body.append(If([arm]))

    def _test(self, test: Term) -> Meets | Term:
        return Meets(test.raw_condition) if isinstance(test, Test) else self.value(test)

    def value(self, term: Term) -> Term:
        """The term over variables, once the statements that set them have been added."""
        if not isinstance(term, Call | Var):
            return term
        if id(term) in self.values:
            return self.values[id(term)]
        if isinstance(term, Sum):
            if self.tabulate and suits_tables(term.model):
                self._add_from(self.tabulate(term.model), term.model)
            else:
                self._add_up(term.model)
        elif isinstance(term, Lookup):
            self._look_up(self.lookups[_tree_of(term)])
        elif isinstance(term, Call) and term.function == "case":
            self._choose(term)
        elif isinstance(term, Call):
            inline = call(term.function, *map(self.value, term.arguments))
            if self.mentions[id(term)] < 2:
                return inline
            self._let(term, inline)
        return self.values[id(term)]

    def _new(self, name: str, type: Type) -> Var:
        self.taken[name] += 1
        return Var(name if self.taken[name] == 1 else f"{name} {self.taken[name]}", type)

    def _let(self, term: Term, first: Term, name: str = "") -> Var:
        name = name or self.names.get(id(term)) or name_for(term)
        variable = self.values[id(term)] = self._new(name, type_of(term))
        self.body.append(Let(variable, first, may_be_none(term)))
        return variable

    def _choose(self, term: Call) -> None:
        arms = [(self._test(test), self.value(result)) for test, result in pairs(term.arguments)]
        variable = self._let(term, self.value(term.arguments[-1]))
        self.body.append(If([Arm(test, [Assign(variable, result)]) for test, result in arms]))

    def _look_up(self, lookups: Sequence[Lookup]) -> None:
        """All that is wanted of one tree, in one pass through it."""
        model, number = lookups[0].model, lookups[0].tree
        self.body.append(Paragraph())
        # A variable starts with the last leaf's value, so that it has its type.
        last = model.trees[number].leaves[-1]
        found = [(self._let(x, Const(x.value(last))), x) for x in lookups]

        def assignments(leaf: int) -> Block:
            return [Assign(variable, Const(lookup.value(leaf))) for variable, lookup in found]

        self.body += [*self._branches(model, number, assignments), Paragraph()]

    def _add_from(self, tables: Tables, model: Model) -> None:
        """`add_trees` adds a range of the tables' addends to a number, in order."""
        self.tables, several = tables, len(model.base_score) > 1
        self.body += [Paragraph(), *tables.binning, Strike(), Paragraph()]
        for each in self.sums:
            first, *others = (tables.addends(group, each.score) for group in tree_groups(model))
            start = call("add_trees", each.amount(model.base_score[each.score]), *first)
            total = self._let(each, start, f"score {each.score}" * several)
            self.body += [AddTo(total, call("add_trees", each.amount(0), *x)) for x in others]
        tables.values = [*map(self.sums[0].amount, tables.values or [0])]
        self.body.append(Paragraph())

    def _add_up(self, model: Model) -> None:
        """All the sums together, since one tree of a forest adds to each."""
        several = len(model.base_score) > 1
        self.body.append(Paragraph())
        totals = {
            x.score: self._let(x, x.amount(model.base_score[x.score]), f"score {x.score}" * several)
            for x in self.sums
        }
        amount, subtotals = self.sums[0].amount, dict[int, Var]()

        def additions(into: dict[int, Var], number: int) -> Callable[[int], Block]:
            nodes = model.trees[number].nodes

            def at_leaf(leaf: int) -> Block:
                scores = nodes[leaf].scores or ()
                return [
                    AddTo(x, amount(scores[at]))
                    for at, x in into.items()
                    if scores[at] or not several
                ]

            return at_leaf

        for place, group in enumerate(tree_groups(model)):
            # Whole numbers add up to the same in any order.
            if apart := place > 0 and self.sums[0].type == "float":
                self.body.append(Paragraph())
                if subtotals:
                    self.body += [Assign(subtotal, 0.0) for subtotal in subtotals.values()]
                else:
                    subtotals = {
                        at: self._new(f"subtotal {at}" if several else "subtotal", "float")
                        for at in totals
                    }
                    self.body += [Let(subtotal, 0.0) for subtotal in subtotals.values()]
            for number in group:
                if not several or totals.keys() & scores_changed(model.trees[number]):
                    at_leaf = additions(subtotals if apart else totals, number)
                    self.body += [Paragraph(), *self._branches(model, number, at_leaf)]
            if apart:
                self.body += [Paragraph(), *map(AddTo, totals.values(), subtotals.values())]
        self.body.append(Paragraph())

    def _branches(self, model: Model, number: int, at_leaf: Callable[[int], Block]) -> Block:
        """A tree as if, else if and else."""
        blocks: list[Block] = [[]]
        for _, condition, leaf, present in steps_of(model, number, self.flat):
            block, body = blocks[-1], [] if leaf is None else at_leaf(leaf)
            chain = block[0] if block else None
            if condition is None:
                blocks.pop()
                if not isinstance(chain, If):
                    return body
                chain.arms.extend([Arm(None, body)] if body else ())
                continue
            if not isinstance(chain, If):
                block.append(chain := If([]))
            chain.arms.append(Arm(Meets(condition, present), body))
            if leaf is None:
                blocks.append(body)
        return block

    def _returning_tree(self, lookups: Sequence[Lookup]) -> Block:
        model, number = lookups[0].model, lookups[0].tree
        nodes = model.trees[number].nodes
        blocks: list[Block] = [[]]
        for _, condition, leaf, present in steps_of(model, number, self.flat):
            block, body = blocks[-1], Block()
            if leaf is not None:
                values, node = tuple([Const(x.value(leaf)) for x in lookups]), nodes[leaf]
                body.append(Return(values, node.override, node.stats.rows if node.stats else 0))
            if condition is None:
                blocks.pop().extend(body)
                continue
            block.append(If([Arm(Meets(condition, present), body)]))
            if leaf is None:
                blocks.append(body)
        return block


def _tree_of(lookup: Lookup) -> tuple[int, int]:
    return id(lookup.model), lookup.tree


def _is_in(term: Term, terms: Sequence[Term]) -> bool:
    return any(term is each for each in terms)
