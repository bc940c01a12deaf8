import logging
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rulegen import RulegenError
from rulegen.data.columns import column_of, python_values
from rulegen.data.dataset import prepare
from rulegen.ir.schema import to_seconds
from tests.strategies import SAMPLES

MOMENT = datetime(2024, 3, 1, 12, 30, 0, 250)
TEXT = ["b", None, "a\0b", "a\0c", ""]


@pytest.mark.parametrize(
    ("series", "kind", "expected"),
    [
        (pd.Series([1, 2], dtype="uint8"), "number", [1, 2]),
        (pd.Series([0.1], dtype="float32"), "number", [float(np.float32(0.1))]),
        (pd.Series([1, None], dtype="Int64"), "number", [1, None]),
        (pd.Series([1, None], dtype="double[pyarrow]"), "number", [1, None]),
        (pd.Series([Decimal("0.1"), pd.NA, 2, np.inf]), "number", [0.1, None, 2, np.inf]),
        (pd.Series([Decimal("0.3")], dtype=pd.ArrowDtype(pa.decimal128(5, 2))), "number", [0.3]),
        (pd.Series([3, None, 1], dtype="category"), "number", [3, None, 1]),
        (pd.Series([None, None]), "number", [None, None]),
        (pd.Series(TEXT, dtype=object), "text", TEXT),
        (pd.Series(TEXT, dtype="string[pyarrow]"), "text", TEXT),
        (pd.Series(["a", np.nan, pd.NA, pd.NaT], dtype=object), "text", ["a", None, None, None]),
        (pd.Series([None], dtype="string"), "text", [None]),
        (pd.Series(pd.Categorical(["b", None], ["z", "b"])), "text", ["b", None]),
        (pd.Series([True, None, False]), "boolean", [True, None, False]),
        (pd.Series([True, None], dtype="boolean"), "boolean", [True, None]),
        (pd.Series([True, None], dtype="bool[pyarrow]"), "boolean", [True, None]),
        (pd.Series([MOMENT, None]), "date", [MOMENT, None]),
        (pd.Series([date(9999, 12, 31), MOMENT]), "date", [datetime(9999, 12, 31), MOMENT]),
        (pd.Series([date(1960, 1, 2)], dtype="date32[pyarrow]"), "date", [datetime(1960, 1, 2)]),
        (
            pd.Series([MOMENT.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=5)))]),
            "date",
            [MOMENT],
        ),
    ],
)
def test_columns_take_their_kind_from_their_type(series, kind, expected):
    column = column_of("c", series)
    assert (column.kind, python_values(column)) == (kind, expected)
    assert column.values.dtype == (np.float64 if column.categories is None else np.int32)
    assert python_values(column_of("c", pd.concat([series.repeat(2500), series]))) == [
        *(value for value in expected for _ in range(2500)),
        *expected,
    ]
    if kind == "text":
        assert column.categories == tuple(sorted(set(expected) - {None}))


def test_dates_are_the_very_floats_that_the_ir_holds():
    moments = [MOMENT + timedelta(days=n, microseconds=7919 * n) for n in range(-30000, 30000, 97)]
    assert column_of("d", pd.Series(moments)).values.tolist() == [*map(to_seconds, moments)]


@pytest.mark.parametrize("odd", [[1, "1"], [[1], [2]], pd.to_timedelta([1, 2]), [1j, 2j]])
def test_mixed_and_untestable_columns_are_refused_unless_ignored(odd):
    frame = pd.DataFrame({"odd": odd, "x": [1, 2], "y": ["a", "b"]})
    with pytest.raises(RulegenError, match="'odd'"):
        prepare(frame, "y")
    assert [column.name for column in prepare(frame, "y", ignore="odd").columns] == ["x"]


def test_float_columns_are_not_copied():
    frame = pd.DataFrame({"x": np.linspace(0, 1, 50), "y": ["a", "b"] * 25})
    assert np.shares_memory(prepare(frame, "y").columns[0].values, frame["x"].to_numpy())


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["b", "a"], ("a", "b")),
        ([True, False], (False, True)),
        ([9, 3, 7] * 3, (3, 7, 9)),
        ([9, 3, 7] * 3 + [None], (3, 7, 9)),
        ([1.0, 0.0] * 3, (0.0, 1.0)),
        ([*range(20)] * 3, tuple(range(20))),
        ([*range(21)] * 3, ()),
        ([9, 3, 7, 9, 3, 7, 9, 3], ()),
        ([0.5, 1.5] * 9, ()),
    ],
)
def test_the_task_rule(labels, classes, caplog):
    caplog.set_level(logging.INFO)
    dataset = prepare(pd.DataFrame({"x": 0.0, "y": labels}), "y")
    assert repr(dataset.rows.classes) == repr(classes)
    assert dataset.rows.task == ("classification" if classes else "regression")
    assert f"Task: {dataset.rows.task}" in caplog.text
    decoded = (
        [classes[code] for code in dataset.rows.labels] if classes else dataset.rows.labels.tolist()
    )
    assert decoded == [label for label in labels if label is not None]


