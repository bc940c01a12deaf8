"""The command: folders, settings, formats, exit statuses and fixing."""

import json
from pathlib import Path

import pytest

import rulegen

WRONG = "select sum(case\n  when x > 1 then 1\n  when x > 2 then 2\nend) from t\n"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())


def test_formats_and_statuses(cli):
    write("models/a,b.sql", WRONG)
    assert cli("lint", "models", status=1).stdout.startswith(
        "models/a,b.sql:3: error dead-branch: "
    )
    annotation = cli("lint", "models", "--format", "github", status=1).stdout
    assert annotation.startswith(
        "::error file=models/a%2Cb.sql,line=3,endLine=3,title=dead-branch::"
    )
    found = json.loads(cli("lint", "models", "models/a,b.sql", "--format", "json", status=1).stdout)
    assert (found["checked"], found["skipped"], found["findings"][0]["line"]) == (1, [], 3)
    Path("models/a,b.sql").write_bytes(b"case \xff")
    assert "not UTF-8" in cli("lint", "models", status=3).stdout
    assert "no file or folder" in cli("lint", "modles", status=2).stderr


def test_what_dbt_and_pip_made_is_left_out(cli):
    for name in ("target/a.sql", "dbt_packages/a.sql", ".git/a.sql", "env/a.sql", "m/target/a.sql"):
        write(name, WRONG)
    write("dbt_project.yml", "")
    write("env/pyvenv.cfg", "")
    assert [each.file for each in rulegen.lint(["."]).findings] == ["m/target/a.sql"]


@pytest.mark.parametrize(
    ("old", "new", "errors"),
    [
        ("then 2", "then 2 -- rulegen: ignore", 0),
        ("then 2", "then 2 /* rulegen: ignore[hole, dead-branch] */", 0),
        ("then 2", "then 2 -- rulegen: ignore[hole]", 1),
        ("then 1", "then 1 -- rulegen: ignore", 1),
        ("then 1", "then 1\n  {# rulegen: ignore #}", 0),
        ("sum(case", "sum(case -- rulegen: ignore", 0),
        ("from t", "from t\n\n-- rulegen: ignore-file", 0),
    ],
)
def test_comments(cli, old, new, errors):
    write("a.sql", WRONG.replace(old, new))
    result = rulegen.lint("a.sql")
    assert (len(result.errors), result.suppressed) == (errors, 1 - errors)


@pytest.mark.parametrize(
    ("setting", "status"),
    [
        ('ignore = ["dead-branch"]', 0),
        ('ignore = ["hole"]', 1),
        ('exclude = ["old"]', 0),
        ('exclude = ["models/**/*.sql"]', 0),
        ('exclude = ["old/*.sql"]', 1),
        ('per-file-ignores = {"models/old/*" = ["dead-branch"]}', 0),
        ('ignore = ["dead"]', 2),
        ("ignore = [", 2),
    ],
)
def test_settings(cli, setting, status):
    write("models/old/a.sql", WRONG)
    write("pyproject.toml", f"[tool.rulegen.lint]\n{setting}\n")
    done = cli("lint", "models/old/a.sql", status=status)
    assert ("pyproject.toml" in done.stderr) == (status == 2)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.sql",
            "\ufeff-- é\r\ncase\r\n  when x > 1 then 'a'\r\n«\twhen x > 2\r\n then 'a' \r\n»end",
        ),
        ("a.sql", "case when x > 1 then 1 «when x > 2 then 1 »«when x > 3 then 1 »else 0 end"),
        ("a.sql", "case when x > 1 then 1\n  «when x > 2 then 1 »-- why\nend"),
        (
            "a.sql",
            "case when x > 1 then 1« when x > 2 and t = 'a' then 1»\nwhen t is null then 2 end",
        ),
        ("a.sql", "case when t like '%a%' then {{ f(\n1) }} «when t = 'ba' then {{ f(\n1) }} »end"),
        (
            "a.sql",
            "case when case when y > 1 then 1 «when y > 2 then 1 »end = 1 then 0\n"
            "when x > 1 then 1 «when x > 2 then 1 »end",
        ),
        ("a.sql", "case when x > 1 then 1 when x > 2 then 2 end"),
        ("a.sql", "case when x > 1 then 1 when x > 2 then 1.0 end"),
        ("a.sql", "case when x > 1 then 1 when x > 2 and y = ? then 1 when z = ? then 2 end"),
        (
            "a.py",
            "def f(x):\n  if x > 1:\n    return 1\n«  elif x > 2:\n    return 1\n»  return 0\n",
        ),
    ],
)
def test_fix_removes_the_marked_text_and_nothing_else(cli, name, text):
    write(name, text.replace("«", "").replace("»", ""))
    result = rulegen.lint(name, fix=True)
    kept = "".join(part.rpartition("»")[2] for part in text.split("«"))
    assert Path(name).read_bytes() == kept.encode()
    assert (len(result.fixed), result.skipped) == (text.count("«"), [])


def test_optimize_check_covers_every_case(cli):
    write("a.sql", f"select case when y then 1 else null end as a, ({WRONG})")
    report = cli("optimize", "a.sql", "--check", status=1).stdout
    assert rulegen.lint("a.sql").findings[0].message in report
    report = cli("optimize", "a.sql", "--check", "--alias", "a").stdout
    assert "No dead branches and no gaps" in report and "Not checked: 1 other CASE" in report


def test_bigquery_gets_no_impossible_example(cli):
    write("a.sql", "case when kg is null then 0 when kg < 5 then 1 when kg > 5 then 2 end")
    report = cli("optimize", "a.sql", "--check", "--dialect", "bigquery", status=1).stdout
    assert "kg = 5" in report and "opaque" not in report and "NULL" not in report


def test_the_order_of_categories(cli):
    write("a.sql", "case grade when 'low' then 1 when 'mid' then 3 when 'top' then 2 end")
    assert "--ordered" in cli("lint", "a.sql", "--increasing", "grade", status=3).stdout
    cli("lint", "a.sql", "--increasing", "grade", "--ordered", "grade=low,top,mid")
    cli("lint", "a.sql", "--increasing", "grade", "--ordered", "grade=low,mid,top", status=1)


def test_optimize_check_heeds_comments(cli):
    write("a.sql", WRONG.replace("then 2", "then 2 else 0 -- rulegen: ignore"))
    assert "No dead branches" in cli("optimize", "a.sql", "--check").stdout
