"""ARFF, the format of Weka and OpenML, dense or sparse. The header declares each column's type."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.data.cells import among, cast_or_none
from rulegen.data.delimited import TextFile
from rulegen.data.header_row import TableFile
from rulegen.errors import RulegenError, plural

# Quoted text, a brace, a comment or a bare word. Commas and spaces only separate these.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[{}]|%.*|[^\s,{}%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")
_ISO_FORMAT = "yyyy-MM-dd'T'HH:mm:ss"
# Java's SimpleDateFormat, as strptime spells it.
_DATE_FIELDS = {
    **{"yyyy": "%Y", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"},
    **{"HH": "%H", "H": "%H", "mm": "%M", "ss": "%S", "SSS": "%f"},
}


class _Attribute(NamedTuple):
    """`details` are a nominal attribute's values, or a date's format."""

    name: str
    type: str
    details: list[str]


class _Malformed(Exception):
    pass


def is_arff(source: TextFile) -> bool:
    with source.lines() as lines:
        first = next((line for line in map(str.strip, lines) if line[:1] not in ("", "%")), "")
    return bool(re.match(r"@relation\s", first, re.IGNORECASE))


def open_arff(source: TextFile) -> TableFile:
    attributes: list[_Attribute] = []
    rows: list[list[str | None]] | None = None
    with source.lines() as lines:
        for number, tokens in _tokenized(lines):
            try:
                if rows is not None:
                    rows.append(_row(tokens, attributes))
                elif tokens[0].lower() == "@data" and attributes:
                    rows = []
                elif tokens[0].lower() != "@relation":
                    attributes.append(_attribute(tokens))
            except _Malformed as error:
                raise RulegenError(
                    f"Line {number:,} of {source.name} {error}. Correct it, or save the table as "
                    "CSV."
                ) from None
    if rows is None:
        raise RulegenError(f"{source.name} has no @data line. Export it again.")
    columns = [
        _column(attribute, pa.array([row[at] for row in rows], pa.string()))
        for at, attribute in enumerate(attributes)
    ]
    return TableFile(
        [attribute.name for attribute in attributes],
        lambda positions: iter([[columns[at] for at in positions]]),
        typed=True,
        from_text=range(len(columns)),
    )


def _tokenized(lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(lines, 1):
        tokens = _TOKEN.findall(line)
        if tokens and tokens[-1].startswith("%"):
            tokens.pop()
        if tokens:
            yield number, tokens


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    if len(token) == 1 or token[-1] != token[0]:
        raise _Malformed("has a quote that is not closed")
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])


def _attribute(tokens: list[str]) -> _Attribute:
    if tokens[0].lower() != "@attribute" or len(tokens) < 3:
        raise _Malformed("should be @attribute, a name and a type")
    name, kind = _unquoted(tokens[1]), tokens[2].lower()
    if kind == "{" and tokens[-1] == "}":
        return _Attribute(name, "nominal", [*map(_unquoted, tokens[3:-1])])
    if kind not in (*_NUMERIC, "string", "date"):
        raise _Malformed(f"gives {name!r} the type {kind!r}, which rulegen cannot read")
    return _Attribute(name, kind, [*map(_unquoted, tokens[3:])])


def _row(tokens: list[str], attributes: list[_Attribute]) -> list[str | None]:
    if "{" in tokens[1:]:
        raise _Malformed("has a weight in braces, which rulegen takes only as a column")
    cells = [None if token == "?" else _unquoted(token) for token in tokens]
    if tokens[0] != "{":
        if len(cells) != len(attributes):
            raise _Malformed(
                f"has {plural(len(cells), 'value')} for {plural(len(attributes), 'attribute')}"
            )
        return cells
    # A sparse row lists positions and values. The rest are 0, or a nominal's first value.
    row: list[str | None] = [
        each.details[0] if each.type == "nominal" and each.details else "0" for each in attributes
    ]
    if tokens[-1] != "}" or len(tokens) % 2:
        raise _Malformed("should be pairs of a position and a value, in braces")
    for position, cell in zip(tokens[1:-1:2], cells[2:-1:2]):
        if not position.isdecimal() or int(position) >= len(row):
            raise _Malformed(f"has {position!r}, which is not the position of an attribute")
        row[int(position)] = cell
    return row


def _column(attribute: _Attribute, cells: Any) -> Any:
    name, kind, details = attribute
    if kind == "date":
        return _dates(name, cells, details[0] if details else _ISO_FORMAT)
    if kind in _NUMERIC:
        for to in (pa.int64(), pa.float64()):
            if (numbers := cast_or_none(cells, to)) is not None:
                return numbers
        distinct = cells.unique()
        stray = next(cell for cell in distinct if cast_or_none(pa.repeat(cell, 1), to) is None)
        raise _undeclared(name, "numeric", stray.as_py())
    if kind == "nominal" and (strays := cells.filter(pc.invert(among(cells, details))).drop_null()):
        raise _undeclared(name, "with a list of values", strays[0].as_py())
    return cells


def _dates(name: str, cells: Any, java_format: str) -> Any:
    def field(found: re.Match[str]) -> str:
        if found[1] is None and found[0] not in _DATE_FIELDS:
            raise RulegenError(
                f"Column {name!r} has the date format {java_format!r}, whose {found[0]!r} rulegen "
                "cannot read. Declare it as a string, or save the table as CSV."
            )
        return _DATE_FIELDS[found[0]] if found[1] is None else found[1]

    pattern = re.sub(r"'([^']*)'|([A-Za-z])\2*", field, java_format.replace("%", "%%"))
    coded, moments = cells.dictionary_encode(), []
    for text in coded.dictionary.to_pylist():
        try:
            moments.append(datetime.strptime(text, pattern))
        except (ValueError, re.error):
            raise _undeclared(name, f"as dates like {java_format}", text) from None
    return pa.array(moments, pa.timestamp("us")).take(coded.indices)


def _undeclared(name: str, declared: str, cell: str) -> RulegenError:
    return RulegenError(
        f"Column {name!r} is declared {declared}, but has {cell[:80]!r}. Correct it, or write ? if "
        "it is missing."
    )
