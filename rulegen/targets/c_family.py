"""How Java, C and Go write literals, which is much alike."""

import math
from collections.abc import Callable, Mapping

from rulegen.ir.tree import Answer

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def literals(
    escape: Callable[[str], str], special: Mapping[str, str]
) -> Callable[[Answer | None], str]:
    """`escape` spells one letter of a string. `special` has floats that need a name, by `repr`."""

    def literal(value: Answer | None) -> str:
        if isinstance(value, str):
            return '"' + "".join([_ESCAPES.get(x) or escape(x) for x in value]) + '"'
        if isinstance(value, float) and not (value and math.isfinite(value)):
            return special.get(repr(value), repr(value))
        return repr(value).lower().replace("e+", "e")

    return literal


def octal(letter: str) -> str:
    """Its bytes in UTF-8. Unlike a hexadecimal escape in C, an octal one has an end."""
    return "".join(f"\\{byte:03o}" for byte in letter.encode(errors="surrogatepass"))
