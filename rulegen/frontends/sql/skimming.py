"""Blank the SQL between a file's CASEs, since tokenising it takes much of `lint`'s time.

It follows only the quotes and comments on which all dialects agree, and keeps all that comes after
any other kind.
"""

import re
from collections import Counter
from functools import cache
from typing import NamedTuple

_STRING = r"'(?!'')(?:[^'\\]|\\[^'])*+'"
_COMMENT = r"--[ \t][^\r\n]*|/\*(?:[^*/]|\*(?!/)|/(?!\*))*+\*/"
_NAME = r""""(?!"")(?:[^"\\]|\\[^"])*+"|`[\w .-]*`"""
_KEYWORD = r"\bcase\b|(?<![.:@$])\bend\b"
_DISPUTED = rf"""['"`{{]|/\*|\$\w*\$|(?:--|\#|//)[^\r\n]*?(?:['"`${{]|/\*|{_KEYWORD})"""
_TEXT_OR_WORD = re.compile(rf"""{_STRING}|{_COMMENT}|\b(\w++)(?![`"]?\.)""")


class Skimmed(NamedTuple):
    """`text` has the same length and lines as before. `blanked` are the pieces that it lacks."""

    text: str
    blanked: list[str]

    def plain_words(self) -> Counter[str]:
        """The blanked words that qualify no other, in lower case."""
        return Counter(_TEXT_OR_WORD.findall("\n".join(self.blanked).lower()))


@cache
def _parts(brackets_quote: bool) -> re.Pattern[str]:
    name, opener = (rf"{_NAME}|\[[\w ]*\]", r"|\[") if brackets_quote else (_NAME, "")
    # The lookahead passes quickly over all other characters.
    return re.compile(
        rf"""(?=[-'"`{{/$#\[,;ce])(?:{_STRING}|{_COMMENT}|{name}|(?P<keyword>{_KEYWORD})"""
        rf"|(?P<comma>[,;])|(?P<disputed>{_DISPUTED}{opener}))",
        re.IGNORECASE,
    )


def skim(text: str, brackets_quote: bool) -> Skimmed:
    """Each CASE keeps what stands before it back to a comma, such as the `count(` around it."""
    pieces, blanked = list[str](), list[str]()
    depth = done = kept_to = comma = 0

    def blank_to(stop: int) -> int:
        if stop <= kept_to:
            return done
        blanked.append(piece := text[kept_to:stop])
        lines = piece.count("\n")
        pieces.extend((text[done:kept_to], "\n" * lines, " " * (len(piece) - lines)))
        return stop

    for part in _parts(brackets_quote).finditer(text):
        kind = part.lastgroup
        if kind == "comma":
            comma = part.start()
        elif kind == "disputed":
            done = done if depth else blank_to(comma)
            break
        elif kind == "keyword" and part[0].lower() == "case":
            done = done if depth else blank_to(comma)
            depth += 1
        elif kind == "keyword" and depth:
            depth, kept_to = depth - 1, part.end()
    else:
        done = done if depth else blank_to(len(text))
    return Skimmed("".join(pieces) + text[done:], blanked)


def has_bare_brace(text: str) -> bool:
    """True only if a `{` stands outside strings and comments."""
    parts = _parts(True).finditer(text)
    return next((part[0] for part in parts if part.lastgroup == "disputed"), "") == "{"
