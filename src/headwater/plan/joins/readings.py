"""Which version of each input a run has read, where a consistent join may need to know.

A table that is written in place has no old versions, and changes before its update is recorded.
A run that overlaps its parent's writing has therefore read no version in particular: it is *torn*.
"""

from msgspec.structs import replace

from headwater.model.graph import Step
from headwater.model.records import Outcome, Run, RunState, Seen
from headwater.model.topology import JobNode
from headwater.plan.joins.regions import Edge, Regions, Vertex, writers
from headwater.plan.memory.state import Ref
from headwater.plan.rules.relations import Relations


class Readings:
    def __init__(self, relations: Relations, regions: Regions) -> None:
        self._state = relations.state
        self._cascades = relations.cascades
        self._regions = regions

    def attempt_began(self, node: JobNode, run: Run, step: Step, *, first: bool) -> None:
        """Note what a run reads, and that it tears the runs that are reading what it writes."""
        if not run.ad_hoc and self._regions.arrows[node]:
            self._read(node, run, step, first)
        for asset in node.outputs if _is_writing(node, run) and not run.unpublished else ():
            for arrow in asset.readers:
                if arrow not in self._regions.arrows.get(arrow.reader, ()):
                    continue
                for key, reader in self._state.book(arrow.reader).live.items():
                    keys = arrow.mapping.parents(key) if asset.owner and not run.ad_hoc else None
                    if reader.started is not None and (
                        keys is None or arrow.mapping.open or run.key in keys
                    ):
                        self._tear((arrow.reader, key), asset.name)

    def runs_writing(self, vertex: Vertex) -> list[Run]:
        """The live runs that may change a partition."""
        each, key = vertex
        if isinstance(each, JobNode):
            return [run] if (run := self._state.live(each, key)) else []
        return [run for writer in each.writers for run in self._state.book(writer).live.values()]

    def was_broken_off(self, vertex: Vertex) -> bool:
        """Whether its last run began and did not succeed, and so may have written a part."""
        node, key = vertex
        if not isinstance(node, JobNode):
            return False
        slot = self._state.slot(node, key)
        if slot.outcome is RunState.CANCELLED:
            return (run := self._state.run(slot.run)) is not None and run.started is not None
        return slot.outcome is RunState.FAILED

    def has_lost_parent(self, vertex: Vertex, join: Vertex) -> bool:
        return self._regions.has_lost_parent(vertex, join[0])

    def carried_from(self, ref: Ref) -> Ref | None:
        """The period that a slot reads as `Previous()`, if it has yet to absorb a change there."""
        node, state = ref[0], self._state
        slot = state.slot(*ref)
        if not (node.job.cascades and (slot.behind is not None or slot.outdated)):
            return None
        if (earlier := self._cascades.source(ref)) is None:
            return None
        # A change that wakes nobody is not carried, and is known by its version alone.
        changed = slot.carried or self.newest((node, earlier)) > slot.position
        return (node, earlier) if changed else None

    def newest(self, vertex: Vertex) -> int:
        """The present version. All the assets that one run writes count as one."""
        each, key = vertex
        assets = [a for a in each.outputs if a.owner is each] if isinstance(each, JobNode) else []
        heads = (
            self._state.head(a, key) for a in (assets if isinstance(each, JobNode) else [each])
        )
        return max((head.id for head in heads if head), default=0)

    def version_read(self, ref: Ref, edge: Edge) -> int | None:
        """The version that a slot's value derives from, or its running run's will, if known."""
        slot, run = self._state.slot(*ref), self._state.live(*ref)
        saw, position = slot.saw, slot.position
        if run is not None and run.started is not None:
            saw, position = saw if saw and saw.run == run.id else None, run.position
        elif saw and (slot.empty or (saw.run, saw.position) != (slot.run, position)):
            saw = None  # it has since become complete with no run
        if saw and (edge.arrow.asset.name in saw.torn or edge.name in saw.torn):
            return None
        head = self._state.head(edge.arrow.asset, edge.key)
        if head is None or head.id <= position:
            return self.newest(edge.parent)
        return saw.versions.get(edge.name) if saw else None

    def has_moved(self, ref: Ref, run: Run, edge: Edge) -> bool:
        """Whether an input of a running join is not what its round agreed on.

        No round has seen one that it has gained since, as by an edit or the return of a key.
        """
        saw, newest = self._state.slot(*ref).saw, self.newest(edge.parent)
        agreed = saw is not None and saw.run == run.id and edge.name in saw.versions
        return self.version_read(ref, edge) != newest or (newest > 0 and not agreed)

    def _read(self, node: JobNode, run: Run, step: Step, first: bool) -> None:
        state, slot = self._state, self._state.slot(node, run.key)
        edges = [e for a in self._regions.arrows[node] for e in self._regions.edges(a, run.key)]
        names = {read.asset for read in step.reads}
        torn = set(
            slot.saw.torn if slot.saw and (not first or run.steps.keys() - {step.name}) else ()
        )
        for edge in edges:
            asset = edge.arrow.asset
            head = state.head(asset, edge.key)
            moved = head is not None and head.id > run.position and (first or asset.name in names)
            if moved or self._is_being_written(edge.parent):
                torn.add(asset.name)
            elif self.was_broken_off(edge.parent):
                # That lasts, so to blame the whole asset would have a round rebuild it for ever.
                torn.add(edge.name)
        versions = {edge.name: self.newest(edge.parent) for edge in edges} if first else {}
        if not first and slot.saw and slot.saw.run == run.id:
            versions = slot.saw.versions
        slot.saw = Seen(run.id, run.position, versions, tuple(sorted(torn)))
        state.save_slot(slot)

    def _is_being_written(self, vertex: Vertex) -> bool:
        nodes = {node.name: node for node in writers(vertex[0])}
        return any(_is_writing(nodes[run.job], run) for run in self.runs_writing(vertex))

    def _tear(self, ref: Ref, asset: str) -> None:
        slot = self._state.slot(*ref)
        if slot.saw is not None and asset not in slot.saw.torn:
            slot.saw = replace(slot.saw, torn=(*slot.saw.torn, asset))
            self._state.save_slot(slot)


def _is_writing(node: JobNode, run: Run) -> bool:
    """From a run's first step, which may empty a table, until its last write has gone well."""
    writing = (run.steps.get(s.name) for a in node.outputs for s in node.steps_writing(a.name))
    return run.started is not None and not all(
        step and step.outcome in (Outcome.SUCCEEDED, Outcome.SKIPPED) for step in writing
    )
