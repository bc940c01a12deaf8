"""What a language of statements says about itself, for `statement_printer.py`.

In every language a missing number is NaN, which fails every comparison. A date is ISO text, which
sorts as time does, or in a typed language seconds since 1970.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rulegen.ir.expr import Type
from rulegen.ir.tree import Answer


class Maybe(NamedTuple):
    """The type of a value that may be absent, the pattern that makes one, and the absent one."""

    type: str
    some: str
    none: str


class Typing(NamedTuple):
    """What a language adds if its rows and results are records, and its variables have types.

    field: joins the words of a field's name.
    columns: the type of a row's field, by kind. A "ranked" number is one whose NaN is not missing.
    is_null: the test that a ranked field is missing.
    optional: by type, a value that may be absent. `no_answer` is for one that is returned alone.
    wide_integer: the type of whole numbers if a label needs over 32 bits, and its literal.
    state: a variable that several functions share, by way of a record called `state`.
    most_terms: the values or comparisons that one statement may hold.
    """

    field: Callable[[list[str]], str]
    columns: Mapping[str, str]
    is_null: str
    optional: Callable[[Type, str], Maybe]
    no_answer: Callable[[Type, str], Maybe]
    wide_integer: tuple[str, str]
    state: str
    most_terms: int | None = None


class Language(NamedTuple):
    """Strings are patterns for `str.format`. A mapping by kind or by reader has "" for the rest.

    Where a file's names are not its own, `$` stands for the function's name: see `named`.

    reserved: names that no variable may have. `helpers` are taken too, once anything is computed.
    variable: joins the words of a name.
    types: what each type is called.
    cell: a column of the row, from its name as a literal or its field. `readers` check its type,
        and have the fields `cell` and `key`. `reads` set a `variable`, from the `read` of the
        `cell` or its own `reread`.
    is_missing: by kind, the test that a value is missing, and that it is not.
    equals: by kind, the test that two values are equal, and that they are not.
    most_equalities: a longer list of values is a set. `member` has, by kind, the tests that it
        holds a `name` and that it does not, with the `members` themselves, or the `constant` that
        holds them and their `count`.
    constant: names a list, from its `number` and the `name` or `NAME` of a variable.
    chains_comparisons: a range can be written `1 < x < 2`.
    calls: the functions that are not written `a + b` or `f(a, b)`. See also `arithmetic.py`.
    tight_arithmetic: operators are spaced as gofmt spaces them.
    unless_null: a computed number that is missing, and not NaN, if any of its cells is.
    mapping, entry, key: a result of several values.
    opens, closes: around a block. With `bare_statements`, one of a single statement needs neither.
    longest_function: in statements, for engines that do not compile long ones well.
    delegate: the call of a further function, from the `name`, its `number`, the `group` of 25 that
        it is in, and the `arguments`.
    strike, set_bin: those statements, if the language gains from tables. `bins` finds, by kind, the
        bin of a `name`, from the `first` and the `count` edges in a `constant`.
    word_bits, merges_masks: see `Tables`.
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
    member: Mapping[str, tuple[str, str]]
    chains_comparisons: bool
    calls: Mapping[str, str]
    unless_null: str
    mapping: str
    entry: str
    key: Callable[[Answer], str]

    indent: str
    comment: Callable[[str], str]
    end: str
    let: str
    let_optional: str
    if_: str
    else_if: str
    opens: str
    closes: str = ""
    empty: str = ""
    bare_statements: bool = False
    tight_arithmetic: bool = False
    constant: str = "{NAME}_{number}"
    longest_function: int | None = None
    delegate: str = "{name}_{number}({arguments})"
    strike: str = ""
    set_bin: str = ""
    bins: Mapping[str, str] = {}
    word_bits: int = 32
    merges_masks: bool = True
    typing: Typing | None = None
    prefix: str = ""

    def named(self, name: str) -> "Language":
        """With the name in place of each `$`, so that two files can be in one program."""

        def filled(part: Any) -> Any:
            if isinstance(part, str):
                return part.replace("$", name)
            if isinstance(part, Mapping):
                return {key: filled(value) for key, value in part.items()}
            if isinstance(part, Language | Typing):
                return type(part)(*map(filled, part))
            return type(part)(map(filled, part)) if isinstance(part, tuple | frozenset) else part

        language: Language = filled(self)
        return language


def camel_case(words: list[str]) -> str:
    return words[0] + "".join(word.capitalize() for word in words[1:])
