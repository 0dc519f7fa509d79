"""What keeps a wanted slot from running now."""

from collections.abc import Iterator

from headwater.model.reasons import Reason, Why
from headwater.model.records import RequestState, RunState
from headwater.model.times import NEVER
from headwater.model.topology import Arrow, AssetNode, JobNode, Mode
from headwater.plan.memory import per_update
from headwater.plan.memory.state import Ref
from headwater.plan.rules.adjacency import is_too_wide
from headwater.plan.rules.inputs import Inputs, Lack, awaited_past
from headwater.plan.rules.relations import Relations
from headwater.plan.wants.demand import Demand, Obstacle, Want, Work, paused_reason
from headwater.plan.wants.holding import Holding
from headwater.plan.wants.kinds import FOLLOWER, Awaits

_REMEMBERED_SLOTS = 200_000
_LONG_SEARCH = 16  # tests made. A shorter search is cheaper to repeat than to keep

_Stop = tuple[JobNode, str | None]  # a slot on the way upstream, or with None any slot of a job


class Obstacles:
    def __init__(self, relations: Relations, demand: Demand) -> None:
        self._relations = relations
        self._state = relations.state
        self._inputs = Inputs(relations)
        self._demand = demand
        self._holding = Holding(relations, demand)
        # For a slot, a position such that no work in or above it was caused up to there. New work
        # has later causes, so that stays true, and a wave crosses the graph in linear time.
        self._clear: dict[tuple[_Stop, bool], int] = {}
        self._unblockings = 0
        self._checks = 0  # counts up, to tell how long a search was

    def find(self, want: Want) -> Obstacle | None:
        node, key = want.ref
        state = self._state
        if want.order is not None and want.order.request.state is RequestState.PAUSED:
            return Obstacle(Reason(Why.PAUSED, detail=f"Backfill {want.order.request.id}"), False)
        if obstacle := self.feeder(want):
            return obstacle
        held = state.is_paused if want.kind is FOLLOWER else state.holds_back
        if not want.asked and held(node.name):
            return Obstacle(paused_reason(state.paused, node.name), False)
        if not self._relations.is_due(node, key):
            due = node.partitions.falls_due(key)
            return Obstacle(Reason(Why.NOT_DUE, node.name, key, due), False, until=due)
        if state.reviews.checked and (obstacle := self._holding.obstacle(want)):
            return obstacle
        # A slot with many parents is looked at as each one finishes. To start from the first each
        # time would be quadratic, so a long search goes on from where it stopped. What it passed
        # may have changed since, so only a whole new search can say that nothing is in the way.
        if want.search is not None and (obstacle := next(want.search, None)):
            return obstacle
        search, before = self._search(want), self._checks
        obstacle = next(search, None)
        want.search = search if obstacle and self._checks - before > _LONG_SEARCH else None
        return obstacle

    def feeder(self, want: Want) -> Obstacle | None:
        """A backfill runs a slot once, after all of its own slots that write to it."""
        while want.feeders and want.order is not None:
            if (peer := want.order.wants.get(want.feeders[-1])) is None:
                want.feeders.pop()
            elif peer.unblocked:
                return _busy(peer.ref)
            else:
                name, key = peer.ref[0].name, peer.ref[1]
                reason = Reason(Why.PARENT_BLOCKED, name, per_update.shown_key(*peer.ref))
                return Obstacle(reason, False, ((name, key),))
        return None

    def _search(self, want: Want) -> Iterator[Obstacle]:
        """Yield each obstacle in turn, and each again for as long as it stands."""
        node, key = want.ref
        for arrow in node.needs:
            asset = arrow.asset
            while is_too_wide(arrow, key):
                yield Obstacle(Reason(Why.TOO_LARGE, asset.name), False)
            keys = self._relations.required(arrow, key)
            self._checks += 1
            for writer in asset.writers if asset.owner is None or keys is None else ():
                self._checks += 1
                while busy := self._busy_at(want, (writer, None), asset):
                    yield _busy(busy)
            while keys is None and (lack := self._inputs.of_any(arrow, want.ref)):
                yield _blocked_by(lack)
            for parent in keys or ():
                self._checks += 1
                while obstacle := self._parent(want, arrow, parent):
                    yield obstacle
        while node.job.depends_on_past and (obstacle := self._past(want)):
            yield obstacle
        while node.job.cascades and (obstacle := self._earlier_periods(want)):
            yield obstacle
        woken = want.is_wake or want.kind is FOLLOWER
        while woken and node.job.debounce and (obstacle := self._debounce(want.ref)):
            yield obstacle
        if node.needs and want.kind.awaits in (Awaits.ARRIVING, Awaits.ANCESTORS):
            yield from self._earlier_work(want)

    def _parent(self, want: Want, arrow: Arrow, key: str) -> Obstacle | None:
        asset, owner = arrow.asset, arrow.asset.owner
        lack = self._inputs.of_partition(arrow, want.ref, key, want.kind.tolerance)
        if owner is not None:
            work = self._demand.work.get(owner, {}).get(key)
            if work and (lack or self._is_awaited(want, (owner, key), work, asset)):
                return _busy((owner, key), asset)
            if not lack and want.order is not None and (owner, key) in want.order.wants:
                reason = Reason(Why.PARENT_BLOCKED, owner.name, key)
                return Obstacle(reason, False, ((owner.name, key),))
        return lack and _blocked_by(lack)

    def _past(self, want: Want) -> Obstacle | None:
        node = want.ref[0]
        if (earlier := awaited_past(want.ref)) is None:
            return None
        if earlier in self._demand.work.get(node, ()):
            reason = Reason(Why.AWAITS_PAST, node.name, earlier)
            return Obstacle(reason, True, ((node.name, earlier),))
        return _blocked_by(lack) if (lack := self._inputs.of_past(want.ref)) else None

    def _earlier_periods(self, want: Want) -> Obstacle | None:
        """A cascade that has begun goes on, so that a stream of corrections cannot starve it."""
        node, key = want.ref
        if self._state.slot(node, key).carried:
            return None
        want.yields_up_to = want.yields_up_to or self._state.last_root
        for other, earlier in self._demand.earlier.nearest(want.ref):
            work = self._demand.work[other][earlier]
            if (work.root if want.filling else work.live_root) > want.yields_up_to:
                continue
            cascades = self._relations.cascades
            if other is not node or cascades.reach((node, earlier)) >= node.partitions.number(key):
                return _busy((other, earlier))
        return None

    def _debounce(self, ref: Ref) -> Obstacle | None:
        debounce, slot = ref[0].job.debounce, self._state.slot(*ref)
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
        awaits = want.kind.awaits
        if awaits is Awaits.NOTHING or (awaits is Awaits.CASCADES and not ref[0].job.cascades):
            return False
        if (work.root if want.filling else work.live_root) > want.waits_up_to:
            return False
        return asset is None or not self._has_written(ref, asset)

    def _has_written(self, ref: Ref, asset: AssetNode) -> bool:
        """Whether a DAG that is still running is past the steps that write an asset."""
        if len(ref[0].job.steps) == 1 or (run := self._state.live(*ref)) is None:
            return False
        # The last writer is the likeliest to be unfinished.
        writing = (run.steps.get(step.name) for step in reversed(ref[0].steps_writing(asset.name)))
        return all(done is not None and done.outcome is not None for done in writing)

    def _earlier_work(self, want: Want) -> Iterator[Obstacle]:
        """Find earlier work further up that will come down through jobs that follow changes."""
        demand = self._demand
        if self._unblockings != demand.unblockings or len(self._clear) > _REMEMBERED_SLOTS:
            self._clear, self._unblockings = {}, demand.unblockings
        lowest = demand.lowest_busy_level()
        everything, interrupted = want.kind.awaits is Awaits.ANCESTORS, False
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
                    clear_up_to = self._clear.get((stop, want.filling), 0)
                    if not everything and clear_up_to >= want.waits_up_to:
                        continue
                    self._checks += 1
                    while busy := self._busy_at(want, stop, arrow.asset):
                        interrupted = True
                        yield _busy(busy, arrow.asset)
                    seen[stop] = None
                    if everything or parent.mode in (Mode.EAGER, Mode.CONDITION):
                        frontier.append(stop)
        for stop in () if interrupted else seen:
            if stop[1] not in demand.work.get(stop[0], ()):
                self._clear[stop, want.filling] = want.waits_up_to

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


def _busy(ref: Ref, asset: AssetNode | None = None) -> Obstacle:
    name, key = ref[0].name, ref[1]
    places = ((name, key),) if asset is None else ((name, key), (asset.name, key))
    shown = per_update.shown_key(*ref)
    return Obstacle(Reason(Why.UPSTREAM_BUSY, name, shown), True, places)


def _blocked_by(lack: Lack) -> Obstacle:
    return Obstacle(lack.reason, False, lack.places, lack.reason.time or NEVER)
