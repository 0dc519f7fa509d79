"""Runs, their attempts and their logs."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from headwater.execute.redaction import masked_params
from headwater.ledger import searches
from headwater.model.commands import CancelRun
from headwater.model.errors import NotFoundError, UsageError
from headwater.model.keys import parse_key
from headwater.model.partitions import PER_UPDATE_SCHEME
from headwater.model.records import Attempt, Outcome, Run, RunState
from headwater.model.topology import reach
from headwater.service.assets import first_rows, update_view
from headwater.service.paging import DEFAULT_LIMIT, by_id, is_id
from headwater.service.present import Present
from headwater.service.quality import ResultView, result_view
from headwater.service.sending import Send
from headwater.service.spans import span
from headwater.service.steps import step_views
from headwater.service.views.assets import TableView
from headwater.service.views.common import Page, ReasonView, moment
from headwater.service.views.requests import RequestView
from headwater.service.views.runs import AttemptView, LogView, RunCounts, RunDetail, RunView

if TYPE_CHECKING:
    from headwater.execute.store import Store

_RETRIABLE = (RunState.FAILED, RunState.CANCELLED)


class Runs:
    def __init__(self, present: Present, send: Send, store: "Callable[[], Store]") -> None:
        self._present = present
        self._ledger = present.ledger
        self._send = send
        self._store = store

    def page(
        self,
        *,
        job: str | None = None,
        partition: str | None = None,
        states: Sequence[str] = (),
        request: int | None = None,
        batch: int | None = None,
        since: str | None = None,
        until: str | None = None,
        cursor: str | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> Page[RunView]:
        """List runs, newest first. `since` and `until` are about when they were created."""
        wanted = self._filter(job, partition, request, batch, since, until)
        in_states = [_run_state(state) for state in states]

        def fetch(before: int | None, count: int) -> list[Run]:
            ends = [each for each in (before, wanted.before) if each is not None]
            before = min(ends, default=None)
            if batch is not None:
                its = wanted._replace(before=before)
                return searches.batch_runs(self._ledger.database, its, in_states, count)
            found = self._ledger.runs(
                job=wanted.job,
                key=wanted.key,
                states=in_states,
                request=request,
                before=before,
                limit=count,
            )
            return [run for run in found if run.id >= wanted.first]

        return by_id(fetch, self._viewer(), cursor, limit)

    def count(
        self,
        *,
        job: str | None = None,
        partition: str | None = None,
        request: int | None = None,
        batch: int | None = None,
        since: str | None = None,
        until: str | None = None,
    ) -> RunCounts:
        wanted = self._filter(job, partition, request, batch, since, until)
        return RunCounts(*searches.count_runs(self._ledger.database, wanted))

    def failures(self, request: RequestView, limit: int) -> list[RunView]:
        """List the runs that failed a request, newest first: its own, and those that it joined."""
        failed = [RunState.FAILED]
        runs = self._ledger.runs(request=request.id, states=failed, limit=limit)
        if len(runs) < min(request.failed, limit):
            jobs = self._present.topology.jobs
            named = [jobs[name] for name in request.jobs or jobs if name in jobs]
            needed = {node.name for node in reach(named, upstream=True)}
            runs += [
                run
                for run in self._ledger.runs(states=failed, limit=limit - len(runs))
                if run.request != request.id and run.job in needed and not run.unpublished
                if (run.ended or 0.0) >= request.created.timestamp()
            ]
        return list(map(self._viewer(), sorted(runs, key=lambda run: -run.id)))

    def show(self, id: int) -> RunDetail:
        run, now = self.get(id), self._present.clock()
        waiting = None
        if run.live:
            with self._present.read() as reading:
                waiting = reading.outlook.waiting(id)
        attempts = [_attempt_view(attempt, now) for attempt in self._ledger.attempts(id)]
        steps = step_views(
            run, self._present.topology.jobs.get(run.job), self._outline(run), attempts
        )
        return RunDetail(
            **asdict(self._viewer()(run)),
            steps=steps,
            waiting=ReasonView.of(waiting) if waiting else None,
            retries=self._retries(run),
            starts_over=self._starts_over(run),
            outputs=list(map(update_view, run.outputs)),
        )

    def checks(self, id: int) -> list[ResultView]:
        """List what the checks made of a run's outputs, failures first."""
        found = searches.checks_of(self._ledger.database, self.get(id))
        return sorted(map(result_view, found), key=lambda result: result.passed)

    def rows(self, id: int, limit: int, as_text: bool = False) -> TableView | None:
        """Return the first rows of the last output of an unpublished run, if it is a table."""
        return first_rows(self._store, next(reversed(self.get(id).outputs), None), limit, as_text)

    def log(self, id: int, attempt: int | None = None, offset: int = 0) -> LogView:
        """Read on in the log of the attempt with this id, or of the run's latest.

        The id of an attempt's batch gives the log of that whole call.
        """
        from headwater.execute.logs import read_log

        # A run may have many thousand attempts, and `runs logs` asks for each in turn.
        named = self._ledger.attempt(attempt) if attempt and is_id(attempt) else None
        if named is None or named.run != id:
            named = None
            self.get(id)
        if offset and not is_id(offset):
            raise UsageError("The offset is 0, or the `next_offset` of the part before.", "offset")
        found = [
            each
            for each in ([named] if named else self._ledger.attempts(id))
            if attempt in (None, each.id, each.batch and each.batch.id)
        ]
        if not found:
            which = "attempts yet" if attempt is None else f"attempt {attempt}"
            raise NotFoundError(f"Run {id} has no {which}.", "attempt")
        chosen = found[-1]
        store, batch, live = self._store(), chosen.batch, chosen.outcome is None
        place = id, chosen.id
        if batch is not None:
            # A member of a group may have lines of its own, or get some while it is under way.
            node = self._present.topology.jobs.get(self.get(id).job)
            own = (live and node and node.job.group) or read_log(store, *place, limit=1)[0]
            if attempt == batch.id or not own:
                place = batch.first_run, batch.id
        text, next_offset = read_log(store, *place, offset)
        return LogView(
            id, attempt or chosen.id, chosen.step, chosen.number, text, next_offset, live
        )

    def cancel(self, id: int, keep_update: bool = False) -> RunDetail:
        """A run that is live now may have failed when the scheduler reads this."""
        run = self.get(id)
        self._send(CancelRun(run.id, keep_update or run.live))
        return self.show(id)

    def _filter(
        self,
        job: str | None,
        partition: str | None,
        request: int | None,
        batch: int | None,
        since: str | None,
        until: str | None,
    ) -> searches.RunFilter:
        name, key = self._slot(job, partition) if job else (None, partition or None)
        for field, id in (("request", request), ("batch", batch)):
            if id is not None and not is_id(id):
                raise NotFoundError(f"There is no {field} {id}.", field)
        first, before = (
            None if end is None else searches.first_run_from(self._ledger.database, end)
            for end in span(since, until, self._present.clock())
        )
        return searches.RunFilter(name, key, request, batch, first or 0, before)

    def _viewer(self) -> Callable[[Run], RunView]:
        """The reason is kept once, on the request, which many runs of a page may share."""
        now, request_of = self._present.clock(), cache(self._ledger.request)

        def view(run: Run) -> RunView:
            request = request_of(run.request) if run.actor and run.request else None
            return _run_view(run, now, request.reason if request else "", self._failing(run))

        return view

    def _failing(self, run: Run) -> str | None:
        """A run has no error of its own until it ends, which retries can put off for hours."""
        steps = run.steps.items() if run.live else ()
        names = {n for n, step in steps if step.failures and step.outcome in (None, Outcome.FAILED)}
        failure = searches.last_failure(self._ledger.database, run.id, names) if names else None
        return failure.message if failure else None

    def _outline(self, run: Run) -> dict[str, tuple[str, ...]]:
        """A run that is over keeps the steps that it had, whatever the definitions say."""
        if run.outline is not None:
            return run.outline
        node = self._present.topology.jobs.get(run.job)
        declared = {step.name: step.after for step in node.job.steps} if node else {}
        if run.live:
            return declared
        # With no outline, only the steps that it reached are known.
        return {
            name: tuple(each for each in declared.get(name, ()) if each in run.steps)
            for name in run.steps
        }

    def _retries(self, run: Run) -> list[int]:
        """They are found from the requests, so that the record of a finished run never changes."""
        found: list[int] = []
        before = None
        while run.state in _RETRIABLE and (
            page := self._ledger.requests(kind="trigger", before=before)
        ):
            for request in (each for each in page if each.resumes == run.id):
                made = self._ledger.runs(job=run.job, key=run.key or None, request=request.id)
                found += [each.id for each in made]
            if page[-1].created < run.created:
                break
            before = page[-1].id
        return sorted(found)

    def _starts_over(self, run: Run) -> str | None:
        if run.state not in _RETRIABLE or max(len(run.outline or ()), len(run.steps)) < 2:
            return None
        with self._present.read() as reading:
            return reading.outlook.starts_over(run)

    def get(self, id: int) -> Run:
        if not is_id(id) or (run := self._ledger.run(id)) is None:
            raise NotFoundError(f"There is no run {id}. `headwater runs list` shows them.", "run")
        return run

    def _slot(self, job: str, partition: str | None) -> tuple[str, str | None]:
        try:
            node = self._present.topology.job(job)
        except NotFoundError:
            # A job that has left the definitions still has its history.
            if self._ledger.runs(job=job, limit=1):
                return job, partition or None
            raise
        return node.name, parse_key(node.partitions, partition) if partition else None


