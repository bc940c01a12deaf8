"""Writing rules as code."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rulegen.api.arguments import require_tree
from rulegen.backends.languages import LANGUAGES, write_in
from rulegen.backends.options import Form, Module, Options
from rulegen.collector import collector_paused
from rulegen.errors import RulegenError
from rulegen.importers.overwriting import check_only_rules
from rulegen.ir.codec import encode
from rulegen.ir.nodes import Answer
from rulegen.ir.outcomes import Output
from rulegen.ir.tree import Tree
from rulegen.outputs import PathLike, write_files
from rulegen.passes.pipeline import optimized

FORMATS = {".json": "model"} | {end: name for name, ends in LANGUAGES.items() for end in ends}
_MODULE_OF: dict[str, Module] = {".mjs": "esm", ".cjs": "commonjs"}


def emit(
    tree: Tree,
    to: str,
    *,
    dialect: str | None = None,
    output: Output = "label",
    name: str = "decide",
    optimize: bool = True,
    flat: bool = False,
    rename: Mapping[str, str] | None = None,
    form: Form = "expression",
    label: Answer | None = None,
    from_table: str | None = None,
    table_alias: str | None = None,
    module: Module = "esm",
    templates: PathLike | None = None,
) -> str:
    """The rules as "python", "javascript" or "sql", which needs a `dialect`.

    output: "label", "probabilities" or "rule" (the id of the rule that answers).
    name: of the function, view or dbt macro, or of the column that a SELECT adds.
    optimize: shrink the tree first, which never changes an answer.
    flat: one rule a line, each with its whole condition. Slower, and meant for reading.
    rename: the model's column names, mapped to those where the code runs.
    form: SQL as an "expression"; a "select" or "view" on `from_table`; a "dbt" macro; or a "where"
        predicate that is true for one `label`.
    table_alias: put before every column in SQL.
    module: JavaScript as "esm" or "commonjs".
    templates: a folder of Jinja templates to use in place of the built-in ones.
    """
    require_tree(tree)
    options = Options(
        dialect=dialect,
        output=output,
        name=name,
        optimize=optimize,
        flat=flat,
        rename=dict(sorted(dict(rename or {}).items())),
        form=form,
        label=label,
        from_table=from_table,
        table_alias=table_alias,
        module=module,
        templates=None if templates is None else os.fspath(templates),
    )
    options.check(tree)
    with collector_paused():
        # Rule ids belong to the optimised tree, whatever `optimize` says.
        if optimize or output == "rule":
            tree = optimized(tree, output)
        return write_in(to, tree, options)


def save(tree: Tree, path: PathLike, **options: Any) -> None:
    """Write the tree in the format that the extension names, with the keywords of `emit`.

    A .json file holds the tree as it is; .py, .sql, .js, .mjs and .cjs hold code. A file that
    holds more than rules, such as a whole query, is never written over.
    """
    require_tree(tree)
    write_files({Path(path): file_text(tree, path, **options)})


def file_text(tree: Tree, path: PathLike, **options: Any) -> str:
    """The text for a file, which is refused if it would replace more than rules."""
    to = format_of(path)
    if module := _MODULE_OF.get(Path(path).suffix.lower()):
        options["module"] = module
    text = encode(tree) if to == "model" else emit(tree, to, **options)
    with collector_paused():
        check_only_rules(path, text)
    return text


def format_of(path: PathLike) -> str:
    if (found := FORMATS.get(Path(path).suffix.lower())) is None:
        raise RulegenError(f"Cannot tell the format of {path}. End it with {', '.join(FORMATS)}.")
    return found
