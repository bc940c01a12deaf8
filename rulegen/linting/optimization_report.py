"""What `optimize` prints: what each pass removed and why."""

from collections.abc import Iterator
from typing import NamedTuple

from rulegen.errors import plural
from rulegen.ir.binary import BinaryNode, Leaf, Subtree, is_gap, preorder
from rulegen.ir.conditions import ALWAYS, count_tests, tests_of
from rulegen.ir.model import Model, limits_rows
from rulegen.linting.listing import place
from rulegen.passes.context import Remark
from rulegen.passes.manager import SUM_PASSES, Optimization
from rulegen.passes.merge_trees import BASE
from rulegen.present.blocks import Block, TextTable, left_out
from rulegen.solver.sums import addends, sums_exactly
from rulegen.syntax.wording import OPAQUE_CAVEAT, describe, describe_assumptions, describe_size


class PassSummary(NamedTuple):
    """What one pass did in all of its runs."""

    name: str
    tests: int
    rules: int
    remarks: list[Remark]


def pass_summaries(optimization: Optimization) -> list[PassSummary]:
    totals: dict[str, PassSummary] = {}
    sizes = {at: (t.n_tests, t.n_leaves) for at, t in enumerate(optimization.before.all_trees)}
    for name, remarks, root, tree, absorbed in optimization.steps:
        tests, rules = map(sum, zip(*(sizes.pop(at, (0, 0)) for at in (tree, *absorbed))))
        tests_left, rules_left = sizes[tree] = (0, 0) if tree == BASE else _size(root)
        total = totals.setdefault(name, PassSummary(name, 0, 0, []))
        total.remarks.extend(remarks)
        totals[name] = total._replace(
            tests=total.tests + tests - tests_left,
            rules=total.rules + rules - rules_left,
        )
    return list(totals.values())


def _size(root: Subtree) -> tuple[int, int]:
    parts = list(preorder(root))
    tests = sum(count_tests(part.condition) for part in parts if isinstance(part, BinaryNode))
    return tests, sum(isinstance(part, Leaf) and not is_gap(part) for part in parts)


def report_blocks(optimization: Optimization, most: int | None) -> Iterator[Block]:
    before, after = optimization.before, optimization.after
    if optimization.steps:
        kept = "probabilities" if after.optimized_for == "probabilities" else "answer"
        kept = "score" if after.is_additive else kept
        rows = "answered row" if after.assumptions.gaps_filled else "row"
        if limits_rows(after.assumptions):
            rows += " that keeps to the assumptions"
        yield (
            f"From {describe_size(before)} to {describe_size(after)}. "
            f"Proved: the same {kept} on every {rows}."
        )
    else:
        yield f"{describe_size(before)}. Nothing was removed."
    yield from describe_assumptions(after)
    for name, tests, rules, remarks in pass_summaries(optimization):
        parts = (len(remarks), "tree", "") if name in SUM_PASSES else (rules, "leaf", "leaves")
        counts = (tests, "test", ""), parts
        fewer = [plural(*each) for each in counts if each[0] > 0]
        rewrote = f"rewrote {plural(len(remarks), 'test')}"
        yield f"{name} {'removed ' + ' and '.join(fewer) if fewer else rewrote}:"
        yield from remark_blocks(remarks, before, most)
    if len(after.trees) > 1 and not sums_exactly(addends(after)):
        yield (
            "The trees were left apart: their scores round when they are added, so another order "
            "would change the last digits."
        )


def remark_blocks(remarks: list[Remark], model: Model, most: int | None) -> Iterator[Block]:
    def row(remark: Remark) -> tuple[str, str]:
        where = place(model, remark.span, remark.tree)
        if remark.condition == ALWAYS and remark.tree is not None:
            return where, remark.reason
        is_opaque = any(model.schema[x.feature].opaque for x in tests_of(remark.condition))
        caveat = f" ({OPAQUE_CAVEAT})" if is_opaque else ""
        test = describe(remark.condition, model.schema, brief=most is not None)
        return where, f"{test}: {remark.reason}{caveat}"

    in_order = sorted(remarks, key=lambda remark: remark.line or 0)
    yield TextTable(("Where", "Test"), [*map(row, in_order[:most])])
    yield from left_out(len(remarks), most)
