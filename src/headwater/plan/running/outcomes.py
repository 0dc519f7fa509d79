"""What the start, the writes and the end of a run do to its slot and to those that read it."""

from headwater.model.lineage import Observation
from headwater.model.reasons import Reason, Why
from headwater.model.records import Outcome, Run, RunState, Slot, Update
from headwater.model.times import NEVER
from headwater.model.topology import AssetNode, JobNode, Mode, Topology
from headwater.model.work import Produced
from headwater.plan.agenda import Agenda
from headwater.plan.changes.versions import Versions
from headwater.plan.changes.waking import Change, Waking
from headwater.plan.changes.withholding import withhold_input, withhold_own, withhold_unabsorbed
from headwater.plan.memory import durations, findings, incidents, per_update, results
from headwater.plan.memory.completion import complete, complete_unrun, end_failure
from headwater.plan.memory.state import Ref
from headwater.plan.rules.freshness import Freshness
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.relations import Relations
from headwater.plan.wants.demand import Want
from headwater.plan.wants.requests import Requests


class Outcomes:
    def __init__(
        self,
        topology: Topology,
        relations: Relations,
        freshness: Freshness,
        waking: Waking,
        requests: Requests,
        agenda: Agenda,
        versions: Versions,
    ) -> None:
        self._topology = topology
        self._relations = relations
        self._state = relations.state
        self._freshness = freshness
        self._waking = waking
        self._requests = requests
        self._agenda = agenda
        self._versions = versions
        self.note_load()

    def note_load(self) -> None:
        self._last_run_before_load = self._state.counters.run

    def began(self, node: JobNode, run: Run) -> None:
        """Bind a run's inputs. From here on, changes are kept for the run after it."""
        slot = self._state.slot(node, run.key)
        oldest = self._freshness.direct(node, slot)
        run.absorbs = None if oldest == NEVER else oldest
        run.consumed = slot.position
        if node.targeted:  # it may bring less than its want promised, as when it is resumed
            self._agenda.touched[node.name, run.key] = None
        if any(step.takes_context for step in node.job.steps):
            run.missing = self._relations.gaps.by_asset((node, run.key)) or None
        if run.position:  # resumed, on the inputs of an earlier run
            news = (self._relations.has_news(a, run.key, run.position) for a in node.needs)
            if slot.carried or any(news):
                if slot.behind is None:  # it may have been out of the definitions when that came
                    change = Change(self._state.now, run.root)
                    self._waking.catch_up((node, run.key), node.needs, run.position, change)
                run.behind = slot.behind
                return
        else:
            run.position = self._state.counters.position
        if slot.woken or slot.carried:
            slot.woken, slot.carried = 0, False
            self._state.save_slot(slot)

    def wrote(self, node: JobNode, run: Run, outputs: tuple[Produced, ...]) -> None:
        state = self._state
        for output in outputs:
            asset = self._topology.assets.get(output.asset)
            if asset is None or bool(output.key) != bool(asset.partitions):
                continue  # a reload changed it while the attempt ran
            if asset.owner is node and output.key != run.key and is_frozen(state, node, output.key):
                written = Reason(Why.UPDATED, node.name, run.key, state.now)
                withhold_input(state, (node, output.key), written)
                continue
            if asset.asset.checks and not self._versions.passes(asset, run, output):
                continue
            incidents.end(state, "overdue", asset.name, output.key)
            head, version = state.head(asset, output.key), output.data_version
            same = head is not None and version is not None and head.data_version == version
            if same and run.cause.kind is not Why.DAMAGED:
                continue
            update = Update(
                state.next("position"), asset.name, asset.scheme, output.key, state.now,
                run.id, output.value, version, extra=output.extra,
            )  # fmt: skip
            own = asset.owner is node and output.key == run.key
            owed = self._relations.owed(asset, node, run.key) if own and node.boundary else None
            self._waking.publish(asset, update, self._change(node, run, owed, own))
            if not own:
                self._made_aside(node, asset, output.key)
        self._agenda.touched[node.name, run.key] = None

    def ended(self, node: JobNode, run: Run) -> None:
        state = self._state
        if run.unpublished:
            return
        if run.state is RunState.FAILED and not _told_by_check(node, run):
            incidents.failed(state, node, run.key, run.error, run.id)
        if run.ad_hoc:
            if run.state is RunState.SUCCEEDED:
                incidents.end(state, "failed", node.name, "")
            return
        ref, slot = (node, run.key), state.slot(node, run.key)
        slot.run, slot.ended = run.id, state.now
        slot.tried = run.position or state.counters.position
        before, had_failed = slot.outcome, slot.outcome is RunState.FAILED
        unbuilt = not slot.complete
        if run.state is RunState.SUCCEEDED:
            self.succeeded(node, slot, run)
        else:
            # A cancelled retry does not clear the failure before it.
            if run.state is RunState.FAILED or slot.outcome is not RunState.FAILED:
                slot.outcome, slot.error = run.state, run.error
            slot.failures += 1
            if run.state is RunState.FAILED and not had_failed:
                slot.failing_since = state.now
            if run.started is None:
                slot.woken = 0
            state.save_slot(slot)
            if run.behind is not None and node.mode is Mode.CONDITION:
                # The run consumed nothing, so its updates and those that came during it may
                # together make the condition hold again.
                self._waking.wake(ref, Change(run.behind, run.root))
        if is_frozen(state, *ref):
            withhold_unabsorbed(state, ref)
        self._agenda.touched[node.name, run.key] = None
        if node.feeds_target:
            self._agenda.eased[ref] = None
            stops = (RunState.FAILED, RunState.CANCELLED) if unbuilt else (RunState.FAILED,)
            if before is not slot.outcome and (before in stops or slot.outcome in stops):
                self._waking.gap_changed(ref)

    def empty_unrun(self, ref: Ref, want: Want) -> None:
        node, slot = ref[0], self._state.slot(*ref)
        complete_unrun(self._state, node, slot, empty=True)
        within = want.order.request.project if want.order else ""
        change = Change(
            self._state.now, want.root, not want.filling, backfills=want.backfills, within=within
        )
        self._announce_empty(node, slot.key, change)
        self._agenda.touched[node.name, slot.key] = None
        self._agenda.eased[ref] = None

    def gave_up(self, ref: Ref) -> None:
        """A person has decided that an update of a `per_update` job is not to be handled."""
        self._state.drop_slot(self._state.slot(*ref))
        end_failure(self._state, ref[0], "", "has had its failed update given up")
        self._agenda.touched[ref[0].name, ref[1]] = None
        self._agenda.eased[ref] = None

    def observed(self, run: Run, step: str, observation: Observation) -> None:
        node = self._topology.jobs[run.job]
        findings.observe(self._state, self._topology, node, run, step, observation)

    def repair(self, name: str, key: str, problem: str) -> bool:
        """Ask for a damaged value to be rebuilt, unless that has been tried and did not help."""
        asset = self._topology.assets.get(name)
        if asset is None or asset.owner is None or asset.owner.mode is Mode.MANUAL:
            return False
        head = self._state.head(asset, key)
        for id in (head and head.run, self._state.slot(asset.owner, key).run):
            run = self._state.run(id) if id else None
            if run is None or run.cause.kind is not Why.DAMAGED or run.live:
                continue
            # Newer definitions may have made a good rebuild unreadable, as by renaming a class.
            if run.state is RunState.FAILED or run.id > self._last_run_before_load:
                return False
        cause, job = Reason(Why.DAMAGED, name, key, detail=problem), asset.owner.name
        if is_frozen(self._state, asset.owner, key):
            withhold_own(self._state, (asset.owner, key), cause)
            return False
        if not any(
            (request.cause.kind, request.jobs, request.keys) == (Why.DAMAGED, (job,), (key,))
            for request in self._state.requests.values()
        ):
            self._requests.expand(
                self._requests.open("trigger", cause, (job,), keys=(key,), force=True)
            )
        return True

    def _made_aside(self, node: JobNode, asset: AssetNode, key: str) -> None:
        """A run has written a partition that is another slot's to make."""
        state = self._state
        for writer in asset.writers:
            if writer.job.depends_on_past and writer.scheme == asset.scheme:
                self._agenda.touched[writer.name, key] = None
        if asset.owner is not node or not self._relations.is_due(node, key):
            return
        slot = state.slot(node, key)
        untouched = not (slot.complete or slot.outcome or slot.pending or state.live(node, key))
        if untouched and all(state.head(each, key) for each in node.outputs if each.owner is node):
            complete_unrun(state, node, slot, empty=False)
            self._agenda.touched[node.name, key] = None

    def succeeded(self, node: JobNode, slot: Slot, run: Run) -> None:
        state, first = self._state, node.has_slots and not slot.complete
        progress = state.progress[node.name, node.scheme]
        steps = run.steps.values()
        skipped = bool(steps) and all(step.outcome is Outcome.SKIPPED for step in steps)
        # Where rules or branches choose among the steps, some are left out of every run.
        chooses = node.flows or any(step.skips for step in steps)
        once = all(s.attempts == 1 or (chooses and s.outcome is Outcome.SKIPPED) for s in steps)
        if not skipped and run.started is not None and once:
            durations.measure(progress, node.job, run)
        slot = per_update.keeper_of_success(state, node, slot)
        change = self._change(node, run, slot.owed, own=True)
        had_data = not slot.empty if slot.complete else slot.results is not None
        complete(state, node, slot, run.code_version, skipped and not had_data)
        lag_began = progress.since if first else slot.started
        if node.reads_outside and run.started is not None and run.started < lag_began:
            self._agenda.lagging[node, run.key] = run.started  # the clock was set back a little
        slot.position, slot.started = run.position, run.started or state.now
        slot.behind, slot.owed = run.behind, run.owed
        if slot.behind is None and slot.owed is None:
            slot.reason = None
        if node.job.kind != "asset" and not skipped:
            before = slot.results
            slot.results = results.after_success(node, run, before)
            if node.job.cascades:
                # The next period reads such a step's result from further back, where it may be new.
                reads_past = slot.passed_over
                slot.passed_over = results.passed_over(node, run, slot.results)
                if reads_past or not _same_results(node, before, slot.results):
                    self._waking.carry_on((node, run.key), change)
        state.save_slot(slot)
        if first:
            self._announce_empty(node, run.key, change)
            if node.reads_outside and node.scheme:
                self._agenda.lagging[node, run.key] = slot.started
            if node.job.cascades and node.feeds_target:
                self._inherit_from_past((node, run.key))

    def _inherit_from_past(self, ref: Ref) -> None:
        """Once it is built, a period passes on the lag of a cascade that has stopped before it."""
        if self._relations.cascades.upstream(ref):
            since = min(self._freshness.horizon(ref), self._agenda.lagging.get(ref, NEVER))
            if since < NEVER:
                self._agenda.lagging[ref] = since

    def _announce_empty(self, node: JobNode, key: str, change: Change) -> None:
        for asset in node.outputs:
            if asset.owner is node and self._state.head(asset, key) is None:
                self._waking.completed_empty(asset, key, change)

    def _change(self, node: JobNode, run: Run, owed: float | None, own: bool) -> Change:
        """Date the change that a run's output brings to its readers.

        It is as old as the oldest change that the run absorbed. Lag does not pass a boundary, so
        there it dates from the boundary's own tick or new code, or else from now.
        """
        origin = None
        if own and not node.boundary:
            origin = run.absorbs
        elif own and owed != run.owed:
            origin = owed
        known = origin is not None and not node.boundary
        time = self._state.now if origin is None else origin
        within = run.actor.project if run.actor else ""
        return Change(time, run.root, not run.filling, run.quiet, known, run.backfills, within)


def _same_results(node: JobNode, before: results.Results, after: results.Results) -> bool:
    """Whether a task or DAG is known to have come out as before, its updates apart."""
    if not (node.outputs or (after and any(step.previous for step in node.job.steps))):
        return False  # it works elsewhere, and shows nothing that could be compared
    return results.are_alike(before, after)


def _told_by_check(node: JobNode, run: Run) -> bool:
    """Whether the alert of a check says all that there is to say of a failed run."""
    failed = (step for step in run.steps.values() if step.outcome is Outcome.FAILED)
    return node.checks is not None or all(step.refused for step in failed)
