import csv
import errno
import gzip
import io
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings

import rulegen
from rulegen import save
from rulegen.cli.main import main
from rulegen.data import writers
from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.reference import answer
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Stats
from rulegen.ir.values import categories, compare
from tests.strategies import every_row, trees

MODEL = Model.of(
    (Feature("zip", "text", ("01234", "98101", "NA")), Feature("income", "number")),
    flatten(
        split(
            [
                (In("zip", categories(["98101", "NA"])), leaf(7, stats=Stats(4, (1.0, 3.0)))),
                (In("income", compare(">", 1000)), leaf(3, stats=Stats(2, (2.0, 0.0)))),
            ],
            leaf(None),
        )
    ),
    "classification",
    (3, 7),
)
TABLE = 'note, zip ,income\n"a, ""b""\nc",98101,1.50\n 007 ,NA,n/a\n,01234,"1,200"\né,99999,\n'
ANSWERED = (
    'note, zip ,income,prediction\n"a, ""b""\nc",98101,1.50,7\n 007 ,NA,n/a,7\n'
    ',01234,"1,200",3\né,99999,,\n'
)


@pytest.fixture
def predict(cli):
    save(MODEL, "m.json")
    Path("t.csv").write_bytes(TABLE.encode())
    return lambda *arguments, **keywords: cli("predict", "m.json", *arguments, **keywords)


