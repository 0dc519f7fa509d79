"""One graph from those of a workspace's projects, joined by the names of their assets."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from headwater.model.deployments import SINGLE
from headwater.model.errors import ConflictError, DefinitionError, suggest
from headwater.model.graph import Asset, Graph, Job, Remark, Schedule
from headwater.model.mentions import merge_assets, side
from headwater.model.renames import check_renames
from headwater.model.topology import Topology, check_comparison, checker_name
from headwater.model.uris import by_proper_names


class Admitted(NamedTuple):
    graphs: dict[str, Graph]  # the good ones now, by project
    topology: Topology
    refused: dict[str, DefinitionError]


def merge(graphs: Mapping[str, Graph]) -> Topology:
    """Raises `DefinitionError` if they do not fit. Their order makes no difference."""
    if list(graphs) == [SINGLE]:
        return Topology(graphs[SINGLE])
    graphs = by_proper_names(dict(sorted(graphs.items())))
    graphs = {project: _with_own_groups(project, graph) for project, graph in graphs.items()}
    jobs = _jobs(graphs)
    assets = merge_assets(graphs)
    _check_checks(jobs, assets)
    pools, remarks = _pools(graphs)
    merged = Graph(
        tuple(jobs.values()),
        tuple(assets.values()),
        tuple(
            Schedule(_qualified(project, each.name), each.cron, each.jobs)
            for project, graph in graphs.items()
            for each in graph.schedules
        ),
        pools,
        tuple(_qualified(p, name) for p, graph in graphs.items() for name in graph.alert_handlers),
        (
            *dict.fromkeys(remark for graph in graphs.values() for remark in graph.remarks),
            *remarks,
            *(_unclaimed(asset) for asset in assets.values() if asset.borrowed),
        ),
        partial=True,
        groups=tuple(group for graph in graphs.values() for group in graph.groups),
    )
    check_renames(merged)
    return Topology(merged)


def admit(
    good: Mapping[str, Graph], offered: Mapping[str, Graph], *, complete: bool = True
) -> Admitted:
    """Take all the offered graphs that fit. A project that is refused keeps its good one.

    Unless `complete`, some project has yet to load, and may be the one that has a borrowed name.
    """
    taken = dict(offered)
    refused: dict[str, DefinitionError] = {}
    while True:
        try:
            whole = complete and all(name in good for name in refused)
            topology = _tried(good, taken, whole)
            break
        except DefinitionError as error:
            if not taken:
                raise
            concerned = error.projects if isinstance(error, ConflictError) else ()
            blamed = next((name for name in concerned if name in taken), max(taken))
            refused[blamed] = error
            del taken[blamed]
    # One may have been refused over a conflict with another that was then refused itself.
    for name in list(refused) if len(refused) > 1 else ():
        whole = complete and all(each in good or each == name for each in refused)
        try:
            topology = _tried(good, taken | {name: offered[name]}, whole)
            taken[name] = offered[name]
            del refused[name]
        except DefinitionError as error:
            refused[name] = error
    return Admitted({**good, **taken}, topology, refused)


def share_of(graph: Graph, project: str) -> Graph:
    """Return the merged graph's watchers and alert handlers that one project runs."""
    if project == SINGLE:
        return graph
    assets = []
    for asset in graph.assets:
        if project in asset.watched_by:
            pairs = zip(asset.watches, asset.watched_by, strict=True)
            assets.append(replace(asset, watches=tuple(w for w, by in pairs if by == project)))
    prefix = _qualified(project, "")
    handlers = (name[len(prefix) :] for name in graph.alert_handlers if name.startswith(prefix))
    return Graph(assets=tuple(assets), alert_handlers=tuple(handlers))


def _with_own_groups(project: str, graph: Graph) -> Graph:
    """Two projects may give a group the same name, and their jobs cannot share a call."""
    if not graph.groups:
        return graph
    names = {"": ""} | {group.name: _qualified(project, group.name) for group in graph.groups}

    def own(job: Job) -> Job:
        steps = tuple(replace(step, exclusive=names[step.exclusive]) for step in job.steps)
        return replace(job, steps=steps, group=names[job.group])

    groups = tuple(replace(group, name=names[group.name]) for group in graph.groups)
    return replace(graph, jobs=tuple(map(own, graph.jobs)), groups=groups)


