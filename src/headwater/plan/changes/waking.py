"""Carries a change to the slots that it reaches directly, and no further."""

from typing import NamedTuple

from headwater.model.commands import MAX_RANGE_SLOTS
from headwater.model.periods import Periods
from headwater.model.reasons import Reason, Why, label
from headwater.model.records import Slot, Update
from headwater.model.topology import Arrow, AssetNode, JobNode, Mode
from headwater.plan.agenda import Agenda
from headwater.plan.changes.withholding import withhold_input, withhold_own
from headwater.plan.memory import per_update, results
from headwater.plan.memory.completion import end_emptiness
from headwater.plan.memory.state import Ref
from headwater.plan.rules import conditions
from headwater.plan.rules.freshness import earliest
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.gaps import may_go_without
from headwater.plan.rules.relations import Relations
from headwater.plan.rules.sizes import tell


class Change(NamedTuple):
    """How a change travels."""

    time: float  # when it first happened, however far upstream
    root: int  # the position of its first cause
    pulls: bool = True  # a slot that it wakes may ask for parents that were never built
    quiet: bool = False  # it makes readers stale and wakes none
    known: bool = False  # the targets below already inherit it as lag, and need not be told
    backfills: tuple[int, ...] = ()  # those that alone caused it, and so own what it wakes
    within: str = ""  # the project that its actor is limited to

    def in_project(self, project: str) -> "Change":
        """In another project than its actor's, a backfill neither owns nor silences what wakes."""
        if self.within in ("", project):
            return self
        return self._replace(quiet=False, backfills=(), within="")


