"""Training inside an engine, and the defaults that suit a table of any size."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from rulegen.errors import RulegenError
from rulegen.ir.origin import Origin
from rulegen.ir.tree import Task, Tree
from rulegen.tables import guards
from rulegen.tables.labels import Labelled
from rulegen.training.parts import folds_of, holdout_of
from rulegen.training.plan import Plan
from rulegen.training.request import Request
from rulegen.training.trainer import fit
from rulegen.warehouse.bins import Bins
from rulegen.warehouse.coding import Lots, coded
from rulegen.warehouse.ground import EngineGround
from rulegen.warehouse.location import Location
from rulegen.warehouse.scanning import Scanner, keys_of
from rulegen.warehouse.source import MOST_COUNTS
from rulegen.warehouse.survey import MOST_BINS, survey
from rulegen.warehouse.table import open_table
from rulegen.warehouse.target import Target, read_target

BINS = 256
FOLDS = 5
# Past this many rows, one hold-out judges as well as folds do, and depth needs a limit.
LARGE_TABLE = 50_000
LARGE_HOLDOUT = 0.2
LARGE_DEPTH = 10

logger = logging.getLogger("rulegen")


class Roles(NamedTuple):
    """The columns that the user named. `id` is the key whose hash picks a row's fold."""

    target: str
    weight: str | None
    id: str | None
    ignore: Sequence[str]
    categorical: Sequence[str]


def train_in(
    location: Location,
    roles: Roles,
    task: Task | None,
    bins: int | None,
    request: Request,
    validation: Callable[[Tree], Labelled] | None,
    progress: Callable[[float], None] | None,
) -> Tree:
    target, weight, id, ignore, categorical = roles
    if bins is not None and bins not in range(2, MOST_BINS + 1):
        raise RulegenError(f"--bins must be a whole number from 2 to {MOST_BINS:,}, not {bins}.")
    special = [name for name in (target, weight, id) if name is not None]
    if len(set(special)) < len(special):
        raise RulegenError("The label, the weight and the id must be three different columns.")
    if task is None and target in categorical:
        task = "classification"

    with open_table(location) as table:
        if request.threads:
            table.database.use_threads(request.threads)
        table.check_names([*special, *ignore, *categorical])
        spared = {*special, *ignore}
        names = [name for name in table.names if name not in spared]
        columns = table.columns([*special, *names])
        # MySQL has no type for a UUID, so keys there are often bytes.
        in_mysql = table.sql.dialect.name == "mysql"
        keys = [name for name in names if in_mysql and columns[name].type == "binary"]
        left_out = [guards.leave_out(name, "it holds bytes", can_keep=False) for name in keys]
        names = [name for name in names if name not in keys]
        for name in names:
            columns[name].testable_kind()
        weights = None if weight is None else columns[weight]
        label = read_target(
            table, columns[target], weights, task, request.class_weight, request.can_regress
        )
        regression = label.task == "regression"
        plan = request.plan(regression, label.rows, len(names))
        found = survey(table, [columns[n] for n in names], categorical, label, int(bins or BINS))
        if label.rows > LARGE_TABLE and plan.method != "none":
            request = _with_depth(request, found.columns, label)
        plan = _with_folds(request.plan(regression, label.rows, len(names)), label.rows)

        key = "" if id is None else table.sql.key(columns[id])
        lots = Lots(len(plan.folds) or plan.part.of, int(plan.pruning.seed), key)
        rows = table.database.stage(coded(table, found, label, lots))
        features = tuple(column.scale.feature for column in found.columns)
        origin = Origin(table.name, left_out=(*left_out, *found.left_out))
        blank = Tree(features, (), label.task, label.classes, target, origin=origin)
        scanner = Scanner(table.database, rows, found.columns, label)
        return fit(EngineGround(scanner, blank, 1 + len(plan.folds), progress), plan, validation)


def _with_depth(request: Request, columns: Sequence[Bins], target: Target) -> Request:
    """Fewer levels still, if the last could bring back more counts than are allowed."""
    if request.stopping.max_depth is not None:
        return request
    depth = LARGE_DEPTH
    if target.rows * len(columns) > MOST_COUNTS:
        nodes = MOST_COUNTS // keys_of(columns, target).a_slot
        depth = max(min(depth, nodes.bit_length()), 1)
    logger.info(f"Growing to depth {depth}, a scan a level. --max-depth changes that.")
    return replace(request, stopping=replace(request.stopping, max_depth=depth))


def _with_folds(plan: Plan, rows: int) -> Plan:
    pruning, large = plan.pruning, rows > LARGE_TABLE
    if pruning.folds and not plan.folds:
        raise RulegenError("In a database, --folds is for choosing alpha. Leave it out.")
    if not plan.folds or pruning.folds:
        return plan
    if large and pruning.chooses_alpha(plan.budget) and pruning.select in (None, "best"):
        return replace(plan, part=holdout_of(LARGE_HOLDOUT, pruning.seed), folds=[])
    return replace(plan, folds=folds_of(min(FOLDS, rows), pruning.seed))
