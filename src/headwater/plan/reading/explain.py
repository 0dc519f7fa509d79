"""Why a slot is in its state, what it waits for, and the way up to the root cause."""

from contextlib import suppress

from headwater.model.errors import UsageError
from headwater.model.lineage import open_findings
from headwater.model.reasons import Reason, Why, sentence
from headwater.model.records import RequestState, RunState, Slot
from headwater.model.status import Explanation, SlotState, Status
from headwater.model.times import NEVER, format_duration
from headwater.model.topology import AssetNode, JobNode, reach
from headwater.plan.changes.check_alerts import REFUSAL
from headwater.plan.changes.retiring import retired_reason
from headwater.plan.memory import per_update
from headwater.plan.memory.state import Ref
from headwater.plan.memory.walks import derive
from headwater.plan.parts import Parts
from headwater.plan.reading import reviews
from headwater.plan.reading.forecasts import Forecasts
from headwater.plan.reading.statuses import Statuses, Subject
from headwater.plan.reading.steps import of_steps
from headwater.plan.rules import conditions, frozen
from headwater.plan.rules.freshness import has_old_code, old_code_reasons
from headwater.plan.rules.inputs import Inputs, is_missing_or_failed
from headwater.plan.wants.clockwork import overdue_reason
from headwater.plan.wants.demand import paused_reason
from headwater.plan.wants.kinds import KINDS

_LONGEST_TRAIL = 50
_NOTES_SHOWN = 5
_WALKED_SLOTS = 5000  # of a larger backfill, the parents that it pulls are not looked for
_POINT_UPSTREAM = (
    Why.UPSTREAM_BUSY, Why.PARENT_MISSING, Why.PARENT_FAILED, Why.PARENT_BLOCKED,
    Why.PARENT_NOT_DUE, Why.AWAITS_UPDATE, Why.AWAITS_PAST, Why.OWN_PACE, Why.FROZEN_SIDE,
    Why.CHECK_HOLDS, Why.AWAITS_CHECKS,
)  # fmt: skip
_FOR_ANOTHER = (Why.NEXT_TARGET, Why.NEXT_PULL, Why.BACKOFF)


