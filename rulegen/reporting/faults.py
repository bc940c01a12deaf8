"""The report's faults: each dead branch, and each hole with its nearest lines and an example."""

from collections.abc import Iterator
from itertools import islice, product

from rulegen.errors import plural
from rulegen.ir.conditions import Condition, In, conjuncts
from rulegen.ir.model import Model
from rulegen.ir.rules import Box, condition_of_box
from rulegen.ir.values import NumberSet, ValueSet, from_spans, only_missing
from rulegen.linting.lint import DeadBranches, Gaps
from rulegen.present.blocks import Block, TextTable, left_out
from rulegen.rules.regions import Region, describe_example, region_at
from rulegen.rules.rules import flat_alternatives
from rulegen.solver.path import PathCondition, truth_in_box
from rulegen.solver.search import Solver
from rulegen.syntax.plain import plain

# A gap that falls into more pieces is listed whole.
_MOST_PIECES = 12
_MOST_LINES = 3


def fault_blocks(model: Model, dead: DeadBranches, gaps: Gaps, most: int | None) -> Iterator[Block]:
    brief, schema = most is not None, model.schema
    if findings := sorted(dead.findings, key=lambda finding: finding.line or 0):
        yield f"{plural(len(findings), 'dead branch', 'dead branches')}:"
        rows = [(str(x.line or ""), plain(x.condition, schema, brief), x.reason) for x in findings]
        yield TextTable(("Line", "When", "Why"), rows[:most], details=1, words=True)
        yield from left_out(len(rows), most)
    if holes := [hole for gap in gaps.regions for hole in _holes(model, gap)]:
        verb = "had" if model.assumptions.gaps_filled else "gets"
        yield f"{plural(len(holes), 'hole')}, where a row {verb} no answer:"
        listed = [
            (
                ", ".join(map(str, _nearest_lines(model, hole.condition))),
                plain(hole.condition, schema, brief) + ", and no rule applies" * hole.after_earlier,
                *describe_example(hole, schema),
            )
            for hole in holes[:most]
        ]
        headings = "Nearest lines", "When", "Example", "Note"
        yield TextTable(headings, listed, details=2, words=True)
        yield from left_out(len(holes), most)
    if dead.undecided or gaps.undecided:
        yield "The search ran out of budget, so there may be more faults."


def _holes(model: Model, gap: Region) -> list[Region]:
    """A gap's pieces: each has one interval of each number, or else its missing value."""
    boxes: list[Box] = []
    for alternative in flat_alternatives(gap.condition):
        if gap.after_earlier or (box := _box(alternative)) is None:
            return [gap]
        for earlier in boxes:
            apart = [x for x in earlier if truth_in_box(In(x, earlier[x]), box) is not True]
            if len(apart) == 1 and (name := apart[0]) in box:
                box[name] -= earlier[name]
        boxes.append(box)
    choices = (dict(zip(box, x)) for box in boxes for x in product(*map(_pieces, box.values())))
    if len(pieces := [*islice(choices, _MOST_PIECES + 1)]) > _MOST_PIECES:
        return [gap]
    holes = []
    for condition in map(condition_of_box, pieces):
        solver = Solver(model.assumptions)
        solver.push(condition)
        if found := region_at(solver, PathCondition(model.assumptions)):
            holes.append(found._replace(condition=condition))
    return holes or [gap]


def _box(condition: Condition) -> Box | None:
    tests = [part for part in conjuncts(condition) if isinstance(part, In)]
    return {x.feature: x.values for x in tests} if len(tests) == len(conjuncts(condition)) else None


def _pieces(values: ValueSet) -> list[ValueSet]:
    if not isinstance(values, NumberSet):
        return [values]
    return [
        *(from_spans([span]) for span in values.spans()),
        *[only_missing(True)] * values.missing,
    ]


def _nearest_lines(model: Model, hole: Condition) -> list[int]:
    """Of the arms that just one test keeps from the hole, those that border it or fit it best."""
    box, tree = _box(hole) or {}, model.tree
    ranks: dict[int, tuple[bool, bool, int, int]] = {}
    for index, node in enumerate(tree.nodes):
        for child, condition in zip(tree.children(index), node.conditions):
            truths = {part: truth_in_box(part, box) for part in conjuncts(condition)}
            match [part for part, truth in truths.items() if truth is False]:
                case [In(name, values)] if (line := tree.nodes[child].line) and name in box:
                    cuts = [{*getattr(each, "cuts", ())} for each in (values, box[name])]
                    is_column, known = not model.schema[name].opaque, [*truths.values()]
                    fit = known.count(True), -known.count(None)
                    ranks[line] = is_column, bool(cuts[0] & cuts[1]), *fit
    best = max(ranks.values(), default=None)
    return sorted(line for line, rank in ranks.items() if rank == best)[:_MOST_LINES]
