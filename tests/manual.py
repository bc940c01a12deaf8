"""Runs the examples of a page of the manual, from top to bottom, in the current folder.

| The block starts with     | It is                                                            |
| sh                        | run, a command a line                                            |
| console                   | run, and what follows each `$ ` command is its standard output   |
| python                    | run, with the names that earlier blocks of the page defined      |
| pycon                     | run, and what follows each `>>> ` line is what it prints         |
| LANGUAGE title="FILE"     | saved as that file, for later blocks to use                      |
| text, yaml                | not run, so it may hold no command                               |

A command must exit with 0, unless it ends with a comment such as `# exits 1`. In shown output, a
line of `...` stands for any lines.
"""

import io
import os
import re
import shlex
import shutil
import subprocess
from contextlib import redirect_stdout
from difflib import SequenceMatcher
from pathlib import Path

from tests.servers import require
from tests.strategies import SAMPLES

ROOT = SAMPLES.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", SAMPLES / "README.md"]
PAGES += sorted((ROOT / "docs").glob("*.md"))
BLOCK = re.compile(r"(?ms)^```(?P<info>[^\n]*)\n(?P<body>.*?)^```$")
ELLIPSIS = "...\n"

# Installing, the tests themselves and the benchmarks are the only commands that are not run.
NOT_RUN = re.compile(r"(pip|apt-get) install |(REFRESH=1 )?scripts/test|python -m benchmarks")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def server_for(block):
    """The server that a block needs. Such a block is run apart, so it must stand by itself."""
    if "DATABASE_URL" in block["body"]:
        return "postgres"
    return "spark" if "SparkSession" in block["body"] else None


class Reader:
    """Someone who types a page's examples in a clone. `cli` is the fixture of that name."""

    def __init__(self, cli):
        self.cli, self.names = cli, {}
        shutil.copytree(SAMPLES, "samples")

    def run(self, block):
        """Run a block, and give it back with today's output."""
        info, body = block["info"], block["body"]
        if title := re.fullmatch(r'\w+ title="(.+)"', info):
            Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(title[1]).write_text(body, encoding="utf-8")
        elif info == "sh":
            for line in body.replace("\\\n", "").splitlines():
                self.command(line)
        elif info == "console":
            body = _transcript(body, "$ ", self.command)
        elif info == "python":
            exec(body, self.names)
        elif info == "pycon":
            body = _transcript(body, ">>> ", self.statement)
        else:
            assert info in ("text", "yaml"), f"Nothing runs a block of {info!r}:\n{body}"
            assert not re.search(r"\brulegen [a-z]+ ", body), f"This command is not run:\n{body}"
        return f"```{info}\n{body}```"

    def command(self, line):
        if NOT_RUN.match(line) or not shlex.split(line, comments=True):
            return ""
        status = int(comment[1]) if (comment := re.search(r"# exits (\d)", line)) else 0
        # scripts/run installs the clone into .venv, and passes its arguments to rulegen there.
        if not line.startswith(("rulegen ", "scripts/run ")):
            return _shell(line, status)
        first, _, rest = line.partition(" | ")
        words = [os.path.expandvars(word) for word in shlex.split(first, comments=True)]
        if words[1] == "verify" and any(word.endswith("js") for word in words):
            require(shutil.which("node"), "node")
        if words[1] == "verify" and any(word.endswith(".c") for word in words):
            require(shutil.which("cc"), "cc")
        printed = self.cli(*words[1:], status=status).stdout
        return _shell(rest, 0, printed) if rest else printed

    def statement(self, line):
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(line, "<page>", "single"), self.names)
        return printed.getvalue()


def _shell(line, status, stdin=""):
    program = line.split()[0]
    if program in ("dot", "node"):
        require(shutil.which(program), program)
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", line], input=stdin, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == status, f"{line}\n{done.stderr}"
    return done.stdout


def _transcript(body, prompt, run):
    before, *entries = re.split(rf"(?m)^{re.escape(prompt)}", body)
    assert not before, f"No command prints this:\n{before}"
    transcript = ""
    for entry in entries:
        typed, shown = re.split(r"(?<!\\)\n", entry, maxsplit=1)
        printed = run(typed.replace("\\\n", ""))
        transcript += f"{prompt}{typed}\n{abridge(printed, like=shown)}"
    return transcript


def abridge(printed, like):
    """`like` if that is `printed` with `...` for some lines. Otherwise `printed`, cut alike."""
    old, new = like.splitlines(True), printed.splitlines(True)
    pattern = "".join(r"(?:.*\n)+?" if line == ELLIPSIS else re.escape(line) for line in old)
    if re.fullmatch(pattern, printed):
        return like
    kept = []
    for _, start, stop, new_start, new_stop in SequenceMatcher(None, old, new).get_opcodes():
        was, now = old[start:stop], new[new_start:new_stop]
        if ELLIPSIS in was:
            head, tail = was.index(ELLIPSIS), was[::-1].index(ELLIPSIS)
            if head + tail < len(now):
                now = [*now[:head], ELLIPSIS, *now[len(now) - tail :]]
        kept += now
    return "".join(kept)
