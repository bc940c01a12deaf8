"""Checking deployed files against their model."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Unpack

from rulegen.api.arguments import require_tree
from rulegen.api.emitting import format_of
from rulegen.collector import collector_paused
from rulegen.engines.database import Database
from rulegen.engines.drivers import connect
from rulegen.errors import RulegenError
from rulegen.ir.evaluate import Row
from rulegen.ir.outcomes import Output, check_output
from rulegen.ir.retyping import untyped
from rulegen.ir.tree import Tree
from rulegen.outputs import PathLike
from rulegen.tables.options import ReadOptions, as_list, check_options
from rulegen.verification.deployed import Deployed
from rulegen.verification.findings import Verification
from rulegen.verification.servers import by_dialect, urls_for
from rulegen.verification.trial import Trial

if TYPE_CHECKING:
    from rulegen.tables.sources import Data


def verify(
    tree: Tree,
    files: PathLike | Iterable[PathLike],
    *,
    data: "Data | None" = None,
    database: str | Sequence[str] | None = None,
    dialect: str | None = None,
    output: Output = "label",
    name: str = "decide",
    **reading: Unpack[ReadOptions],
) -> Verification:
    """Run .py, .js and .sql files, and compare their answers with the tree's. See `.ok`.

    The rows reach every rule, sit on and beside every threshold, and hold missing values and unseen
    categories; `data` adds a table's. SQL runs on the `database` URL of its dialect, or else on an
    embedded SQLite, DuckDB or Spark. `dialect`, `output` and `name` describe files that have no
    rulegen header. This runs the files, so give it only files that you trust.
    """
    require_tree(tree)
    check_options(reading)
    servers = by_dialect(as_list(database))
    if dialect is None and len(servers) == 1:
        [dialect] = servers
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not paths:
        raise RulegenError("There is nothing to verify. Name a .py, .js or .sql file.")
    defaults = {"dialect": dialect, "output": output, "name": name}
    deployed = [Deployed(path, format_of(path), defaults) for path in paths]
    for file in deployed:
        check_output(tree, file.options.output)

    engines = urls_for(deployed, servers)
    with ExitStack() as stack, collector_paused():
        opened: dict[str, Database] = {
            url: stack.enter_context(connect(url)) for url in dict.fromkeys(engines) if url
        }
        rows = [] if data is None else _rows_of(tree, data, reading)
        trials = {
            kind: Trial(tree, kind, [f for f in deployed if f.options.output == kind], rows)
            for kind in dict.fromkeys(file.options.output for file in deployed)
        }
        results = [
            trials[file.options.output].check(file, opened.get(url))
            for file, url in zip(deployed, engines)
        ]
    return Verification(tuple(results))


def _rows_of(tree: Tree, data: "Data", reading: ReadOptions) -> Sequence[Row]:
    from rulegen.tables.features import rows_of, with_text
    from rulegen.tables.sources import frame_for

    frame = with_text(frame_for(tree, data, **reading), untyped(tree))
    return rows_of(frame, tree.used_features)
