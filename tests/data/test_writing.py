"""What is written stays text in a spreadsheet, and private until it is whole."""

import csv
import io
import os
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest

import rulegen
from rulegen import RulegenError
from rulegen.data.writers import writing
from rulegen.files import replacing

FORMULAS = ['=HYPERLINK("x","y")', "+A1", "-2+3", "@SUM(1)", "\t=1", " =1", "＝1", "-1+cmd|'x'!A0"]
HARMLESS = ["-5", "+1.5e-3", "-1,234.50", "-$5", "-12%", "-inf", "-", "--", "a=b", " a", "", "é"]
PHONES = ["+44 20 7946 0958", "+1 (555) 010-9999", "+1-555-0100 x12", "+15550100"]
RULES = "CASE WHEN x > 1 THEN '=high' ELSE 'low' END"


def rows_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.fixture
def notes(cli):
    cells = [*FORMULAS, *HARMLESS, *PHONES]
    Path("r.sql").write_text(RULES)
    with open("t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["=note", "x"], *([cell, -1] for cell in cells), ["z", 2]])
    return [*cells, "z"]


def test_formulas_are_escaped_and_counted(cli, notes):
    result = cli("predict", "r.sql", "t.csv")
    header, *rows = rows_of(result.stdout)
    assert header == ["'=note", "x", "prediction"]
    assert [row[0] for row in rows] == [f"'{c}" if c in FORMULAS else c for c in notes]
    assert rows[0][1:] == ["-1", "low"]
    assert rows[-1][1:] == ["2", "'=high"]
    assert f"Escaped {len(FORMULAS) + 2} cells" in result.stderr
    twice = cli("predict", "r.sql", "t.csv", "-o", "o.csv", "-o", "o.tsv")
    assert f"Escaped {len(FORMULAS) + 2} cells" in twice.stderr
    assert Path("o.csv").read_bytes() == result.stdout_bytes


def test_raw_cells(cli, notes):
    result = cli("predict", "r.sql", "t.csv", "--raw-cells")
    assert [row[0] for row in rows_of(result.stdout)] == ["=note", *notes]
    assert "Escaped" not in result.stderr


def test_rows_from_a_database_are_escaped(cli, notes):
    with closing(sqlite3.connect("t.db")) as database:
        database.executescript(
            "CREATE TABLE t (note TEXT, x REAL); INSERT INTO t VALUES ('=1', -1)"
        )
    source = ("--database", "sqlite:///t.db", "--table", "t")
    assert rows_of(cli("predict", "r.sql", *source).stdout)[1][0] == "'=1"
    assert rows_of(cli("predict", "r.sql", *source, "--raw-cells").stdout)[1][0] == "=1"
    cli("predict", "r.sql", *source, "-o", "o.xlsx")
    assert cells_of("o.xlsx")[1] == ["=1", -1, "low"]


def cells_of(path):
    rows = [*openpyxl.load_workbook(path).active.iter_rows()]
    assert not [cell for row in rows for cell in row if cell.data_type == "f" or cell.hyperlink]
    return [[cell.value for cell in row] for row in rows]


def test_a_workbook_needs_no_escaping(cli, notes):
    assert "Escaped" not in cli("predict", "r.sql", "t.csv", "-o", "o.xlsx", "-o", "p.xlsx").stderr
    rows = cells_of("o.xlsx")
    assert [row[0] or "" for row in rows] == ["=note", *notes]
    assert rows[-1] == ["z", 2, "=high"]
    assert Path("o.xlsx").read_bytes() == Path("p.xlsx").read_bytes()


def test_only_plain_numbers_and_dates_of_a_csv_file_are_typed(cli, notes):
    table = (
        "x,zip,id,version,day\n"
        "1.50,98101,1,1.1,2024-03-25\n"
        "2,01234,12345678901234567,1.10,2024-03-26\n"
    )
    cli("predict", "r.sql", "-", "-o", "o.xlsx", stdin=table)
    assert cells_of("o.xlsx")[1] == [1.5, "98101", "1", "1.1", datetime(2024, 3, 25), "=high"]
    cli("predict", "r.sql", "-", "-o", "o.xlsx", stdin="x\n")
    assert cells_of("o.xlsx") == [["x", "prediction"]]


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("123", "123"),
        ("<r>a & b</r>", "<r>a & b</r>"),
        ("https://example.com", "https://example.com"),
        (12345678901234567, "12345678901234567"),
        (Decimal("1.50"), 1.5),
        (Decimal("1.2345678901234567891"), "1.2345678901234567891"),
        (float("-inf"), "-inf"),
        (False, False),
        (0, 0),
        (date(1850, 1, 2), "1850-01-02"),
        (datetime(2024, 3, 25, 14, 5), datetime(2024, 3, 25, 14, 5)),
        (datetime(2024, 3, 25, tzinfo=UTC), "2024-03-25 00:00:00.000000Z"),
        ([1, 2], "[1, 2]"),
    ],
)
def test_what_excel_cannot_hold_is_written_as_text(tmp_path, value, cell):
    with writing([tmp_path / "o.xlsx"]) as write:
        write(pa.table({"c": [None, value]}))
    assert cells_of(tmp_path / "o.xlsx") == [["c"], [None], [cell]]


