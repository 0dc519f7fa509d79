"""Which partitions of a new scheme the complete partitions of the old one wholly cover."""

from msgspec.structs import replace

from headwater.model.errors import UsageError
from headwater.model.mapping import Mapping
from headwater.model.records import RunState
from headwater.model.status import CarryPreview
from headwater.model.topology import JobNode
from headwater.plan.changes.reconcile import describe_scheme
from headwater.plan.memory.state import State

_A_YEAR_OF_HOURS = 366 * 86400.0


def carry(state: State, node: JobNode) -> CarryPreview:
    earlier = [p for p in state.progress.values() if p.job == node.name and p.unloaded and p.built]
    if not earlier:
        raise UsageError(f"{node.name} has no records from an earlier partition scheme.", "job")
    before = max(earlier, key=lambda progress: progress.unloaded or 0.0)
    old, new = before.partitions, node.partitions
    if old.periods is None or new.periods is None or (old.growing and not new.keyed):
        raise UsageError(
            f"Completeness does not carry from {describe_scheme(old.scheme)} to "
            f"{describe_scheme(new.scheme)}: that takes periods on both sides. Adopt the data "
            f"with `headwater partitions {node.name} --mark`, or backfill it.",
            "job",
        )
    slots = state.slots(node.name, before.scheme).values()
    complete = {s.key for s in slots if s.complete and s.outcome is not RunState.FAILED}
    # With its start and end lifted, a period that the old scheme only partly reached shows a gap.
    unbounded = replace(old.periods, start=old.periods.start - _A_YEAR_OF_HOURS, end=None)
    mapping = Mapping(new, replace(old, periods=unbounded))
    names = state.names(node.name)
    reached = {key for each in complete for key in mapping.children(each, state.now, names)}
    keys = [
        key
        for key in sorted(reached, key=new.order)
        if new.falls_due(key) <= state.now
        and not state.slot(node, key).complete
        and complete.issuperset(mapping.parents(key) or [""])
    ]
    schemes = describe_scheme(old.scheme), describe_scheme(new.scheme)
    return CarryPreview(*schemes, len(complete), tuple(keys))
