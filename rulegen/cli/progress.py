"""A progress bar that appears only on a terminal, and only once the work has proved long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

_PATIENCE_SECONDS = 1.0


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the share done."""
    started = time.monotonic()

    @cache
    def bar() -> Callable[[float], None]:
        from rich.console import Console
        from rich.progress import Progress

        shown = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
        task = shown.add_task(title, total=1)
        return lambda share: shown.update(task, completed=share)

    def report(share: float) -> None:
        if sys.stderr.isatty() and time.monotonic() - started > _PATIENCE_SECONDS:
            bar()(share)

    with ExitStack() as stack:
        yield report
