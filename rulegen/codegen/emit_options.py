"""The choices that shape emitted code."""

from collections.abc import Mapping
from typing import Literal, get_args

from msgspec import Struct

from rulegen.errors import RulegenError, unknown
from rulegen.ir.model import Model
from rulegen.ir.outputs import Output, check_output
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer

Form = Literal["expression", "select", "view", "dbt", "where"]
Module = Literal["esm", "commonjs"]
FORMS: tuple[Form, ...] = get_args(Form)
MODULES: tuple[Module, ...] = get_args(Module)


class EmitOptions(Struct, frozen=True):
    """The keywords of `rulegen.emit`, which describes them. A target ignores those of others."""

    dialect: str | None = None
    output: Output = "label"
    name: str = "decide"
    optimize: bool = True
    flat: bool = False
    rename: Mapping[str, str] = {}
    form: Form = "expression"
    label: Answer | None = None
    from_table: str | None = None
    table_alias: str | None = None
    module: Module = "esm"
    templates: str | None = None

    def column(self, name: str) -> str:
        """What a column of the model is called where the code runs."""
        return self.rename.get(name, name)

    def recorded(self, *keys: str) -> dict[str, object]:
        """Those of the named choices that differ from the default, for a file's header."""
        chosen = {key: getattr(self, key) for key in keys}
        return {key: value for key, value in chosen.items() if value != getattr(EmitOptions(), key)}

    def check(self, model: Model) -> None:
        """Refuse choices that do not suit the tree or each other."""
        check_output(model, self.output)
        for what, choice, known in (("form", self.form, FORMS), ("module", self.module, MODULES)):
            if choice not in known:
                raise unknown(what, choice, known)
        if (self.form == "where") != (self.label is not None):
            raise RulegenError("--form where and --label go together: give both or neither.")
        if self.form == "where" and self.output != "label":
            raise RulegenError("--form where selects rows by label. Leave out --output.")
        if self.form in ("select", "view") and not self.from_table:
            raise RulegenError(f"--form {self.form} needs a table to read. Add --from-table NAME.")
        columns = dict.fromkeys(column for f in model.features for column in columns_of(f))
        for name in self.rename:
            if name not in columns:
                raise unknown("column", name, columns)
        owners: dict[str, str] = {}
        for name in (column for f in model.used_features for column in columns_of(f)):
            if (owner := owners.setdefault(self.column(name), name)) != name:
                raise RulegenError(
                    f"--rename gives {owner!r} and {name!r} the same name. Give each its own."
                )


def columns_of(feature: Feature) -> tuple[str, ...]:
    return feature.opaque.columns if feature.opaque else (feature.name,)
