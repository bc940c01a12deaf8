"""Rules as SQL over one table's columns, whatever types those have."""

from collections.abc import Mapping, Sequence

from rulegen.analysis.areas import explanation
from rulegen.analysis.rules import list_rules
from rulegen.backends.options import Options, columns_of
from rulegen.backends.sql import emit_sql
from rulegen.backends.sql_results import answering, result_trees
from rulegen.engines.columns import EMPTY, Column
from rulegen.errors import RulegenError
from rulegen.ir.nodes import Answer
from rulegen.ir.outcomes import Output, check_output
from rulegen.ir.retyping import compared_columns
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree
from rulegen.passes.pipeline import optimized
from rulegen.warehouse.table import Table


def answer_trees(tree: Tree, table: Table, output: Output, explain: bool) -> dict[str, Tree]:
    """The columns that `predict` adds, each as a tree whose leaves hold its value."""
    check_output(tree, output)
    by_label = optimized(tree, "label")
    rules = list_rules(by_label) if explain or output == "rule" else []
    ids = answering(by_label, {rule.leaf: rule.id for rule in rules})
    trees = {"prediction": ids if output == "rule" else by_label}
    if output == "probabilities":
        options = Options(output=output)
        trees |= result_trees(optimized(tree, output), table.sql.dialect, options)
    if explain:
        words = {rule.leaf: explanation(rule, tree.schema) for rule in rules}
        trees |= {"rule": ids, "condition": answering(by_label, words)}
    return trees


def leaf_tree(tree: Tree) -> Tree:
    """The tree that answers with each leaf's position."""
    positions: dict[int, Answer | None] = {leaf: leaf for leaf in tree.leaves}
    return answering(tree, positions)


class Reading:
    """Checks that a table has the columns that some trees test, with values of the right kinds.

    Emitted SQL takes a column as it is. Where that would not give the model's answer, as under a
    collation or a time zone, `helpers` define stand-ins, and `source` is the table with them.
    """

    def __init__(self, table: Table, trees: Sequence[Tree], columns: Mapping[str, Column]) -> None:
        self.sql, self.helpers, self._stand_ins = table.sql, list[str](), dict[Feature, str]()
        for tree in trees:
            as_is = {c for f in tree.used_features if f.opaque for c in columns_of(f)}
            compared = compared_columns(tree)
            for feature in tree.used_features:
                if feature.opaque or feature in self._stand_ins:
                    continue
                column = columns[feature.name]
                value = self._as_kind(column, feature, feature.name in compared)
                if value != self.sql.name(column.name) and column.name not in as_is:
                    name = self._stand_ins[feature] = f"rulegen_{len(self.helpers)}"
                    self.helpers.append(f"{value} AS {name}")
        self.source = f"(SELECT {', '.join(['t.*', *self.helpers])} FROM {table.source} AS t)"

    def expression(self, tree: Tree) -> str:
        rename = {f.name: self._stand_ins[f] for f in tree.used_features if f in self._stand_ins}
        tree = tree.replace(literals=None)  # `predict` gives the same types on every engine.
        return emit_sql(tree, Options(self.sql.dialect.name, optimize=False, rename=rename)).strip()

    def _as_kind(self, column: Column, feature: Feature, compared: bool) -> str:
        name, kinds = self.sql.name(column.name), (column.kind, feature.kind)
        if column.kind == feature.kind:
            return self.sql.plain(column)
        if kinds == ("boolean", "number"):
            return self.sql.value(column)
        if kinds == ("number", "boolean") and column.whole:
            return f"{name} <> 0"
        if not compared and feature.kind == "text":
            nan_is_null = column.kind == "number" and not feature.nan_is_largest
            return self.sql.value(column) if nan_is_null else name
        if column.type == EMPTY or (
            kinds == ("text", "date") and self.sql.dialect.name == "sqlite"
        ):
            return name
        raise RulegenError(
            f"Column {column.name!r} must hold {feature.kind} values, not {column.type}. "
            "Convert it in a --query."
        )


def tested_columns(trees: Sequence[Tree]) -> list[str]:
    return [f.name for tree in trees for f in tree.used_features if not f.opaque]
