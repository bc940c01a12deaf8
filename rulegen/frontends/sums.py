"""Import an additive model from code that rulegen wrote.

The base and the trees are read from the code, so edits to points and tests count. The header says
how sums become answers. That is checked by writing the model again, and comparing the code around
the sums.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from rulegen.errors import RulegenError
from rulegen.frontends.source import GeneratedComments
from rulegen.ir.model import Decision, Model
from rulegen.ir.outputs import TREES_PER_GROUP, apply_link, score_cutoff
from rulegen.ir.schema import Record
from rulegen.ir.tree import Answer, Node, Tree, constant_tree
from rulegen.ir.validate import validate
from rulegen.rules.projection import has_whole_scores

# Writes a model in the file's language, with the options that its header records.
Emitter = Callable[[Model, dict[str, Any]], str]

# Stands for a sum in an outline.
SUM = "score"
# The trees are read as branches on this made-up column, so that each real one gets one type.
SELECTOR = "rulegen_tree_number"

USE_THE_MODEL = "Load the model (.json) that it was made from."

_CUTOFF = re.compile(rf"\b{SUM} >= (-? ?\d+)(?![\d.eE])")
# How Python and SQL show that a large forest stops adding once its label is certain.
_EARLY_EXIT = re.compile(r"# The other trees cannot change the label|\bWHEN rulegen_votes\b")
_OPTIONS_OF_OUTLINE = ("dialect", "output", "name", "form", "label", "from_table", "table_alias")


class Outline(NamedTuple):
    """The code around the sums, and each sum's first term, in the order that they are written.

    `columns` are the names under `--output points`, which say what score each is a part of.
    """

    code: str
    bases: list[float]
    columns: list[str]


class Leaf(NamedTuple):
    """What a leaf adds to each score, by position. In the overrides, its answer."""

    scores: dict[int, float]
    answer: Answer | None = None


class Branches(NamedTuple):
    """One tree with a branch for each term and for any overrides. Its answers index `leaves`."""

    model: Model
    leaves: list[Leaf]
    has_overrides: bool


class Language(Protocol):
    def outline(self, text: str, comments: GeneratedComments) -> Outline: ...

    def branches(
        self, text: str, name: str, comments: GeneratedComments, scores: Sequence[int]
    ) -> Branches:
        """`scores` says which of the model's scores each of the outline's sums is."""


class _Scoring(Record, frozen=True):
    link: str
    classes: tuple[Answer, ...] = ()
    score_offset: float = 0.0
    score_scale: float = 1.0
    decision: Decision = Decision()


def read_sums(text: str, name: str, language: Language, emit: Emitter) -> Model:
    comments = GeneratedComments(text)
    recorded = comments.options or {}
    try:
        scoring = msgspec.convert(recorded["scoring"], _Scoring)
    except msgspec.ValidationError as error:
        raise RulegenError(f"Its header's scoring is damaged: {error}. {USE_THE_MODEL}") from None
    if scoring.link == "calibrated":
        raise RulegenError(f"This code holds only a part of its model. {USE_THE_MODEL}")
    if _EARLY_EXIT.search(text):
        raise RulegenError(f"This forest stops adding early, so is not read back. {USE_THE_MODEL}")
    options = {key: recorded[key] for key in _OPTIONS_OF_OUTLINE if key in recorded}

    def outline_of(model: Model) -> Outline:
        validate(model, overrides_anywhere=True)
        written = emit(model, options)
        return language.outline(written, GeneratedComments(written))

    # A model whose bases are 0, 1, 2... shows where each of its scores is written.
    width = 1 if scoring.link == "logistic" else len(scoring.classes) or 1
    blank = Model(
        (),
        (constant_tree((0.0,) * width),),
        "classification" if scoring.classes else "regression",
        base_score=tuple(map(float, range(width))),
        **msgspec.structs.asdict(scoring),
    )
    scores, outline = [*map(int, outline_of(blank).bases)], language.outline(text, comments)
    if len(outline.bases) != len(scores) or len({*scores}) != width:
        raise edited()
    bases = dict(zip(scores, outline.bases))
    model = _assembled(blank, language.branches(text, name, comments, scores))
    model = model.replace(base_score=tuple(bases[score] for score in range(width)))
    model = _with_joined_trees(model) if width > 1 else model
    if len(model.trees) > TREES_PER_GROUP and not has_whole_scores(model):
        raise too_many_terms()
    model = _with_cutoff(model, outline.code)
    again = outline_of(model)
    if again[:2] != outline[:2] or (width > 1 and again.columns != outline.columns):
        raise edited()
    return model


def edited() -> RulegenError:
    return RulegenError(
        "The code around its sums is not as rulegen wrote it. Only points, tests and the cut-off "
        f"may be edited. {USE_THE_MODEL}"
    )


def too_many_terms() -> RulegenError:
    return RulegenError(f"Its sums have too many terms to read back exactly. {USE_THE_MODEL}")


def _assembled(blank: Model, branches: Branches) -> Model:
    joint, width = branches.model.tree, len(blank.base_score)
    if any(test.feature.lower() != SELECTOR for test in Tree(joint.nodes[:1]).tests()):
        raise edited()
    parts = [joint.nodes[child : joint.ends[child]] for child in joint.children(0)[:-1]]

    def leaf_of(node: Node) -> Leaf:
        return Leaf({}) if node.answer is None else branches.leaves[int(node.answer)]

    def scored(node: Node) -> Node:
        added = leaf_of(node).scores
        scores = None if node.conditions else tuple(added.get(at, 0.0) for at in range(width))
        return Node(node.conditions, span=node.span, scores=scores)

    overrides = None
    if branches.has_overrides:
        overrides = Tree(tuple(replace(n, answer=leaf_of(n).answer) for n in parts.pop()))
    trees = [Tree(tuple(map(scored, nodes))) for nodes in parts]
    return blank.replace(
        features=tuple(f for f in branches.model.features if f.name.lower() != SELECTOR),
        trees=tuple(trees) or blank.trees,
        overrides=overrides,
        origin=branches.model.origin,
    )


def _with_joined_trees(model: Model) -> Model:
    """Fractions must still be added in the code's order, or the sums would round differently."""
    joined = _joined(model.trees)
    if has_whole_scores(model):
        return model.replace(trees=tuple(joined))

    def terms(trees: Sequence[Tree], score: int) -> list[object]:
        added = ([(n.conditions, n.scores and n.scores[score]) for n in t.nodes] for t in trees)
        return [nodes for nodes in added if any(value for _, value in nodes)]

    scores = range(len(model.base_score))
    in_order = all(terms(joined, score) == terms(model.trees, score) for score in scores)
    return model.replace(trees=tuple(joined)) if in_order else model


