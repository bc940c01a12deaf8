import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings

import rulegen
from rulegen import RulegenError
from rulegen.overwriting import check_only_rules
from rulegen.syntax.dialects import DIALECTS
from tests.ir.test_format_2 import FOLDER
from tests.strategies import SAMPLES, trees

CASE = "CASE WHEN x > 1 THEN 'a' WHEN x > 2 THEN 'b' ELSE 'c' END"
FUNCTION = "def decide(row):\n    if row['x'] > 1:\n        return 'a'\n    return 'c'\n"
GOLF = rulegen.load(SAMPLES / "emitted/golf.json")
RELEASED = [x for x in sorted(FOLDER.iterdir()) if x.suffix in (".txt", ".sql", ".js")]
FORMS = [
    {},
    {"form": "select", "from_table": "bank.loans", "table_alias": "t"},
    {"form": "view", "from_table": "loans", "name": "bank.decided"},
    {"form": "dbt"},
]


def without_checksum(text):
    bare, count = re.subn(r" Checksum \w+\.", "", text)
    assert count == 1
    return bare


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.sql", f"SELECT id, {CASE} AS band FROM orders WHERE paid"),
        ("q.sql", f"{{{{ config(materialized='table') }}}} select {CASE} from {{{{ ref('o') }}}}"),
        ("q.sql", f"{{% macro band() %}}{CASE}{{% endmacro %}}"),
        ("q.sql", f"UPDATE orders SET band = {CASE}"),
        ("q.sql", f"{CASE}; DELETE FROM orders"),
        ("q.py", f"{FUNCTION}\ndef _audit(row):\n    print(row)\n"),
        ("q.py", f"{FUNCTION}\nif __name__ == '__main__':\n    print(decide({{'x': 1}}))\n"),
        ("q.py", f"OWNER = 'risk'\n{FUNCTION}"),
    ],
)
@pytest.mark.parametrize("command", ["optimize", "emit", "import"])
def test_a_file_with_more_than_rules_is_kept(cli, command, name, text):
    path = Path(name)
    path.write_text(text)
    Path("link.json").symlink_to(name)
    Path("here").symlink_to(".")
    Path(f"hard{path.suffix}").hardlink_to(name)
    for spelling in (name, path.resolve(), f"here/{name}", "link.json", f"hard{path.suffix}"):
        done = cli(command, name, "-o", "new.js", "-o", spelling, "--dialect", "duckdb", status=2)
        assert "more than rules" in done.stderr
    with pytest.raises(RulegenError, match="more than rules"):
        rulegen.save(GOLF, name, dialect="duckdb")
    assert path.read_text() == text
    assert not Path("new.js").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.sql", f"-- Bands (2024)\n{CASE}\n"),
        ("q.sql", f"({CASE})"),
        ("q.sql", r"CASE WHEN `x` = 'it\'s' THEN 1 END;"),
        ("q.sql", ""),
        ("q.sql", "500 + CASE WHEN x > 1 THEN 2 ELSE 3 END"),
        ("q.js", " \n"),
        ("q.js", rulegen.emit(GOLF, "javascript").replace("\n", "\r\n").replace("  ", "\t")),
        ("q.py", rulegen.emit(GOLF, "python").replace('"Yes"', '"Maybe"')),
        ("q.sql", rulegen.emit(GOLF, "sql", dialect="mysql").replace("'Yes'", "'Maybe'")),
        *((f"q{x.suffix}".replace("txt", "py"), x.read_text()) for x in RELEASED),
        ("q.py", f'"""Bands."""\nimport math\nLIMIT = 1\n{FUNCTION.replace("1", "LIMIT")}'),
        ("q.json", (SAMPLES / "emitted/credit.json").read_text()),
    ],
    ids=lambda text: text[:20],
)
def test_rules_alone_are_replaced(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    rulegen.save(GOLF, path, dialect="duckdb")
    assert "Outlook" in path.read_text()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("package.json", '{"name": "shop", "version": "1.0.0"}'),
        ("list.json", "[1, 2]"),
        ("notes.json", "call the bank"),
        ("notes.py", "# call the bank"),
        ("notes.sql", "-- call the bank"),
        ("notes.sql", "call the bank"),
        ("index.js", "'use strict';"),
        ("q.js", rulegen.emit(GOLF, "javascript") + "export default 5;"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_known_to_be_rules_is_kept(cli, name, text):
    Path(name).write_text(text)
    done = cli("emit", SAMPLES / "emitted/golf.json", "-o", name, "--dialect", "duckdb", status=2)
    assert "more than rules" in done.stderr
    assert Path(name).read_text() == text


@pytest.mark.parametrize("dialect", DIALECTS)
def test_generated_sql_is_replaced_in_every_form(tmp_path, dialect):
    path, stump = tmp_path / "q.sql", rulegen.prune(GOLF, max_leaves=1)
    choices = [{**form, "output": o} for form in FORMS for o in ("label", "probabilities", "rule")]
    for tree in (GOLF, stump):
        for options in [*choices, {"form": "where", "label": "Yes"}]:
            rulegen.save(tree, path, dialect=dialect, **options)
            check_only_rules(path, "")
            (older := tmp_path / "older.sql").write_text(without_checksum(path.read_text()))
            check_only_rules(older, "")
            assert path.read_text() == rulegen.emit(tree, "sql", dialect=dialect, **options)


@settings(max_examples=25)
@given(trees())
def test_any_generated_file_is_replaced(tmp_path_factory, tree):
    folder = tmp_path_factory.mktemp("generated")
    for name in ("q.py", "q.js", "q.cjs", "q.sql"):
        rulegen.save(tree, folder / name, dialect="duckdb", form="dbt", name="band")
        rulegen.save(GOLF, folder / name, dialect="duckdb")
        assert "Outlook" in (folder / name).read_text()


@pytest.mark.parametrize(
    ("name", "options", "edit"),
    [
        ("q.sql", {}, lambda text: f"SELECT id,\n{text} AS play FROM days"),
        ("q.sql", {}, lambda text: f"COALESCE(\n{text}, 'No')"),
        ("q.sql", FORMS[1], lambda text: f"{text}WHERE open"),
        ("q.sql", FORMS[1], lambda text: text.replace("\nFROM", f", {CASE} AS band\nFROM")),
        ("q.sql", FORMS[2], lambda text: f"{text}; GRANT SELECT ON decided TO analysts"),
        ("q.sql", FORMS[3], lambda text: text + "{% macro other() %}{% endmacro %}"),
        ("q.py", {}, lambda text: f"{text}\ndef _audit(row):\n    print(row)\n"),
        ("q.py", {}, lambda text: text.replace("    if outlook", "    log(row)\n    if outlook")),
        ("q.js", {}, lambda text: f"{text}\nexport function audit(row) {{}}\n"),
        ("q.js", {}, lambda text: text.replace("  if (outlook", "  log(row);\n  if (outlook")),
    ],
)
@pytest.mark.parametrize("aged", [str, without_checksum])
def test_a_generated_file_that_was_added_to_is_kept(tmp_path, name, options, edit, aged):
    rulegen.save(GOLF, path := tmp_path / name, dialect="duckdb", **options)
    path.write_text(edited := edit(aged(path.read_text())))
    with pytest.raises(RulegenError, match="more than rules"):
        rulegen.save(GOLF, path, dialect="duckdb", **options)
    assert path.read_text() == edited


def test_code_from_a_users_templates_is_replaced_by_the_same_templates(cli):
    own = {
        "sql/expression.sql.j2": "SELECT id, {% include 'rulegen/sql/expression.sql.j2' %} FROM t",
        "python/module.py.j2": "{% include 'rulegen/python/module.py.j2' %}\nN={{ body|length }}",
    }
    for name, text in own.items():
        Path("own", name).parent.mkdir(parents=True)
        Path("own", name).write_text(text)
    writing = ("-o", "q.sql", "-o", "q.py", "--dialect", "duckdb")
    for model in ("credit", "golf"):
        cli("emit", SAMPLES / f"emitted/{model}.json", *writing, "--templates", "own")
    assert "Outlook" in Path("q.sql").read_text()
    # Without its checksum, as in an older file, only the same templates account for that code.
    Path("q.py").write_text(without_checksum(Path("q.py").read_text()))
    for path in ("q.sql", "q.py"):
        cli("emit", SAMPLES / "emitted/golf.json", "-o", path, "--dialect", "duckdb", status=2)
    cli("emit", SAMPLES / "emitted/credit.json", *writing, "--templates", "own")


@pytest.mark.parametrize(
    ("read", "command"),
    [
        ("golf.json", "predict golf.json golf.csv -o link.csv"),
        ("golf.csv", "train golf.csv --target Decision -o link.json"),
        ("golf.csv", "prune golf.json --data golf.csv --plot link.png"),
        ("golf.csv", "optimize golf.json --assume-from golf.csv -o link.json"),
        ("golf.csv", "report golf.json --data golf.csv -o link.html"),
        ("policy.toml", "override golf.json policy.toml -o link.json"),
    ],
)
def test_no_command_writes_over_what_it_reads(cli, read, command):
    for sample in ("golf.csv", "policy.toml", "emitted/golf.json"):
        shutil.copy(SAMPLES / sample, ".")
    for suffix in ("csv", "json", "png", "html"):
        Path(f"link.{suffix}").symlink_to(read)
    before = Path(read).read_bytes()
    assert "is also read" in cli(*command.split(), status=2).stderr
    assert Path(read).read_bytes() == before
