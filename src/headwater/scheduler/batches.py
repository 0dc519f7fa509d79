"""Turns the started attempts of a batch into the one assignment that its worker gets."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from headwater.model.graph import Read
from headwater.model.ranges import is_shared, united
from headwater.model.records import Attempt, Run, RunState, Update
from headwater.model.topology import JobNode
from headwater.model.work import Assignment, Input
from headwater.plan import Planner
from headwater.scheduler.assignments import Binding, assignment, trials_of

Started = tuple[Run, Attempt]


def assignments(planner: Planner, starts: Iterable[Started]) -> Iterator[Assignment]:
    batches: dict[int, list[Started]] = {}
    for run, attempt in starts:
        if attempt.batch is None:
            yield assignment(planner, run, attempt)
        else:
            batches.setdefault(attempt.batch.id, []).append((run, attempt))
    for id, members in batches.items():
        node = planner.topology.jobs[members[0][0].job]
        made = _of_group(planner, node, members) if node.job.group else _of_range(planner, members)
        yield replace(made, attempt=id)


def _of_group(planner: Planner, node: JobNode, started: list[Started]) -> Assignment:
    members = tuple(_member_of_group(planner, run, attempt) for run, attempt in started)
    first, timeouts = members[0], [each.timeout_seconds or 0.0 for each in members]
    requires: dict[str, float] = {}
    for tag, amount in (need for member in members for need in member.requires):
        requires[tag] = max(amount, requires.get(tag, 0.0))
    # Each member's own timeout runs from its start. This one is for a call that starts none.
    timeout = max(timeouts) + planner.topology.groups[node.job.group].startup_seconds
    return Assignment(
        first.attempt, first.run, first.job, first.step, first.number, first.run_after, first.now,
        unpublished=first.unpublished, params=first.params,
        timeout_seconds=timeout if all(timeouts) else None,
        grace_seconds=max(each.grace_seconds or 0.0 for each in members) or None,
        requires=tuple(sorted(requires.items())), members=members,
    )  # fmt: skip


def _member_of_group(planner: Planner, run: Run, attempt: Attempt) -> Assignment:
    made, node = assignment(planner, run, attempt), planner.topology.jobs[run.job]
    if run.ad_hoc:
        return made
    slot = planner.state.slot(node, run.key)
    wants = planner.parts.demand.on((node, run.key))
    new_code = not slot.complete or slot.empty or slot.code_version != run.code_version
    only_data = (
        not new_code
        and slot.outcome is RunState.SUCCEEDED
        and attempt.number == 1
        and not any(want.force and want.asked for want in wants)
    )
    unchanged = slot.behind is None and slot.owed is None and not any(w.force for w in wants)
    optional = bool(run.after) and only_data and unchanged
    return replace(made, after=run.after, new_code=new_code, only_data=only_data, optional=optional)


def _of_range(planner: Planner, started: list[Started]) -> Assignment:
    """The call gets all that its members read. They keep only what their checks need."""
    first, node = started[0][0], planner.topology.jobs[started[0][0].job]
    step, checked = node.job.steps[0], bool(planner.topology.checked)
    whole = assignment(planner, *started[0])
    members = tuple(
        Assignment(
            attempt.id, run.id, run.job, step.name, attempt.number, run.run_after, attempt.started,
            run.key, unpublished=run.unpublished, params=whole.params, after=run.after,
            missing=run.missing or {},
            trials=trials_of(planner, node, step, run) if checked else (),
        )
        for run, attempt in started
    )  # fmt: skip
    # Where two members read one partition, the one that was bound last decides the version.
    runs = sorted((run for run, _ in started), key=lambda run: run.position)
    inputs = {r.parameter: _input(planner, node, runs, r) for r in step.reads if r.parameter}
    missing: dict[str, dict[str, None]] = {}
    for name, keys in (each for run in runs for each in (run.missing or {}).items()):
        missing.setdefault(name, {}).update(dict.fromkeys(keys))
    return replace(
        whole,
        number=max(member.number for member in members),
        run_after=max(first.run_after, started[-1][0].run_after),
        inputs=whole.inputs | inputs,
        missing={name: list(keys) for name, keys in missing.items()},
        events=_events(planner, node, runs) if step.takes_context else whole.events,
        trials=(),
        members=members,
    )


def _input(planner: Planner, node: JobNode, runs: list[Run], read: Read) -> Input:
    """What all members read alike comes as it would to one. The rest comes as `{key: value}`."""
    partitions = planner.topology.assets[read.asset].partitions
    if is_shared(node.partitions, partitions):
        return Binding(planner, node, runs[-1]).input(read)
    return united(partitions, [Binding(planner, node, run).input(read) for run in runs])


def _events(planner: Planner, node: JobNode, runs: list[Run]) -> tuple[Update, ...]:
    found: dict[int, Update] = {}
    for run in runs if node.inputs else ():
        found.update((update.id, update) for update in Binding(planner, node, run).events())
    return tuple(found[id] for id in sorted(found))