def scores_of_columns(names: Sequence[str], comments: GeneratedComments) -> list[int]:
    """Which score each column of `--output points` adds to.

    Among several scores, a name ends in its class, or repeats an earlier name with a number added.
    """
    scoring = (comments.options or {})["scoring"]
    endings = [f"_{label}" for label in scoring.get("classes", ())]
    if scoring["link"] == "logistic" or len(endings) < 2:
        return [0] * len(names)
    found: dict[str, int] = {}
    for name in names:
        earlier, _, number = name.rpartition("_")
        if number.isdigit() and earlier in found:
            found[name] = found[earlier]
        elif ending := max(filter(name.endswith, endings), key=len, default=None):
            found[name] = endings.index(ending)
        else:
            raise edited()
    return [found[name] for name in names]


def _joined(trees: Sequence[Tree]) -> list[Tree]:
    """SQL writes a tree once for each class. Those with the same tests become one again."""
    found: dict[object, Tree] = {}
    seen = Counter[object]()
    for tree in trees:
        shape = tuple(node.conditions for node in tree.nodes)
        changed = tuple(map(any, zip(*(node.scores or () for node in tree.leaf_nodes))))
        seen[shape, changed] += 1
        if twin := found.get(key := (shape, seen[shape, changed])):
            tree = Tree(tuple(map(_added, twin.nodes, tree.nodes)))
        found[key] = tree
    return [*found.values()]


def _added(node: Node, other: Node) -> Node:
    if not (node.scores and other.scores):
        return node
    return replace(node, scores=tuple(a + b for a, b in zip(node.scores, other.scores)))


def _with_cutoff(model: Model, code: str) -> Model:
    """The model with the threshold that gives the code's cut-off, if that was edited."""
    if model.link != "logistic" or not (found := _CUTOFF.search(code)):
        return model
    cutoff = int(found[1].replace(" ", ""))
    if math.ceil(min(max(score_cutoff(model)[0], -(2**31)), 2**31)) == cutoff:
        return model
    positive = model.classes[1] if model.decision.positive is None else model.decision.positive
    threshold = apply_link(model, [cutoff - 0.5])[model.classes.index(positive)]
    return model.replace(decision=Decision(positive, threshold))
