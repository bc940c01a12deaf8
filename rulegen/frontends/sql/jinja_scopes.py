"""Tell when two Jinja tags stand for the same thing, in one file or in two versions of it."""

import re
from hashlib import blake2s
from itertools import pairwise, takewhile
from typing import NamedTuple

STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)

_WORD = re.compile(STRING.pattern + r"|\w+|[=<>!]=|\*\*|//|\S", re.DOTALL)
_BLOCKS = ("if", "for", "macro", "call", "filter", "with", "block")
_MUTATORS = ("append", "extend", "insert", "update", "pop", "remove", "clear", "sort", "reverse")


class _Block(NamedTuple):
    """`outside` has the meanings that its end restores, and `sets` the names that it fills."""

    keyword: str
    key: str
    start: int
    outside: dict[str, str]
    sets: list[str]


class Scopes:
    """Gives each tag a key, from its words and the statements that gave its variables a value."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._meanings: dict[str, str] = {}
        self._blocks: list[_Block] = []

    def key(self, start: int, stop: int) -> str:
        """Tags must come in their order in the text."""
        words = _words(self._text[start + 2 : stop - 2])
        key = self._digest(words)
        if self._text[start + 1] == "%":
            key = self._follow([x for x in words if x not in ("-", "+")] or [""], key, start)
        calls = zip(words, words[1:], words[2:])
        self._bind([name for name, dot, verb in calls if dot == "." and verb in _MUTATORS], key)
        return key

    def _follow(self, words: list[str], key: str, start: int) -> str:
        keyword, blocks = words[0], self._blocks
        names = [*filter(str.isidentifier, takewhile(lambda x: x not in ("=", "in"), words[1:]))]
        if keyword in ("elif", "else") and blocks:
            key = self._digest([blocks[-1].key, key])
            blocks[-1] = blocks[-1]._replace(key=key)
        elif keyword.startswith("end") and blocks:
            block = blocks.pop()
            self._meanings |= block.outside
            if block.sets:
                self._bind(block.sets, self._digest(_words(self._text[block.start : start])))
        elif keyword == "set" and "=" in words:
            self._bind(names, key)
        elif keyword in ("set", *_BLOCKS):
            local = {"for": [*names, "loop"], "with": [*filter(str.isidentifier, words[1:])]}
            own = local.get(keyword, [])
            outside = {name: self._meanings.get(name, "") for name in own}
            blocks.append(_Block(keyword, key, start, outside, names if keyword == "set" else []))
            self._meanings |= dict.fromkeys(own, key)
        return key

    def _bind(self, names: list[str], key: str) -> None:
        """Inside a block it may not happen, so the old meaning counts too."""
        for name in names:
            around = [block.key for block in self._blocks if block.keyword != "macro"]
            self._meanings[name] = self._digest([key, *around, *[name] * bool(around)])

    def _digest(self, words: list[str]) -> str:
        meant = [(word, self._meanings.get(word, "")) for word in words]
        return blake2s(ascii(meant).encode(), digest_size=8).hexdigest()


def spelling(tag: str) -> str:
    """The tag on one line, spaced and quoted in one way."""
    words = _words(tag[2:-2])
    tight = (a in ".([=" or b in ".()[],=:" for a, b in pairwise(["(", *words]))
    return f"{tag[:2]} {''.join(' ' * (not x) + word for x, word in zip(tight, words))} {tag[-2:]}"


def _words(code: str) -> list[str]:
    """Either kind of quote gives the same string."""
    return [f"'{x[1:-1]}'" if x[0] == '"' and "'" not in x else x for x in _WORD.findall(code)]
