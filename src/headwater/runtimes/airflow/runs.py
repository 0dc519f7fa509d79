"""Our runs, seen as Airflow's: found by logical date or run id, with their tasks' states."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from headwater.define import asking
from headwater.model.flow import item_name
from headwater.model.questions import PAGE_ROWS
from headwater.model.reasons import Why
from headwater.model.records import Outcome, Run, RunState, StepProgress, Value
from headwater.runtimes.airflow.schedules import Dates, Timing

MAX_RUNS_SEARCHED = 1000
_TASK_STATES = {
    Outcome.SUCCEEDED: "success",
    Outcome.SKIPPED: "skipped",
    Outcome.FAILED: "failed",
    Outcome.CANCELLED: "failed",
    Outcome.UPSTREAM_FAILED: "upstream_failed",
}
_RUN_STATES = {
    RunState.QUEUED: "queued",
    RunState.RUNNING: "running",
    RunState.SUCCEEDED: "success",
}


@dataclass(frozen=True)
class DagRun:
    run: Run
    dates: Dates

    @property
    def state(self) -> str:
        return _RUN_STATES.get(self.run.state, "failed")

    def instances(self, task_id: str) -> dict[int, StepProgress | None]:
        """By map index. A task that is not mapped, or has not been expanded, has only -1."""
        whole = self.run.steps.get(task_id)
        if whole is None or not whole.items:
            return {-1: whole}
        return {i: self.run.steps.get(item_name(task_id, i)) for i in range(whole.items)}

    def values(self, task_id: str) -> dict[int, Value | None]:
        return {i: each.value if each else None for i, each in self.instances(task_id).items()}

    def states(self, task_id: str) -> dict[int, str | None]:
        return {index: self._state(each) for index, each in self.instances(task_id).items()}

    def holds_back(self, task_id: str) -> bool:
        """Whether this task of the next run must wait, if it has `depends_on_past`."""
        had_it = self.run.live or task_id in self.run.steps
        return had_it and not {*self.states(task_id).values()} <= {"success", "skipped"}

    def _state(self, step: StepProgress | None) -> str | None:
        if step is None or (step.outcome is None and not step.attempts):
            return None
        if step.outcome is not None:
            return _TASK_STATES[step.outcome]
        if not self.run.live:
            return "failed"
        if wait := step.resting:
            return "up_for_reschedule" if wait.subject is None else "deferred"
        return "up_for_retry" if step.retry_at else "running"


class History:
    """The runs of one DAG. Of several with one run id, the newest stands for them all."""

    def __init__(self, timing: Timing, superseded: Collection[int] = ()) -> None:
        """`superseded` are runs that have been cleared, whose successors may not exist yet."""
        self._timing = timing
        self._job = timing.dag.dag_id
        self._superseded = superseded

    def newest_first(self, key: str | None = None) -> Iterator[DagRun]:
        seen = set()
        for run in itertools.islice(asking.runs(self._job, key), MAX_RUNS_SEARCHED):
            found = self._seen_as_airflows(run)
            if found.dates.run_id not in seen and run.id not in self._superseded:
                seen.add(found.dates.run_id)
                yield found

    def at(self, logical: float) -> DagRun | None:
        if key := self._timing.key_of(logical):
            for each in self.newest_first(key):
                return each
        for place, each in enumerate(self.newest_first()):
            if each.dates.logical == logical:
                return each
            if place >= PAGE_ROWS - 1 and each.run.created < logical:
                break
        return None

    def named(self, run_id: str) -> DagRun | None:
        return next((each for each in self.newest_first() if each.dates.run_id == run_id), None)

    def before(self, dates: Dates, state: str | None = None) -> Iterator[DagRun]:
        """Yield the runs before this one, the latest first."""
        earlier = [
            each
            for each in itertools.islice(self.newest_first(), PAGE_ROWS - 1)
            if _place(each.dates) < _place(dates) and state in (None, each.state)
        ]
        yield from sorted(earlier, key=lambda each: _place(each.dates), reverse=True)

    def _seen_as_airflows(self, run: Run) -> DagRun:
        timing = self._timing
        key = run.key if "partitions" in timing.options and not run.ad_hoc else None
        # A stored run does not list its updates. One that a tick started was asked for at the tick.
        ticked = timing.cron and run.run_after - timing.cron.before(run.run_after) < 1
        updated = run.cause.kind in (Why.CONDITION, Why.UPDATED) and not ticked
        first_update = run.run_after if updated else None
        return DagRun(run, timing.dates(run.id, key, run.params, run.run_after, first_update))


def _place(dates: Dates) -> float:
    return dates.run_after if dates.logical is None else dates.logical
