"""What keeps a wanted slot from running now."""

from typing import NamedTuple

from headwater.model.reasons import Reason, Why
from headwater.model.records import RequestState, RunState, Slot
from headwater.model.times import NEVER
from headwater.model.topology import Arrow, AssetNode, JobNode, Mode
from headwater.plan.memory.state import Ref
from headwater.plan.rules.inputs import Inputs, Lack, Place, Tolerance, awaited_past, needed_inputs
from headwater.plan.rules.relations import Relations
from headwater.plan.wants.demand import Demand, Want, Work

_REMEMBERED_SLOTS = 200_000

_Stop = tuple[JobNode, str | None]


class Obstacle(NamedTuple):
    reason: Reason
    temporary: bool  # it will clear with nobody's help
    places: tuple[Place, ...] = ()  # look again when one of these changes
    until: float = NEVER  # or at this time


class Obstacles:
    def __init__(self, relations: Relations, demand: Demand) -> None:
        self._relations = relations
        self._state = relations.state
        self._inputs = Inputs(relations)
        self._demand = demand
        # Slots with nothing under way in or above them that was caused up to some position. That
        # stays true, as new work has later causes, so a wave crosses the graph in linear time.
        self._clear: dict[tuple[_Stop, bool], int] = {}
        self._revived = 0

    def find(self, want: Want) -> Obstacle | None:
        node, key = want.ref
        state = self._state
        if want.order is not None and want.order.request.state is RequestState.PAUSED:
            return Obstacle(Reason(Why.PAUSED, detail=f"Backfill {want.order.request.id}"), False)
        if not want.asked and state.holds_back(node.name):
            return Obstacle(paused_reason(state.paused, node.name), False)
        if not self._relations.is_due(node, key):
            due = node.partitions.falls_due(key)
            return Obstacle(Reason(Why.NOT_DUE, node.name, key, due), False, until=due)
        slot = state.slot(node, key)
        for arrow in needed_inputs(node):
            if obstacle := self._input(want, slot, arrow):
                return obstacle
        if obstacle := self._past(want):
            return obstacle
        if want.is_wake and node.job.debounce and (obstacle := self._debounce(node, slot)):
            return obstacle
        if node.inputs and want.kind in ("wake", "tick", "schedule"):
            return self._earlier_work(want)
        return None

    def _input(self, want: Want, slot: Slot, arrow: Arrow) -> Obstacle | None:
        asset, owner = arrow.asset, arrow.asset.owner
        keys = self._relations.required(arrow, slot.key)
        if owner is None or keys is None:
            for writer in asset.writers:
                if busy := self._busy_at(want, (writer, None), asset):
                    return _busy(busy)
        if keys is None:
            return _blocked_by(lack) if (lack := self._inputs.of_any(arrow, slot)) else None
        tolerance = Tolerance(want.kind not in ("wake", "target"), want.kind == "trigger")
        for key in keys:
            lack = self._inputs.of_partition(arrow, slot, key, tolerance)
            if owner is not None:
                work = self._demand.work.get(owner, {}).get(key)
                if work and (lack or self._is_awaited(want, (owner, key), work, asset)):
                    return _busy((owner, key), asset)
                if not lack and want.order is not None and (owner, key) in want.order.wants:
                    reason = Reason(Why.PARENT_BLOCKED, owner.name, key)
                    return Obstacle(reason, False, ((owner.name, key),))
            if lack:
                return _blocked_by(lack)
        return None

    def _past(self, want: Want) -> Obstacle | None:
        node = want.ref[0]
        if (earlier := awaited_past(want.ref)) is None:
            return None
        if earlier in self._demand.work.get(node, ()):
            reason = Reason(Why.AWAITS_PAST, node.name, earlier)
            return Obstacle(reason, True, ((node.name, earlier),))
        return _blocked_by(lack) if (lack := self._inputs.of_past(want.ref)) else None

    def _debounce(self, node: JobNode, slot: Slot) -> Obstacle | None:
        debounce = node.job.debounce
        assert debounce is not None
        until = slot.changed_at + debounce.quiet_seconds
        if debounce.max_wait_seconds is not None:
            until = min(until, slot.woken_at + debounce.max_wait_seconds)
        if slot.outcome is not None:
            last = slot.started if slot.outcome is RunState.SUCCEEDED else slot.ended
            until = max(until, last + debounce.min_interval_seconds)
        if until <= self._state.now:
            return None
        # Waiting for quiet with no limit may never end, so nothing downstream waits with it.
        bounded = not debounce.quiet_seconds or debounce.max_wait_seconds is not None
        return Obstacle(Reason(Why.DEBOUNCED, time=until), bounded, until=until)

    def _is_awaited(self, want: Want, ref: Ref, work: Work, asset: AssetNode | None) -> bool:
        """Whether a want waits for the work under way in an upstream slot."""
        if want.order is not None and (peer := want.order.wants.get(ref)) and peer.unblocked:
            return True
        if want.kind == "target":
            return False  # it has pulled all that it needs, and has no time for the rest
        if (work.root if want.filling else work.live_root) > want.waits_up_to:
            return False
        return asset is None or not self._has_written(ref, asset)

    def _has_written(self, ref: Ref, asset: AssetNode) -> bool:
        """Whether a DAG that is still running is past the steps that write an asset."""
        steps = ref[0].job.steps
        if len(steps) == 1 or (run := self._state.live(*ref)) is None:
            return False
        writing = (run.steps.get(step.name) for step in steps if asset.name in step.writes)
        return all(done is not None and done.outcome is not None for done in writing)

    def _earlier_work(self, want: Want) -> Obstacle | None:
        """Find earlier work further up that will come down through jobs that follow changes."""
        demand = self._demand
        if want.ref[0].job.per_update:
            return None
        if self._revived != demand.revived or len(self._clear) > _REMEMBERED_SLOTS:
            self._clear, self._revived = {}, demand.revived
        lowest = min(demand.busy_levels, default=NEVER)
        everything = want.kind == "schedule"
        seen: dict[_Stop, None] = {}
        frontier: list[_Stop] = [want.ref]
        while frontier:
            node, key = frontier.pop()
            if node.level <= lowest:
                continue
            for arrow in node.inputs:
                for stop in self._stops(arrow, key):
                    parent = stop[0]
                    if stop in seen or parent.level < lowest:
                        continue
                    if (
                        not everything
                        and self._clear.get((stop, want.filling), 0) >= want.waits_up_to
                    ):
                        continue
                    if busy := self._busy_at(want, stop, arrow.asset):
                        return _busy(busy, arrow.asset)
                    seen[stop] = None
                    if everything or parent.mode in (Mode.EAGER, Mode.CONDITION):
                        frontier.append(stop)
        for stop in seen:
            if stop[1] not in demand.work.get(stop[0], ()):
                self._clear[stop, want.filling] = want.waits_up_to
        return None

    def _stops(self, arrow: Arrow, key: str | None) -> list[_Stop]:
        owner = arrow.asset.owner
        if owner is None:
            return [(writer, None if writer.scheme else "") for writer in arrow.asset.writers]
        if not owner.scheme:
            return [(owner, "")]
        keys = None if key is None else self._relations.required(arrow, key)
        return [(owner, None)] if keys is None else [(owner, each) for each in keys]

    def _busy_at(self, want: Want, stop: _Stop, asset: AssetNode) -> Ref | None:
        node, key = stop
        slots = self._demand.work.get(node)
        if not slots:
            return None
        for each in slots if key is None else (key,) if key in slots else ():
            if self._is_awaited(want, (node, each), slots[each], asset):
                return node, each
        return None


def paused_reason(paused: set[str], job: str) -> Reason:
    return Reason(Why.PAUSED, detail=job if job in paused else "Scheduling")


def _busy(ref: Ref, asset: AssetNode | None = None) -> Obstacle:
    name, key = ref[0].name, ref[1]
    places = ((name, key),) if asset is None else ((name, key), (asset.name, key))
    shown = "" if ref[0].job.per_update else key
    return Obstacle(Reason(Why.UPSTREAM_BUSY, name, shown), True, places)


def _blocked_by(lack: Lack) -> Obstacle:
    return Obstacle(lack.reason, False, lack.places, lack.reason.time or NEVER)
