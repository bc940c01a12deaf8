"""Where in the gap between two neighbouring values a split's cut goes."""

import numpy as np

from rulegen.training.kernels.layout import Floats

# How far from the middle, as a share of the gap, a threshold may stray to be shorter.
_SLACK = 0.025
_DATE_UNITS = (86_400, 3_600, 60, 1)
# Powers of ten are exact up to here, so dividing by one gives the nearest float to a decimal.
_MOST_DIGITS = 22


def number_cuts(low: Floats, high: Floats) -> Floats:
    """Cuts just above a short decimal from the middle of each gap: `x <= 2.45`."""
    with np.errstate(all="ignore"):
        middle, gap = low / 2 + high / 2, high - low
        threshold = np.where((low <= middle) & (middle < high), middle, low)
        coarsest = np.nan_to_num(-np.floor(np.log10(gap))) - 1
        for extra in (4, 3, 2, 1, 0):
            digits = coarsest + extra
            scale = 10.0 ** np.minimum(np.abs(digits), _MOST_DIGITS)
            short = np.where(
                digits >= 0, np.round(middle * scale) / scale, np.round(middle / scale) * scale
            )
            fits = (np.abs(short - middle) <= _SLACK * gap) & (low <= short) & (short < high)
            threshold = np.where(fits, short, threshold)
        cuts = np.nextafter(threshold, np.inf) + 0.0
    return np.where(low == -np.inf, np.where(high == np.inf, 0.0, high + 0.0), cuts)


def date_cuts(low: Floats, high: Floats) -> Floats:
    """The midnight nearest the middle of each gap; failing that an hour, a minute or a second."""
    cuts = high
    for unit in reversed(_DATE_UNITS):
        round_cut = np.floor((low / 2 + high / 2) / unit + 0.5) * unit
        cuts = np.where((low < round_cut) & (round_cut <= high), round_cut, cuts)
    return cuts


def data_cuts(low: Floats, high: Floats, ascending: Floats) -> Floats:
    """C4.5's cuts: just above the table's greatest value that does not pass the middle."""
    with np.errstate(all="ignore"):
        middle = low / 2 + high / 2
        # A value on the middle counts, though rounding may have put the middle just under it.
        value = ascending[np.searchsorted(ascending, middle + 1e-9 * (high - low), "right") - 1]
        value = np.where((low <= value) & (value < high), value, low)
        return np.where(
            np.isfinite(value), np.nextafter(value, np.inf) + 0.0, number_cuts(low, high)
        )
