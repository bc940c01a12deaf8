"""Names, text, numbers and dates as each SQL dialect spells them."""

import itertools
import math
import re
from collections.abc import Callable
from decimal import Decimal

from rulegen.errors import RulegenError, option
from rulegen.ir.schema import date_text
from rulegen.ir.tree import Answer
from rulegen.ir.values import MAX_EXACT
from rulegen.syntax.dialects import Dialect

# Editors and version control rewrite line ends, so no control character goes into a file raw.
_CONTROL = r"\x01-\x1f\x7f\x85\u2028\u2029"
_IS_CONTROL = re.compile(f"[{_CONTROL}]")
_NEEDS_ESCAPE = re.compile(rf"[{_CONTROL}\\]")
_NEEDS_BACKSLASH = re.compile(rf"[{_CONTROL}\\']|(?<=\$)\{{")
_UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")
_SHORT_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "\\": r"\\", "'": r"\'"}

# Larger whole numbers would be rounded to meet a float32 column.
_LARGEST_WHOLE = 2**24
_SMALLEST_FOR_SQLITE = 1e-250


def identifier(name: str, dialect: Dialect, is_column: bool = True) -> str:
    if not fits_as_name(name, dialect, is_column):
        raise RulegenError(
            f"{dialect.title} cannot have the name {name!r}. If it is a column's, give it another "
            f"with {option('rename', 'OLD NEW')}."
        )
    opening, closing = dialect.quotes[0], dialect.quotes[1]
    return opening + name.replace(closing, closing * 2) + closing


def qualified(name: str, dialect: Dialect) -> str:
    """The name of a table or view, in which dots part the schema from the rest."""
    return ".".join(identifier(part, dialect, is_column=False) for part in name.split("."))


def fits_as_name(name: str, dialect: Dialect, is_column: bool = True) -> bool:
    if _UNWRITABLE.search(name) or re.search(dialect.unfit_name, name):
        return False
    if is_column and dialect.unfit_column and re.search(dialect.unfit_column, name):
        return False
    return len(name.encode() if dialect.names_count_bytes else name) <= dialect.longest_name


def string(text: str, dialect: Dialect) -> str:
    if _UNWRITABLE.search(text):
        raise RulegenError(
            f"SQL cannot hold the text {text!r}. Take the NUL or the broken character out of it."
        )
    return STRING_STYLES[dialect.strings](text)


def needs_escape(text: str) -> bool:
    return bool(_NEEDS_ESCAPE.search(text) or _UNWRITABLE.search(text))


def threshold(number: float, dialect: Dialect, column_type: str | None = None) -> str:
    """A whole one is an integer, which integer columns compare with fastest."""
    largest = MAX_EXACT - 1 if column_type == "integer" else _LARGEST_WHOLE
    if number.is_integer() and abs(number) <= largest:
        return str(int(number))
    # Beside a float column a decimal becomes a float, and even a float32 holds these exactly.
    if column_type == "float" and len(text := repr(number)) <= 8 and Decimal(text) == number:
        return text.replace("e+", "e")
    return _float(number, dialect)


def date(seconds: float, dialect: Dialect) -> str:
    text = date_text(seconds)
    whole, point, fraction = text.partition(".")
    if " " not in text:
        return dialect.date.format(text)
    return dialect.timestamp.format(text, whole, point + fraction).removesuffix(" + 0")


def answer(value: Answer | None, dialect: Dialect) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return string(value, dialect)
    if isinstance(value, bool):
        return dialect.booleans[value]
    if isinstance(value, float):
        return dialect.float_answer.format(_float(value, dialect))
    if not -(2**63) <= value < 2**63:
        raise RulegenError(f"The answer {value} is too large for SQL's integers. Make it text.")
    return str(value)


def _float(number: float, dialect: Dialect) -> str:
    text = repr(number).replace("e+", "e")
    if dialect.floats == "exponent":
        return text if "e" in text else f"{text.removesuffix('.0')}e0"
    if dialect.floats == "plain" or number == 0:
        return text
    # SQLite 3.40 rounds twice, so it misreads a decimal that lies near the middle of two floats,
    # and it misreads the very small ones however they are spelt.
    if abs(number) < _SMALLEST_FOR_SQLITE:
        return f"({_float(number * 2.0**512, dialect)} / {_float(2.0**512, dialect)})"
    spacing = math.ulp(math.nextafter(number, 0))
    if float(abs(Decimal(text) - Decimal(number))) < 0.45 * spacing:
        return text
    return f"{number:#.17g}".replace("e+", "e")


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _concatenated(text: str, function: str, link: str, prefix: str = "") -> str:
    pieces = []
    for is_control, letters in itertools.groupby(text, lambda c: bool(_IS_CONTROL.match(c))):
        if is_control:
            pieces += [f"{function}({ord(letter)})" for letter in letters]
        else:
            pieces.append(prefix + _quoted("".join(letters)))
    return f" {link} ".join(pieces) or f"{prefix}''"


def _escape(match: re.Match[str]) -> str:
    return _SHORT_ESCAPES.get(match[0]) or f"\\u{ord(match[0]):04x}"


def _escape_string(text: str) -> str:
    """E'...' means the same whatever standard_conforming_strings is."""
    escaped = _NEEDS_ESCAPE.sub(_escape, text)
    return _quoted(text) if escaped == text else f"E{_quoted(escaped)}"


def _hex_string(text: str) -> str:
    """Hexadecimal means the same whether or not NO_BACKSLASH_ESCAPES is on.

    It also survives in a view, where MySQL 9.6 garbles other text that is compared with bytes.
    """
    if _NEEDS_ESCAPE.search(text) or not text.isascii():
        return f"CONVERT(x'{text.encode().hex()}' USING utf8mb4)"
    return _quoted(text)


def _escape_bytes(match: re.Match[str]) -> str:
    return _SHORT_ESCAPES.get(match[0]) or "".join(f"\\x{x:02x}" for x in match[0].encode())


STRING_STYLES: dict[str, Callable[[str], str]] = {
    "chr": lambda text: _concatenated(text, "chr", "||"),
    "char": lambda text: _concatenated(text, "char", "||"),
    "national": lambda text: _concatenated(text, "NCHAR", "+", prefix="N"),
    "escape": _escape_string,
    "hex": _hex_string,
    "bytes": lambda text: _quoted(_NEEDS_ESCAPE.sub(_escape_bytes, text)),
    # Spark substitutes ${variables} even inside quotes.
    "backslash": lambda text: f"'{_NEEDS_BACKSLASH.sub(_escape, text)}'",
}
