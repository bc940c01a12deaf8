"""The error that bad input raises, and the wording that many messages share."""

import importlib
from collections.abc import Iterable
from types import ModuleType


class RulegenError(ValueError):
    """Input that rulegen cannot use. The message names the cause and the remedy."""


def unknown(what: str, name: object, known: Iterable[object]) -> RulegenError:
    """The error for a misspelt name, suggesting the nearest one."""
    names = [str(candidate) for candidate in known]
    if (near := nearest(str(name), names)) is not None:
        return RulegenError(f"There is no {what} {name!r}. Did you mean {near!r}?")
    choices = f" Choose from {listing(names)}." if names else ""
    return RulegenError(f"There is no {what} {name!r}.{choices}")


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name most like this one, ignoring case, if one reaches difflib's `cutoff`."""
    import difflib

    folded = {candidate.strip().casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.strip().casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quoted items for a message, cut short when there are many."""
    quoted = [repr(item) for item in items]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def plural(count: int, noun: str, many: str = "") -> str:
    """`many` is the noun's plural, if that is not made with an s."""
    return f"1 {noun}" if count == 1 else f"{count:,} {many or noun + 's'}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RulegenError(
            f'This needs {module}. In a clone of rulegen, run: pip install ".[{extra}]"'
        ) from error
