"""Recognise the files that XGBoost, LightGBM and CatBoost save, by how they begin."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rulegen.errors import RulegenError, on_command_line

_TITLES = {"xgboost": "XGBoost", "lightgbm": "LightGBM", "catboost": "CatBoost"}
_BEGINNINGS = re.compile(
    rb"""(?:\xef\xbb\xbf)?(?:
      (?P<xgboost> \{\s*"learner" | \{L\0{7}\x07learner )
    | (?P<lightgbm> tree\r?\n(?:version=v|num_class=)
                  | \{\s*"(?:name"\s*:\s*"tree|average_output)" )
    | (?P<catboost> \{\s*"(?:features_info|ctr_data|model_info)" | CBM1 )
    | (?P<dump> booster\[0\]: | \[\s*\{\s*"nodeid" )
    | (?P<old_xgboost> (?:binf)? (?s:.{137}) \0{7} (?:reg|binary|multi|count|rank|survival): )
    | (?P<pmml> \s* (?:<[?!](?s:.*?)>\s*)?? <(?:\w+:)?PMML\b )
    | (?P<onnx> \x08 [\x01-\x1f] [\x12\x1a\x22\x28\x32\x3a] )
    )""",
    re.VERBOSE,
)
_CONVERTED = "Import the model that it was made from: its pickle, or its library's own file."
_REFUSED = {
    "dump": "This is XGBoost's dump_model, which lacks the base score and the objective. "
    'Use save_model("model.json").',
    "old_xgboost": "This is XGBoost's old binary format, which is not read. Load it with an "
    'xgboost before 3.1, and use save_model("model.json").',
    "pmml": f"This is PMML, which is not read. {_CONVERTED}",
    "onnx": f"This is ONNX, which is not read. {_CONVERTED}",
}


class SavedModel(NamedTuple):
    """`library` is the name of its package. `content` is text or JSON."""

    library: str
    content: bytes

    def damaged(self, error: Exception) -> RulegenError:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        return RulegenError(
            f"It is not a whole {_TITLES[self.library]} model ({cause}). "
            "Save it again with save_model."
        )


def library_of(path: Path) -> str | None:
    """The library that saved the file, if any. A file that cannot be read has none."""
    try:
        with path.open("rb") as file:
            found = _BEGINNINGS.match(file.read(2048))
    except OSError:
        return None
    return found.lastgroup if found else None


@contextmanager
def without_scikit_learn(library: str | None) -> Iterator[None]:
    """Meanwhile XGBoost and LightGBM load without scikit-learn, which takes a second.

    They are then forgotten, so that a pickle gets them whole. Only the command line does this: a
    caller's modules are not ours to change.
    """
    packages = {"sklearn", "xgboost", "lightgbm"}
    if library not in packages or packages & sys.modules.keys() or not on_command_line():
        yield
        return
    sys.modules["sklearn"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        for name in [x for x in sys.modules if x.partition(".")[0] in packages]:
            del sys.modules[name]


def open_saved(path: Path) -> SavedModel:
    """A binary file is turned into JSON by its own library."""
    from importlib.util import find_spec

    library = library_of(path)
    if library is None:
        raise RulegenError("It was not saved by XGBoost, LightGBM or CatBoost. Check the path.")
    if library in _REFUSED:
        raise RulegenError(_REFUSED[library])
    saved = SavedModel(library, path.read_bytes())
    if not saved.content.startswith((b"{L", b"CBM1")):
        return saved
    if not find_spec(library):
        keyword = ', format="json"' if library == "catboost" else ""
        raise RulegenError(
            f"This is {_TITLES[library]}'s binary format, which only {library} can read. Install "
            f'it, or save the model as JSON: save_model("model.json"{keyword}).'
        )
    try:
        return SavedModel(library, _as_json(saved))
    # Each library has exceptions of its own.
    except Exception as error:
        raise saved.damaged(ValueError(str(error).partition("\n")[0])) from None


def _as_json(saved: SavedModel) -> bytes:
    if saved.library == "xgboost":
        import xgboost

        return bytes(xgboost.Booster(model_file=bytearray(saved.content)).save_raw("json"))
    import catboost

    return catboost_json(catboost.CatBoost().load_model(blob=saved.content))


def catboost_json(fitted: Any, pool: Any = None) -> bytes:
    """CatBoost writes JSON only to a file. Given a pool of rows, it adds their categories."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        fitted.save_model(f"{folder}/model.json", format="json", pool=pool)
        return Path(folder, "model.json").read_bytes()
