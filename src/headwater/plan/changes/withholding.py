"""What a frozen slot keeps of a change that it may not absorb.

It does not become pending, so it stays out of memory however many are frozen.
"""

from headwater.model.reasons import Reason, Why
from headwater.model.records import RunState
from headwater.plan.memory import incidents
from headwater.plan.memory.state import Ref, State
from headwater.plan.rules.frozen import alert_message

_BURST_SECONDS = 24 * 3600.0
_MADE_ROOM = "still lacks a change, but its alert is closed to make room for newer ones"


def withhold_input(state: State, ref: Ref, reason: Reason) -> None:
    """An input has changed. That is said once, and a thaw lets it through."""
    node, key = ref
    slot = state.slot(node, key)
    if not slot.outdated:
        _make_room(state, node.name)
        incidents.begin(state, "frozen", node.name, key, alert_message(node, key, reason))
    slot.outdated, slot.withheld = True, reason
    state.save_slot(slot)


def withhold_own(state: State, ref: Ref, reason: Reason) -> None:
    """A tick, a lookback, new code or a repair would have run it."""
    slot = state.slot(*ref)
    if not slot.outdated:
        slot.withheld = reason
        state.save_slot(slot)


def withhold_unabsorbed(state: State, ref: Ref) -> None:
    """It has frozen with a change that no run has tried."""
    slot = state.slot(*ref)
    untried = slot.woken or slot.outcome is not RunState.FAILED
    if slot.complete and slot.behind is not None and untried and not slot.outdated:
        withhold_input(state, ref, slot.reason or Reason(Why.MISSING))
    if slot.woken:
        slot.woken = 0
        state.save_slot(slot)


def _make_room(state: State, name: str) -> None:
    """These incidents may never end, and old ones must not use up the room for new alerts."""
    open_incidents = state.incidents.get(("frozen", name), {})
    if len(open_incidents) >= incidents.MAX_OPEN_INCIDENTS:
        oldest = min(open_incidents.values(), key=lambda incident: incident.since)
        if oldest.since + _BURST_SECONDS < state.now:
            incidents.end(state, "frozen", name, oldest.key, _MADE_ROOM)
