"""Makes a slot complete, and keeps its job's totals and incidents in step."""

from headwater.model.records import RunState, Slot
from headwater.model.topology import JobNode
from headwater.plan.memory import incidents, per_update
from headwater.plan.memory.state import State


def complete(state: State, node: JobNode, slot: Slot, code_version: str, empty: bool) -> None:
    progress = state.progress[node.name, node.scheme]
    if slot.complete:
        progress.empty -= slot.empty
        if (left := progress.built.pop(slot.code_version, 1) - 1) > 0:
            progress.built[slot.code_version] = left
    progress.built[code_version] = progress.built.get(code_version, 0) + 1
    progress.empty += empty
    progress.updated = state.now
    state.save(progress)
    slot.complete, slot.empty, slot.code_version = True, empty, code_version
    slot.outcome, slot.failures, slot.error = RunState.SUCCEEDED, 0, ""
    slot.made, slot.failing_since = state.now, None
    end_failure(state, node, slot.key)


def complete_unrun(state: State, node: JobNode, slot: Slot, *, empty: bool) -> None:
    words = "is complete with no data, as its inputs are empty" if empty else incidents.MARKED
    end_failure(state, node, slot.key, words)
    if node.partitions.growing:
        state.learn(node.name, node.partitions.split(slot.key)[1])
    complete(state, node, slot, node.job.code_version, empty)
    slot.position = slot.tried = state.counters.position
    slot.started = slot.ended = state.now
    slot.carried = False
    slot.behind = slot.owed = slot.reason = None
    slot.woken, slot.backfills = 0, ()
    state.save_slot(slot)


def end_emptiness(state: State, node: JobNode, slot: Slot) -> None:
    """A slot that was complete with no data has some, though its run has yet to succeed."""
    if slot.empty:
        progress = state.progress[node.name, node.scheme]
        slot.empty, progress.empty = False, progress.empty - 1
        state.save(progress)


def end_failure(state: State, node: JobNode, key: str, words: str = "") -> None:
    # The updates of a `per_update` job share one incident, which lasts while any has failed.
    is_open = state.incidents and incidents.is_open(state, "failed", node.name, key)
    if is_open and not per_update.has_failed_update(state, node):
        incidents.end(state, "failed", node.name, key, words)
