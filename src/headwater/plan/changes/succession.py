"""What a job takes over on entering the graph: work that was done under another declaration."""

from headwater.model.facts import Progress
from headwater.model.partitions import PER_UPDATE_SCHEME
from headwater.model.reasons import Reason, Why
from headwater.model.records import RunState, Slot
from headwater.model.topology import JobNode
from headwater.plan.changes.waking import Change, Waking
from headwater.plan.memory.completion import complete, complete_unrun
from headwater.plan.rules.relations import Relations


class Succession:
    def __init__(self, relations: Relations, waking: Waking) -> None:
        self._relations = relations
        self._state = relations.state
        self._waking = waking

    def of_writer(self, node: JobNode, change: Change) -> Progress | None:
        """Take over the past periods of the job that last wrote its assets, and return that."""
        state, relations = self._state, self._relations
        # A task's `context.previous` is kept with its own runs, so such a chain is built again.
        chained = node.job.depends_on_past and node.job.kind != "asset"
        if chained or (before := self._last_writer(node)) is None:
            return None
        state.slots(node.name, node.scheme)  # one read in place of many
        live = {run.key for run in state.runs.values() if run.job == before.job}
        arrows = [arrow for arrow in node.inputs if arrow.asset.name in before.reads]
        for key, old in state.slots(before.job, node.scheme).items():
            if not node.partitions.has(key) or relations.is_newest(node, key):
                continue
            ref, slot = (node, key), state.slot(node, key)
            if slot.complete or slot.outcome or slot.pending or state.live(*ref):
                continue
            if old.outcome is RunState.SUCCEEDED and self._has_outputs(node, old):
                complete(state, node, slot, old.code_version, old.empty)
                slot.position, slot.tried = old.position, old.tried
                slot.started, slot.made, slot.ended = old.started, old.made, old.ended
                state.save_slot(slot)
            reason, wanted = old.reason or Reason(Why.MISSING), old.woken or key in live
            if old.behind is not None:
                behind = change._replace(time=old.behind, quiet=not wanted)
                self._waking.fall_behind(ref, reason, behind)
            elif old.complete and self._waking.catch_up(ref, arrows, old.position, change):
                continue  # the earlier job left the graph some time before this one came
            elif old.owed is not None and wanted:
                self._waking.owe(ref, reason, change._replace(time=old.owed))
        return before

    def of_scheme(self, node: JobNode, earlier: Progress, change: Change) -> None:
        """Lose no update when a job starts or stops being `per_update`."""
        if node.job.per_update and not earlier.scheme:
            self._deliver_waiting(node, change)
        elif earlier.scheme == PER_UPDATE_SCHEME and not node.scheme:
            self._skip_handled(node, earlier)

    def _last_writer(self, node: JobNode) -> Progress | None:
        state = self._state
        asset = next((each for each in node.outputs if each.owner is node), None)
        if asset is None or not state.arrivals(asset).count:
            return None
        run = state.run(max((head.run or 0 for head in state.heads(asset)), default=0))
        if run is None or run.job == node.name:
            return None
        return state.progress.get((run.job, node.scheme))

    def _has_outputs(self, node: JobNode, old: Slot) -> bool:
        """Whether an earlier job's run left all that one of this job's would."""
        heads = (self._state.head(each, old.key) for each in node.outputs if each.owner is node)
        stores = node.job.kind == "asset"
        return old.empty or all(head and (head.value or not stores) for head in heads)

    def _deliver_waiting(self, node: JobNode, change: Change) -> None:
        whole = self._state.slots(node.name, "").get("")
        if whole is None or whole.behind is None:
            return
        for arrow in node.inputs:
            for update in self._state.updates_after(arrow.asset, whole.position):
                self._waking.deliver(arrow, update, change._replace(time=update.time))

    def _skip_handled(self, node: JobNode, earlier: Progress) -> None:
        """The job gets one slot for all updates. It reads on from the oldest unhandled one."""
        state = self._state
        slots = state.slots(node.name, PER_UPDATE_SCHEME).values()
        unhandled = [int(each.key) for each in slots if each.key and each.pending]
        slot = state.slot(node, "")
        if earlier.built:
            complete_unrun(state, node, slot, empty=False)
        slot.position = min(unhandled, default=state.counters.position + 1) - 1
        state.save_slot(slot)