def records(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_cells_are_kept_and_read_as_the_model_needs(predict):
    result = predict("t.csv")
    assert result.stdout == ANSWERED
    assert result.stderr == (
        "Predicted 4 rows. 2 rows held missing values ('income': 2). "
        "1 row held unseen values ('zip': 1). The rules give no answer for 1 row.\n"
    )


def test_standard_input(predict):
    assert predict("-", stdin=gzip.compress(TABLE.encode())).stdout == ANSWERED


def test_output_formats(predict):
    predict("t.csv", "-o", "o.csv", "-o", "o.tsv", "-o", "o.csv.gz", "-o", "o.parquet")
    assert Path("o.csv").read_bytes() == ANSWERED.encode()
    assert gzip.decompress(Path("o.csv.gz").read_bytes()) == ANSWERED.encode()
    pd.testing.assert_frame_equal(pd.read_csv("o.tsv", sep="\t"), pd.read_csv("o.csv"))
    assert pd.read_parquet("o.parquet")["prediction"].tolist()[:3] == [7, 7, 3]
    assert "must end in .csv" in predict("t.csv", "-o", "o.json", status=2).stderr


def test_parquet_input_keeps_its_types(predict):
    frame = pd.DataFrame({"zip": ["NA", "01234"], "income": [1.0, 1000.5], "tags": [[1], []]})
    frame.to_parquet("t.parquet")
    predict("t.parquet", "-o", "o.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("o.parquet"), frame.assign(prediction=[7, 3]))
    assert predict("t.parquet").stdout.splitlines()[1:] == ["NA,1,[1],7", "01234,1000.5,[],3"]


def test_explain_rule_and_probabilities(predict):
    first, second, third, gap = records(predict("t.csv", "--explain").stdout)
    assert first["condition"] == "zip is 98101 or NA"
    assert first["rule"] == second["rule"] != third["rule"]
    assert gap["rule"] == gap["condition"] == ""
    assert records(predict("t.csv", "--output", "rule").stdout)[0]["prediction"] == first["rule"]
    shares = records(predict("t.csv", "--output", "probabilities").stdout)[0]
    assert list(shares.items())[3:] == [
        ("prediction", "7"),
        ("probability_3", "0.25"),
        ("probability_7", "0.75"),
    ]


def test_a_table_with_no_rows_gives_its_header(predict):
    assert predict("-", stdin="zip,income").stdout == "zip,income,prediction\n"


def test_a_row_of_missing_values_is_a_row(predict):
    assert predict("-", stdin="zip,income\n,\nNA,1\n").stdout.splitlines()[1:] == [",,", "NA,1,7"]


def test_case_is_merged_only_on_request(predict):
    assert predict("-", stdin="zip,income\nna,1\n").stdout.endswith("na,1,\n")
    assert predict("-", "--case", "merge", stdin="zip,income\nna,1\n").stdout.endswith("na,1,7\n")


def test_a_category_with_outer_spaces_is_matched_as_written(cli):
    root = split([(In(" w", categories(["a "])), leaf(True))], leaf(False))
    save(Model.of((Feature(" w", "text"),), flatten(root)), "m.json")
    result = cli("predict", "m.json", "-", stdin=" w\na \na\n")
    assert result.stdout == " w,prediction\na ,True\na,False\n"


def test_an_existing_prediction_column_is_never_shadowed(predict):
    predict("t.csv", "-o", "t.csv")
    assert "--prefix" in predict("t.csv", status=2).stderr
    assert records(predict("t.csv", "--prefix", "new_").stdout)[0]["new_prediction"] == "7"


def test_a_late_failure_leaves_the_output_as_it_was(predict, small_batches):
    Path("o.csv").write_text("earlier")
    Path("t.csv").write_text("zip,income\n" + "NA,1\n" * 3000 + "NA,plenty\n")
    assert "'income' must hold numbers" in predict("t.csv", "-o", "o.csv", status=2).stderr
    assert Path("o.csv").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["m.json", "o.csv", "t.csv"]


def test_a_late_row_settles_the_dates_of_earlier_batches(cli, small_batches):
    april = compare(">=", pd.Timestamp("2024-04-01").timestamp())
    root = split([(In("d", april), leaf("late"))], leaf("early"))
    save(Model.of((Feature("d", "date"),), flatten(root)), "m.json")
    body = "d\n" + "03/04/2024\n" * 2000
    for last, expected in (("25/04/2024", "late"), ("03/25/2024", "early")):
        rows = records(cli("predict", "m.json", "-", stdin=body + last).stdout)
        assert [row["prediction"] for row in rows] == [expected] * 2001
    assert "--dates" in cli("predict", "m.json", "-", stdin=body, status=2).stderr


def test_a_column_cannot_change_its_decimal_mark_between_batches(predict, small_batches):
    table = "zip,income\n" + "NA,1.500\n" * 2000 + 'NA,"1.500,25"\n'
    assert "all spelt one way" in predict("-", stdin=table, status=2).stderr


@settings(max_examples=settings().max_examples // 2)
@given(tree=trees(words=("a,b", 'say "c"', "NA", "1", "x;y\nz", " pad")))
def test_a_csv_file_gets_the_reference_answers(tree, tmp_path_factory):
    rows = every_row(tree)
    rows = rows[:: len(rows) // 100 + 1]
    save(tree, model := tmp_path_factory.mktemp("model") / "m.json")
    table = pd.DataFrame(rows).to_csv(index=False)
    result = CliRunner().invoke(main, ["predict", str(model), "-"], table, catch_exceptions=False)
    answered = records(result.stdout)
    assert [row.pop("prediction") or None for row in answered] == [answer(tree, r) for r in rows]
    assert answered == records(table)


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "Interrupted"),
        (OSError(errno.ENOSPC, "No space left on device"), 2, "Cannot write o.csv: No space"),
    ],
)
def test_ctrl_c_and_a_full_disk_leave_the_output_whole(
    predict, monkeypatch, fault, status, message
):
    Path("o.csv").write_text("earlier")
    monkeypatch.setattr(writers, "_join", Mock(side_effect=fault))
    assert message in predict("t.csv", "-o", "o.csv", status=status).stderr
    assert Path("o.csv").read_text() == "earlier"
    assert len(list(Path().iterdir())) == 3


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_blank_line_in_a_table_of_one_column_is_a_row(cli, end):
    Path("r.sql").write_text("CASE WHEN x > 2 THEN 'high' WHEN x <= 2 THEN 'low' ELSE 'none' END")
    Path("t.csv").write_bytes(end.join(["x", "1", "", "", " 5", '""', "", ""]).encode())
    printed = cli("predict", "r.sql", "t.csv").stdout
    assert printed == "x,prediction\n1,low\n,none\n,none\n 5,high\n,none\n"


def test_rows_that_break_an_assumption_are_counted(cli, caplog):
    Path("r.sql").write_text("CASE WHEN age < 18 THEN 'no' WHEN pay > 5 THEN 'yes' ELSE 'ask' END")
    cli("optimize", "r.sql", "--assume", "age >= 18", "--decimals", "pay", 1, "-o", "r.json")
    Path("t.csv").write_text("age,pay\n30,0.3\n17,9\n,9\n40,2.25\n50,\n60,inf\n")
    assert "3 rows broke the model's assumptions" in cli("predict", "r.json", "t.csv").stderr
    frame = pd.read_csv("t.csv")
    for data, count in (("t.csv", "3 rows"), (frame, "3 rows"), (frame[["pay"]], "1 row")):
        caplog.clear()
        rulegen.predict(rulegen.load("r.json"), data)
        assert f"{count} broke" in caplog.text
    frame[:1].to_csv("t.csv", index=False)
    assert "broke" not in cli("predict", "r.json", "t.csv").stderr
