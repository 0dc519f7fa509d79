"""`check` and `simulate`: what the definitions on disk would do, with nothing run."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from headwater.cli import words
from headwater.cli.clients import (
    client_of_files,
)
from headwater.cli.options import NO_SOURCE, Json, Source, Workers
from headwater.cli.output import Styled, emit_json, say, table, warn
from headwater.model.times import format_time, parse_duration

if TYPE_CHECKING:
    from headwater.service.views.forecasts import ForecastView, JobForecastView


def check(
    *,
    strict: Annotated[bool, Parameter(help="Exit 1 if there are warnings.")] = False,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> int:
    """Validate the definitions, and warn of likely mistakes. Exits 2 if they do not load."""
    with client_of_files(source) as client:
        found = client.check()
    if json:
        emit_json(found)
    else:
        for remark in found.remarks:
            if remark.kind in ("taken_over", "setting"):
                say(f"{remark.location}: " if remark.location else "", remark.message)
        for each in found.warnings:
            where = f"{each.location}: " if each.location else ""
            say(where, Styled("warning: ", "yellow"), each.message)
        say(
            f"The definitions are valid: {words.count(found.assets, 'asset')}, "
            f"{words.count(found.jobs, 'job')}, {words.count(len(found.warnings), 'warning')}."
        )
    return int(strict and bool(found.warnings))


def simulate(
    *,
    duration: Annotated[str, Parameter(name="--for", help="How far ahead, such as 7d.")] = "1d",
    workers: Workers = None,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> None:
    """Forecast runs, work and lateness, beside the work of one cron per target.

    No user function runs. Each takes its measured duration, or else its expected_duration.
    """
    parse_duration(duration)  # before a load, which may be slow
    with client_of_files(source) as client:
        found = client.simulate(duration, workers=workers)
    if json:
        emit_json(found)
        return
    covered = words.duration((found.end - found.start).total_seconds())
    say(f"The next {covered}, with {words.count(found.workers, 'worker')}:")
    rows = [_forecast_row(job.job, job) for job in found.jobs]
    total = [Styled(cell, "bold") for cell in _forecast_row("(all)", found)]
    table(("job", "runs", "work", "late", "cron runs", "cron work"), [*rows, total])
    for job in found.jobs:
        if job.late_from is not None:
            limit = f" A limit is too low ({job.limit_to_raise})." if job.limit_to_raise else ""
            say(f"{job.job} is late from {format_time(job.late_from.timestamp())}.{limit}")
    if found.cron_work_seconds:
        saved = round(100 * (1 - found.work_seconds / found.cron_work_seconds))
        share = f"{abs(saved)}% {'less' if saved > 0 else 'more'} work than"
        say(
            f"That is {share if saved else 'the same work as'} one cron per target "
            "that rebuilds its whole upstream."
        )
    if found.cut_short:
        warn(f"The forecast stopped after {covered}, at its limit of runs.")


def _forecast_row(name: str, totals: "JobForecastView | ForecastView") -> tuple[str, ...]:
    return (
        name,
        f"{totals.runs:,}",
        words.duration(totals.work_seconds),
        Styled(words.duration(totals.late_seconds), "red") if totals.late_seconds else "never",
        f"{totals.cron_runs:,}",
        words.duration(totals.cron_work_seconds),
    )
