"""The timetable as a picture: what will be late, each limit's use, and who holds one of them."""

import heapq
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec import Struct, field

from headwater.service import Service
from headwater.service.paging import by_offset
from headwater.service.views.timetable import LimitView, StintView
from headwater.web.pages.axis import Axis
from headwater.web.pages.forecast import Span, name_filter
from headwater.web.prospects import Prospect

LATE_ROWS = 8
LIMIT_ROWS = 12
LANES = 16
_MOST_BARS = 1200  # of all lanes together. Shorter stints than that allows share a bar


class Query(Struct):
    span: Span = field(default="6h", name="for")
    limit: str = "workers"
    q: str = ""
    all: bool = False
    cursor: str | None = None


@dataclass
class Bar:
    """One stint, or several short ones that follow each other."""

    first: StintView
    end: datetime
    count: int
    mixed: bool  # they are of more than one job


def timetable(service: Service, query: Query, prospect: Prospect) -> dict[str, Any]:
    view = prospect.timetable
    axis = Axis(view.start, view.end)
    wanted = name_filter(service, query.q, [job.job for job in prospect.forecast.jobs])
    late = [each for each in view.late if wanted(each.job)]
    blamed = {id for each in view.late for id in each.limits}
    chosen = next((each for each in view.limits if each.id == query.limit), view.limits[0])
    limits = sorted(
        view.limits,
        key=lambda each: (each.id != "workers", each.id not in blamed, -each.pressed_seconds),
    )
    listed = [x for place, x in enumerate(limits) if query.all or place < LIMIT_ROWS or x is chosen]
    stints = [each for each in view.stints if chosen.id in each.limits]
    lanes = _lanes(stints)
    shown = [[each for each in lane if wanted(each.job)] for lane in lanes]
    shown = [lane for lane in shown if lane]
    grain = (view.end - view.start) / min(_MOST_BARS / (min(len(shown), LANES) or 1), 300)
    return {
        "view": view,
        "axis": axis,
        "page": by_offset(late, lambda each: each, query.cursor, LATE_ROWS),
        "late_jobs": {each.job for each in view.late},
        "blamed": blamed,
        "limits": [(each, _areas(each)) for each in listed],
        "chosen": chosen,
        "lanes": [_bars(lane, grain.total_seconds()) for lane in shown[:LANES]],
        "lanes_left_out": len(shown[LANES:]),
    }


def _areas(limit: LimitView) -> dict[str, str]:
    """SVG path data, with one unit for each slice and 100 for the whole limit."""

    def area(values: list[float]) -> str:
        heights = [round(100 * min(value / limit.size, 1)) if limit.size else 0 for value in values]
        steps = (
            f"H{place}V{100 - height}"
            for place, (before, height) in enumerate(zip([0, *heights], [*heights, 0], strict=True))
            if height != before
        )
        return f"M0 100{''.join(steps)}z"

    pressed = [limit.size * each for each in limit.pressed]
    return {"peak": area(limit.peak), "mean": area(limit.mean), "pressed": area(pressed)}


def _lanes(stints: list[StintView]) -> list[list[StintView]]:
    """Put each stint in the first lane that is free. A lane is no particular worker."""
    lanes: list[list[StintView]] = []
    busy: list[tuple[datetime, int]] = []
    free: list[int] = []
    for stint in stints:
        while busy and busy[0][0] <= stint.start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        place = heapq.heappop(free) if free else len(lanes)
        if place == len(lanes):
            lanes.append([])
        lanes[place].append(stint)
        heapq.heappush(busy, (stint.end, place))
    return lanes


def _bars(lane: list[StintView], grain_seconds: float) -> list[Bar]:
    bars: list[Bar] = []
    for stint in lane:
        last = bars[-1] if bars else None
        if last and (stint.end - last.first.start).total_seconds() < grain_seconds:
            last.end, last.count = stint.end, last.count + 1
            last.mixed |= stint.job != last.first.job
        else:
            bars.append(Bar(stint, stint.end, 1, mixed=False))
    return bars
