"""Compare imported rules with the library, on made rows and on any that the user gives."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.errors import RulegenError, option, plural
from rulegen.execute.memory.predictor import predict_columns
from rulegen.execute.memory.routing import leaf_ranks_by_tree
from rulegen.frontends.fitted.ensemble import Conditions, Ensemble
from rulegen.frontends.fitted.folding import DerivedColumn, FloatType, FloatTypes, RawTable
from rulegen.frontends.fitted.saved_files import SavedModel
from rulegen.frontends.fitted.threshold_rows import threshold_rows
from rulegen.frontends.fitted.wrappers import Unwrapped, calibration_slack, kind_of
from rulegen.ir.links import largest_sum
from rulegen.ir.model import Model
from rulegen.ir.outputs import steepest_calibration

logger = logging.getLogger("rulegen")

# Rows times trees, at most, in one comparison of leaves.
_BATCH_CELLS = 2**23


class _CannotRun(RulegenError):
    """The library raised an error, which is the `__cause__`."""


class _Disagreement(Exception):
    """`rows` says how many differ, and `first` is the position of one."""

    def __init__(self, wrong: NDArray[np.bool_]) -> None:
        self.rows = f"{wrong.sum():,} of {plural(len(wrong), 'row')}"
        self.first = int(wrong.argmax())


@dataclass
class Original:
    """The fitted object or saved file, as its library runs it.

    own_names: those of the columns that it was fitted on, if they had any.
    is_booster: it has no scikit-learn interface.
    frame, typed: the user's rows, if any, as the rules read them; and whether they had types.
    sparse, takes_arrays: the form in which it is given rows, if not as a frame.
    """

    fitted: Any
    unwrapped: Unwrapped
    ensembles: Sequence[Ensemble]
    own_names: Sequence[str] | None
    is_booster: bool
    frame: Any = None
    typed: bool = True
    sparse: bool = False
    takes_arrays: bool = False

    def users_rows(self, raw: RawTable) -> Any:
        """A text file has no types, so its numbers get those that the steps were fitted on."""
        return self.frame if self.typed else self.frame.astype(raw.narrow)

    def _inputs(self, frame: Any) -> Any:
        """The rows as the fitted object takes them: a copy, since a step may change them."""
        if self.sparse:
            from scipy.sparse import csr_matrix

            return csr_matrix(frame.to_numpy())
        if self.takes_arrays and all(dtype.kind in "iuf" for dtype in frame.dtypes):
            return frame.to_numpy()
        names = range(frame.shape[1]) if self.own_names is None else self.own_names
        return frame.set_axis(names, axis=1).copy()

    def transformed(self, steps: Sequence[Any], frame: Any, types: FloatTypes | None) -> Any:
        """The rows that reach the estimator. It records in `types` what each step computed in."""
        if not steps:
            return self._inputs(frame)
        from rulegen.frontends.fitted.precision import transformed

        with _running_the_model():
            return transformed(steps, self._inputs(frame), types)

    @contextmanager
    def running_on_the_users_rows(self) -> Iterator[None]:
        try:
            yield
        except _CannotRun as error:
            if not isinstance(error.__cause__, AttributeError):
                raise RulegenError(
                    f"The model itself fails on these rows ({error}). "
                    "Give rows that it can predict."
                ) from None
            self.frame = None
            logger.warning(
                "The rules are not checked on your rows: this version of the library cannot run a "
                f"model that another saved ({error}). To check them, fit it again."
            )

    def check(
        self,
        model: Model,
        models: Sequence[Model],
        conditions: Sequence[Conditions],
        folded: Sequence[Sequence[DerivedColumn]],
        raw: RawTable,
    ) -> None:
        """Made rows come first. They have the right types, so a difference is not the user's."""
        # Copies, so that the model which is returned holds nothing that was cached here.
        copies = [each.replace() for each in models]
        model = copies[0] if model is models[0] else model.replace()
        agreed = []
        for frame in threshold_rows(self.ensembles, conditions, folded, raw):
            try:
                self._compare_answers(model, copies[0], frame, self._typed_as_fitted(frame, raw))
            except _CannotRun as error:
                cause = str(error)
            except _Disagreement as difference:
                raise RulegenError(
                    f"The rules differ from the model on {difference.rows} made from its "
                    f"thresholds: {self._versions()} predicts in a way that this rulegen does not "
                    "know. Upgrade rulegen, or fit the model with an earlier version."
                ) from None
            else:
                agreed.append(f"{plural(len(frame), 'row')} made from its thresholds")
                break
        if self.frame is not None:
            given, ties = self._typed_as_fitted(self.users_rows(raw), raw), 0
            with self.running_on_the_users_rows():
                try:
                    self._compare_leaves(copies, given)
                    # A bare tree's leaves settle its answers, even where `predict` would refuse.
                    if model.is_additive or model is not copies[0]:
                        ties = self._compare_answers(model, copies[0], self.frame, given)
                except _Disagreement as difference:
                    raise RulegenError(
                        f"The rules differ from the model on {difference.rows}, first on row "
                        f"{difference.first + 1:,}. Either the columns lack the types that it was "
                        f"fitted on, or this rulegen does not know {self._versions()}."
                    ) from None
                agreed.insert(0, plural(len(self.frame), "row"))
                if ties:
                    logger.warning(
                        f"The label differs on {plural(ties, 'row')}, where the classes tie to "
                        "within the library's rounding."
                    )
        if agreed:
            logger.info(f"The rules agree with the model on {', and on '.join(agreed)}.")
        else:
            logger.warning(
                "The rules are not checked against the model, which fails on rows made from its "
                f"thresholds ({cause}). Give rows that it can predict with {option('data')}."
            )

    def _typed_as_fitted(self, frame: Any, raw: RawTable) -> Any:
        return frame if self.sparse else _with_categories(frame, raw.category_dtypes)

    def _compare_leaves(self, models: Sequence[Model], given: Any) -> None:
        for member, ensemble, model in zip(self.unwrapped.members, self.ensembles, models):
            _check_leaves(model, ensemble, self.frame, self.transformed(member.steps, given, None))

    def _compare_answers(self, model: Model, inner: Model, frame: Any, given: Any) -> int:
        """The rules read `frame`, and the library `given`. It gives the number of tied labels."""
        fitted, first = self.fitted, self.ensembles[0]
        with _running_the_model():
            if first.predict and self.is_booster:
                numbers, labels = first.predict(self._inputs(given)), None
            else:
                labels = fitted.predict(self._inputs(given)) if model.classes else None
                run = fitted.predict_proba if model.classes else fitted.predict
                numbers = run(self._inputs(given))
        slack = calibration_slack(self.unwrapped.calibration_folds, inner, first.float_type)
        return _check_answers(model, frame, numbers, labels, first.float_type, slack)

    def _versions(self) -> str:
        """The libraries that predict, such as "sklearn 1.9.1 with xgboost 3.2.0"."""
        packages = (
            each.library if isinstance(each, SavedModel) else kind_of(each).partition(".")[0]
            for each in (self.fitted, self.unwrapped.members[0].estimator)
        )
        return " with ".join(
            f"{name} {getattr(import_module(name), '__version__', '')}".strip()
            for name in dict.fromkeys(packages)
        )


