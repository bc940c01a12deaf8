"""Accuracy for size of the default options: 70% to learn from, 30% to test on, three seeds."""

import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import numpy as np

import rulegen
from benchmarks.tables import SMALL_TABLES, seeded_splits

Source = tuple[str, str, str]

# These were picked after the defaults were settled, and must never be used to choose a setting.
UNSEEN_TABLES = (
    ("AER", "CPSSW04", "degree"),
    ("COUNT", "rwm1984", "outwork"),
    ("DAAG", "frogs", "pres.abs"),
    ("DAAG", "headInjury", "clinically.important.brain.injury"),
    ("Ecdat", "HI", "whi"),
    ("mosaicData", "SaratogaHouses", "centralAir"),
    ("mosaicData", "Whickham", "outcome"),
    ("openintro", "babies", "smoke"),
    ("survival", "rotterdam", "chemo"),
    ("wooldridge", "catholic", "cathhs"),
)

SETTINGS: dict[str, dict[str, object]] = {
    "Default": {},
    "The 1-SE rule, `--select 1se`": {"select": "1se"},
    "`--select best`": {"select": "best"},
    "`--max-leaves 5`": {"max_leaves": 5},
    "The same, `--prune none`": {"max_leaves": 5, "prune": "none"},
}


def run() -> Iterator[str]:
    yield from quality_table("accuracy / leaves", SETTINGS, SMALL_TABLES, _measure, _row)


def quality_table(
    figures: str,
    columns: Collection[str],
    tuning_tables: Sequence[Source],
    measure: Callable[[Source], np.ndarray],
    row: Callable[[np.ndarray], Iterable[str]],
) -> Iterator[str]:
    """A line for each table and for each group's mean. The unseen tables lead."""
    yield f"| Table: {figures} | {' | '.join(columns)} |"
    yield "|---" * (len(columns) + 1) + "|"
    for kind, sources in (("never used", UNSEEN_TABLES), ("used", tuning_tables)):
        results = np.array([*map(measure, sources)])
        yield f"| **{len(sources)} tables {kind} in tuning** | {' | '.join(row(results))} |"
        for at, (_, name, _) in enumerate(sources):
            yield f"| {name} | {' | '.join(row(results[at : at + 1]))} |"


def _measure(source: Source) -> np.ndarray:
    """For each setting, the mean accuracy and the mean of tests + 1 after optimising."""
    found, label = [], source[2]
    for learn, test in seeded_splits(*source):
        for options in SETTINGS.values():
            tree = rulegen.optimize(rulegen.train(learn, label, **options))
            found.append(((rulegen.predict(tree, test) == test[label]).mean(), tree.n_tests + 1))
    return np.reshape(found, (3, len(SETTINGS), 2)).mean(0)


def _row(tables: np.ndarray) -> Iterator[str]:
    """The mean accuracy, and the geometric mean of the sizes."""
    for accuracies, sizes in tables.transpose(1, 2, 0):
        yield f"{accuracies.mean():.4f} / {statistics.geometric_mean(sizes):.1f}"
