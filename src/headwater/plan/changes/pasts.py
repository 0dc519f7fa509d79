"""Finds the periods whose `Previous()` is another, after an edit of the holidays or the range."""

from msgspec.structs import replace

from headwater.model.partitions import Partitions
from headwater.model.reasons import Reason, Why
from headwater.model.topology import JobNode
from headwater.plan.changes.waking import Change, Waking
from headwater.plan.memory.state import State
from headwater.plan.rules.freshness import earliest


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
        if not now.has(key):
            # Its key is retired or removed. It is woken if that comes back.
            slot.behind, slot.reason = earliest(slot.behind, change.time), reason
            state.save_slot(slot)
            state.book(node).pending.pop(key, None)
            continue
        waking.fall_behind((node, key), reason, change)
        if slot.empty:
            waking.carry_on((node, key), change)
