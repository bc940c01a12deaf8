"""An estimator's trees in one form for every library, and their translation to raw columns."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from rulegen.errors import RulegenError, plural
from rulegen.frontends.fitted.folding import (
    PASSED_ON,
    DerivedColumn,
    Floats,
    FloatType,
    RawTable,
    natives,
    raw_sets,
)
from rulegen.ir.conditions import Condition, In
from rulegen.ir.links import LINKS
from rulegen.ir.model import Model
from rulegen.ir.tree import Answer, Cover, Node, Tree, Vector, constant_tree
from rulegen.ir.values import NumberSet

# The position of one of the estimator's inputs, and the float64 values of it that go left.
Test = tuple[int, NumberSet]
# A node's conditions, by its test. A leaf has none.
Conditions = dict[Test | None, tuple[Condition, ...]]

# Larger trees seldom make the same tests as another.
_MOST_SHARED_TESTS = 7


class SourceArrays(NamedTuple):
    """For an `ArrayTree`, with a line for each node. A leaf's input is negative.

    values: its amount, or its share of each class.
    """

    inputs: NDArray[np.int64]
    cuts: Floats
    missing: NDArray[np.bool_]
    values: Floats
    table: Floats
    fields: Callable[[Floats], Sequence[Iterable[Any]]]


class SourceTree(NamedTuple):
    """A binary tree with the library's own node numbers. The root is 0, and a leaf has no test.

    fields: the fields of `Node` that follow its conditions, each with a value for every node.
        A single tree has arrays instead, since it may be large and is often only run.
    """

    left: Sequence[int]
    right: Sequence[int]
    tests: Sequence[Test | None]
    fields: list[Iterable[Any]] | SourceArrays
    in_preorder: bool = False

    def preorder(self) -> Sequence[int]:
        if self.in_preorder:
            return range(len(self.tests))
        left, right, tests = self.left, self.right, self.tests
        order, stack = [], [0]
        for _ in tests:
            index = stack.pop()
            order.append(index)
            if tests[index]:
                stack += right[index], left[index]
            elif not stack:
                return order
        raise ValueError("a tree's nodes form a loop")


def scored_tree(
    left: Sequence[int],
    right: Sequence[int],
    tests: Sequence[Test | None],
    scores: Iterable[Vector],
    covers: Iterable[Cover | None],
    in_preorder: bool = False,
) -> SourceTree:
    """A tree of an additive model. `scores` has an item for every node; only the leaves' count.

    `covers` has one for every node too, which is None for a split, or else none at all.
    """
    kept = [None if test else each for test, each in zip(tests, scores, strict=True)]
    fields = [*[repeat(None)] * 5, kept, repeat(None), chain(covers, repeat(None))]
    return SourceTree(left, right, tests, fields, in_preorder)


def leaf_covers(tests: Sequence[Test | None], *fields: Iterable[Any]) -> list[Cover | None]:
    """For `scored_tree`, from the fields of `Cover` with a value for every node."""
    return [None if test else Cover(*each) for test, each in zip(tests, zip(*fields))]


def for_class(values: Iterable[float], position: int, width: int) -> Iterable[Vector]:
    """Score vectors for a tree that adds to one class."""
    zeros = repeat(0.0)
    return zip(*[zeros] * position, values, *[zeros] * (width - position - 1))


@dataclass
class Ensemble:
    """What a library's reader finds in an estimator, or in a saved file.

    head: the model without its features and trees.
    width, names: the number of the estimator's inputs, and their names if it has any.
    categories: for each input that it encodes itself, every category's code. Others are missing.
    faults: why an input cannot be read. It matters only if a tree tests that input.
    unsure: the inputs whose categories are read again if rows are given, since those tell more.
    codes_only: the categorical inputs that may have had names, which were not saved.
    booleans: the inputs that it knows to be true or false.
    dropped: the inputs whose names it has forgotten, since it does not test them.
    large: the inputs that are tested where float32 skips whole numbers, if it rounds only an array
        that is not float64. `in_float32` says whether it is given such an array.
    counts_by_label: rows were weighted or drawn by their labels, so the leaves miscount them.
    cannot_run: why the library cannot be compared with the rules, even where it is installed.
    leaves: runs the library on rows, and gives each row's node number in each tree.
    predict: the same for probabilities or values, if there is no scikit-learn interface.
    """

    title: str
    head: Model
    trees: Sequence[SourceTree]
    width: int
    names: Sequence[str] | None = None
    categories: Mapping[int, Mapping[Any, float]] = field(default_factory=dict)
    faults: Mapping[int, str] = field(default_factory=dict)
    unsure: Sequence[int] = ()
    codes_only: Sequence[int] = ()
    booleans: Sequence[int] = ()
    dropped: Sequence[int] = ()
    large: Sequence[int] = ()
    in_float32: bool = False
    counts_by_label: bool = False
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    cannot_run: Callable[[], str | None] = lambda: None
    leaves: Callable[[Any], NDArray[Any]] | None = None
    predict: Callable[[Any], NDArray[Any]] | None = None
    float_type: FloatType = np.float64
    lists_every_category: bool = True
    needs_category_dtype: bool = False
    sparse_zeros_are_missing: bool = False
    underscores_for_spaces: bool = False

    @cached_property
    def left_sets(self) -> Mapping[int, list[NumberSet]]:
        """For each input that is tested, each different set of values that goes left."""
        found = defaultdict(list)
        for test in dict.fromkeys(chain.from_iterable(tree.tests for tree in self.trees)):
            if test:
                found[test[0]].append(test[1])
        return dict(found)


def additive_head(
    link: str, base_score: Iterable[float], classes: Sequence[Answer], scale: float = 1.0
) -> Model:
    task: Any = "classification" if classes else "regression"
    base = tuple(map(float, base_score))
    return Model((), (), task, tuple(classes), base_score=base, link=link, score_scale=scale)


def boosted_head(
    link: str, base_score: Sequence[float], estimator: Any, scale: float = 1.0
) -> Model:
    """A booster's classes are numbered. A regressor gives a probability as its amount."""
    if link == "logistic" and type(estimator).__name__.endswith("Regressor"):
        link = "expit"
    numbered = range(max(len(base_score), 2) if LINKS[link].of_logits else 0)
    classes = classes_of(estimator) if hasattr(estimator, "fit") else tuple(numbered)
    if len(classes) != len(numbered):
        kind = f"has {plural(len(classes), 'class', 'classes')}" if classes else "is a regressor"
        raise RulegenError(
            f"This {type(estimator).__name__} {kind}, which its objective does not suit. Use a "
            "classifier with a logistic or softmax objective, or a regressor with another."
        )
    return additive_head(link, base_score, classes, scale)


