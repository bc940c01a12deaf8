"""Open a pickled model, or say why it cannot be opened."""

import logging
import re
import warnings
from pathlib import Path

from rulegen.errors import RulegenError, import_extra


def open_pickle(path: Path) -> object:
    joblib = import_extra("joblib", "sklearn")
    with path.open("rb") as file, warnings.catch_warnings(record=True, action="always") as caught:
        try:
            fitted = joblib.load(file)
        # The file's own code can raise anything.
        except Exception as error:
            raise RulegenError(_why_not(error)) from None
    # scikit-learn warns once for each step that another release saved.
    releases = {getattr(each.message, "original_sklearn_version", None) for each in caught}
    for each in caught:
        if getattr(each.message, "estimator_name", None) == "CalibratedClassifierCV":
            _require_same_calibration(getattr(each.message, "original_sklearn_version", ""))
    for release in sorted(filter(None, releases)):
        logging.getLogger("rulegen").info(
            f"{path.name} was saved by scikit-learn {release}, and is read as {_installed()} would."
        )
    return fitted


def _installed() -> str:
    return str(import_extra("sklearn", "sklearn").__version__)


def _require_same_calibration(release: str) -> None:
    """From 1.10 a calibrator is given other numbers, so the library itself would answer wrongly."""
    versions = (re.findall(r"\d+", each)[:2] for each in (release, _installed()))
    if len({[*map(int, version)] >= [1, 10] for version in versions}) > 1:
        raise RulegenError(
            f"It was calibrated by scikit-learn {release}, and {_installed()} calibrates in "
            "another way. Install that version, or fit the model again with this one."
        )


def _why_not(error: Exception) -> str:
    # The layout of a tree changed in 1.3 and in 1.10.
    signs = ("node array from the pickle", "__cinit__() takes", "'sklearn.")
    if any(sign in str(error) for sign in signs):
        cause = str(error).partition("\n")[0].rstrip(":")
        return (
            f"It was saved by another version of scikit-learn, and {_installed()} cannot open it "
            f"({cause}). Install that version, or fit the model again with this one."
        )
    return (
        f"It cannot be opened as a pickle ({type(error).__name__}: {error}). Check that it is "
        "whole, and that the packages that saved it are installed here."
    )
