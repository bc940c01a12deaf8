"""Rows that break what a model assumes, and whose answers it therefore does not vouch for."""

import logging
from collections.abc import Collection

import numpy as np
import pandas as pd

from rulegen.errors import plural
from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.conditions import all_of, conjuncts, tests_of
from rulegen.ir.tree import Tree
from rulegen.prediction.routing import answers_of
from rulegen.tables.features import column_as, features_of


class Breaches:
    """Counts them, as far as a table with these `columns` shows. Frames must hold `features`."""

    def __init__(self, tree: Tree, columns: Collection[str]) -> None:
        known = [
            part
            for part in conjuncts(tree.assumptions.condition)
            if all(test.feature in columns for test in tests_of(part))
        ]
        self._judge = Tree(
            tree.features, flatten(split([(all_of(known), leaf(False))], leaf(True)))
        )
        self._decimals = {
            tree.schema[name]: places
            for name, places in tree.assumptions.decimals
            if name in columns
        }
        self.features = [*self._decimals, *features_of(self._judge)]
        self._rows = 0

    def add(self, frame: pd.DataFrame) -> None:
        if not self.features:
            return
        broken = answers_of(self._judge, frame, bool)
        for feature, places in self._decimals.items():
            values = column_as(feature, frame).values
            with np.errstate(all="ignore"):
                broken |= (values % 1 > 0) & (values.round(places) != values)
        self._rows += int(broken.sum())

    def warn(self) -> None:
        if self._rows:
            logging.getLogger("rulegen").warning(
                f"{plural(self._rows, 'row')} broke the model's assumptions, which `rulegen show` "
                "lists, and may have any answer. Use the model that it was made from."
            )
