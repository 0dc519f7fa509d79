"""Numbers placed for a plot, in a square of `UNITS` whose origin is at the top left."""

import math
from collections import defaultdict
from collections.abc import Iterable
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
    left_out: int  # NaNs and infinities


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

    Of several partitions, each has one dot, for its newest result.
    """
    series: dict[tuple[str, str], dict[object, ResultView]] = defaultdict(dict)
    for result in history:
        for name, value in result.extra.items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                place = result.partition if partitions else result.id
                series[result.check, name].setdefault(place, result)
    plots = (_plot(*key, list(found.values()), partitions) for key, found in sorted(series.items()))
    return [plot for plot in plots if plot]


def _plot(
    check: str, name: str, results: list[ResultView], partitions: Partitions
) -> CheckPlot | None:
    results.sort(key=lambda each: (partitions.number(each.partition or ""), each.id))
    results = results[-MOST_POINTS:]
    pairs = [(each.extra[name], each) for each in results]
    pairs = [pair for pair in pairs if isinstance(pair[0], int) or math.isfinite(pair[0])]
    if len(pairs) < 2:
        return None
    low, high = min(number for number, _ in pairs), max(number for number, _ in pairs)
    # Fractions, as floats would merge large integers that differ, and overflow on the largest.
    span = Fraction(high) - Fraction(low)
    dots = [
        Dot(
            round(UNITS * place / (len(pairs) - 1), 1),
            round(float(UNITS * (Fraction(high) - Fraction(number)) / span), 1)
            if span
            else UNITS / 2,
            number,
            result,
        )
        for place, (number, result) in enumerate(pairs)
    ]
    by_period, left_out = partitions.periods is not None, len(results) - len(pairs)
    return CheckPlot(check, name, dots, low, high, by_period, not partitions.keyed, left_out)