def _with_categories(frame: pd.DataFrame, categories: dict[str, list[Any]]) -> pd.DataFrame:
    """The frame with these columns as pandas categories, in which a new value is missing."""
    return frame.assign(
        **{
            name: pd.Categorical(frame[name].astype(object).where(frame[name].isin(known)), known)
            for name, known in categories.items()
            if frame[name].dtype != "category"
        }
    )


@contextmanager
def _running_the_model() -> Iterator[None]:
    try:
        # LightGBM prints its warnings.
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    except RulegenError:
        raise
    # Each library has exceptions of its own.
    except Exception as error:
        raise _CannotRun(str(error).strip().partition("\n")[0]) from error


def _check_leaves(model: Model, ensemble: Ensemble, frame: pd.DataFrame, rows: Any) -> None:
    """Each row of the frame must reach the leaves that the library finds for it in `rows`."""
    if not (ensemble.leaves and ensemble.trees):
        return
    numbers = np.array(
        [index for tree in ensemble.trees for index in tree.preorder() if not tree.tests[index]]
    )
    wrong, size = [], _BATCH_CELLS // len(ensemble.trees) + 1
    for start in range(0, len(frame), size):
        with _running_the_model():
            expected = ensemble.leaves(getattr(rows, "iloc", rows)[start : start + size])
        found = numbers[leaf_ranks_by_tree(model, frame.iloc[start : start + size])]
        wrong.append((expected != found.T).any(axis=1))
    _require_none(np.concatenate(wrong))


def _check_answers(
    model: Model,
    frame: pd.DataFrame,
    numbers: Any,
    labels: Any,
    float_type: FloatType,
    slack: float,
) -> int:
    """Compare with the library's values or probabilities, and with its labels if it gives any.

    The numbers may differ by its rounding and the `slack`. It gives the number of rows whose labels
    differ because their classes tie within that.
    """
    output = "probabilities" if model.classes else "label"
    answers, *shares = predict_columns(model, frame, output).values()
    expected = np.reshape(numbers, (len(frame), -1)).astype(float)
    found = np.column_stack(shares or [answers])[:, -expected.shape[1] :]
    allowed = _rounding(model, expected, float_type) + slack
    _require_none(~(abs(found - expected) <= allowed).all(axis=1))
    # With a softmax of two classes, XGBoost predicts a pair of flags and not a label.
    if labels is None or np.size(labels) != len(frame):
        return 0
    if not (differ := answers != np.ravel(labels)).any():
        return 0
    positive, threshold = model.decision.positive, model.decision.threshold
    if threshold is None:
        lead = np.diff(np.sort(found)[:, -2:]).ravel()
    else:
        lead = abs(found[:, model.classes.index(positive)] - threshold)
    _require_none(differ & (lead > 2 * allowed.max()))
    return int(differ.sum())


def _rounding(model: Model, expected: NDArray[Any], float_type: FloatType) -> NDArray[Any]:
    """A bound on the library's error, when it adds the trees in this type and applies the link."""
    epsilon = max(float(np.finfo(float_type).eps), 1e-12)
    largest = largest_sum(model) if model.is_additive else 0.0
    error = epsilon * len(model.trees) * largest * abs(model.score_scale)
    if model.link != "identity":
        error = (error + 4 * epsilon) * steepest_calibration(model)
    relative = 4 * epsilon + (0 if model.link == "identity" else error)
    bound: NDArray[Any] = error + epsilon + relative * abs(expected)
    return bound


def _require_none(wrong: NDArray[np.bool_]) -> None:
    if wrong.any():
        raise _Disagreement(wrong)
