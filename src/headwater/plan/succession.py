"""What a job takes over on entering the graph: work that was done under another declaration."""

from headwater.model.facts import Progress
from headwater.model.partitions import PER_UPDATE_SCHEME
from headwater.model.topology import JobNode
from headwater.plan.relations import Relations
from headwater.plan.slots import complete_unrun
from headwater.plan.state import State


def adopt_history(relations: Relations, node: JobNode) -> None:
    """Take as complete the past periods that an earlier writer of its assets left up to date."""
    state = relations.state
    outputs = [asset for asset in node.outputs if asset.owner is node]
    # A task's `context.previous` is kept with its own runs, so such a chain must be built again.
    chained = node.job.depends_on_past and node.job.kind != "asset"
    if chained or not (node.partitions.periods and outputs and state.arrivals(outputs[0]).count):
        return
    written = [{head.key: head.id for head in state.heads(asset)} for asset in outputs]
    state.slots(node.name, node.scheme)  # one read in place of many
    for key in written[0]:
        slot, position = state.slot(node, key), min(each.get(key, 0) for each in written)
        if not position or slot.complete or slot.outcome or slot.pending or state.live(node, key):
            continue
        if not relations.is_due(node, key) or relations.is_newest(node, key):
            continue
        arrows = (arrow for arrow in node.inputs if relations.reaches(arrow, key))
        if not any(relations.has_news(arrow, key, position) for arrow in arrows):
            complete_unrun(state, node, slot, empty=False)


def skip_handled_updates(state: State, node: JobNode, earlier: Progress) -> None:
    """A job that stops being `per_update` goes on from its oldest unhandled update."""
    if earlier.scheme != PER_UPDATE_SCHEME or node.scheme or not earlier.built:
        return
    slots = state.slots(node.name, PER_UPDATE_SCHEME).values()
    unhandled = [int(each.key) for each in slots if each.key and each.pending]
    slot = state.slot(node, "")
    complete_unrun(state, node, slot, empty=False)
    slot.position = min(unhandled, default=slot.position + 1) - 1