def _run_state(text: str) -> RunState:
    try:
        return RunState(text)
    except ValueError:
        raise UsageError(
            f"{text!r} is not a run's state. Use one of: {', '.join(RunState)}.", "state"
        ) from None


def _seconds(started: float, ended: float | None, now: float) -> float:
    return round(max((now if ended is None else ended) - started, 0.0), 4)


def _duration(run: Run, now: float) -> float | None:
    """In a batch, a run takes only its own part of the call."""
    for step in run.steps.values() if run.batch else ():
        if step.seconds is not None:
            return round(step.seconds, 4)
    return None if run.started is None else _seconds(run.started, run.ended, now)


def _run_view(run: Run, now: float, reason: str, failing: str | None) -> RunView:
    per_update = run.scheme == PER_UPDATE_SCHEME
    return RunView(
        id=run.id,
        job=run.job,
        partition=None if per_update else run.key or None,
        state=run.state,
        attempts=run.attempts,
        cause=ReasonView.of(run.cause),
        run_after=moment(run.run_after),
        created=moment(run.created),
        started=moment(run.started),
        ended=moment(run.ended),
        duration_seconds=_duration(run, now),
        batch=run.batch or None,
        error=run.error or None,
        request=run.request,
        update=int(run.key) if per_update and run.key.isdigit() else None,
        ad_hoc=run.ad_hoc,
        asked_by=run.actor.name if run.actor else None,
        cancelling=run.cancelling and run.live,
        code_version=run.code_version or None,
        version=run.version or None,
        params=masked_params(run.params or {}),
        unpublished=run.unpublished,
        reason=reason or None,
        failing=failing,
    )


def _attempt_view(attempt: Attempt, now: float) -> AttemptView:
    failure = attempt.failure
    return AttemptView(
        id=attempt.id,
        step=attempt.step,
        number=attempt.number,
        outcome=attempt.outcome,
        started=moment(attempt.started),
        ended=moment(attempt.ended),
        duration_seconds=_seconds(attempt.started, attempt.ended, now),
        worker=attempt.worker or None,
        version=attempt.version or None,
        batch=attempt.batch.id if attempt.batch else None,
        batch_size=attempt.batch.size if attempt.batch else None,
        failure=failure.kind if failure else None,
        error=failure.message if failure else None,
        traceback=(failure.traceback or None) if failure else None,
    )
