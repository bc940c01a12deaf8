import html
import json
import math
import re

import rulegen
from rulegen.ir.builder import leaf
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Stats, Tree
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


def scorecard():
    """Two tables of two lines, counted on ten rows."""

    def table(name, cut, *lines):
        leaves = [Node(scores=(points,), stats=Stats(a + b, (a, b))) for points, a, b in lines]
        return Tree((Node((In(name, compare(">", cut)),)), *leaves))

    return Model(
        (Feature("x", "number"), Feature("z", "number")),
        (table("x", 1, (30.0, 1, 3), (0.0, 5, 1)), table("z", 0, (12.0, 2, 3), (-5.0, 4, 1))),
        "classification",
        ("a", "b"),
        "y",
        base_score=(480.0,),
        score_offset=500.0,
        score_scale=math.log(2) / 20,
        link="logistic",
    )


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
