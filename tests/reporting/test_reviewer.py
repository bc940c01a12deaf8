"""The questions that a reviewer brings to a report, answered in Chromium."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import rulegen
from tests.fitted import cat, for_catboost, labels, lgb, table, xgb
from tests.reporting.support import CREDIT, from_sql
from tests.servers import require

LAPTOP, PHONE = {"width": 1366, "height": 650}, {"width": 390, "height": 800}
CARD = {
    "scale": {"points": 600, "odds": 50, "pdo": 20, "cutoff": 510},
    "grades": {"A": 550, "B": 510, "C": -np.inf},
    "columns": {"Income": {"reason": "R04"}},
}
FILL = """(row) => {
  const form = document.getElementById("row");
  for (const { firstChild: name, control } of form.children) {
    control.value = row[name.textContent] ?? (control.options ? "missing" : "");
    if (control.selectedIndex < 0) control.value = "any other value";
  }
  form.dispatchEvent(new Event("input"));
}"""


@pytest.fixture(scope="module")
def learnt():
    return pd.read_csv(CREDIT)[:1500]


@pytest.fixture(scope="module")
def new():
    return pd.read_csv(CREDIT)[-600:]


@pytest.fixture(scope="module")
def tree_page(final, new):
    return rulegen.report(final, data=new, dialect="sqlite")


@pytest.fixture(scope="module")
def card(learnt):
    return rulegen.train(learnt, "Status", algorithm="scorecard", positive="bad", card=CARD)


@pytest.fixture(scope="module")
def earlier(card, learnt):
    return rulegen.refit(card, data=learnt[:700])


@pytest.fixture(scope="module")
def card_page(card, earlier, new):
    return rulegen.report(card, against=earlier, data=new, dialect="sqlite")


@pytest.fixture(scope="module")
def boosted(learnt):
    columns = learnt.select_dtypes("number").assign(Job=learnt.Job.astype("category"))
    return rulegen.from_sklearn(lgb(n_estimators=30).fit(columns, learnt.Status))


def cells(page, rows):
    """The words in each cell of these rows."""
    texts = "(rows) => rows.map((row) => [...row.children].map((x) => x.textContent.trim()))"
    return page.locator(rows).evaluate_all(texts)


def number(text):
    return float(re.sub("[,%†]| points?", "", text))


def enter(page, row):
    page.evaluate(FILL, {name: None if pd.isna(x) else str(x) for name, x in row.items()})


def test_the_weakest_rule_of_two_classes_sorts_to_the_top(visit, tree_page, final, new):
    given = rulegen.predict(final, new, output=["label", "rule"])
    right = (given.prediction == new.Status).groupby(given.rule).mean()
    page = visit(tree_page)
    page.get_by_role("button", name="Right").last.dblclick()
    weakest, *_, share = cells(page, "#rule-table tbody tr")[0]
    assert right[weakest] == right.min() and share == f"{right.min():.1%}"


def test_the_weakest_rule_of_amounts_sorts_to_the_top(visit, learnt, new):
    tree = rulegen.train(learnt, "Price", prune="none", max_depth=2)
    given = rulegen.predict(tree, new, output=["label", "rule"])
    errors = ((given.prediction - new.Price) ** 2).groupby(given.rule).mean() ** 0.5
    page = visit(rulegen.report(tree, data=new, dialect="sqlite"))
    page.get_by_role("button", name="RMSE").last.click()
    weakest, answer, _, *figures = cells(page, "#rule-table tbody tr")[0]
    assert weakest == errors.idxmax() and answer not in figures
    assert number(figures[-1]) == pytest.approx(errors.max(), rel=1e-3)
    assert "typical distance" in page.inner_text("#errors")


def test_each_rule_leads_to_a_line_of_the_tree_with_its_id_and_figures(visit, tree_page, final):
    assert final.n_rules > rulegen.optimize(final).n_leaves
    page = visit(tree_page)
    for id, answer, *figures in cells(page, "#rule-table tbody tr"):
        page.click(f"#{id}")
        line = page.locator(".line.found", has_text=id)
        assert line.locator(".badge").inner_text() == answer
        assert [x or "–" for x in line.locator(".figure").all_text_contents()] == figures[-4:]


def test_rows_add_up_and_scores_are_marked_beside_an_override(visit, tree_page, final, small, new):
    page = visit(tree_page)
    groups = page.locator(".groups th").all_text_contents()
    assert groups == ["In training, before overrides", "On the given table, after overrides"]
    rows = [number(line[-4]) for line in cells(page, "#rule-table tbody tr")]
    assert rows[0] > 0 and sum(rows) == len(new)
    assert [*filter(None, cells(page, "#rule-table tfoot tr")[0][1:])] == ["4,454", "600"]
    (_, *headings), *lines = cells(page, "#errors .listed tr")
    assert [x.split()[-2] for x in headings] == ["after", "before", "before"]
    scores = {name: own for name, *own in lines}
    right = [(rulegen.predict(model, new) == new.Status).mean() for model in (final, small)]
    assert scores["Accuracy"][:2] == [f"{x:.1%}" for x in right] and right[0] != right[1]
    auc = roc_auc_score(
        new.Status == "bad", rulegen.predict(small, new, output="probabilities").bad
    )
    assert scores["AUC"][:2] == ["", f"{auc:.3f}"]
    assert "How often a row that is bad" in page.inner_text(".glossary")


def test_an_applicant_gets_what_predict_gives(visit, card_page, card, new):
    page = visit(card_page)
    page.set_viewport_size(LAPTOP)
    page.get_by_role("link", name="Try a row").click()
    for part in page.locator("#row input, #row select, #result").all():
        assert 40 < (box := part.bounding_box())["y"] < LAPTOP["height"] - box["height"]
    assert page.locator("#result .badge").count() == 0
    page.get_by_label("Amount", exact=True).fill("1,250")
    assert "Counted as missing: Seniority" in page.inner_text("#result")
    typed = page.inner_text("#result")
    page.get_by_label("Amount", exact=True).fill("1250")
    assert page.inner_text("#result") == typed and "points" in typed

    outputs = ["label", "probability", "score", "grade", "reasons"]
    for (_, row), given in zip(
        new[:15].iterrows(), rulegen.predict(card, new, output=outputs).itertuples()
    ):
        enter(page, row)
        facts, lead = dict(cells(page, "#result .figures tr")), given.score - 510
        assert page.inner_text("#result .badge") == given.prediction
        assert facts["Probability of bad"] == f"{given.probability:.1%}"
        assert (number(facts["Score"]), facts["Grade"]) == (given.score, given.grade)
        distance = (
            f"{abs(lead):g} points? {'above' if lead > 0 else 'below'}" if lead else "exactly"
        )
        assert re.match(distance, facts["Against the cut-off, 510"])
        codes, reasons = [x for x in given[-4:] if pd.notna(x)], cells(page, "#result .reasons tr")
        assert len(codes) == len(reasons) and all(x in y for x, (y, _) in zip(codes, reasons))


def test_a_cut_off_is_chosen_from_bands_of_points(visit, card_page, card, new):
    scores, is_bad = np.asarray(rulegen.predict(card, new, output="score")), new.Status == "bad"
    page = visit(card_page)
    assert f"The cut-off, 510, flags {(scores < 510).mean():.1%}" in page.inner_text("#bands")
    headings, *lines = cells(page, "#bands .listed >> nth=0 >> tr")
    assert len(lines) == 10
    for band in (dict(zip(headings, line)) for line in lines):
        flagged = scores <= number(band["Points"].split()[-1])
        assert band["Rows flagged"] == f"{flagged.mean():.1%}"
        assert band["% bad among the flagged"] == f"{is_bad[flagged].mean():.1%}"
        assert band["Share of all bad caught"] == f"{flagged[is_bad].mean():.1%}"


def test_paper_has_the_lines_of_a_card_that_changed(visit, card_page, final, full):
    def printed(html):
        command = [require(shutil.which("pdftotext"), "pdftotext"), "-layout", "-", "-"]
        page = visit(html)
        return page, " ".join(subprocess.check_output(command, input=page.pdf()).decode().split())

    page, text = printed(card_page)
    changed = cells(page, "h3:text('The lines whose points changed') + div tbody tr")
    assert len(changed) > 5
    assert all(f"{before} {after} {when.split()[0]}" in text for before, after, when in changed)
    # The card runs on to a second page, and so do its headings.
    assert text.count("Rule Points When") == 2
    _, text = printed(rulegen.report(final, against=full, data=CREDIT, dialect="sqlite"))
    assert "The comparison in detail is left off this printout" in text


def test_a_boosted_model_says_which_columns_matter_and_which_way(visit, boosted, new):
    page = visit(rulegen.report(boosted, dialect="sqlite"))
    names, _, effects, _ = zip(*cells(page, "#importances tbody tr"))
    assert re.findall(r"(\w+) +([\d.]+%)", rulegen.show(boosted)) == [*zip(names, effects)]
    assert page.locator(".curve h4").all_text_contents() == [*names]
    assert "A higher score makes good more likely" in page.inner_text("#columns")
    path = page.locator(".curve", has_text="Seniority").locator("g path").get_attribute("d")
    first, *_, last = map(float, re.findall(r"V([\d.]+)", path))
    assert last < first
    jobs = [name for name, *_ in cells(page, ".curve:has-text('Job') tr")]
    assert jobs.index("fixed") < jobs.index("partime")

    enter(page, new.iloc[0])
    given = rulegen.predict(boosted, new[:1], output=["score", "contributions"]).iloc[0]
    start, *moves, score = cells(page, "#result .contributions tr")
    expected = [given.contribution_base, *(given[f"contribution_{x[0]}"] for x in moves[:8])]
    shown = [number(line[-1]) for line in (start, *moves[:8], score)]
    assert shown == pytest.approx([*expected, given.score], abs=0.006)


def forest(task):
    return RandomForestClassifier(8, max_depth=7, random_state=0)


@pytest.mark.parametrize(("library", "task"), [(lgb, 1), (xgb, 3), (cat, 2), (forest, 2)])
def test_the_pages_contributions_are_those_of_predict(visit, library, task):
    frame = table()
    frame = {cat: for_catboost(frame), forest: frame.select_dtypes("float")}.get(library, frame)
    categories = {"cat_features": ["home", "zone"]} if library is cat else {}
    fitted = library(task).fit(frame, labels(frame, task), **categories)
    model, rows = rulegen.from_sklearn(fitted, data=frame), frame[:40]
    # The page's own functions are hidden in its module.
    hook = """const { shap } = data.sum;
    emitted.explain = (row) => contributionsOf(shap, bandsOf(emitted.decide(row), shap));"""
    html = rulegen.report(model, dialect="sqlite")
    page = visit(html.replace("showCode(data.listings);", hook))
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    found = np.array(page.evaluate("(rows) => rows.map(emitted.explain)", records))
    names = page.evaluate("JSON.parse(data.textContent).sum.shap.columns")
    given = rulegen.predict(model, rows, output="contributions")
    for at, name in enumerate(names):
        assert found[:, at] == pytest.approx(given.filter(like=f"n_{name}").to_numpy(), abs=1e-9)


def test_a_calibrated_model_is_explained_by_the_mean_of_its_folds(visit, learnt):
    columns = learnt[["Seniority", "Age", "Amount"]]
    fitted = CalibratedClassifierCV(lgb(), cv=2).fit(columns, learnt.Status)
    model = rulegen.from_sklearn(fitted)
    page = visit(rulegen.report(model, dialect="sqlite"))
    enter(page, columns.iloc[0])
    given = rulegen.predict(model, columns[:1], output=["probability", "score", "contributions"])
    assert cells(page, "#result .figures tr")[0][1] == f"{given.probability[0]:.1%}"
    shown = {name: number(x) for name, _, x in cells(page, "#result .contributions tr")}
    parts = {"Mean score in training": "base", "Score of this row": "score"}
    expected = {x: given.filter(like=parts.get(x, x)).iloc[0].mean() for x in shown}
    assert len(shown) == 5 and shown == pytest.approx(expected, abs=0.006)


def test_shifted_rows_and_a_pruned_ensemble(visit, boosted, learnt, new):
    pruned = rulegen.prune(boosted, data=learnt, target="Status", max_tests=60)
    shifted = new.assign(Income=new.Income * 3)
    page = visit(rulegen.report(pruned, against=boosted, data=shifted, target="Status"))
    assert re.search("have drifted from training's in .*Income", page.inner_text("header"))
    known = rulegen.evaluate(pruned, shifted, target="Status").stability
    drift = {name: rest[:2] for name, *rest in cells(page, "#drift tbody tr")}
    assert {name: x[0] for name, x in drift.items()} == {x.name: f"{x.index:.3f}" for x in known}
    assert drift["Income"][1] == "large shift"
    assert page.locator("#pruning text", has_text="Rise in log loss").is_visible()
    segments = rulegen.diff(boosted, pruned, data=shifted).effect.shift.segments
    assert page.get_by_text("The segments where").is_visible()
    listed = cells(page, "h3:text('The segments where') + div tbody tr")
    assert [x[1:4] for x in listed] == [
        [f"{x.before:.1%}", f"{x.after:.1%}", f"{x.rows:,}"] for x in segments
    ]
    assert "The earlier rules: " in rulegen.report(boosted, against=pruned, dialect="sqlite")


def test_the_holes_and_their_lines_are_those_of_lint(visit, tmp_path):
    arms = "".join(f"WHEN {x} < 2 THEN '{x}'\nWHEN {x} > 2 THEN 'big {x}'\n" for x in "abc")
    page = visit(rulegen.report(from_sql(tmp_path, f"CASE\n{arms}END"), dialect="sqlite"))
    holes = [[f"line {x.line}", x.message] for x in rulegen.lint(tmp_path / "rules.sql").findings]
    assert len(holes) == 3 and cells(page, "#faults table >> nth=-1 >> tbody tr") == holes


def test_a_phone_has_figures_beside_their_labels_and_sorts(visit, tree_page, card_page):
    ends = "(parts) => parts.map((part) => part.getBoundingClientRect().right)"
    for html in (card_page, tree_page):
        page = visit(html)
        page.set_viewport_size(PHONE)
        page.click("#example")
        assert max(page.locator(".number, #result").evaluate_all(ends)) <= PHONE["width"]
    label = "(cell) => getComputedStyle(cell, '::before').content"
    assert "after overrides" in page.locator("#errors .listed td.number").first.evaluate(label)
    page.get_by_role("button", name="Rows").last.click()
    rows = [number(line[-4]) for line in cells(page, "#rule-table tbody tr")]
    assert rows == sorted(rows, reverse=True)
