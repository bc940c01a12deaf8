"""An arm that raises where a column of numbers holds text.

SQLite lets any column hold text, and its `.import` makes nothing else. It would then compare
'10' with 5 as text, and put '' above every number, without a word.
"""

import re
from collections.abc import Iterable

# A malformed JSON path is the one error that an expression can raise in words of its own.
RAISE = "json_extract('{}', 'A column of numbers holds text')"

_ARM = re.compile(rf"WHEN 'text' IN \(typeof\(.*?\)\) THEN {re.escape(RAISE)}", re.DOTALL)


def holds_text(columns: Iterable[str]) -> str:
    return f"'text' IN ({', '.join(f'typeof({column})' for column in columns)})"


def without_guard(sql: str) -> str:
    """Emitted SQL less the arm, with every other line where it was."""
    return _ARM.sub(lambda arm: "\n" * arm[0].count("\n"), sql)
