"""An asset that one project names, and that another knows only by its URI, is one asset."""

from collections.abc import Mapping

from msgspec.structs import replace

from headwater.model.conditions import AllOf, AnyOf, Condition, Updated
from headwater.model.errors import ConflictError
from headwater.model.graph import Asset, Graph, Job, Read
from headwater.model.mentions import side
from headwater.model.names import canonical

_Named = dict[str, tuple[str, Asset]]  # by URI: a project, and the asset that it gives a name


def by_proper_names(graphs: Mapping[str, Graph]) -> dict[str, Graph]:
    named: _Named = {}
    for project, graph in graphs.items():
        for asset in graph.assets:
            if asset.uri and (uri := canonical(asset.uri)) != asset.name:
                owner, first = named.setdefault(uri, (project, asset))
                if first.name != asset.name:
                    raise ConflictError(
                        f"{asset.name!r} of {side(project, asset.location)} has the same URI, "
                        f"{uri}, as {first.name!r} of {side(owner, first.location)}. A URI names "
                        "one asset: give the two one name, or different URIs.",
                        projects=[project, owner],
                    )
    return {project: _respelled(project, graph, named) for project, graph in graphs.items()}


def _respelled(project: str, graph: Graph, named: _Named) -> Graph:
    if not (known := [asset for asset in graph.assets if asset.name in named]):
        return graph
    written = {name for job in graph.jobs for step in job.steps for name in step.writes}
    for asset in known:
        # The project's own processes would report these under the URI.
        if asset.name in written or asset.watches or asset.checks:
            owner, proper = named[asset.name]
            raise ConflictError(
                f"{asset.name} is written, watched or checked by {side(project, asset.location)}, "
                f"and is called {proper.name!r} by {side(owner, proper.location)}. "
                f"Use that name in both: hw.Asset({proper.name!r}, uri={asset.name!r}).",
                projects=[project, owner],
            )
    names = {asset.name: named[asset.name][1].name for asset in known}
    assets = (
        replace(
            asset,
            name=names.get(asset.name, asset.name),
            checks=tuple(replace(c, reads=_reads(c.reads, names)) for c in asset.checks),
        )
        for asset in graph.assets
    )
    return replace(graph, jobs=tuple(_job(job, names) for job in graph.jobs), assets=tuple(assets))


def _job(job: Job, names: dict[str, str]) -> Job:
    steps = tuple(replace(step, reads=_reads(step.reads, names)) for step in job.steps)
    return replace(job, steps=steps, condition=job.condition and _condition(job.condition, names))


def _reads(reads: tuple[Read, ...], names: dict[str, str]) -> tuple[Read, ...]:
    return tuple(replace(read, asset=names.get(read.asset, read.asset)) for read in reads)


def _condition(part: Condition, names: dict[str, str]) -> Condition:
    if isinstance(part, AllOf | AnyOf):
        return replace(part, parts=tuple(_condition(each, names) for each in part.parts))
    return Updated(names.get(part.asset, part.asset)) if isinstance(part, Updated) else part
