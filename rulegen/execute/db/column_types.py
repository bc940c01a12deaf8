"""A database's column, and the kind of value that its type holds."""

import re
from typing import NamedTuple

from rulegen.errors import RulegenError, option
from rulegen.ir.schema import Kind

# The type of a column that holds nothing but NULL, where an engine can tell.
EMPTY = "void"

_WHOLE = r"u?(tiny|small|big|huge)?int(eger|\d+)?|tiny|short|long(long)?|year"
_ZONED = r"timestamptz|timestamp with time zone"
_BINARY = r"bytea|blob|binary(_text)?"
_KINDS: dict[Kind, str] = {
    "number": rf"{_WHOLE}|double|float\d?|real|numeric|(new)?decimal|{EMPTY}",
    "boolean": r"bool(ean)?",
    "date": rf"{_ZONED}|date(time)?|timestamp(_\w+)?",
    "text": r"(var_?|bp)?(char|string)( collate \w+)?|(ci)?text|name|enum|uuid|binary_text",
}
# The first match counts. Each Arrow type holds every value of the types that it stands for.
_ARROW_TYPES = {
    r"ubigint": "uint64",
    r"u?hugeint": None,
    _WHOLE: "int64",
    r"float4?": "float32",
    r"double|float8|real": "float64",
    _KINDS["boolean"]: "bool",
    r"date": "date32",
    rf"{_ZONED}|datetime|timestamp(_ntz)?": "timestamp[us]",
    _BINARY: "binary",
    _KINDS["text"]: "string",
}


class DbColumn(NamedTuple):
    """`type` is the engine's name for it. The `kind` is None if rules cannot test it."""

    name: str
    type: str

    @property
    def kind(self) -> Kind | None:
        return next((kind for kind, types in _KINDS.items() if self.is_a(types)), None)

    @property
    def whole(self) -> bool:
        return self.is_a(_WHOLE)

    @property
    def number_type(self) -> str | None:
        """Its `--column-type`, if numbers. MySQL's YEAR would take the integer 50 for 2050."""
        if self.whole:
            return None if self.is_a("year") else "integer"
        return "float" if self.is_a(r"double|float\d?|real") else None

    @property
    def is_integral(self) -> bool:
        return self.whole or self.kind == "boolean"

    @property
    def zoned(self) -> bool:
        return self.is_a(_ZONED)

    @property
    def binary(self) -> bool:
        return self.is_a(_BINARY)

    @property
    def nested(self) -> bool:
        return self.is_a(r"(?s)struct|map|(struct|map|array)<.*|.*\]")

    @property
    def arrow_type(self) -> str | None:
        """The name of the Arrow type for a driver's values, if there is one."""
        return next((arrow for types, arrow in _ARROW_TYPES.items() if self.is_a(types)), None)

    def testable_kind(self) -> Kind:
        if (kind := self.kind) is None:
            raise RulegenError(
                f"Column {self.name!r} holds {self.type} values, which rules cannot test. Convert "
                f"it to numbers, text, booleans or dates in a {option('query')}, or do without it "
                f"({option('ignore')})."
            )
        return kind

    def is_a(self, types: str) -> bool:
        """Whether the type, without its size, matches a pattern."""
        bare = re.sub(r"\(.*\)", "", self.type, flags=re.DOTALL)
        return re.fullmatch(types, bare, re.IGNORECASE) is not None
