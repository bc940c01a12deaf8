"""The manual is complete and its links lead somewhere. test_samples.py runs most examples."""

import inspect
import re

import click
import pytest

import rulegen
from rulegen.cli.main import main
from tests.manual import BLOCK, PAGES, ROOT, Reader, abridge, name_of, server_for
from tests.strategies import SAMPLES

TEXTS = {page: page.read_text("utf-8") for page in PAGES}
REFERENCE = TEXTS[ROOT / "docs/api.md"]
CLASSES = dict(re.findall(r"(?m)^\| `([A-Z]\w+)` \|(.*)", REFERENCE))
ON_SERVERS = [
    pytest.param(block, id=f"{name_of(page)}-{server_for(block)}")
    for page, text in TEXTS.items()
    for block in BLOCK.finditer(text)
    if server_for(block)
]


@pytest.mark.parametrize("block", ON_SERVERS)
def test_examples_that_need_a_server(cli, request, monkeypatch, block):
    if server_for(block) == "spark":
        request.getfixturevalue("spark")
    else:
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("postgres_url"))
    assert Reader(cli).run(block) == block[0]


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgres", "mysql"])
@pytest.mark.parametrize("prune", ["none", "cost-complexity"])
def test_credit_rules_give_the_models_answer_on_every_row(cli, url_of, dialect, prune):
    data, files = SAMPLES / "credit.csv", ["c.py", "c.js", "c.sql"]
    outputs = [word for file in ["c.json", *files] for word in ("-o", file)]
    cli("train", data, "--target", "Status", "--prune", prune, *outputs, "--dialect", dialect)
    database = ["--database", url_of(dialect)] if dialect in ("postgres", "mysql") else []
    printed = cli("verify", "c.json", *files, "--data", data, *database).stdout
    tried = [int(count.replace(",", "")) for count in re.findall(r"([\d,]+) rows", printed)]
    assert len(tried) >= 3 and min(tried) > 4454


@pytest.mark.parametrize(
    ("shown", "refreshed"),
    [
        ("a\nb\nc\nd\n", "a\nb\nc\nd\n"),
        ("a\n...\nd\n", "a\n...\nd\n"),
        ("a\nb\nc\n", "a\nb\nc\nd\n"),
        ("x\n...\nd\n", "a\n...\nd\n"),
        ("...\nc\nx\n", "...\nc\nd\n"),
        ("a\nb\nc\nd\n...\n", "a\nb\nc\nd\n"),
    ],
)
def test_shown_output_is_kept_only_if_it_was_printed(shown, refreshed):
    assert abridge("a\nb\nc\nd\n", like=shown) == refreshed


def _prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def _anchors(page):
    """GitHub's names for the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", _prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def _links(page):
    return re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", _prose(page))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    def resolves(path, anchor):
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in _anchors(target))

    assert [link for link in _links(page) if not resolves(*link)] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_block_is_indented_out_of_the_tests_sight(page):
    assert "```" not in _prose(page)


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`([\w/]+\.py)`", TEXTS[ROOT / "docs/architecture.md"])
    assert named
    assert [
        name
        for name in named
        if not ((ROOT / name).exists() or any(ROOT.glob(f"rulegen/**/{name}")))
    ] == []


def test_the_index_lists_every_page():
    listed = {path for path, _ in _links(ROOT / "docs/README.md")} | {"README.md"}
    assert {page.name for page in (ROOT / "docs").glob("*.md")} <= listed


def test_the_manual_names_every_option_and_no_other():
    context = click.Context(main)
    real = {
        flag
        for name in main.list_commands(context)
        for param in main.get_command(context, name).get_params(context)
        for flag in (*param.opts, *param.secondary_opts)
        if flag.startswith("--")
    }
    manual = "".join(text for page, text in TEXTS.items() if page.name != "performance.md")
    named = set(re.findall(r"(?<![\w<!-])--[a-z][a-z-]*", manual))
    assert named - {"--hypothesis-profile", "--strict"} == real  # Those are pytest's and mypy's.


def test_the_reference_has_every_public_name_and_no_other():
    signatures = re.findall(r"(?m)^rulegen\.(\w+)\(", REFERENCE)
    assert sorted([*signatures, *CLASSES]) == dir(rulegen)


@pytest.mark.parametrize("name", CLASSES)
def test_the_attributes_in_the_reference_exist(name):
    kind = getattr(rulegen, name)
    members = {*dir(kind), *inspect.get_annotations(kind)}
    assert set(re.findall(r"`\.(\w+)", CLASSES[name])) <= members
