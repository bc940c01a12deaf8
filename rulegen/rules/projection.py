"""Project a model onto an output: what each leaf gives, and when two such results are equal."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec import Struct

from rulegen.errors import RulegenError, option
from rulegen.ir.expr import Sql
from rulegen.ir.links import folds_of, largest_sum
from rulegen.ir.model import Model
from rulegen.ir.outputs import kept_by_leaves, positive_class, probabilities
from rulegen.ir.tree import Answer, Node, Tree, scores_changed
from rulegen.rules.flattening import rule_ids
from rulegen.syntax.wording import literal

# One column of output: the value for the leaf at a position, which is None in a gap.
LeafValues = Callable[[int], Answer | None]
# Each label that has any probability, with that probability.
Shares = tuple[tuple[Answer, float], ...]
LeafOutput = Answer | Sql | Shares | None

_MOST_COLUMNS_IN_A_NAME = 3


def has_whole_scores(model: Model) -> bool:
    """Whether every sum is a whole number that fits SQL's INTEGER, so that any order is exact."""
    vectors = (node.scores or () for tree in model.trees for node in tree.leaf_nodes)
    numbers = chain(model.base_score, chain.from_iterable(vectors))
    return all(number % 1 == 0 for number in numbers) and largest_sum(model) < 2**31


def tested_names(tree: Tree) -> list[str]:
    return list(dict.fromkeys(test.feature for test in tree.tests()))


class Part(NamedTuple):
    """One column of `--output points`: what a tree adds to a score. The base score has no tree."""

    name: str
    tree: int | None
    score: int


def parts_of(model: Model) -> list[Part]:
    """The base score and then the trees. A tree that tests few columns is named after them."""
    width, keys = len(model.base_score), result_keys(model, "score")
    parts = [Part("base", None, score) for score in range(width)]
    for number, tree in enumerate(model.trees):
        names = tested_names(tree)
        is_brief = 0 < len(names) <= _MOST_COLUMNS_IN_A_NAME
        name = "_".join(names) if is_brief else f"tree_{number + 1}"
        parts += [Part(name, number, score) for score in scores_changed(tree) or [0]]
    named: dict[str, Part] = {}
    repeats = Counter[str]()
    for part in parts:
        name = stem = f"{part.name}_{keys[part.score]}" if width > 1 else part.name
        # Most SQL engines ignore case in names.
        while name.lower() in named:
            repeats[stem] += 1
            name = f"{stem}_{repeats[stem] + 1}"
        named[name.lower()] = part._replace(name=name)
    return list(named.values())


def result_keys(model: Model, output: str) -> Sequence[Answer]:
    """The keys of an output that has several numbers a row; none if it has one value."""
    if output == "points":
        return [part.name for part in parts_of(model)]
    if output == "score" and len(model.calibrators) > 1:
        ends = [f"_{label}" for label in model.classes] if len(model.classes) > 2 else [""]
        return [f"fold_{n + 1}{end}" for n in range(len(folds_of(model))) for end in ends]
    several = output == "probabilities" or (output == "score" and len(model.base_score) > 1)
    return model.classes if several else ()


def member(model: Model, number: int, values: LeafValues) -> Model:
    """One of `model.all_trees` as a model of its own, with these values for answers."""
    nodes = (
        Node(node.conditions, None if node.conditions else values(index), override=node.override)
        for index, node in enumerate(model.all_trees[number].nodes)
    )
    return Model.of(model.features, nodes, assumptions=model.assumptions, origin=model.origin)


def leaf_outputs(model: Model, output: str) -> dict[int, LeafOutput]:
    """What each leaf of a single tree gives, in a form that models with other classes can share."""
    leaves = dict(zip(model.tree.leaves, model.tree.leaf_nodes))
    if output == "rule":
        return dict(zip(leaves, map(rule_ids(model).get, leaves)))
    if kept_by_leaves(output) == "label":
        exprs: dict[object, Sql] = {sql.text: Sql(sql.text) for sql in model.answer_exprs}
        return {leaf: exprs.get(node.answer, node.answer) for leaf, node in leaves.items()}
    shares = {leaf: probabilities(model, node) for leaf, node in leaves.items()}
    if output == "probability":
        place = model.classes.index(positive_class(model))
        return {leaf: own[place] if own else None for leaf, own in shares.items()}
    return {
        leaf: tuple([x for x in zip(model.classes, own) if x[1]]) if own else None
        for leaf, own in shares.items()
    }


def label_key(label: Answer) -> tuple[bool, Answer]:
    """True and 1 are different labels."""
    return type(label) is bool, label


class Tolerance(Struct, frozen=True):
    """25 is 25.0, but 1 is neither True nor '1'. Amounts may differ by the tolerance."""

    tolerance: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < math.inf:
            raise RulegenError(f"{option('tolerance')} must be 0 or more, not {self.tolerance}.")

    def __call__(self, old: LeafOutput, new: LeafOutput) -> bool:
        if isinstance(old, tuple) and isinstance(new, tuple):
            before, after = ({label_key(a): p for a, p in each} for each in (old, new))
            return all(self(before.get(key, 0), after.get(key, 0)) for key in before | after)
        if isinstance(old, int | float) and isinstance(new, int | float):
            same_sort = (type(old) is bool) == (type(new) is bool)
            return same_sort and (old == new or abs(old - new) <= self.tolerance)
        if isinstance(old, Sql) != isinstance(new, Sql):
            # Beside a computed answer constants are SQL too. A backslash may be an escape there.
            return literal(old) == literal(new) and "\\" not in literal(old)
        return old == new
