"""How the slots of a `per_update` job differ from those of any other.

Such a job has one slot for each update that it has yet to handle, with the update's id as its key.
That slot is dropped when it succeeds, so the archive has none. The slot with no key stands for the
job as a whole: it holds the last success, and runs only when triggered. An update's slot waits for
no input and no condition, which `JobNode.needs` and `JobNode.condition` already say.

Each function here gives the right answer for every job, so callers need not ask which sort it is.
"""

from headwater.model.records import Run, RunState, Slot, Update
from headwater.model.topology import Arrow, JobNode
from headwater.plan.memory.state import State


def update_id(node: JobNode, key: str) -> int | None:
    """The update that a slot is to handle, if it is such a slot."""
    return int(key) if key and node.job.per_update else None


def shown_key(node: JobNode, key: str) -> str:
    """A slot's key as people see it, in reasons and alerts. An update's id is no partition."""
    return "" if node.job.per_update else key


def keys_made_by(arrow: Arrow, update: Update) -> list[str] | None:
    """The slots that an update brings into being, or None if it reaches slots that exist anyway."""
    job = arrow.reader.job
    if not job.per_update:
        return None
    return [str(update.id)] if arrow.in_condition or job.condition is None else []


def is_done_with(state: State, node: JobNode, key: str) -> bool:
    """Whether a slot is that of an update which has been handled or given up."""
    return update_id(node, key) is not None and not state.slot(node, key).pending


def is_last_try(state: State, node: JobNode, run: Run) -> bool:
    """Whether a run that has ended is the last try at an update that is still unhandled."""
    if run.scheme != node.scheme or update_id(node, run.key) is None:
        return False
    slot = state.slot(node, run.key)
    return slot.pending and slot.run == run.id and not state.live(node, run.key)


def has_failed_update(state: State, node: JobNode) -> bool:
    return node.job.per_update and any(
        slot.outcome is RunState.FAILED for slot in state.book(node).pending.values()
    )


def keeper_of_success(state: State, node: JobNode, slot: Slot) -> Slot:
    """The slot that records a run's success. An update's own slot is dropped here."""
    if update_id(node, slot.key) is None:
        return slot
    state.drop_slot(slot)
    whole = state.slot(node, "")
    whole.run, whole.ended = slot.run, slot.ended
    return whole


def adopt_new_code(state: State, node: JobNode) -> None:
    """Handled updates are not handled again, so new code does not make the job stale."""
    if node.job.per_update and (whole := state.slot(node, "")).complete:
        whole.code_version = node.job.code_version
        state.save_slot(whole)
        state.progress[node.name, node.scheme].built = {whole.code_version: 1}
        state.save(state.progress[node.name, node.scheme])
