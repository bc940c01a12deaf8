"""What `optimize` prints: what each pass removed and why, and the gaps."""

from collections.abc import Iterator
from typing import NamedTuple

from rulegen.errors import plural
from rulegen.ir.binary import BinaryNode, Leaf, Subtree, is_gap, preorder
from rulegen.ir.conditions import ALWAYS, count_tests, tests_of
from rulegen.ir.model import Model, limits_rows
from rulegen.linting.lint import Gaps
from rulegen.passes.context import Finding
from rulegen.passes.manager import SUM_PASSES, Optimization
from rulegen.passes.merge_trees import BASE
from rulegen.present.blocks import Block, TextTable, left_out
from rulegen.rules.regions import describe_example, describe_rows
from rulegen.solver.sums import addends, sums_exactly
from rulegen.syntax.wording import OPAQUE_CAVEAT, describe, describe_assumptions, describe_size


class PassSummary(NamedTuple):
    """What one pass did in all of its runs."""

    name: str
    tests: int
    rules: int
    findings: list[Finding]


def pass_summaries(optimization: Optimization) -> list[PassSummary]:
    totals: dict[str, PassSummary] = {}
    sizes = {at: (t.n_tests, t.n_leaves) for at, t in enumerate(optimization.before.all_trees)}
    for name, findings, root, tree, absorbed in optimization.steps:
        tests, rules = map(sum, zip(*(sizes.pop(at, (0, 0)) for at in (tree, *absorbed))))
        tests_left, rules_left = sizes[tree] = (0, 0) if tree == BASE else _size(root)
        total = totals.setdefault(name, PassSummary(name, 0, 0, []))
        total.findings.extend(findings)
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
    for name, tests, rules, findings in pass_summaries(optimization):
        parts = (len(findings), "tree", "") if name in SUM_PASSES else (rules, "leaf", "leaves")
        counts = (tests, "test", ""), parts
        fewer = [plural(*each) for each in counts if each[0] > 0]
        rewrote = f"rewrote {plural(len(findings), 'test')}"
        yield f"{name} {'removed ' + ' and '.join(fewer) if fewer else rewrote}:"
        yield from finding_blocks(findings, before, most)
    if len(after.trees) > 1 and not sums_exactly(addends(after)):
        yield (
            "The trees were left apart: their scores round when they are added, so another order "
            "would change the last digits."
        )


def finding_blocks(findings: list[Finding], model: Model, most: int | None) -> Iterator[Block]:
    def row(finding: Finding) -> tuple[str, str]:
        place = "" if finding.line is None else f"line {finding.line}"
        if finding.tree is not None and not place:
            place = "overrides" if finding.tree == len(model.trees) else f"tree {finding.tree + 1}"
        if finding.condition == ALWAYS and finding.tree is not None:
            return place, finding.reason
        is_opaque = any(model.schema[x.feature].opaque for x in tests_of(finding.condition))
        caveat = f" ({OPAQUE_CAVEAT})" if is_opaque else ""
        test = describe(finding.condition, model.schema, brief=most is not None)
        return place, f"{test}: {finding.reason}{caveat}"

    in_order = sorted(findings, key=lambda finding: finding.line or 0)
    yield TextTable(("Where", "Test"), [*map(row, in_order[:most])])
    yield from left_out(len(findings), most)


def gap_blocks(gaps: Gaps, model: Model, most: int | None) -> Iterator[Block]:
    if gaps.undecided:
        places = plural(gaps.undecided, "place")
        yield f"The search ran out of budget on {places} with no answer, which rows may reach."
    if not gaps.regions:
        return
    filled = model.assumptions.gaps_filled
    verb = "had" if filled else "gets"
    yield f"{plural(len(gaps.regions), 'gap')}, where a row {verb} no answer:"
    rows = [
        (
            str(number),
            describe_rows(
                region.condition, region.after_earlier, model.schema, brief=most is not None
            ),
            *describe_example(region, model.schema),
        )
        for number, region in enumerate(gaps.regions[:most], 1)
    ]
    yield TextTable(("Gap", "When", "Example", "Note"), rows, details=2)
    yield from left_out(len(gaps.regions), most)
    if holes := gaps.holes:
        yield f"That includes {plural(len(holes), 'hole')} between two ranges:"
        lines = (f"line {hole.span.line}" if hole.span else "" for hole in holes[:most])
        yield TextTable(("Where", "Hole"), [(at, hole.message) for at, hole in zip(lines, holes)])
        yield from left_out(len(holes), most)
    if not filled:
        yield "If any answer will do in the gaps, --fill-gaps lets the optimiser use them."
