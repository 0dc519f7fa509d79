"""What keeps a wanted slot from running now."""

from typing import NamedTuple

from headwater.model.reasons import Reason, Why
from headwater.model.records import RequestState, RunState, Slot
from headwater.model.times import NEVER
from headwater.model.topology import Arrow, AssetNode, JobNode, Mode
from headwater.plan.memory.state import Ref
from headwater.plan.rules.relations import Relations, Standing
from headwater.plan.wants.demand import Demand, Want, Work

_REMEMBERED_SLOTS = 200_000

Place = tuple[str, str | None]  # a job or an asset, and a key or None for any
_Stop = tuple[JobNode, str | None]


class Obstacle(NamedTuple):
    reason: Reason
    passing: bool  # it will clear with nobody's help
    places: tuple[Place, ...] = ()  # look again when one of these changes
    until: float = NEVER  # or at this time


class Obstacles:
    def __init__(self, relations: Relations, demand: Demand) -> None:
        self._relations = relations
        self._state = relations.state
        self._demand = demand
        # Slots with nothing under way in or above them that was caused up to some position. That
        # stays true, as new work has later causes, so a wave crosses the graph in linear time.
        self._quiet: dict[tuple[_Stop, bool], int] = {}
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
        for arrow in node.inputs:
            if obstacle := self._input(want, slot, arrow):
                return obstacle
        if node.job.depends_on_past and (obstacle := self._past(want)):
            return obstacle
        if want.is_wake and node.job.debounce and (obstacle := self._debounce(node, slot)):
            return obstacle
        if node.inputs and want.kind in ("wake", "tick", "schedule"):
            return self._unsettled(want)
        return None

    def _input(self, want: Want, slot: Slot, arrow: Arrow) -> Obstacle | None:
        asset, owner = arrow.asset, arrow.asset.owner
        if arrow.reader.job.per_update:
            return None
        keys = self._relations.required(arrow, slot.key)
        if owner is None or keys is None:
            for writer in asset.writers:
                if busy := self._busy_at(want, (writer, None), asset):
                    return _busy(busy)
        if keys is None:
            if arrow.in_condition or slot.complete or self._relations.has_any(asset):
                return None
            return self._missing(asset, None)
        for key in keys:
            standing = self._relations.standing(asset, key)
            lacking = standing is Standing.MISSING or standing is Standing.FAILED
            if standing is Standing.FAILED and want.kind == "trigger":
                lacking = self._state.head(asset, key) is None
            lacking &= not arrow.in_condition
            if owner is not None:
                work = self._demand.work.get(owner, {}).get(key)
                if work and (lacking or self._is_awaited(want, (owner, key), work, asset)):
                    return _busy((owner, key), asset)
                if not lacking and want.order is not None and (owner, key) in want.order.wants:
                    return _blocked(Why.PARENT_BLOCKED, owner.name, key)
            elif not key and (slot.complete or want.kind not in ("wake", "target")):
                # With no partitions and no owner, an asset may well exist unannounced.
                lacking = False
            if lacking and owner is not None and standing is Standing.FAILED:
                return _blocked(Why.PARENT_FAILED, owner.name, key, asset.name)
            if lacking:
                return self._missing(asset, key)
        return None

    def _missing(self, asset: AssetNode, key: str | None) -> Obstacle:
        reason = missing_reason(self._relations, asset, key or "")
        writers = ((writer.name, key if asset.owner else None) for writer in asset.writers)
        return Obstacle(reason, False, ((asset.name, key), *writers), reason.time or NEVER)

    def _past(self, want: Want) -> Obstacle | None:
        node, key = want.ref
        if (earlier := node.partitions.previous(key)) is None:
            return None
        slot = self._state.slot(node, earlier)
        busy = earlier in self._demand.work.get(node, ())
        if slot.complete and slot.outcome is not RunState.FAILED and not busy:
            return None
        return Obstacle(Reason(Why.AWAITS_PAST, node.name, earlier), busy, ((node.name, earlier),))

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
        if want.order is not None and (peer := want.order.wants.get(ref)) and peer.moving:
            return True
        if want.kind == "target":
            return False  # it has pulled all that it needs, and has no time for the rest
        if (work.root if want.filling else work.live_root) > want.noted:
            return False
        return asset is None or not self._has_written(ref, asset)

    def _has_written(self, ref: Ref, asset: AssetNode) -> bool:
        """Whether a DAG that is still running is past the steps that write an asset."""
        steps = ref[0].job.steps
        if len(steps) == 1 or (run := self._state.live(*ref)) is None:
            return False
        writing = (run.steps.get(step.name) for step in steps if asset.name in step.writes)
        return all(done is not None and done.outcome is not None for done in writing)

    def _unsettled(self, want: Want) -> Obstacle | None:
        """Find earlier work further up that will come down through jobs that follow changes."""
        demand = self._demand
        if want.ref[0].job.per_update:
            return None
        if self._revived != demand.revived or len(self._quiet) > _REMEMBERED_SLOTS:
            self._quiet, self._revived = {}, demand.revived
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
                    if not everything and self._quiet.get((stop, want.filling), 0) >= want.noted:
                        continue
                    if busy := self._busy_at(want, stop, arrow.asset):
                        return _busy(busy, arrow.asset)
                    seen[stop] = None
                    if everything or parent.mode in (Mode.EAGER, Mode.CONDITION):
                        frontier.append(stop)
        for stop in seen:
            if stop[1] not in demand.work.get(stop[0], ()):
                self._quiet[stop, want.filling] = want.noted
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


def _blocked(kind: Why, name: str, key: str, also: str | None = None) -> Obstacle:
    return Obstacle(Reason(kind, name, key), False, ((name, key), (also or name, key)))


def missing_reason(relations: Relations, asset: AssetNode, key: str) -> Reason:
    if key and asset.owner is not None and not relations.is_due(asset.owner, key):
        return Reason(Why.PARENT_NOT_DUE, asset.name, key, asset.partitions.falls_due(key))
    return Reason(Why.PARENT_MISSING if asset.writers else Why.AWAITS_UPDATE, asset.name, key)
