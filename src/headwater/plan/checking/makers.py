"""What a hold and its release do to the slot that makes the partition."""

from collections.abc import Sequence
from copy import copy

from headwater.model.reasons import Reason, Why
from headwater.model.records import Outcome, Run, RunState, StepProgress, Update
from headwater.model.topology import AssetNode, JobNode, Topology
from headwater.plan.agenda import Agenda
from headwater.plan.changes.check_alerts import REFUSAL, describe
from headwater.plan.changes.waking import Waking
from headwater.plan.memory.completion import complete
from headwater.plan.memory.state import Ref
from headwater.plan.rules.relations import Relations
from headwater.plan.running.outcomes import Outcomes
from headwater.plan.wants.requests import Requests


class Makers:
    def __init__(
        self,
        topology: Topology,
        relations: Relations,
        waking: Waking,
        agenda: Agenda,
        outcomes: Outcomes,
        requests: Requests | None,
    ) -> None:
        self._topology = topology
        self._relations = relations
        self._state = relations.state
        self._waking = waking
        self._agenda = agenda
        self._outcomes = outcomes
        self._requests = requests  # None for one who only explains

    def held(self, asset: AssetNode, key: str) -> None:
        """A slot is failed for as long as its partition is held, even if its run was not."""
        state, node = self._state, asset.owner
        if node is None or state.live(node, key):
            return
        slot, failed = state.slot(node, key), state.reviews.blocking.of(asset)[key].failed
        if slot.outcome is RunState.FAILED and not slot.error.startswith(REFUSAL):
            return
        slot.error = describe(asset.name, key, (each for each in failed if each.blocks))
        slot.outcome, slot.failing_since = RunState.FAILED, slot.failing_since or state.now
        slot.tried = state.counters.position  # so that no request that is open rebuilds it
        state.save_slot(slot)
        self._changed((node, key))

    def ran(self, node: JobNode, key: str) -> None:
        """A run that ends with no new version, as by a skip, leaves a hold where it was."""
        for asset in node.outputs:
            if asset.owner is node and key in self._state.reviews.blocking.of(asset):
                self.held(asset, key)

    def released(self, asset: AssetNode, key: str, published: Sequence[Update]) -> None:
        state = self._state
        run = state.run(published[-1].run) if published and published[-1].run else None
        if run is not None and run.state is RunState.FAILED and self._finish(run):
            return
        if (node := asset.owner) is None or (slot := state.slot(node, key)).failures:
            return
        if slot.outcome is RunState.FAILED and slot.error.startswith(REFUSAL):
            if slot.complete:
                made = state.now if published else slot.made
                complete(state, node, slot, slot.code_version, slot.empty and not published)
                slot.made = made
            else:
                slot.outcome, slot.error, slot.failing_since = None, "", None
            state.save_slot(slot)
            self._changed((node, key))
            self.ran(node, key)

    def _finish(self, run: Run) -> bool:
        """Take up the run that made a refused version where the check stopped it."""
        state, node = self._state, self._topology.jobs.get(run.job)
        if node is None or node.scheme != run.scheme or state.live(node, run.key):
            return False
        slot = state.slot(node, run.key)
        if slot.run != run.id or slot.outcome is not RunState.FAILED:
            return False
        for asset in node.outputs:
            listed = state.reviews.blocking.of(asset)
            if any(u.run == run.id for review in listed.values() for u in review.refused):
                return True
        steps = (run.steps.get(step.name) or StepProgress() for step in node.job.steps)
        if all(s.refused or s.outcome in (Outcome.SUCCEEDED, Outcome.SKIPPED) for s in steps):
            done = copy(run)  # what came after it ended is still to be absorbed
            news = any(self._relations.has_news(a, run.key, run.position) for a in node.needs)
            if news and done.behind is None:
                done.behind = slot.behind
            if slot.woken and done.owed is None:
                done.owed = slot.owed
            self._outcomes.succeeded(node, slot, done)
            self._changed((node, run.key))
        elif self._requests is not None:
            request = self._requests.open(
                "trigger", Reason(Why.ACCEPTED, id=run.id), (node.name,), keys=(run.key,),
                force=True, params=run.params, resumes=run.id, accepted=True,
            )  # fmt: skip
            self._requests.expand(request)
        return True

    def _changed(self, ref: Ref) -> None:
        self._agenda.touched[ref[0].name, ref[1]] = None
        if ref[0].feeds_target:
            self._agenda.eased[ref] = None
            self._waking.gap_changed(ref)
