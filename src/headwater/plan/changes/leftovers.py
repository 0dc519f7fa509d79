"""Brings incidents, findings and watcher reports in line with newly loaded definitions."""

from headwater.model.errors import UsageError
from headwater.model.facts import Incident, Progress
from headwater.model.keys import parse_key
from headwater.model.partitions import Partitions
from headwater.model.topology import Topology
from headwater.model.watch import watcher_ids
from headwater.plan.changes import missed
from headwater.plan.memory import findings, incidents
from headwater.plan.memory.state import State

_REMOVED = "has been removed from the definitions"
_OUTSIDE = "is no longer among the partitions"


def clear_leftovers(state: State, topology: Topology, replaced: dict[str, Progress]) -> None:
    """`replaced` has the jobs that have just left, or changed their scheme."""
    for name, watchers in state.watchers.items():
        ids = watcher_ids(topology.assets[name].asset) if name in topology.assets else []
        for health in [health for id, health in watchers.items() if id not in ids]:
            missed.forget(state, health)
            state.drop(health)
    findings.review(state, topology)
    for (kind, name), open_incidents in state.incidents.items():
        if kind == "dropped":  # it lasts for as long as its subject is not declared
            declared = topology.assets.get(name)
            if name in topology.jobs or (declared and declared.asset.watches):
                incidents.end(state, "dropped", name, "")
            continue
        for key, incident in list(open_incidents.items()):
            if kind == "watcher" and key:
                continue  # a missed change, which `missed` closes
            if key == incidents.OF_A_CALL:
                if (node := topology.jobs.get(name)) is None or not (
                    node.job.batch or node.job.group
                ):
                    state.drop(incident)
                    message = f"{name} no longer shares a call, so the one that failed is over."
                    incidents.alert(state, "recovered", name, "", message)
            elif words := _ending(state, topology, incident, name in replaced):
                incidents.end(state, incident.kind, name, key, words)
    for topic, notice in list(state.notices.items()):
        if topic.startswith("scheme:") and topic.removeprefix("scheme:") not in topology.jobs:
            state.drop(notice)


def _ending(state: State, topology: Topology, incident: Incident, replaced: bool) -> str | None:
    """What has ended an incident, if the definitions have."""
    kind, name, key = incident.kind, incident.name, incident.key
    if kind == "watcher":
        failing = any(health.error for health in state.watchers.get(name, {}).values())
        return None if failing else "has had its failing watcher removed or replaced"
    if kind == "overdue":
        if (asset := topology.assets.get(name)) is None:
            return _REMOVED
        if asset.asset.due_by is None:
            return "has no due_by any more"
        if asset.owner is not None:
            return f"is no longer awaited from outside: {asset.owner.name} writes it"
        return None if _has(asset.partitions, key) else _outside(key)
    if kind == "check":
        if (asset := topology.assets.get(name)) is None:
            return _REMOVED
        held = key in state.reviews.all.of(asset)
        return None if held and _has(asset.partitions, key) else _outside(key)
    if (node := topology.jobs.get(name)) is None:
        return _REMOVED
    if kind == "lineage":
        return None
    if replaced:
        return "has another partition scheme, and its earlier records are set aside"
    if kind == "late" and not node.targeted:
        return "has no max_lag or due_by any more"
    return None if not key or _has(node.partitions, key) else _OUTSIDE


def _outside(key: str) -> str:
    return _OUTSIDE if key else "has been given partitions"


def _has(partitions: Partitions, key: str) -> bool:
    """Whether a key, which may be of another scheme and so not well formed, is of this one."""
    try:
        return parse_key(partitions, key) == key and partitions.has(key) if key else not partitions
    except UsageError:
        return False