class Explainer:
    def __init__(self, parts: Parts, statuses: Statuses) -> None:
        self._parts = parts
        self._state = parts.state
        self._relations = parts.relations
        self._freshness = parts.freshness
        self._inputs = Inputs(parts.relations)
        self._statuses = statuses
        self._faulty: dict[Ref, bool] = {}  # whether it, or what it lags behind, is failing
        self._edition = -1

    def explain(
        self, name: str, subject: Subject, key: str | None, forecasts: Forecasts | None
    ) -> Explanation:
        """Without `forecasts` it says nothing of the future, which is the dear part."""
        status = self._statuses.status(name, subject, key)
        if key and subject.partitions.is_retired(key):
            return Explanation(status, (retired_reason(self._state, subject, key),))
        reasons = _summary(status, subject) + self._parts.clockwork.expiries.reasons(subject.name)
        if isinstance(subject, AssetNode):
            reasons += self._of_asset(subject, key)
            if (writer := self._writer(subject)) is None:
                return self._of_writers(status, subject, reasons, forecasts)
            if writer.name != name:
                reasons.append(Reason(Why.FOCUS, writer.name))
                reasons += self._parts.clockwork.expiries.reasons(writer.name)
            subject, key = writer, None if writer.scheme else ""
        focus = self._focus(subject) if key is None else key
        ref = subject, focus or ""
        own = [] if focus is None else self._of_slot(ref, forecasts)
        if key is None and focus and subject.has_slots:
            reasons.append(Reason(Why.FOCUS, subject.name, focus))
        reasons += own
        if key is None and subject.scheme:
            reasons += self._of_checks(subject, None, own)
            reasons += self._of_old_history(subject)
        outdated = self._state.incidents.get(("frozen", subject.name)) if key is None else None
        if outdated:
            more = ", ..." if len(outdated) > _NOTES_SHOWN else ""
            detail = ", ".join(sorted(outdated)[:_NOTES_SHOWN]) + more
            reasons.append(Reason(Why.FROZEN_OUTDATED, detail=detail))
        if self._state.is_paused(subject.name):
            reasons.append(paused_reason(self._state.paused, subject.name))
        for seen in self._state.observed.get(subject.name, {}).values():
            for finding in open_findings(subject.job, seen.step, seen.observation):
                detail = f"{finding.message} {finding.fix}"
                reasons.append(Reason(Why.LINEAGE, finding.asset, detail=detail))
        coming: list[Reason] = []
        if focus is None and subject.partitions:
            if subject.partitions.growing and not self._relations.names(subject):
                reasons.append(Reason(Why.NO_KEYS))
            coming += filter(None, [forecasts.next_due(subject) if forecasts else None])
        elif forecasts is not None and not (key and frozen.is_frozen(self._state, *ref)):
            reasons += forecasts.lateness(ref, whole=key is None)
            if not self._state.is_paused(subject.name):
                coming = forecasts.next_run(ref, whole=key is None)
        trail, root = ([], (subject.name, "")) if focus is None else self._trail(ref, forecasts)
        return Explanation(
            status,
            tuple(dict.fromkeys([*reasons, *coming])),
            tuple(reason for reason in dict.fromkeys(trail) if reason not in reasons),
            root,
            coming[-1].time if coming else None,
            coming[-1].name if coming and coming[-1].kind in _FOR_ANOTHER else None,
        )

    def _of_writers(
        self, status: Status, asset: AssetNode, reasons: list[Reason], forecasts: Forecasts | None
    ) -> Explanation:
        """Explain an asset that is external, or whose writers are all at rest."""
        coming: list[tuple[float, str, list[Reason]]] = []
        for writer in asset.writers if forecasts else ():
            if forecasts and not self._state.is_paused(writer.name):
                told = forecasts.next_run((writer, ""), whole=True, untimed=False)
                coming += [(told[-1].time or NEVER, writer.name, told)] if told else []
        time = None
        if coming:
            time, name, told = min(coming, key=lambda each: each[:2])
            reasons = [*reasons, Reason(Why.FOCUS, name), *told]
        root = status.name, status.partition or ""
        return Explanation(status, tuple(reasons), root=root, next_run=time)

    def _writer(self, asset: AssetNode) -> JobNode | None:
        """The writer that best explains an asset that no single job owns."""

        def concern(node: JobNode) -> tuple[bool, bool]:
            slots = self._state.book(node).pending.values()
            return any(slot.outcome is RunState.FAILED for slot in slots), bool(slots)

        writer = max(asset.writers, key=concern, default=None)
        return writer if writer and (len(asset.writers) == 1 or any(concern(writer))) else None

    def _focus(self, node: JobNode) -> str | None:
        """The slot that best explains the state of a whole job."""
        keys = [*self._relations.newest(node)[:1], *self._relations.unsettled(node)]
        if not (node.has_slots or keys):
            return ""

        def concern(key: str) -> tuple[bool, bool, bool, float, bool]:
            state = self._statuses.slot_state((node, key))
            settled = state in (SlotState.FRESH, SlotState.EMPTY)
            horizon = self._freshness.horizon((node, key))
            late, idle = self._freshness.is_late((node, key)), not self._state.live(node, key)
            if frozen.is_frozen(self._state, node, key):
                state, settled = SlotState.FRESH, True
            failing = state == "failed" or self._runs_after_failure((node, key))
            return not failing, not late, settled, horizon, idle

        return min(keys, key=concern, default=None)

    def _of_slot(self, ref: Ref, forecasts: Forecasts | None = None) -> list[Reason]:
        (node, key), state = ref, self._state
        slot, run = state.slot(node, key), state.live(node, key)
        shown = per_update.shown_key(node, key)
        reasons: list[Reason] = []
        if self._freshness.is_late(ref):
            lag = format_duration(state.now - self._freshness.horizon(ref))
            reasons.append(
                Reason(Why.LATE, time=self._freshness.deadline(ref), detail=f"its lag is {lag}")
            )
        if run is not None:
            kind = Why.RUNNING if run.state is RunState.RUNNING else Why.QUEUED
            reasons += [Reason(kind, time=run.started, id=run.id), run.cause]
            told = list(of_steps(run, self._parts.runs.steps[run.id]))
            waiting = (forecasts or self._parts.runs).waiting(run)
            reasons += told if waiting is None or waiting in told else [*told, waiting]
            if self._statuses.is_failing(ref):
                detail = sentence(run.error)
                reasons.append(Reason(Why.FAILING, node.name, shown, id=run.id, detail=detail))
            if slot.outcome is RunState.FAILED and slot.failures:  # and that is not over yet
                reasons.append(_failure(node, slot))
        elif (
            slot.outcome is RunState.FAILED and not slot.failures and slot.error.startswith(REFUSAL)
        ):
            pass  # its run succeeded, and a check of the stored version failed
        elif slot.outcome is RunState.FAILED:
            reasons.append(_failure(node, slot))
        elif slot.outcome is RunState.CANCELLED and not slot.woken:
            # New input makes another slot of a `per_update` job, and leaves this one as it is.
            kind = Why.UPDATE_CANCELLED if per_update.update_id(node, key) else Why.CANCELLED
            reasons.append(Reason(kind, node.name, shown, id=slot.run))
        if run is None and slot.outcome is not RunState.FAILED:
            reasons += self._of_record(ref)
        if frozen.is_frozen(state, node, key):
            told = [each for each in reasons if each.kind not in (Why.FRESH, Why.HISTORY)]
            return told + frozen.reasons(state, node, key)
        reasons += self._of_checks(node, key if node.has_slots else None, reasons)
        if hold := self._relations.holds.withheld.slots(node).get(key if node.has_slots else ""):
            reasons = [reason for reason in reasons if reason.kind is not Why.HISTORY]
            reasons.append(self._relations.holds.reason(hold))
        unsettled = is_missing_or_failed(slot) or self._freshness.is_stale(ref)
        if run is None and unsettled and (backfills := self._backfills_of(ref)):
            reasons = [reason for reason in reasons if reason.kind is not Why.HISTORY] + backfills
        if node.condition is not None:
            found = conditions.parts(self._relations, ref, node.condition)
            if run is not None and not any(holds for _, holds in found):
                found = []  # its run has just consumed them
            for kind, holding in ((Why.CONDITION_HOLDS, True), (Why.CONDITION_OPEN, False)):
                if names := [name for name, holds in found if holds == holding]:
                    reasons.append(Reason(kind, detail=", ".join(names)))
            reasons += filter(None, [self._gap(ref)])
        for want in self._parts.demand.on(ref):
            if want.run is None:
                reasons += filter(None, [want.cause if want.order else None, want.obstacle])
        if node.job.consistent and run is None and slot.behind is not None:
            reasons += filter(None, [self._parts.rounds.would_wait(ref)])
        if not slot.complete and run is None and not self._parts.demand.on(ref):
            reasons += filter(None, [self._lacking(ref)])
        return reasons

    def _of_checks(self, node: JobNode, key: str | None, said: list[Reason]) -> list[Reason]:
        text = " ".join(reason.detail for reason in said)
        return [
            reason
            for asset in node.outputs
            for reason in reviews.reasons(self._state, asset, key if asset.owner else None, text)
        ]

    def _of_old_history(self, node: JobNode) -> list[Reason]:
        """Nothing rebuilds past periods for new code, and a job's own state does not show them."""
        built = self._state.progress[node.name, node.scheme].built
        old = sum(built.values()) - built.get(node.job.code_version, 0)
        if not (old and node.partitions.periods):
            return []
        slots = (self._state.slot(node, key) for key in self._relations.unsettled(node))
        old -= sum(slot.complete and has_old_code(node, slot) for slot in slots)
        detail = f"{old:,} past partition{'s' * (old > 1)}"
        return [Reason(Why.OLD_HISTORY, node.name, detail=detail)] if old > 0 else []

    def _of_record(self, ref: Ref) -> list[Reason]:
        node, key = ref
        slot = self._state.slot(node, key)
        if not self._relations.is_due(node, key):
            return [Reason(Why.NOT_DUE, node.name, key, node.partitions.falls_due(key))]
        reasons = [] if slot.complete or per_update.update_id(node, key) else [Reason(Why.MISSING)]
        reasons += old_code_reasons(node, slot)
        if slot.reason is not None and (slot.behind is not None or slot.owed is not None):
            reasons.append(slot.reason)
        if reasons and not slot.pending and not self._relations.is_newest(node, key):
            reasons.append(Reason(Why.HISTORY))
        gaps = self._relations.gaps.left_out(ref) if slot.complete else []
        reasons += [gap.reason for gap in gaps[:_NOTES_SHOWN]]
        if len(gaps) > _NOTES_SHOWN:
            reasons.append(Reason(Why.LEAVES_OUT_MORE, detail=f"{len(gaps) - _NOTES_SHOWN:,}"))
        if not reasons and not self._freshness.is_stale(ref):
            moves = self._freshness.reads_outside(node, key)
            kind = Why.EMPTY if slot.empty else Why.OUTSIDE_MOVES if moves else Why.FRESH
            reasons.append(Reason(kind, node.name, key, slot.started))
        return reasons

    def _backfills_of(self, ref: Ref) -> list[Reason]:
        """The backfills that have yet to build a slot, for its own sake or as a parent."""
        scope, jobs = self._parts.requests.scope, self._parts.topology.jobs
        reasons = []
        for request in self._state.requests.values():
            if not KINDS[request.kind].bulk or self._state.slot(*ref).tried >= request.position:
                continue
            # Definitions newer than the ledger's may lack its jobs or its range.
            with suppress(KeyError, UsageError):
                if ref[0] not in reach({jobs[name] for name in request.jobs}, upstream=True):
                    continue
                if scope.takes_in(request, ref, _WALKED_SLOTS):
                    reasons.append(request.cause)
                    if request.state is RequestState.PAUSED:
                        reasons.append(Reason(Why.PAUSED, detail=f"Backfill {request.id}"))
        return reasons

    def _gap(self, ref: Ref) -> Reason | None:
        """A missing partition, among several, that keeps a part of a condition from holding."""
        for arrow in ref[0].inputs:
            keys = self._relations.required(arrow, ref[1]) or []
            for key in keys if arrow.in_condition and len(keys) > 1 else ():
                if (lack := self._inputs.unusable(arrow.asset, key)) and not lack.failed:
                    return lack.reason
        return None

    def _of_asset(self, asset: AssetNode, key: str | None) -> list[Reason]:
        state = self._state
        head, arrivals = state.head(asset, key or ""), state.arrivals(asset)
        time = head.time if head else arrivals.time if key is None and arrivals.count else None
        kind = Why.NO_UPDATE if time is None else Why.LAST_UPDATE
        reasons = [Reason(kind, asset.name, key or "", time)]
        if key is None and time is not None and (period := self._statuses.awaited(asset)):
            reasons.append(Reason(Why.NO_UPDATE, asset.name, period))
        reasons += reviews.reasons(state, asset, key)
        if notice := state.lost_writer(asset):
            reasons.append(Reason(Why.LOST_WRITER, asset.name, detail=notice.message))
        overdue = state.incidents.get(("overdue", asset.name), {}).values()
        for incident in [each for each in overdue if key in (None, each.key)][-_NOTES_SHOWN:]:
            reasons.append(overdue_reason(asset, incident.key, incident.since))
        for health in state.watchers.get(asset.name, {}).values():
            if health.error:
                failing = Reason(
                    Why.WATCHER_FAILING, asset.name, "", health.last_good, 0, health.error
                )
                reasons.append(failing)
            notes = [(k, note) for k, note in health.notes.items() if key is None or k in (key, "")]
            for each, note in notes[-_NOTES_SHOWN:]:
                reasons.append(Reason(Why.WATCHER_NOTE, asset.name, each, detail=sentence(note)))
        return reasons

    def _trail(self, ref: Ref, forecasts: Forecasts | None) -> tuple[list[Reason], tuple[str, str]]:
        """Follow the likeliest cause upstream, one step at a time."""
        trail: list[Reason] = []
        late, visited = self._freshness.is_late(ref), {ref}
        while len(trail) < _LONGEST_TRAIL and (step := self._step_up(ref, late)):
            trail.append(step)
            topology = self._parts.topology
            asset = topology.assets.get(step.name)
            node = topology.jobs.get(step.name) or (asset.owner if asset else None)
            if node is None:
                assert asset is not None
                key = step.partition if step.partition or not asset.scheme else None
                return trail + self._of_asset(asset, key), (asset.name, step.partition)
            key = step.partition if step.partition or not node.scheme else self._focus(node)
            if key is None or (node, key) in visited:
                return trail, (node.name, "")
            visited.add(ref := (node, key))
        if trail:
            trail += [reason for reason in self._of_slot(ref) if reason.kind is not Why.LATE]
            if self._state.is_paused(ref[0].name):
                trail.append(paused_reason(self._state.paused, ref[0].name))
            elif forecasts and not (self._state.slot(*ref).complete or self._state.live(*ref)):
                trail += forecasts.next_run(ref, whole=False)
        return trail, (ref[0].name, per_update.shown_key(*ref))

    def _step_up(self, ref: Ref, late: bool) -> Reason | None:
        freshness, slot = self._freshness, self._state.slot(*ref)
        if frozen.is_frozen(self._state, *ref):
            return None
        if (slot.outcome is RunState.FAILED and not slot.woken) or self._runs_after_failure(ref):
            return None
        live = self._state.live(*ref) is not None
        if not live and (hold := self._relations.holds.withheld.slots(ref[0]).get(ref[1])):
            return self._relations.holds.reason(hold)
        # Whatever else it waits for, no run puts a late slot right while one upstream fails.
        if late and (blamed := next(filter(self._is_faulty, self._holding_up(ref)), None)):
            name, key = blamed[0].name, blamed[1]
            if self._is_failing(blamed):
                return Reason(Why.UPSTREAM_FAILED, name, key)
            return Reason(Why.UPSTREAM_BEHIND, name, key, freshness.horizon(blamed))
        waits = not live and (slot.pending or late or not slot.complete)
        obstacles = (want.obstacle for want in self._parts.demand.on(ref) if want.obstacle)
        obstacle = next((each for each in obstacles if each.kind in _POINT_UPSTREAM), None)
        if waits and (lacking := self._lacking(ref)):
            return obstacle or lacking
        for arrow in ref[0].inputs:
            if (since := self._relations.failing_since(arrow.asset)) is not None:
                return Reason(Why.UPSTREAM_BEHIND, arrow.asset.name, time=since)
        if (orphans := self._relations.orphans_read(ref[0])) and self._relations.is_newest(*ref):
            return Reason(Why.UPSTREAM_STALE, orphans[0].name)
        parents = self._relations.upstream(ref)
        shared = (arrow.asset for arrow in ref[0].inputs if arrow.asset.owner is None)
        writers = [
            (w, "") for asset in shared for w in asset.writers if w.boundary and not w.scheme
        ]
        oldest, cause = freshness.direct(ref[0], slot), None
        for parent in (*parents, *writers) if late else ():
            owed = self._state.slot(*parent).owed
            time = freshness.horizon(parent) if not parent[0].boundary else owed or NEVER
            if time < oldest:
                oldest, cause = time, Reason(Why.UPSTREAM_BEHIND, parent[0].name, parent[1], time)
        if not live and slot.complete and (gaps := self._relations.gaps.left_out(ref)):
            gap = min(gaps, key=lambda each: each.since)
            if not late or gap.since <= oldest:
                if gap.cancelled:
                    return Reason(Why.UPSTREAM_BEHIND, gap.failed[0].name, gap.failed[1], gap.since)
                return Reason(Why.UPSTREAM_FAILED, gap.failed[0].name, gap.failed[1])
        if cause is not None or live:
            return cause
        if obstacle is not None:
            return obstacle
        stale = (parent for parent in parents if freshness.spreads_staleness(parent))
        if slot.behind is None and (found := next(stale, None)):
            return Reason(Why.UPSTREAM_STALE, found[0].name, found[1])
        return None

    def _is_failing(self, ref: Ref) -> bool:
        if frozen.is_frozen(self._state, *ref):
            return False
        return self._state.slot(*ref).outcome is RunState.FAILED or self._runs_after_failure(ref)

    def _runs_after_failure(self, ref: Ref) -> bool:
        return self._statuses.is_retried(ref) or self._statuses.is_failing(ref)

    def _holding_up(self, ref: Ref) -> list[Ref]:
        """The parents that are failing, or whose lag a slot inherits."""
        return [
            parent
            for parent in self._relations.upstream(ref)
            if self._is_failing(parent)
            or (not parent[0].boundary and self._freshness.horizon(parent) < NEVER)
        ]

    def _is_faulty(self, ref: Ref) -> bool:
        def is_faulty(each: Ref, above: list[bool]) -> bool:
            return any(above) or self._is_failing(each)

        if self._edition != self._state.edition:
            self._faulty, self._edition = {}, self._state.edition
        return derive(ref, self._faulty, self._holding_up, is_faulty)

    def _lacking(self, ref: Ref) -> Reason | None:
        """The first input that a slot could not run without."""
        if lack := next(self._inputs.lacking(ref), None):
            return lack.reason
        # A failed part of a condition blocks nothing, but it is why the condition stays open.
        for arrow in ref[0].needs:
            for key in self._relations.required(arrow, ref[1]) or ():
                if (lack := self._inputs.unusable(arrow.asset, key)) and lack.failed:
                    return lack.reason
        return None


def _failure(node: JobNode, slot: Slot) -> Reason:
    shown = per_update.shown_key(node, slot.key)
    return Reason(Why.FAILED, node.name, shown, id=slot.run, detail=sentence(slot.error))


def _summary(status: Status, subject: Subject) -> list[Reason]:
    if not status.counts:
        return []
    counts = (f"{status.counts[s]:,} {s}" for s in SlotState if s in status.counts)
    return [Reason(Why.PARTITIONS if subject.partitions else Why.UPDATES, detail=", ".join(counts))]
