"""dbt's Jinja, which is set aside and never rendered."""

import re
from contextlib import suppress

from sqlglot import TokenType

from rulegen.frontends.source import LineError
from rulegen.frontends.sql.parser import SqlParser, TokenRange, Tokens

_MARK = "__jinja__"
_OPENER = re.compile(r"\{[{%#]")
_RAW = re.compile(r"\{%[-+]?\s*raw\s*[-+]?%\}")
_END_RAW = re.compile(r"\{%[-+]?\s*endraw\s*[-+]?%\}")
# How rulegen hides a character from Jinja.
_QUOTED = re.compile(r"\{\{ '(\{|\\r)' \}\}")
_CLOSERS = {"{{": re.compile(r"\}\}"), "{%": re.compile(r"%\}"), "{#": re.compile(r"#\}")}
_STAND_INS = {"{{": f" {_MARK} ", "{%": f"/*{_MARK}*/", "{#": ""}


def without_jinja(text: str, parser: SqlParser) -> Tokens:
    """A text is a template only if some Jinja stands outside its strings and comments."""
    if _OPENER.search(text):
        with suppress(LineError):
            tokens = parser.tokens(text)
            if {TokenType.L_BRACE, TokenType.BLOCK_START}.isdisjoint(tokens.types):
                return tokens
    stripped, shifts = _stripped(text)
    tokens = parser.tokens(stripped)
    tokens.source, tokens.shifts = text, shifts
    return tokens


def count_tags(tokens: Tokens) -> int:
    """How many Jinja expressions and statements were set aside."""
    return tokens.text.count(_MARK)


def check_static(case: TokenRange) -> None:
    before, mark, _ = case.text.partition(_MARK)
    if mark:
        raise LineError(
            case.first.line + before.count("\n"),
            "Jinja inside the CASE is not supported, since only dbt knows what it stands for. "
            "Run `dbt compile`, and give the compiled file.",
        )


def _stripped(text: str) -> tuple[str, list[tuple[int, int]]]:
    """The text with stand-ins for Jinja, and its `Tokens.shifts`. Lines keep their numbers."""
    pieces: list[str] = []
    shifts, done, length = [(0, 0)], 0, 0
    while opener := _OPENER.search(text, done):
        raw = _RAW.match(text, opener.start())
        closer = (_END_RAW if raw else _CLOSERS[opener[0]]).search(text, opener.end())
        if closer is None:
            break
        count = len(pieces)
        pieces.append(text[done : opener.start()])
        if raw:
            shifts.append((length + len(pieces[-1]), raw.end()))
            pieces.append(text[raw.end() : closer.start()])
        elif quoted := _QUOTED.fullmatch(text, opener.start(), closer.end()):
            pieces.append(quoted[1].replace("\\r", "\r"))
        else:
            pieces += _STAND_INS[opener[0]], "\n" * text.count("\n", opener.end(), closer.end())
        done, length = closer.end(), length + sum(map(len, pieces[count:]))
        shifts.append((length, done))
    return "".join(pieces) + text[done:], shifts
