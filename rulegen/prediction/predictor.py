"""What to say about each row: its answer, probabilities or rule, and why."""

from collections.abc import Collection
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.analysis.areas import explanation
from rulegen.analysis.rules import Rule, list_rules
from rulegen.ir.outcomes import Output, check_output, probabilities
from rulegen.ir.tree import Assumptions, Tree
from rulegen.passes.pipeline import optimized
from rulegen.prediction.routing import leaf_ranks


class Outcome(NamedTuple):
    """One output column: row i has `values[codes[i]]`, which is None in a gap."""

    values: list[Any]
    codes: NDArray[np.intp]

    def to_numpy(self) -> NDArray[Any]:
        """Numbers and booleans in their own dtype; text, or anything with a gap, as objects."""
        as_objects = not {str, type(None)}.isdisjoint(map(type, self.values))
        return np.array(self.values, object if as_objects else None).take(self.codes, mode="wrap")


class Predictor:
    """Answers frames that have the given columns, by routing them through `tree`.

    Optimising changes no answer, and can take longer than routing a million rows. So it is done
    only for rule ids, under assumptions, or when a tested column cannot be had and may not matter.
    """

    def __init__(self, tree: Tree, output: Output, explain: bool, columns: Collection[str]) -> None:
        check_output(tree, output)
        self._given, self._output, self._explain = tree, output, explain
        self._words = cache(self._in_words)
        lacking = any(f.opaque or f.name not in columns for f in tree.used_features)
        if output == "rule" or (explain and output == "label"):
            tree = self._explained
        elif lacking or tree.assumptions != Assumptions():
            tree = optimized(tree, output)
        self.tree = tree

    def outcomes(self, frame: pd.DataFrame, threads: int) -> dict[str, Outcome]:
        """The output columns by name, starting with `prediction`."""
        tree = self.tree
        leaves, codes = self._route(tree, frame, threads)
        nodes = [tree.nodes[leaf] for leaf in leaves]
        columns = {"prediction": Outcome([node.answer for node in nodes], codes)}
        if self._output == "probabilities":
            shares = [probabilities(tree, node) for node in nodes]
            for at, label in enumerate(tree.classes):
                columns[f"probability_{label}"] = Outcome([s and s[at] for s in shares], codes)
        if self._explain or self._output == "rule":
            if tree is not self._explained:
                leaves, codes = self._route(self._explained, frame, threads)
            rules = map(self._rules.get, leaves)
            ids = Outcome([rule and rule.id for rule in rules], codes)
            if self._output == "rule":
                columns["prediction"] = ids
            if self._explain:
                columns |= {"rule": ids, "condition": Outcome([*map(self._words, leaves)], codes)}
        return columns

    def _route(
        self, tree: Tree, frame: pd.DataFrame, threads: int
    ) -> tuple[list[int], NDArray[np.intp]]:
        """Some leaves, and each row's position among them. Only those reached, if that pays."""
        ranks = leaf_ranks(tree, frame, threads)
        if not self._explain and len(frame) > 20 * len(tree.leaves):
            return tree.leaves, ranks
        codes, reached = pd.factorize(ranks)
        return [tree.leaves[rank] for rank in reached.tolist()], codes

    @cached_property
    def _explained(self) -> Tree:
        return optimized(self._given, "label")

    @cached_property
    def _rules(self) -> dict[int, Rule]:
        return {rule.leaf: rule for rule in list_rules(self._explained)}

    def _in_words(self, leaf: int) -> str | None:
        if (rule := self._rules.get(leaf)) is None:
            return None
        return explanation(rule, self._explained.schema)
