"""How much smaller the optimiser makes scikit-learn's trees."""

from collections.abc import Iterator

from sklearn.tree import DecisionTreeClassifier

import rulegen
from benchmarks.harness import require
from benchmarks.tables import SMALL_TABLES, SPEED_TABLES, as_numbers, public

TREES = {"depth 8": {"max_depth": 8}, "full": {}}


def run() -> Iterator[str]:
    yield "| Table | Tree | Tests | Siblings merged | After | Fewer | Rules | After | Fewer |"
    yield "|---|---|--:|--:|--:|--:|--:|--:|--:|"
    tables = {name: load() for name, load in SPEED_TABLES.items()}
    tables |= {source[1]: public(*source) for source in SMALL_TABLES}
    for name, (features, labels) in tables.items():
        numbers = as_numbers(features)
        for size, limits in TREES.items():
            model = DecisionTreeClassifier(random_state=0, **limits).fit(numbers, labels)
            tree = rulegen.from_sklearn(model)
            merged, lean = rulegen.optimize(tree, passes="equal-subtrees"), rulegen.optimize(tree)
            agrees = (rulegen.predict(lean, numbers) == model.predict(numbers)).all()
            require(agrees, f"the optimised tree of {name} gives other answers")
            tests = f"{tree.n_tests:,} | {merged.n_tests:,} | {lean.n_tests:,}"
            fewer = 1 - lean.n_leaves / tree.n_leaves
            rules = f"{tree.n_leaves:,} | {lean.n_leaves:,} | {fewer:.1%}"
            yield f"| {name} | {size} | {tests} | {1 - lean.n_tests / tree.n_tests:.1%} | {rules} |"
