"""A table as people save it is read as the clean one is, or refused with the cause."""

import gzip
from datetime import date, datetime

import openpyxl
import pandas as pd
import polars as pl
import pytest

from rulegen import RulegenError
from rulegen.data.columns import column_of, python_values
from rulegen.data.frames import to_frame

CLEAN = """\
name,zip,joined,income,member
Zoë,01234,2024-01-15,12500.5,true
NA,98101,2024-03-04,1800,false
"Lee, J",10001,2023-12-25,,true
None,10001,2024-02-29,-0.25,false
"""
TABLE = {
    "name": ["Zoë", "NA", "Lee, J", "None"],
    "zip": ["01234", "98101", "10001", "10001"],
    "joined": [
        datetime(2024, 1, 15),
        datetime(2024, 3, 4),
        datetime(2023, 12, 25),
        datetime(2024, 2, 29),
    ],
    "income": [12500.5, 1800.0, None, -0.25],
    "member": [True, False, True, False],
}
GERMAN = """\
name;zip;joined;income;member
Zoë;01234;15.01.2024;12.500,5;TRUE
NA;98101;04.03.2024;1.800;FALSE
Lee, J;10001;25.12.2023;;TRUE
None;10001;29.02.2024;-0,25;FALSE
"""
HEADER, _, BODY = CLEAN.partition("\n")
SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons and decimal commas": GERMAN,
    "tabs": GERMAN.replace(";", "\t"),
    "bars": GERMAN.replace(";", "|"),
    "separator line": "sep=;\n" + GERMAN,
    "title": "Members, by date\n\n" + CLEAN,
    "padded title": "Members,,,,\nExported,2024-05-01,,,\n,,,,\n" + CLEAN,
    "title over two lines": '"Members\nof the club"\r\n' + CLEAN,
    "empty rows": f"\n{HEADER}\n\n,,,,\n  \n{BODY} , ,,,\n\n",
    "spaces": GERMAN.replace(";", " ; "),
    "spaces before quotes": CLEAN.replace(",01234,", ', "01234", '),
    "thousands": CLEAN.replace("12500.5", '"12,500.50"').replace("1800", '"1,800"'),
    "spaced thousands": GERMAN.replace("12.500", "12\u00a0500").replace("1.800", "1 800"),
    "currency": CLEAN.replace("12500.5", '"$12,500.50"').replace("-0.25", "-$0.25"),
    "currency after": GERMAN.replace(",5;", ",5 €;").replace("1.800", "1.800 €"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas in the body": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing comma in the header": f"{HEADER},\n{BODY}",
    "missing marker": CLEAN.replace("25,,", "25,n/a,"),
    "totals": CLEAN + "Total,,,14300.25,\n",
}


def values(frame):
    return {name: python_values(column_of(name, frame[name])) for name in frame}


