"""People's demands for slots: builds, triggers, retries and backfills."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import replace

from headwater.execute.redaction import masked_params
from headwater.model.access import Signature
from headwater.model.commands import Backfill, Build, Command, RetryRun, SteerRequest, Trigger
from headwater.model.errors import NotFoundError, UsageError
from headwater.model.records import Request, RequestState, Run, RunState
from headwater.model.selection import Selection
from headwater.service.inputs import checked_object
from headwater.service.operations import worker_slots
from headwater.service.paging import DEFAULT_LIMIT, by_id, is_id
from headwater.service.present import Present
from headwater.service.sending import Send
from headwater.service.views.common import Page, ReasonView, moment
from headwater.service.views.requests import CallsView, CallView, PreviewView, RequestView

_PACE_RUNS = 200
_COUNTED_RUNS = 1000


class Requests:
    def __init__(self, present: Present, send: Send, by: Signature | None) -> None:
        self._present = present
        self._ledger = present.ledger
        self._send = send
        self._by = by

    def build(
        self,
        selection: Sequence[str] = (),
        partition: str | None = None,
        *,
        force: bool = False,
        params: dict[str, Any] | None = None,
    ) -> RequestView:
        """Build what is missing, stale, failed or late in a selection, or in everything."""
        jobs = Selection(self._present.topology, selection).jobs if selection else ()
        return self.start(Build(jobs, partition, force, checked_object(params, "params")))

    def trigger(
        self,
        job: str,
        partition: str | None = None,
        params: dict[str, Any] | None = None,
        *,
        publish: bool = True,
    ) -> RequestView:
        name = self._present.topology.job(job).name
        return self.start(Trigger(name, partition, checked_object(params, "params"), not publish))

    def retry(self, run: int) -> RequestView:
        if not is_id(run):
            raise NotFoundError(f"There is no run {run}.", "run")
        return self.start(RetryRun(run))

    def backfill(
        self,
        selection: Sequence[str],
        first: str | None = None,
        last: str | None = None,
        *,
        only: Literal["missing", "stale", "failed"] | None = None,
        force: bool = False,
        concurrency: int | None = None,
        wake: bool = True,
        params: dict[str, Any] | None = None,
    ) -> Backfill:
        """Return the command, to `preview` or to `start`."""
        if concurrency is not None and not is_id(concurrency):
            raise UsageError("The concurrency is a number of runs, at least 1.", "concurrency")
        if only and force:
            raise UsageError(
                f"A forced backfill reruns every partition, so it cannot take only the {only} "
                "ones. Leave one of the two out.",
                "only",
            )
        jobs = Selection(self._present.topology, selection).backfilled
        given = checked_object(params, "params")
        return Backfill(jobs, first, last, only, force, concurrency, not wake, given)

    def preview(self, backfill: Backfill, workers: int | None = None) -> PreviewView:
        backfill = replace(backfill, signature=self._by)  # a project's token owns fewer runs
        serving = self._present.ledger.holder() is not None
        with self._present.read() as reading:
            workers = workers or worker_slots(reading)
            preview = reading.outlook.preview(backfill, workers, serving=serving)
        return PreviewView(
            selected=preview.selected,
            runs=sum(preview.runs.values()),
            runs_by_job=preview.runs,
            calls=preview.calls,
            work_seconds=round(preview.work_seconds, 3),
            elapsed_seconds=round(preview.elapsed_seconds, 3),
            workers=workers,
            frozen=preview.frozen,
        )

    def start(self, command: Command) -> RequestView:
        """Send a command that makes a request."""
        request = self._send(command).request
        assert request is not None
        return self.show(request)

    def rerun(self, id: int) -> RequestView:
        """Backfill what failed in a backfill and is still failed, with the same options."""
        return self.start(self.rerun_command(id))

    def rerun_command(self, id: int) -> Backfill:
        earlier, defined = self.show(id), self._present.topology.jobs
        failed: dict[tuple[str, str], None] = {}
        before = None
        while runs := self._ledger.runs(
            request=id, states=[RunState.FAILED], before=before, limit=_COUNTED_RUNS
        ):
            slots = (run for run in runs if run.job in defined and not run.ad_hoc)
            failed |= {(r.job, r.key): None for r in slots if r.scheme == defined[r.job].scheme}
            before = runs[-1].id
        named = (job for job in earlier.jobs if job in defined)
        jobs = tuple(dict.fromkeys((*named, *(job for job, _ in failed))))
        return Backfill(jobs, reruns=id, failed=tuple(failed))

    def calls(self, id: int) -> CallsView:
        runs = self._ledger.runs(request=self.show(id).id, limit=_COUNTED_RUNS)
        started = [run for run in reversed(runs) if run.started is not None]
        batches: dict[int, list[Run]] = {}
        for run in started:
            batches.setdefault(run.batch or -run.id, []).append(run)
        shared = [self._call(batch, its) for batch, its in batches.items() if len(its) > 1]
        return CallsView(len(started), len(batches), len(runs) < _COUNTED_RUNS, shared[::-1])

    def _call(self, batch: int, runs: list[Run]) -> CallView:
        node = self._present.topology.jobs.get(runs[0].job)
        keys = [run.key for run in runs if run.key and run.job == runs[0].job]
        if node and node.scheme == runs[0].scheme:
            keys.sort(key=node.partitions.order)
        first, last = (keys[0], keys[-1]) if keys else (None, None)
        jobs = list(dict.fromkeys(run.job for run in runs))
        failed = sum(run.state is RunState.FAILED for run in runs)
        return CallView(batch, jobs, first, last, len(runs), failed)

    def steer(self, id: int, action: Literal["pause", "resume", "cancel"]) -> RequestView:
        self._send(SteerRequest(self.show(id).id, action))
        return self.show(id)

    def show(self, id: int) -> RequestView:
        if not is_id(id) or (request := self._ledger.archive.request(id)) is None:
            raise NotFoundError(
                f"There is no backfill or request {id}. `headwater backfills list` shows them.",
                "request",
            )
        return self._view(request)

    def backfills(
        self, *, cursor: str | None = None, limit: int = DEFAULT_LIMIT
    ) -> Page[RequestView]:
        """List backfills, newest first."""
        return by_id(
            lambda before, n: self._ledger.requests(kind="backfill", before=before, limit=n),
            self._view,
            cursor,
            limit,
        )

    def _view(self, request: Request) -> RequestView:
        return RequestView(
            id=request.id,
            kind=request.kind,
            state=request.state,
            jobs=list(dict.fromkeys(request.jobs)),
            first=request.first,
            last=request.last,
            only=request.only,
            force=request.force,
            concurrency=request.concurrency,
            wake=not request.quiet,
            reason=request.reason or None,
            asked_by=request.actor.name if request.actor else None,
            total=request.total,
            done=request.done,
            failed=request.failed,
            created=moment(request.created),
            ended=moment(request.ended),
            left_seconds=self._left_seconds(request),
            stalled=ReasonView.of(request.stalled) if request.stalled else None,
            left_out=list(request.left_out),
            frozen=request.frozen,
            params=masked_params(request.params or {}),
            cancelled=min(request.cancelled, request.failed),
            reruns=request.reruns,
        )

    def _left_seconds(self, request: Request) -> float | None:
        """Estimate from the time that its latest runs kept it busy, so a pause does not count."""
        if request.state is not RequestState.OPEN or request.stalled:
            return None
        runs = self._ledger.runs(
            request=request.id, states=[RunState.SUCCEEDED, RunState.FAILED], limit=_PACE_RUNS
        )
        if not runs:
            return None
        busy_seconds = reached = 0.0
        for began, ended in sorted((run.created, run.ended or run.created) for run in runs):
            busy_seconds += max(ended - max(began, reached), 0.0)
            reached = max(reached, ended)
        left = max(request.total - request.done - request.failed, 0)
        # Of a long call only the last members are among these, though it was busy with them all.
        served = sum(not run.batch for run in runs)
        for run in {run.batch: run for run in runs if run.batch}.values():
            last = self._ledger.attempts(run.id)[-1].batch
            finished = request.done + request.failed
            served += min(last.size if last else 1, max(finished - served, 1))
        return round(left * busy_seconds / served, 1)
