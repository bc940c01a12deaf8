"""`diff` of two large trees, against rulegen's first release, which is taken from git."""

import pickle
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.tree import DecisionTreeClassifier

import rulegen
from benchmarks.harness import Result, race, require, run_process
from benchmarks.suites.tree_growth import rule_list
from benchmarks.tables import synthetic

FIRST_RELEASE = "b8a6efb"
# The folder in the first argument is searched before any installed rulegen.
_FROM_FOLDER = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module('rulegen')"


def _rulegen(package: Path, *words: object) -> str:
    return run_process(sys.executable, "-c", _FROM_FOLDER, package, *words)


def run() -> Iterator[Result]:
    with TemporaryDirectory() as name:
        folder, checkout = Path(name), Path(__file__).parents[2]
        run_process("git", "-C", checkout, "archive", "-o", folder / "old.tar", FIRST_RELEASE)
        run_process("tar", "-xf", folder / "old.tar", "-C", folder)
        features, labels = synthetic(100_000, 12)
        noisy = (labels + labels.sample(frac=1, random_state=0).to_numpy()).rename("y")
        fitted = DecisionTreeClassifier(max_leaf_nodes=20_000, random_state=0).fit(features, noisy)
        (folder / "tree.pkl").write_bytes(pickle.dumps(fitted))
        for side, model in zip("ab", rule_list(2_000)):
            rulegen.save(model, folder / f"{side}.py", optimize=False)

        def diffs(package: Path, tag: str) -> list[partial[str]]:
            """Each release reads model files that it wrote itself."""
            run = partial(_rulegen, package)
            full, pruned, first, second = (folder / f"{tag}{n}.json" for n in range(4))
            run("import", folder / "tree.pkl", "-o", full)
            run("prune", full, "--max-leaves", 20, "-o", pruned)
            run("import", folder / "a.py", "-o", first)
            run("import", folder / "b.py", "-o", second)
            return [partial(run, "diff", full, pruned), partial(run, "diff", first, second)]

        works = "40,000 nodes against their pruned tree", "2,000 overlapping arms, less one"
        for work, theirs, ours in zip(works, diffs(folder, "old"), diffs(checkout, "new")):
            require(theirs()[:9] == ours()[:9] == "Different", f"the verdicts on {work}")
            yield race(f"`diff`, {work}", f"rulegen at {FIRST_RELEASE}", theirs, ours)
