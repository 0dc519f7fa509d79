"""Decoding a graph makes a new string for each mention of a name or a location. One will do."""

from msgspec.structs import force_setattr

from headwater.model.graph import Graph, Read


def intern_texts(graph: Graph) -> None:
    """Make equal texts and reads one object. No value changes, so the parts may be frozen.

    That frees a third of the graph's memory, and a look-up by name then compares no letters.
    """
    known: dict[str, str] = {}
    one = known.setdefault
    reads: dict[Read, Read] = {}
    for asset in graph.assets:
        known[asset.name] = asset.name
        force_setattr(asset, "location", one(asset.location, asset.location))
    for job in graph.jobs:
        force_setattr(job, "name", one(job.name, job.name))
        force_setattr(job, "location", one(job.location, job.location))
        for step in job.steps:
            force_setattr(step, "name", one(step.name, step.name))
            force_setattr(step, "location", one(step.location, step.location))
            force_setattr(step, "writes", tuple(map(one, step.writes, step.writes)))
            force_setattr(step, "reads", tuple(map(reads.setdefault, step.reads, step.reads)))
    for read in reads:
        force_setattr(read, "asset", one(read.asset, read.asset))
