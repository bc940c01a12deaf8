"""A plan's terms in SQL: trees are CASEs, and sums are CASEs joined by `+`."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from rulegen.ir.expr import Call, Const, Term, Type, Var, pairs
from rulegen.ir.model import Model
from rulegen.ir.outputs import TREES_PER_GROUP, tree_groups
from rulegen.ir.raw_values import raw_model
from rulegen.ir.tree import Node, Vector, scores_changed
from rulegen.lower.rewrites import in_plain_arithmetic, mentions, name_for
from rulegen.lower.terms import Lookup, Sum, Test, may_be_none, tested_by, type_of, variables, walk
from rulegen.options import EmitOptions
from rulegen.syntax import sql_literals
from rulegen.syntax.calls import spell
from rulegen.syntax.header import remark
from rulegen.syntax.indenting import Indented, Text, filled, joined, laid_out
from rulegen.targets.sql_answers import Answers
from rulegen.targets.sql_cases import (
    Arm,
    case_text,
    condition_lines,
    printer_for,
    tree_arms,
    type_guard,
)
from rulegen.targets.sql_conditions import SqlPrinter
from rulegen.targets.sql_limits import TooLarge

# Named values that may use those of earlier layers: each name, and its SQL.
Layer = dict[str, Text]

# Up to this many CASEs pick the label from the sums.
_LEVELS_AROUND_A_SUM = 3
# A subquery takes as much of a parser's stack as this many CASEs.
_LEVELS_OF_A_SUBQUERY = 2
# Each adds a level to the expression. SQLite and DuckDB allow 1,000, and Spark runs out of stack.
_MOST_GROUPS = 200
# With fewer leaves, a sum is quick to plan and to run, and people may read it.
_LONG_SUM = 500
# Up to this many, tests read the columns themselves, which is easiest on the eye.
_MOST_PLAIN_TESTS = 40
# Walking a tree of this many tests takes no longer than looking its leaf up.
_FEW_TESTS = 2
# Working a sum out this often is quicker than a subquery that names it.
_MOST_MENTIONS = 2
_MOST_REPEATED_BYTES = 2_000_000
# SQLite allows 127.
_MOST_ARGUMENTS = 100
_LIST_TYPES = {"integer": "int", "float": "float8"}


class SqlWriter:
    """Writes some terms of one model, either each on its own or over layers that they share."""

    def __init__(
        self, model: Model, terms: Sequence[Term], options: EmitOptions, prefix: str = "rulegen"
    ) -> None:
        self.model, self.terms, self.options = model, in_plain_arithmetic(terms), options
        self.tested, self.prefix = tested_by(terms, model), prefix
        self.printer = printer_for(self.tested, options)
        self.dialect = self.printer.dialect
        # The type of each value that has been named.
        self.types: dict[str, Type] = {}
        self._names: dict[int, str] = {}
        self._sums: dict[int, Text] = {}
        self._wanted = {total.score for total in variables(terms, Sum)}
        # The name and the CASE of each tree that has a name, if any may.
        self._trees: dict[object, tuple[str, Text]] | None = None
        # The trees whose columns' types the expression being written is sure to have checked.
        self._checked: set[int] = set()
        self._sums_prepare = False

    def expressions(self) -> list[Text]:
        """Each term as an expression that needs nothing around it but the row."""
        return [*map(self._standalone, self.terms)]

    def layered(self, stem: str) -> tuple[list[Layer], list[Text]]:
        """Layers that work out each sum and each repeated value once, and the terms over them.

        The first may prepare the columns, under names that start with the `stem`.
        """
        if self.tested.n_tests > _MOST_PLAIN_TESTS:
            self.printer, self._trees = printer_for(self.tested, self.options, stem), {}
        layers, texts = self._layered(self.terms)
        trees = dict((self._trees or {}).values())
        return [*filter(None, [self.printer.prepared, trees, *layers])], texts

    def joined(self) -> tuple[list[Layer], list[Text]]:
        """As `layered`, for a dialect whose layers are JSON.

        Reading a column from JSON costs more than preparing it saves. So each sum prepares its own
        in a subquery, if the dialect allows one.
        """
        self._sums_prepare = self.dialect.names_in_subquery
        return self._layered(self.terms, in_json=True)

    def _layered(
        self, terms: Sequence[Term], in_json: bool = False
    ) -> tuple[list[Layer], list[Text]]:
        counts, depths, taken = mentions(terms), dict[int, int](), Counter[str]()
        dialect, layers = self.dialect, list[Layer]()
        member = dialect.lateral_member if in_json else ""

        def can_be_named(term: Term) -> bool:
            if in_json:
                return type_of(term) in dialect.lateral_entries and not may_be_none(term)
            return type_of(term) != "boolean"  # In SQL Server a test is not a value.

        for call in (x for x in reversed([*walk(terms)]) if isinstance(x, Call)):
            if call.function == "best" and not dialect.label_of_greatest:
                counts.update(map(id, call.arguments[::2]))  # Each merit is written twice.
            if counts[id(call)] > 1 and not can_be_named(call):
                counts.update(map(id, call.arguments))
        for term in walk(terms):
            arguments = term.arguments if isinstance(term, Call) else ()
            depth = max((depths.get(id(each), 0) for each in arguments), default=0)
            if counts[id(term)] > 1 and can_be_named(term):
                while member and layers[depth:] and 2 * len(layers[depth]) >= _MOST_ARGUMENTS:
                    depth += 1
                layers += [{}] * (depth == len(layers))
                name = f"{self.prefix}_{name_for(term)}_{taken[name_for(term)]}"
                layers[depth][name], self.types[name] = self._text(term), type_of(term)
                depth += 1
                self._names[id(term)] = member.format(alias=f"rulegen_{depth}", name=name) or name
                taken[name_for(term)] += 1
            depths[id(term)] = depth
        texts = [*map(self._text, terms)]
        self._names.clear()
        return layers, texts

    def _standalone(self, term: Term) -> Text:
        counts, self._checked = mentions([term], inlined=True), set()
        costly = [x for x in walk([term]) if isinstance(x, Sum | Lookup)]
        most = max((counts[id(each)] for each in costly), default=0)
        if most <= _MOST_MENTIONS:
            return self._text(term)
        if self.dialect.names_in_subquery:
            layers, [text] = self._layered([term])
            return self._subquery(layers, text)
        size = sum(counts[id(each)] * len(laid_out(self._text(each))) for each in costly)
        if size > _MOST_REPEATED_BYTES:
            raise TooLarge(
                f"One expression would repeat this model's trees {most:,} times, in over "
                f"{_MOST_REPEATED_BYTES:,} bytes of SQL.",
                self.model,
                _MOST_REPEATED_BYTES / size,
            )
        return self._text(term)

    def _subquery(self, layers: Sequence[Layer], text: Text) -> Text:
        """A chain of WITH, since SQLite cannot parse many nested subqueries."""
        steps: list[Text] = []
        for number, layer in enumerate(layers):
            *others, last = ([value, f" AS {name}"] for name, value in layer.items())
            named = Indented([*([each, ","] for each in others), last])
            select: Text = [" *,", named, f"FROM rulegen_{number - 1}"] if number else named
            fence = self.dialect.fence if number else self.dialect.fence.lstrip()
            steps.append([f"rulegen_{number} AS (SELECT", select, fence, ")"])
        return ["(WITH ", joined(", ", steps), " SELECT ", text, f" FROM rulegen_{len(steps) - 1})"]

    def _text(self, term: Term) -> Text:
        return spell(term, self._atom, self._patterns)

    @cached_property
    def _patterns(self) -> dict[str, str]:
        return {
            "is_null": "({}) IS NULL",
            "exp": "EXP({})",
            "log": f"{self.dialect.natural_log}({{}})",
        }

    def _atom(self, term: Term, caller: Call | None) -> Text | None:
        if id(term) in self._names:
            return self._names[id(term)]
        if isinstance(term, Sum):
            is_long = term.model.n_leaves >= _LONG_SUM
            is_long &= not any(feature.opaque for feature in self.tested.used_features)
            return filled(self.dialect.long_sum if is_long else "{}", self._sum(term))
        if isinstance(term, Lookup) or (isinstance(term, Call) and term.function == "case"):
            return case_text(self._arms(term, outer=_LEVELS_AROUND_A_SUM if caller else 0))
        if isinstance(term, Call):
            return self._call(term)
        if type(term) is Var:
            return term.name
        assert isinstance(term, Const | str | float | int), term
        return sql_literals.answer(term.value if isinstance(term, Const) else term, self.dialect)

    def _call(self, term: Call) -> Text | None:
        if term.function not in ("greatest", "least", "switch", "best"):
            return None
        texts = []
        for argument in term.arguments:
            texts.append(self._text(argument))
            if term.function in ("greatest", "least"):
                self._checked.add(id(argument))
        if term.function == "switch":
            return _switch(texts[0], [*pairs(texts[1:]), ("", texts[-1])])
        dialect = self.dialect
        places = range(0, len(texts), 2 if term.function == "best" else 1)
        whole = [at for at in places if type_of(term.arguments[at]) == "integer"]
        if dialect.greatest_takes_one_type and len(whole) < len(places):
            for at in whole:
                texts[at] = filled(dialect.float_column, texts[at])
        if term.function != "best":
            return _nested_call(getattr(dialect, term.function), texts)
        if not dialect.label_of_greatest:
            return _switch(_nested_call(dialect.greatest, texts[::2]), pairs(texts))
        ranked = enumerate(pairs(texts))
        entries = [
            filled(dialect.labelled, merit, str(-at), label) for at, (merit, label) in ranked
        ]
        return filled(dialect.label_of_greatest, _nested_call(dialect.greatest, entries))

    def _arms(self, term: Term, outer: int) -> list[Arm]:
        """A case that ends in another, or in a tree, is one CASE."""
        chosen: list[tuple[Term, Term]] = []
        while isinstance(term, Call) and term.function == "case" and id(term) not in self._names:
            chosen, term = chosen + pairs(term.arguments), term.arguments[-1]
        lookup = term if isinstance(term, Lookup) and id(term) not in self._names else None
        model = lookup.as_model(self.options["optimize"]) if lookup else Model((), ())
        answers, arms = Answers(model, self.dialect, self.options), []
        for test, result in chosen:
            is_constant = isinstance(result, Const)
            answer = answers.text(Node(answer=result.value)) if is_constant else self._text(result)  # type: ignore[union-attr]
            if isinstance(test, Test):
                lines = condition_lines(test.raw_condition, frozenset(), self.printer)
                arms.append(Arm(0, lines, answer, remark(test.reason)))
            else:
                arms.append(Arm(0, [self._text(test)], answer, ""))
        if lookup:
            arms += tree_arms(model, 0, answers.text, self.printer, outer)
            note = "Never true: it keeps the type of the result"
            arms[-1:-1] = [
                Arm(0, [self.printer.FALSE], x, note) for x in answers.setting_the_type()
            ]
        else:
            arms.append(Arm(0, [], self._text(term), ""))
        has_policy = any(isinstance(test, Test) for test, _ in chosen)
        if len(arms) > 1 and (lookup or has_policy) and id(lookup) not in self._checked:
            arms[:0] = type_guard(self.tested if has_policy else model, self.printer)
        return arms

    def _sum(self, total: Sum) -> Text:
        if id(total) not in self._sums:
            printer = self._printer_of(total)
            lines, *others = self._groups(total, printer)
            lines += [["+ (", Indented(group), ")"] for group in others if group]
            text: Text = ["(", Indented(lines), ")"]
            if printer is not self.printer and printer.prepared:
                text = self._subquery([printer.prepared], text)
            self._sums[id(total)] = text
        return self._sums[id(total)]

    def _printer_of(self, total: Sum) -> SqlPrinter:
        if not (self._sums_prepare and self.tested.n_tests > _MOST_PLAIN_TESTS):
            return self.printer
        trees = (x for x in raw_model(total.model).trees if total.score in scores_changed(x))
        stem = f"_r{len(self._sums)}_" if self._sums else "_r"
        return printer_for(self.tested.replace(trees=tuple(trees)), self.options, stem)

    def _groups(self, total: Sum, printer: SqlPrinter) -> list[list[Text]]:
        """The lines of each group of trees. The first CASE checks the types of all the columns."""
        model = total.model
        if (count := len(model.trees)) > (most := _MOST_GROUPS * TREES_PER_GROUP):
            cause = f"This model has {count:,} trees, and SQL engines can parse a sum of {most:,}."
            raise TooLarge(cause, model, most / max(count, model.n_tests))

        guard = type_guard(self.tested, self.printer)
        groups: list[list[Text]] = [[self._amount(total, model.base_score)]]
        for place, group in enumerate(tree_groups(model)):
            groups += [[]] * (place > 0)
            for number in group:
                if total.score in scores_changed(tree := model.trees[number]):
                    addend = self._addend(total, number, guard, printer)
                    groups[-1].append(["+ " * bool(groups[-1]), addend])
                    guard = [] if tree.arms else guard
        return groups

    def _amount(self, total: Sum, scores: Vector) -> Text:
        return sql_literals.answer(total.amount(scores[total.score]), self.dialect)

    def _addend(self, total: Sum, number: int, guard: list[Arm], printer: SqlPrinter) -> Text:
        """What one tree adds. If it adds to several sums, it may be a look-up by its leaf."""
        model, dialect, named = total.model, self.dialect, self._trees
        tree = model.trees[number]

        def case(answer: Callable[[Vector], Text]) -> Text:
            outer = _LEVELS_AROUND_A_SUM + _LEVELS_OF_A_SUBQUERY * (printer is not self.printer)
            arms = tree_arms(model, number, lambda x: answer(x.scores or ()), printer, outer)
            return case_text(guard * bool(arms[1:]) + arms, model.n_leaves >= _LONG_SUM)

        def name(key: object, answer: Callable[[Vector], Text]) -> str:
            assert named is not None
            if key not in named:
                named[key] = f"{self.prefix}_tree_{len(named)}", case(answer)
            return named[key][0]

        sums = self._wanted.intersection(scores_changed(tree))
        is_shared = len(sums) > 1 and len(tree.arms) > _FEW_TESTS
        # Each named tree is a column, of which some engines allow few.
        has_room = 3 * number < (dialect.most_columns or math.inf)
        if named is not None and dialect.number_at and is_shared and has_room:
            vectors = dict.fromkeys(leaf.scores or () for leaf in tree.leaf_nodes)
            places = {scores: str(place) for place, scores in enumerate(vectors, 1)}
            amounts = ",".join(repr(total.amount(x[total.score])) for x in vectors)
            leaf = name((id(model), number), places.__getitem__)
            return dialect.number_at.format(amounts, _LIST_TYPES[total.type], leaf)
        amount = partial(self._amount, total)
        if named is not None and dialect.names_each_tree:
            return name((id(total), number), amount)
        return case(amount)


def _switch(subject: Text, arms: Sequence[tuple[Text, Text]]) -> Text:
    """A simple CASE. The last arm takes the rest."""
    if not arms[1:]:
        return arms[0][1]
    lines = [["WHEN ", key, " THEN ", result] for key, result in arms[:-1]]
    return ["CASE ", subject, Indented([*lines, ["ELSE ", arms[-1][1]]]), "END"]


def _nested_call(function: str, arguments: Sequence[Text]) -> Text:
    """The greatest or the least of any number of arguments."""
    if len(arguments) > _MOST_ARGUMENTS:
        starts = range(0, len(arguments), _MOST_ARGUMENTS)
        arguments = [_nested_call(function, arguments[at : at + _MOST_ARGUMENTS]) for at in starts]
        return _nested_call(function, arguments)
    return [f"{function}(", joined(", ", arguments), ")"] if arguments[1:] else arguments[0]
