"""The shortcuts in reading SQL give what sqlglot itself gives."""

import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlglot.errors import TokenError

from rulegen.frontends.sql.parser import SqlParser
from rulegen.frontends.sql.tokenizing import LEAD, Tokenizer, Unparsed
from rulegen.syntax.dialects import READ_DIALECTS

PARTS = [
    *[
        "group",
        "by",
        "order",
        "double",
        "precision",
        "select",
        "end",
        "replace",
        "r",
        "e",
        "N",
        "x",
        "é",
        "1",
        "1.5e-3",
        "0x1f",
        "2d",
    ],
    *[
        "'",
        "''",
        "'''",
        '"',
        "`",
        "[",
        "]",
        "\\",
        "$",
        "$$",
        "@",
        "&",
        "{",
        "}",
        "--",
        "#",
        "//",
        "/*",
        "*/",
        "/*+",
        "/",
        "-",
        ".",
        ",",
        ";",
        "(",
        ")",
        "<=",
        "::",
        "U&",
    ],
    *("'a b'", '"a b"', "'it''s'", "-- it's\n", "/* it's */", *[" ", "\n", "\r\n", "\t"] * 6),
]


@pytest.mark.parametrize("dialect", READ_DIALECTS)
def test_tokens(dialect):
    tokenizer = Tokenizer(SqlParser(dialect).grammar)

    @settings(max_examples=2 * settings().max_examples)
    @given(st.lists(st.sampled_from(PARTS), max_size=14).map("".join))
    def check(text):
        found = []
        for tokens in (tokenizer.whole, tokenizer.tokens):
            try:
                found.append([(x.token_type, x.text, x.start, x.end) for x in tokens(LEAD + text)])
            except (TokenError, Unparsed):
                found.append(None)
        assert found[0] == found[1]

    check()


def test_lines():
    text = "a\r\n'b\nc' d /* e\n*/ f\n\ngroup\nby -- g\nh"
    lines = {x.text: x.line for x in SqlParser(None).tokens(text).all}
    assert [lines[word] for word in "adfh"] == [1, 3, 4, 8]


@pytest.mark.parametrize(
    "text", ['"a b" <= 1.5e0', '"x" > 2', "o.X < 1", "o.x BETWEEN 1 AND 2.5", "1.5", "'a'"]
)
def test_simple_expressions(text):
    assert SqlParser("duckdb").read(text, 1)[1] == sqlglot.condition(text, "duckdb")
