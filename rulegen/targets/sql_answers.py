"""Answers in SQL. Imported ones go back to their own engine as their author wrote them."""

import re
from collections.abc import Iterable

from rulegen.ir.model import Model
from rulegen.ir.schema import SqlLiteral
from rulegen.ir.tree import Answer, Node
from rulegen.options import EmitOptions
from rulegen.syntax import sql_literals
from rulegen.syntax.dialects import Dialect
from rulegen.targets.sql_conditions import foreign_text

_TEXT = re.compile(r"'[^']*'")
_DIGITS = re.compile(r"(?=\.?\d)0*(\d*)\.?(\d*)")


class Answers:
    def __init__(self, model: Model, dialect: Dialect, options: EmitOptions) -> None:
        self.dialect = dialect
        source = model.literals
        self._written = source.items if source and source.dialect == dialect.name else ()
        self._texts: dict[Answer | None, str] = {
            literal.value: literal.text
            for literal in reversed(self._written)
            # Line breaks and backslashes are spelt again, so that editors cannot change them.
            if literal.type or not sql_literals.needs_escape(str(literal.value))
        }
        self._computed = {
            sql.text: foreign_text(sql, dialect, options) for sql in model.answer_exprs
        }
        self._texts.update(self._computed.items())
        self._spellings = {(literal.value, literal.text) for literal in self._written}
        self._used: set[str] = set()

    def text(self, leaf: Node) -> str:
        if leaf.answer not in self._texts:
            self._texts[leaf.answer] = sql_literals.answer(leaf.answer, self.dialect)
        text = self._texts[leaf.answer]
        # A leaf's own text no longer applies once its answer has been changed.
        if leaf.literal and (leaf.answer, leaf.literal) in self._spellings:
            text = leaf.literal
        self._used.add(text)
        return text

    def setting_the_type(self) -> list[str]:
        """The answers that `text` never gave, without which the CASE would have another type."""
        if self._computed and self.dialect.case_type != "per row":
            # The types of expressions are unknown, so only text is sure to change nothing.
            unused = (text for text in self._computed.values() if text not in self._used)
            return [text for text in unused if not _TEXT.fullmatch(text)]
        kept = [literal for literal in self._written if literal.text in self._used]
        if not kept or self.dialect.case_type == "per row":
            return []
        sized = self.dialect.case_type == "widest" and any(
            literal.type == "decimal" for literal in self._written
        )
        widest = _widest(kept, sized)
        needed = _widest(self._written, sized)
        missing = (
            text for key, (size, text) in needed.items() if size > widest.get(key, (-1, ""))[0]
        )
        return list(dict.fromkeys(missing))


def _widest(literals: Iterable[SqlLiteral], sized: bool) -> dict[tuple[str, int], tuple[int, str]]:
    """For each type, the most digits before the point (0) and after it (1), and who has them."""
    widest: dict[tuple[str, int], tuple[int, str]] = {}
    for literal in literals:
        digits = _DIGITS.search(literal.text)
        exact = sized and literal.type in ("integer", "decimal")
        for side, part in enumerate(digits.groups() if digits and exact else [""]):
            key = literal.type, side
            if literal.type and (key not in widest or len(part) > widest[key][0]):
                widest[key] = len(part), literal.text
    return widest
