"""Finds the periods whose `Previous()` is another, after an edit of the holidays or the range."""

from msgspec.structs import replace

from headwater.model.partitions import Partitions
from headwater.model.reasons import Reason, Why
from headwater.model.topology import JobNode
from headwater.plan.changes.waking import Change, Waking
from headwater.plan.memory.state import State


def follow_other_past(
    node: JobNode, before: Partitions, waking: Waking, state: State, change: Change
) -> None:
    """Each falls behind, and the cascade takes it from there."""
    now, reason = node.partitions, Reason(Why.NEW_PAST)
    was, periods = replace(now, periods=before.periods), now.periods
    assert periods is not None and was.periods is not None
    for key, slot in list(state.slots(node.name, node.scheme).items()):
        number = now.number(key)
        if not (periods.has(number) and (slot.complete or state.live(node, key))):
            continue
        # A period that was set aside heard of no change to those before it.
        if was.periods.has(number) and was.previous(key) == now.previous(key):
            continue
        waking.outdate((node, key), reason, change)
        if slot.empty and now.has(key):
            waking.carry_on((node, key), change)
