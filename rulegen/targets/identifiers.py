"""Names for variables, made from the names of columns."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Set

PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_LONGEST = 32
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


def variable_names(
    columns: Iterable[str],
    spell: Callable[[list[str]], str],
    taken: Set[str],
    ascii_only: bool = False,
    prefix: str = "",
) -> dict[str, str]:
    """A distinct name for each column: `spell` joins its words, and none is one of `taken`.

    Nor does any start with the `prefix`, which is kept for the file's own names.
    """
    names, used = {}, set(taken)
    for column in columns:
        words = _words(_in_ascii(column) if ascii_only else column)
        if (
            not words
            or not words[0].isidentifier()
            or (prefix and spell(words).startswith(prefix) and spell(words) != prefix)
        ):
            words = ["column", *words]
        elif spell(words) in taken:
            words.append("value")
        endings = ([str(count)] if count > 1 else [] for count in itertools.count(1))
        # Python reads an identifier in this normal form.
        spelt = (unicodedata.normalize("NFKC", spell(words + ending)) for ending in endings)
        names[column] = next(name for name in spelt if name not in used)
        used.add(names[column])
    return names


def _in_ascii(column: str) -> str:
    """Letters lose their accents, and the rest are left out."""
    return unicodedata.normalize("NFKD", column).encode("ascii", "ignore").decode()


def _words(column: str) -> list[str]:
    text = unicodedata.normalize("NFKC", _WORD_START.sub(" ", column)).lower()[:_LONGEST]
    return "".join(c if c.isalnum() and f"a{c}".isidentifier() else " " for c in text).split()
