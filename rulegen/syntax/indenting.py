"""Code of several lines, kept in pieces until its margin is known.

Indenting finished text would change a name that has a line break in it.
"""

from collections.abc import Iterable, Sequence
from string import Formatter

from msgspec import Struct


class Indented(Struct, frozen=True, gc=False):
    """Each of the lines starts a new one, a level further in. What follows starts another."""

    lines: Sequence["Text"]


Text = str | Indented | Sequence["Text"]


def laid_out(text: Text, margin: str = "") -> str:
    """The margin is for every line but the first."""
    if isinstance(text, str):
        return text
    if not isinstance(text, Indented):
        return "".join([laid_out(piece, margin) for piece in text])
    inner = f"{margin}  "
    lines = [line if isinstance(line, str) else laid_out(line, inner) for line in text.lines]
    return f"\n{inner}".join(["", *lines]) + f"\n{margin}"


def joined(separator: str, parts: Iterable[Text]) -> Text:
    return [piece for part in parts for piece in (separator, part)][1:]


def filled(pattern: str, *parts: Text) -> Text:
    """As `str.format`."""
    pieces, place = list[Text](), 0
    for words, field, _, _ in Formatter().parse(pattern):
        pieces.append(words)
        if field is not None:
            pieces.append(parts[int(field) if field else place])
            place += 1
    return pieces
