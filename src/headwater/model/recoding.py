"""Telling a load that only brings new code from one that changes the graph."""

from msgspec.structs import replace

from headwater.model.graph import Asset, Graph, Job


def new_versions(before: Graph | None, after: Graph) -> dict[str, str] | None:
    """Return the `code_version`s that differ, by job. None if more does, locations aside."""
    if before is None or _shape(before) != _shape(after):
        return None
    pairs = zip(before.jobs, after.jobs, strict=True)
    return {
        new.name: new.code_version for old, new in pairs if old.code_version != new.code_version
    }


def _shape(graph: Graph) -> Graph:
    return replace(
        graph,
        jobs=tuple(map(_job, graph.jobs)),
        assets=tuple(map(_asset, graph.assets)),
        remarks=tuple(replace(remark, location="") for remark in graph.remarks),
        code=None,
    )


def _job(job: Job) -> Job:
    steps = tuple(replace(step, location="") for step in job.steps)
    return replace(job, steps=steps, location="", code_version="")


def _asset(asset: Asset) -> Asset:
    return replace(asset, location="", checks=tuple(replace(c, location="") for c in asset.checks))
