"""The error that bad input raises, and the wording that many messages share."""

import importlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

# Options whose flag is not their keyword.
_FLAGS = {"booleans": "boolean"}
# A value that Python writes as the command line does: a number, quoted text or a PLACEHOLDER.
_NEEDS_NO_QUOTES = re.compile(r"""-?\d[-+\d.e]*|True|False|['"].*|[A-Z][A-Z,. ]*""", re.DOTALL)

# For the whole process, so that every thread of a command spells options alike.
_on_command_line = False


class RulegenError(ValueError):
    """Input that rulegen cannot use. The message names the cause and the remedy."""


@contextmanager
def command_line_terms() -> Iterator[None]:
    """In this block, messages name flags and commands. Outside it, keywords and functions."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


def on_command_line() -> bool:
    return _on_command_line


def flag(name: str) -> str:
    """A keyword as the command line spells it. For text that is the same from every interface."""
    return "--" + _FLAGS.get(name, name).replace("_", "-")


def option(name: str, value: object = None) -> str:
    """An option in a message, as the caller would write it. Give the user's own text as its repr.

    >>> option("max_depth"), option("prune", "none"), option("header", False)
    ('max_depth=', 'prune="none"', 'header=False')
    >>> with command_line_terms():
    ...     option("max_depth"), option("prune", "none"), option("header", False)
    ('--max-depth', '--prune none', '--no-header')
    """
    if not _on_command_line:
        if isinstance(value, str) and not _NEEDS_NO_QUOTES.fullmatch(value):
            value = f'"{value}"'
        return f"{name}={'' if value is None else value}"
    if value is None or isinstance(value, bool):
        return flag(f"no_{name}" if value is False else name)
    return f"{flag(name)} {value}"


def command(words: str, *, writes: bool = False, **options: object) -> str:
    """A command in a message, as the caller would run it. `words` are its name and arguments.

    >>> command("prune RULES", max_leaves=8, writes=True)
    'rulegen.prune(..., max_leaves=8)'
    >>> with command_line_terms():
    ...     command("prune RULES", max_leaves=8, writes=True)
    'rulegen prune RULES --max-leaves 8 -o OUT'
    """
    given = [option(name, value) for name, value in options.items()]
    if _on_command_line:
        return " ".join(["rulegen", words, *given, *["-o OUT"] * writes])
    return f"rulegen.{words.split()[0]}({', '.join(['...', *given])})"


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
