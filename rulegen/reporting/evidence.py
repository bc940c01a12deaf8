"""How well each column alone tells the positive class from the rest."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from rulegen.execute.bands import Banding
from rulegen.execute.memory.metrics import weights_of_evidence
from rulegen.execute.table_counts import LeafCounts
from rulegen.present.blocks import Block, TextTable
from rulegen.reporting.html import percent


class BandEvidence(Struct, frozen=True):
    """A band's labelled rows, their share of all, and their rate of the positive class.

    woe: the weight of evidence, ln(share of the negatives / share of the positives).
    """

    band: str
    rows: int
    share: float
    rate: float
    woe: float


class Evidence(Struct, frozen=True):
    column: str
    information_value: float
    bands: list[BandEvidence]


def evidence_of(
    bandings: Sequence[Banding], counts: Sequence[LeafCounts], focus: int
) -> list[Evidence]:
    """The most informative column first. There is none unless rows of both kinds have labels."""
    found = []
    for banding, (_, _, totals, *_) in zip(bandings, counts):
        if not (totals and (weighed := weights_of_evidence(totals, focus))):
            continue
        woe, value = weighed
        weight, positives = totals.weight, totals.sums[:, 1 + focus]
        bands = [
            BandEvidence(
                banding.labels[at],
                int(totals.rows[at]),
                float(weight[at] / weight.sum()),
                float(positives[at] / weight[at]),
                float(woe[at]),
            )
            for at in np.flatnonzero(weight).tolist()
        ]
        found.append(Evidence(str(banding.column), value, bands))
    return sorted(found, key=lambda each: -round(each.information_value, 12))


def evidence_blocks(found: Sequence[Evidence], positive: str) -> Iterator[Block]:
    if rows := [
        (f"{x.rows:,}", percent(x.share), percent(x.rate), f"{x.woe:+.3f}", x.band)
        for each in found
        for x in each.bands
    ]:
        yield f"Weights of evidence. A higher one means fewer rows that are {positive}:"
        yield TextTable(("Rows", "Share", f"% {positive}", "WoE", "Band"), rows, words=True)
