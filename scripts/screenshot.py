"""Make docs/report.png from the README's report. In the clone: python -m scripts.screenshot"""

import shutil

from playwright.sync_api import sync_playwright

import rulegen
from tests.reporting.conftest import QUIET

DATA = "samples/credit.csv"
APPLICANT = {"Seniority": "2", "Age": "34", "Income": "120", "Amount": "1,250"}

full = rulegen.train(DATA, target="Status", prune="none")
final = rulegen.override(rulegen.prune(full, max_leaves=10, data=DATA), "samples/policy.toml")

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
    page = browser.new_page(viewport={"width": 1280, "height": 1150})
    page.set_content(rulegen.report(final, against=full, data=DATA))
    page.click("#example")
    for name, text in APPLICANT.items():
        page.get_by_label(name, exact=True).fill(text)
    page.screenshot(path="docs/report.png")
