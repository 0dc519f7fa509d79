"""Freezes and thaws slots, as people ask and as they pass their job's `freeze_after`."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from headwater.model.commands import MAX_RANGE_SLOTS, Reply, SetFrozen
from headwater.model.errors import UsageError
from headwater.model.freezes import Freezes
from headwater.model.keys import parse_range
from headwater.model.reasons import Reason, Why
from headwater.model.records import RunState
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Mode, Topology
from headwater.plan.agenda import Agenda
from headwater.plan.changes.waking import Change, Waking
from headwater.plan.changes.withholding import withhold_unabsorbed
from headwater.plan.memory import incidents
from headwater.plan.memory.durations import JUMP_SECONDS
from headwater.plan.memory.state import Ref
from headwater.plan.rules.freshness import old_code_reasons
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.relations import Relations
from headwater.plan.running.runs import Runs
from headwater.plan.wants.clockwork import Clockwork
from headwater.plan.wants.demand import Demand


class Freezing:
    def __init__(
        self,
        topology: Topology,
        relations: Relations,
        waking: Waking,
        demand: Demand,
        agenda: Agenda,
        clockwork: Clockwork,
        runs: Runs,
    ) -> None:
        self._topology = topology
        self._relations = relations
        self._state = relations.state
        self._waking = waking
        self._demand = demand
        self._agenda = agenda
        self._clockwork = clockwork
        self._runs = runs
        self._stops_work = False  # only a scheduler does, and only once it has taken up its runs

    def start(self, nodes: Iterable[JobNode]) -> None:
        for node in nodes:
            if node.job.freeze_after_seconds is not None or self._freezes(node):
                self._age(node)

    def restore(self) -> None:
        """Stop what was under way in the slots that froze while no scheduler looked."""
        self._stops_work = True
        for node in self._topology.order:
            if self._freezes(node):
                self._stop_work(node)

    def apply(self, command: SetFrozen) -> Reply:
        state, node = self._state, self._topology.job(command.job)
        # A retired key in the range is decided too, and its return takes that up.
        partitions, ends = replace(node.partitions, retired=()), (command.first, command.last)
        if not partitions:
            raise UsageError(
                f"{node.name} has no partitions to freeze or thaw. "
                f"To hold it still: headwater pause {node.name}",
                "name",
            )
        names = self._relations.names(node)
        keys = parse_range(partitions, *ends, state.now, names, limit=MAX_RANGE_SLOTS)
        # Whole periods are decided for the keys that are yet to come, too.
        whole = partitions.periods and not any(partitions.split(end or "")[1] for end in ends)
        spanned = keys
        if whole and not keys:
            spanned = parse_range(partitions, *ends, state.now, ["key"], limit=MAX_RANGE_SLOTS)
        if not spanned:
            return Reply()
        first, last = partitions.number(spanned[0]), partitions.number(spanned[-1])
        named = None if whole else {partitions.split(key)[1] for key in keys}
        keys = list(filter(node.partitions.has, keys))
        state.fetch_slots((node, key) for key in keys)
        changing = [key for key in keys if is_frozen(state, node, key) != command.frozen]
        freezes = self._freezes(node) or Freezes()
        self._store(node, freezes.decided(first, last, named, command.frozen))
        if command.frozen:
            self._stop_work(node)
        else:
            self._let_through(node, changing)
        return Reply(count=len(changing))

    def _freezes(self, node: JobNode) -> Freezes | None:
        return self._state.progress[node.name, node.scheme].freezes

    def _store(self, node: JobNode, freezes: Freezes) -> None:
        progress, holds = self._state.progress[node.name, node.scheme], self._relations.holds
        lagged = holds.withheld.all_slots(node)
        in_use = freezes.after_seconds is not None or any(freezes.spans.values())
        progress.freezes = freezes if in_use else None
        self._state.save(progress)
        holds.forget()
        # A frozen slot stops a hold, so those below it may be free to run, or be held again.
        for asset, key in (*holds.failed.through(node), *holds.awaited.through(node)):
            for name in (asset.name, *(writer.name for writer in asset.writers)):
                self._agenda.touched[name, key] = None
        for ref in dict.fromkeys((*lagged, *holds.withheld.all_slots(node))):
            self._agenda.eased[ref] = None

    def _age(self, node: JobNode) -> None:
        """Move the line that `freeze_after` draws. It goes back only if that was changed."""
        state, periods, after = self._state, node.partitions.periods, node.job.freeze_after_seconds
        before, aged = self._freezes(node) or Freezes(), None
        if periods and after is not None:
            # The allowance is for rounding, as a timer fires at exactly this sum.
            aged = periods.newest_due(state.now - after + 0.001)
            # A line that was drawn while the clock read far ahead does not count.
            drawn = NEVER if before.aged is None else periods.falls_due(before.aged) + after
            if before.after_seconds == after and drawn <= state.now + JUMP_SECONDS:
                aged = max((n for n in (aged, before.aged) if n is not None), default=None)
            following = periods.following(periods.first - 1 if aged is None else aged)
            time = NEVER if following is None else periods.falls_due(following) + after
            self._clockwork.at(("freeze", node), time, partial(self._age, node))
        if (before.after_seconds, before.aged) == (after, aged):
            return
        freezes = replace(before, after_seconds=after, aged=aged)
        self._store(node, freezes)
        if before.aged is not None and not freezes.is_aged(before.aged):
            partitions = node.partitions
            freed = [
                key
                for key, slot in state.slots(node.name, node.scheme).items()
                if slot.complete and partitions.has(key) and before.is_aged(partitions.number(key))
            ]
            self._let_through(node, [key for key in freed if not is_frozen(state, node, key)])
        if self._stops_work:
            self._stop_work(node)

    def _stop_work(self, node: JobNode) -> None:
        """A run that has started may finish, since to kill it could leave a table half written."""
        state, book = self._state, self._state.book(node)
        for key in dict.fromkeys((*book.pending, *book.live, *self._demand.work.get(node, ()))):
            if not is_frozen(state, node, key):
                continue
            ref, run = (node, key), state.live(node, key)
            if run is None or run.started is None:
                withhold_unabsorbed(state, ref)
            if run is not None and run.started is None:
                for want in self._demand.on(ref):
                    want.run = None
                self._runs.cancel(run)
            self._tell(ref)
            self._agenda.eased[ref] = None

    def _let_through(self, node: JobNode, keys: Iterable[str]) -> None:
        """Give thawed slots what was kept from them. Their lag counts from now."""
        state, waking = self._state, self._waking
        change = Change(state.now, state.new_root())
        for key in keys:
            ref, slot = (node, key), state.slot(node, key)
            outdated, withheld = slot.outdated, slot.withheld
            incidents.end(state, "frozen", node.name, key)
            if withheld is not None or slot.pending:
                slot.outdated, slot.withheld = False, None
                slot.behind = None if slot.behind is None else state.now
                slot.owed = None if slot.owed is None else state.now
                state.save_slot(slot)
            if slot.pending:
                self._agenda.lagging[ref] = state.now
            if withheld is not None and outdated:
                waking.fall_behind(ref, withheld, change)
            elif withheld is not None and withheld.kind in (Why.TICK, Why.LOOKBACK):
                waking.owe(ref, withheld, change)
            elif slot.pending and slot.outcome is not RunState.FAILED:
                waking.wake(ref, change)
            # A run that the freeze let finish brings the first value, and the code that it has.
            run = state.live(node, key)
            brings = run and run.position and run.code_version == node.job.code_version
            if not brings and (node.job.catchup or self._relations.is_newest(node, key)):
                if reasons := old_code_reasons(node, slot):
                    waking.owe(ref, reasons[-1], change)
                elif not (slot.complete or slot.outcome or node.mode is Mode.MANUAL):
                    waking.owe(ref, Reason(Why.MISSING), change)
            self._tell(ref)
        # A woken slot that could not pull a frozen parent, however far up, asks again.
        for ref, wants in self._demand.wants.items():
            for want in wants:
                if want.is_wake and not want.unblocked:
                    want.ask_parents_at = -NEVER
                    self._agenda.look_at(ref)

    def _tell(self, ref: Ref) -> None:
        self._agenda.touched[ref[0].name, ref[1]] = None
        if ref in self._demand.wants:
            self._agenda.look_at(ref)
