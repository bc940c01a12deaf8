"""Files with no header, stray quotes, short years, spaces, ARFF, Parquet folders and workbooks."""

import gzip
import zipfile
from datetime import date, datetime
from pathlib import Path

import duckdb
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rulegen
from rulegen import RulegenError
from rulegen.data.columns import column_of, python_values
from rulegen.data.frames import to_frame
from rulegen.ir.schema import Feature

ADULT = "39, State-gov, 77516, <=50K\n50, Private, 83311, >50K\n38, Private, 215646, <=50K\n"


def values(data, *features, **options):
    frame = to_frame(data, features or None, **options)
    return {name: python_values(column_of(name, frame[name])) for name in frame}


@pytest.fixture
def read(tmp_path):
    def run(content, *features, **options):
        (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
        return values(tmp_path / "t", *features, **options)

    return run


@pytest.mark.parametrize(
    "content",
    [
        ADULT,
        "5.1,3.5,setosa\n4.9,3.0,setosa\n",
        "1,2\n7,4\n",
        "0,1,0,1\n1,1,0,0\n",
        "vhigh,low,unacc\nvhigh,med,unacc\nlow,low,good\n",
        "2024-01-15,a\n2024-01-16,b\n",
        "?,3.5,a\n1,2.5,b\n",
        "1.5 7 a\n2.5 9 b\n",
    ],
)
def test_a_missing_header_is_noticed(read, content):
    with pytest.raises(RulegenError, match=r"no header.*names=.*header=False"):
        read(content)
    assert len(read(content, header=False)["x0"]) == content.count("\n")
    assert len(next(iter(read(content, header_row=1, number_duplicates=True).values()))) == (
        content.count("\n") - 1
    )


@pytest.mark.parametrize(
    "content",
    [
        "0,1,2\n5.1,3.5,7\n",
        "0,1,label\n5.1,3.5,a\n",
        "country,2019,2020\nChad,1.5,2.5\n",
        "item,2024-01-31\na,5\n",
        "id,5\n1,7\n",
        "yes,colour\nyes,red\nno,blue\n",
    ],
)
def test_names_that_look_like_data_are_still_a_header(read, content):
    assert list(read(content)) == content.splitlines()[0].split(",")


def test_names(read):
    names = ["age", "job", "weight", "pay"]
    assert read(ADULT, names=names) == read(ADULT, names=names, header=False)
    assert read(ADULT, names=names)["age"] == [39, 50, 38]
    assert read("1,2,\n3,4,\n", names=["a", "b"]) == {"a": [1, 3], "b": [2, 4]}
    assert read("a,b\n1,2\n", names=["a", "b"]) == {"a": [1], "b": [2]}
    assert read("p,q\n1,2\n", names=["a", "b"], header_row=1) == {"a": [1], "b": [2]}
    for content, options, message in [
        ("p,q\n1,2\n", {"names": ["a", "b"]}, "looks like a header.*header_row=1"),
        (ADULT, {"names": ["a"]}, "1 name, but the table has 4 columns"),
        (ADULT, {"header": False, "header_row": 1}, "not both"),
        (ADULT, {"header": 0}, "True or False"),
    ]:
        with pytest.raises(RulegenError, match=message):
            read(content, **options)


def test_commands_read_a_file_with_no_header(cli):
    Path("t.data").write_text(ADULT * 5)
    names = ("--no-header", "--names", "age,job,weight,pay")
    assert "--no-header" in cli("train", "t.data", "--target", "pay", status=2).stderr
    cli("train", "t.data", "--target", "pay", "--prune", "none", *names, "-o", "m.json")
    lines = cli("predict", "m.json", "t.data", *names).stdout.splitlines()
    assert lines[:2] == ["age,job,weight,pay,prediction", "39, State-gov, 77516, <=50K,<=50K"]
    assert len(lines) == 16
    assert "15 rows" in cli("diff", "m.json", "m.json", "--data", "t.data", *names).stdout


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("between", [0, 400])
@pytest.mark.parametrize("quoted", ['"fine"', '"Lee, J"'])
def test_a_stray_quote_in_a_middle_column_is_refused(tmp_path, end, between, quoted):
    lines = ["n,note,y", "1,a,x", '2,"stray,x', *["3,b,x"] * between, f"4,{quoted},x", "5,c,x"]
    (path := tmp_path / "t.csv").write_bytes(end.join(lines).encode())
    (rules := tmp_path / "r.sql").write_text("CASE WHEN n > 2 THEN 1 ELSE 0 END")
    for call in (lambda: to_frame(path), lambda: rulegen.predict(rulegen.load(rules), path)):
        with pytest.raises(RulegenError, match="quote on line 3 is not closed"):
            call()


def test_two_stray_quotes_that_pair_up_are_refused(read):
    with pytest.raises(RulegenError, match="quote before ',x' is not closed"):
        read('n,note,y\n1,",x\n' + "2,b,x\n" * 9 + '3,",x\n')


@given(notes=st.lists(st.text('a,"\n', max_size=9).map("<{}>".format), min_size=1, max_size=5))
def test_cells_of_several_lines_are_read(notes, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "lines.csv"
    pd.DataFrame({"n": 1, "note": notes, "y": 2}).to_csv(path, index=False)
    assert values(path)["note"] == notes


def test_two_digit_years(read):
    years = [moment.year for moment in read("d\n3/25/29\n3/25/69\n3/25/2065\n")["d"]]
    assert years == [2029, 1969, 2065]
    for cell in ("3/25/65", "25-Mar-30", "25.03.68"):
        for features in ((), (Feature("d", "date"),)):
            with pytest.raises(RulegenError, match=f"'{cell}'.*earliest_year="):
                read(f"d\n{cell}\n", *features)
    for earliest, expected in ((1900, [1965, 1924]), (1930, [1965, 2024]), (2000, [2065, 2024])):
        moments = read("d\n3/25/65\n3/25/24\n", earliest_year=earliest)["d"]
        assert [moment.year for moment in moments] == expected
    with pytest.raises(RulegenError, match="'2/29/00' is not a date"):
        read("d\n2/29/00\n", earliest_year=1900)


@pytest.mark.parametrize(
    "content",
    [
        'x town y\n1.5 "New York" a\n20 Oslo b\n',
        '   x  town        y\r\n 1.5  "New York"  a \r\n\r\n  20  Oslo\tb\r\n',
        'My towns\n\nx town y\n1.5 "New York" a\n20 Oslo b\n',
        '"x" "town" "y"\n"1" 1.5 "New York" "a"\n"2" 20 "Oslo" "b"\n',
    ],
)
def test_space_separated_tables(read, content):
    for options in ({}, {"delimiter": "space"}):
        table = read(content, **options)
        table.pop("Unnamed: 0", None)
        assert table == {"x": [1.5, 20], "town": ["New York", "Oslo"], "y": ["a", "b"]}


def test_spaces_that_separate_nothing(read):
    assert read("x y z\n1  3\n4 5 6\n")["y"] == [None, 5]
    assert read("full name\nAnn Lee\nBo Wu\n") == {"full name": ["Ann Lee", "Bo Wu"]}
    assert read("day\n25 March 2024\n") == {"day": [datetime(2024, 3, 25)]}
    assert read("a b c,d\n1 2 x,4\n") == {"a b c": ["1 2 x"], "d": [4]}


ARFF = r"""% A comment
@RELATION 'the weather'

@attribute 'sky, today' {sunny, 'light rain', '?'}
@attribute temp REAL % Celsius
@attribute code {1,2}
@attribute note string
@attribute at date "yyyy-MM-dd HH:mm"
@data
sunny, 20.5, 2, 'it\'s 5%', "2024-03-25 14:05"
% Another
'?',?,1,"a\tb",?
{0 'light rain', 3 x, 4 ?}
"""


def test_arff(read):
    assert read(ARFF) == read(gzip.compress(ARFF.encode()))
    assert read(ARFF) == {
        "sky, today": ["sunny", "?", "light rain"],
        "temp": [20.5, None, 0],
        "code": ["2", "1", "1"],
        "note": ["it's 5%", "a\tb", "x"],
        "at": [datetime(2024, 3, 25, 14, 5), None, None],
    }
    assert read(ARFF, Feature("code", "number"))["code"] == [2, 1, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sunny, 20.5", "sunny", "Line 10 .* 4 values for 5 attributes"),
        ("20.5", "warm", "'temp' is declared numeric, but has 'warm'"),
        ("sunny, 20", "foggy, 20", "has 'foggy'"),
        ("string", "relational", "'relational'"),
        ("4 ?}", "4 ?}, {2}", "weight"),
        ("3 x", "9 x", "'9'"),
        ("14:05", "noon", "declared as dates"),
        ("HH:mm", "zzz", "'zzz'"),
    ],
)
def test_malformed_arff(read, old, new, message):
    with pytest.raises(RulegenError, match=message):
        read(ARFF.replace(old, new))


def test_int96_timestamps_far_from_today(tmp_path):
    moments = [datetime(9999, 12, 31), datetime(1, 1, 2), datetime(2024, 3, 25, 1, 2, 3, 456)]
    table = pa.table({"at": moments})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert values(tmp_path / "t.parquet") == {"at": moments}


def test_a_partitioned_folder(tmp_path):
    duckdb.connect().execute(
        "COPY (FROM (VALUES (1.5, 2, '01234', 'a/b c'), (2.5, 10, '98101', NULL)) "
        f"t(x, month, zip, tag)) TO '{tmp_path / 't'}' "
        "(FORMAT parquet, PARTITION_BY (month, zip, tag))"
    )
    # DuckDB 1.4 names the folder of NULLs as if it held that text.
    for folder in [*tmp_path.glob("t/*/*/tag=NULL")]:
        folder.rename(folder.with_name("tag=__HIVE_DEFAULT_PARTITION__"))
    (tmp_path / "t/_SUCCESS").touch()
    assert values(tmp_path / "t") == {
        "x": [1.5, 2.5],
        "month": [2, 10],
        "zip": ["01234", "98101"],
        "tag": ["a/b c", None],
    }
    assert values(tmp_path / "t", Feature("month", "text"))["month"] == ["2", "10"]
    (rules := tmp_path / "r.sql").write_text("CASE WHEN month > 5 THEN 1 ELSE 0 END")
    assert rulegen.predict(rulegen.load(rules), tmp_path / "t").tolist() == [0, 1]


def test_the_files_of_a_folder_must_be_one_table(tmp_path, caplog):
    with pytest.raises(RulegenError, match="no Parquet files"):
        values(tmp_path)
    pq.write_table(pa.table({"x": [1], "y": [None]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"y": ["b"], "x": [2.5]}), tmp_path / "b")
    (tmp_path / "notes.csv").write_text("x,y\n")
    assert values(tmp_path) == {"x": [1, 2.5], "y": [None, "b"]}
    assert "notes.csv" in caplog.text
    pq.write_table(pa.table({"z": [1]}), tmp_path / "c.parquet")
    with pytest.raises(RulegenError, match="not one table"):
        values(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(RulegenError, match="Delta Lake"):
        values(tmp_path)


def test_unsigned_dictionary_indices():
    coded = pa.DictionaryArray.from_arrays(pa.array([1, None, 0], pa.uint8()), ["a", "b"])
    assert values(pa.table({"c": coded})) == {"c": ["b", None, "a"]}


def workbook(path, rows, formats=(), **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell, number_format in dict(formats).items():
        book.active[cell].number_format = number_format
    for cell, value in cells.items():
        book.active[cell] = value
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("number_format", "shown"),
    [
        ("00000", "01234"),
        (r"000\-00\-0000", "000-00-1234"),
        (r"[<=99999]00000;00000\-0000", "01234"),
        ("0.00", 1234),
    ],
)
def test_a_number_formatted_as_a_code_keeps_its_zeros(tmp_path, number_format, shown):
    rows = [["zip", "day", "ok", "x"], [1234, date(2024, 3, 25), True, 0.1]]
    path = workbook(tmp_path / "t.xlsx", rows, {"A2": number_format})
    assert values(path) == {
        "zip": [shown],
        "day": [datetime(2024, 3, 25)],
        "ok": [True],
        "x": [0.1],
    }


def test_a_long_id_in_a_workbook_keeps_its_digits(tmp_path):
    plain = workbook(tmp_path / "plain.xlsx", [["id"], [777], [1.23456789012345e16]])
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new:
        for part in old.namelist():
            new.writestr(part, old.read(part).replace(b">777<", b">12345678901234567<"))
    ids = values(tmp_path / "t.xlsx", Feature("id", "text"))["id"]
    assert ids == ["12345678901234567", "12345678901234500"]


@pytest.mark.parametrize("stray", ["A1048576", "H2", "XFD1048576"])
def test_a_stray_space_adds_no_rows_or_columns(tmp_path, stray):
    path = workbook(tmp_path / "t.xlsx", [["x", "y"], [1, "a"], [], [2, "b"]], **{stray: " "})
    assert values(path, Feature("x", "number"))["y"] == ["a", "b"]
    (rules := tmp_path / "r.sql").write_text("CASE WHEN x > 1 THEN 1 ELSE 0 END")
    assert rulegen.predict(rulegen.load(rules), path).tolist() == [0, 0, 1]


def test_a_workbook_with_no_header(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [[1.5, "a"], [2.5, "b"]])
    with pytest.raises(RulegenError, match="no header"):
        values(path)
    assert values(path, names=["x", "y"]) == {"x": [1.5, 2.5], "y": ["a", "b"]}


def test_numbers_typed_as_text_have_their_own_decimal_mark(tmp_path):
    rows = [["pay", "visits", "stored"], ["12.500,5", "1.500", 1.234], ["7,25", "3", 2]]
    table = values(workbook(tmp_path / "t.xlsx", rows))
    assert table == {"pay": [12500.5, 7.25], "visits": [1500, 3], "stored": [1.234, 2]}
