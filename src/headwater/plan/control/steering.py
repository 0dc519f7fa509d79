"""What people ask for: runs, builds and backfills, and stopping them."""

from functools import partial
from typing import Any

import msgspec

from headwater.model.commands import (
    MAX_EXTRA_BYTES,
    Backfill,
    Build,
    CancelRun,
    Reply,
    RetryRun,
    SteerRequest,
    Trigger,
)
from headwater.model.errors import NotFoundError, UsageError
from headwater.model.keys import parse_key
from headwater.model.params import required, takers
from headwater.model.reasons import Reason, Why
from headwater.model.records import Request, RequestState, Run, RunState
from headwater.model.topology import JobNode, Mode, Topology
from headwater.plan.changes.retiring import retired_reason
from headwater.plan.control.admission import Admission
from headwater.plan.memory import per_update
from headwater.plan.rules.relations import Relations
from headwater.plan.running.runs import Runs
from headwater.plan.running.unpublished import refuse_unready
from headwater.plan.wants.demand import Demand
from headwater.plan.wants.kinds import FOLLOWER
from headwater.plan.wants.requests import Requests
from headwater.plan.wants.rerunning import draft_rerun


class Steering:
    """Each method checks all that it is given before it changes anything."""

    def __init__(
        self,
        topology: Topology,
        relations: Relations,
        demand: Demand,
        requests: Requests,
        admission: Admission,
        runs: Runs,
    ) -> None:
        self._topology = topology
        self._relations = relations
        self._state = relations.state
        self._demand = demand
        self._requests = requests
        self._admission = admission
        self._runs = runs

    def trigger(self, command: Trigger) -> Reply:
        node, params = self._topology.job(command.job), command.params or None
        key = self.key_to_run(node, command.partition, params)
        return self.force(
            node,
            key,
            Reason(Why.TRIGGERED),
            command.unpublished,
            params=params,
            actor=command.actor,
        )

    def key_to_run(
        self, node: JobNode, partition: str | None, params: dict[str, Any] | None
    ) -> str | None:
        """Check what one run is asked to be, and return its key, or None if it is ad hoc."""
        _takers([node], params)
        if partition is not None:
            return self._key(node, partition)
        if node.partitions and node.job.kind == "asset":
            example = self._relations.newest(node)[:1]
            raise UsageError(
                f"{node.name} is partitioned, so name a partition"
                + (f", such as {example[0]!r}." if example else "."),
                "partition",
            )
        return None if node.partitions else ""

    def retry(self, command: RetryRun) -> Reply:
        id, actor = command.run, command.actor
        run = self._run(id)
        if run.live or run.state is RunState.SUCCEEDED:
            raise UsageError(
                f"Run {id} is {run.state}, and only a failed or cancelled run can be retried. "
                f"To run it again: headwater trigger {run.job}",
                "run",
            )
        if (checker := self._topology.jobs.get(run.job)) and checker.checks:
            request = partial(
                self._requests.open, "trigger", Reason(Why.RETRIED, id=id), (), keys=(), actor=actor
            )
            return self._runs.checkers.retry(
                checker.checks, run, lambda: self._demand.order(request())
            )
        node = self._topology.job(run.job)
        if node.scheme != run.scheme or (run.reads_as_slot and not node.partitions.has(run.key)):
            raise UsageError(f"The partitions of {node.name} have changed since run {id}.", "run")
        if per_update.is_done_with(self._state, node, run.key):
            raise UsageError(f"The update of run {id} has since been handled or given up.", "run")
        _takers([node], run.params)
        key, cause = run.key if run.reads_as_slot else None, Reason(Why.RETRIED, id=id)
        return self.force(
            node, key, cause, run.unpublished, params=run.params, resumes=id, actor=actor
        )

    def build(self, command: Build) -> Reply:
        nodes = self._nodes(command.jobs)
        keys, params = None, command.params or None
        if params and not nodes:
            nodes = [node for node in self._topology.order if _is_built_with(node, params)]
        if command.partition is not None:
            nodes, keys = self._with_partition(nodes or self._topology.order, command.partition)
        jobs = tuple(node.name for node in nodes)
        request = self._requests.draft(
            "build",
            Reason(Why.BUILD),
            jobs,
            keys=keys,
            force=command.force,
            params=params,
            actor=command.actor,
        )
        request.takers = _takers(nodes if params else self._nodes(command.jobs), params)
        return Reply(request=self._requests.ask(request).id)

    def draft_backfill(self, command: Backfill) -> Request:
        nodes = self._nodes(command.jobs)
        if not any(node.partitions for node in nodes):
            names = ", ".join(node.name for node in nodes[:5]) or "The selection"
            raise UsageError(f"{names} has no partitions. Use `headwater run`.", "selection")
        if command.concurrency is not None and command.concurrency < 1:
            raise UsageError("The concurrency must be 1 or more.", "concurrency")
        return self._requests.draft(
            "backfill",
            Reason(Why.BACKFILL, id=self._state.counters.request + 1),
            tuple(node.name for node in nodes),
            first=command.first,
            last=command.last,
            only=command.only,
            force=command.force,
            concurrency=command.concurrency,
            quiet=command.quiet,
            actor=command.actor,
            params=command.params or None,
            takers=() if command.params_pending else _takers(nodes, command.params),
        )

    def backfill(self, command: Backfill) -> Reply:
        if command.reruns is not None:
            request = draft_rerun(self._topology, self._state, self._requests, command)
            return Reply(request=self._requests.ask(request).id)
        request = self.draft_backfill(command)
        named = self._requests.scope.named(request)
        self._requests.scope.check_size(request, named)
        # An open end means the newest partition as of now, also after a restart.
        newest = max(named, key=lambda ref: ref[0].partitions.falls_due(ref[1]), default=None)
        if request.last is None and newest is not None and newest[0].partitions.periods:
            request.last = newest[0].partitions.split(newest[1])[0]
        self._requests.enter(request)
        self._requests.expand(request)
        return Reply(request=request.id)

    def steer(self, command: SteerRequest) -> Reply:
        request = self._state.request(command.request)
        if request is None or not request.asked:
            raise NotFoundError(f"There is no backfill {command.request}.", "id")
        if not request.live:
            raise UsageError(f"It has already ended: it is {request.state}.", "id")
        order = self._demand.order(request)
        if command.action == "cancel":
            served = {want.run.id: want for want in order.wants.values() if want.run}
            self._requests.close(order, RequestState.CANCELLED)
            limit = command.actor.project if command.actor else ""
            for run in list(self._state.runs.values()):
                node = self._topology.jobs.get(run.job)
                if limit and (node is None or node.job.project != limit):
                    continue  # another project's run finishes, though this request began it
                if run.id in served or request.id in (run.request, *run.backfills):
                    self._cancel_unless_wanted(run)
        else:
            request.state = RequestState.PAUSED if command.action == "pause" else RequestState.OPEN
            self._state.save_request(request)
            self._demand.reconsider(order)
        return Reply(request=request.id)

    def cancel(self, command: CancelRun) -> Reply:
        run = self._run(command.run)
        node = self._topology.jobs.get(run.job)
        ended = f"Run {run.id} has already ended: it is {run.state}."
        if run.live:
            self._runs.cancel(run)
        elif node is None or not node.job.per_update:
            raise UsageError(ended, "run")
        elif not per_update.is_last_try(self._state, node, run):
            raise UsageError(
                f"{ended} Only the last run of an update that is still unhandled can give it up: "
                f"see `headwater why {run.job}`.",
                "run",
            )
        elif command.keep_update:
            raise UsageError(f"{ended} {Reason(Why.UPDATE_HELD, id=run.id)}", "run")
        else:
            self._runs.give_up((node, run.key))
        return Reply()

    def _cancel_unless_wanted(self, run: Run) -> None:
        node = self._topology.jobs.get(run.job)
        wants = self._demand.on((node, run.key)) if node and not run.ad_hoc else ()
        wants = [want for want in wants if want.run is run or want.kind is not FOLLOWER]
        wants = [want for want in wants if want.order is not None or want.run is run]
        if not (wants or run.woken):
            self._runs.cancel(run)
        # It goes on for their sake, so what it wakes must not be left to the cancelled one alone.
        for want in wants:
            self._runs.share(run, want)

    def force(
        self, node: JobNode, key: str | None, cause: Reason, unpublished: bool, **details: Any
    ) -> Reply:
        if unpublished and key is not None:
            refuse_unready(self._relations, (node, key))
        if key is None or unpublished:
            request = self._requests.open("trigger", cause, (), keys=(), **details)
            order = self._demand.order(request)
            self._admission.admit_ad_hoc(node, order, key or "", unpublished=unpublished)
        else:
            request = self._requests.draft(
                "trigger", cause, (node.name,), keys=(key,), force=True, **details
            )
            self._requests.ask(request)
            if request.frozen:
                self._requests.close(self._demand.order(request), RequestState.FAILED)
        return Reply(request=request.id)

    def _with_partition(
        self, nodes: list[JobNode], text: str
    ) -> tuple[list[JobNode], tuple[str, ...]]:
        """The jobs that have such a partition, and the unpartitioned ones, with their keys."""
        found: dict[JobNode, str] = {}
        refusal = UsageError("Nothing in the selection has partitions.", "partition")
        for node in reversed(nodes):
            try:
                if node.has_slots:
                    found[node] = self._key(node, text) if node.partitions else ""
            except UsageError as error:
                refusal = error
        if not any(found.values()):
            raise refusal
        return list(found), tuple(found.values())

    def _key(self, node: JobNode, text: str) -> str:
        if not node.partitions:
            raise UsageError(f"{node.name} has no partitions, so name none.", "partition")
        key = parse_key(node.partitions, text, due_at=self._state.now)
        if node.partitions.is_retired(key):
            raise UsageError(str(retired_reason(self._state, node, key)), "partition")
        return key

    def _nodes(self, names: tuple[str, ...]) -> list[JobNode]:
        return list(dict.fromkeys(map(self._topology.job, names)))

    def _run(self, id: int) -> Run:
        if (run := self._state.run(id)) is None:
            raise NotFoundError(f"There is no run {id}.", "run")
        return run


def _takers(nodes: list[JobNode], params: dict[str, Any] | None) -> tuple[str, ...]:
    """Refuse params that do not fit the jobs of a request, or return the jobs that get them."""
    if params and len(msgspec.json.encode(params)) > MAX_EXTRA_BYTES:
        raise UsageError(f"The params are over {MAX_EXTRA_BYTES:,} bytes.", "params")
    if params and not nodes:
        raise UsageError("Every job is manual, so name the one that the params are for.", "params")
    return tuple(takers({node.name: node.job.params for node in nodes}, params or {}))


def _is_built_with(node: JobNode, params: dict[str, Any]) -> bool:
    """A build of everything passes over manual jobs, but for those that await these very params."""
    return node.mode is not Mode.MANUAL or not params.keys().isdisjoint(required(node.job.params))
