"""A typed function's row and result. Its header records them, so that `verify` can call it."""

from collections.abc import Mapping
from typing import NamedTuple, cast

from rulegen.ir.expr import Type
from rulegen.targets.identifiers import variable_names
from rulegen.targets.language import Language


class Field(NamedTuple):
    """`kind` is one of `Typing.columns` in a row, and a type in a result."""

    column: str
    name: str
    kind: str
    is_optional: bool = False

    @property
    def type(self) -> Type:
        return cast(Type, self.kind)


class Signature(NamedTuple):
    """Each column's kind, and the type of the result or of each of its columns.

    A type ends with `?` if the value may be absent.
    """

    row: dict[str, str]
    returns: str | dict[str, str]

    @property
    def is_record(self) -> bool:
        return not isinstance(self.returns, str)

    def inputs(self, language: Language) -> list[Field]:
        return _fields(self.row, language)

    def results(self, language: Language) -> list[Field]:
        returns = self.returns
        return _fields({"": returns} if isinstance(returns, str) else returns, language)


def _fields(kinds: Mapping[str, str], language: Language) -> list[Field]:
    assert language.typing
    names = variable_names(kinds, language.typing.field, language.reserved, ascii_only=True)
    return [
        Field(column, names[column], kind.removesuffix("?"), kind.endswith("?"))
        for column, kind in kinds.items()
    ]
