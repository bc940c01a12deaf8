"""Values that Python rules work out from their columns, such as `w / h**2` or `tier.lower()`."""

from rulegen.ir.expr import Call, ColumnRef, Sql, terms_in
from rulegen.ir.schema import Feature
from rulegen.syntax.formulas import formula_text
from rulegen.syntax.wording import column_name, literal


def derived(call: Call) -> Sql:
    """Its text reads as SQL does, and is its feature's name."""
    columns = sorted({term.name for term in terms_in(call) if isinstance(term, ColumnRef)})
    patterns = {"ieee_divide": "{} / {}", "is_null": "{} IS NULL"}
    text = formula_text(call, lambda name, _: column_name(Feature(name, "text")), literal, patterns)
    return Sql(text, "python", tuple(columns), call, portable=True)
