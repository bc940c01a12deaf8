"""Cut dead arms out of a file's text, and prove that the rules left are the same."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

from rulegen.frontends.found import FoundRules, Unread
from rulegen.frontends.source import line_starts
from rulegen.ir.model import Model
from rulegen.ir.retyping import compared_columns, retyped, with_tests
from rulegen.ir.tree import Span
from rulegen.solver.equivalence import check_equivalence
from rulegen.solver.relations import Relations
from rulegen.solver.search import DEFAULT_BUDGET

Scanner = Callable[[str], Iterable[FoundRules | Unread]]

_REST_OF_LINE = re.compile(r"[ \t]*(\r\n?|\n)?")


class SourceText:
    def __init__(self, text: str) -> None:
        self.text = text
        self._starts = line_starts(text)

    def offsets(self, span: Span) -> tuple[int, int]:
        start = self._starts[span.line - 1] + span.column - 1
        return start, self._starts[span.end_line - 1] + span.end_column - 1

    def cut_for(self, span: Span) -> tuple[int, int]:
        """The arm and the spaces on one side of it; its whole lines if it has them to itself."""
        start, stop = self.offsets(span)
        before = self.text[self._starts[span.line - 1] : start]
        rest = _REST_OF_LINE.match(self.text, stop)
        assert rest
        if not rest[1]:
            return start, rest.end()
        if before.strip():
            return start - (len(before) - len(before.rstrip())), stop
        return start - len(before), rest.end()


def without_arms(
    source: SourceText, arms: Sequence[tuple[FoundRules, Span]], scan: Scanner
) -> str | None:
    """The text less the arms, or None unless it reads back as rules that are proved the same."""
    cuts = sorted(source.cut_for(span) for _, span in arms)
    starts = [0, *(stop for _, stop in cuts)]
    kept = [source.text[a:b] for a, b in zip(starts, [*(start for start, _ in cuts), None])]
    places = [0, *accumulate(map(len, kept))]
    result = SourceText("".join(kept))
    after = {
        result.offsets(found.span)[0]: found.model
        for found in scan(result.text)
        if isinstance(found, FoundRules)
    }
    for rules in {rules.span: rules for rules, _ in arms}.values():
        start = source.offsets(rules.span)[0]
        piece = bisect_right(starts, start) - 1
        model = after.get(places[piece] + start - starts[piece])
        if model is None or not _are_equal(rules.model, model):
            return None
    return result.text


def _are_equal(old: Model, new: Model) -> bool:
    """A column that only the dead arms compared with values has lost its type, and gets it back."""
    lost = (new.schema.keys() & old.schema.keys()) - compared_columns(new)
    new = retyped(new, {name: old.schema[name] for name in lost if new.schema[name].kind == "text"})
    if any(old.schema.get(f.name, f).kind != f.kind for f in new.features):
        return False
    relations = Relations(old, new)
    first, second = (with_tests(model, relations.rewritten) for model in (old, new))
    return check_equivalence(first, second, "label", DEFAULT_BUDGET).equal is True
