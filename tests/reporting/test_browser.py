"""The report and the notebook displays, used in Chromium."""

import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings

import rulegen
from rulegen.analysis.rules import rule_ids
from rulegen.ir.evaluate import find_leaf
from rulegen.reporting.notebook import MOST_LINES
from rulegen.syntax.wording import literal, printable
from tests.reporting.support import CREDIT, PARCELS, balanced, from_sql
from tests.strategies import chain, every_row, trees

LINES = ".view:not([hidden]) .lines .line"
HOSTILE = [
    "</script><script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    "<!--<script>",
    "{{ 7 * 7 }} ${alert(3)} &amp;",
    "__proto__",
    "</style>'\\\n\u202e\u2028",
]

# Fill in each row, and read the answer and the last line of the lit path.
TRY_ROWS = """(rows) => rows.map((row) => {
  const form = document.getElementById("row");
  for (const { firstChild: name, control } of form.children) {
    const text = row[name.textContent];
    control.value = text ?? (control.options ? "missing" : "");
    if (control.selectedIndex < 0) control.value = "any other value";
  }
  form.dispatchEvent(new Event("input"));
  const path = [...document.querySelectorAll(".line.lit")];
  const result = document.getElementById("result");
  return [result.querySelector(".badge").textContent, result.lastChild.textContent,
          path.at(-1).querySelector(".badge").textContent];
})"""


def as_typed(value):
    if isinstance(value, str):
        return literal(value)
    return None if value is None else str(value).lower()


def column(page, position):
    return page.locator(f"#rules tbody td:nth-child({position})").all_text_contents()


def lit(page):
    return [
        " ".join(text.split()) for text in page.locator(f"{LINES}.lit .branch").all_inner_texts()
    ]


def test_the_form_answers_as_the_model_does(visit):
    @settings(max_examples=12)
    @given(trees())
    def check(tree):
        lean = rulegen.optimize(tree)
        ids, rows = rule_ids(lean), every_row(tree)
        rows = rows[:: len(rows) // 25 + 1]
        expected = []
        for row in rows:
            answer = tree.tree.nodes[find_leaf(tree, row)].answer
            text = "no answer" if answer is None else literal(answer)
            expected.append([text, (answer and f"Rule {ids[find_leaf(lean, row)]}") or "", text])
        typed = [{name: as_typed(value) for name, value in row.items()} for row in rows]
        assert visit(rulegen.report(tree, dialect="sqlite")).evaluate(TRY_ROWS, typed) == expected

    check()


def test_typing_lights_the_path_and_a_slip_is_named(visit, tmp_path):
    page = visit(rulegen.report(from_sql(tmp_path, PARCELS), optimize=False))
    page.get_by_label("kilos", exact=True).fill("3.5")
    assert lit(page) == ["else if zone = 'home' AND kilos > 3 → 'van'"]
    assert "'van'" in page.inner_text("#rules tr.lit")
    page.get_by_label("kilos", exact=True).fill("")
    assert page.inner_text("#result").strip() == "no answer"
    page.get_by_label("kilos", exact=True).fill("3,5")
    assert page.inner_text("#result").startswith("kilos must be a number")
    assert lit(page) == []


def test_an_opaque_test_is_a_choice_in_the_form(visit, tmp_path):
    rules = from_sql(tmp_path, "CASE WHEN note LIKE '%glass%' THEN 'hand' ELSE 'belt' END")
    page = visit(rulegen.report(rules))
    assert page.inner_text("#result .badge") == "'belt'"
    page.locator("#row select").select_option("true")
    assert page.inner_text("#result .badge") == "'hand'"
    assert "glass" in page.inner_text("#listing")
    page.get_by_role("button", name="Python").click()
    assert "cannot express" in page.inner_text("#code-note")


def test_folding_sorting_filtering_and_copying(visit, small):
    page = visit(rulegen.report(small))
    listed = json.loads(rulegen.show(small, format="json"))["rules"]
    assert page.locator(f"{LINES} .badge").count() == len(listed)
    unfolded = page.locator(LINES).count()
    page.locator(".fold").first.click()
    assert page.locator(LINES).count() < unfolded
    page.keyboard.press("Enter")
    assert page.locator(LINES).count() == unfolded

    for heading, key in ("Coverage", "rows"), ("Accuracy", "right"):
        for sign in (-1, 1):
            page.get_by_role("button", name=heading).click()
            assert column(page, 2) == [r["id"] for r in sorted(listed, key=lambda r: sign * r[key])]
    page.fill("#filter", "'BAD'")
    assert {*column(page, 2)} == {rule["id"] for rule in listed if rule["answer"] == "bad"}

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="PostgreSQL").click()
    page.click("#copy")
    page.get_by_role("button", name="Copied").wait_for()
    sql = rulegen.emit(small, "sql", dialect="postgres")
    assert page.evaluate("navigator.clipboard.readText()") == sql
    with page.expect_download() as download:
        page.click("#download")
    assert Path(download.value.path()).read_text("utf-8") == sql


