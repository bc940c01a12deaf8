"""The one query of a level: route every row, then count labels by node, column and bin."""

from collections.abc import Mapping, Sequence

import numpy as np

from rulegen.engines.database import Database
from rulegen.pruning.totals import Floats
from rulegen.training.parts import Part
from rulegen.warehouse.bins import Bins
from rulegen.warehouse.coding import code_name
from rulegen.warehouse.counts import WEIGHT, Counts, Keys
from rulegen.warehouse.phrases import Phrases, kept, select
from rulegen.warehouse.target import Target


def keys_of(columns: Sequence[Bins], target: Target) -> Keys:
    return Keys(np.cumsum([0, *(bins.size + 1 for bins in columns)]), len(target.classes) or 1)


class Scanner:
    """`source` is the coded table."""

    def __init__(
        self, database: Database, source: str, columns: Sequence[Bins], target: Target
    ) -> None:
        self.database, self.source, self.columns, self.target = database, source, columns, target
        self.sql = Phrases(database.dialect)
        self.layout = keys_of(columns, target)

    def count(self, cases: Mapping[int, str], parts: Sequence[Part], centres: Floats) -> Counts:
        """`cases` route the rows of some trees, and `centres` has a typical label for each node."""
        sums = self._sums()
        stacked = self._stacked([_slot(case, parts[root]) for root, case in cases.items()], centres)
        found = self.database.numbers(
            f"SELECT item, {', '.join(sums)} FROM {stacked} AS t GROUP BY item", 1 + len(sums)
        )
        found = found[found[:, 0].argsort()]
        lines = (
            found[:, 1:] if self.target.weight else np.insert(found[:, 1:], WEIGHT, found[:, 1], 1)
        )
        return Counts(self.layout, found[:, 0].astype(np.int64), lines)

    def _sums(self) -> list[str]:
        weight = self.target.weight and "weight * "
        sums = ["count(*)", *(["sum(weight)"] if weight else [])]
        if not self.target.classes:
            sums += [f"sum({weight}d)", f"sum({weight}d * d)", "min(label)", "max(label)"]
        return sums

    def _stacked(self, slots: list[str], centres: Floats) -> str:
        """A row for each tree, row and column, with its key as `item`."""
        sql, (firsts, labels) = self.sql, self.layout
        big = sql.flavour.big.format
        codes = [code_name(at) for at in range(len(self.columns))]
        carried = kept("weight") if self.target.weight else {}
        beside = kept("label", *carried, *codes)
        if len(slots) == 1 and sql.dialect.name == "spark":
            # Elsewhere even a stack of one pays, since it stops the CASE being copied about.
            routed = select({"item": slots[0], **beside}, self.source)
        else:
            routed = sql.stack(slots, beside, self.source)

        base = f"{big('item')} * {self.layout.a_slot}"
        if self.target.classes:
            base += " + label"
        else:
            # Squares about the node's own mean keep their precision.
            by_slot = [sql.literal(centre) for centre in centres.repeat(2).tolist()]
            carried |= {"label": "label", "d": f"label - {sql.pick('item', by_slot)}"}
        placed = select({"base": base, **carried, **kept(*codes)}, routed, "item >= 0")
        keys = [f"base + ({big(code)} + {first}) * {labels}" for code, first in zip(codes, firsts)]
        return sql.stack(keys, kept(*carried), placed)


def _slot(case: str, part: Part) -> str:
    if not part.held:
        return case
    held = f"(lot + {part.shift}) * {part.held} % {part.of} < {part.held}"
    return f"{case} + CASE WHEN {held} THEN 1 ELSE 0 END"
