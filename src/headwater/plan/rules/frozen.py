"""Whether a slot is frozen, and how that is told to people."""

import shlex

from headwater.model.reasons import Reason, Why, label
from headwater.model.records import Slot
from headwater.model.times import format_duration
from headwater.model.topology import JobNode
from headwater.plan.memory.state import State


def is_frozen(state: State, node: JobNode, key: str) -> bool:
    """`freeze_after` takes only what has been built, so that history can be built once."""
    if not key or (freezes := state.progress[node.name, node.scheme].freezes) is None:
        return False
    number = node.partitions.number(key)
    by_hand = freezes.by_hand(number, node.partitions.split(key)[1])
    if by_hand is not None:
        return by_hand
    return freezes.is_aged(number) and state.slot(node, key).complete


def keeps_value(state: State, node: JobNode, slot: Slot) -> bool:
    """Whether it is frozen on a success, which readers take even if a later run failed."""
    return slot.complete and is_frozen(state, node, slot.key)


def reasons(state: State, node: JobNode, key: str) -> list[Reason]:
    """Why a frozen slot does not run, and what was kept from it."""
    freezes, slot = state.progress[node.name, node.scheme].freezes, state.slot(node, key)
    assert freezes is not None
    by_hand = freezes.by_hand(node.partitions.number(key), node.partitions.split(key)[1])
    how = "by hand" if by_hand else f"by freeze_after={format_duration(freezes.after_seconds or 0)}"
    found = [Reason(Why.FROZEN, node.name, key, detail=f"{how}. {thaw_advice(node, key)}")]
    if slot.withheld is not None:
        kind = Why.FROZEN_CHANGED if slot.outdated else Why.FROZEN_LEFT_OUT
        found.append(Reason(kind, detail=str(slot.withheld)))
    return found


def thaw_advice(node: JobNode, key: str) -> str:
    words = ["headwater", "partitions", node.name, "--thaw", "--from", key, "--to", key]
    return f"Nothing runs it until `{shlex.join(words)}`."


def alert_message(node: JobNode, key: str, change: Reason) -> str:
    return (
        f"{label(node.name, key)} is frozen and lacks a change: {change} {thaw_advice(node, key)}"
    )
