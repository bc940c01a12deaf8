"""The emitted samples, and the commands shown in the docs, are what the product gives today."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

import rulegen
from rulegen.ir.serialize import decode
from tests.strategies import SAMPLES

ROOT = SAMPLES.parent
PAGES = [ROOT / "README.md", SAMPLES / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TRAINING = {
    "golf": ["--target", "Decision", "--ignore", "Day", "--algorithm", "c45"],
    "credit": ["--target", "Status"],
}


def assert_current(path, text):
    if os.environ.get("REFRESH"):
        path.write_text(text, encoding="utf-8")
    assert path.read_text(encoding="utf-8") == text


@pytest.mark.parametrize("name", TRAINING)
def test_emitted_samples_are_current(cli, name):
    files = [f"{name}.{extension}" for extension in ("json", "py", "js", "sql")]
    outputs = [word for file in files for word in ("-o", file)]
    cli("train", SAMPLES / f"{name}.csv", *TRAINING[name], *outputs, "--dialect", "sqlite")
    for file in files:
        assert_current(SAMPLES / "emitted" / file, Path(file).read_text(encoding="utf-8"))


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


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_commands_print_what_the_page_shows(cli, tmp_path, page):
    for folder in (tmp_path, tmp_path / "samples"):
        shutil.copytree(SAMPLES, folder, dirs_exist_ok=True)

    def rerun(block):
        shown = ""
        for line in re.findall(r"(?m)^\$ (.*)", block[1]):
            program, *words = shlex.split(line)
            if program == "head":
                printed = "".join(Path(words[1]).read_text().splitlines(True)[: -int(words[0])])
            else:
                printed = cli(*words).stdout
            shown += f"$ {line}\n{printed}"
        return f"```console\n{shown}```"

    text, blocks = re.subn(r"(?s)```console\n(.*?)```", rerun, (ROOT / page).read_text("utf-8"))
    assert blocks
    assert_current(ROOT / page, text)


def test_the_documented_model_file_loads():
    page = (ROOT / "docs/model-file.md").read_text("utf-8")
    tree = decode(re.search(r"(?s)```json\n(.*?)```", page)[1])
    assert rulegen.predict(tree, SAMPLES / "golf.csv")[:3].tolist() == ["No", "No", "Yes"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
