"""`load`, `from_sklearn`, `from_booster`, `emit` and `save`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from rulegen.api.arguments import public
from rulegen.collector import collector_paused
from rulegen.errors import RulegenError, listing, option
from rulegen.files import PathLike, refuse_url, write_files
from rulegen.frontends.fitted.saved_files import library_of, open_saved, without_scikit_learn
from rulegen.frontends.registry import IMPORTERS, import_rules
from rulegen.frontends.source import locating_errors, read_text
from rulegen.ir.model import Model
from rulegen.ir.overrides import lifted
from rulegen.ir.serialize import decode, encode
from rulegen.ir.tree import Answer
from rulegen.ir.validate import validate
from rulegen.options import (
    Data,
    EmitOptions,
    LoadOptions,
    ReadOptions,
    TargetName,
    as_list,
    with_defaults,
)

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".sav")
_RULE_SUFFIXES = (".json", *IMPORTERS)


def is_pickle(path: Path) -> bool:
    """Whether it is named as one. joblib adds a suffix when it compresses: model.pkl.gz."""
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    return any(each in _PICKLE_SUFFIXES for each in suffixes) and suffixes[-1] not in _RULE_SUFFIXES


def is_fitted_file(path: Path) -> bool:
    """Whether it holds a model that another library fitted."""
    return is_pickle(path) or library_of(path) is not None


def import_fitted_file(
    path: Path,
    feature_names: Sequence[str] | None = None,
    booleans: Sequence[str] = (),
    data: Data = None,
    missing_value: float | None = None,
    **options: Unpack[ReadOptions],
) -> Model:
    """Import a library's saved file, or a pickle. Opening a pickle runs code."""
    from rulegen.frontends.fitted.fitted_model import import_fitted
    from rulegen.frontends.fitted.pickles import open_pickle

    with locating_errors(path), collector_paused(), without_scikit_learn(library_of(path)):
        fitted = open_pickle(path) if is_pickle(path) else open_saved(path)
        model = import_fitted(
            fitted, feature_names, as_list(booleans), data, options, missing_value
        )
    return model.with_origin(source=path.name)


def with_class_names(model: Model, names: Sequence[Answer] | None) -> Model:
    """An imported ensemble with these labels in place of its own, in order."""
    if names is None:
        return model
    if not (model.is_additive and model.classes):
        raise RulegenError(
            f"{option('classes')} is for an ensemble that gives classes. Leave it out."
        )
    given = [name.item() if hasattr(name, "item") else name for name in names]
    if not len({*given}) == len(given) == len(model.classes):
        raise RulegenError(
            f"The model has {len(model.classes):,} classes, so {option('classes')} needs that "
            f"many different names, not {listing(given)}."
        )
    positive = dict(zip(model.classes, given)).get(model.decision.positive)  # type: ignore[arg-type]
    named = model.replace(classes=tuple(given), decision=replace(model.decision, positive=positive))
    validate(named)
    return named


@public
def load(path: PathLike, **options: Unpack[LoadOptions]) -> Model:
    """Read a model (.json), Python rules (.py, .txt) or a SQL CASE (.sql). Nothing is executed.

    It also reads the files that XGBoost, LightGBM and CatBoost save.

    Args:
        path: The file. SQL is read as standard SQL, unless `dialect` or its header names an engine.
        **options: How to read a rule file.

    Returns:
        The model, as it was written: not optimised.

    Example:
        >>> rulegen.load("samples/emitted/golf.json")
        <Model for 'Decision': 5 rules, 4 tests>
    """
    refuse_url(path)
    path = Path(path)
    suffix = path.suffix.lower()
    if is_pickle(path):
        raise RulegenError(
            f"{path} is a pickle, and opening one runs code. If you trust it, convert it first: "
            f"rulegen import {path} -o model.json"
        )
    if library_of(path):
        return import_fitted_file(path, options.get("feature_names"))
    if suffix not in _RULE_SUFFIXES:
        raise RulegenError(
            f"{path} is not a rule file. Give a model (.json), Python rules (.py, .txt) "
            "or a SQL CASE (.sql), or a file saved by XGBoost, LightGBM or CatBoost. "
            "`rulegen import` also opens .pkl and .joblib files."
        )
    text = read_text(path, limited=suffix != ".json")
    if suffix == ".json":
        return decode(text, str(path))
    with locating_errors(path), collector_paused():
        return lifted(import_rules(path, text, options))


