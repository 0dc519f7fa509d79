"""Views of the timetable: how the limits are taken up, and what will be late."""

from datetime import datetime

from msgspec import Struct

from headwater.service.views.common import ReasonView


class LimitView(Struct, frozen=True):
    """The workers, a pool or another limit. Its lists cut the timetable into equal slices."""

    id: str  # "workers", or a kind and a name, as in "pool:warehouse"
    kind: str  # workers, pool, tag, project, group, or job for a `max_active_runs`
    name: str | None
    size: float
    busy_seconds: float  # summed over its slots
    pressed_seconds: float  # for which it is full while other work waits for it
    mean: list[float]
    peak: list[float]
    pressed: list[bool]


class StintView(Struct, frozen=True, gc=False):
    """One attempt, or one call of a batch, which takes one worker for all of its `runs`."""

    job: str
    partition: str | None
    step: str
    runs: int
    start: datetime
    end: datetime
    limits: tuple[str, ...]


class LateView(Struct, frozen=True):
    """A job that is or will be late. A span that is not over ends with the timetable."""

    job: str
    spans: list[tuple[datetime, datetime]]
    already: bool
    recovers: bool
    limits: tuple[str, ...]  # the ids of those that are to blame
    reasons: list[ReasonView]


class TimetableView(Struct, frozen=True):
    """The workers and pools over a forecast, with what will be late, when and why."""

    start: datetime
    end: datetime
    cut_short: bool
    limits: list[LimitView]
    late: list[LateView]
    stints: list[StintView]  # the first 30,000
    stint_count: int
