"""`rulegen.optimize`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from rulegen.api.arguments import require_tree
from rulegen.errors import RulegenError, plural, unknown
from rulegen.ir.assuming import together
from rulegen.ir.conditions import ALWAYS
from rulegen.ir.outcomes import Output
from rulegen.ir.retyping import retyped, untyped
from rulegen.ir.schema import Feature
from rulegen.ir.search import Search
from rulegen.ir.tree import Assumptions, Tree
from rulegen.passes.pipeline import PASSES
from rulegen.passes.self_check import Optimization, proved_optimization
from rulegen.tables.options import ReadOptions, as_list, check_options

MOST_DECIMALS = 15


def optimize(
    tree: Tree,
    *,
    output: Output = "label",
    passes: str | Iterable[str] | None = None,
    assume: str | Sequence[str] | None = None,
    assume_from: Any = None,
    decimals: Mapping[str, int] | None = None,
    fill_gaps: bool = False,
    **options: Unpack[ReadOptions],
) -> Tree:
    """A tree with no more tests, proved to give the same `output` on every row.

    The other keywords narrow "every row", and are recorded in the result. `assume` is a SQL
    condition; `assume_from` is a table whose ranges, categories and decimal places all rows keep
    to; `decimals` gives columns' decimal places, 0 for whole numbers; and `fill_gaps` says that any
    answer will do where there was none.
    """
    require_tree(tree)
    assuming = with_assumptions(tree, assume, assume_from, decimals or {}, fill_gaps, options)
    return optimization_of(assuming, output, passes).after


def optimization_of(tree: Tree, output: str, passes: str | Iterable[str] | None) -> Optimization:
    if isinstance(passes, str):
        passes = [name.strip() for name in passes.split(",")]
    done = proved_optimization(tree, output, PASSES if passes is None else passes)
    if not done.steps:
        return done
    step = f"optimised from {plural(tree.n_tests, 'test')} to {done.after.n_tests:,}"
    return done._replace(after=done.after.with_step(step))


def with_assumptions(
    tree: Tree,
    assume: str | Sequence[str] | None,
    assume_from: Any,
    decimals: Mapping[str, int],
    fill_gaps: bool,
    options: ReadOptions,
) -> Tree:
    """The tree with these assumptions recorded beside any that it has."""
    check_options(options)
    if names := untyped(tree) & decimals.keys():
        tree = retyped(tree, {name: Feature(name, "number") for name in names})
    for name, places in decimals.items():
        _check_decimals(tree, name, places)
    parts = [Assumptions(ALWAYS, tuple(decimals.items()), fill_gaps)]
    if texts := as_list(assume):
        from rulegen.importers.sql.conditions import (
            parse_condition,
            typed_by,
            warn_of_unknown_categories,
        )

        tree = typed_by(tree, texts)
        for text in texts:
            condition = parse_condition(text, tree.schema)
            warn_of_unknown_categories(condition, tree, "An assumption")
            parts.append(Assumptions(condition))
    if assume_from is not None:
        from rulegen.tables.limits import limits_of

        parts.append(limits_of(tree, assume_from, options))
    assumed = together([tree.assumptions, *parts])
    if Search(assumed).has_rows() is False:
        raise RulegenError("No row can keep to these assumptions. Remove those that conflict.")
    return tree.replace(assumptions=assumed)


def _check_decimals(tree: Tree, name: str, places: int) -> None:
    if name not in tree.schema:
        raise unknown("column", name, tree.schema)
    if (kind := tree.schema[name].kind) != "number":
        raise RulegenError(f"--decimals is for columns of numbers, but {name!r} holds {kind}.")
    if type(places) is not int or not 0 <= places <= MOST_DECIMALS:
        raise RulegenError(f"--decimals takes 0 to {MOST_DECIMALS} places, not {places!r}.")
