"""Open a pickled model, or say why it cannot be opened."""

import logging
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
    for release in sorted(filter(None, releases)):
        logging.getLogger("rulegen").info(
            f"{path.name} was saved by scikit-learn {release}, and is read as {_installed()} would."
        )
    return fitted


def _installed() -> str:
    return str(import_extra("sklearn", "sklearn").__version__)


def _why_not(error: Exception) -> str:
    if "node array from the pickle" in str(error):
        return (
            f"It was saved by a version of scikit-learn before 1.3, whose trees {_installed()} "
            "cannot open. Fit the model again with a later version."
        )
    if "'sklearn." in str(error):
        return (
            f"It was saved by another version of scikit-learn, and {_installed()} cannot open it "
            f"({error}). Install that version, or fit the model again with this one."
        )
    return (
        f"It cannot be opened as a pickle ({type(error).__name__}: {error}). Check that it is "
        "whole, and that the packages that saved it are installed here."
    )
