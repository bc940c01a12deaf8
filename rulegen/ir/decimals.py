"""Value sets of a column that is assumed to have a fixed number of decimal places."""

import math

from rulegen.ir.values import NumberSet, after, before, from_spans


def round_down(number: float, places: int) -> float:
    """The greatest float, no greater than this one, that a decimal of so many places reads as."""
    if math.isinf(number):
        return number
    scale: int = 10**places
    numerator, denominator = number.as_integer_ratio()
    steps = numerator * scale // denominator
    # The float 0.3 lies just under three tenths, and is still that decimal.
    return (steps + 1) / scale if (steps + 1) / scale <= number else steps / scale


def round_up(number: float, places: int) -> float:
    return -round_down(-number, places) + 0.0


def tighten(values: NumberSet, places: int) -> NumberSet:
    """The set with each run shrunk to its first and last decimal; runs without one go."""
    spans = (
        (round_up(start, places), None if stop is None else after(round_down(before(stop), places)))
        for start, stop in values.spans()
    )
    return from_spans(spans, values.missing)
