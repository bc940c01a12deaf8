"""Output files that appear whole and together, or not at all."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rulegen.errors import RulegenError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(paths: Sequence[PathLike]) -> Iterator[list[Path]]:
    """Yield a scratch file for each path; they replace the paths only if the block succeeds."""
    targets = [Path(path).resolve() for path in paths]
    for path, target in zip(paths, targets):
        if target.exists() and not target.is_file():
            raise RulegenError(f"Cannot write {path}: it is not a file. Name a file instead.")
        if not target.parent.is_dir():
            raise RulegenError(f"Cannot write {path}: its folder does not exist. Create it first.")
    scratch = [
        target.with_name(f".{os.urandom(6).hex()}.partial{target.suffix}") for target in targets
    ]
    try:
        yield scratch
        for partial, target in zip(scratch, targets):
            if target.exists():
                shutil.copymode(target, partial)
        for partial, target in zip(scratch, targets):
            partial.replace(target)
    except OSError as error:
        names = ", ".join(map(str, paths))
        raise RulegenError(f"Cannot write {names}: {error.strerror or error}.") from error
    finally:
        for partial in scratch:
            partial.unlink(missing_ok=True)


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Write every file, or leave every one as it was."""
    with replacing(list(contents)) as scratch:
        for partial, content in zip(scratch, contents.values()):
            partial.write_bytes(content.encode() if isinstance(content, str) else content)


def write_stdout(text: str) -> None:
    """Print a result as the bytes that a file would hold, whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def write_lines(lines: Iterable[str]) -> None:
    write_stdout("".join(f"{line}\n" for line in lines))
