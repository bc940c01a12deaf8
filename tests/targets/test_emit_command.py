"""`rulegen emit`, `rulegen.save`, and a user's own templates."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import rulegen
from tests.targets.support import EVERY_KIND, ORDINARY, python_function

EARLIER = "def decide(row): return 1"


@pytest.fixture(autouse=True)
def model(cli):
    rulegen.save(EVERY_KIND, "model.json")


def test_the_extension_picks_the_format(cli):
    paths = [f"-oa.{extension}" for extension in ("py", "js", "cjs", "sql", "json")]
    cli("emit", "model.json", *paths, "--dialect", "mysql")
    for name, to in (("a.py", "python"), ("a.js", "javascript"), ("a.sql", "sql")):
        printed = cli("emit", "model.json", "--to", to, "--dialect", "mysql").stdout
        assert Path(name).read_text() == printed == rulegen.emit(EVERY_KIND, to, dialect="mysql")
    assert "module.exports = { decide };" in Path("a.cjs").read_text()
    assert rulegen.load("a.json") == EVERY_KIND


def test_a_name_and_renamed_columns(cli):
    options = ["--to", "python", "--name", "band", "--rename", "x", "a=b"]
    band = python_function(cli("emit", "model.json", *options).stdout, "band")
    assert band({**ORDINARY, "a=b": 0.0}) == "low"


def test_flat_code_has_one_whole_rule_a_line(cli):
    sql = cli("emit", "model.json", "--to", "sql", "--dialect", "postgres", "--flat").stdout
    [early] = [line for line in sql.splitlines() if "'early'" in line]
    assert all(f'"{name}"' in early for name in ORDINARY) and sql.count("CASE") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either -o FILE"),
        ("-o a.py --to python", "either -o FILE"),
        ("-o a.py -o a.txt", "format of a.txt"),
        ("-o a.py -o a.sql", "--dialect"),
        ("-o a.py --name class", "'class' is taken"),
        ("-o a.py --name a-b", "--name must be"),
        ("-o a.py --output probabilities", "no class counts"),
        ("-o a.py --rename color c", "Did you mean 'colour'"),
        ("-o a.py --rename x day", "'x' and 'day' the same name"),
        ("-o a.py --templates .", "python/module.py.j2"),
        ("-o a.py -o a.sql --dialect sqlite --form view", "--from-table"),
        ("-o a.py -o a.sql --dialect sqlite --form where", "--label"),
        ("-o a.py -o a.sql --dialect sqlite --form where --label rde", "Did you mean 'red'"),
        ("-o a.py -o a.sql --dialect sqlite --table-alias a;b", "--table-alias must be"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(cli, arguments, message):
    Path("a.py").write_text(EARLIER)
    assert message in cli("emit", "model.json", *arguments.split(), status=2).stderr
    assert Path("a.py").read_text() == EARLIER
    assert sorted(os.listdir()) == ["a.py", "model.json"]


def test_a_template_of_ones_own_can_extend_the_built_in_one(cli):
    Path("own/sql").mkdir(parents=True)
    template = Path("own/sql/expression.sql.j2")
    template.write_text(
        '{% extends "rulegen/sql/expression.sql.j2" %}'
        "{% block header %}-- Ours\n{{ super() }}{% endblock %}"
    )
    words = ["emit", "model.json", "--to", "sql", "--dialect", "sqlite"]
    runs = cli(*words, "--templates", "own"), cli(*words)
    own, plain = (re.sub(r"Checksum \w+", "", each.stdout) for each in runs)
    assert own == f"-- Ours\n{plain}"
    template.write_text("\n{% if %}")
    assert "expression.sql.j2, line 2" in cli(*words, "--templates", "own", status=2).stderr


def test_the_same_bytes_under_any_hash_seed_and_no_heavy_import():
    script = """
import sys
from rulegen.cli.main import main
main("emit model.json -o a.py -o a.js -o a.sql --dialect duckdb".split(), standalone_mode=False)
assert not {"numpy", "pandas", "numba", "sqlglot", "black", "rich"} & sys.modules.keys()
for name in ("a.py", "a.js", "a.sql"):
    print(open(name).read())
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1