@pytest.fixture
def read(tmp_path):
    def run(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return values(to_frame(tmp_path / name, **options))

    return run


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_table(read, way):
    assert read(SAVED[way]) == TABLE


def test_gzip_and_other_encodings(read):
    assert read(gzip.compress(CLEAN.encode()), "t.csv.gz") == TABLE
    for encoding in ("cp1252", "utf-16", "utf-8-sig"):
        assert read(CLEAN.encode(encoding), encoding=encoding) == TABLE


def test_typed_tables(tmp_path):
    polars = pl.DataFrame(TABLE).with_columns(
        pl.col("joined").dt.date(), pl.col("zip").cast(pl.Categorical)
    )
    polars.write_parquet(tmp_path / "t.parquet")
    for data in (polars, polars.to_arrow(), tmp_path / "t.parquet", pd.DataFrame(TABLE)):
        assert values(to_frame(data)) == TABLE


def test_workbook(tmp_path, caplog):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Members")
    for row in [[], ["Members"], [], list(TABLE), *zip(*TABLE.values())]:
        sheet.append([None, *row])
    sheet["D5"] = date(2024, 1, 15)
    book.save(path := tmp_path / "t.xlsx")
    assert values(to_frame(path, sheet="Members")) == TABLE
    assert values(to_frame(path, sheet="Members", header_row=4)) == TABLE
    assert list(to_frame(path)) == ["Notes"]
    assert "sheet=" in caplog.text
    with pytest.raises(RulegenError, match="Did you mean 'Members'"):
        to_frame(path, sheet="member")


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-25T14:05:00",
        "2024-03-25 14:05",
        "2024-03-25T14:05:00Z",
        "2024-03-25 16:05:00+02:00",
        "2024-03-25T08:35:00.000-0530",
        "2024/3/25 14:05:00",
        "25/03/2024 14:05",
        "3/25/24 2:05 PM",
        "25.03.2024 14:05",
        "25-Mar-24 14:05",
        "25 March 2024 14:05",
        "Mar 25, 2024, 2:05 pm",
        "Mon, 25 Mar 2024 14:05:00 GMT",
    ],
)
def test_date_spellings(read, cell):
    assert read(f"at\tn\n{cell}\t1\n")["at"] == [datetime(2024, 3, 25, 14, 5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("d,n\n03/04/2024,1\n05/06/2024,2\n", r"'d', '03/04/2024'.*dates=.day-first"),
        ("x;n\n1.234;1\n950;2\n", r"'x', '1.234'.*decimal="),
        ("x\tn\n1,234\t1\n950\t2\n", r"'x', '1,234'.*decimal="),
        ("x,y,x \n1,2,3\n", r"named 'x'.*number_duplicates=True"),
        ("x,y\n1,a\n2,a\n3,a\n4,a\nlots,a\n", r"'x' holds numbers.*missing='lots'"),
        ("x\n$1\n$2\n$3\n$4\n€5\n", r"'x' holds numbers, but also '€5'"),
        ("d\n13/01/2024\n01/14/2024\n", r"'d' must hold dates, all spelt one way"),
        ("x;y\n1.5;a\n2,5;b\n", r"'x' must hold numbers, all spelt one way"),
        ("x,y\n1,2\n3\n4,5\n", r"1 cell where the header has 2: '3'"),
        ("x,y\n1,2,3\n4,5,6\n", r"3 cells where the header has 2"),
        ("x\n1,5\n2,5\n", r"2 cells where the header has 1.*delimiter="),
        ('x,y\n1,"a\n2,b\n3,c\n', r"quote on line 2 is not closed"),
        (CLEAN.encode("cp1252"), r"not UTF-8.*encoding="),
        (CLEAN.encode("utf-16"), r"not UTF-8.*encoding="),
        ("x,y\n1,2\n".encode("utf-16-le"), r"not UTF-8.*encoding="),
        (b"x,y\n" + b"1,a\n" * 9000 + b"2,\xe9\n", r"not UTF-8.*encoding="),
        (gzip.compress(CLEAN.encode())[:-20], r"damaged"),
        (b"PAR1 and no more", r"damaged"),
        (b"PK\x03\x04 and no more", r"not a workbook"),
        ("", r"t.csv is empty"),
        ("x" * (3 << 20), r"over 2 MB"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_cannot_be_read_safely_is_refused_by_cause(read, content, message):
    with pytest.raises(RulegenError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    assert read("d\n03/04/2024\n", dates="day-first") == {"d": [datetime(2024, 4, 3)]}
    assert read("d\n03/04/2024\n", dates="month-first") == {"d": [datetime(2024, 3, 4)]}
    assert read("x;y\n1.234;1,234\n", decimal=",") == {"x": [1234], "y": [1.234]}
    assert read("x;y\n1.234;1,234\n", decimal=".") == {"x": [1.234], "y": [1234]}
    assert read("x,x,x.1\n1,2,3\n", number_duplicates=True) == {"x": [1], "x.2": [2], "x.1": [3]}
    assert read("x,y\n1,NA\n-99,b\n", missing=["-99", "NA"]) == {"x": [1, None], "y": [None, "b"]}
    assert read("a,b\nx,y\n1,2\n", header_row=2) == {"x": [1], "y": [2]}
    assert read("x\n1,5\n2,5\n", delimiter=";") == {"x": [1.5, 2.5]}


def test_case_variants_are_kept_and_named_unless_settled(read, caplog):
    content = "ok\nyes\nYes\nNo\nYes\n"
    assert read(content, case="merge") == {"ok": ["Yes", "Yes", "No", "Yes"]}
    assert read(content, case="keep") == {"ok": ["yes", "Yes", "No", "Yes"]}
    assert not caplog.text
    assert read(content) == {"ok": ["yes", "Yes", "No", "Yes"]}
    assert "'ok' has 'yes' beside 'Yes'" in caplog.text
    assert 'case="merge"' in caplog.text


def test_markers_among_numbers_are_missing_and_said(read, caplog):
    assert read("x,y\n1,NA\n?,NA\n3,NA\n") == {"x": [1, None, 3], "y": ["NA"] * 3}
    assert "'x': read '?' as missing in 1 row." in caplog.text


def test_categories_that_are_mostly_numbers_stay_text(read):
    assert read("n,v\n1,1.2.3\n2,1.2.4\n3+,2.0.1\n3+,1.2.3\n") == {
        "n": ["1", "2", "3+", "3+"],
        "v": ["1.2.3", "1.2.4", "2.0.1", "1.2.3"],
    }


def test_unnamed_columns_do_not_hide_the_header(read):
    assert read(",x\n0,a\n1,b\n") == {"Unnamed: 0": [0, 1], "x": ["a", "b"]}
    assert read("x,,y\n1,2,3\n4,5,6\n") == {"x": [1, 4], "Unnamed: 1": [2, 5], "y": [3, 6]}


def test_long_integers_keep_every_digit(tmp_path):
    (tmp_path / "t.csv").write_text("id\n9007199254740993\n1\n")
    assert to_frame(tmp_path / "t.csv")["id"].tolist() == [9007199254740993, 1]


def test_the_last_row_can_change_what_a_column_is(read, small_batches):
    table = read("zip,x,y\n" + "12345,1,7\n" * 2000 + '01234,"1,000",0.5\n')
    assert table["zip"] == ["12345"] * 2000 + ["01234"]
    assert table["x"] == [1] * 2000 + [1000]
    assert table["y"] == [7] * 2000 + [0.5]


def test_bad_arguments(tmp_path, read):
    with pytest.raises(RulegenError, match=r"Cannot read .*absent\.csv"):
        to_frame(tmp_path / "absent.csv")
    with pytest.raises(RulegenError, match="not list"):
        to_frame([[1, 2]])
    for options, message in [
        ({"encoding": "klingon"}, "not an encoding"),
        ({"delimiter": "::"}, "one ASCII character"),
        ({"sheet": "A"}, "not a workbook"),
        ({"header_row": 99}, "header_row="),
    ]:
        with pytest.raises(RulegenError, match=message):
            read(CLEAN, **options)
