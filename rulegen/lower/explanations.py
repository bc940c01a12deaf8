"""The columns of `--explain`: a tree's rule, or the leaves of a sum that most favour its answer."""

from collections.abc import Iterator
from functools import cache, partial

from rulegen.ir.expr import Const, Term, call, case
from rulegen.lower.formulas import Formulas
from rulegen.lower.terms import Lookup
from rulegen.rules.flattening import describe_rule, own_conditions, rule_ids
from rulegen.rules.reasons import Reasons


def explanation(formulas: Formulas) -> Iterator[tuple[str, Term]]:
    return _reasons(formulas) if formulas.model.is_additive else _rule(formulas)


def _rule(formulas: Formulas) -> Iterator[tuple[str, Term]]:
    model = formulas.model
    ids, own = rule_ids(model), own_conditions(model)

    @cache
    def condition(leaf: int) -> str | None:
        return describe_rule(model, leaf, own[leaf], True) if leaf in ids else None

    yield "rule", formulas.lookup("rule", "text", ids.get)
    yield "condition", formulas.lookup("condition", "text", condition)


def _reasons(formulas: Formulas) -> Iterator[tuple[str, Term]]:
    """Each tree gives its leaf's place among the reasons, and the least places are looked up."""
    model, reasons = formulas.model, Reasons(formulas.model)
    label = formulas.relabelled(model.classes.index) if model.classes else None

    def place_in(tree: int) -> Term:
        by_label = [
            Lookup(
                "place", "integer", model=model, tree=tree, values=partial(reasons.place, x, tree)
            )
            for x in range(len(model.classes) or 1)
        ]
        return call("choose", label, *by_label) if label else by_label[0]

    places, none = [*map(place_in, range(len(model.trees)))], Const(reasons.none)
    texts = [Const(reasons.text(place)) for place in range(reasons.count_places)]
    points = [Const(reasons.points(place)) for place in range(reasons.count_places)]
    # An override's place is after all the others, so it is the only reason.
    forced = [(x, Const(reasons.none + n)) for n, (x, _) in enumerate(formulas.overrides, 1)]
    chosen = case(forced, call("least", *places))
    for text_name, points_name in reasons.column_names():
        yield text_name, call("choose", chosen, *texts)
        yield points_name, call("choose", chosen, *points)
        chosen = call("least", *(call("case", call(">", x, chosen), x, none) for x in places))