class Waking:
    def __init__(self, relations: Relations, agenda: Agenda) -> None:
        self._relations = relations
        self._state = relations.state
        self._agenda = agenda

    def publish(self, asset: AssetNode, update: Update, change: Change) -> None:
        """Store an update and pass it to its readers."""
        if asset.partitions.growing:
            self._state.learn(asset.name, asset.partitions.split(update.key)[1])
        fills_gap = change.backfills and self._state.head(asset, update.key) is None
        self._state.save_update(asset, update)
        self._agenda.touched[asset.name, update.key] = None
        for writer in asset.writers:
            if update.run and results.follows_updates(writer):
                self._hand_on(writer, update, change)
        if asset.owner is not None and asset.owner.job.cascades:
            self.carry_on((asset.owner, update.key), None if update.history else change)
        if update.history or asset.partitions.is_retired(update.key):
            return
        early = (
            asset.asset.complete_by_time and asset.partitions.falls_due(update.key) > update.time
        )
        for arrow in asset.readers:
            seen = change.in_project(arrow.reader.job.project)
            if fills_gap and seen.backfills and not seen.quiet:
                self._take_over_wakes(arrow, update.key)
            if not early or arrow.reader.mode is Mode.CONDITION:
                self.deliver(arrow, update, seen)

    def carry_on(self, ref: Ref, change: Change | None) -> None:
        """Pass a period's new value to those that read it as `Previous()`. None wakes nobody."""
        state, cascades = self._state, self._relations.cascades
        cascades.forget_source(ref)
        if change is None:
            return
        change = change.in_project(ref[0].job.project)
        reason = Reason(Why.UPDATED, ref[0].name, ref[1], state.now)
        for later in cascades.readers(ref):
            slot = state.slot(*later)
            # One that has yet to have its first run keeps its turn.
            tried = slot.complete or slot.outcome or state.live(*later)
            slot.carried |= bool(tried or slot.owed is None) and not change.quiet
            self.fall_behind(later, reason, change._replace(known=False))

    def deliver(self, arrow: Arrow, update: Update, change: Change) -> None:
        node = arrow.reader
        reason = Reason(Why.UPDATED, update.asset, update.key, update.time)
        if (made := per_update.keys_made_by(arrow, update)) is not None:
            for key in made:
                self.fall_behind((node, key), reason, change)
            return
        if self._relations.periods_too_wide(arrow, update.key):
            message = (
                f"An update of {label(update.asset, update.key)} reaches over {MAX_RANGE_SLOTS:,} "
                f"partitions of {node.name}, so it starts none of the past ones that were never "
                f"built. Build them in smaller ranges: headwater backfill {node.name} --from --to"
            )
            tell(self._state, f"fan-out:{node.name}", message)
        for key in self._relations.readers(arrow, update.key):
            if self._is_called_for((node, key), change):
                self.fall_behind((node, key), reason, change)
        if arrow.in_condition and node.partitions.periods and not arrow.asset.partitions.periods:
            # An update with no period makes only the newest period stale. It may still complete
            # the condition of an older period that is pending.
            owes_past = node.job.catchup or node.job.lookback
            for key, slot in list(self._state.book(node).pending.items()):
                waiting = owes_past or slot.behind is not None
                if waiting and not (slot.woken or slot.failures or change.quiet):
                    self.wake((node, key), change)

    def completed(self, asset: AssetNode, key: str, change: Change) -> None:
        """Under complete="time" a partition has fallen due, so its readers get its updates."""
        head = self._state.head(asset, key)
        self.completed_empty(asset, key, change)
        for arrow in asset.readers if head is not None and not head.history else ():
            if head is not None and arrow.reader.mode is not Mode.CONDITION:
                self.deliver(arrow, head, change)

    def completed_empty(self, asset: AssetNode, key: str, change: Change) -> None:
        """A partition is complete with no update, which may be all that a reader lacked."""
        self._agenda.touched[asset.name, key] = None
        for arrow in asset.readers:
            node, seen = arrow.reader, change.in_project(arrow.reader.job.project)
            for each in self._relations.readers(arrow, key) if node.has_slots else ():
                slot, ref = self._state.slot(node, each), (node, each)
                untried = not (slot.complete or slot.outcome or seen.quiet)
                if untried and self._is_called_for(ref, seen._replace(pulls=False)):
                    self.wake(ref, seen)

    def gap_changed(self, ref: Ref) -> None:
        """A slot has begun or ceased to be stopped, and with it the lag of those that lack it."""
        gaps = self._relations.gaps
        stopped = gaps.is_stopped(ref[0], self._state.slot(*ref))
        for reader in gaps.readers_below(ref):
            if stopped:
                self._agenda.lagging[reader] = earliest(
                    self._agenda.lagging.get(reader), gaps.since(ref)
                )
            else:
                self._agenda.eased[reader] = None

    def gap_adopted(self, asset: AssetNode, key: str) -> None:
        """A failed partition was marked. That is news to the slots that were built without it."""
        reason = Reason(Why.UPDATED, asset.name, key, self._state.now)
        for arrow in filter(may_go_without, asset.readers):
            for each in self._relations.readers(arrow, key) if arrow.reader.has_slots else ():
                ref = arrow.reader, each
                if self._state.slot(*ref).complete or self._state.live(*ref):
                    self.fall_behind(ref, reason, Change(self._state.now, self._state.last_root))

    def due_ones_changed(self, node: JobNode, keys: tuple[str, ...]) -> None:
        """Partitions that were built early have ceased to count, or have fallen due after all.

        That is news to the slots that take whichever periods are complete.
        """
        state = self._state
        arrows = (a for asset in node.outputs if asset.owner is node for a in asset.readers)
        for arrow in arrows:
            reader = arrow.reader
            if reader.partitions.periods or not reader.has_slots:
                continue
            change = Change(state.now, state.new_root())
            for each in dict.fromkeys(r for k in keys for r in self._relations.readers(arrow, k)):
                if state.slot(reader, each).complete or state.live(reader, each):
                    self.fall_behind((reader, each), Reason(Why.NEW_DUE, arrow.asset.name), change)

    def superseded(self, node: JobNode, periods: Periods, newest: int) -> None:
        """A period is the newest no more, so it stops lagging behind inputs with no periods."""
        looked_back = node.job.lookback if node.job.news_looks_back else 0
        numbers = periods.between(periods.shift(newest, -looked_back), newest)
        for key in node.partitions.keys(numbers, self._state.names(node.name)):
            self._agenda.eased[node, key] = None

    def fall_behind(self, ref: Ref, reason: Reason, change: Change) -> None:
        """An input of a slot has changed."""
        run = self._state.live(*ref)
        # A member of a batch that began before the freeze is still given its parents' results.
        if is_frozen(self._state, *ref) and not (run and run.after):
            withhold_input(self._state, ref, reason)
            return
        slot = self._state.slot(*ref)
        if change.time < earliest(slot.behind, None):
            if not change.known or self._relations.is_history(ref[0], slot):
                self._agenda.lagging[ref] = change.time
            slot.behind = change.time
        if run is not None and run.position and change.time < earliest(run.behind, None):
            run.behind = change.time
            self._state.save_run(run)
            if not change.known:
                self._agenda.lagging[ref] = change.time
        if slot.reason is None or slot.reason.kind in (Why.UPDATED, Why.MISSING) or run:
            slot.reason = reason
        self._state.save_slot(slot)
        if not change.quiet:
            self.wake(ref, change)

    def outdate(self, ref: Ref, reason: Reason, change: Change) -> None:
        """As `fall_behind`, for a slot whose key may be retired. That waits for its return."""
        (node, key), slot = ref, self._state.slot(*ref)
        if node.partitions.has(key):
            self.fall_behind(ref, reason, change)
            return
        slot.behind, slot.reason = earliest(slot.behind, change.time), reason
        self._state.save_slot(slot)
        self._state.book(node).pending.pop(key, None)

    def catch_up(self, ref: Ref, arrows: list[Arrow], position: int, change: Change) -> bool:
        """Pass on the updates after a position that never reached a slot, and say if any."""
        relations, key = self._relations, ref[1]
        missed = [
            arrow.asset
            for arrow in arrows
            if relations.reaches(arrow, key) and relations.has_news(arrow, key, position)
        ]
        for asset in missed:
            reason = Reason(Why.UPDATED, asset.name, time=self._state.arrivals(asset).time)
            self.fall_behind(ref, reason, change)
        return bool(missed)

    def owe(self, ref: Ref, reason: Reason, change: Change) -> None:
        """A slot has a change of its own: new code, a tick, or falling due."""
        if is_frozen(self._state, *ref):
            withhold_own(self._state, ref, reason)
            return
        slot, run = self._state.slot(*ref), self._state.live(*ref)
        slot.owed = earliest(slot.owed, change.time)
        if run is not None and run.position:
            run.owed = earliest(run.owed, change.time)
            self._state.save_run(run)
        slot.reason = reason
        self._state.save_slot(slot)
        self._agenda.lagging[ref] = change.time
        self._agenda.touched[ref[0].name, ref[1]] = None
        if not change.quiet:
            self.wake(ref, change)

    def wake(self, ref: Ref, change: Change) -> None:
        """Note a change that no run has tried. A job with a condition wakes only if that holds."""
        if is_frozen(self._state, *ref):
            return
        node, slot = ref[0], self._state.slot(*ref)
        condition = None if slot.carried else node.condition
        if not slot.woken:
            if condition is not None and not conditions.holds(self._relations, ref, condition):
                return
            if change.backfills and runs_when_woken(node, slot):
                self._leave_to_backfills(ref, change)
                return
            slot.woken, slot.woken_at, slot.pulls = self._state.last_root, self._state.now, False
            slot.root = change.root
        slot.pulls |= change.pulls
        slot.changed_at = self._state.now
        self._state.save_slot(slot)
        if runs_when_woken(node, slot):
            self._agenda.woken.setdefault(ref, change.root)

    def skip_missed(self, node: JobNode) -> None:
        for key in skip_missed(self._relations, node):
            self._agenda.woken.setdefault((node, key), 0)  # so that its wake is withdrawn
            self._agenda.eased[node, key] = None

    def _hand_on(self, node: JobNode, update: Update, change: Change) -> None:
        """Keep the results behind an update for the next period, as its run may never succeed."""
        state = self._state
        run = state.run(update.run or 0)
        if run is None or run.ad_hoc or (run.job, run.scheme) != (node.name, node.scheme):
            return
        slot = state.slot(node, run.key)
        before, was_empty = slot.results, slot.empty
        slot.results = results.after_update(node, run, update.asset, before)
        end_emptiness(state, node, slot)
        state.save_slot(slot)
        if node.job.cascades and (was_empty or not results.are_alike(before, slot.results)):
            self.carry_on((node, run.key), change)

    def _take_over_wakes(self, arrow: Arrow, key: str) -> None:
        """A first run that had no input until a backfill built one is that backfill's doing.

        One that waits for a tick keeps its wake, which is how the tick finds it.
        """
        state, node = self._state, arrow.reader
        if not node.needs or state.is_paused(node.name):
            return
        if arrow.mapping.open and state.arrivals(arrow.asset).count > 1:
            return
        for each in self._relations.readers(arrow, key):
            slot = state.slot(node, each)
            waiting = slot.woken and not (slot.complete or state.live(node, each))
            if waiting and runs_when_woken(node, slot):
                slot.woken = 0
                state.save_slot(slot)
                self._agenda.woken.setdefault((node, each), 0)

    def _leave_to_backfills(self, ref: Ref, change: Change) -> None:
        """If all of them have been cancelled meanwhile, the slot just stays stale."""
        state, slot = self._state, self._state.slot(*ref)
        requests = filter(None, map(state.requests.get, (*slot.backfills, *change.backfills)))
        if not slot.backfills:
            slot.woken_at = state.now
        slot.backfills = tuple({each.id: None for each in requests if not each.quiet})
        slot.changed_at = state.now
        state.save_slot(slot)
        self._agenda.woken.setdefault(ref, change.root)

    def _is_called_for(self, ref: Ref, change: Change) -> bool:
        """Whether a change concerns a slot now. One that is not due yet will read it then."""
        node, key = ref
        if node.partitions.growing:
            self._state.learn(node.name, node.partitions.split(key)[1])
        if node.partitions.periods is None:
            return True
        if not self._relations.is_due(node, key):
            return False
        if not self._relations.is_history(node, self._state.slot(node, key)):
            return True
        # Filling in history wakes a slot that was never built only if it then lacks nothing.
        # Otherwise each window would pull the days before it, all the way back.
        return not change.quiet and (change.pulls or self._relations.inputs_complete(node, key))


