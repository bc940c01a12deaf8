"""Pickle and joblib files. Opening one runs whatever code it holds."""

from pathlib import Path

from rulegen.errors import RulegenError, import_extra


def open_pickle(path: Path) -> object:
    joblib = import_extra("joblib", "sklearn")
    with path.open("rb") as file:
        try:
            return joblib.load(file)
        # The file's own code can raise anything.
        except Exception as error:
            raise RulegenError(
                f"It cannot be opened as a pickle ({type(error).__name__}: {error}). Check that "
                "it is whole, and that the packages that saved it are installed here."
            ) from None
