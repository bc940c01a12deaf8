"""A deployed file, and how to run it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from rulegen.backends.header import read_options
from rulegen.backends.options import Options
from rulegen.errors import RulegenError
from rulegen.importers.files import read_text
from rulegen.ir.schema import Feature
from rulegen.outputs import PathLike

_LITERAL = re.compile(r""""([^"\\\n]*)"|'([^'\\\n]*)'|(?<![\w.])(-?\d+\.?\d*(?:e[-+]?\d+)?)""")


class Deployed:
    """Its `options` are those in its header; `defaults` stand in where the header has none."""

    def __init__(self, path: PathLike, language: str, defaults: Mapping[str, Any]) -> None:
        self.path, self.language = Path(path), language
        if self.language == "model":
            raise RulegenError(f"{path} is a model, not code. Compare models with: rulegen diff")
        self.text = read_text(self.path, limited=False)
        recorded = read_options(self.text)
        try:
            self.options = msgspec.convert(defaults if recorded is None else recorded, Options)
        except msgspec.ValidationError as error:
            raise RulegenError(f"Cannot tell how to run {path}: {error}. Emit it again.") from error

    def literals(self) -> list[float | str]:
        """Roughly, the numbers and the text that the file holds."""
        found = dict.fromkeys(_LITERAL.findall(self.text))
        return [float(number) if number else double or single for double, single, number in found]

    def mentions(self, feature: Feature) -> bool:
        return self.options.column(feature.name) in self.text
