"""The boundary of the Python API: full signatures, checked arguments, and messages in its terms."""

import inspect
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from numbers import Real
from types import UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from rulegen.errors import RulegenError, unknown
from rulegen.ir.model import Model
from rulegen.options import PruningMethod, declarations

Params = ParamSpec("Params")
Result = TypeVar("Result")

# Messages name options as the command line spells them, unless this says that Python is calling.
caller: ContextVar[Literal["python", "command line"] | None] = ContextVar("caller", default=None)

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
# Options whose keyword is not the flag's own name.
_KEYWORDS = {
    "boolean": "booleans=",
    "no-optimize": "optimize=False",
    "no-header": "header=False",
}
_SWITCHES = {"all", "explain", "fill-gaps", "flat", "number-duplicates", "replace"}
_QUOTED = r"""(?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"{_QUOTED}|\d[\d.]*\b|[\w.,-]+?(?=[,.:;]?(?:\s|$))"
_FLAG = rf"(?<![\w-])--(?P<flag>[a-z][a-z-]*)(?: (?P<value>{_VALUE}))?"
_WORDS = r"(?: [A-Z]+| --?[a-z-]+(?: [\w.]+)?)*"
_COMMAND = rf"(?P<lead>: |`)rulegen (?P<command>[a-z]+)(?P<options>{_WORDS})(?=`|$)"
_MENTION = f"{_QUOTED}|`(?!rulegen )[^`]*`|{_COMMAND}|{_FLAG}"
# Each keyword's choices, added as public functions are defined. `method` is here from the start,
# since other functions' messages name it before `prune` is loaded.
_choices: dict[str, set[str]] = {"method": {*get_args(PruningMethod)}}


class UnknownKeywordError(RulegenError, TypeError):
    """A keyword that the function does not take."""


def public(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Make a function public: list its `**options` one by one, and check its arguments."""
    signature = spell_out_options(function)
    names = list(signature.parameters)

    @wraps(function)
    def checked(*args: Params.args, **kwargs: Params.kwargs) -> Result:
        with python_terms():
            check_arguments(signature, dict(zip(names, args), **kwargs))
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
    for name, parameter in signature.parameters.items():
        _choices.setdefault(name, set()).update(choices_of(parameter.annotation))
    return signature


def check_arguments(signature: inspect.Signature, given: Mapping[str, object]) -> None:
    """Check names, choices, numbers and models. Ranges are checked where the values are used."""
    for name, value in given.items():
        if (parameter := signature.parameters.get(name)) is None:
            raise unknown_keyword(name, signature)
        if value is None and parameter.default is not parameter.empty:
            continue
        types, choices = _allowed(parameter.annotation)
        if Model in types and not isinstance(value, Model):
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


@contextmanager
def python_terms() -> Iterator[None]:
    """Unless the command line is the caller, reword errors and logged notes to name keywords."""
    if caller.get():
        yield
        return
    token = caller.set("python")
    try:
        yield
    except RulegenError as error:
        error.args = (as_keywords(str(error)),)
        raise
    finally:
        caller.reset(token)


def as_keywords(message: str) -> str:
    """`--prune none` becomes `prune="none"`. Quoted text is the user's, and stays as it is."""
    return re.sub(_MENTION, _reworded, message)


def _reworded(found: re.Match[str]) -> str:
    if found["command"] == "import":  # No Python function has that name.
        return found[0]
    if command := found["command"]:
        keywords = [_reworded(flag) for flag in re.finditer(_MENTION, found["options"])]
        return f"{found['lead']}rulegen.{command}({', '.join(['...', *keywords])})"
    if not (flag := found["flag"]):
        return found[0]
    name, value = flag.replace("-", "_"), found["value"] or ""
    keyword = _KEYWORDS.get(flag, f"{name}=True" if flag in _SWITCHES else f"{name}=")
    if keyword.endswith("="):
        if value in _choices.get(name, ()):
            return f'{keyword}"{value}"'
        if value.isupper() or re.match(r"""['"]|-?\d|(True|False)$""", value):
            return keyword + value
    return f"{keyword} {value}".rstrip()


def _reword_note(record: logging.LogRecord) -> bool:
    if caller.get() == "python":
        record.msg, record.args = as_keywords(record.getMessage()), ()
    return True


logging.getLogger("rulegen").addFilter(_reword_note)
