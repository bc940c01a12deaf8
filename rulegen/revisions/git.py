"""Ask git which files differ between two commits, or between one and the working tree."""

import io
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from rulegen.errors import RulegenError
from rulegen.frontends.source import read_bytes
from rulegen.linting.project import Projects, check_named, is_searched
from rulegen.revisions.changed_files import FilePair, pair_of, with_renames

# The modes of files and links. A link's content is the path that it leads to.
_BLOBS = (b"100", b"120")


def changed_in_git(revisions: str, paths: Sequence[Path], dialect: str | None) -> list[FilePair]:
    """Files are named from the top of the repository, and its working tree's settings hold."""
    repository = _Repository(paths[0] if paths else Path())
    old, new = repository.commits(revisions)
    within = [repository.name_of(path, old, new) for path in paths]
    projects, root = Projects(), repository.root
    blobs = {
        name: ids
        for name, ids in sorted(repository.changes(old, new, within).items())
        if name in within or any(is_searched(root / x, root / name) for x in within or ["."])
        if not projects.of(root / name).excludes(root / name)
    }
    contents = repository.read([id for ids in blobs.values() for id in ids if id])
    pairs = []
    for name, ids in blobs.items():
        before, after = (contents[id] if id else None for id in ids)
        if new is None and (root / name).is_symlink():
            after = os.fsencode(os.readlink(root / name))
        elif new is None and (root / name).is_file():
            after = read_bytes(root / name)
        own = dialect or projects.of(root / name).settings.dialect
        pairs.append(pair_of(name, before, after, dialect=own))
    return with_renames(pairs)


class _Repository:
    """It uses git's plumbing, which heeds few settings and writes nothing."""

    def __init__(self, inside: Path) -> None:
        inside = Path(os.path.abspath(inside))
        self.root = next(folder for folder in (inside, *inside.parents) if folder.is_dir())
        self.root = Path(os.fsdecode(self._git("rev-parse", "--show-toplevel").rstrip(b"\r\n")))

    def commits(self, revisions: str) -> tuple[str, str | None]:
        """None stands for the working tree. With three dots, the first is where the two parted."""
        dots = "..." if "..." in revisions else ".."
        first, found, second = revisions.partition(dots)
        if not found:
            return self._commit(first), None
        old, new = self._commit(first or "HEAD"), self._commit(second or "HEAD")
        if dots == "...":
            unrelated = f"{first} and {second} share no commit here. Fetch more of their history."
            old = self._git("merge-base", old, new, failure=unrelated).decode().strip()
        return old, new

    def name_of(self, path: Path, old: str, new: str | None) -> str:
        """A path that is in neither version is refused, since nothing there could differ."""
        absolute = Path(os.path.realpath(path))
        if not absolute.is_relative_to(self.root):
            raise RulegenError(f"{path} is outside the repository {self.root}. Check the path.")
        name = absolute.relative_to(self.root).as_posix()
        listed = (self._git("ls-tree", "-z", each, "--", name) for each in (old, new) if each)
        entry = next(filter(None, listed), b"")
        if not (entry or (new is None and path.exists())):
            raise RulegenError(f"Neither version has a file or folder {path}. Check the path.")
        if entry.startswith(b"160"):
            raise RulegenError(f"{path} is a submodule. Give a folder inside it.")
        if not (path.is_dir() or entry.startswith(b"040")):
            check_named(path)
        return name

    def changes(self, old: str, new: str | None, within: list[str]) -> dict[str, list[str | None]]:
        """By name, each file's blob before and after. The working tree's have none."""
        command = ["diff-tree", "-r", old, new] if new else ["diff-index", old]
        fields = self._git(*command, "-z", "--raw", "--no-abbrev", "--", *within).split(b"\0")
        found: dict[str, list[str | None]] = {}
        if new is None:
            untracked = self._git("ls-files", "-z", "--others", "--exclude-standard", "--", *within)
            found = {os.fsdecode(name): [None, None] for name in untracked.split(b"\0")[:-1]}
        for entry, name in zip(fields[::2], fields[1::2]):
            was, now, before, after, _ = entry.removeprefix(b":").split()
            found[os.fsdecode(name)] = [
                before.decode() if was.startswith(_BLOBS) else None,
                after.decode() if new and now.startswith(_BLOBS) else None,
            ]
        return found

    def read(self, ids: list[str]) -> dict[str, bytes]:
        return dict(zip(ids, self._blobs(ids)))

    def _blobs(self, ids: list[str]) -> Iterator[bytes]:
        output = io.BytesIO(self._git("cat-file", "--batch", given="\n".join(ids).encode()))
        for id in ids:
            if not (size := output.readline().split()[-1]).isdigit():
                raise RulegenError(f"The repository lacks the object {id}. Fetch it whole.")
            yield output.read(int(size) + 1)[:-1]

    def _commit(self, revision: str) -> str:
        unknown = (
            f"git knows no commit {revision!r}. Check the name; in CI, fetch it and its history "
            "first."
        )
        # No commit's name begins with a dash, and git would take one for an option.
        if revision.startswith(("-", "^")) or "\0" in revision:
            raise RulegenError(unknown)
        found = self._git("rev-parse", "--verify", f"{revision}^{{commit}}", failure=unknown)
        return found.decode().strip()

    def _git(self, *arguments: str, given: bytes = b"", failure: str = "") -> bytes:
        command = ["git", "--literal-pathspecs", "-C", str(self.root), *arguments]
        try:
            done = subprocess.run(command, input=given, capture_output=True, check=False)
        except OSError as error:
            raise RulegenError(f"Cannot run git: {error.strerror}. Install it.") from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise RulegenError(failure or f"git cannot read {self.root}. It says: {said}")
        return done.stdout
