"""An arm that raises where a column holds a value of the wrong type.

SQLite lets any column hold anything, and its `.import` makes only text. Without a word, it would
compare '10' with 5 as text, take 'true' for false, and take '01/02/2024' for a missing date.
"""

import re
from collections.abc import Mapping

from rulegen.ir.tree import Tree
from rulegen.ir.values import CategorySet

COMMENT = "SQLite does not check types"
# A malformed JSON path is the one error that an expression can raise in words of its own.
RAISE = "json_extract('{}', 'A column holds a value of the wrong type')"

_ARM = re.compile(rf"/\* {COMMENT} \*/\s+WHEN .*? THEN {re.escape(RAISE)}", re.DOTALL)
_NUMBER_LIKE = re.compile(r"\s*[-+.\d][-+.\deE]*\s*")


def wrong_types(tree: Tree, operands: Mapping[str, str]) -> list[str]:
    """Conditions of which any shows such a value. `operands` has each feature's SQL."""
    kinds = {f.name: f.kind for f in tree.used_features if not f.opaque}
    # A number can only be mistaken for a category that looks like one.
    coded = {
        test.feature
        for test in (tree.tests() if "text" in kinds.values() else ())
        if isinstance(test.values, CategorySet)
        and any(_NUMBER_LIKE.fullmatch(str(member)) for member in test.values.members)
    }
    numbers = [
        f"typeof({operands[n]})" for n, kind in kinds.items() if kind in ("number", "boolean")
    ]
    found = [f"'text' IN ({', '.join(numbers)})"] if numbers else []
    for name, kind in kinds.items():
        column = operands[name]
        if kind == "date":
            found.append(f"(substr({column}, 5, 1) = '-') + (unixepoch({column}) IS NOT NULL) < 2")
        elif name in coded:
            found.append(f"typeof({column}) IN ('integer', 'real')")
    return found


def without_guard(sql: str) -> str:
    """Emitted SQL less the arm, with every other line where it was."""
    return _ARM.sub(lambda arm: "\n" * arm[0].count("\n"), sql)
