"""The job that starts the runs of DAGs whose dates only their timetables know.

The scheduler imports no user code, so each minute a step asks those timetables what is due.
"""

import hashlib
import itertools
from typing import Any

import msgspec
from airflow.timetables.base import DagRunInfo, DataInterval

from headwater import define
from headwater.define import asking
from headwater.define.context import RunContext
from headwater.model.commands import CursorChange, RecordUpdates
from headwater.model.errors import HeadwaterError
from headwater.model.questions import IsPaused, NewRun, OverridesOf
from headwater.runtimes.airflow.project import Project
from headwater.runtimes.airflow.schedules import DATES, Dates, Timing, key_at, moment

NAME = "airflow.timetables"
MAX_RUNS_AT_ONCE = 100  # of one DAG in one minute; the rest follow in the next
_MISSED_SECONDS = 300.0


def job(project: Project) -> Any:
    def run(context: RunContext) -> None:
        if context.unpublished:
            raise define.Skip
        lasts, troubles = asking.kept(NAME), []
        for name, timing in project.timings.items():
            try:
                if timing.asked and _is_followed(name):
                    _launch(timing, lasts.get(name), context.now.timestamp())
            except Exception as error:  # one timetable's mistake must not stop the others
                troubles.append(
                    f"The timetable of {name!r} failed: {type(error).__name__}: {error}"
                )
        if troubles:
            raise HeadwaterError(" ".join(troubles))

    return define.task(
        run,
        name=NAME,
        schedule="* * * * *",
        description="Asks Airflow's timetables for the runs that are due, and starts them.",
    )


def _is_followed(dag_id: str) -> bool:
    replaced = "schedule" in asking.ask(OverridesOf(dag_id)).keys
    return not (replaced or asking.ask(IsPaused(dag_id)).paused)


class _Place(msgspec.Struct):
    """How far a timetable has been followed.

    The next run is kept, because without `catchup` some timetables name only future dates.
    """

    settings: str = ""  # what the timetable was when it gave that
    last: Dates | None = None
    next: Dates | None = None


def _launch(timing: Timing, stored: str | None, now: float) -> None:
    dag, place = timing.dag, msgspec.json.decode(stored or "{}", type=_Place)
    if not dag.catchup:
        # Airflow makes no run while the DAG is full, and then leaves out the dates that it missed.
        recent = itertools.islice(asking.runs(dag.dag_id), dag.max_active_runs)
        if sum(run.live for run in recent) >= dag.max_active_runs:
            return
    described = type(timing.timetable).__name__, timing.timetable.serialize(), timing.restriction
    settings = hashlib.sha256(repr(described).encode()).hexdigest()[:16]
    missed = place.next and not dag.catchup and place.next.run_after < now - _MISSED_SECONDS
    if missed or place.next is None or place.settings != settings:
        place.settings, place.next = settings, _after(timing, place.last)
    runs: list[NewRun] = []
    while place.next and place.next.run_after <= now and len(runs) < MAX_RUNS_AT_ONCE:
        runs.append(_new_run(timing, place.next))
        place.last, place.next = place.next, _after(timing, place.next)
    if (text := msgspec.json.encode(place).decode()) != stored:
        news = RecordUpdates((), CursorChange(NAME, {dag.dag_id: text}))
        asking.launch(f"The timetable of {dag.dag_id}", runs, news)


def _after(timing: Timing, last: Dates | None) -> Dates | None:
    info = timing.timetable.next_dagrun_info_v2(
        last_dagrun_info=last and _info(last), restriction=timing.restriction
    )
    return None if info is None or Dates.scheduled(info) == last else Dates.scheduled(info)


def _new_run(timing: Timing, dates: Dates) -> NewRun:
    place = dates.run_after if dates.logical is None else dates.logical
    key = key_at(place) if "partitions" in timing.options else None
    params = {DATES: msgspec.to_builtins(dates)}
    return NewRun((timing.dag.dag_id,), (key,), params, once=key is not None)


def _info(dates: Dates) -> DagRunInfo:
    span = DataInterval(*map(moment, dates.interval)) if dates.interval else None
    return DagRunInfo(
        moment(dates.run_after), span, moment(dates.partition_date), dates.partition_key
    )
