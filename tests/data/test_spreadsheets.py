"""Listings and tables of rows escape the same cells."""

import csv
import io

import pyarrow as pa
from hypothesis import example, given
from hypothesis import strategies as st

from rulegen.data.writers import _Delimited
from rulegen.present.blocks import as_csv


def second_cell(text):
    return [*csv.reader(io.StringIO(text))][1][1]


def listed(cell):
    return second_cell(as_csv(["n", "x"], [[1, cell]]))


@given(st.text("-+=@＝$€ 15.,e(x)A٣", max_size=6))
@example("$5")
@example("-5")
def test_both_writers_agree(cell):
    file = io.BytesIO()
    _Delimited(file, ",", raw_cells=False)(pa.table({"n": [1], "x": [cell]}))
    assert listed(cell) == second_cell(file.getvalue().decode())


def test_only_what_could_run_is_escaped():
    cells = ["$5", "-$5", "+44 20", "=A1", " @x", "-1+A1"]
    assert [*map(listed, cells)] == ["$5", "-$5", "+44 20", "'=A1", "' @x", "'-1+A1"]
