"""`lint` on a repository against sqlfluff's three rules about CASE, and `diff` against `lint`.

The repository is made up, unless RULEGEN_BENCHMARK_SQL names a folder of BigQuery SQL.
"""

import json
import os
import random
import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import RULEGEN, Result, race, require, run_process

FILES = 40
# For `diff` only, since sqlfluff would take minutes.
MANY_FILES = 1_000


def model(chance: random.Random) -> str:
    def test() -> str:
        column, number = f"o.c{chance.randrange(9)}", chance.randrange(100)
        return chance.choice(
            [
                f"{column} > {number}",
                f"{column} between {number} and {number + 9} and o.zone in ('N', 'S')",
                f"lower(o.note) like '%w{number}%'",
                f"{column} / o.total < 0.{number}",
            ]
        )

    def case() -> str:
        arms = "".join(f"\n        when {test()} then {n}" for n in range(chance.randint(1, 6)))
        return f"sum(case{arms}\n    end)"

    columns = [case() if n % 4 == 0 else f"max(o.c{n})" for n in range(16)]
    listed = "".join(f",\n    {column} as v{n}" for n, column in enumerate(columns))
    source = "from orders as o\njoin shops as s on s.id = o.shop"
    return f"select\n    o.id{listed}\n{source}\ngroup by 1\n"


def repository(folder: Path, files: int) -> Path:
    folder.mkdir()
    chance = random.Random(0)
    for number in range(files):
        Path(folder, f"model_{number}.sql").write_text(model(chance))
    return folder


def one_case_changed(folder: Path, copy: Path) -> Result:
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".*"))
    arm = re.compile(r"(\bcase\s+)(when\b)", re.IGNORECASE)
    path = next(x for x in sorted(copy.rglob("*.sql")) if arm.search(x.read_text()))
    path.write_text(arm.sub(r"\1when is_new then null \2", path.read_text(), count=1))
    shared = ("--dialect", "bigquery", "--format", "json")
    theirs = partial(run_process, RULEGEN, "lint", folder, *shared)
    ours = partial(run_process, RULEGEN, "diff", folder, copy, *shared)
    statuses = [case["status"] for case in json.loads(ours())["cases"]]
    require(statuses.count("changed") == 1, "diff did not find the one change")
    work = (
        f"`rulegen diff` of two copies of {json.loads(theirs())['files']:,} files, one CASE apart"
    )
    return race(work, "`rulegen lint` on one", theirs, ours)


def run() -> Iterator[Result]:
    sqlfluff = shutil.which("sqlfluff") or Path(RULEGEN).with_name("sqlfluff")
    with TemporaryDirectory() as scratch:
        if not (folder := os.environ.get("RULEGEN_BENCHMARK_SQL")):
            folder = str(repository(Path(scratch, "small"), FILES))
        shared = ("lint", folder, "--dialect", "bigquery", "--format", "json")
        rules = ("--rules", "ST01,ST02,ST04", "--templater", "raw", "--processes", 1)
        theirs = partial(run_process, sqlfluff, *shared, *rules)
        ours = partial(run_process, RULEGEN, *shared)
        found = json.loads(ours())
        require(not found["skipped"], "rulegen skipped some CASEs")
        require(len(json.loads(theirs())) == found["files"], "they read different files")
        work = f"`rulegen lint`, {found['checked']:,} CASEs in {found['files']:,} files"
        yield race(work, "sqlfluff (ST01, ST02, ST04)", theirs, ours)
        yield one_case_changed(Path(folder), Path(scratch, "copy"))
        large = repository(Path(scratch, "large"), MANY_FILES)
        yield one_case_changed(large, Path(scratch, "large copy"))
