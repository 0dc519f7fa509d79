"""Numbers placed for a plot, in a square of `UNITS` whose origin is at the top left."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from headwater.model.partitions import Partitions
from headwater.service.quality import ResultView
from headwater.service.views.assets import LagPoint

UNITS = 1000
MOST_POINTS = 100


class LagPlot(NamedTuple):
    line: str
    top_seconds: float
    peak_seconds: float
    points: list[LagPoint]


class Dot(NamedTuple):
    x: float
    y: float
    number: int | float
    result: ResultView


class CheckPlot(NamedTuple):
    """One number of a check's `extra`, with a dot for each result."""

    check: str
    name: str
    dots: list[Dot]
    low: int | float
    high: int | float
    by_period: bool  # else the dots stand in the order in which the check ran
    joined: bool  # a line between the results of different keys would mean nothing
    blank: int  # results without this number. A NaN is stored as null
    earlier: int  # results before those that are drawn


def lag_plot(points: list[LagPoint], target_seconds: float | None) -> LagPlot | None:
    if len(points) < 2 or points[0].time == points[-1].time:
        return None
    peak_seconds = max(point.lag_seconds for point in points)
    if peak_seconds < 1 and not target_seconds:
        return None
    top_seconds = 1.15 * max(peak_seconds, target_seconds or 0)
    start, span = points[0].time, points[-1].time - points[0].time
    line = " ".join(
        f"{(point.time - start) / span * UNITS:.1f},"
        f"{(1 - point.lag_seconds / top_seconds) * UNITS:.1f}"
        for point in points
    )
    return LagPlot(line, top_seconds, peak_seconds, points)


def check_plots(history: Iterable[ResultView], partitions: Partitions) -> list[CheckPlot]:
    """Plot each number in results that come newest first.

    Of several partitions, each has one dot, for its newest result. If that has no number it has
    no dot, since an older result's would pass for the present one.
    """
    by_check: dict[str, dict[object, ResultView]] = defaultdict(dict)
    for result in history:
        by_check[result.check].setdefault(result.partition if partitions else result.id, result)
    plots = []
    for check, found in sorted(by_check.items()):
        results = sorted(found.values(), key=lambda r: (partitions.number(r.partition or ""), r.id))
        names = {name for each in results for name in each.extra if _has_number(each, name)}
        plots += [_plot(check, name, results, partitions) for name in sorted(names)]
    return [plot for plot in plots if plot]


def _has_number(result: ResultView, name: str) -> bool:
    value = result.extra.get(name)
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _plot(
    check: str, name: str, results: list[ResultView], partitions: Partitions
) -> CheckPlot | None:
    last = results[-MOST_POINTS:]
    if len(drawn := [each for each in last if _has_number(each, name)]) < 2:
        return None
    numbers = [each.extra[name] for each in drawn]
    periods = [partitions.number(each.partition or "") for each in drawn]
    by_period = partitions.periods is not None
    # Periods keep their distances, so that months without a result show as a gap.
    across = _shares(periods if by_period and periods[0] < periods[-1] else range(len(drawn)))
    dots = [
        Dot(x, round(UNITS - y, 1), number, result)
        for x, y, number, result in zip(across, _shares(numbers), numbers, drawn, strict=True)
    ]
    low, high, joined = min(numbers), max(numbers), not partitions.keyed
    blank, earlier = len(last) - len(drawn), len(results) - len(last)
    return CheckPlot(check, name, dots, low, high, by_period, joined, blank, earlier)


def _shares(numbers: Sequence[int | float]) -> list[float]:
    """Place numbers from 0 to `UNITS`, or in the middle if they are all the same."""
    # Fractions, as floats would merge large integers that differ, and overflow on the largest.
    low, high = Fraction(min(numbers)), Fraction(max(numbers))
    if low == high:
        return [UNITS / 2] * len(numbers)
    return [round(float(UNITS * (Fraction(each) - low) / (high - low)), 1) for each in numbers]
