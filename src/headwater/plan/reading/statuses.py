"""The one state of each slot, and the summary of a job or an asset that has many."""

from collections import Counter

from headwater.model.commands import MAX_RANGE_SLOTS
from headwater.model.keys import parse_key, parse_range
from headwater.model.partitions import Partitions
from headwater.model.records import Outcome, RunState, Slot
from headwater.model.status import SlotState, Status, lag_at, shown_as
from headwater.model.times import NEVER
from headwater.model.topology import AssetNode, JobNode
from headwater.plan.memory.state import Ref
from headwater.plan.parts import Parts
from headwater.plan.rules.adjacency import Standing
from headwater.plan.rules.freshness import has_old_code
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.gaps import keyed_alike

Subject = JobNode | AssetNode  # an asset that no single job owns is known by its updates alone

_WORST_FIRST = (
    SlotState.RUNNING, SlotState.QUEUED, SlotState.FAILED, SlotState.STALE, SlotState.MISSING,
)  # fmt: skip
_MAX_GRID_KEYS = 4 * MAX_RANGE_SLOTS
_FEW_KEYS = 2000  # look these up one by one, and read a job's whole history only for more


class Statuses:
    def __init__(self, parts: Parts) -> None:
        self._topology = parts.topology
        self._state = parts.state
        self._relations = parts.relations
        self._freshness = parts.freshness

    def find(self, name: str, partition: str | None) -> tuple[str, Subject, str | None]:
        """Return the name to show, what it stands for, and the key, or None for the whole."""
        subject: Subject
        if (asset := self._topology.find_asset(name)) is not None:
            shown, subject = asset.name, asset.owner or asset
        else:
            subject = self._topology.job(name)
            shown = subject.name
        if partition is not None:
            return shown, subject, parse_key(subject.partitions, partition)
        return shown, subject, None if subject.scheme else ""

    def subjects(self) -> dict[str, Subject]:
        """Every asset, upstream first, then each job that is not an `@asset`."""
        topology = self._topology
        assets = sorted(
            topology.assets.values(), key=lambda a: max((w.level for w in a.writers), default=-1)
        )
        named: dict[str, Subject] = {asset.name: asset.owner or asset for asset in assets}
        return named | {n.name: n for n in topology.order if n.name not in topology.assets}

    def slot_state(self, ref: Ref) -> SlotState:
        if run := self._state.live(*ref):
            return SlotState.RUNNING if run.state is RunState.RUNNING else SlotState.QUEUED
        slot = self._state.slot(*ref)
        if slot.outcome is RunState.FAILED:
            return SlotState.FAILED
        if not slot.complete:
            return SlotState.MISSING
        return SlotState.STALE if self._freshness.is_stale(ref) else _at_rest(ref[0], slot)

    def status(self, name: str, subject: Subject, key: str | None) -> Status:
        if isinstance(subject, AssetNode):
            return self._of_asset(subject, key)
        if key is None:
            return self._of_whole_job(name, subject)
        ref, slot = (subject, key), self._state.slot(subject, key)
        horizon = self._freshness.horizon(ref)
        return Status(
            name,
            key or None,
            self._as_asset(name, key, self.slot_state(ref)),
            late=self._freshness.is_late(ref),
            lag_seconds=lag_at(self._state.now, horizon),
            paused=self._state.is_paused(subject.name),
            updated=_updated(slot),
            frozen=is_frozen(self._state, *ref),
            outdated=slot.outdated,
            retrying=int(self.is_retried(ref)),
            failing=int(self.is_failing(ref)),
            check_failing=self._fails_a_check(name, key),
            horizon=horizon,
            turns_late=self._turns_late(ref),
        )

    def grid(
        self, name: str, first: str | None, last: str | None, newest: int | None
    ) -> list[tuple[str, SlotState]]:
        state, (name, subject, _) = self._state, self.find(name, None)
        keys = self._keys(subject, first, last, newest)
        if isinstance(subject, AssetNode):
            if len(keys) > _FEW_KEYS:
                state.heads(subject)
            return [(key, self._asset_state(subject, key)) for key in keys]
        if len(keys) > _FEW_KEYS:
            state.slots(subject.name, subject.scheme)
        unsettled = set(self._relations.unsettled(subject))
        found = (
            self.slot_state((subject, key))
            if key in unsettled
            else _at_rest(subject, state.slot(subject, key))
            for key in keys
        )
        return [(k, self._as_asset(name, k, each)) for k, each in zip(keys, found, strict=True)]

    def frozen(self, name: str, keys: list[str]) -> dict[str, bool]:
        """Those of some partitions that are frozen, each with whether an input has changed."""
        state, node = self._state, self.find(name, None)[1]
        if isinstance(node, AssetNode) or not state.progress[node.name, node.scheme].freezes:
            return {}
        return {key: state.slot(node, key).outdated for key in keys if is_frozen(state, node, key)}

    def flagged(self, name: str) -> dict[str, str]:
        """The partitions that are `shown` as something other than their state."""
        name, subject, _ = self.find(name, None)
        if isinstance(subject, AssetNode):
            keys = list(self._state.incidents.get(("overdue", name), ()))
        else:
            keys = self._relations.unsettled(subject)
        found = ((key, self.status(name, subject, key)) for key in keys)
        return {key: status.shown for key, status in found if status.shown != status.state}

    def awaited(self, asset: AssetNode) -> str | None:
        """The newest due period of an external asset, if nothing of it has arrived."""
        partitions, declared = asset.partitions, asset.asset
        if asset.writers or declared.present or declared.complete_by_time or not partitions.periods:
            return None
        if (number := partitions.periods.newest_due(self._state.now)) is None:
            return None
        keys = partitions.keys([number], self._names(asset))
        self._state.fetch_heads((asset, key) for key in keys)
        reviews = self._state.reviews.all.of(asset)
        arrived = any(key in reviews or self._state.head(asset, key) for key in keys)
        return None if arrived or not keys else partitions.periods.key(number)

    def is_retried(self, ref: Ref) -> bool:
        """Whether its run follows one that failed, or has a step that is to be tried again."""
        if (run := self._state.live(*ref)) is None:
            return False
        slot = self._state.slot(*ref)
        if slot.outcome is RunState.FAILED or slot.failures:
            return True
        return any(step.failures and step.outcome is None for step in run.steps.values())

    def is_failing(self, ref: Ref) -> bool:
        """Whether its run goes on after a step has failed for good."""
        run = self._state.live(*ref)
        return run is not None and any(s.outcome is Outcome.FAILED for s in run.steps.values())

    def _fails_a_check(self, name: str, key: str | None) -> bool:
        reviews = self._state.reviews.all
        if not reviews.by_asset or (asset := self._topology.assets.get(name)) is None:
            return False
        if key is not None:
            return key in reviews.of(asset) and bool(reviews.of(asset)[key].failed)
        return any(r.failed and asset.partitions.has(r.key) for r in reviews.of(asset).values())

    def _turns_late(self, ref: Ref) -> float:
        if not ref[0].targeted or self._freshness.is_late(ref):
            return NEVER
        return self._freshness.deadline(ref)

    def _as_asset(self, name: str, key: str, shown: SlotState) -> SlotState:
        """A task may succeed and never yield one of its outputs, which is then empty."""
        asset = self._topology.assets.get(name) if shown is SlotState.FRESH else None
        if asset is None or asset.owner is None or asset.owner.job.kind == "asset":
            return shown
        return shown if self._state.head(asset, key) else SlotState.EMPTY

    def _keys(
        self, subject: Subject, first: str | None, last: str | None, newest: int | None
    ) -> list[str]:
        partitions, now = subject.partitions, self._state.now
        if not partitions:
            return [parse_key(partitions, first or last)] if first or last else [""]
        periods, names = partitions.periods, self._names(subject)
        if periods and not first and not last:
            if (number := periods.newest_due(now)) is None:
                return []
            if newest is not None:
                back = -(-newest // max(len(partitions.current_names(names)), 1)) - 1
                room = min(back, number - periods.first)
                first = periods.key(max(periods.shift(number, -room), periods.first))
                first = first if periods.has(periods.number(first)) else None
        keys = parse_range(partitions, first, last, now, names, limit=_MAX_GRID_KEYS)
        return keys if newest is None else keys[max(len(keys) - newest, 0) :]

    def _names(self, subject: Subject) -> list[str]:
        if isinstance(subject, JobNode):
            return list(self._relations.names(subject))
        return list(self._state.names(subject.name))

    def _due_count(self, subject: Subject) -> int:
        partitions: Partitions = subject.partitions
        count = len(partitions.current_names(self._names(subject)))
        if periods := partitions.periods:
            newest = periods.newest_due(self._state.now)
            count *= 0 if newest is None else periods.count(periods.first, newest)
        return count

    def _of_whole_job(self, name: str, node: JobNode) -> Status:
        state, freshness = self._state, self._freshness
        progress = state.progress[node.name, node.scheme]
        counts = self._counts_at_rest(node) if node.has_slots else Counter()
        newest = self._relations.newest(node)
        seen, horizon, late, turns_late = set(), NEVER, False, NEVER
        moved: Counter[str] = Counter()
        for key in dict.fromkeys((*self._relations.unsettled(node), *newest[:1])):
            ref = node, key
            shown = self.slot_state(ref)
            is_late = freshness.is_late(ref)
            counts[shown] += 1
            if (retried := self.is_retried(ref)) or is_late:
                moved[shown] -= 1
                moved[shown_as(shown, is_late, False, retried)] += 1
            if node.has_slots:
                counts[_at_rest(node, state.slot(node, key))] -= 1
            elif shown is SlotState.MISSING:
                shown = SlotState.STALE  # an update that waits means that the job is behind
            if state.live(*ref) or not is_frozen(state, *ref) or self._holds_readers(ref):
                seen.add(shown)
            horizon, late = min(horizon, freshness.horizon(ref)), late or is_late
            turns_late = min(turns_late, self._turns_late(ref))
        if not progress.built:
            seen.add(SlotState.MISSING)
        only_empty = progress.empty == sum(progress.built.values())
        at_rest = SlotState.EMPTY if only_empty else SlotState.FRESH
        return Status(
            name,
            None,
            next((each for each in _WORST_FIRST if each in seen), at_rest),
            late=late,
            lag_seconds=lag_at(state.now, horizon),
            paused=state.is_paused(node.name),
            updated=progress.updated,
            counts=dict(+counts),
            frozen=bool(newest) and all(is_frozen(state, node, key) for key in newest),
            outdated=bool(state.incidents.get(("frozen", node.name))),
            retrying=moved["retrying"],
            failing=sum(self.is_failing((node, key)) for key in state.book(node).live),
            check_failing=self._fails_a_check(name, None),
            shown_counts=_shown_counts(counts, moved),
            horizon=horizon,
            turns_late=turns_late,
        )

    def _holds_readers(self, ref: Ref) -> bool:
        """Whether a check has failed a slot's partition. Freezing does not end that."""
        failed = self._relations.holds.failed
        return any(ref[1] in failed.listed(a) for a in ref[0].outputs if a.owner is ref[0])

    def _counts_at_rest(self, node: JobNode) -> Counter[SlotState]:
        """Count a job's due slots from its totals, as if nothing were pending or under way."""
        progress = self._state.progress[node.name, node.scheme]
        built, current = sum(progress.built.values()), progress.built.get(node.job.code_version, 0)
        empty = progress.empty
        if empty and built != current:  # the totals do not say which code built those
            slots = self._state.slots(node.name, node.scheme).values()
            empty = sum(
                _at_rest(node, slot) is SlotState.EMPTY and node.partitions.has(slot.key)
                for slot in slots
            )
        counts: Counter[SlotState] = Counter()
        early = len(progress.built_early)
        counts[SlotState.MISSING] = max(self._due_count(node) - built + early, 0)
        counts[SlotState.STALE] = built - current
        counts[SlotState.EMPTY], counts[SlotState.FRESH] = empty, current - empty
        counts.subtract(_at_rest(node, self._state.slot(node, key)) for key in progress.built_early)
        return counts

    def _of_asset(self, asset: AssetNode, key: str | None) -> Status:
        state = self._state
        overdue = state.incidents.get(("overdue", asset.name), {})
        is_overdue = bool(overdue) if key is None else key in overdue
        since, arrivals, counts = self._relations.failing_since(asset), state.arrivals(asset), None
        horizon, shown_counts = NEVER if since is None else since, None
        if key is None:
            count = len(state.heads(asset)) if asset.partitions.retired else arrivals.count
            absent = max(self._due_count(asset) - count, 0)
            otherwise = _absent(asset)
            totals = Counter({SlotState.FRESH: count, otherwise: absent})
            checked = self._count_checked(asset, totals)
            self._count_failed(asset, totals)
            counts = dict(+totals)
            moved: Counter[str] = Counter()
            for each in overdue:
                moved[found := self._asset_state(asset, each)] -= 1
                moved[shown_as(found, False, True, False)] += 1
            shown_counts = _shown_counts(totals, moved)
            shown = SlotState.FRESH if arrivals.count or asset.asset.present else otherwise
            if self.awaited(asset) or any(not state.head(asset, each) for each in overdue):
                shown = otherwise
            shown = next((each for each in _WORST_FIRST if each in checked), shown)
            updated = arrivals.time if arrivals.count else None
        else:
            shown = self._asset_state(asset, key)
            updated = head.time if (head := state.head(asset, key)) else None
        if self._relations.is_unheard(asset) and not key and shown is SlotState.FRESH:
            shown = SlotState.STALE
        writers = [self.status(w.name, w, None if w.scheme else "") for w in asset.writers]
        if not key:
            busy = {writer.state for writer in writers} - {SlotState.MISSING}
            busy |= {shown} & {SlotState.FAILED}
            shown = next((each for each in _WORST_FIRST if each in busy), shown)
        return Status(
            asset.name,
            key or None,
            shown,
            late=is_overdue or any(writer.late for writer in writers),
            lag_seconds=lag_at(state.now, horizon),
            overdue=is_overdue,
            watcher_failing=since is not None,
            updated=updated,
            counts=counts,
            retrying=0 if key else sum(writer.retrying for writer in writers),
            failing=0 if key else sum(writer.failing for writer in writers),
            check_failing=self._fails_a_check(asset.name, key),
            shown_counts=shown_counts,
            horizon=horizon,
            turns_late=min((writer.turns_late for writer in writers), default=NEVER),
        )

    def _asset_state(self, asset: AssetNode, key: str) -> SlotState:
        return SlotState.FAILED if self._has_failed(asset, key) else self._as_written(asset, key)

    def _has_failed(self, asset: AssetNode, key: str) -> bool:
        """Whether a writer's last run of a partition failed, and nothing has written it since."""
        for writer in keyed_alike(asset) if key else ():
            slot = self._state.book(writer).pending.get(key)
            if slot is not None and slot.outcome is RunState.FAILED:
                head = self._state.head(asset, key)
                if head is None or head.id <= slot.tried:
                    return True
        return False

    def _count_failed(self, asset: AssetNode, counts: Counter[SlotState]) -> None:
        pending = {key for writer in keyed_alike(asset) for key in self._state.book(writer).pending}
        for key in pending:
            if self._has_failed(asset, key) and asset.partitions.has(key):
                counts[self._as_written(asset, key)] -= 1
                counts[SlotState.FAILED] += 1

    def _as_written(self, asset: AssetNode, key: str) -> SlotState:
        """The state of a partition by its updates and their checks alone."""
        standing, held = self._relations.standing(asset, key), self._relations.holds.failed
        if key in held.listed(asset):
            return SlotState.FAILED
        if standing is Standing.PRESENT and self._is_behind(asset, key):
            return SlotState.STALE
        return SlotState.FRESH if standing is Standing.PRESENT else SlotState(standing.name.lower())

    def _is_behind(self, asset: AssetNode, key: str) -> bool:
        """Whether a newer version has yet to pass its checks, or is held back upstream."""
        review = self._state.reviews.all.of(asset).get(key)
        reached = self._relations.holds.withheld.partitions(asset)
        unchecked = review is not None and self._state.reviews.has_unchecked(review)
        return unchecked or key in reached or None in reached

    def _count_checked(self, asset: AssetNode, counts: Counter[SlotState]) -> set[SlotState]:
        """Move the partitions that checks concern to their true states, and return those."""
        reached = self._relations.holds.withheld.partitions(asset)
        every = [head.key for head in self._state.heads(asset)] if None in reached else []
        found: set[SlotState] = set()
        for key in {*self._state.reviews.all.of(asset), *filter(None, reached), *every}:
            shown = self._as_written(asset, key)
            if shown in (SlotState.FAILED, SlotState.STALE) and asset.partitions.has(key):
                counts[SlotState.FRESH if self._state.head(asset, key) else _absent(asset)] -= 1
                counts[shown] += 1
                found.add(shown)
        return found


def _shown_counts(counts: Counter[SlotState], moved: Counter[str]) -> dict[str, int]:
    for state, count in counts.items():
        moved[state] += count
    return {str(shown): count for shown, count in moved.items() if count > 0}


def _at_rest(node: JobNode, slot: Slot) -> SlotState:
    """The state of a slot that nothing upstream or under way touches."""
    if not slot.complete:
        return SlotState.MISSING
    if has_old_code(node, slot):
        return SlotState.STALE
    return SlotState.EMPTY if slot.empty else SlotState.FRESH


def _absent(asset: AssetNode) -> SlotState:
    return SlotState.EMPTY if asset.asset.complete_by_time else SlotState.MISSING


def _updated(slot: Slot) -> float | None:
    if not slot.complete:
        return None
    return slot.made or (slot.ended if slot.outcome is RunState.SUCCEEDED else slot.started)
