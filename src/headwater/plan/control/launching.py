"""Runs that a step or a sensor asks for. Unlike a person's, they wait during a pause."""

from collections.abc import Callable
from typing import NamedTuple

from headwater.model.commands import Reply
from headwater.model.errors import UsageError
from headwater.model.questions import MAX_LAUNCHED_SLOTS, Launch, NewRun
from headwater.model.reasons import Reason, Why
from headwater.model.records import RequestKind
from headwater.model.topology import JobNode, Topology
from headwater.plan.control.steering import Steering
from headwater.plan.memory.state import State
from headwater.plan.wants.demand import Demand
from headwater.plan.wants.requests import Requests


class _Checked(NamedTuple):
    run: NewRun
    slots: list[tuple[JobNode, str | None]]  # None for a run that is ad hoc


class Launching:
    def __init__(
        self,
        topology: Topology,
        state: State,
        demand: Demand,
        requests: Requests,
        steering: Steering,
    ) -> None:
        self._topology = topology
        self._state = state
        self._demand = demand
        self._requests = requests
        self._steering = steering

    def launch(self, command: Launch, record: Callable[[Launch], Reply]) -> Reply:
        """Its runs are checked before `record` stores its updates, so all is done or nothing."""
        if sum(len(run.jobs) for run in command.runs) > MAX_LAUNCHED_SLOTS:
            raise UsageError(
                f"{command.by} asks for over {MAX_LAUNCHED_SLOTS:,} runs at once. "
                "Have it ask for fewer each time, or use a backfill."
            )
        checked = [self._check(run) for run in command.runs]
        reply = record(command)
        cause = Reason(Why.LAUNCHED, detail=command.by)
        for run, slots in checked:
            for node in (node for node, key in slots if key is None):
                self._steering.force(node, None, cause, False, params=run.params)
            named = [
                (node.name, key)
                for node, key in slots
                if key is not None and not (run.once and self._is_taken(node, key))
            ]
            if named:
                jobs, keys = zip(*named, strict=True)
                # With no server, only what people ask for runs, and a person began this.
                kind: RequestKind = "trigger" if self._state.asked_only else "launch"
                self._requests.expand(
                    self._requests.open(kind, cause, jobs, keys=keys, force=True, params=run.params)
                )
        return reply

    def _check(self, run: NewRun) -> _Checked:
        slots = []
        for job, partition in zip(run.jobs, run.partitions, strict=True):
            node = self._topology.job(job)
            slots.append((node, self._steering.key_to_run(node, partition, run.params)))
        return _Checked(run, list(dict.fromkeys(slots)))

    def _is_taken(self, node: JobNode, key: str) -> bool:
        slot = self._state.slot(node, key)
        is_wanted = any(want.order is not None for want in self._demand.on((node, key)))
        return bool(slot.complete or slot.outcome or self._state.live(node, key) or is_wanted)
