"""Retired keys. They are taken out of the partitions of the graph that the planner works on.

A load then treats them as it treats a key that was removed from `Keys`, and so does every rule.
"""

import shlex
from functools import lru_cache
from itertools import compress

from msgspec.structs import replace

from headwater.model.commands import SetRetired
from headwater.model.errors import UsageError, suggest
from headwater.model.facts import Retired
from headwater.model.graph import Asset, Job
from headwater.model.partitions import Partitions
from headwater.model.reasons import Reason, Why
from headwater.model.topology import AssetNode, JobNode, Topology, reach
from headwater.plan.memory.state import State
from headwater.plan.rules.relations import Relations


def without_retired(topology: Topology, state: State) -> Topology:
    """Return the topology with just these keys retired, which is itself if they are already."""
    declared: tuple[Job | Asset, ...] = (*topology.graph.jobs, *topology.graph.assets)
    if not (state.retired or any(each.partitions.retired for each in declared)):
        return topology
    return _with(topology, frozenset(state.retired))


@lru_cache(maxsize=2)  # a front end asks again for each reading of the ledger
def _with(topology: Topology, retired: frozenset[tuple[str, str]]) -> Topology:
    declared: dict[str, set[str]] = {}
    for owner, name in retired:
        declared.setdefault(owner, set()).add(name)
    of_job: dict[str, set[str]] = {}

    def of_asset(asset: AssetNode) -> set[str]:
        written = [of_job[writer.name] for writer in asset.writers if writer.partitions.keyed]
        return declared.get(asset.name, set()) | (set.intersection(*written) if written else set())

    for node in topology.order:
        above = (of_asset(a.asset) for a in node.inputs if a.asset.partitions.keyed)
        keyed = node.partitions.keyed
        of_job[node.name] = declared.get(node.name, set()).union(*above) if keyed else set()
    graph = topology.graph
    jobs = tuple(replace(j, partitions=_less(j.partitions, of_job[j.name])) for j in graph.jobs)
    assets = tuple(
        replace(a, partitions=_less(a.partitions, of_asset(topology.assets[a.name])))
        for a in graph.assets
    )
    if (jobs, assets) == (graph.jobs, graph.assets):
        return topology
    return Topology(replace(graph, jobs=jobs, assets=assets))


def _less(partitions: Partitions, names: set[str]) -> Partitions:
    retired = frozenset(n for n in names if partitions.growing or n in partitions.name_order)
    ordered = tuple(sorted(retired))
    return partitions if ordered == partitions.retired else replace(partitions, retired=ordered)


def set_retired(topology: Topology, relations: Relations, command: SetRetired) -> bool:
    """Store the decision, and return whether that changes anything. A load must follow."""
    state, name = relations.state, command.key.strip()
    asset = topology.find_asset(command.name)
    subject = (asset.owner or asset) if asset else topology.job(command.name)
    partitions, fact = subject.partitions, Retired(subject.name, name)
    if not partitions.keyed:
        raise UsageError(
            f"{subject.name} is not partitioned by hw.Keys, so it has no key to retire."
            + (" To close periods, use --freeze." if partitions else ""),
            "name",
        )
    if (subject.name, name) in state.retired:
        if not command.retired:
            state.drop(fact)
        return not command.retired
    if name in partitions.retired:
        if command.retired:
            return False
        raise UsageError(
            f"{name!r} is retired further up. {way_back(state, subject, name)}", "partition"
        )
    grown = relations.names(subject) if isinstance(subject, JobNode) else state.names(subject.name)
    if name not in (known := list(partitions.names or grown)):
        part = partitions.split(name)[1]
        hint = f" Give the key alone, as {part!r}." if part in known else suggest(name, known)
        raise UsageError(f"{subject.name} has no key {name!r}.{hint}", "partition")
    if command.retired:
        state.save(fact)
    return command.retired


def drop_from_requests(topology: Topology, state: State) -> None:
    """A request goes on without its retired slots."""
    for request in list(state.requests.values()) if state.retired else ():
        if request.keys:
            nodes = map(topology.jobs.get, request.jobs)
            kept = [
                node is None or not node.partitions.is_retired(key)
                for node, key in zip(nodes, request.keys, strict=True)
            ]
            if any(kept) and not all(kept):
                request.jobs = tuple(compress(request.jobs, kept))
                request.keys = tuple(compress(request.keys, kept))
                state.save_request(request)


def retired_reason(state: State, subject: JobNode | AssetNode, key: str) -> Reason:
    name = subject.partitions.split(key)[1]
    return Reason(Why.RETIRED, subject.name, key, detail=way_back(state, subject, name))


def way_back(state: State, subject: JobNode | AssetNode, name: str) -> str:
    above = reach([subject] if isinstance(subject, JobNode) else subject.writers, upstream=True)
    owners = {subject.name, *(node.name for node in above)}
    owners.update(arrow.asset.name for node in above for arrow in node.inputs)
    origin = min((each for each in owners if (each, name) in state.retired), default=subject.name)
    words = ["headwater", "partitions", origin, "--reinstate", name]
    return f"`{shlex.join(words)}` brings it back."
