"""Which files to check, and which findings their owners do not want to hear of."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import msgspec

from rulegen.errors import RulegenError
from rulegen.frontends.source import read_text, split_lines
from rulegen.linting.findings import LintFinding
from rulegen.options import DialectName

Code = Literal[
    "dead-branch",
    "dead-else",
    "hole",
    "listed-twice",
    "null-comparison",
    "always-true",
    "drifted-copy",
    "not-monotonic",
    "skipped",
]

_SEARCHED = (".sql", ".py")
_NAMED = (*_SEARCHED, ".txt", ".json")
_INSTALLED = ("node_modules", "site-packages", "dbt_packages", "dbt_modules")
_COMMENT = re.compile(
    r"(?:--|#|/\*|//).*?\brulegen:\s*ignore(?P<file>-file)?(?:\s*[\[=]\s*(?P<codes>[\w, -]*\w))?"
)


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """The table [tool.rulegen.lint]."""

    dialect: DialectName | None = None
    exclude: list[str] = []
    ignore: list[Code] = []
    per_file_ignores: dict[str, list[Code]] = {}


class Project(NamedTuple):
    folder: Path
    settings: Settings

    def excludes(self, path: Path) -> bool:
        return any(self._matches(path, pattern) for pattern in self.settings.exclude)

    def ignored(self, path: Path) -> set[str]:
        own = self.settings.per_file_ignores.items()
        listed = (codes for pattern, codes in own if self._matches(path, pattern))
        return set[str](self.settings.ignore).union(*listed)

    def _matches(self, path: Path, pattern: str) -> bool:
        """A pattern names a file or a folder: from the project's folder, or anywhere if bare."""
        parts = Path(os.path.abspath(path)).relative_to(self.folder).parts
        pattern = pattern.rstrip("/")
        if "/" not in pattern:
            return any(fnmatchcase(part, pattern) for part in parts)
        pattern = pattern.removeprefix("./").removeprefix("/").replace("**/", "*")
        return any(fnmatchcase("/".join(parts[: n + 1]), pattern) for n in range(len(parts)))


class Projects:
    """A file's settings are in the nearest pyproject.toml above it that has any."""

    def __init__(self) -> None:
        self._known: dict[Path, Project] = {}

    def of(self, path: Path) -> Project:
        return self._of_folder(Path(os.path.abspath(path)).parent)

    def _of_folder(self, folder: Path) -> Project:
        if folder not in self._known:
            settings = _settings(folder / "pyproject.toml")
            if settings is None and folder.parent != folder:
                self._known[folder] = self._of_folder(folder.parent)
            else:
                self._known[folder] = Project(folder, settings or Settings())
        return self._known[folder]


def _settings(path: Path) -> Settings | None:
    if not os.path.isfile(path) or "rulegen" not in (text := read_text(path)):
        return None
    try:
        table = tomllib.loads(text)
        match table:
            case {"tool": {"rulegen": {"lint": own}}}:
                return msgspec.convert(own, Settings)
    except tomllib.TOMLDecodeError as error:
        raise RulegenError(f"{path} is not TOML: {error}. Mend it.") from None
    except msgspec.ValidationError as error:
        raise RulegenError(
            f"{path}, [tool.rulegen.lint]: {error}. It takes dialect, exclude, ignore and "
            f"per-file-ignores, and the codes are {', '.join(get_args(Code))}."
        ) from None
    return None


def find_files(paths: Iterable[Path], projects: Projects) -> list[Path]:
    """The named files, and the SQL and Python in the named folders, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise RulegenError(f"There is no file or folder {path}. Check the path.")
        if not path.is_dir():
            check_named(path)
        for file in walk(path) if path.is_dir() else [path]:
            if not projects.of(file).excludes(file):
                found.setdefault(Path(os.path.realpath(file)), file)
    return list(found.values())


def check_named(path: Path) -> None:
    if path.suffix.lower() not in _NAMED:
        raise RulegenError(
            f"{path} is not named as rules are. Give SQL (.sql), Python (.py, .txt), a model "
            "(.json) or a folder."
        )


def walk(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise RulegenError(f"Cannot read {error.filename}: {error.strerror}. Check the path.")

    for folder, folders, files in os.walk(root, onerror=refuse):
        folders[:] = sorted(name for name in folders if not _is_left_out(Path(folder, name)))
        yield from (Path(folder, n) for n in sorted(files) if n.lower().endswith(_SEARCHED))


def is_searched(root: Path, path: Path) -> bool:
    """Whether `walk` would find the file, which need not exist."""
    if not (path.name.lower().endswith(_SEARCHED) and path.is_relative_to(root)):
        return False
    return not any(_is_left_out(root / folder) for folder in path.relative_to(root).parents[:-1])


def _is_left_out(folder: Path) -> bool:
    """Hidden folders, installed packages, and what dbt has compiled."""
    name, exists = folder.name, os.path.exists
    is_built = name == "target" and exists(folder.with_name("dbt_project.yml"))
    return name.startswith(".") or name in _INSTALLED or is_built or exists(folder / "pyvenv.cfg")


class Suppressions:
    """A comment speaks for its own line or, if it stands alone, for the next."""

    def __init__(self, text: str, ignored: set[str]) -> None:
        self._everywhere = set(ignored)
        self._by_line: dict[int, set[str]] = {}
        for number, line in enumerate(split_lines(text) if "rulegen:" in text else (), 1):
            if found := _COMMENT.search(line):
                codes = set(
                    re.split(r"[,\s]+", found["codes"]) if found["codes"] else get_args(Code)
                )
                if found["file"]:
                    self._everywhere |= codes
                else:
                    alone = line[: found.start()].strip() in ("", "{")
                    self._by_line.setdefault(number + alone, set()).update(codes)

    def hide(self, finding: LintFinding, first_line: int) -> bool:
        """`first_line` is that of the CASE or function."""
        spans = filter(None, (finding.span, finding.related))
        lines = [n for span in spans for n in range(span.line, max(span.line, span.end_line) + 1)]
        return self.cover(finding.code, [first_line, *lines])

    def cover(self, code: str, lines: Iterable[int]) -> bool:
        return code in self._everywhere or any(code in self._by_line.get(n, ()) for n in lines)
