"""Pausing and resuming jobs, and what has piled up meanwhile."""

from itertools import compress

from headwater.model.commands import SetPaused
from headwater.model.facts import Pause
from headwater.model.topology import JobNode, Topology
from headwater.plan.changes.waking import runs_when_woken, skip_missed
from headwater.plan.memory.state import Ref, State
from headwater.plan.rules.relations import Relations
from headwater.plan.wants.kinds import KINDS


def pause(topology: Topology, state: State, command: SetPaused) -> None:
    for name in [topology.job(name).name for name in command.jobs] or [""]:
        state.save(Pause(name))


def resume(topology: Topology, relations: Relations, command: SetPaused) -> tuple[int, int]:
    """Return how many runs were waiting and now start, and how many were skipped."""
    state = relations.state
    names = [topology.job(name).name for name in command.jobs]
    held = [node for node in topology.order if state.is_paused(node.name)]
    if names and "" in state.paused:
        # Resuming some jobs out of a general pause leaves each of the others paused.
        state.drop(Pause(""))
        for name in sorted({job for job, _ in state.progress} - state.paused):
            state.save(Pause(name, with_all=True))
    # A job that was paused by name outlasts a general pause.
    general = state.paused & {"", *state.paused_with_all}
    for name in names or sorted(general or state.paused):
        state.drop(Pause(name))
    freed = [node for node in held if not state.is_paused(node.name)]
    skipped = {
        (node, key)
        for node in (freed if command.skip_missed else ())
        for key in skip_missed(relations, node)
    }
    _drop_from_ticks(topology, state, skipped)
    return _count_waiting(state, freed), len(skipped)


def _drop_from_ticks(topology: Topology, state: State, skipped: set[Ref]) -> None:
    for request in list(state.requests.values()) if skipped else ():
        if KINDS[request.kind].from_cron and request.keys:
            refs = zip(map(topology.jobs.get, request.jobs), request.keys, strict=True)
            kept = [ref not in skipped for ref in refs]
            request.jobs = tuple(compress(request.jobs, kept))
            request.keys = tuple(compress(request.keys, kept))
            state.save_request(request)


def _count_waiting(state: State, nodes: list[JobNode]) -> int:
    waiting = {
        (node.name, key)
        for node in nodes
        for key, slot in state.book(node).pending.items()
        if slot.woken and (node.crons or runs_when_woken(node, slot))
    }
    waiting.update((run.job, run.key) for run in state.runs.values() if run.started is None)
    for request in state.requests.values():
        if KINDS[request.kind].from_cron:
            waiting.update(zip(request.jobs, request.keys or (), strict=True))
    names = {node.name for node in nodes}
    return sum(job in names for job, _ in waiting)
