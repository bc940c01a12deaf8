"""Read one column's cells as numbers, dates, booleans or text."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.errors import RulegenError
from rulegen.ir.schema import Feature, Kind
from rulegen.tables.dates import MOMENT, read_dates, with_century
from rulegen.tables.numbers import currency_of, read_numbers
from rulegen.tables.options import DateOrder, Decimal, ReadOptions, as_list
from rulegen.tables.text import Cells, among, cast_or_none, recoded, respelled, without

# These mean missing among numbers, dates and booleans. Among text they are categories.
MARKERS = (
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "null", "Null", "None", "none", r"\N", "?", "-", "--", "–", "—", "."),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
_SETTLED_BY = {
    "number": "--decimal . or --decimal ,",
    "date": "--dates day-first or --dates month-first",
}


def are_booleans(cells: Cells) -> bool:
    """Only the words true and false make a column boolean: yes and no are categories."""
    found = among(pc.utf8_lower(cells), ["true", "false"]).true_count
    return bool(0 < found == len(cells) - cells.null_count)


def _read_booleans(cells: Cells) -> Any:
    true, false = ["true", "t", "yes", "1", "1.0"], ["false", "f", "no", "0", "0.0"]
    lower = pc.utf8_lower(cells)
    return pc.if_else(among(lower, true + false), among(lower, true), None)


# Each gives null for a cell that is not spelt its way.
SPELLINGS: dict[str, Callable[[Cells], Any]] = {
    ".": partial(read_numbers, "."),
    ",": partial(read_numbers, ","),
    "day-first": partial(read_dates, "day-first"),
    "month-first": partial(read_dates, "month-first"),
    "truth": _read_booleans,
}


class CellReader:
    """Reads a column batch by batch, in the one spelling that fits all of it.

    `whole_column` goes through every batch. It is called only when one batch cannot tell 3 April
    from March 4. `markers` counts the cells such as `n/a` that were read as missing.
    """

    def __init__(
        self,
        name: str,
        options: ReadOptions,
        likely_decimal: Decimal | None = ".",
        whole_column: Callable[[], Iterable[Cells]] = tuple,
    ) -> None:
        self.name = name
        self.options = options
        self.markers = Counter[str]()
        self._missing = as_list(options.get("missing"))
        self._whole_column = whole_column
        self._currency: str | None = None
        decimal, order = options.get("decimal"), options.get("dates")
        self._decimal = decimal or likely_decimal
        likeliest_first = [",", "."] if likely_decimal == "," else [".", ","]
        self.spellings: dict[Kind, list[str]] = {
            "number": [decimal] if decimal else likeliest_first,
            "date": [order] if order else ["day-first", "month-first"],
            "boolean": ["truth"],
        }

    def trimmed(self, cells: Cells) -> Cells:
        return without(pc.utf8_trim_whitespace(cells), ["", *self._missing])

    def present(self, cells: Cells) -> Cells:
        """The cells that are not missing, without the currency sign that the first one has."""
        cells = without(self.trimmed(cells), MARKERS)
        if self._currency is None and (first := cells.drop_null()[:1].to_pylist()):
            self._currency = currency_of(*first)
        if self._currency:
            return pc.utf8_trim_whitespace(pc.replace_substring(cells, self._currency, ""))
        return cells

    def read(self, cells: Cells, feature: Feature) -> Any:
        values = self.plain_numbers(cells) if feature.kind == "number" else None
        if values is None:
            coded = cells.dictionary_encode()
            if feature.kind == "text":
                return recoded(coded, self._text(coded.dictionary, [*map(str, feature.seen)]))
            # Rules from scikit-learn test a boolean column as the numbers 0 and 1.
            flags = feature.kind == "number" and are_booleans(self.present(coded.dictionary))
            values = self.spelled(coded.dictionary, "boolean" if flags else feature.kind)
            values = (values.cast(pa.float64()) if flags else values).take(coded.indices)
        if feature.nan_is_largest:
            is_nan = among(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), ["nan"])
            return pc.if_else(is_nan, True if feature.kind == "boolean" else float("inf"), values)
        return values

    def plain_numbers(self, cells: Cells) -> Any:
        """The fast way to read numbers that a program wrote; None if these are not such."""
        if self._decimal != "." and pc.match_substring(cells, ".").true_count:
            return None
        if self._decimal and self._decimal not in self.spellings["number"]:
            return None
        numbers = None if self._missing else self._cast(cells)
        if numbers is None and self._cast(self.present(cells[:32])) is not None:
            numbers = self._cast(self.present(cells))
        if numbers is None:
            return None
        undecided = self._decimal and len(self.spellings["number"]) > 1
        if undecided and pc.match_substring(cells, self._decimal).true_count:
            del self.spellings["number"][1:]
        self.count_markers(cells, numbers)
        return numbers

    def _cast(self, cells: Cells) -> Any:
        text = pc.replace_substring(cells, ",", ".") if self._decimal == "," else cells
        return cast_or_none(text, pa.float64())

    def spelled(self, distinct: Cells, kind: Kind) -> Any:
        """The slow way, which reads any spelling."""
        present = self.present(distinct)
        values = cast_or_none(present, MOMENT) if kind == "date" else None
        if values is None:
            coded = present.dictionary_encode()
            values = self._settled(coded.dictionary, kind)
            if kind == "date":
                order = cast(DateOrder, self.spellings[kind][0])
                earliest = self.options.get("earliest_year")
                values = with_century(self.name, order, coded.dictionary, values, earliest)
            values = values.take(coded.indices)
        return values

    def count_markers(self, cells: Cells, values: Any) -> None:
        if values.null_count > cells.null_count:
            markers = self.trimmed(cells.filter(values.is_null())).drop_null()
            for entry in markers.value_counts().to_pylist():
                self.markers[entry["values"]] += entry["counts"]

    def _settled(self, distinct: Cells, kind: Kind) -> Any:
        first, *others = self._narrow(distinct, kind)
        if not others or first.equals(others[0]):
            return first
        if kind == "number" and self._decimal:
            del self.spellings[kind][1:]
            return first
        for cells in self._whole_column():
            if len(self._narrow(self.present(cells).unique().drop_null(), kind)) == 1:
                return SPELLINGS[self.spellings[kind][0]](distinct)
        example = distinct.filter(pc.not_equal(first, others[0]))[0].as_py()
        raise RulegenError(
            f"In column {self.name!r}, {example!r} can be read in two ways, and no other cell "
            f"tells which. Give {_SETTLED_BY[kind]}"
        )

    def _narrow(self, distinct: Cells, kind: Kind) -> list[Any]:
        """Keep the spellings that fit all these cells, and give their readings."""
        readings = {spelling: SPELLINGS[spelling](distinct) for spelling in self.spellings[kind]}
        self.spellings[kind] = [key for key, values in readings.items() if not values.null_count]
        if self.spellings[kind]:
            return [readings[spelling] for spelling in self.spellings[kind]]
        nearest = min(readings.values(), key=lambda values: values.null_count)
        stray = distinct.filter(nearest.is_null())[0].as_py()[:80]
        raise RulegenError(
            f"Column {self.name!r} must hold {kind}s, all spelt one way, but has {stray!r}. "
            f"Correct it, or give --missing {stray!r} if it means missing."
        )

    def _text(self, cells: Cells, known: list[str]) -> Cells:
        text = self.trimmed(cells)
        if self.options.get("case") == "merge":
            text = respelled(text, pa.array(known, text.type))
        # Outer spaces are noise, unless the rules know a category that has them.
        if padded := [category for category in known if category != category.strip()]:
            text = pc.if_else(among(cells, padded), cells, text)
        return text
