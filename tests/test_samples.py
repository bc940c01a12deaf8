"""What is generated is current: the emitted samples, the manual's output and the API's signatures.

With REFRESH=1 in the environment, these tests rewrite it.
"""

import inspect
import os
import re
import sys
import textwrap
from pathlib import Path

import pytest

import rulegen
from rulegen import options
from tests.manual import BLOCK, PAGES, ROOT, Reader, name_of, server_for
from tests.strategies import SAMPLES

TRAINING = {
    "golf": "golf.csv --target Decision --ignore Day --algorithm c45",
    "credit": "credit.csv --target Status",
    "credit_scorecard": "credit.csv --target Status --algorithm scorecard --max-tests 16",
}


def assert_current(path, text):
    if os.environ.get("REFRESH") and path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")
    assert path.read_text(encoding="utf-8") == text


@pytest.mark.parametrize("name", TRAINING)
def test_emitted_samples_are_current(cli, name):
    table, *training = TRAINING[name].split()
    files = [f"{name}.{extension}" for extension in ("json", "py", "js", "sql")]
    files += ["Golf.java", "golf.c", "golf.go"] * (name == "golf")
    outputs = [word for file in files for word in ("-o", file)]
    cli("train", SAMPLES / table, *training, *outputs, "--dialect", "sqlite")
    for file in files:
        assert_current(SAMPLES / "emitted" / file, Path(file).read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_examples_run_and_print_what_the_page_shows(cli, tmp_path, monkeypatch, page):
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.syspath_prepend(tmp_path)
    reader = Reader(cli)
    try:
        text = BLOCK.sub(
            lambda block: block[0] if server_for(block) else reader.run(block),
            page.read_text("utf-8"),
        )
    finally:
        for module in tmp_path.glob("*.py"):
            sys.modules.pop(module.stem, None)
    assert_current(page, text)


# The reference lists these once, and the signatures name them. One that holds another comes first.
SHARED_KEYWORDS = {
    "sizing": options.SizeOptions,
    "reading": options.ReadOptions,
    "source": options.DatabaseOptions,
    "emitting": options.EmitOptions,
}


def _wrapped(start, keywords, end=""):
    text = start + ", ".join(keywords) + end
    return textwrap.fill(text, 100, subsequent_indent="    ", break_on_hyphens=False) + "\n"


def _signature(name):
    """A public function's or estimator's parameters, or the keywords that several share."""
    if name in SHARED_KEYWORDS:
        declared = options.declarations(SHARED_KEYWORDS[name]).items()
        return _wrapped(f"**{name}: ", [f"{key}={value[1].default!r}" for key, value in declared])
    signature = inspect.signature(getattr(rulegen, name))
    own = {
        key: value.replace(annotation=value.empty) for key, value in signature.parameters.items()
    }
    groups = []
    for group, declaration in SHARED_KEYWORDS.items():
        declared = options.declarations(declaration).items()
        if all(key in own and own[key].default == value[1].default for key, value in declared):
            own = {key: value for key, value in own.items() if key not in dict(declared)}
            groups.append(f"**{group}")
    listed = str(inspect.Signature(list(own.values())))[1:-1]
    return _wrapped(f"rulegen.{name}(", [listed, *groups], ")")


def test_the_reference_has_todays_signatures():
    page = ROOT / "docs/api.md"
    entry = re.compile(r"(?m)^(?:rulegen\.(\w+)\(|\*\*(\w+): ).*\n(?:    .*\n)*")

    def current(block):
        if block["info"] != "text":
            return block[0]
        return entry.sub(lambda found: _signature(found[1] or found[2]), block[0])

    assert_current(page, BLOCK.sub(current, page.read_text("utf-8")))