@pytest.mark.parametrize(
    ("columns", "limit"),
    [
        ({"c": pa.nulls(1_048_576)}, "1,048,576 rows"),
        (dict.fromkeys(map(str, range(16_385)), pa.nulls(0)), "16,384 columns"),
        ({"c": ["a" * 32_768]}, "32,767 characters"),
    ],
)
def test_excels_limits_are_refused(tmp_path, columns, limit):
    with pytest.raises(RulegenError, match=limit), writing([tmp_path / "o.xlsx"]) as write:
        write(pa.table(columns))
    assert not [*tmp_path.iterdir()]


def test_a_partial_file_is_as_private_as_its_target(tmp_path):
    (target := tmp_path / "o.csv").touch()
    target.chmod(0o640)
    with replacing([target]) as (partial,):
        partial.write_text("secret")
        assert stat.S_IMODE(partial.stat().st_mode) == 0o600
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def start(*arguments, **keywords):
    environment = os.environ | {"TMPDIR": os.getcwd(), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "rulegen", *arguments]
    return subprocess.Popen(command, env=environment, **keywords)


def test_sigterm_leaves_nothing_behind(notes):
    before = sorted(os.listdir())
    with start("predict", "r.sql", "-", "-o", "o.csv", stdin=subprocess.PIPE) as process:
        # More than a pipe holds, so this returns only once the copy has begun.
        process.stdin.write(b"x\n" + b"1\n" * 500_000)
        process.stdin.flush()
        assert sorted(os.listdir()) != before
        process.send_signal(signal.SIGTERM)
        process.stdin.close()
    assert process.returncode == 143
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("diff r.sql r.sql", 0),
        ("diff r.sql other.sql", 1),
        ("diff r.sql absent.sql", 2),
        ("predict r.sql t.csv", 0),
        ("--help", 0),
    ],
)
def test_a_closed_pipe_does_not_change_the_exit_status(notes, arguments, status):
    Path("other.sql").write_text(RULES.replace("1", "2"))
    reading, written = os.pipe()
    os.close(reading)
    process = start(*arguments.split(), stdout=written, stderr=written)
    os.close(written)
    assert process.wait() == status


@pytest.mark.parametrize("url", ["postgres://ann:s3cret@host/db", "mysql://ann:s3cret@host"])
def test_a_url_given_as_a_path_is_not_repeated(cli, notes, url):
    for arguments in (
        ("train", url, "--target", "y"),
        ("predict", "r.sql", url),
        ("predict", url, "t.csv"),
        ("predict", "r.sql", "t.csv", url),
        ("predict", "r.sql", "t.csv", "-o", url),
        ("diff", "r.sql", "r.sql", f"--data={url}"),
        (url,),
    ):
        message = cli(*arguments, status=2).output
        assert "--database" in message
        assert "s3cret" not in message
    for call in (lambda: rulegen.train(url, "y"), lambda: rulegen.load(url)):
        with pytest.raises(RulegenError, match="is a URL") as caught:
            call()
        assert "s3cret" not in str(caught.value)


def test_arithmetic_among_plain_numbers_is_escaped(tmp_path):
    with writing([tmp_path / "o.csv"]) as write:
        write(pa.table({"a": ["", "-1.5", "-2-3"], "b": [None, "-1.5", "7"]}))
    assert (tmp_path / "o.csv").read_text() == "a,b\n,\n-1.5,-1.5\n'-2-3,7\n"