def classes_of(estimator: Any) -> tuple[Answer, ...]:
    classes = tuple(natives(np.asarray(getattr(estimator, "classes_", []))))
    if not all(isinstance(label, Answer) for label in classes):
        raise RulegenError(
            f"Rules answer with text, numbers or booleans, not labels such as {classes[0]!r}. "
            "Convert the labels, and fit again."
        )
    return classes


def offset_note(offset: str, remedy: str) -> str:
    """Counts are often fitted with an offset, such as the logarithm of exposure. None is saved."""
    return (
        f"If it was fitted with {offset}, the rules leave that offset out, as the library does "
        f"when it predicts without one. {remedy}"
    )


def require_fitted(estimator: object, is_fitted: bool) -> None:
    if not is_fitted:
        raise RulegenError(f"This {type(estimator).__name__} is not fitted. Call fit first.")


def codes_in(bitset: ArrayLike) -> list[int]:
    """The categories in a split's bitset, which is held in 32-bit words."""
    bits = np.unpackbits(np.array(bitset, "<u4").view(np.uint8), bitorder="little")
    return [*np.flatnonzero(bits).tolist()]


def link_for(objective: str, links: Mapping[str, str], library: str) -> str:
    if objective not in links:
        raise RulegenError(
            f"{library}'s objective {objective!r} cannot be imported. Fit the model with one of: "
            f"{', '.join(links)}."
        )
    return links[objective]