def runs_when_woken(node: JobNode, slot: Slot) -> bool:
    """Whether a woken slot runs at once, and not at a tick, a deadline or a pull."""
    if slot.carried and node.mode is not Mode.MANUAL:
        return True
    if node.mode is Mode.TARGET:
        looked_back = slot.reason is not None and slot.reason.kind is Why.LOOKBACK
        return looked_back or not (slot.complete or slot.failures)
    if node.mode is Mode.DOWNSTREAM:
        # A past period that was never built has no lag, so no target would pull it. It must
        # run by itself.
        history = node.partitions.periods is not None and slot.owed is None and not slot.complete
        return history and node.feeds_target
    return node.mode in (Mode.EAGER, Mode.SOURCE, Mode.CONDITION)


def skip_missed(relations: Relations, node: JobNode) -> list[str]:
    """Turn into history the periods, but the newest, that fell due and were never tried."""
    state, skipped = relations.state, []
    if node.partitions.periods is None or node.job.depends_on_past:
        return []
    for key, slot in list(state.book(node).pending.items()):
        tried = slot.complete or slot.outcome or state.live(node, key)
        if slot.owed is not None and not (tried or relations.is_newest(node, key)):
            slot.behind = slot.owed = slot.reason = None
            slot.woken = 0
            state.save_slot(slot)
            skipped.append(key)
    return skipped