def test_options_override_the_task_and_kinds():
    frame = pd.DataFrame({"x": [7, 5, None, 7], 0: [1.5, 2.5, 1.5, 0.5], "w": [1, 0, 2, 1]})
    dataset = prepare(frame, 0, task="classification", categorical="x", weight="w")
    (x,) = dataset.columns
    assert (x.kind, x.categories, x.values.tolist()) == ("number", (5.0, 7.0), [1, 0, -1, 1])
    assert dataset.rows.classes == (0.5, 1.5, 2.5)
    assert dataset.rows.weights.tolist() == [1, 0, 2, 1]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": []}, {}, "is empty"),
        ({"y": [None, None]}, {}, "Every label in 'y' is missing"),
        ({"y": [1.5, np.inf]}, {}, "must be finite"),
        ({"y": ["a", "b"]}, {"task": "regression"}, "Regression needs numbers"),
        ({"y": ["a", "b"]}, {"task": "regresion"}, "Did you mean 'regression'"),
        ({"Y": ["a", "b"]}, {}, "Did you mean 'Y'"),
        ({"y": ["a", "b"]}, {"ignore": ["sise"]}, "Did you mean 'size'"),
        ({"y": ["a", "b"]}, {"categorical": ["sise"]}, "Did you mean 'size'"),
        ({"y": ["a", "b"]}, {"weight": "sise"}, "Did you mean 'size'"),
        ({"y": ["a", "b"]}, {"ignore": ["size"]}, "no column to predict"),
        ({"y": ["a", "b"], "w": [1, np.inf]}, {"weight": "w"}, "infinite in 1 row"),
        ({"y": ["a", "b"], "w": [-1, None]}, {"weight": "w"}, "infinite in 2 rows"),
        ({"y": ["a", "b"], "w": [0, 0]}, {"weight": "w"}, "above zero"),
    ],
)
def test_bad_tables_get_a_plain_sentence(columns, options, message):
    with pytest.raises(RulegenError, match=message):
        prepare(pd.DataFrame(columns).assign(size=1.0), "y", **options)


@pytest.fixture
def loans():
    random = np.random.default_rng(0)
    return pd.DataFrame({"x": random.normal(size=3000), "y": random.choice(["a", "b"], 3000)})


@pytest.mark.parametrize(
    ("make", "remark"),
    [
        (lambda t: [f"id{row}" for row in t.index], "Left out 'c': its text is different"),
        (lambda t: t.index * 3 + 1000, "'c' looks like a row counter"),
        (lambda t: t.x.rank(), "'c' looks like a row counter"),
        (lambda t: t.y.str.upper(), "'c' gives the label away"),
        (lambda t: t.x + 100 * (t.y == "a"), "'c' gives the label away"),
        (lambda t: t.x.where(t.y == "a"), "'c' gives the label away"),
        (lambda t: t.x.round(1).astype(str).replace("0.0", "?"), "'c' looks like numbers"),
    ],
)
def test_guard_rails(loans, make, remark, caplog):
    frame = loans.assign(c=make)
    assert len(prepare(frame, "y", guard_rails=False).columns) == 2
    assert not caplog.text
    dataset = prepare(frame, "y")
    assert [remark in message for message in caplog.messages] == [True]
    assert [left.column for left in dataset.left_out] == ["c"] * remark.startswith("Left")
    assert len(dataset.columns) + len(dataset.left_out) == 2


def test_a_regression_label_in_other_units_is_pointed_out(loans, caplog):
    prepare(loans.assign(cents=loans.x * -100), "x")
    assert ["'cents' gives the label away" in message for message in caplog.messages] == [True]


def test_one_class_and_missing_labels_are_said(caplog):
    dataset = prepare(pd.DataFrame({"x": [1, 2, 3], "y": ["a", None, "a"]}), "y")
    assert dataset.columns[0].values.tolist() == [1, 3]
    assert "Left out 1 row whose label 'y' is missing." in caplog.text
    assert "only one class, 'a'" in caplog.text


def test_an_ordinary_table_draws_no_warning(caplog):
    dataset = prepare(SAMPLES / "credit.csv", "Status")
    assert (dataset.source, len(dataset.columns), caplog.text) == ("credit.csv", 13, "")


def test_an_ignored_column_is_never_read(tmp_path):
    (tmp_path / "t.csv").write_text("d,x,x,n,y\n03/04/2024,1,1,1,a\n05/06/2024,1,1,2,b\n")
    assert [c.name for c in prepare(tmp_path / "t.csv", "y", ignore=["d", "x"]).columns] == ["n"]


@pytest.mark.parametrize(
    ("codes", "categories"),
    [
        (["1.1", "1.10"], ("1.1", "1.10")),
        (["9007199254740992", "9007199254740993"], ("9007199254740992", "9007199254740993")),
        (["1.5", " 1.5", "2", "NA"], (1.5, 2.0)),
    ],
)
def test_codes_that_numbers_would_blur_stay_text(tmp_path, codes, categories):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{code},a\n" for code in codes))
    assert prepare(tmp_path / "t.csv", "y", categorical="x").columns[0].categories == categories


def test_a_frames_integers_that_floats_would_blur_are_refused_as_categories():
    frame = pd.DataFrame({"x": [2**53, 2**53 + 1], "y": ["a", "b"]})
    with pytest.raises(RulegenError, match="too large to tell apart"):
        prepare(frame, "y", categorical="x")


@pytest.mark.parametrize(
    ("distinct", "asked", "warns"), [(900, (), True), (900, "job", False), (100, (), False)]
)
def test_free_text_is_pointed_out(loans, caplog, distinct, asked, warns):
    jobs = [f"job {row % distinct}" for row in range(len(loans))]
    prepare(loans.assign(job=jobs), "y", categorical=asked)
    assert ("categories in 3,000 rows" in caplog.text) == warns
