"""Compares newly loaded definitions with those that the ledger remembers.

Each slot that is new, or has new code or other inputs, is marked as having a change to absorb.
"""

from collections import Counter
from collections.abc import Callable
from functools import cached_property

from headwater.model.facts import Notice, Progress
from headwater.model.partitions import Partitions
from headwater.model.periods import Periods
from headwater.model.reasons import Reason, Why
from headwater.model.records import RunState, Slot
from headwater.model.topology import JobNode, Mode, Topology
from headwater.plan.changes.leftovers import clear_leftovers
from headwater.plan.changes.names import note_renames
from headwater.plan.changes.orphans import note_orphans
from headwater.plan.changes.pasts import follow_other_past
from headwater.plan.changes.rewiring import Rewiring, wires_of
from headwater.plan.changes.succession import Succession
from headwater.plan.changes.waking import Change, Waking
from headwater.plan.changes.working_days import HolidayEdits
from headwater.plan.memory import incidents, per_update
from headwater.plan.memory.state import State
from headwater.plan.rules.freshness import has_old_code, old_code_reasons
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.relations import Relations
from headwater.plan.rules.sizes import Sizes

_MISSING = Reason(Why.MISSING)


def reconcile(topology: Topology, relations: Relations, waking: Waking) -> None:
    state = relations.state
    replaced: dict[str, Progress] = {}
    for progress in list(state.progress.values()):
        node = topology.jobs.get(progress.job)
        if progress.unloaded is None and (node is None or node.scheme != progress.scheme):
            progress.unloaded, progress.left = state.now, state.counters.position
            state.save(progress)
            replaced[progress.job] = progress
    # Every job gets its `Progress` before any is loaded, since loading one reads its parents'.
    known = {node: state.progress.get((node.name, node.scheme)) for node in topology.order}
    for node, stored in known.items():
        if stored is None:
            state.save(Progress(node.name, node.scheme, state.now))
            state.book(node).all_fetched = True
    note_renames(topology, state)
    note_orphans(topology, state)
    holiday_edits = HolidayEdits(topology, relations)
    loader = _Loader(topology, relations, waking)
    for node, stored in known.items():
        if earlier := replaced.get(node.name):
            _report_scheme(state, node, earlier)
        loader.load(node, stored is None, earlier)
    holiday_edits.apply(waking)
    clear_leftovers(state, topology, replaced)
    loader.reopen_failures()


def recode(topology: Topology, relations: Relations, waking: Waking, nodes: list[JobNode]) -> None:
    """Do the same for jobs that differ from those last loaded in `code_version` alone."""
    loader = _Loader(topology, relations, waking)
    for node in nodes:
        loader.load(node, False, None)


