"""`python -m benchmarks [SUITE...]` prints Markdown tables; with no suite named, all of them."""

import importlib
import logging
import pkgutil
import sys

from benchmarks import suites
from benchmarks.harness import Result

HEADING = "| Work | Peer | Peer's | rulegen's | Ratio |\n|---|---|---|---|---|"


def main() -> None:
    logging.disable(logging.WARNING)
    every_suite = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    for name in sys.argv[1:] or every_suite:
        print(f"\n## {name}\n")
        in_table = False
        for line in importlib.import_module(f"benchmarks.suites.{name}").run():
            if isinstance(line, Result) and not in_table:
                print(HEADING)
            in_table = isinstance(line, Result)
            print(_row(line) if in_table else line, flush=True)


def _row(result: Result) -> str:
    theirs, ours = (
        f"{amount:,.0f}" if amount >= 1000 else f"{amount:.3g}"
        for amount in (result.theirs, result.ours)
    )
    ratio = f"{result.ratio:,.{2 if result.ratio < 1 else 1 if result.ratio < 100 else 0}f}"
    cells = f"{theirs} {result.unit} | {ours} {result.unit} | {ratio}x"
    return f"| {result.work} | {result.peer} | {cells} |"


if __name__ == "__main__":
    main()