def test_pruned_branches_are_grey(visit, full, small):
    page = visit(rulegen.report(small, against=full, data=CREDIT))

    def colour(selector):
        return page.locator(selector).first.evaluate("(line) => getComputedStyle(line).color")

    assert colour(f"{LINES}.pruned") != colour(f"{LINES}:not(.pruned)") == colour("body")
    page.click("#expand")
    assert page.locator(f"{LINES} .badge.own").count() == full.n_leaves
    new_answers = page.locator(f"{LINES}:not(.pruned)", has=page.locator(".badge"))
    assert new_answers.count() == small.n_leaves
    page.get_by_role("button", name="These rules").click()
    assert page.locator(f"{LINES}.pruned").count() == 0


def test_a_column_that_only_the_earlier_rules_compare_is_a_number(visit, small, tmp_path):
    rules = from_sql(tmp_path, "CASE WHEN Income IS NULL THEN 'bad' ELSE 'good' END")
    page = visit(rulegen.report(rules, against=small, data=CREDIT, target="Status"))
    page.get_by_label("Income", exact=True).fill("90")
    assert page.inner_text("#result .badge") == "'good'"


def test_ten_thousand_leaves(visit):
    page = visit(rulegen.report(balanced(10_000)))
    assert page.evaluate("document.querySelectorAll('*').length") < 5000
    page.get_by_role("button", name="Rows").click()
    page.click("#next")
    assert page.inner_text("#range") == "26 to 50 of 10,000"
    assert column(page, 5)[0] == "9,975"
    page.locator("#rules .link").first.click()
    assert "9,975" in page.inner_text(".line.found")
    page.click("#expand")
    assert page.evaluate("document.querySelectorAll('.line .badge').length") == 10_000
    page.fill("#row input", "7777.5")
    assert lit(page)[-1] == "else if x <= 7778 → 'c'"
    line, box = (page.locator(each).last.bounding_box() for each in (".line.lit", ".lines"))
    assert box["y"] - 1 <= line["y"] <= box["y"] + box["height"] - line["height"] + 1


def test_a_tree_five_thousand_deep(visit):
    page = visit(rulegen.report(chain(5000), against=chain(4000)))
    page.fill("#row input", "4998.5")
    assert page.inner_text("#result .badge") == "'b'"
    assert lit(page)[-1] == "else if x <= 4999 → 'b' was 'c'"


@pytest.fixture(scope="module")
def hostile():
    """Each of the texts as a column's name, a category and a label."""
    count = len(HOSTILE)
    columns = {
        name: [HOSTILE[at - 1] if row % count == at else "plain" for row in range(4 * count)]
        for at, name in enumerate(HOSTILE[:-1])
    }
    rows = pd.DataFrame(columns | {HOSTILE[-1]: HOSTILE * 4})
    tree = rulegen.train(rows, target=HOSTILE[-1], prune="none")
    tree = tree.with_origin(source=HOSTILE[0], steps=tuple(HOSTILE))
    return tree, rulegen.prune(tree, max_leaves=2), rows


def assert_stays_text(page, *places):
    assert page.locator("img").count() == 0
    assert page.evaluate("[...document.scripts].every((s) => !s.text.startsWith('alert'))")
    for place in places:
        text = page.text_content(place)
        assert [each for each in HOSTILE if printable(literal(each)) not in text] == [], place


def test_hostile_names_stay_text(visit, hostile):
    tree, earlier, rows = hostile
    page = visit(rulegen.report(tree, against=earlier, data=rows, title=HOSTILE[1]))
    assert page.title() == page.inner_text("h1") == HOSTILE[1]
    assert_stays_text(page, "#tree", "#rules", "#confusion", "#changes")
    for at, name in enumerate(HOSTILE[:-1]):
        choice = page.locator("#row label", has=page.get_by_text(name, exact=True)).locator(
            "select"
        )
        assert name in page.inner_text("#columns")
        for other in page.locator("#row select").all():
            other.select_option("'plain'")
        choice.select_option(label=printable(literal(HOSTILE[at - 1])))
        assert page.text_content("#result .badge") == literal(name)


def test_notebook_displays_keep_hostile_names_as_text(visit, hostile):
    tree, earlier, _ = hostile
    for shown in (tree, rulegen.diff(earlier, tree)):
        page = visit(f'<meta charset="utf-8">{shown._repr_html_()}')
        assert page.locator("script").count() == 0
        assert_stays_text(page, ".rulegen")


def test_a_model_in_a_notebook_lists_its_rules_and_stays_short(visit, small):
    page = visit(f'<meta charset="utf-8">{small._repr_html_()}')
    for rule in json.loads(rulegen.show(small, format="json"))["rules"]:
        assert rule["text"] in page.locator("tr", has_text=rule["id"]).inner_text()

    page = visit(f'<meta charset="utf-8">{balanced(1000)._repr_html_()}')
    assert page.locator("tbody tr").count() == MOST_LINES
    assert f"And {1000 - MOST_LINES} more rules" in page.inner_text(".rulegen")
