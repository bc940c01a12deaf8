"""Charts as data, with round ticks. A template draws them as SVG."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

_ABOUT_TICKS = 6


class Axis(NamedTuple):
    """It runs from the first tick to the last."""

    label: str
    ticks: dict[float, str]
    logarithmic: bool = False

    def place(self, value: float) -> float:
        """From 0 to 1."""
        low, *_, high = self.ticks
        if self.logarithmic:
            low, high, value = map(math.log, (low, high, value))
        return (value - low) / (high - low)


class Point(NamedTuple):
    x: float
    y: float
    tip: str = ""


class Series(NamedTuple):
    """Bars stand between the `x` of each point and that of the next."""

    name: str
    shape: Literal["line", "dots", "bars"]
    points: Sequence[Point]


class Chart(NamedTuple):
    """`mark` is an `x` to draw a line at, with its label."""

    caption: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    mark: tuple[float, str] | None = None


def linear_axis(label: str, values: Iterable[float], unit: Literal["", "%", "whole"] = "") -> Axis:
    numbers = list(values)
    low, high = min(numbers), max(numbers)
    # Values that differ only by rounding are one value.
    spread = high - low if high - low > 1e-9 * abs(high) else abs(high) / 10 or 1
    rough = max(spread / _ABOUT_TICKS, unit == "whole")
    power = math.floor(math.log10(rough))
    step = next(size for size in (each * 10.0**power for each in (1, 2, 5, 10)) if size >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    places = -math.floor(math.log10(step) + 1e-9)
    ticks = [number * step for number in range(first, last + 1)]
    if unit == "%":
        return Axis(label, {tick: f"{tick:.{max(places - 2, 0)}%}" for tick in ticks})
    form = f",.{max(places, 0)}f" if -7 < places < 7 else ".4g"
    return Axis(label, {tick: format(tick, form) for tick in ticks})


def count_axis(label: str, most: int) -> Axis:
    """From 1, in powers of ten unless the counts are few."""
    if most <= 30:
        return linear_axis(label, (1, most), "whole")
    powers = [10**power for power in range(len(str(most - 1)))]
    last = next(powers[-1] * factor for factor in (3, 10) if powers[-1] * factor >= most)
    return Axis(label, {tick: f"{tick:,}" for tick in [*powers, last]}, logarithmic=True)
