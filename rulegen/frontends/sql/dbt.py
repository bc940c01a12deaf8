"""dbt's Jinja, which is set aside and never rendered."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise

from sqlglot import TokenType

from rulegen.frontends.source import LineError
from rulegen.frontends.sql.jinja_scopes import STRING, Scopes, spelling
from rulegen.frontends.sql.parser import JINJA, SqlParser, TokenRange, Tokens

_OPENER = re.compile(r"\{[{%#]")
_QUOTE_OR_COMMENT = re.compile(r"""['"`#$[]|--|/[*/]""")
_RAW = re.compile(r"\{%[-+]?\s*raw\s*[-+]?%\}")
_END_RAW = re.compile(r"\{%[-+]?\s*endraw\s*[-+]?%\}")
# How rulegen hides a character from Jinja.
_QUOTED = re.compile(r"\{\{ '(\{|\\r)' \}\}")
_CLOSERS = {"{{": re.compile(r"\}\}"), "{%": re.compile(r"%\}"), "{#": re.compile(r"#\}")}
# A statement's stand-in is in a comment.
_STATEMENT = f"/*{JINJA}"
_STAND_IN = re.compile(rf"(?:/\*)?({JINJA}[0-9a-f]+_)(?:\*/)?", re.IGNORECASE)
_KEYWORD = re.compile(r"\{%[-+]?\s*(if|for|elif|else|endif|endfor)\b")
_STRING_OR_BRACE = re.compile(STRING.pattern + "|[{}%]", re.DOTALL)


def without_jinja(text: str, parser: SqlParser) -> Tokens:
    """A text is a template only if some Jinja stands outside its strings and comments."""
    if (opener := _OPENER.search(text)) and _QUOTE_OR_COMMENT.search(text, 0, opener.start()):
        with suppress(LineError):
            tokens = parser.tokens(text)
            if {TokenType.L_BRACE, TokenType.BLOCK_START}.isdisjoint(tokens.types):
                return tokens
    return _stripped(text, parser)


def check_static(case: TokenRange) -> None:
    before, mark, _ = case.text.partition(JINJA)
    if mark:
        raise LineError(
            case.first.line + before.count("\n"),
            "Jinja inside the CASE is not supported, since only dbt knows what it stands for. "
            "Run `dbt compile`, and give the compiled file.",
        )


def with_jinja(text: str, tags: Mapping[str, str]) -> str:
    """The text with each stand-in put back as the tag that it stands for."""
    return _STAND_IN.sub(lambda found: tags.get(found[1].lower(), "Jinja"), text)


def tags_in(span: TokenRange) -> dict[str, str]:
    """By its stand-in, each tag in the span. Two that look alike and may differ are told apart."""
    tags, found, seen = span.tokens.stand_ins, dict[str, str](), Counter[str]()
    for name in _STAND_IN.findall(span.text) if tags else ():
        if name in tags and name not in found:
            seen[tag := spelling(tags[name])] += 1
            found[name] = tag if seen[tag] == 1 else f"{tag}{{# {seen[tag]} #}}"
    return found


def statements_in(span: TokenRange, tags: Mapping[str, str]) -> tuple[str, ...]:
    """In order, and with repeats. `tags` are the span's."""
    found = (tags.get(name, "") for name in (_STAND_IN.findall(span.text) if tags else ()))
    return tuple(tag for tag in found if tag.startswith("{%"))


def statement_places(span: TokenRange) -> str:
    """After which tokens the statements stand, and whether spaces part them from their sides."""
    text, tokens = span.tokens.text, span.tokens.all[span.start : span.stop]
    gaps = (text[before.end + 1 : after.start] for before, after in pairwise(tokens))
    return re.sub(r"\s+", " ", "|".join(f"{n}:{x}" for n, x in enumerate(gaps) if JINJA in x))


def has_statement(span: TokenRange) -> bool:
    """Whether a Jinja statement stands between two of its tokens."""
    return bool(span.tokens.tags) and _STATEMENT in span.text


def open_blocks(case: TokenRange, keywords: Iterable[int]) -> Iterator[tuple[str, ...]]:
    """For each of some tokens in order, the blocks around it that may leave it out of the CASE.

    A block is one branch of an `if`, or the body of a `for`.
    """
    tags = case.tokens.tags
    number, blocks = bisect_left(tags, (case.first.start, "")), list[str]()
    for at in keywords:
        while number < len(tags) and tags[number][0] < case.tokens.all[at].start:
            word = _KEYWORD.match(tags[number][1])
            if word and word[1] not in ("if", "for"):
                del blocks[-1:]
            if word and not word[1].startswith("end"):
                key = tags[number][0] + len(_STATEMENT)
                blocks.append(case.tokens.text[key : case.tokens.text.index("_", key)])
            number += 1
        yield tuple(blocks)


def strings_in_tags(tokens: Tokens) -> Iterator[re.Match[str]]:
    """The strings that Jinja passes to macros, as matches in the file. They may hold SQL."""
    for position, tag in tokens.tags:
        start = tokens.offset(position)
        yield from STRING.finditer(tokens.source, start, start + len(tag))


def _closer(text: str, opener: re.Match[str]) -> re.Match[str] | None:
    """The end of a tag, which is not inside one of its strings or dictionaries."""
    depth, pattern = 0, _CLOSERS[opener[0]]
    for part in _STRING_OR_BRACE.finditer(text, opener.end()) if opener[0] != "{#" else ():
        if not depth and (found := pattern.match(text, part.start())):
            return found
        depth += {"{": 1, "}": -1}.get(part[0], 0)
        if depth < 0:
            break
    return pattern.search(text, opener.end())


def _stripped(text: str, parser: SqlParser) -> Tokens:
    """The tokens, with stand-ins for Jinja. Lines keep their numbers."""
    pieces: list[str] = []
    shifts, done, length = [(0, 0)], 0, 0
    tags: list[tuple[int, str]] = []
    stand_ins: dict[str, str] = {}
    scopes = Scopes(text)
    while opener := _OPENER.search(text, done):
        raw = _RAW.match(text, opener.start())
        closer = _END_RAW.search(text, opener.end()) if raw else _closer(text, opener)
        if closer is None:
            break
        count = len(pieces)
        pieces.append(text[done : opener.start()])
        tag = text[opener.start() : closer.end()]
        if raw:
            shifts.append((length + len(pieces[-1]), raw.end()))
            pieces.append(text[raw.end() : closer.start()])
        elif quoted := _QUOTED.fullmatch(tag):
            pieces.append(quoted[1].replace("\\r", "\r"))
        else:
            if opener[0] != "{#":
                name = f"{JINJA}{scopes.key(opener.start(), closer.end())}_"
                stand_ins[name] = tag
                pieces.append(name if opener[0] == "{{" else f"/*{name}*/")
                tags.append((length + len(pieces[count]) + 1, tag))
            pieces.append("\n" * tag.count("\n"))
        done, length = closer.end(), length + sum(map(len, pieces[count:]))
        shifts.append((length, done))
    tokens = parser.tokens("".join(pieces) + text[done:])
    tokens.source, tokens.shifts, tokens.tags, tokens.stand_ins = text, shifts, tags, stand_ins
    return tokens
