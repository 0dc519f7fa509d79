"""Views of what is going to run."""

from datetime import datetime

from msgspec import Struct

from headwater.service.views.common import ReasonView


class Upcoming(Struct, frozen=True):
    """A job's next run."""

    job: str
    time: datetime | None
    reason: ReasonView


class PlannedView(Struct, frozen=True):
    """A run that a forecast expects."""

    job: str
    partition: str | None
    start: datetime
    end: datetime
    cause: ReasonView


class JobForecastView(Struct, frozen=True):
    """One job's totals in a forecast, beside those under one cron per target."""

    job: str
    runs: int
    work_seconds: float
    late_seconds: float
    cron_runs: int
    cron_work_seconds: float
    late_from: datetime | None = None
    limit_to_raise: str | None = None
    next_run: datetime | None = None  # also past the end of a forecast that is cut short


class ForecastView(Struct, frozen=True):
    """What would run if every run succeeded and no outside news came."""

    start: datetime
    end: datetime
    cut_short: bool  # it reached its limit of runs, so `end` is earlier than was asked
    workers: int
    runs: int
    work_seconds: float
    late_seconds: float
    cron_runs: int
    cron_work_seconds: float
    jobs: list[JobForecastView]
    planned: list[PlannedView]  # the first 10,000, of the jobs that were asked about
