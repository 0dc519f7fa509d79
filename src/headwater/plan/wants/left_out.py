"""What a build leaves stale because it takes a manual job only if that is named."""

from headwater.model.records import Request
from headwater.model.topology import JobNode, Mode, Topology, reach
from headwater.plan.rules.freshness import Freshness
from headwater.plan.rules.relations import Relations


def left_out(
    topology: Topology, relations: Relations, freshness: Freshness, request: Request
) -> tuple[str, ...]:
    """The stale manual jobs that it did not name, and those stale below them, upstream first."""
    named = {topology.jobs[name] for name in request.jobs}
    scope = reach(named, upstream=True) if named else set(topology.order)

    def is_stale(node: JobNode) -> bool:
        keys = (*relations.newest(node), *relations.unsettled(node))
        slots = (relations.state.slot(node, key) for key in keys)
        return any(slot.complete and freshness.is_stale((node, slot.key)) for slot in slots)

    manual = [node for node in scope - named if node.mode is Mode.MANUAL and is_stale(node)]
    below = reach(manual, upstream=False) & scope
    return tuple(node.name for node in topology.order if node in below and is_stale(node))
