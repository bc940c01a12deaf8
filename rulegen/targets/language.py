"""What a language of statements says about itself, for `statements.py` to print a program in it.

In every language a missing number is NaN, which fails every comparison, and a date is ISO text,
which sorts as time does.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from rulegen.ir.expr import Type
from rulegen.ir.tree import Answer


class Language(NamedTuple):
    """Strings are patterns for `str.format`. A mapping by kind or by reader has "" for the rest.

    reserved: names that no variable may have. `helpers` are taken too, once anything is computed.
    variable: joins the words of a name.
    types: what each type is called.
    cell: a column of the row, from its name as a literal. `readers` check its type, and have the
        fields `cell` and `key`. `reads` set a `variable`, from the `read` of the `cell` or its own
        `reread`.
    is_missing: by kind, the test that a value is missing, and that it is not.
    equals: by kind, the test that two values are equal, and that they are not.
    most_equalities: a longer list of values is a set. `member` has the tests that it holds a `name`
        and that it does not, with the `members` themselves or the `constant` that holds them.
    chains_comparisons: a range can be written `1 < x < 2`.
    calls: the functions that are not written `a + b` or `f(a, b)`.
    unless_null: a computed number that is missing, and not NaN, if any of its cells is.
    mapping, entry, key: a result of several values.
    opens, closes: around a block. With `bare_statements`, one of a single statement needs neither.
    longest_function: in statements, for engines that do not compile long ones well.
    """

    title: str
    reserved: frozenset[str]
    helpers: frozenset[str]
    variable: Callable[[list[str]], str]
    types: Mapping[Type | None, str]
    literal: Callable[[Answer | None], str]

    cell: Callable[[str], str]
    readers: Mapping[str, str]
    reads: Mapping[str, tuple[str, ...]]

    and_: str
    or_: str
    negated: str
    is_missing: Mapping[str, tuple[str, str]]
    equals: Mapping[str, tuple[str, str]]
    most_equalities: int
    member: tuple[str, str]
    chains_comparisons: bool
    calls: Mapping[str, str]
    unless_null: str
    mapping: str
    entry: str
    key: Callable[[Answer], str]

    indent: str
    comment: str
    end: str
    let: str
    let_optional: str
    if_: str
    else_if: str
    opens: str
    closes: str = ""
    empty: str = ""
    bare_statements: bool = False
    longest_function: int | None = None
