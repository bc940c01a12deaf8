import shutil

import pytest
from playwright.sync_api import sync_playwright

import rulegen
from tests.servers import require
from tests.strategies import SAMPLES

# Without these, Chromium itself goes to the network.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    program = require(shutil.which("chromium"), "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Open HTML from a file. The test fails on any other request, script error or dialog."""
    context, file, faults = browser.new_context(), tmp_path / "page.html", []
    page = context.new_page()

    def guard(route):
        route.continue_() if route.request.url == file.as_uri() else route.abort()

    context.route("**/*", guard)
    page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))

    def open_html(html):
        file.write_bytes(html.encode())
        page.goto(file.as_uri())
        return page

    yield open_html
    context.close()
    assert faults == []


@pytest.fixture(scope="session")
def full():
    return rulegen.train(SAMPLES / "credit.csv", target="Status", prune="none", max_depth=6)


@pytest.fixture(scope="session")
def final(small):
    return rulegen.override(small, SAMPLES / "policy.toml")


@pytest.fixture(scope="session")
def small(full):
    return rulegen.prune(full, max_leaves=10)
