"""What the passing of time brings: periods that fall due, ticks, and external deadlines.

Each is followed from a stored point, so whatever passed while the scheduler was down is caught up
when it starts, and nothing is counted twice.
"""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import compress

from headwater.model.conditions import leaves
from headwater.model.cron import Cron
from headwater.model.facts import PASSING_TOPIC, Tick
from headwater.model.periods import Periods
from headwater.model.reasons import Reason, Why
from headwater.model.records import Request, RequestKind, RequestState
from headwater.model.times import NEVER
from headwater.model.topology import AssetNode, JobNode, Mode, Topology
from headwater.plan.changes.waking import Change, Waking
from headwater.plan.changes.working_days import Expiries
from headwater.plan.memory import incidents
from headwater.plan.memory.durations import JUMP_SECONDS
from headwater.plan.memory.state import Ref
from headwater.plan.memory.timers import Timers
from headwater.plan.rules import conditions
from headwater.plan.rules.freshness import has_silent_input
from headwater.plan.rules.relations import Relations
from headwater.plan.rules.sizes import Sizes
from headwater.plan.wants.demand import Demand, Order
from headwater.plan.wants.kinds import KINDS
from headwater.plan.wants.requests import Requests

# After an outage, watchers get this long to find what arrived before it is called overdue.
_FIRST_LOOK_SECONDS = 30.0

_NOTICE_SECONDS = 86400.0

_OnTick = Callable[[Tick, float, float], None]  # with the first and the last tick that passed


