"""`optimize` and `override`."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Unpack

from rulegen.api.arguments import public
from rulegen.errors import RulegenError, option, plural, unknown
from rulegen.files import PathLike
from rulegen.frontends.source import locating_errors, read_text
from rulegen.ir.conditions import ALWAYS
from rulegen.ir.model import Assumptions, Model, combine_assumptions
from rulegen.ir.outputs import Output
from rulegen.ir.retyping import retyped, untyped
from rulegen.ir.schema import Feature
from rulegen.options import Data, ReadOptions, as_list
from rulegen.passes.manager import PASS_NAMES, Optimization, proved_optimization
from rulegen.solver.search import Solver

MOST_DECIMALS = 15


@public
def optimize(
    model: Model,
    *,
    output: Output = "label",
    passes: str | Iterable[str] | None = None,
    assume: str | Sequence[str] | None = None,
    assume_from: Data = None,
    decimals: Mapping[str, int] | None = None,
    fill_gaps: bool = False,
    **options: Unpack[ReadOptions],
) -> Model:
    """Shrink a model, and prove that it gives the same `output` on every row.

    Assumptions narrow "every row", and are recorded in the result.

    Args:
        model: The model.
        output: What must stay the same.
        passes: Run only these passes.
        assume: SQL conditions that every row meets.
        assume_from: A table whose ranges, categories and decimal places every row keeps to.
        decimals: The decimal places of some columns; 0 for whole numbers.
        fill_gaps: Any answer will do where the model gave none.
        **options: How to read `assume_from`.

    Returns:
        A model with no more tests than before.

    Example:
        >>> golf = rulegen.load("samples/emitted/golf.json")
        >>> rulegen.optimize(golf, assume="Outlook = 'Overcast'").n_rules
        1
    """
    assuming = with_assumptions(model, assume, assume_from, decimals or {}, fill_gaps, options)
    return optimization_of(assuming, output, passes).after


def optimization_of(model: Model, output: str, passes: str | Iterable[str] | None) -> Optimization:
    if isinstance(passes, str):
        passes = [name.strip() for name in passes.split(",")]
    done = proved_optimization(model, output, PASS_NAMES if passes is None else passes)
    if not done.steps:
        return done
    step = f"optimised from {plural(model.n_tests, 'test')} to {done.after.n_tests:,}"
    return done._replace(after=done.after.with_step(step))


def with_assumptions(
    model: Model,
    assume: str | Sequence[str] | None,
    assume_from: Data,
    decimals: Mapping[str, int],
    fill_gaps: bool,
    options: ReadOptions,
) -> Model:
    """The model with these assumptions recorded beside any that it has."""
    if names := untyped(model) & decimals.keys():
        model = retyped(model, {name: Feature(name, "number") for name in names})
    for name, places in decimals.items():
        _check_decimals(model, name, places)
    parts = [Assumptions(ALWAYS, tuple(decimals.items()), fill_gaps)]
    if texts := as_list(assume):
        from rulegen.frontends.sql.where import (
            parse_condition,
            typed_by,
            warn_of_unknown_categories,
        )

        model = typed_by(model, texts)
        for text in texts:
            condition = parse_condition(text, model.schema)
            warn_of_unknown_categories(condition, model, "An assumption")
            parts.append(Assumptions(condition))
    if assume_from is not None:
        from rulegen.data.limits import limits_of

        parts.append(limits_of(model, assume_from, options))
    assumed = combine_assumptions([model.assumptions, *parts])
    if Solver(assumed).has_rows() is False:
        raise RulegenError("No row can keep to these assumptions. Remove those that conflict.")
    return model.replace(assumptions=assumed)


def _check_decimals(model: Model, name: str, places: int) -> None:
    if name not in model.schema:
        raise unknown("column", name, model.schema)
    if (kind := model.schema[name].kind) != "number":
        raise RulegenError(
            f"{option('decimals')} is for columns of numbers, but {name!r} holds {kind}."
        )
    if type(places) is not int or not 0 <= places <= MOST_DECIMALS:
        raise RulegenError(
            f"{option('decimals')} takes 0 to {MOST_DECIMALS} places, not {places!r}."
        )


@public
def override(
    model: Model, policy: PathLike, *, data: Data = None, **options: Unpack[ReadOptions]
) -> Model:
    """Put the overrides of a policy file ahead of a model.

    Args:
        model: The model.
        policy: A TOML file of `when`, `answer` and `reason`.
        data: A table. How many of its rows each override changes is logged to "rulegen" as INFO.
        **options: How to read `data`.

    Returns:
        The model with the overrides first.

    Example:
        >>> credit = rulegen.load("samples/emitted/credit.json")
        >>> rulegen.override(credit, "samples/policy.toml").n_rules - credit.n_rules
        1
    """
    result, effects = override_with_effects(model, Path(policy), data, options)
    for line in effects:
        logging.getLogger("rulegen").info(line)
    return result


def override_with_effects(
    model: Model, path: Path, data: Data, options: ReadOptions
) -> tuple[Model, list[str]]:
    from rulegen.frontends.policies import conditions_in, place, read_policy
    from rulegen.frontends.sql.where import typed_by

    text = read_text(path)
    with locating_errors(path):
        model = typed_by(model, conditions_in(text))
        policy = read_policy(text, model)
    step = f"{plural(len(policy.overrides), 'override')} from {path.name}"
    result = place(policy, model)
    if result.origin.steps[-1:] != (step,):
        result = result.with_step(step)
    if data is None:
        return result, []
    from rulegen.reporting.override_effects import describe_effects

    return result, list(describe_effects(policy, model, data, **options))
