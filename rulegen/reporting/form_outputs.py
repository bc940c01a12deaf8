"""What the form works out for a row under a sum of trees, beside its answer."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import cast

import numpy as np
from msgspec import Struct

from rulegen.errors import RulegenError
from rulegen.execute.bands import cuts_in, first_match
from rulegen.ir.conditions import In
from rulegen.ir.expr import Term, call
from rulegen.ir.links import times
from rulegen.ir.model import Model
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, only_missing
from rulegen.lower.contributions import expected_scores
from rulegen.lower.explanations import explanation, reason_codes
from rulegen.lower.formulas import Formulas
from rulegen.lower.plan import OUTPUTS, Column, Plan
from rulegen.reporting.dependence import (
    folds_by_score,
    is_explained_by_column,
    with_mean_scores,
)
from rulegen.reporting.page_columns import score_direction
from rulegen.rules.card import cutoff_of, has_relativities, is_card, points_headings
from rulegen.rules.effects import node_weights, with_single_arms
from rulegen.rules.leaf_figures import focus_of
from rulegen.rules.reasons import MOST_REASONS, adverse
from rulegen.syntax.plain import plain_value
from rulegen.syntax.wording import printable
from rulegen.targets.emit_options import DEFAULTS
from rulegen.targets.javascript import emit_javascript


class Shap(Struct, frozen=True):
    """What contributions.js needs, to work out the contributions that `predict` gives.

    trees: a test is its weight, its number, its player, and where a row goes that fails it. A leaf
        is its weight and its scores.
    tests: the program gives a row's band in each column. A test has the bands, in order, at which
        it turns from failing to passing, or back.
    players: the position of each one's column in `columns`.
    quadrature: points from 0 to 1 and their weights, enough to be exact on the longest path.
    """

    columns: list[str]
    players: list[int]
    tests: list[list[int]]
    trees: list[list[tuple[object, ...]]]
    quadrature: list[tuple[float, float]]
    means: list[float]
    direction: str


class SumOutputs(Struct, frozen=True):
    """How to word the record that the form's program gives.

    scores: each one's heading. `classes` are those whose probabilities it has.
    log_scale: for a card of rates, what turns points into the logarithm of a factor.
    reasons: their heading, if it has any.
    """

    scores: list[str]
    log_scale: float | None
    cutoff: float | None
    classes: list[str]
    reasons: str
    shap: Shap | None


def sum_program(model: Model) -> tuple[str, SumOutputs]:
    """JavaScript that gives a record. Only its prediction and its reasons heed the overrides."""
    formulas, focus = Formulas(model), focus_of(model)
    if focus is None and len(model.classes) == 2:
        focus = 1
    classes = range(len(model.classes)) if focus is None else [focus]
    terms: dict[str, Term] = {f"score_{at}": x for at, x in enumerate(formulas.scores)}
    terms |= {f"probability_{at}": formulas.response[x] for at, x in enumerate(classes)}
    terms |= {"grade": formulas.grade} if model.grades else {}
    shap, heading, explained = None, "", model
    if is_explained_by_column(model):
        bands, shap = _shap_of(explained := with_mean_scores(model))
        for at, folds in enumerate(folds_by_score(model)):
            total = call("sum", *(formulas.scores[fold] for fold in folds))
            terms[f"score_{at}"] = times(total, 1 / len(folds))
        terms |= {f"band_{at}": band for at, band in enumerate(bands)}
    elif is_card(model):
        heading, reasons = _reasons(formulas)
        terms |= reasons
    columns = [*OUTPUTS["label"].columns(formulas, model), *map(Column, terms, terms.values())]
    outputs = SumOutputs(
        [] if has_relativities(model) else [*map(printable, points_headings(explained))],
        model.score_scale if has_relativities(model) else None,
        cutoff_of(model),
        [printable(plain_value(model.classes[at])) for at in classes],
        printable(heading),
        shap,
    )
    return emit_javascript(Plan(model, ("label", "score"), columns), DEFAULTS), outputs


def _reasons(formulas: Formulas) -> tuple[str, Iterator[tuple[str, Term]]]:
    """Those of the `reasons` output, in words. With no adverse class, those of the row's own."""
    model = formulas.model
    try:
        label = adverse(model)
    except RulegenError:
        return "Reasons for this answer", islice(explanation(formulas, False), 2 * MOST_REASONS)
    found = [*explanation(formulas, True)]
    if any(each.reason for each in model.characteristics):
        found += [(f"{name}_code", term) for name, term in reason_codes(formulas)]
    if model.classes:
        return f"Reasons that lead towards {plain_value(model.classes[label])}", iter(found)
    return f"Reasons that {'raise' if label else 'lower'} the answer", iter(found)


def _shap_of(model: Model) -> tuple[list[Term], Shap]:
    tests, players = dict[In, int](), dict[tuple[str, int | None], int]()
    trees: list[list[tuple[object, ...]]] = []
    longest = 1
    for tree in map(with_single_arms, model.trees):
        trees.append(nodes := list[tuple[object, ...]]())
        for at, (node, weight) in enumerate(zip(tree.nodes, node_weights(tree))):
            if not node.conditions:
                nodes.append((weight, node.scores))
                continue
            test = cast(In, node.conditions[0])
            player = players.setdefault((test.feature, node.input), len(players))
            nodes.append((weight, tests.setdefault(test, len(tests)), player, tree.ends[at + 1]))
        longest = max(longest, *tree.depths)
    points, weights = np.polynomial.legendre.leggauss(min(longest, len(players)) // 2 + 1)
    columns = [*dict.fromkeys(name for name, _ in players)]
    sets = {name: [test.values for test in tests if test.feature == name] for name in columns}
    banded = {name: _banded(model, name, sets[name]) for name in columns}
    return [band for band, _ in banded.values()], Shap(
        [*map(printable, columns)],
        [columns.index(name) for name, _ in players],
        [banded[test.feature][1][test.values] for test in tests],
        trees,
        [*zip(((points + 1) / 2).tolist(), (weights / 2).tolist())],
        expected_scores(model),
        printable(score_direction(model)),
    )


def _banded(
    model: Model, name: str, sets: list[ValueSet]
) -> tuple[Term, dict[ValueSet, list[int]]]:
    """A row's band among those that the sets tell apart, and the bands at which each set turns.

    The last two are those of any other value, and of a missing one.
    """
    cuts = {cut: at + 1 for at, cut in enumerate(cuts_in(sets))}
    members = sorted({x for each in sets if isinstance(each, CategorySet) for x in each.members})
    bands: list[ValueSet] = [NumberSet((cut,), low=True) for cut in cuts]
    bands += [CategorySet(frozenset({member})) for member in members]
    bands.append(~only_missing(model.schema[name].ordered))

    def turns(values: ValueSet) -> list[int]:
        if isinstance(values, NumberSet):
            found = [0] * values.low + [cuts[cut] for cut in values.cuts]
        else:
            passes = [False, *map(values.has, members), values.negated]
            found = [at for at, (old, new) in enumerate(pairwise(passes)) if old != new]
        return found + [len(bands)] * (len(found) % 2 != values.missing)

    band = first_match(model.features, [In(name, values) for values in bands])
    return band, {values: turns(values) for values in sets}
