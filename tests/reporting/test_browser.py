"""The report and the notebook displays, used in Chromium."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings

import rulegen
from rulegen.ir.reference import find_leaf
from rulegen.reporting.notebook import MOST_LINES
from rulegen.rules.flattening import rule_ids, rule_model
from rulegen.syntax.plain import plain_value
from rulegen.syntax.wording import printable
from tests.passes.support import rules
from tests.reporting.support import CREDIT, PARCELS, balanced, from_sql, scorecard
from tests.scoring import additive_models, ensemble, rows_for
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

# Fill in each row, and read the answer, the lit rules, and the last line of the lit path.
TRY_ROWS = """(rows) => rows.map((row) => {
  const form = document.getElementById("row");
  for (const { firstChild: name, control } of form.children) {
    const text = row[name.textContent];
    control.value = text ?? (control.options ? "missing" : "");
    if (control.selectedIndex < 0) control.value = "any other value";
  }
  form.dispatchEvent(new Event("input"));
  const texts = (selector) => [...document.querySelectorAll(selector)].map((x) => x.textContent);
  return [...texts("#result .badge"), ...texts("tr.lit .link"), texts(".line.lit .badge").at(-1)];
})"""
PHONE = {"width": 390, "height": 800}


def as_typed(value):
    if isinstance(value, str):
        return plain_value(value)
    return None if value is None else str(value).lower()


def column(page, position):
    return page.locator(f"#rules tbody td:nth-child({position})").all_text_contents()


def lit(page):
    return [
        " ".join(re.sub(r"\br[0-9a-f]{8}\b", "", text).split())
        for text in page.locator(f"{LINES}.lit .branch").all_text_contents()
    ]


def test_the_form_answers_as_the_model_does(visit):
    @settings(max_examples=12)
    @given(trees())
    def check(tree):
        ruled = rule_model(tree)
        ids, rows = rule_ids(ruled), every_row(tree)
        rows = rows[:: len(rows) // 25 + 1]
        expected = []
        for row in rows:
            text = tree.tree.nodes[find_leaf(tree, row)].answer or "no answer"
            expected.append([text, ids.get(find_leaf(ruled, row), ""), text])
        typed = [{name: as_typed(value) for name, value in row.items()} for row in rows]
        assert visit(rulegen.report(tree, dialect="sqlite")).evaluate(TRY_ROWS, typed) == expected

    check()


def test_the_form_answers_as_a_sum_does(visit):
    @settings(max_examples=10)
    @given(additive_models().filter(lambda model: model.classes))
    def check(model):
        rows = rows_for(model, 10)
        typed = [{name: as_typed(value) for name, value in row.items()} for row in rows]
        found = visit(rulegen.report(model, dialect="sqlite")).evaluate(TRY_ROWS, typed)
        assert [x[0] for x in found] == [
            *map(plain_value, rulegen.predict(model, pd.DataFrame(rows)))
        ]

    check()


def test_typing_lights_the_path_and_a_slip_is_named(visit, tmp_path):
    page = visit(rulegen.report(from_sql(tmp_path, PARCELS), optimize=False))
    page.locator("#row select").select_option("home")
    page.get_by_label("kilos", exact=True).fill("3.5")
    assert lit(page) == ["else if zone is home, kilos > 3 → van"]
    assert "van" in page.inner_text("#rules tr.lit")
    page.get_by_label("kilos", exact=True).fill("")
    assert page.inner_text("#result .badge") == page.inner_text("tr.lit .badge") == "no answer"
    page.get_by_label("kilos", exact=True).fill("3,5")
    assert page.inner_text("#result").startswith("kilos must be a number")
    assert page.locator("[aria-invalid=true]").input_value() == "3,5"
    assert lit(page) == []


def test_an_opaque_test_is_a_choice_in_the_form(visit, tmp_path):
    rules = from_sql(tmp_path, "CASE WHEN note LIKE '%glass%' THEN 'hand' ELSE 'belt' END")
    page = visit(rulegen.report(rules))
    page.click("#example")
    assert page.inner_text("#result .badge") == "belt"
    page.locator("#row select").select_option("true")
    assert page.inner_text("#result .badge") == "hand"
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

    for heading, key in ("Share", "rows"), ("% bad", "rate"):
        for sign in (-1, 1):
            page.get_by_role("button", name=heading).click()
            assert column(page, 1) == [r["id"] for r in sorted(listed, key=lambda r: sign * r[key])]
    page.fill("#filter", "BAD")
    assert {*column(page, 1)} == {rule["id"] for rule in listed if rule["answer"] == "bad"}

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
    page.get_by_role("button", name="With pruned branches").click()

    def colour(selector):
        return page.locator(selector).first.evaluate("(line) => getComputedStyle(line).color")

    assert colour(f"{LINES}.pruned") != colour(f"{LINES}:not(.pruned)") == colour("body")
    page.click("#expand")
    assert page.locator(f"{LINES} .badge.own").count() == full.n_leaves
    new_answers = page.locator(f"{LINES}:not(.pruned)", has=page.locator(".badge"))
    assert new_answers.count() == small.n_leaves
    page.get_by_role("button", name="These rules").click()
    assert page.locator(f"{LINES}.pruned").count() == 0


def in_view(page, locator):
    box = locator.bounding_box()
    return 0 <= box["y"] <= page.viewport_size["height"] - box["height"]


@pytest.fixture(scope="module")
def review(final, full):
    """The report that the README makes."""
    return rulegen.report(final, against=full, data=CREDIT)


def test_the_first_screen_has_the_decision_its_score_the_override_and_the_rules(visit, review):
    page = visit(review)
    for words in ("Decides Status from", "baseline 71.8%", "No large loans to under-21s"):
        assert in_view(page, page.get_by_text(words).first)
    assert in_view(page, page.locator("#rule-table tbody tr").first)


def test_an_override_that_fires_is_lit_and_in_view(visit, review, final):
    page = visit(review)
    asked = page.locator("#row label span").all_text_contents()
    assert asked == [feature.name for feature in rulegen.optimize(final).used_features]
    page.get_by_label("Seniority", exact=True).fill("3")
    assert in_view(page, page.locator("tr.lit"))
    for name, value in {"Amount": "1500", "Income": "200", "Age": "19"}.items():
        page.get_by_label(name, exact=True).fill(value)
    assert page.inner_text("#result .badge") == "bad"
    assert "No large loans" in page.inner_text("tr.lit")
    assert in_view(page, page.locator("tr.lit")) and in_view(page, page.locator("#result"))
    assert lit(page) == ["if Age < 21, Amount > 1,000 → bad override: No large loans to under-21s"]


def test_every_row_that_moved_is_in_the_totals_by_rule(visit, review, final, full):
    old = rulegen.predict(full, CREDIT)
    new = rulegen.predict(final, CREDIT, explain=True)
    moved = new[old != new.prediction]
    page = visit(review)
    listed = [row.split()[:5] for row in page.locator("#takeovers tbody tr").all_inner_texts()]
    assert {id: int(rows) for id, *_, rows in listed} == moved.rule.value_counts().to_dict()
    forced, rising = moved.condition.str.startswith("Age < 21"), moved.prediction == "bad"
    totals = " ".join(page.inner_text("#changes .listed").split())
    assert f"good bad {forced.sum()} {(rising & ~forced).sum()} {rising.sum()}" in totals


def test_the_keyboard_reaches_the_form_follows_an_id_and_comes_back(visit, review):
    page = visit(review)

    def wait_for_focus(selector):
        page.locator(f"{selector}:focus").wait_for()
        assert in_view(page, page.locator(":focus"))

    for _ in range(page.locator("nav a, header a, #try button").count() + 1):
        page.keyboard.press("Tab")
    assert page.locator("#row :focus").count() == 1
    rule = page.inner_text("#change-1")
    page.press("#change-1", "Enter")
    wait_for_focus(f"#{rule}")
    page.keyboard.press("Enter")
    wait_for_focus(".line.found")
    page.go_back()
    wait_for_focus(f"#{rule}")
    page.go_back()
    wait_for_focus("#change-1")


def test_paper_has_the_rules_first_in_wide_columns_on_few_pages(visit, review):
    def pages(page):
        return len(re.findall(rb"/Type /Page\b", page.pdf(format="A4")))

    page = visit(review)
    assert pages(page) <= 4
    page.set_viewport_size({"width": 680, "height": 1000})
    page.emulate_media(media="print")
    assert page.locator("section:visible").first.get_attribute("id") == "rules"
    assert page.locator("#rule-table .when").first.bounding_box()["width"] > 250
    heading = page.locator("#rule-table thead")
    assert heading.evaluate("(x) => getComputedStyle(x).display") == "table-header-group"
    large = rulegen.train(CREDIT, target="Status", prune="none", max_leaves=320)
    assert large.n_rules > 200
    assert 6 < pages(visit(rulegen.report(large, dialect="sqlite"))) < 30


def test_a_phone_has_room_for_every_condition(visit):
    page = visit(rulegen.report(rulegen.train(CREDIT, "Status", prune="none"), dialect="sqlite"))
    page.set_viewport_size(PHONE)
    page.click("#expand")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    rooms = """(cells) => cells.map((cell) =>
      cell.clientWidth - parseFloat(getComputedStyle(cell).paddingLeft))"""
    assert min(page.locator("#rule-table .when, .lines .branch").evaluate_all(rooms)) > 130


def test_a_card_lights_a_line_of_each_table_and_adds_them_up(visit):
    page = visit(rulegen.report(scorecard()))
    assert "every 20 points more double the odds of b" in page.inner_text("#rules")
    for x, z, points, result in (
        ("2", "", ["+30", "-5"], "b Probability of b 54.3% Score 505 points"),
        ("1", "1", ["0", "+12"], "a Probability of b 43.1% Score 492 points"),
    ):
        page.get_by_label("x", exact=True).fill(x)
        page.get_by_label("z", exact=True).fill(z)
        assert page.locator("tr.lit .badge").all_text_contents() == points
        assert " ".join(page.inner_text("#result").split()).startswith(result)


def test_an_amount_is_rounded_as_in_its_rule_and_also_given_exactly(visit):
    page = visit(rulegen.report(rules("x > 0", 175096.38591117918, 2.5, task="regression")))
    page.get_by_label("x", exact=True).fill("1")
    assert page.inner_text("#result .badge") == page.inner_text("tr.lit .badge") == "175,096"
    assert "Exactly 175096.38591117918" in page.inner_text("#result")


def test_a_large_ensemble_is_summarised_and_can_be_tried(visit):
    model = ensemble([30] * 10)
    page = visit(rulegen.report(model))
    assert "An ensemble: 10 trees" in page.inner_text("#rules")
    page.click("#example")
    assert page.inner_text("#result .badge") in model.classes


def test_the_form_asks_for_the_columns_of_an_expression(visit, tmp_path):
    page = visit(rulegen.report(from_sql(tmp_path, "CASE WHEN a - b > 2 THEN 'p' ELSE 'q' END")))
    page.get_by_label("a", exact=True).fill("7")
    for b, answer in ("4", "p"), ("5", "q"):
        page.get_by_label("b", exact=True).fill(b)
        assert page.inner_text("#result .badge") == page.inner_text("tr.lit .badge") == answer


def test_ten_thousand_leaves(visit):
    page = visit(rulegen.report(balanced(10_000)))
    assert page.evaluate("document.querySelectorAll('*').length") < 5000
    page.get_by_role("button", name="Rows").click()
    page.click("#next")
    assert page.inner_text("#range") == "41 to 80 of 10,000"
    assert column(page, 4)[0] == "9,960"
    page.locator("#rules .link").first.click()
    assert "9,960" in page.inner_text(".line.found")
    page.click("#expand")
    assert page.evaluate("document.querySelectorAll('.line .badge').length") == 10_000
    page.fill("#row input", "7777.5")
    assert lit(page)[-1] == "else if x ≤ 7,778 → c"
    line, box = (page.locator(each).last.bounding_box() for each in (".line.lit", ".lines"))
    assert box["y"] - 1 <= line["y"] <= box["y"] + box["height"] - line["height"] + 1


def test_a_tree_five_thousand_deep(visit):
    page = visit(rulegen.report(chain(5000), against=chain(4000)))
    page.fill("#row input", "4998.5")
    assert page.inner_text("#result .badge") == "b"
    assert lit(page)[-1] == "else if x ≤ 4,999 → b"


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
        assert [each for each in HOSTILE if printable(plain_value(each)) not in text] == [], place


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
            other.select_option("plain")
        choice.select_option(label=printable(plain_value(HOSTILE[at - 1])))
        assert page.text_content("#result .badge") == plain_value(name)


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
