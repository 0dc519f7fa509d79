"""What a slot waits for outside a batch that is being formed."""

from collections.abc import Iterator
from copy import copy

from headwater.model.topology import Arrow, AssetNode, JobNode
from headwater.plan.memory.state import Ref
from headwater.plan.rules.inputs import Inputs, Lack, awaited_past
from headwater.plan.rules.relations import Relations
from headwater.plan.wants.demand import Demand, Obstacle, Want, Work
from headwater.plan.wants.obstacles import Obstacles

Members = dict[JobNode, dict[str, None]]  # the keys of each job in a batch


def parents_among(members: Members, relations: Relations, ref: Ref) -> Iterator[Ref]:
    """The members that must report before a slot can bind its inputs."""
    node, key = ref
    for arrow in node.needs:
        for writer in arrow.asset.writers:
            if not (keys := members.get(writer)):
                continue
            if writer.scheme != arrow.asset.scheme:
                yield from ((writer, each) for each in keys)
            elif (required := relations.required(arrow, key)) is None:
                yield from ((writer, each) for each in keys if arrow.mapping.covers(key, each))
            else:
                yield from ((writer, each) for each in required if each in keys)
    if (earlier := awaited_past(ref)) is not None and earlier in members.get(node, ()):
        yield node, earlier


class Within(Obstacles):
    """The usual obstacles, with the members taken as built. It changes no want."""

    def __init__(self, relations: Relations, demand: Demand, members: Members) -> None:
        super().__init__(relations, demand)
        self._members = members
        self._inputs = _Inputs(relations, members)

    def is_clear(self, want: Want) -> bool:
        probe = copy(want)
        probe.search = None
        probe.waits_up_to = want.waits_up_to or self._state.last_root
        probe.feeders = [ref for ref in want.feeders if not self._has(*ref)]
        return self.find(probe) is None

    def _has(self, node: JobNode, key: str | None) -> bool:
        return key in self._members.get(node, ())

    def _parent(self, want: Want, arrow: Arrow, key: str) -> Obstacle | None:
        if any(self._has(writer, key) for writer in arrow.asset.writers):
            return None
        return super()._parent(want, arrow, key)

    def _past(self, want: Want) -> Obstacle | None:
        return None if self._has(want.ref[0], awaited_past(want.ref)) else super()._past(want)

    def _earlier_periods(self, want: Want) -> Obstacle | None:
        if self._has(want.ref[0], awaited_past(want.ref)):
            return None  # the first of the range has waited for all before it
        return super()._earlier_periods(want)

    def _stops(self, arrow: Arrow, key: str | None) -> list[tuple[JobNode, str | None]]:
        """A member has waited for the earlier work above it, so no search need pass one."""
        return [stop for stop in super()._stops(arrow, key) if not self._has(*stop)]

    def _is_awaited(self, want: Want, ref: Ref, work: Work, asset: AssetNode | None) -> bool:
        return not self._has(*ref) and super()._is_awaited(want, ref, work, asset)


class _Inputs(Inputs):
    def __init__(self, relations: Relations, members: Members) -> None:
        super().__init__(relations)
        self._members = members

    def of_any(self, arrow: Arrow, ref: Ref) -> Lack | None:
        if any(self._members.get(writer) for writer in arrow.asset.writers):
            return None
        return super().of_any(arrow, ref)
