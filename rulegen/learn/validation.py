"""Which rows judge a model: a table of their own, a held-out share, or each fold in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rulegen.data.labels import LabelledRows, RowColumns, read_labelled
from rulegen.errors import RulegenError, option
from rulegen.ir.model import Model
from rulegen.learn.folds import Fold, FoldRows, fold_rows, folds_of, holdout_of
from rulegen.learn.kernels.layout import Floats
from rulegen.options import ReadOptions, TrainOptions, given_in

VALIDATION = "the validation rows"
FOLDS_TO_SCORE = 5
_LARGE_CELLS = 500_000


class TableSize(NamedTuple):
    """`units` counts what folds are drawn from: ids, or the rows that the table stands for.

    times: the values of the `--time` column, or evenly spaced quantiles of them.
    drawn: the folds, if the caller drew them.
    """

    rows: int
    columns: int
    units: int
    times: Floats | None = None
    drawn: Sequence[FoldRows] = ()

    @property
    def is_large(self) -> bool:
        return self.rows * self.columns > _LARGE_CELLS

    @property
    def is_quick_to_score(self) -> bool:
        """Whether to cross-validate for a summary's sake, where no size needed choosing."""
        return not self.is_large and self.units >= 2 * FOLDS_TO_SCORE


def size_of(rows: LabelledRows, columns: int, drawn: Sequence[FoldRows] = ()) -> TableSize:
    units = len(rows.labels) if rows.counts is None else int(rows.counts.sum())
    if rows.groups is not None:
        units = int(rows.groups.max()) + 1
    return TableSize(len(rows.labels), columns, units, rows.times, drawn)


class Scheme(NamedTuple):
    """How a learner holds rows out if no option says: a `share`, or else `rounds` of `folds`.

    Only the first `used` folds are learnt, if that is given.
    """

    folds: int = FOLDS_TO_SCORE
    rounds: int = 1
    used: int | None = None
    share: float | None = None


ONE_SHARE = Scheme(share=0.25)


@dataclass(frozen=True, eq=False)
class Validation:
    """`name` says in a score where it came from.

    table: reads rows from outside the training table, with the columns that a model tests.
    a_round: how many folds make a round of cross-validation; 0 for one set of held-out rows.
    """

    name: str
    folds: Sequence[Fold] = ()
    table: Callable[[Model], LabelledRows] | None = None
    a_round: int = 0

    @property
    def share(self) -> Fold | None:
        return self.folds[0] if self.folds and not self.a_round else None


def validation_for(options: TrainOptions, size: TableSize, scheme: Scheme) -> Validation | None:
    """What the options ask for, or else the scheme. None for a table too small to have folds."""
    if options["validation"] is not None:
        return Validation(VALIDATION, table=_reader(options))
    if options["holdout"] or (scheme.share and options["folds"] is None):
        fold = holdout_of(options["holdout"] or scheme.share or 0, options["seed"], size.times)
        return Validation(fold.held_rows, [fold])
    if size.drawn:
        folds = [Fold(1, len(size.drawn), at, rows=rows) for at, rows in enumerate(size.drawn)]
    else:
        scheme = Scheme(asked) if (asked := fold_count(options)) else scheme
        if (count := min(scheme.folds, size.units)) < 2:
            if options["id"] is None:
                return None
            raise RulegenError(
                f"Every row has the same id, so none can be held out. Leave out {option('id')}."
            )
        folds = folds_of(count, options["seed"], scheme.rounds, size.times)[: scheme.used]
    count = folds[0].of
    name = f"{count}-fold {'forward validation' if folds[0].period else 'cross-validation'}"
    if len(folds) > count:
        name = f"{len(folds) // count} rounds of {name}"
    elif len(folds) < count:
        name = f"{len(folds)} folds of {name}"
    return Validation(name, folds, a_round=count)


def one_share(
    options: TrainOptions, rows: LabelledRows, scheme: Scheme = ONE_SHARE
) -> tuple[FoldRows, str] | None:
    """The rows of `--holdout` or else of the scheme, and their name. None if they are too few."""
    validation = validation_for(options | {"folds": None}, size_of(rows, 0), scheme)
    assert validation
    [fold] = fold_rows(validation.folds, rows)
    return (fold, validation.name) if len(fold.learn) and len(fold.held) else None


def _reader(options: TrainOptions) -> Callable[[Model], LabelledRows]:
    """The table is read once, since it may be a pipe. Later models may test no other columns."""
    found: list[LabelledRows] = []

    def read(model: Model) -> LabelledRows:
        if not found:
            table, counts = options["validation"], RowColumns(counted_by=options["count"])
            weight, reading = options["weight"], given_in(ReadOptions, options)
            found.append(read_labelled(model, table, weight=weight, row_columns=counts, **reading))
        return found[0]

    return read


def holds_out(options: TrainOptions) -> bool:
    return options["holdout"] is not None or options["validation"] is not None


def fold_count(options: TrainOptions) -> int | None:
    """None unless `folds` was given as a number."""
    return int(folds) if isinstance(folds := options["folds"], int | float | np.number) else None


def given_folds(options: TrainOptions, rows: LabelledRows) -> Sequence[FoldRows]:
    """The splits, if `folds` is a scikit-learn splitter or a list of pairs of row positions."""
    folds: Any = options["folds"]
    if folds is None or fold_count(options):
        return []
    groups = () if rows.groups is None else (rows.groups,)
    try:
        splits = folds.split(rows.frame, rows.labels, *groups) if hasattr(folds, "split") else folds
        every = np.arange(len(rows.labels), dtype=np.uint32)
        found = [FoldRows(np.unique(every[a]), np.unique(every[b])) for a, b in splits]
    except (TypeError, ValueError, IndexError) as error:
        raise RulegenError(
            f"{option('folds')} cannot split the rows that have a label: "
            f"{str(error).rstrip('.')}. Give a number, a splitter, or a list of pairs of row "
            "positions."
        ) from error
    if len(found) < 2 or not all(len(fold.learn) and len(fold.held) for fold in found):
        raise RulegenError(
            f"{option('folds')} needs two or more splits, each with rows on both sides."
        )
    return found
