"""Import a fitted model, folding the steps before its trees into their tests."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from rulegen.errors import RulegenError, command, listing, option, plural
from rulegen.frontends.fitted import catboost, lightgbm, scikit, xgboost
from rulegen.frontends.fitted.ensemble import (
    Ensemble,
    float32_above,
    inputs_of,
    mergeable,
    raw_conditions,
    trees_of,
)
from rulegen.frontends.fitted.folding import (
    PASSED_ON,
    DerivedColumn,
    FloatType,
    FloatTypes,
    RawTable,
    first_reaching,
)
from rulegen.frontends.fitted.saved_files import SavedModel
from rulegen.frontends.fitted.wrappers import kind_of, unwrap
from rulegen.ir.model import Model
from rulegen.ir.origin import Origin
from rulegen.ir.validate import validate
from rulegen.ir.values import NumberSet, after
from rulegen.options import Data, ReadOptions

if TYPE_CHECKING:
    from rulegen.frontends.fitted.agreement import Original

logger = logging.getLogger("rulegen")


def _read_by(reader: Callable[..., Ensemble], families: str) -> dict[str, Callable[..., Ensemble]]:
    return {
        name + task: reader for name in families.split() for task in ("Classifier", "Regressor")
    }


# For each kind of object, a function of it and of the rows that reach it, which may be None.
_BOOSTERS: dict[str, Callable[..., Ensemble]] = {
    "xgboost.Booster": xgboost.read_fitted,
    "lightgbm.Booster": lightgbm.read_fitted,
    "catboost.CatBoost": catboost.read_fitted,
}
_READERS = {
    **_read_by(scikit.read_tree, "sklearn.DecisionTree sklearn.ExtraTree"),
    **_read_by(scikit.read_forest, "sklearn.RandomForest sklearn.ExtraTrees"),
    **_read_by(scikit.read_boosting, "sklearn.GradientBoosting"),
    **_read_by(scikit.read_histogram_boosting, "sklearn.HistGradientBoosting"),
    **_read_by(xgboost.read_fitted, "xgboost.XGB xgboost.XGBRF"),
    **_read_by(lightgbm.read_fitted, "lightgbm.LGBM"),
    **_read_by(catboost.read_fitted, "catboost.CatBoost"),
    "imblearn.BalancedRandomForestClassifier": scikit.read_forest,
    **_BOOSTERS,
}
_SAVED_READERS: dict[str, Callable[..., Ensemble]] = {
    "xgboost": xgboost.read_saved,
    "lightgbm": lightgbm.read_saved,
    "catboost": catboost.read_saved,
}
# Where the libraries cut a column of 0 and 1: in float32, in float64, and just past zero.
_BETWEEN_FALSE_AND_TRUE = [
    (float(float32_above(0.5)),),
    (after(0.5),),
    (after(float(np.float32(1e-35))),),
]


def import_fitted(
    fitted: Any,
    names: Sequence[str] | None,
    booleans: Sequence[str],
    data: Data,
    options: ReadOptions,
    missing: float | None = None,
) -> Model:
    """`fitted` is a library's object, or a SavedModel. `missing` is for an XGBoost booster."""
    job = _Import(fitted, names, booleans, missing)
    if data is not None:
        job.use_rows(data, options)
    return job.model()


def _read(estimator: Any, rows: Any, missing: float | None) -> Ensemble:
    kind, name = kind_of(estimator), type(estimator).__name__
    saved = estimator.library if isinstance(estimator, SavedModel) else None
    if missing is not None and kind != "xgboost.Booster" and saved != "xgboost":
        raise RulegenError(
            f"Only an XGBoost booster needs {option('missing_value')}. Leave it out."
        )
    extra = () if missing is None else (missing,)
    if saved:
        try:
            return _SAVED_READERS[saved](estimator.content, rows, *extra)
        except RulegenError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
            raise estimator.damaged(error) from None
    if kind in _READERS:
        try:
            return _READERS[kind](estimator, rows, *extra)
        except (LookupError, AttributeError) as error:
            raise RulegenError(
                f"This {name} is not laid out as rulegen expects ({error}). If another version of "
                "the library saved it, install that one; otherwise upgrade rulegen."
            ) from None
    if type(estimator).__module__ == "rulegen.estimators":
        raise RulegenError(
            f"A {name} needs no importing: once it is fitted, its rules are its .tree_."
        )
    raise RulegenError(
        f"A {name} cannot be imported. Give a decision tree, RandomForest, ExtraTrees, "
        "GradientBoosting, HistGradientBoosting, XGBoost, LightGBM or CatBoost model, bare or in a "
        "Pipeline."
    )


