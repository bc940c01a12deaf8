"""Pruning LightGBM from 9,000 tests: the rise in held-out loss, against training a smaller one.

Each table gives up to 60,000 rows: 70% to learn and prune on, and 30% to test on. The loss is log
loss or squared error. The smaller LightGBM is the best of 16 settings, chosen on the test rows.
The last lines give what ten times the tests cost, for pruning and for a scorecard.
"""

import statistics
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import log_loss, mean_squared_error

import rulegen
from benchmarks.harness import seconds
from benchmarks.tables import Table, as_numbers, flights, public

SIZES = (450, 100)


def _without(read: Callable[[], Table], *names: str) -> Table:
    features, labels = read()
    return features.drop(columns=[*names]), labels


def _public(package: str, name: str, label: str, *unused: str) -> Callable[[], Table]:
    return partial(_without, partial(public, package, name, label), *unused)


TUNING_TABLES = {
    "flights": partial(_without, flights, "dep_time", "dep_delay"),
    "diamonds": _public("ggplot2", "diamonds", "price"),
    "hotel_rates": _public(
        "modeldata",
        "hotel_rates",
        "avg_price_per_room",
        "arrival_date",
        "agent",
        "company",
        "country",
    ),
    "deliveries": _public("modeldata", "deliveries", "time_to_delivery"),
    "TV16": _public("stevedata", "TV16", "votetrump", "uid"),
    "HI": _public("Ecdat", "HI", "whi", "wght"),
}
# These were picked after the settings were fixed, and must never be used to choose one.
UNSEEN_TABLES = {
    "CPS1988": _public("AER", "CPS1988", "wage"),
    "Computers": _public("Ecdat", "Computers", "price"),
    "rwm5yr": _public("COUNT", "rwm5yr", "outwork", "id"),
    "mlc_churn": _public("modeldata", "mlc_churn", "churn"),
}


def run() -> Iterator[str]:
    by_size = ("`prune`", "time / training", "without data", "a smaller LightGBM")
    yield f"| Table | {' | '.join(f'{size}: {name}' for size in SIZES for name in by_size)} |"
    yield "|---" * (1 + len(SIZES) * len(by_size)) + "|"
    for kind, tables in (("never used", UNSEEN_TABLES), ("used", TUNING_TABLES)):
        found = {name: _measure(*read()) for name, read in tables.items()}
        means = [*map(statistics.geometric_mean, zip(*found.values()))]
        for name, ratios in {f"**{len(tables)} tables {kind} in tuning**": means, **found}.items():
            cells = (f"{x:.1f}x" if at % 4 == 1 else f"{x - 1:+.1%}" for at, x in enumerate(ratios))
            yield f"| {name} | {' | '.join(cells)} |"
    yield ""
    yield from _ten_times_the_tests(*TUNING_TABLES["diamonds"]())


def _ten_times_the_tests(features: pd.DataFrame, labels: pd.Series) -> Iterator[str]:
    table, labels = as_numbers(features), labels.astype(float)
    booster = LGBMRegressor(n_estimators=300, learning_rate=0.05, n_jobs=1, verbose=-1)
    model = rulegen.from_sklearn(booster.fit(table, labels))
    yield "| From 100 tests to 1,000 | Time | Peak memory allocated |"
    yield "|---|---|---|"
    for name, work in (
        ("`prune`", partial(rulegen.prune, model, data=table)),
        ("A scorecard", partial(rulegen.train, table, labels, algorithm="scorecard")),
    ):
        work(max_tests=2)
        costs = [_costs(partial(work, max_tests=size)) for size in (100, 1_000)]
        yield f"| {name} | {' | '.join(f'{large / small:.1f}x' for small, large in zip(*costs))} |"


def _costs(work: Callable[[], object]) -> tuple[float, int]:
    """Seconds and bytes. Tracing memory is slow, so it has a run of its own."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds(work), peak


def _measure(features: pd.DataFrame, labels: pd.Series) -> list[float]:
    """For each size: pruning's loss and time, its loss without data, and a smaller model's loss."""
    has_classes, table = labels.nunique() == 2, as_numbers(features).fillna(-1)
    labels = labels == labels.max() if has_classes else labels.astype(float)
    order = np.random.RandomState(0).permutation(len(table))[:60_000]
    learn, test = np.split(order, [int(0.7 * len(order))])
    rows, data = table.iloc[test], table.iloc[learn].assign(label=labels.iloc[learn])
    loss = partial(log_loss if has_classes else mean_squared_error, labels.iloc[test])

    def trained(trees: int, leaves: int, rate: float) -> LGBMClassifier | LGBMRegressor:
        options = {"n_estimators": trees, "num_leaves": leaves, "learning_rate": rate}
        booster = (LGBMClassifier if has_classes else LGBMRegressor)(
            n_jobs=1, verbose=-1, **options
        )
        return booster.fit(table.iloc[learn], labels.iloc[learn])

    def loss_of(booster: LGBMClassifier | LGBMRegressor) -> float:
        return loss(booster.booster_.predict(rows))

    def pruned_loss(small: rulegen.Model) -> float:
        return loss(
            rulegen.predict(small, rows, output="probabilities" if has_classes else "label")
        )

    made: list = []
    training = seconds(lambda: made.append(trained(300, 31, 0.05)))
    model, before, found = rulegen.from_sklearn(made[0]), loss_of(made[0]), []
    rulegen.prune(model, data=data, target="label", max_tests=2)
    for size in SIZES:
        prune = partial(rulegen.prune, model, max_tests=size)
        pruning = seconds(lambda prune=prune: made.append(prune(data=data, target="label")))
        smaller = min(
            loss_of(trained(size // splits, splits + 1, rate))
            for splits in (2, 5, 10, 25)
            for rate in (0.15, 0.3, 0.5, 0.8)
        )
        found += [pruned_loss(made[-1]) / before, pruning / training]
        found += [pruned_loss(prune()) / before, smaller / before]
    return found