def float32_at_least(bounds: ArrayLike) -> Floats:
    """For each float32 bound, the least float64 that rounds to it or above."""
    with np.errstate(over="ignore"):
        high = np.asarray(bounds, np.float32)
        low = np.nextafter(high, np.float32(-np.inf))
        # Rounding treats infinity as the next power of two.
        middle = sum(end.astype(np.float64).clip(-(2.0**128), 2.0**128) for end in (low, high)) / 2
        cuts = np.where(np.float32(middle) >= high, middle, np.nextafter(middle, np.inf))
    return np.where(high == -np.inf, -np.inf, cuts + 0.0)


def float32_above(bounds: ArrayLike) -> Floats:
    """For each bound, the least float64 that is above it once rounded to float32; NaN if none."""
    wide = np.asarray(bounds, np.float64)
    with np.errstate(over="ignore"):
        near = wide.astype(np.float32)
        first = np.where(near > wide, near, np.nextafter(near, np.float32(np.inf)))
    return np.where(wide == np.inf, np.nan, float32_at_least(first))


def below(cut: float, missing: bool) -> NumberSet:
    """The numbers under a cut. A cut of NaN is past every number."""
    if cut > -np.inf:
        return NumberSet((cut,), True, missing)
    return NumberSet((), cut != cut, missing)


def rerouted(left: NumberSet, values: NumberSet, go_left: bool) -> NumberSet:
    """The set that goes left, once these values are sent one way whatever the threshold."""
    return left | values if go_left else left - values


def inputs_of(
    ensemble: Ensemble, columns: Sequence[DerivedColumn], raw: RawTable
) -> list[DerivedColumn]:
    """The columns that the trees test, after the estimator's own encoding of categories."""
    columns = list(columns)
    for at in ensemble.booleans:
        raw.note_kind(columns[at], [True])
    for at, codes in ensemble.categories.items():
        if ensemble.needs_category_dtype and columns[at].is_raw:
            raw.category_dtypes[raw.names[columns[at].source]] = [*codes]
        columns[at] = raw.coded(columns[at], codes, np.nan, ensemble.title)
        if not ensemble.lists_every_category:
            raw.partly_seen.add(raw.names[columns[at].source])
    for at in ensemble.large if ensemble.in_float32 else ():
        if columns[at].others is PASSED_ON:
            raw.narrow[raw.names[columns[at].source]] = np.float32
            columns[at] = columns[at].scaled(lambda numbers: numbers.astype(np.float32))
    for at, fault in ensemble.faults.items():
        columns[at] = columns[at]._replace(fault=fault.format(repr(raw.names[columns[at].source])))
    return columns


def raw_conditions(
    ensemble: Ensemble, columns: Sequence[DerivedColumn], raw: RawTable
) -> Conditions:
    """Each of the trees' tests, as a test of a raw column."""
    found: Conditions = {None: ()}
    for at, sets in ensemble.left_sets.items():
        column = columns[at]
        if column.fault:
            raise RulegenError(column.fault)
        if column.sparse and ensemble.sparse_zeros_are_missing:
            column = column.without_zeros()
        feature = raw.feature(column.source)
        tests = map(In, repeat(feature.name), raw_sets(column, feature.kind, sets))
        found.update(zip(zip(repeat(at), sets), zip(tests)))
    return found


