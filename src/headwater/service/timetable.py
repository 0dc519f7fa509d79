"""The timetable, starting from the ledger as it is."""

from collections.abc import Callable

from headwater.model.occupancy import Occupancy
from headwater.service.forecast import played
from headwater.service.service import Service
from headwater.service.views.common import ReasonView, moment
from headwater.service.views.timetable import LateView, LimitView, StintView, TimetableView

MAX_STINTS = 30_000


def timetable(
    service: Service, simulate: Callable[..., Occupancy], seconds: float, workers: int | None = None
) -> TimetableView:
    """`simulate` is `headwater.simulate.occupancy`, which lies above this layer."""
    return timetable_view(played(service, simulate, seconds, workers)[0])


def timetable_view(found: Occupancy) -> TimetableView:
    start, end = found.forecast.start, found.forecast.end
    limits = [
        LimitView(
            use.id, use.kind, use.name or None, use.size, round(use.busy_seconds, 3),
            round(use.pressed_seconds, 3), use.mean, use.peak, use.pressed,
        )
        for use in found.limits
    ]  # fmt: skip
    late = [
        LateView(
            job=each.job,
            spans=[(moment(first), moment(last)) for first, last in each.spans],
            already=each.spans[0][0] <= start,
            recovers=each.spans[-1][1] < end,
            limits=each.limits,
            reasons=list(map(ReasonView.of, each.reasons)),
        )
        for each in found.late
    ]
    stints = [
        StintView(s.job, s.key or None, s.step, s.runs, moment(s.start), moment(s.end), s.limits)
        for s in found.stints[:MAX_STINTS]
    ]
    cut_short = found.forecast.cut_short
    return TimetableView(
        moment(start), moment(end), cut_short, limits, late, stints, len(found.stints)
    )
