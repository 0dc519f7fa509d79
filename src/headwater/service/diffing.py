"""What loading some definitions would change. It reads the ledger, and writes nothing."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from headwater.model.deployments import SINGLE
from headwater.model.edits import (
    Break,
    Unversioned,
    edited_functions,
    edits,
    lost_writers,
    other_shapes,
)
from headwater.model.errors import DefinitionError, UsageError
from headwater.model.graph import Graph
from headwater.model.merging import admit
from headwater.model.records import Run
from headwater.model.renames import pending_renames
from headwater.model.storage import Archive, Snapshot
from headwater.model.topology import Topology
from headwater.plan.memory.renamed import as_renamed
from headwater.plan.memory.state import State
from headwater.plan.reading.outlook import EFFORT
from headwater.plan.reading.rebuilds import Rebuilds, rebuilds
from headwater.plan.reading.rehearsal import Rehearsal, with_workers
from headwater.plan.reading.remedies import unmet_targets
from headwater.service.operations import worker_slots
from headwater.service.service import Service
from headwater.service.views.common import moment

MAX_FOLLOWED_RUNS = 100_000


class Proposal(Struct, frozen=True):
    """Graphs by project. That of a checkout which does not know its name is under `SINGLE`."""

    graphs: dict[str, Graph]
    whole: bool = False  # they are a whole workspace, so any other project would go
    project: str | None = None  # the name of that checkout, if a person has given it


class Rebuild(Struct, frozen=True):
    job: str
    project: str | None
    runs: int
    work_seconds: float
    done: datetime | None  # when the last of them would end


class UnmetTarget(Struct, frozen=True):
    job: str
    project: str | None
    message: str


class DiffView(Struct, frozen=True, kw_only=True):
    added: list[str]
    removed: list[str]
    changed: list[str]
    changes: dict[str, list[str]]  # what has changed in each of those
    rebuilds: list[Rebuild] = []
    breaks: list[Break]
    targets: list[UnmetTarget] = []
    unversioned: list[Unversioned]
    left_stale: dict[str, int] = {}  # by job, the slots that go stale and are not rebuilt
    runs: int = 0
    work_seconds: float = 0.0
    seconds: float = 0.0  # from the load until the last rebuild has ended
    projects: list[str]  # those that were compared
    notes: list[str] = []  # what could not be told


def diff(service: Service, proposal: Proposal) -> DiffView:
    """Raises `DefinitionError` for a mistake that is no matter of what is loaded now."""
    with service.read() as reading:
        now, workers = reading.now, worker_slots(reading)
    ledger = service.ledger
    live, snapshot = ledger.project_graphs(), ledger.snapshot()
    offered = _by_project(proposal, live)
    # A project that is served by itself does not stay beside those of a workspace.
    kept = {n: g for n, g in live.items() if n in offered or not (proposal.whole or n == SINGLE)}
    before = admit(live, {}, complete=False).topology
    after, refusals = _loaded(before, kept, offered, snapshot)
    found = (
        edits(before.graph, after.graph) if after else edits(_joined(live), _joined(kept | offered))
    )
    jobs = {job.name: job for graph in offered.values() for job in graph.jobs}
    functions = [
        pair
        for name, graph in offered.items()
        for pair in edited_functions(live.get(name) or live.get(SINGLE, Graph()), graph)
    ]
    breaks = list(lost_writers(before, after)) if after else []
    if after:
        edited = {*found.changed, *(function.job for _, function in functions)}
        breaks += other_shapes(before, after, edited)
    view = DiffView(
        added=found.added,
        removed=found.removed,
        changed=list(found.changed),
        changes=found.changed,
        breaks=breaks + refusals,
        unversioned=[f for old, f in functions if old.code_version == jobs[f.job].code_version],
        projects=[name for name in offered if name != SINGLE],
        notes=list(_notes(live, offered)),
    )
    if after is None or refusals or not (found.added or found.removed or found.changed):
        return view
    return _played(view, before, after, snapshot, ledger.archive, now, workers)


def _by_project(proposal: Proposal, live: Mapping[str, Graph]) -> dict[str, Graph]:
    if (graph := proposal.graphs.get(SINGLE)) is None:
        return proposal.graphs
    if proposal.project is not None:
        return {proposal.project: graph}
    if not live or SINGLE in live:
        return {SINGLE: graph}
    names = {name for job in graph.jobs for name in (job.name, job.renamed_from)}
    alike = [name for name, own in live.items() if any(job.name in names for job in own.jobs)]
    if len(alike) != 1:
        raise UsageError(
            f"These definitions share jobs with {' and '.join(alike) or 'no project'}, so it is "
            f"not clear which they are. Give --project, with one of {', '.join(live)} or the name "
            "of a new one.",
            "project",
        )
    return {alike[0]: graph}


def _loaded(
    before: Topology, kept: dict[str, Graph], offered: dict[str, Graph], snapshot: Snapshot
) -> tuple[Topology | None, list[Break]]:
    """What would be live, or what the authors meant to be, and why the load would be refused."""
    admitted = admit(kept, offered)
    refused = admitted.refused
    after: Topology | None = admitted.topology
    if refused:
        # Waiting for other projects lets a name through that nobody has, which shows who reads it.
        lenient = admit(kept, offered, complete=False)
        after = None if lenient.refused else lenient.topology
        if after is not None and not any(lost_writers(before, after)):
            raise next(iter(refused.values()))
        if after is None and list(offered) == [SINGLE]:
            raise refused[SINGLE]
    else:
        try:
            pending_renames(admitted.topology.graph, snapshot.facts)
        except DefinitionError as error:
            refused = {next(iter(offered), SINGLE): error}
    return after, [
        Break("refused", f"The load would be refused. {error}", project=name or None)
        for name, error in refused.items()
    ]


def _joined(graphs: Mapping[str, Graph]) -> Graph:
    """The jobs alone, of graphs that do not merge."""
    jobs = (replace(job, project=name) for name, graph in graphs.items() for job in graph.jobs)
    return Graph(tuple(jobs))


def _notes(live: Mapping[str, Graph], offered: Mapping[str, Graph]) -> Iterator[str]:
    if not live:
        yield "Nothing has been loaded into this ledger yet, so everything is new."
    for name in offered.keys() & live.keys():
        old, new = live[name].code, offered[name].code
        whose = f" of {name}" if name else ""
        if new and not old:
            yield f"The functions{whose} were not compared: an earlier release loaded them."
        elif old and new and old.python != new.python:
            yield (
                f"The functions{whose} were not compared: they were loaded by Python "
                f"{old.python}, and here by {new.python}. Use the same one."
            )


def _played(
    view: DiffView,
    before: Topology,
    after: Topology,
    snapshot: Snapshot,
    archive: Archive,
    now: float,
    workers: int,
) -> DiffView:
    def staged(topology: Topology) -> State:
        state = State(*as_renamed(topology.graph, snapshot, archive), now, asked_only=False)
        # The workers of a stopped server are gone, and a new project has none yet.
        state.workforce = with_workers(topology, state, workers)
        return state

    without, loaded = (Rehearsal(each, staged(each), MAX_FOLLOWED_RUNS) for each in (before, after))
    renamed = pending_renames(after.graph, snapshot.facts).jobs
    unmet = unmet_targets(after, loaded.state.copy(), EFFORT)
    already = unmet_targets(before, without.state.copy(), EFFORT) if unmet else {}
    found = rebuilds(without, loaded, {*view.added, *view.changed}, renamed)
    known = {renamed.get(node.name, node.name) for node in already}
    rows = _rows(after, found)
    ends = [run.ended for run in found.runs if run.ended is not None]
    note = "There was too much to follow to the end, so there may be more rebuilds than these."
    return replace(
        view,
        rebuilds=rows,
        targets=[
            UnmetTarget(node.name, node.job.project or None, message)
            for node, message in unmet.items()
            if node.name not in known
        ],
        left_stale=dict(sorted(found.left_stale.items())),
        runs=len(found.runs),
        work_seconds=round(sum(row.work_seconds for row in rows), 3),
        seconds=round(max(ends, default=now) - now, 3),
        notes=view.notes + [note] * found.cut_short,
    )


def _rows(topology: Topology, found: Rebuilds) -> list[Rebuild]:
    by_job: dict[str, list[Run]] = {}
    for run in found.runs:
        by_job.setdefault(run.job, []).append(run)
    rows = []
    for job, runs in by_job.items():
        spans = [
            (r.started, r.ended) for r in runs if r.started is not None and r.ended is not None
        ]
        done = moment(max(end for _, end in spans)) if len(spans) == len(runs) else None
        work = round(sum(end - start for start, end in spans), 3)
        rows.append(Rebuild(job, topology.jobs[job].job.project or None, len(runs), work, done))
    return rows
