import html
import json
import re

import rulegen
from rulegen.ir.builder import leaf
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.tree import Stats
from rulegen.ir.values import compare
from tests.building import halved
from tests.strategies import FEATURES, LABELS, SAMPLES

CREDIT = SAMPLES / "credit.csv"

PARCELS = """CASE
  WHEN zone = 'home' AND kilos <= 2 THEN 'post'
  WHEN zone = 'home' AND kilos < 1 THEN 'pigeon'
  WHEN zone = 'home' AND kilos > 3 THEN 'van'
  WHEN zone <> 'home' THEN 'ship'
END"""


def from_sql(folder, text):
    (folder / "rules.sql").write_text(text)
    return rulegen.load(folder / "rules.sql")


def balanced(leaves):
    """Leaf n takes x from n - 1 to n, and answers unlike the three leaves beside it."""

    def pure(n):
        return leaf(
            LABELS[n % 3], stats=Stats(n + 1, tuple((n + 1.0) * (n % 3 == c) for c in range(3)))
        )

    nodes = halved(map(pure, range(leaves)), lambda n: In("x", compare("<=", n)))
    return Model.of(FEATURES[:1], nodes, "classification", LABELS)


def data_of(page):
    """What the page's scripts are given."""
    return json.loads(re.search('<script type="application/json" id="data">(.*)</script>', page)[1])


def text_of(page, opening, closing="</section>"):
    """The words from one piece of markup to another, with single spaces between them."""
    markup = page[page.index(opening) :].partition(closing)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def section(page, name):
    return text_of(page, f'<section id="{name}"')


def header(page):
    return text_of(page, "<header>", "<noscript>")
