"""`load`, `from_sklearn`, `emit` and `save`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from rulegen.api.arguments import require_model
from rulegen.codegen.emit_options import EmitOptions, Form, Module
from rulegen.codegen.targets import LANGUAGES, write_in
from rulegen.collector import collector_paused
from rulegen.data.read_options import ReadOptions, as_list, check_options
from rulegen.errors import RulegenError
from rulegen.frontends.overwriting import check_only_rules
from rulegen.frontends.source import locating_errors, read_text
from rulegen.ir.model import Model
from rulegen.ir.outputs import Output
from rulegen.ir.serialize import decode, encode
from rulegen.ir.tree import Answer
from rulegen.outputs import PathLike, refuse_url, write_files
from rulegen.passes.manager import optimized

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".sav")
_RULE_SUFFIXES = (".json", ".py", ".txt", ".sql")


def is_pickle(path: Path) -> bool:
    """Whether it is named as one. joblib adds a suffix when it compresses: model.pkl.gz."""
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    return any(each in _PICKLE_SUFFIXES for each in suffixes) and suffixes[-1] not in _RULE_SUFFIXES


def load(
    path: PathLike,
    *,
    dialect: str | None = None,
    alias: str | None = None,
    function: str | None = None,
    feature_names: Sequence[str] | None = None,
) -> Model:
    """Read a model (.json), Python rules (.py, .txt) or a SQL CASE (.sql). Nothing is executed.

    dialect: the engine that SQL was written for; standard SQL by default. SQL that rulegen wrote
        names its own.
    alias: which CASE to read, from a query that has several.
    function: which Python function to read, from a file that has several.
    feature_names: the columns that Python rules call `obj[0]`, `obj[1]` and so on.
    """
    refuse_url(path)
    path = Path(path)
    suffix = path.suffix.lower()
    if is_pickle(path):
        raise RulegenError(
            f"{path} is a pickle, and opening one runs code. If you trust it, convert it first: "
            f"rulegen import {path} -o model.json"
        )
    if suffix not in _RULE_SUFFIXES:
        raise RulegenError(
            f"{path} is not named as rules are. Give a model (.json), Python rules (.py, .txt) "
            "or a SQL CASE (.sql). `rulegen import` also opens .pkl and .joblib files."
        )
    text = read_text(path, limited=suffix != ".json")
    if suffix == ".json":
        return decode(text, str(path))
    with locating_errors(path), collector_paused():
        if suffix == ".sql":
            from rulegen.frontends.sql.importer import read_sql

            return read_sql(text, path.name, dialect, alias)
        from rulegen.frontends.python.importer import read_python

        return read_python(text, path.name, function, as_list(feature_names))


def from_sklearn(
    fitted: object,
    feature_names: Sequence[str] | None = None,
    *,
    booleans: Sequence[str] = (),
    target: str | None = None,
    data: Any = None,
    **options: Unpack[ReadOptions],
) -> Model:
    """The rules of a fitted scikit-learn tree, bare or in a Pipeline or a search.

    Imputers, encoders and scalers are folded in, so the rules read the raw columns.

    feature_names: the columns, if the model was fitted on an array; x0, x1, ... by default.
    booleans: the true/false columns that no encoder reads. scikit-learn does not record them, and
        they are otherwise taken to hold 0 and 1.
    target: the label's name, for headers and reports.
    data: rows as the model takes them: a frame, an array or a path. They show which columns are
        float32 or boolean, and the rules are checked against the model on each of them.
    """
    from rulegen.frontends.sklearn.importer import read_sklearn

    check_options(options)
    with collector_paused():
        model = read_sklearn(fitted, feature_names, as_list(booleans), data, options)
    return model.replace(target=target)


FORMATS = {".json": "model"} | {end: name for name, ends in LANGUAGES.items() for end in ends}
_MODULE_OF: dict[str, Module] = {".mjs": "esm", ".cjs": "commonjs"}


def emit(
    model: Model,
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
    require_model(model)
    options = EmitOptions(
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
    options.check(model)
    with collector_paused():
        # Rule ids belong to the optimised tree, whatever `optimize` says.
        if optimize or output == "rule":
            model = optimized(model, output)
        return write_in(to, model, options)


def save(model: Model, path: PathLike, **options: Any) -> None:
    """Write the tree in the format that the extension names, with the keywords of `emit`.

    A .json file holds the tree as it is; .py, .sql, .js, .mjs and .cjs hold code. A file that
    holds more than rules, such as a whole query, is never written over.
    """
    require_model(model)
    write_files({Path(path): file_text(model, path, **options)})


def file_text(model: Model, path: PathLike, **options: Any) -> str:
    """The text for a file, which is refused if it would replace more than rules."""
    to = format_of(path)
    if module := _MODULE_OF.get(Path(path).suffix.lower()):
        options["module"] = module
    text = encode(model) if to == "model" else emit(model, to, **options)
    with collector_paused():
        check_only_rules(path, text)
    return text


def format_of(path: PathLike) -> str:
    if (found := FORMATS.get(Path(path).suffix.lower())) is None:
        raise RulegenError(f"Cannot tell the format of {path}. End it with {', '.join(FORMATS)}.")
    return found
