"""Whether the inputs of one slot agree, and if not, what must be rebuilt in which order.

They agree when all readers of each top have the same version of it, which need not be the newest,
and everything further down has the newest version of its parents. Otherwise the readers move on to
the newest version, since an older one may be gone.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from headwater.model.reasons import Reason, Why, label
from headwater.model.records import Run
from headwater.model.topology import JobNode
from headwater.plan.joins.readings import Readings
from headwater.plan.joins.regions import Edge, Region, Vertex
from headwater.plan.memory.state import Ref


class Alignment(NamedTuple):
    waits_for: Reason | None  # None if the join may start
    outdated: dict[Ref, None]  # the slots to rebuild, parents first
    ready: list[Ref]  # those whose turn has come
    still: list[Vertex]  # all that nothing else may start to rewrite
    first: list[Run]  # the runs that it lets finish


def align(region: Region, readings: Readings, goes_first: Callable[[Run], bool]) -> Alignment:
    """`goes_first` says whether a run that has not started is let ahead of the join."""
    *others, join = region
    lost = {vertex for vertex in others if readings.has_lost_parent(vertex, join)}
    slots = ((node, key) for node, key in others if isinstance(node, JobNode))
    sides = [ref for ref in slots if region[ref] or ref in lost]
    readers: defaultdict[Vertex, list[tuple[Ref, Edge]]] = defaultdict(list)
    for ref in sides:
        for edge in region[ref]:
            readers[edge.parent].append((ref, edge))
    ahead = {
        vertex: runs
        for vertex in others
        if (runs := [r for r in readings.runs_writing(vertex) if r.started or goes_first(r)])
    }
    running = {vertex for vertex, runs in ahead.items() if any(run.started for run in runs)}
    direct = {edge.parent for edge in region[join]}
    outdated = {
        ref
        for ref in sides
        if ref not in running and (ref in ahead or ref in lost or readings.was_broken_off(ref))
    }
    still: dict[Vertex, None] = dict.fromkeys(sides)
    # A cascade from one side to the next is part of the round. One that comes from outside brings
    # nothing that another input has, and a stream of those would keep the round from ending.
    outdated.update(r for r in sides if r not in running and readings.carried_from(r) in still)
    known = -1
    # Rebuilding a slot for one top moves it to the newest version of the others too.
    while known != len(outdated):
        known = len(outdated)
        for vertex in others:
            versions = [readings.version_read(*reader) for reader in readers[vertex]]
            refs = [ref for ref, _ in readers[vertex]]
            if not (region[vertex] or vertex in direct or vertex in lost):
                agreed = None not in versions and len(set(versions)) == 1
                if agreed and outdated.isdisjoint(refs):
                    if vertex not in ahead and not running.isdisjoint(refs):
                        still[vertex] = None
                    if vertex not in ahead or running.isdisjoint(refs) or vertex in running:
                        continue
            still[vertex] = None
            changing, newest = vertex in ahead or vertex in outdated, readings.newest(vertex)
            outdated.update(
                ref for ref, had in zip(refs, versions, strict=True) if changing or had != newest
            )
    ahead = {vertex: runs for vertex, runs in ahead.items() if vertex in still}
    rebuilt = {ref: None for ref in sides if ref in outdated}
    unready = {*rebuilt, *ahead}
    ready = [
        ref
        for ref in rebuilt
        if ref not in running and unready.isdisjoint(edge.parent for edge in region[ref])
    ]
    together = _together(region, ready, rebuilt, running)
    # A side that has yet to start has its place in `outdated`.
    first = [r for v, runs in ahead.items() for r in runs if v in running or not region[v]]
    if together or first:
        ready = together
    awaited = next((v for v in others if v in ahead and v in running), None)
    awaited = awaited or next((v for v in others if v in unready), None)
    return Alignment(awaited and awaiting(region, awaited), rebuilt, ready, list(still), first)


def top_above(region: Region, vertex: Vertex) -> str:
    while region[vertex]:
        vertex = region[vertex][0].parent
    return label(vertex[0].name, vertex[1])


def _together(
    region: Region, ready: list[Ref], outdated: dict[Ref, None], running: set[Vertex]
) -> list[Ref]:
    """Nothing can hold an external asset still, so its readers start only when all of them can."""
    external: dict[Vertex, set[Vertex]] = {}  # at or above each vertex
    unready: set[Vertex] = set()
    turn = set(ready)
    for vertex, edges in region.items():
        own = {e.parent for e in edges if e.arrow.asset.owner is None}
        inherited = {top for edge in edges for top in external[edge.parent]}
        external[vertex] = own | inherited
        if vertex in running or (vertex in outdated and vertex not in turn):
            unready |= own - inherited
    return [ref for ref in ready if unready.isdisjoint(edge.parent for edge in region[ref])]


def awaiting(region: Region, vertex: Vertex) -> Reason:
    return Reason(Why.ALIGNING, vertex[0].name, vertex[1], detail=top_above(region, vertex))