class _Import:
    """One import. Its members are the estimators in the fitted object, usually just one."""

    def __init__(
        self,
        fitted: Any,
        names: Sequence[str] | None,
        booleans: Sequence[str],
        missing: float | None,
    ) -> None:
        self.fitted, self.booleans = fitted, [*booleans]
        self.unwrapped = unwrap(fitted)
        self.members = self.unwrapped.members
        self.read = partial(_read, missing=missing)
        self.ensembles = [self.read(member.estimator, None) for member in self.members]
        steps, ensemble = self.members[0].steps, self.ensembles[0]
        first = next((step for step in steps if hasattr(step, "n_features_in_")), None)
        count = ensemble.width if first is None else first.n_features_in_
        self.own_names = (
            ensemble.names if first is None else getattr(first, "feature_names_in_", None)
        )
        self.underscores_for_spaces = (
            ensemble.underscores_for_spaces and first is None and names is None
        )
        self.names = _column_names(count, self.own_names if names is None else names)
        self.types: FloatTypes = {}
        for member in self.members:
            if member.steps:
                from rulegen.frontends.fitted.precision import fitted_types

                self.types |= fitted_types(member.steps)
        self.sparse = self.has_rows = False

    @cached_property
    def original(self) -> "Original":
        """It loads pandas, which a saved file without its library does not need."""
        from rulegen.frontends.fitted.agreement import Original

        is_booster = isinstance(self.fitted, SavedModel) or kind_of(self.fitted) in _BOOSTERS
        return Original(self.fitted, self.unwrapped, self.ensembles, self.own_names, is_booster)

    def fold(self, guess: FloatType = np.float64) -> tuple[RawTable, list[list[DerivedColumn]]]:
        """Each member's inputs, as functions of the raw columns."""
        raw, folded = RawTable(self.names, self.booleans, self.types, guess), []
        for member, ensemble in zip(self.members, self.ensembles):
            columns = raw.columns(self.sparse)
            if member.steps:
                from rulegen.frontends.fitted.transformers import apply

                columns = apply(member.steps, columns, raw)
            if len(columns) != ensemble.width:
                raise RulegenError(
                    f"The steps give {plural(len(columns), 'column')}, but the estimator was "
                    f"fitted on {ensemble.width:,}. Fit the pipeline as a whole."
                )
            folded.append(inputs_of(ensemble, columns, raw))
        return raw, folded

    def use_rows(self, data: Data, options: ReadOptions) -> None:
        """Learn from the rows what the model does not record: names, types and categories."""
        from rulegen.frontends.fitted import given_rows

        original, self.has_rows = self.original, True
        if self.underscores_for_spaces:
            given = given_rows.column_names(data, options)
            spaced = {name.replace(" ", "_"): name for name in given}
            self.names = [spaced.get(name, name) for name in self.names]
        self.sparse = original.sparse = given_rows.is_sparse(data)
        # An array is not passed on as a frame where the library would tell them apart.
        if self.ensembles[0].large and not self.members[0].steps:
            original.takes_arrays = self.own_names is None or isinstance(data, np.ndarray)
        raw, folded = self.fold()
        unsure = {
            columns[at].source
            for columns, ensemble in zip(folded, self.ensembles)
            for at in ensemble.unsure
            # Text is read as text, even if it looks like numbers.
            if raw.feature(columns[at].source).kind != "text"
        }
        known = self._sources(folded) - unsure
        original.frame, original.typed = given_rows.read_rows(
            data,
            self.names,
            [*map(raw.feature, sorted(known))],
            [self.names[source] for source in sorted(unsure)],
            self.own_names is None,
            options,
        )
        self.booleans += [name for name in self.names if original.frame[name].dtype.kind == "b"]
        types = self.types if original.typed else dict(self.types)
        with original.running_on_the_users_rows():
            for number, member in enumerate(self.members):
                rows = original.transformed(member.steps, original.users_rows(raw), types)
                if self.ensembles[number].unsure:
                    self.ensembles[number] = self.read(member.estimator, rows)
                if original.typed:
                    dtype = getattr(rows, "dtype", np.float64)
                    self.ensembles[number].in_float32 = dtype != np.float64

    def _sources(self, folded: Sequence[Sequence[DerivedColumn]]) -> set[int]:
        """The raw columns that reach an estimator."""
        return {
            column.source
            for columns, ensemble in zip(folded, self.ensembles)
            for at, column in enumerate(columns)
            if at not in ensemble.dropped
        }

    def model(self) -> Model:
        raw, folded = self.fold()
        for ensemble in self.ensembles:
            ensemble.counts_by_label |= self.unwrapped.is_resampled
        conditions = [*map(partial(raw_conditions, raw=raw), self.ensembles, folded)]
        # An array is matched by position, so even the columns that the pipeline drops are recorded.
        sources = range(len(self.names)) if self.own_names is None else self._sources(folded)
        features = tuple(map(raw.feature, sorted(sources)))
        models = [
            ensemble.head.replace(
                features=features,
                trees=trees_of(ensemble, found, columns, raw),
                origin=Origin(steps=(f"imported from {ensemble.title}",), fitted=True),
            )
            for ensemble, found, columns in zip(self.ensembles, conditions, folded)
        ]
        model = mergeable(self.unwrapped.combine(models), self.ensembles[0].float_type)
        if isinstance(self.fitted, SavedModel):
            validate(model)
        if why := self._why_not_checked():
            level = logging.WARNING if self.has_rows else logging.INFO
            logger.log(level, f"The rules are not checked against the model, since {why}.")
        else:
            self.original.check(model, models, conditions, folded, raw)
        if raw.guessed:
            self._warn_if_type_matters(folded)
        self._give_notes(self.ensembles[0], folded[0], raw)
        return model

    def _why_not_checked(self) -> str | None:
        if isinstance(self.fitted, SavedModel) and not find_spec(self.fitted.library):
            return f"{self.fitted.library} is not installed"
        return self.ensembles[0].cannot_run()

    def _warn_if_type_matters(self, folded: Sequence[Sequence[DerivedColumn]]) -> None:
        """It matters if some float32 value changes sides with the type that it is scaled in."""

        def in_float32(column: DerivedColumn, sets: Sequence[NumberSet]) -> bytes:
            bins = [cut for key in column.fixed if isinstance(key, NumberSet) for cut in key.cuts]
            edges = first_reaching(column.scalings, [cut for each in sets for cut in each.cuts])
            with np.errstate(over="ignore"):
                return float32_above(np.nextafter(edges + bins, -np.inf)).tobytes()

        if any(
            in_float32(wide[at], sets) != in_float32(narrow[at], sets)
            for ensemble, wide, narrow in zip(self.ensembles, folded, self.fold(np.float32)[1])
            for at, sets in ensemble.left_sets.items()
        ):
            logger.warning(
                "A step does not record whether it was fitted on float64 or float32, and values "
                "on a threshold depend on it. The rules assume float64. To settle it, give "
                f"{option('data')} rows that have types, as a Parquet file does."
            )

    def _give_notes(
        self, ensemble: Ensemble, columns: Sequence[DerivedColumn], raw: RawTable
    ) -> None:
        for note in ensemble.notes:
            logger.info(note)
        for warning in ensemble.warnings:
            logger.warning(warning)
        if ensemble.in_float32 and ensemble.large:
            rounded = listing(raw.names[columns[at].source] for at in ensemble.large)
            logger.info(
                f"The rules round {rounded} to float32, as {ensemble.title} does with an array of "
                f"integers. If you give it float64 or a frame, pass those with {option('data')}."
            )
        tested = {at: raw.names[columns[at].source] for at in ensemble.left_sets}
        coded = [at for at in ensemble.codes_only if at in tested and columns[at].is_raw]
        if coded:
            logger.warning(
                f"The model has no names for the categories of {listing(map(tested.get, coded))}, "
                "so the rules read their codes: 0, 1, 2 and so on. If they were pandas categories, "
                "give the training frame as data= in Python."
            )
        if strict := sorted(raw.strict.intersection(tested.values())):
            logger.info(
                f"The pipeline raises an error on a new category in {listing(strict)}. "
                f"The rules give an answer: `{command('show')}` says which."
            )
        if halves := [
            name
            for at, name in sorted(tested.items())
            if columns[at].others is PASSED_ON and name not in raw.kinds
            if all(left.cuts in _BETWEEN_FALSE_AND_TRUE for left in ensemble.left_sets[at])
        ]:
            logger.info(
                f"Read as numbers: {listing(halves)}. Name with {option('booleans')} any that "
                "hold true and false."
            )


def _column_names(count: int, given: Sequence[str] | None) -> list[str]:
    names = [f"x{n}" for n in range(count)] if given is None else [str(name) for name in given]
    if len(set(names)) != count or len(names) != count:
        raise RulegenError(
            f"The model was fitted on {plural(count, 'column')}, so feature_names needs that many "
            f"different names, not {listing(names)}."
        )
    return names
