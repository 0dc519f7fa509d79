"""What the scheduler would do next, starting from the ledger as it is."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from headwater.model.errors import UsageError
from headwater.model.status import Forecast, PlannedRun
from headwater.service.operations import worker_slots
from headwater.service.service import Service
from headwater.service.views.common import ReasonView, moment
from headwater.service.views.forecasts import ForecastView, JobForecastView, PlannedView

MAX_FORECAST_SECONDS = 3660 * 86400.0
MAX_PLANNED_RUNS = 10_000


F = TypeVar("F")


def forecast(
    service: Service,
    simulate: Callable[..., Forecast],
    seconds: float,
    workers: int | None = None,
    selection: Sequence[str] = (),
) -> ForecastView:
    """`simulate` is `headwater.simulate.forecast`, which lies above this layer.

    With a `selection`, only the runs of its jobs are listed. The totals are still those of all.
    """
    names = set(service.select(selection).jobs) if selection else None
    found, workers = played(service, simulate, seconds, workers)
    listed = [run for run in found.runs if names is None or run.job in names]
    return forecast_view(found, workers, listed[:MAX_PLANNED_RUNS])


def played(
    service: Service, simulate: Callable[..., F], seconds: float, workers: int | None
) -> tuple[F, int]:
    """Return what `simulate` makes of the ledger, and the number of workers that it was given."""
    if not 0 < seconds <= MAX_FORECAST_SECONDS:
        raise UsageError("A forecast covers more than no time, and at most ten years.", "for")
    with service.read() as reading:
        graph, now = reading.topology.graph, reading.now
        workers = workers or worker_slots(reading)
    ledger = service.ledger
    found = simulate(
        graph, seconds, now=now, workers=workers, snapshot=ledger.snapshot(), archive=ledger.archive
    )
    return found, workers


def forecast_view(found: Forecast, workers: int, listed: Sequence[PlannedRun]) -> ForecastView:
    jobs = [
        JobForecastView(
            job=job.job,
            runs=job.runs,
            work_seconds=round(job.work_seconds, 3),
            late_seconds=round(job.late_seconds, 3),
            cron_runs=job.cron_runs,
            cron_work_seconds=round(job.cron_work_seconds, 3),
            late_from=None if job.late_from is None else moment(job.late_from),
            limit_to_raise=job.limit_to_raise,
            next_run=moment(job.next_run),
        )
        for job in found.jobs
    ]
    return ForecastView(
        start=moment(found.start),
        end=moment(found.end),
        cut_short=found.cut_short,
        workers=workers,
        runs=sum(job.runs for job in jobs),
        work_seconds=round(sum(job.work_seconds for job in jobs), 3),
        late_seconds=round(sum(job.late_seconds for job in jobs), 3),
        cron_runs=sum(job.cron_runs for job in jobs),
        cron_work_seconds=round(sum(job.cron_work_seconds for job in jobs), 3),
        jobs=jobs,
        planned=[
            PlannedView(
                run.job,
                run.key or None,
                moment(run.start),
                moment(run.end),
                ReasonView.of(run.cause),
            )
            for run in listed
        ],
    )