@public
def from_sklearn(
    model: object,
    feature_names: Sequence[str] | None = None,
    *,
    booleans: Sequence[str] = (),
    target: str | None = None,
    data: Data = None,
    **options: Unpack[ReadOptions],
) -> Model:
    """Import a fitted tree, forest or boosted model, bare or in a Pipeline or a search.

    It may be scikit-learn's own, or from XGBoost, LightGBM or CatBoost.
    Imputers, encoders and scalers are folded in, so the rules read the raw columns.

    Args:
        model: The fitted estimator.
        feature_names: The columns, if it was fitted on an array; x0, x1, ... by default.
        booleans: The true/false columns that no encoder reads, which scikit-learn does not record.
        target: The label's name, for headers and reports.
        data: Rows as the estimator takes them. They show which columns are float32 or boolean, and
            the rules are checked against the estimator on each of them.
        **options: How to read `data`.

    Returns:
        A model that gives the estimator's answer on every row.

    Example:
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> fitted = DecisionTreeClassifier().fit([[1], [2]], ["low", "high"])
        >>> rulegen.from_sklearn(fitted, ["x"])
        <Model: 2 rules, 1 test>
    """
    return from_booster(
        model, feature_names, booleans=booleans, target=target, data=data, **options
    )


@public
def from_booster(
    booster: object,
    feature_names: Sequence[str] | None = None,
    *,
    booleans: Sequence[str] = (),
    target: str | None = None,
    data: Data = None,
    missing_value: float | None = None,
    classes: Sequence[Answer] | None = None,
    **options: Unpack[ReadOptions],
) -> Model:
    """Import an `xgboost.Booster`, a `lightgbm.Booster` or a `catboost.CatBoost`.

    Args:
        booster: The trained booster. XGBoost and LightGBM number their classes from 0.
        feature_names: The columns, if it was trained on an array; x0, x1, ... by default.
        booleans: The true/false columns.
        target: The label's name, for headers and reports.
        data: Rows as the booster takes them. The rules are checked against it on each of them.
        missing_value: The `missing` of XGBoost's DMatrix, which a booster does not record.
        classes: Names for the classes that it numbers 0, 1, 2 and so on, in that order.
        **options: How to read `data`.

    Returns:
        A model that reaches the booster's leaves on every row.

    Example:
        >>> import lightgbm, numpy
        >>> rows = lightgbm.Dataset(numpy.arange(60.0)[:, None], numpy.arange(60) // 30)
        >>> rulegen.from_booster(lightgbm.train({"verbose": -1}, rows, 3))
        <Model: 3 trees, 3 tests>
    """
    from rulegen.frontends.fitted.fitted_model import import_fitted

    with collector_paused():
        imported = import_fitted(
            booster, feature_names, as_list(booleans), data, options, missing_value
        )
    return with_class_names(imported, classes).replace(target=target)


@public
def emit(model: Model, to: TargetName, **options: Unpack[EmitOptions]) -> str:
    """Write the model as code.

    Args:
        model: The model.
        to: The language. SQL also needs a `dialect`.
        **options: The shape of the code.

    Returns:
        The text of one file of code.

    Example:
        >>> golf = rulegen.load("samples/emitted/golf.json")
        >>> "def decide(row" in rulegen.emit(golf, "python")
        True
    """
    from rulegen.lower.plan import plan
    from rulegen.targets.emit_options import check_emit_options
    from rulegen.targets.targets import find_target

    options = with_defaults(EmitOptions, options)
    check_emit_options(model, options)
    with collector_paused():
        return find_target(to).code(plan(model, options["output"], options["optimize"]), options)


@public
def save(model: Model, path: PathLike, **options: Unpack[EmitOptions]) -> None:
    """Write the model to a file, in the format that the extension names.

    Args:
        model: The model.
        path: A .json file holds the model as it is; .py, .sql, .js, .mjs, .cjs, .java, .c and .go
            hold code. A file that holds more than rules, such as a query, is never written over.
        **options: The shape of the code.

    Example:
        >>> golf = rulegen.load("samples/emitted/golf.json")
        >>> rulegen.save(golf, "golf.sql", dialect="sqlite")
    """
    write_files({Path(path): file_text(model, path, options)})


def file_text(model: Model, path: PathLike, options: EmitOptions) -> str:
    """The text for a file, which is refused if it would replace more than rules."""
    from rulegen.targets.targets import target_of

    if library_of(Path(path)):
        raise RulegenError(
            f"Cannot write {path}: it holds another library's model, which would be lost. "
            "Name another file."
        )
    if target := target_of(path):
        name = target.name_at(Path(path), with_defaults(EmitOptions, options)["name"])
        implied = target.extensions[Path(path).suffix.lower()] | {"name": name}
        text = emit(model, target.name, **options | implied)
    else:
        text = encode(model)
    with collector_paused():
        from rulegen.overwriting import check_only_rules

        check_only_rules(path, text)
    return text