class _Loader:
    def __init__(self, topology: Topology, relations: Relations, waking: Waking) -> None:
        self._topology = topology
        self._rewiring = Rewiring(topology, relations, waking)
        self._returned: list[tuple[JobNode, Slot]] = []  # failed, and set aside until this load
        self._relations = relations
        self._state = relations.state
        self._waking = waking
        self._succession = Succession(relations, waking)
        self._sizes = Sizes(relations)

    @cached_property
    def _change(self) -> Change:
        return Change(self._state.now, self._state.new_root())

    def load(self, node: JobNode, new: bool, earlier: Progress | None) -> None:
        """`earlier` is the job under the scheme that it had until now, if that was another."""
        state, job = self._state, node.job
        progress = state.progress[node.name, node.scheme]
        reads = tuple([arrow.asset.name for arrow in node.inputs])
        shape = f"{node.mode}{' catchup' if job.catchup else ''} {job.condition or ''}".strip()
        entering = new or progress.unloaded is not None
        reshaped = entering or (progress.shape, progress.partitions) != (shape, job.partitions)
        new_code = not new and progress.code_version != job.code_version
        if job.partitions:
            self._set_aside(node, recount=reshaped and not new)
        wires = wires_of(self._topology, node)
        owned = tuple([asset.name for asset in node.outputs if asset.owner is node])
        rewired = (progress.wires, progress.partitions) != (wires, job.partitions)
        if not (
            reshaped or new_code or rewired or (progress.reads, progress.owns) != (reads, owned)
        ):
            return
        periods, before = job.partitions.periods, progress.partitions.periods
        if periods and (entering or before is None or self._reopened(before, periods, progress)):
            progress.due = periods.newest_due(state.now)
        if entering:
            progress.loaded = self._change.root
        keys = self._relations.newest(node)
        if periods and job.catchup and earlier is None and progress.due is not None:
            ends = periods.first, progress.due
            if self._sizes.catch_up(node, *ends):
                keys = self._relations.expected(node, periods.between(*ends))
        if earlier is not None:
            self._succession.of_scheme(node, earlier, self._change)
        elif entering and periods and (heir_of := self._succession.of_writer(node, self._change)):
            new_code = True
            if new:
                self._rewiring.follow(node, heir_of, keys, self._change)
        if entering and (earlier is not None or not new):
            self._catch_up(node, lambda key: True)
        elif not new and progress.partitions != job.partitions:
            self._catch_up(node, lambda key: not progress.partitions.has(key))
        if job.cascades and periods and before and before != periods and not new:
            follow_other_past(node, progress.partitions, self._waking, state, self._change)
        if rewired and not new:
            self._rewiring.follow(node, progress, keys, self._change)
        if not new and progress.wires is not None and (entering or progress.owns != owned):
            self._rewiring.overwritten(node, self._change)
        if not entering and progress.partitions != job.partitions:
            self._take_up_returned(node, progress.partitions, set(keys))
        if reshaped:
            self._reshape(node, keys, rewake=not new and progress.shape != shape)
        if new_code:
            self._new_code(node, keys)
        if not new:
            self._new_inputs(node, set(reads) - set(progress.reads))
        progress.code_version, progress.reads, progress.unloaded = job.code_version, reads, None
        progress.shape, progress.partitions = shape, job.partitions
        progress.wires, progress.owns = wires, owned
        state.save(progress)

    def reopen_failures(self) -> None:
        """Alert again for what comes back as failed as it left, unless it is about to be tried."""
        for node, slot in self._returned:
            if not slot.woken:
                incidents.failed(self._state, node, slot.key, slot.error, slot.run)

    def _reopened(self, before: Periods, periods: Periods, progress: Progress) -> bool:
        """Whether a moved start or end adds past periods. Those must not run as if newly due."""
        if before.newest_due(self._state.now) is None:
            return before.start != periods.start
        ended = progress.due is not None and before.following(progress.due) is None
        return ended and before.end != periods.end

    def _set_aside(self, node: JobNode, recount: bool) -> None:
        """Leave out the records that a moved start or end, or a removed key, has put outside."""
        state, partitions = self._state, node.partitions
        book = state.book(node)
        if recount:
            slots = state.slots(node.name, node.scheme).values()
            book.pending = {slot.key: slot for slot in slots if slot.pending}
            built = [slot for slot in slots if slot.complete and partitions.has(slot.key)]
            progress = state.progress[node.name, node.scheme]
            progress.built = dict(Counter(slot.code_version for slot in built))
            progress.empty = sum(slot.empty for slot in built)
        book.pending = {key: slot for key, slot in book.pending.items() if partitions.has(key)}

    def _reshape(self, node: JobNode, keys: list[str], rewake: bool) -> None:
        state, waking = self._state, self._waking
        for key, slot in list(state.book(node).pending.items()) if rewake else ():
            if not slot.failures and node.has_slots:
                slot.woken = 0  # a condition may have come or gone
                state.save_slot(slot)
                waking.wake((node, key), self._change)
        for key in keys:
            ref, slot = (node, key), state.slot(node, key)
            if slot.complete or slot.outcome is not None or state.live(node, key):
                continue
            if node.partitions.periods or node.reads_outside:
                if node.mode is not Mode.MANUAL:
                    waking.owe(ref, _MISSING, self._change)
            elif any(self._relations.has_news(arrow, key, 0) for arrow in node.inputs):
                waking.fall_behind(ref, _MISSING, self._change)
            elif not node.boundary:
                waking.wake(ref, self._change)  # its inputs never changed, so it has no lag

    def _new_code(self, node: JobNode, keys: list[str]) -> None:
        state, version = self._state, node.job.code_version
        reason = Reason(Why.NEW_CODE, node.name, detail=repr(version))
        pending = state.book(node).pending
        failed = [key for key, slot in pending.items() if slot.outcome is RunState.FAILED]
        for key in dict.fromkeys((*keys, *failed)):
            slot, run = state.slot(node, key), state.live(node, key)
            if has_old_code(node, slot) or slot.failures or (run and run.position):
                slot.failures = 0
                self._waking.owe((node, key), reason, self._change)
            elif slot.reason is not None and slot.reason.kind is Why.NEW_CODE:
                slot.owed = slot.reason = None  # changed back before it ran
                state.save_slot(slot)
        per_update.adopt_new_code(state, node)

    def _new_inputs(self, node: JobNode, names: set[str]) -> None:
        for arrow in node.inputs:
            for key in self._relations.newest(node) if arrow.asset.name in names else ():
                if self._relations.has_news(arrow, key, 0):
                    reason = Reason(Why.NEW_INPUT, arrow.asset.name)
                    self._waking.fall_behind((node, key), reason, self._change)

    def _take_up_returned(self, node: JobNode, before: Partitions, current: set[str]) -> None:
        """A key that is back owes the run that was stopped when it left, and any newer code."""
        state = self._state
        for key, slot in list(state.slots(node.name, node.scheme).items()):
            if before.has(key) or not node.partitions.has(key):
                continue
            if key in current and (reasons := old_code_reasons(node, slot)):
                self._waking.owe((node, key), reasons[-1], self._change)
            elif slot.pending and not slot.woken and slot.outcome is not RunState.FAILED:
                self._waking.wake((node, key), self._change)

    def _take_up_withheld(self, node: JobNode, slot: Slot, withheld: Reason) -> None:
        """It left frozen. If it still is, it alerts again; a thaw meanwhile did not reach it."""
        state, ref, outdated = self._state, (node, slot.key), slot.outdated
        slot.outdated, slot.withheld = False, None
        state.save_slot(slot)
        if outdated:
            self._waking.fall_behind(ref, withheld, self._change)
        elif is_frozen(state, *ref) or withheld.kind in (Why.TICK, Why.LOOKBACK):
            self._waking.owe(ref, withheld, self._change)

    def _catch_up(self, node: JobNode, was_away: Callable[[str], bool]) -> None:
        """Slots are back after an absence, during which no update reached them."""
        progress = self._state.progress[node.name, node.scheme]
        left = 0 if progress.unloaded is None else progress.left
        for slot in list(self._state.slots(node.name, node.scheme).values()):
            if not (node.partitions.has(slot.key) and was_away(slot.key)):
                continue
            if slot.outcome is RunState.FAILED:
                self._returned.append((node, slot))
            if slot.withheld is not None:
                self._take_up_withheld(node, slot, slot.withheld)
            run = self._state.live(node, slot.key)
            bound = run.position if run else 0
            if slot.complete or (bound and node.has_slots):
                # What it was behind on when it left is still up to whoever was to run it.
                seen = max(slot.position, bound, 0 if slot.behind is None else left)
                self._waking.catch_up((node, slot.key), node.needs, seen, self._change)
        for arrow in node.inputs if left and not node.has_slots else ():
            for update in self._state.updates_after(arrow.asset, left):
                self._waking.deliver(arrow, update, self._change._replace(time=update.time))


def describe_scheme(scheme: str) -> str:
    periods, _, keys = scheme.partition("|")
    kind, _, zone = periods.partition(":")
    text = f"{kind} ({zone.partition(':')[0]})" if zone else kind or "unpartitioned"
    return f"{text} by keys" if keys else text


def _report_scheme(state: State, node: JobNode, earlier: Progress) -> None:
    message = (
        f"The partitions of {node.name} changed from {describe_scheme(earlier.scheme)} to "
        f"{describe_scheme(node.scheme)}. Its {sum(earlier.built.values()):,} earlier records are "
        "kept and ignored, and count again if you change back."
    )
    if earlier.partitions.periods and node.partitions.periods:
        message += f" To carry completeness over: headwater partitions {node.name} --carry"
    state.save(Notice(f"scheme:{node.name}", message, state.now))
