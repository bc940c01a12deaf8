"""The boundary of the Python API: full signatures and checked arguments."""

import inspect
import os
from collections.abc import Callable, Mapping
from functools import cache, wraps
from numbers import Real
from types import UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from rulegen.errors import RulegenError, unknown
from rulegen.ir.model import Model
from rulegen.options import declarations

Params = ParamSpec("Params")
Result = TypeVar("Result")

_SCIKIT_LEARN_NAMES = {
    "max_leaf_nodes": "max_leaves",
    "ccp_alpha": "alpha",
    "min_impurity_decrease": "min_gain",
    "random_state": "seed",
    "n_jobs": "threads",
    "cv": "folds",
    "sample_weight": "weight",
    "y": "target",
    "X": "data",
}


class UnknownKeywordError(RulegenError, TypeError):
    """A keyword that the function does not take."""


def public(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Make a function public: list its `**options` one by one, and check its arguments."""
    signature = spell_out_options(function)
    names, passed = list(signature.parameters), set[tuple[object, ...]]()

    @wraps(function)
    def checked(*args: Params.args, **kwargs: Params.kwargs) -> Result:
        # But for choices, only the types matter. Checking takes a fifth of a one-row `predict`.
        if (types := (*map(type, args), *kwargs, *map(type, kwargs.values()))) not in passed:
            check_arguments(signature, given := dict(zip(names, args), **kwargs))
            if not any(choices_of(signature.parameters[name].annotation) for name in given):
                passed.add(types)
        return function(*args, **kwargs)

    return checked


def spell_out_options(function: Callable[..., object]) -> inspect.Signature:
    """Replace `**options: Unpack[Group]` by the group's keywords, for `help` and `inspect`."""
    signature = inspect.signature(function)
    *own, last = signature.parameters.values()
    if last.kind is last.VAR_KEYWORD:
        group = declarations(get_args(last.annotation)[0])
        keywords = [
            last.replace(
                name=name, kind=last.KEYWORD_ONLY, annotation=type_, default=option.default
            )
            for name, (type_, option) in group.items()
        ]
        signature = signature.replace(parameters=[*own, *keywords])
        lines = "".join(f"\n    {name}: {option.help}" for name, (_, option) in group.items())
        arguments, _, rest = (inspect.getdoc(function) or "").partition("\n    **options:")
        function.__doc__ = arguments + lines + "".join(rest.partition("\n\n")[1:])
    vars(function)["__signature__"] = signature
    return signature


def check_arguments(signature: inspect.Signature, given: Mapping[str, object]) -> None:
    """Check names, choices, numbers and models. Ranges are checked where the values are used."""
    for name, value in given.items():
        if (parameter := signature.parameters.get(name)) is None:
            raise unknown_keyword(name, signature)
        if value is None and parameter.default is not parameter.empty:
            continue
        types, choices = _allowed(parameter.annotation)
        is_path = str in types and isinstance(value, str | os.PathLike | list | tuple)
        if Model in types and not (isinstance(value, Model) or is_path):
            raise RulegenError(
                f"This takes a rulegen.Model, not a {type(value).__name__}. Read a file with "
                "rulegen.load, take the .tree_ of a fitted RuleTree estimator, or convert a "
                "scikit-learn model with rulegen.from_sklearn."
            )
        if choices and (isinstance(value, str) or len(types) == 1) and value not in choices:
            raise unknown(name.replace("_", " "), value, choices)
        only_numbers = types <= {int, float} or (
            int in types and str not in types and isinstance(value, str)
        )
        if only_numbers and not isinstance(value, Real):
            raise RulegenError(f"{name} must be a number, not {value!r}.")


@cache
def _allowed(annotation: Any) -> tuple[frozenset[Any], list[str]]:
    return frozenset(union_members(annotation)), choices_of(annotation)


def unknown_keyword(name: str, signature: inspect.Signature) -> UnknownKeywordError:
    if (ours := _SCIKIT_LEARN_NAMES.get(name)) in signature.parameters:
        return UnknownKeywordError(f"There is no option {name!r}. Did you mean {ours!r}?")
    return UnknownKeywordError(unknown("option", name, signature.parameters))


def union_members(annotation: Any) -> list[Any]:
    """The types that an annotation allows, other than None."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return [member for member in members if member is not type(None)]


def choices_of(annotation: Any) -> list[str]:
    literals = (each for each in union_members(annotation) if get_origin(each) is Literal)
    return [choice for literal in literals for choice in get_args(literal)]
