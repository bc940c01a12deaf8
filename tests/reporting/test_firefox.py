"""The report as a reviewer uses it, in Firefox. Playwright cannot drive a stock build."""

import base64
import re
import shutil
import subprocess
from importlib.util import find_spec

import pytest

import rulegen
from tests.reporting.support import CREDIT, scorecard
from tests.servers import require

ENTER, TAB = "\ue007", "\ue004"


class Firefox:
    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder

    def open(self, html, width=1280):
        """A narrower page goes in a frame, since a window cannot be as narrow as a phone."""
        page = self.folder / f"{len([*self.folder.glob('*.html')])}.html"
        page.write_bytes(html.encode())
        self.driver.set_window_rect(width=1280, height=900)
        if width == 1280:
            self.driver.navigate(page.as_uri())
            return
        frame = page.with_suffix(".frame.html")
        frame.write_text(f'<iframe src="{page.name}" width="{width}" height="700"></iframe>')
        self.driver.navigate(frame.as_uri())
        self.driver.switch_to_frame(self.find("iframe"))

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def value(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", arguments)

    def texts(self, selector):
        return [each.text for each in self.driver.find_elements("css selector", selector)]

    def fill(self, name, text):
        box = self.driver.find_element("xpath", f"//label[span='{name}']/input")
        box.clear()
        box.send_keys(text)

    def press(self, key):
        self.driver.actions.sequence("key", "keyboard").send_keys(key).perform()

    def in_view(self, selector):
        box = self.value("arguments[0].getBoundingClientRect().toJSON()", self.find(selector))
        return box["top"] >= 0 and box["bottom"] <= self.value("innerHeight") + 1


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = require(shutil.which("firefox-esr") or shutil.which("firefox"), "firefox")
    require(find_spec("marionette_driver"), "marionette_driver")
    from marionette_driver.marionette import Marionette

    folder = tmp_path_factory.mktemp("firefox")
    driver = Marionette(bin=program, port=0, headless=True, gecko_log=str(folder / "gecko.log"))
    try:
        driver.start_session()
        driver.timeout.implicit = 10
        yield Firefox(driver, folder)
    finally:
        driver.cleanup()


@pytest.fixture(scope="module")
def review(final, full):
    return rulegen.report(final, against=full, data=CREDIT)


def test_an_override_that_fires_is_lit_and_a_wrong_box_is_marked(firefox, review, final):
    firefox.open(review)
    assert len(firefox.texts("#rule-table tbody tr")) == final.n_rules
    assert firefox.in_view(".notices") and firefox.in_view("#rule-table tbody tr")
    for name, text in {"Seniority": "3", "Amount": "1500", "Income": "200", "Age": "19"}.items():
        firefox.fill(name, text)
    assert firefox.find("#result .badge").text == "bad"
    assert "No large loans" in firefox.find("tr.lit").text
    assert firefox.in_view("tr.lit") and firefox.in_view("#result")
    firefox.fill("Age", "nineteen")
    assert firefox.find("[aria-invalid=true]").get_property("value") == "nineteen"


def test_the_keyboard_reaches_the_form_follows_an_id_and_comes_back(firefox, review):
    firefox.open(review)
    firefox.press(TAB * (len(firefox.texts("nav a, header a, #try button")) + 1))
    assert firefox.in_view("#row :focus")
    link = firefox.find("#change-1")
    rule = link.text
    link.send_keys(ENTER)
    assert firefox.in_view(f"#{rule}:focus")
    firefox.press(ENTER)
    assert firefox.in_view(".line.found:focus")
    for selector in (f"#{rule}", "#change-1"):
        firefox.driver.go_back()
        assert firefox.in_view(f"{selector}:focus")


def test_paper_has_every_rule_first_on_few_pages_under_repeated_headings(firefox, review, final):
    to_text = [require(shutil.which("pdftotext"), "pdftotext"), "-layout", "-", "-"]

    def pages(html):
        firefox.open(html)
        a4 = {"page": {"width": 21, "height": 29.7}}
        pdf = base64.b64decode(firefox.driver._send_message("WebDriver:Print", a4, key="value"))
        return subprocess.check_output(to_text, input=pdf).decode().split("\f")[:-1]

    def ids(text):
        return {*re.findall(r"\br[0-9a-f]{8}\b", text)}

    printed = pages(review)
    assert len(printed) <= 4 and ids(printed[0]) == ids(rulegen.show(final))
    large = rulegen.train(CREDIT, target="Status", prune="none", max_leaves=320)
    printed = pages(rulegen.report(large, dialect="sqlite"))
    assert len(printed) < 30 and ids("".join(printed)) == ids(rulegen.show(large))
    assert all(re.search("Rule +Answer +When", page) for page in printed if ids(page))


def test_a_phone_has_room_for_every_condition(firefox, review):
    firefox.open(review, width=390)
    assert (
        firefox.value("document.documentElement.scrollWidth") <= firefox.value("innerWidth") == 390
    )
    assert firefox.find("#rule-table .when").rect["width"] > 300


def test_a_card_adds_up_its_lit_lines(firefox):
    firefox.open(rulegen.report(scorecard()))
    firefox.fill("x", "1")
    firefox.fill("z", "1")
    assert firefox.texts("tr.lit .badge") == ["0", "+12"]
    assert firefox.texts("#result .figures td") == ["43.1%", "492 points", "9 points below"]
