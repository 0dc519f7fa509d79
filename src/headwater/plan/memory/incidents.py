"""Alerts: one when trouble begins and one when it is over, however often it is looked at."""

from headwater.model.facts import Incident
from headwater.model.reasons import label, sentence
from headwater.model.records import Alert, AlertKind
from headwater.model.topology import JobNode
from headwater.plan.memory import per_update
from headwater.plan.memory.state import State

# A broken job with a year of partitions is one problem, not 365 pages.
MAX_OPEN_INCIDENTS = 100

OF_A_CALL = "\tcall"  # in place of a key, for a failure that is no partition's
MARKED = "has been marked as complete"
_OVER = {
    "failed": "has succeeded after a failure",
    "late": "is no longer late",
    "overdue": "has arrived",
    "watcher": "is being watched again",
    "lineage": "has no lineage findings any more",
    "frozen": "is thawed",
    "dropped": "is in the definitions again",
}


def is_open(state: State, kind: AlertKind, name: str, key: str) -> bool:
    return key in state.incidents.get((kind, name), ())


def begin(
    state: State, kind: AlertKind, name: str, key: str, message: str, run: int | None = None
) -> None:
    open_keys = state.incidents.get((kind, name), {})
    if key not in open_keys and len(open_keys) < MAX_OPEN_INCIDENTS:
        state.save(Incident(kind, name, key, state.now))
        alert(state, kind, name, key, message, run)


def failed(state: State, node: JobNode, key: str, error: str, run: int) -> None:
    key = per_update.shown_key(node, key)
    begin(state, "failed", node.name, key, f"{label(node.name, key)} failed: {error}", run)


def end(state: State, kind: AlertKind, name: str, key: str, words: str = "") -> None:
    """`words` say what ended it, if that is not the usual way for its kind."""
    if state.incidents and (incident := state.incidents.get((kind, name), {}).get(key)):
        state.drop(incident)
        alert(state, "recovered", name, key, sentence(f"{label(name, key)} {words or _OVER[kind]}"))


def alert(
    state: State, kind: AlertKind, name: str, key: str, message: str, run: int | None = None
) -> None:
    state.changes.alerts.append(
        Alert(state.next("alert"), kind, name, key, state.now, message, run)
    )
