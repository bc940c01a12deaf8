"""Output files that appear whole and together, or not at all."""

import io
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from rulegen.errors import RulegenError, option

PathLike = str | os.PathLike[str]

# One slash is enough, since pathlib collapses the two. One letter is a Windows drive.
_SCHEME = re.compile(r"(?:[A-Za-z][\w+.-]+:)+(?=/)")


def refuse_url(path: PathLike) -> None:
    """Stop a URL given as a path before a message can repeat it, since it may hold a password."""
    scheme = _SCHEME.match(os.fspath(path))
    if scheme and not os.path.isdir(scheme[0]):
        raise RulegenError(
            f"{scheme[0]}//... is a URL, where the path of a file is needed. Give a database as "
            f"{option('database', 'URL')} with {option('table', 'NAME')}, or download the file "
            "first."
        )


@contextmanager
def replacing(paths: Sequence[PathLike]) -> Iterator[list[Path]]:
    """Yield a scratch file for each path; they replace the paths only if the block succeeds."""
    targets = [Path(path).resolve() for path in paths]
    for path, target in zip(paths, targets):
        refuse_url(path)
        if target.exists() and not target.is_file():
            raise RulegenError(f"Cannot write {path}: it is not a file. Name a file instead.")
        if not target.parent.is_dir():
            raise RulegenError(f"Cannot write {path}: its folder does not exist. Create it first.")
    # Without the target's suffix, so that a pattern such as *.parquet does not find it.
    scratch = [target.with_name(f".{os.urandom(6).hex()}.partial") for target in targets]
    try:
        for partial, target in zip(scratch, targets):
            # What will replace a file is private until it takes that file's permissions.
            partial.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield scratch
        for partial, target in zip(scratch, targets):
            if target.exists():
                _copy_permissions(target, partial)
        for partial, target in zip(scratch, targets):
            partial.replace(target)
    except OSError as error:
        names = ", ".join(map(str, paths))
        raise RulegenError(f"Cannot write {names}: {error.strerror or error}.") from error
    finally:
        for partial in scratch:
            with suppress(OSError):
                partial.unlink()


def _copy_permissions(source: Path, destination: Path) -> None:
    old = source.stat()
    if old.st_gid != destination.stat().st_gid:
        with suppress(PermissionError):
            os.chown(destination, -1, old.st_gid)
    destination.chmod(stat.S_IMODE(old.st_mode))


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Write every file, or leave every one as it was."""
    with replacing(list(contents)) as scratch:
        for partial, content in zip(scratch, contents.values()):
            partial.write_bytes(content.encode() if isinstance(content, str) else content)


class _Pipe(io.FileIO):
    """Discards what is written once the reader, such as `head`, has gone."""

    broken = False

    def write(self, data: Any, /) -> int:
        try:
            return len(data) if self.broken else super().write(data)
        except OSError as error:
            # Any other error is raised once, and not again when the buffer is flushed at exit.
            self.broken = True
            if not isinstance(error, BrokenPipeError):
                raise
            return len(data)


class StdoutClosed(Exception):
    """Nobody is reading standard output, and the command has nothing else to do."""


def ignoring_broken_pipe(stream: TextIO | None) -> TextIO:
    """A replacement for a standard stream, so that a closed pipe cannot change the exit status."""
    if stream is None:
        return open(os.devnull, "w", encoding="utf-8")
    if stream.isatty():
        return stream
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True)


def stop_if_stdout_closed() -> None:
    pipe = getattr(sys.stdout.buffer, "raw", None)
    if isinstance(pipe, _Pipe) and pipe.broken:
        raise StdoutClosed


def terminal_width() -> int | None:
    """None if standard output is a file or a pipe."""
    if not sys.stdout.isatty():
        return None
    import shutil

    return shutil.get_terminal_size().columns


def write_stdout(text: str) -> None:
    """Print a result as the bytes that a file would hold, whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def write_lines(lines: Iterable[str]) -> None:
    write_stdout("".join(f"{line}\n" for line in lines))