class Clockwork:
    def __init__(
        self,
        relations: Relations,
        waking: Waking,
        demand: Demand,
        requests: Requests,
        *,
        deciding: bool,
    ) -> None:
        self._deciding = deciding
        self._relations = relations
        self._state = relations.state
        self._waking = waking
        self._demand = demand
        self._requests = requests
        self._sizes = Sizes(relations)
        self._dues = Timers()
        self._ticks = Timers()
        self._orders: dict[tuple[str, str], list[int]] = {}  # the open requests of each cron
        self._followed: dict[str, tuple[_OnTick, float]] = {}  # by tick, for those who only look

    @property
    def next_time(self) -> float:
        return min(self._dues.next_time, self._ticks.next_time)

    def fire(self) -> None:
        # Periods first: a tick at midnight runs the day that ends then.
        self._dues.fire(self._state.now)
        self._ticks.fire(self._state.now)
        for topic, notice in list(self._state.notices.items()):
            if topic.startswith(PASSING_TOPIC) and self._state.now > notice.time + _NOTICE_SECONDS:
                self._state.drop(notice)

    def at(self, name: Hashable, time: float, action: Callable[[], None]) -> None:
        """Have something else follow the periods, ahead of any tick."""
        self._dues.set(name, time, action)

    def start(self, topology: Topology) -> None:
        state = self._state
        unused = dict(state.ticks)
        self.expiries = Expiries(state, topology.graph, self._dues)

        def follow(role: str, name: str, cron: Cron, on_tick: _OnTick, grace: float = 0) -> None:
            new = Tick(role, name, cron, state.now)
            unused.pop(new.identity, None)
            if (tick := state.ticks.get(new.identity)) is None:
                state.save(tick := new)
            elif tick.cron != cron:  # its holidays were edited
                tick.cron = cron
                state.save(tick)
            if not self._deciding:
                self._followed[tick.identity] = on_tick, grace
            self._arm(tick, on_tick, grace)

        self._find_orders(topology)
        for node in topology.order:
            job = node.job
            if job.partitions.periods:
                self._job_due(node, job.partitions.periods)
            if job.cron:
                follow("job", node.name, job.cron, partial(self._run, "tick", [node]))
            for leaf in leaves(job.condition) if job.condition else ():
                if isinstance(leaf, Cron):
                    follow("condition", node.name, leaf, partial(self._condition_tick, node))
        for schedule in topology.graph.schedules:
            members = [topology.jobs[name] for name in schedule.jobs]
            follow(
                "schedule", schedule.name, schedule.cron, partial(self._run, "schedule", members)
            )
        for asset in topology.assets.values():
            if asset.asset.complete_by_time and asset.partitions.periods:
                self._stream_due(asset, asset.partitions.periods)
            if asset.asset.due_by and not asset.owner:
                grace = _FIRST_LOOK_SECONDS if asset.asset.watches else 0
                on_tick = partial(self._deadline, asset)
                follow("deadline", asset.name, asset.asset.due_by, on_tick, grace)
        for tick in unused.values():
            state.drop(tick)

    def serve(self, topology: Topology, waking: Waking, demand: Demand, requests: Requests) -> None:
        """Go on with other parts, whose wants are made anew."""
        self._waking, self._demand, self._requests = waking, demand, requests
        self._find_orders(topology)

    def look_again(self, nodes: list[JobNode], assets: list[AssetNode], ticks: list[Tick]) -> None:
        """Do as `start` does, for some whose stored points were replaced."""
        self.expiries.announce()
        for node in nodes:
            if node.partitions.periods:
                self._job_due(node, node.partitions.periods)
        for asset in assets:
            if asset.asset.complete_by_time and asset.partitions.periods:
                self._stream_due(asset, asset.partitions.periods)
        for tick in ticks:
            self._arm(self._state.ticks[tick.identity], *self._followed[tick.identity])

    def _find_orders(self, topology: Topology) -> None:
        self._orders = {}
        for request in self._state.requests.values():
            if KINDS[request.kind].from_cron:
                _drop_unscheduled(request, topology)
                self._orders.setdefault((request.kind, request.cause.name), []).append(request.id)

    def _arm(self, tick: Tick, on_tick: _OnTick, grace: float = 0) -> None:
        """A tick that has already passed is put off by `grace`."""
        if grace and not self._deciding:
            return  # it is for watchers to look first, and only a scheduler has those
        time, now = tick.cron.after(tick.last), self._state.now
        action = partial(self._tick, tick.identity, on_tick)
        self._ticks.set(tick.identity, time if time > now else now + grace, action)

    def _tick(self, identity: str, on_tick: _OnTick) -> None:
        tick = self._state.ticks[identity]
        first = tick.cron.after(tick.last)
        tick.last = tick.fired = max(first, tick.cron.before(self._state.now))
        self._state.save(tick)
        on_tick(tick, first, tick.last)
        self._arm(tick, on_tick)

    def _newly_due(self, periods: Periods, last: int | None) -> tuple[list[int], float]:
        """The periods that have fallen due after `last`, and when the next one does."""
        first = periods.first if last is None else last + 1
        newest = periods.newest_due(self._state.now)
        numbers = [] if newest is None else list(periods.between(first, newest))
        following = periods.following(numbers[-1] if numbers else first - 1)
        return numbers, NEVER if following is None else periods.falls_due(following)

    def _job_due(self, node: JobNode, periods: Periods) -> None:
        state, partitions = self._state, node.partitions
        progress = state.progress[node.name, node.scheme]
        numbers, following = self._newly_due(periods, progress.due)
        self._dues.set(node, following, partial(self._job_due, node, periods))
        if not numbers:
            return
        if progress.due is not None and node.feeds_target:
            self._waking.superseded(node, periods, progress.due)
        progress.due = due = numbers[-1]
        if early := tuple(k for k in progress.built_early if partitions.number(k) <= due):
            progress.built_early = tuple(
                k for k in progress.built_early if partitions.number(k) > due
            )
        state.save(progress)
        if node.mode is not Mode.MANUAL or node.targeted:
            self._owe_periods(node, periods, numbers)
        if early:  # afterwards, so that their readers wait for them to run again
            self._waking.due_ones_changed(node, early)

    def _owe_periods(self, node: JobNode, periods: Periods, numbers: list[int]) -> None:
        state, partitions = self._state, node.partitions
        root, lookback = state.new_root(), node.job.lookback
        if node.job.latest_only:
            numbers = numbers[-1:]
            self._waking.skip_missed(node)
        if not self._sizes.catch_up(node, numbers[0] - lookback, numbers[-1]):
            numbers, lookback = numbers[-1:], 0
        for number in numbers:
            change = Change(periods.falls_due(number), root)
            keys = self._relations.expected(node, [number])
            state.fetch_slots([(node, key) for key in keys])
            for key in keys:
                earlier: str | None = key
                fell_due = Reason(Why.DUE, time=change.time)
                if state.slot(node, key).complete:  # it was built while the clock read ahead
                    self._waking.fall_behind((node, key), fell_due, change._replace(quiet=True))
                self._waking.owe((node, key), fell_due, change)
                for _ in range(lookback):
                    if (earlier := partitions.previous(earlier or key)) is None:
                        break
                    if partitions.number(earlier) < numbers[0]:
                        self._waking.owe(
                            (node, earlier), Reason(Why.LOOKBACK, node.name, key), change
                        )

    def _stream_due(self, asset: AssetNode, periods: Periods) -> None:
        """Under complete="time", a partition's updates reach its readers when it falls due."""
        state, arrivals = self._state, self._state.arrivals(asset)
        if arrivals.due is None:
            newest = periods.newest_due(state.now)
            # If no period is due yet, count from the present and not from the start. Otherwise
            # moving the start into the past would announce all those periods as new.
            present = periods.number_at(state.now - periods.delay_seconds)
            arrivals.due = min(periods.first, present) - 1 if newest is None else newest
            state.save(arrivals)
        numbers, following = self._newly_due(periods, arrivals.due)
        self._dues.set(asset, following, partial(self._stream_due, asset, periods))
        for number in numbers:
            arrivals.due = number
            state.save(arrivals)
            change = Change(periods.falls_due(number), state.new_root())
            for key in asset.partitions.keys([number], state.names(asset.name)):
                self._waking.completed(asset, key, change)

    def _run(
        self, kind: RequestKind, nodes: list[JobNode], tick: Tick, first: float, last: float
    ) -> None:
        """Ask for a tick's slots, except those that an earlier tick has yet to start."""
        cause = Reason(Why.TICK, tick.name, time=last, detail=str(tick.cron))
        earlier = self._open_orders(kind, tick.name)
        refs: list[Ref] = []
        for node in nodes:
            for key in self._ticked_keys(node, last):
                wants = (order.wants.get((node, key)) for order in earlier)
                if not any(want and not (want.run and want.run.position) for want in wants):
                    refs.append((node, key))
        if not refs:
            return
        jobs, keys = tuple(ref[0].name for ref in refs), tuple(ref[1] for ref in refs)
        request = self._requests.open(kind, cause, jobs, keys=keys)
        self._orders[kind, tick.name].append(request.id)
        for ref in refs:
            if not ref[0].partitions.periods or has_silent_input(self._relations, *ref):
                self._waking.owe(ref, cause, Change(first, request.position, quiet=True))
        self._requests.expand(request)

    def _open_orders(self, kind: RequestKind, name: str) -> list[Order]:
        """A cron's requests that can still advance. A new tick replaces those that are blocked."""
        kept = []
        for id in self._orders.get((kind, name), ()):
            if (request := self._state.requests.get(id)) is not None:
                order = self._demand.order(request)
                if order.unblocked_wants:
                    kept.append(order)
                else:
                    self._requests.close(order, RequestState.CANCELLED)
        self._orders[kind, name] = [order.request.id for order in kept]
        return kept

    def _ticked_keys(self, node: JobNode, time: float) -> list[str]:
        if not node.partitions.periods:
            return self._relations.newest(node)
        pending = self._state.book(node).pending
        woken = [key for key, slot in pending.items() if slot.woken]
        if node.job.outside:  # no update will wake a period whose input changes unannounced
            keys = self._relations.open_periods(node)
            woken += [key for key in keys if has_silent_input(self._relations, node, key)]
        return [key for key in dict.fromkeys(woken) if node.partitions.falls_due(key) <= time]

    def _condition_tick(self, node: JobNode, tick: Tick, first: float, last: float) -> None:
        condition, root = node.job.condition, self._state.new_root()
        reason = Reason(Why.TICK, node.name, time=last, detail=str(tick.cron))
        untried = [key for key, slot in self._state.book(node).pending.items() if not slot.failures]
        for key in dict.fromkeys((*self._relations.newest(node), *untried)):
            if condition and conditions.holds(self._relations, (node, key), condition):
                self._waking.owe((node, key), reason, Change(first, root))

    def _deadline(self, asset: AssetNode, tick: Tick, first: float, last: float) -> None:
        state, partitions, periods = self._state, asset.partitions, asset.partitions.periods
        names = state.names(asset.name)
        if periods is None:
            since = tick.cron.before(last - 1)
            heads = {key: state.head(asset, key) for key in partitions.keys((), names)}
            # An update dated far ahead came under a wrong clock, and vouches for no deadline.
            ahead = state.now + JUMP_SECONDS
            absent = [k for k, head in heads.items() if not (head and since < head.time <= ahead)]
        else:
            # A partition's deadline is the first tick after it falls due.
            oldest = periods.newest_due(tick.cron.before(first - 1) - 0.001)
            numbers, _ = self._newly_due(periods, oldest)
            keys = partitions.keys((n for n in numbers if periods.falls_due(n) < last), names)
            absent = [key for key in keys if state.head(asset, key) is None]
        for key in absent:
            watchers = state.watchers.get(asset.name, {}).values()
            seen = [
                text
                for w in watchers
                for text in (w.notes.get(key) or w.notes.get(""), w.error)
                if text
            ]
            reason = overdue_reason(asset, key, last, "".join(f" {text}" for text in seen))
            incidents.begin(state, "overdue", asset.name, key, str(reason))


def overdue_reason(asset: AssetNode, key: str, noticed: float, detail: str = "") -> Reason:
    """Name the deadline that was missed, which after an outage is not when that was noticed."""
    cron, partitions = asset.asset.due_by, asset.partitions
    assert cron is not None
    due = cron.after(partitions.falls_due(key)) if partitions.periods else cron.before(noticed)
    return Reason(Why.OVERDUE, asset.name, key, due, detail=detail)


def _drop_unscheduled(request: Request, topology: Topology) -> None:
    """A tick that is still waiting does not run a job that has since lost its schedule."""
    nodes = map(topology.jobs.get, request.jobs)
    kept = [bool(node and (node.job.cron or node.schedules)) for node in nodes]
    request.jobs = tuple(compress(request.jobs, kept))
    request.keys = tuple(compress(request.keys or (), kept))