def _qualified(project: str, name: str) -> str:
    return f"{project}/{name}"


def _tried(good: Mapping[str, Graph], taken: Mapping[str, Graph], complete: bool) -> Topology:
    topology = merge({**good, **taken})
    for project, graph in taken.items() if complete else ():
        for asset in _newly_borrowed(graph, good.get(project)):
            if (merged := topology.assets.get(asset.name)) and merged.asset.borrowed:
                known = (name for name, each in topology.assets.items() if not each.asset.borrowed)
                raise ConflictError(
                    f"A parameter or a check names {asset.name!r}, but no project has an asset of "
                    f"that name, and {project!r} has no such resource.{suggest(asset.name, known)} "
                    f"Correct it, or declare hw.Asset({asset.name!r}) if it comes from outside.",
                    asset.location,
                    [project],
                )
        for error in (each for each in topology.unmapped.values() if project in each.projects):
            raise error
    return topology


def _newly_borrowed(graph: Graph, before: Graph | None) -> Iterator[Asset]:
    """A name whose writer has left since is no mistake of its reader, who may still deploy."""
    known = {asset.name for asset in before.assets if asset.borrowed} if before else ()
    return (asset for asset in graph.assets if asset.borrowed and asset.name not in known)


def _unclaimed(asset: Asset) -> Remark:
    message = (
        f"{asset.name!r} is read, but no project that has loaded writes or declares it. "
        f"If it comes from outside, declare hw.Asset({asset.name!r})."
    )
    return Remark("differs", message, asset.location)


def _jobs(graphs: Mapping[str, Graph]) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    for project, graph in graphs.items():
        for job in graph.jobs:
            if first := jobs.get(job.name):
                what = "asset" if job.kind == first.kind == "asset" else "job"
                raise ConflictError(
                    f"The {what} {job.name!r} is defined by both "
                    f"{side(first.project, first.location)} and {side(project, job.location)}. "
                    "Rename one. To move it, reload the project that gives it up first.",
                    projects=[project, first.project],
                )
            jobs[job.name] = replace(job, project=project)
    return jobs


def _check_checks(jobs: dict[str, Job], assets: dict[str, Asset]) -> None:
    for asset in assets.values():
        if asset.checks and (job := jobs.get(checker_name(asset.name))):
            raise ConflictError(
                f"The name {job.name!r} is kept for the checks of {asset.name!r}, in project "
                f"{asset.checks[0].project!r}. Rename the job of project {job.project!r}.",
                job.location,
                [job.project, asset.checks[0].project],
            )
        for check in asset.checks:
            for read in check.reads:
                theirs = assets[read.asset]
                try:
                    check_comparison(check.name, asset, read, theirs.partitions, check.location)
                except DefinitionError as error:
                    raise ConflictError(
                        f"{error.message} The check is in project {check.project!r}, and "
                        f"{theirs.name!r} is at {theirs.location}.",
                        error.location,
                        [check.project],
                    ) from None


def _pools(graphs: Mapping[str, Graph]) -> tuple[dict[str, int], list[Remark]]:
    """Different sizes are no conflict, or no project could be the first to change its own."""
    sizes: dict[str, dict[str, int]] = {}
    for project, graph in graphs.items():
        for name, slots in graph.pools.items():
            sizes.setdefault(name, {})[project] = slots
    pools = {name: min(each.values()) for name, each in sizes.items()}
    remarks = [
        Remark(
            "differs",
            f"Projects share the pool {name!r}, and give it different sizes "
            f"({', '.join(f'{project}: {slots}' for project, slots in each.items())}). "
            "The smallest counts. Give it one size, or give each pool its own name.",
        )
        for name, each in sizes.items()
        if len(set(each.values())) > 1
    ]
    return pools, remarks
