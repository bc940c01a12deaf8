"""The rows that rules leave unanswered."""

from typing import NamedTuple

from rulegen.ir.conditions import Condition, In
from rulegen.ir.expr import Call, ColumnRef
from rulegen.ir.model import Model
from rulegen.ir.retyping import with_tests
from rulegen.ir.tree import Node
from rulegen.ir.values import only_missing
from rulegen.rules.flattening import leaf_paths
from rulegen.rules.regions import Region, region_at
from rulegen.solver.path import PathCondition
from rulegen.solver.search import Solver


class Gaps(NamedTuple):
    """`undecided` counts the places with no answer that the search could not rule in or out."""

    regions: list[Region]
    undecided: int


def find_gaps(model: Model, written: bool = False) -> Gaps:
    """With `written`, also the rows for which someone wrote NULL."""

    def is_wanted(leaf: Node) -> bool:
        return leaf.answer is None if written else leaf.is_unanswered

    regions: list[Region] = []
    undecided = 0
    if model.is_additive or not any(map(is_wanted, model.tree.leaf_nodes)):
        return Gaps(regions, undecided)
    from rulegen.solver.relations import Relations  # Rules with no gap do not wait for it.

    plain = _with_nan_as_null(model)
    related = with_tests(plain, Relations(plain).rewritten)
    solver, checker = Solver(model.assumptions), Solver(model.assumptions)
    assumed = PathCondition(model.assumptions)
    for (leaf, _), _ in zip(leaf_paths(plain, solver), leaf_paths(related, checker)):
        if is_wanted(model.tree.nodes[leaf]) and (found := checker.has_rows()) is not False:
            if found and (region := region_at(solver, assumed)):
                regions.append(region)
            else:
                undecided += 1
    return Gaps(regions, undecided)


def _with_nan_as_null(model: Model) -> Model:
    """BigQuery's `x IS NULL` as a test of x, where it is kept as SQL to tell NULL from NaN."""

    def convert(test: In) -> Condition:
        sql = model.schema[test.feature].opaque
        match sql and sql.call:
            case Call("is_null", (ColumnRef(name),)) if name in model.schema:
                missing = only_missing(model.schema[name].ordered)
                return In(name, missing if test.values.has(True) else ~missing)
        return test

    return with_tests(model, convert) if any(f.opaque for f in model.features) else model
