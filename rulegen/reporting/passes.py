"""Every pass, with what it removed from this tree."""

import inspect
from collections.abc import Iterator
from typing import NamedTuple

from rulegen.analysis.account import Removal, finding_blocks, removals
from rulegen.analysis.layout import Block
from rulegen.passes.pipeline import PASSES
from rulegen.passes.self_check import Optimization


class PassRow(NamedTuple):
    name: str
    job: str
    tests: int
    rules: int
    findings: list[Block]


def pass_rows(optimization: Optimization, most: int | None) -> Iterator[PassRow]:
    done = {removal.name: removal for removal in removals(optimization)}
    for name, function in PASSES.items():
        _, tests, rules, findings = done.get(name, Removal(name, 0, 0, []))
        blocks = [*finding_blocks(findings, optimization.before, most)] if findings else []
        job = (inspect.getdoc(function) or "").partition("\n")[0]
        yield PassRow(name, job, tests, rules, blocks)
