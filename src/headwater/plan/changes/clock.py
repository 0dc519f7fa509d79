"""Mends what was stored while the clock read far ahead.

Left alone, a time in the future would keep crons and periods from firing until it came round, and
make old data look new.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from headwater.model.facts import Bookings, Progress
from headwater.model.reasons import label
from headwater.model.records import Run, Slot
from headwater.model.times import format_duration, format_time
from headwater.model.topology import AssetNode, JobNode, Topology
from headwater.plan.changes.waking import Change, Waking
from headwater.plan.memory import incidents
from headwater.plan.memory.durations import JUMP_SECONDS, forget_jump
from headwater.plan.memory.state import State
from headwater.plan.rules.freshness import old_code_reasons
from headwater.plan.rules.relations import Relations
from headwater.plan.rules.retries import LONGEST_RETRY_DELAY_SECONDS
from headwater.plan.rules.sizes import tell

_SLOT_TIMES = "started", "ended", "behind", "owed", "woken_at", "changed_at"
_RUN_TIMES = "created", "run_after", "start_by", "started", "absorbs", "behind", "owed"


def mend_future(topology: Topology, state: State) -> dict[JobNode, tuple[str, ...]]:
    """Bring each stored time that lies ahead back to the last moment known to be true.

    That is never later than what the clock should have read, so no lag is hidden. Returns the jobs
    whose periods had fallen due too soon, each with the partitions that were built.
    """
    times, now = list(_stored_times(state, topology.order, topology.assets.values())), state.now
    if (furthest := max(times, default=now)) <= now + JUMP_SECONDS:
        return {}
    known = [time for time in (*times, state.jumped_from) if 0 < time <= now]
    mender = _Mender(state, max(known, default=now))
    mender.facts(topology)
    mender.work(topology)
    for node in topology.order:
        mender.slots(node)
    for progress in state.progress.values():
        mender.progress(progress)
    message = (
        f"The clock has gone back by {format_duration(furthest - now)} or more: it had read "
        f"{format_time(furthest)}. Schedules go on from {format_time(now)}, and partitions that "
        "were built ahead of their time run again when they fall due. Check this machine's clock."
    )
    tell(state, "clock", message)
    return mender.built_early


def take_up_newest(relations: Relations, waking: Waking, node: JobNode) -> None:
    """New code, and updates with no period, went to a period that is not the newest after all."""
    state = relations.state
    change = Change(state.now, state.new_root())
    arrows = [arrow for arrow in node.inputs if not arrow.asset.partitions.periods]
    for key in relations.open_periods(node):
        ref, slot, run = (node, key), state.slot(node, key), state.live(node, key)
        if position := run.position if run else slot.tried:
            waking.catch_up(ref, arrows, position, change)
        if slot.owed is None and (reasons := old_code_reasons(node, slot)):
            waking.owe(ref, reasons[-1], change)


def reads_ahead(state: State, nodes: Iterable[JobNode], assets: Iterable[AssetNode]) -> bool:
    """Whether `mend_future` has work to do, given that only these can have brought any."""
    return max(_stored_times(state, nodes, assets), default=0.0) > state.now + JUMP_SECONDS


def _stored_times(
    state: State, nodes: Iterable[JobNode], assets: Iterable[AssetNode]
) -> Iterator[float]:
    yield from (tick.last for tick in state.ticks.values())
    yield from (run.started or run.created for run in state.runs.values())
    yield from (each.since for group in state.incidents.values() for each in group.values())
    yield from (request.created for request in state.requests.values())
    yield from (state.arrivals(asset).time for asset in assets)
    for node in nodes:
        if (progress := state.progress.get((node.name, node.scheme))) is None:
            continue
        yield max(progress.since, progress.updated or 0.0)
        if progress.due is not None and (periods := progress.partitions.periods):
            yield periods.falls_due(progress.due)
        yield from (max(s.ended, s.changed_at) for s in state.book(node).pending.values())


class _Mender:
    def __init__(self, state: State, true_time: float) -> None:
        self._state = state
        self._true_time = true_time
        self.built_early: dict[JobNode, tuple[str, ...]] = {}

    def facts(self, topology: Topology) -> None:
        state = self._state
        for tick in state.ticks.values():
            if self._bring_back(tick, "last"):
                tick.fired = None
                state.save(tick)
        for asset in topology.assets.values():
            arrivals, periods = state.arrivals(asset), asset.partitions.periods
            if periods and arrivals.due is not None and periods.falls_due(arrivals.due) > state.now:
                arrivals.due = periods.newest_due(self._true_time)
                state.save(arrivals)
            if self._bring_back(arrivals, "time"):
                state.save(arrivals)
        for watchers in state.watchers.values():
            for health in watchers.values():
                if self._bring_back(health, "last_good"):
                    state.save(health)
        for notice in state.notices.values():
            if self._bring_back(notice, "time"):
                state.save(notice)
        for (kind, name), open_ones in list(state.incidents.items()):
            for incident in list(open_ones.values()):
                if kind in ("late", "overdue") and incident.since > state.now:
                    state.drop(incident)
                    message = f"{label(name, incident.key)} was {kind} only by a wrong clock."
                    incidents.alert(state, "recovered", name, incident.key, message)
                elif self._bring_back(incident, "since"):
                    state.save(incident)
        state.save(Bookings())

    def work(self, topology: Topology) -> None:
        state = self._state
        for request in state.requests.values():
            if self._bring_back(request, "created", "threshold"):
                state.save_request(request)
        for attempt in state.attempts.values():
            if self._bring_back(attempt, "started"):
                state.save_attempt(attempt)
                state.runs[attempt.run].mistimed = True
        for run in list(state.runs.values()):
            self._run(run, topology.jobs.get(run.job))

    def slots(self, node: JobNode) -> None:
        state, partitions = self._state, node.partitions
        progress = state.progress.get((node.name, node.scheme))
        slots = state.book(node).pending
        if progress is not None and (progress.updated or 0.0) > state.now:
            slots = state.slots(node.name, node.scheme)
            built = (key for key, slot in slots.items() if slot.complete and partitions.has(key))
            progress.built_early = tuple(k for k in built if partitions.falls_due(k) > state.now)
            if progress.built_early:
                self.built_early[node] = progress.built_early
        periods, due = partitions.periods, progress.due if progress else None
        if periods and due is not None and periods.falls_due(due) > state.now:
            self.built_early.setdefault(node, ())
        for slot in list(slots.values()):
            if slot.pending and partitions.falls_due(slot.key) > state.now:
                self._withdraw(slot)
            if slot.cutoff is not None or self._is_ahead(slot, _SLOT_TIMES):
                self._bring_back(slot, *_SLOT_TIMES)
                slot.cutoff = None
                state.save_slot(slot)

    def progress(self, progress: Progress) -> None:
        state, periods = self._state, progress.partitions.periods
        if (progress.updated or 0.0) > state.now:
            forget_jump(progress)
        self._bring_back(progress, "since", "updated", "unloaded")
        if periods and progress.due is not None and periods.falls_due(progress.due) > state.now:
            # What fell due since the true time may have been built before its data was whole.
            progress.due = periods.newest_due(self._true_time)
        state.save(progress)

    def _run(self, run: Run, node: JobNode | None) -> None:
        state = self._state
        self._bring_back(run, *_RUN_TIMES)
        for step in run.steps.values():
            if (step.retry_at or 0.0) > state.now + LONGEST_RETRY_DELAY_SECONDS:
                step.retry_at = state.now
            if step.wait and step.wait.since > state.now:
                step.wait, run.mistimed = replace(step.wait, since=self._true_time), True
            if (step.seconds or 0.0) > state.now - run.created:
                run.mistimed = True
        if node is not None and node.scheme == run.scheme and not run.ad_hoc:
            early = node.partitions.falls_due(run.key) > state.now
            run.cancelling |= early and run.started is None
        state.save_run(run)

    def _withdraw(self, slot: Slot) -> None:
        """Its period has not ended after all. It is owed again when it does."""
        slot.behind = slot.owed = slot.reason = None
        slot.woken, slot.backfills = 0, ()
        self._state.save_slot(slot)

    def _is_ahead(self, row: object, names: tuple[str, ...]) -> bool:
        return any((getattr(row, name) or 0.0) > self._state.now for name in names)

    def _bring_back(self, row: object, *names: str) -> bool:
        ahead = [name for name in names if self._is_ahead(row, (name,))]
        for name in ahead:
            setattr(row, name, self._true_time)
        return bool(ahead)
