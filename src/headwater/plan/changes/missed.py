"""Alerts for changes that a watcher could not turn into updates.

Each cause is an incident of its own, so that none hides another or a failure of the watcher. They
are `watcher` incidents with the cause where a partition's key would be; a failure's key is "".
"""

from collections.abc import Mapping

from headwater.model.facts import Incident, WatcherHealth
from headwater.model.watch import STRANDED
from headwater.plan.memory import incidents
from headwater.plan.memory.state import State

REPEAT_SECONDS = 3600.0


def report(state: State, health: WatcherHealth, before: Mapping[str, str]) -> None:
    """Alert on how a watcher's saved health differs from what it had missed `before`."""
    name, missed = health.asset, health.missed or {}
    for cause, text in missed.items():
        key = _key(health, cause)
        incident = state.incidents.get(("watcher", name), {}).get(key)
        if incident is None or (
            text != before.get(cause) and state.now - incident.since >= REPEAT_SECONDS
        ):
            state.save(Incident("watcher", name, key, state.now))
            message = f"The watcher of {name} has missed a change. {text}"
            incidents.alert(state, "watcher", name, "", message)
    for cause in sorted(before.keys() - missed.keys()):
        if cause == STRANDED:
            words = "has no change left that it cannot use: each was taken in, or removed."
        else:
            words = f"has missed nothing more. This is not made up for: {before[cause]}"
        _end(state, health, cause, words)


def forget(state: State, health: WatcherHealth) -> None:
    """Close the incidents of a watcher that the definitions have dropped."""
    for cause in health.missed or ():
        _end(state, health, cause, "that missed a change has been removed or replaced.")


def _end(state: State, health: WatcherHealth, cause: str, words: str) -> None:
    name = health.asset
    if incident := state.incidents.get(("watcher", name), {}).get(_key(health, cause)):
        state.drop(incident)
        incidents.alert(state, "recovered", name, "", f"The watcher of {name} {words}")


def _key(health: WatcherHealth, cause: str) -> str:
    return f"{cause} {health.watcher}"
