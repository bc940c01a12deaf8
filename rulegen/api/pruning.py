"""`rulegen.prune` and `rulegen.pruning_path`."""

from typing import Unpack

import pandas as pd

from rulegen.api.arguments import require_tree
from rulegen.ir.tree import Task, Tree
from rulegen.pruning.cost_complexity import Path
from rulegen.pruning.counting import skeleton_of
from rulegen.pruning.options import Pruning
from rulegen.tables.labels import read_labelled
from rulegen.tables.options import ReadOptions, check_options
from rulegen.tables.sources import Data
from rulegen.training.repruning import counted, prune_as_requested, task_for
from rulegen.training.request import ClassWeight, SizeOptions, make_request


def prune(
    tree: Tree,
    *,
    data: Data | None = None,
    validation: Data | None = None,
    target: str | None = None,
    task: Task | None = None,
    method: str | None = None,
    weight: str | None = None,
    class_weight: ClassWeight = None,
    threads: int | None = None,
    **options: Unpack[SizeOptions],
) -> Tree:
    """A smaller tree, which may answer some rows differently.

    The keywords are the options of `rulegen prune`. `data` supplies counts to a tree that has none,
    and rows for cross-validation and subtree raising.
    """
    require_tree(tree)
    request = make_request(options, method, validation, class_weight=class_weight, threads=threads)
    return prune_as_requested(tree, request, data, validation, target, task, weight).after


def pruning_path(
    tree: Tree,
    *,
    risk: str = "error",
    data: Data | None = None,
    target: str | None = None,
    task: Task | None = None,
    **options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """Each tree of the cost-complexity path: the `alpha` where it starts, `leaves` and `risk`."""
    require_tree(tree)
    check_options(options)
    Pruning(risk=risk)  # Refuses an unknown risk.
    rows = (
        None if data is None else read_labelled(tree, data, target, task_for(tree, task), **options)
    )
    path = Path(skeleton_of(counted(tree, rows)), risk)
    risks = path.along(path.skeleton.risks(risk))
    return pd.DataFrame({"alpha": path.alphas, "leaves": path.leaves, "risk": risks})
