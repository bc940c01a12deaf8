"""Trees from files and from scikit-learn."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from rulegen.collector import collector_paused
from rulegen.errors import RulegenError
from rulegen.importers.files import blaming, read_text
from rulegen.ir.codec import decode
from rulegen.ir.tree import Tree
from rulegen.outputs import PathLike, refuse_url
from rulegen.tables.options import ReadOptions, as_list, check_options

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
) -> Tree:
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
    with blaming(path), collector_paused():
        if suffix == ".sql":
            from rulegen.importers.sql.reader import read_sql

            return read_sql(text, path.name, dialect, alias)
        from rulegen.importers.python.reader import read_python

        return read_python(text, path.name, function, as_list(feature_names))


def from_sklearn(
    model: object,
    feature_names: Sequence[str] | None = None,
    *,
    booleans: Sequence[str] = (),
    target: str | None = None,
    data: Any = None,
    **options: Unpack[ReadOptions],
) -> Tree:
    """The rules of a fitted scikit-learn tree, bare or in a Pipeline or a search.

    Imputers, encoders and scalers are folded in, so the rules read the raw columns.

    feature_names: the columns, if the model was fitted on an array; x0, x1, ... by default.
    booleans: the true/false columns that no encoder reads. scikit-learn does not record them, and
        they are otherwise taken to hold 0 and 1.
    target: the label's name, for headers and reports.
    data: rows as the model takes them: a frame, an array or a path. They show which columns are
        float32 or boolean, and the rules are checked against the model on each of them.
    """
    from rulegen.importers.scikit.reader import read_model

    check_options(options)
    with collector_paused():
        tree = read_model(model, feature_names, as_list(booleans), data, options)
    return tree.replace(target=target)
