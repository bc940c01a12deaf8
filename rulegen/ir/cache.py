"""What is worked out from a model or a tree is kept on it: they are frozen, but slow to hash."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

Owner = TypeVar("Owner")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


def cached(
    function: Callable[Concatenate[Owner, Arguments], Result],
) -> Callable[Concatenate[Owner, Arguments], Result]:
    """Keep each result on the first argument. The others are positional, and can be hashed."""

    @wraps(function)
    def keeping(owner: Owner, /, *arguments: Hashable) -> Result:
        kept, key = _results(owner), (keeping, *arguments)
        if key not in kept:
            kept[key] = cast(Any, function)(owner, *arguments)
        result: Result = kept[key]
        return result

    return cast(Any, keeping)  # type: ignore[no-any-return]


def is_cached(function: Callable[..., object], owner: object) -> bool:
    return (function,) in _results(owner)


def fill_cache(function: Callable[[Owner], Result], owner: Owner, result: Result) -> None:
    """For a result that is known already."""
    _results(owner)[function,] = result


def _results(owner: object) -> dict[Hashable, Any]:
    results: dict[Hashable, Any] = vars(owner).setdefault("results", {})
    return results