def trees_of(
    ensemble: Ensemble, conditions: Conditions, columns: Sequence[DerivedColumn], raw: RawTable
) -> tuple[Tree, ...]:
    sources = Counter(columns[at].source for at in ensemble.left_sets)
    shared = {at for at in ensemble.left_sets if sources[columns[at].source] > 1}
    trees = []
    for tree in ensemble.trees:
        if isinstance(tree.fields, SourceArrays):
            return (_array_tree(tree, ensemble.head.classes, conditions, columns, raw),)
        nodes = [*map(Node, map(conditions.__getitem__, tree.tests), *tree.fields)]
        if shared:
            nodes = [
                replace(node, input=test[0]) if test and test[0] in shared else node
                for node, test in zip(nodes, tree.tests)
            ]
        if ensemble.counts_by_label:
            nodes = [replace(x, cover=x.cover and replace(x.cover, rows=None)) for x in nodes]
        ordered = nodes if tree.in_preorder else map(nodes.__getitem__, tree.preorder())
        trees.append(Tree(tuple(ordered)))
    return tuple(trees) or (constant_tree((0.0,) * len(ensemble.head.base_score)),)


def _array_tree(
    tree: SourceTree,
    classes: tuple[Answer, ...],
    conditions: Conditions,
    columns: Sequence[DerivedColumn],
    raw: RawTable,
) -> Tree:
    """The library's own cuts serve for the numbers that no step has changed."""
    from rulegen.execute.memory.array_tree import ArrayTree, Counts, Thresholds

    assert isinstance(tree.fields, SourceArrays)
    inputs, cuts, missing, values, table, fields = tree.fields
    order = np.arange(len(inputs)) if tree.in_preorder else np.array(tree.preorder())
    is_split, names = inputs[order] >= 0, [raw.names[each.source] for each in columns]
    splits = order[is_split]
    is_raw = np.array([x.is_raw and name not in raw.kinds for x, name in zip(columns, names)])
    is_plain = is_raw[inputs[splits]] & np.isfinite(cuts[splits])
    plain, places = splits[is_plain], np.flatnonzero(~is_plain)
    others: list[Any] = [conditions[tree.tests[node]][0] for node in splits[places].tolist()]
    return ArrayTree(
        is_split.astype(np.int64),
        Thresholds(names, inputs[plain], cuts[plain], missing[plain]),
        dict(zip(places.tolist(), others)),
        Counts(table.take(order, 0), fields),
        (values.argmax(axis=1).astype(float) if classes else values[:, 0])[order],
        classes,
        values[order[~is_split]].T if classes else None,
    )


def mergeable(model: Model, float_type: FloatType) -> Model:
    """The model with sums that never round, if a tenth of its trees could then be merged.

    Passes merge trees only in such a sum. Each score moves to a multiple of the last binary digit
    of the largest possible sum, which is as much as the library may round in adding it. A tie
    between classes or a calibration curve can turn on that digit, so such models are left alone,
    unless the library's `float_type` has lost it anyway.
    """
    may_tie = len(model.base_score) > 1 and float_type is np.float64
    if not model.is_additive or model.calibrators or may_tie:
        return model
    small = [tree for tree in model.trees if len(tree.nodes) <= 2 * _MOST_SHARED_TESTS + 1]
    if 10 * (len(small) - len({*map(_tests_or_column, small)})) < len(model.trees):
        return model
    # Passes take one bound for all the classes.
    vectors = [[model.base_score], *([n.scores or () for n in t.leaf_nodes] for t in model.trees)]
    reach = sum(max(map(abs, chain.from_iterable(each))) for each in vectors) * (1 + 1e-6)
    if not 1e-100 < reach < 1e15:
        return model
    unit = math.ulp(reach)

    def rounded(scores: Iterable[float]) -> Vector:
        return tuple([round(score / unit) * unit for score in scores])

    trees = (
        Tree(tuple([replace(n, scores=rounded(n.scores)) if n.scores else n for n in tree.nodes]))
        for tree in model.trees
    )
    return model.replace(base_score=rounded(model.base_score), trees=tuple(trees))


def _tests_or_column(tree: Tree) -> frozenset[object]:
    columns = frozenset(test.feature for test in tree.tests())
    return columns if len(columns) < 2 else frozenset(tree.arms)
