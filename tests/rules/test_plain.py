import pytest
from msgspec.structs import replace

from rulegen.frontends.sql.where import parse_condition
from rulegen.ir.conditions import In
from rulegen.ir.schema import Feature
from rulegen.ir.values import compare
from rulegen.syntax.plain import mark_notes, plain

GRADES = ("low", "mid", "high", "top")
FEATURES = (
    Feature("x", "number"),
    Feature("day", "date"),
    Feature("paid", "boolean"),
    Feature("town", "text"),
    Feature("job", "text", ("fixed", "others", "partime")),
    Feature("kids", "number", (0.0, 1.0, 2.0)),
    Feature("grade", "text", tuple(sorted(GRADES)), order=GRADES),
)


@pytest.mark.parametrize(
    ("sql", "had_missing", "had_none"),
    [
        ("x <= 3750", "x ≤ 3,750", ""),
        ("x > 175096.38591", "x > 175,096.38591", ""),
        ("x > 1 AND x <= 5 OR x IS NULL", "1 < x ≤ 5 or missing", "1 < x ≤ 5*"),
        ("x < 1 OR x > 5", "x < 1 or x > 5", ""),
        ("x IS NULL AND town IS NOT NULL", "x is missing, town is present", ""),
        ("day >= DATE '2024-01-05' AND paid", "day ≥ 2024-01-05, paid is true", ""),
        ("job IN ('others', 'partime')", "job is others or partime", ""),
        ("job = 'fixed' OR job IS NULL", "job is fixed or missing", ""),
        ("job <> 'fixed'", "job is others or partime*", "job is others or partime or unseen"),
        (
            "job <> 'fixed' OR job IS NULL",
            "job is others or partime or missing*",
            "job is others or partime*",
        ),
        ("kids <> 0", "kids is 1 or 2*", "kids is 1 or 2 or unseen"),
        ("town NOT IN ('a', 'b')", "town is neither a nor b", ""),
        ("town <> 'a' OR town IS NULL", "town is not a or town is missing", "town is not a*"),
        ("town IN ('', 'a, b', 'missing')", "town is '' or 'a, b' or 'missing'", ""),
        ("grade IN ('low', 'mid', 'high')", "grade is low to high", ""),
        ("x > 1 AND (paid OR town = 'a')", "x > 1, (paid is true or town is a)", ""),
    ],
)
def test_wording_says_where_every_value_goes(sql, had_missing, had_none):
    for complete, words in ((False, had_missing), (True, had_none or had_missing)):
        schema = {each.name: replace(each, complete=complete) for each in FEATURES}
        condition = parse_condition(sql, schema)
        assert plain(condition, schema) == words
        assert bool(mark_notes([condition], schema)) == ("*" in words)


@pytest.mark.parametrize(
    ("threshold", "short"),
    [
        (16.500000000000004, "16.5…"),
        (1205.0000000000002, "1,205.0…"),
        (-0.000123456789123456, "-0.0001234567…"),
        (1.0000000180025095e-35, "1.0…e-35"),
        (123456789012345.5, "123,456,789,012,345.5"),
        (123456.789, "123,456.789"),
    ],
)
def test_a_long_fraction_is_cut_short_only_in_brief(threshold, short):
    test, schema = In("x", compare("<=", threshold)), {"x": Feature("x", "number")}
    assert plain(test, schema, brief=True) == f"x ≤ {short}"
    assert plain(test, schema) == f"x ≤ {threshold:,}"
