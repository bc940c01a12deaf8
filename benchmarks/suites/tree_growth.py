"""Time and memory of whole commands at ten times the nodes, arms or trees."""

import random
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from lightgbm import LGBMClassifier
from sklearn.tree import DecisionTreeClassifier

import rulegen
from benchmarks.harness import GROWTH_HEADING, growth_row, measure
from benchmarks.tables import synthetic
from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.conditions import In, all_of
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.values import categories, compare


def fitted(nodes: int) -> tuple[Model, Model]:
    """A tree and its pruned self. Shuffled labels make it grow to any size."""
    features, labels = synthetic(100_000, 12)
    model = DecisionTreeClassifier(max_leaf_nodes=nodes // 2, random_state=0)
    noisy = (labels + labels.sample(frac=1, random_state=0).to_numpy()).rename("y")
    tree = rulegen.from_sklearn(model.fit(features, noisy))
    return tree, rulegen.prune(tree, max_leaves=20)


def chain(depth: int) -> tuple[Model, Model]:
    """Each threshold nested in the one before, and the same chain cut short."""

    def nested(levels: int) -> Model:
        draft = leaf(2)
        for level in reversed(range(levels)):
            draft = split([(In("x", compare("<=", level)), leaf(level % 2))], draft)
        return Model.of((Feature("x", "number"),), flatten(draft))

    return nested(depth), nested(20)


def rule_list(length: int) -> tuple[Model, Model]:
    """Overlapping arms of three tests over 30 columns, and the list without its fourth arm."""
    draw = random.Random(0)
    features = tuple(Feature(f"x{number}", "number") for number in range(30))

    def test(feature: Feature) -> In:
        return In(feature.name, compare(draw.choice(("<", ">=")), draw.randrange(100)))

    arms = [
        (all_of(map(test, draw.sample(features, 3))), leaf(draw.randrange(5)))
        for _ in range(length)
    ]
    return _with_and_without(features, arms)


def lookup(length: int) -> tuple[Model, Model]:
    """`WHEN sku = 's1' AND qty > 1`, with runs of equal answers, and the same less one arm."""
    draw = random.Random(0)
    features = Feature("sku", "text"), Feature("qty", "number")
    tests = (
        [In("sku", categories([f"s{number}"])), In("qty", compare(">", draw.randrange(10)))]
        for number in range(length)
    )
    return _with_and_without(features, [(all_of(x), leaf(draw.randrange(1, 4))) for x in tests])


def _with_and_without(features: tuple[Feature, ...], arms: list) -> tuple[Model, Model]:
    first, second = (flatten(split(each, leaf(0))) for each in (arms, arms[:3] + arms[4:]))
    return Model.of(features, first), Model.of(features, second)


def boosted(trees: int) -> tuple[Model, Model]:
    """Trees of eight leaves, and the model without its last."""
    booster = LGBMClassifier(n_estimators=trees, num_leaves=8, n_jobs=1, verbose=-1)
    model = rulegen.from_sklearn(booster.fit(*synthetic(5_000, 12)))
    return model, model.replace(trees=model.trees[:-1])


SHAPES = {
    "nodes": (fitted, 4_000),
    "deep": (chain, 500),
    "overlapping arms": (rule_list, 200),
    "arms of a lookup": (lookup, 1_000),
    "trees": (boosted, 100),
}


def run() -> Iterator[str]:
    yield GROWTH_HEADING
    with TemporaryDirectory() as folder:
        for noun, (make, small) in SHAPES.items():
            figures: dict[str, list[tuple[float, float]]] = {}
            for size in (small, 10 * small):
                tree, other, out = (Path(folder, name) for name in ("a.json", "b.json", "c.json"))
                for made, path in zip(make(size), (tree, other)):
                    rulegen.save(made, path)
                code = Path(folder, "a.py")
                code.unlink(missing_ok=True)  # Or `emit` would read the last model's code first.
                commands = {
                    "optimize": ("-o", out),
                    "diff": (other,),
                    "show": (),
                    "emit": ("-o", code),
                    "verify": (code,),
                    "report": ("-o", Path(folder, "a.html")),
                }
                for name, words in commands.items():
                    figures.setdefault(name, []).append(measure(name, tree, *words, runs=1))
            for name, (before, after) in figures.items():
                yield growth_row(name, f"{small:,} to {10 * small:,} {noun}", before, after)
