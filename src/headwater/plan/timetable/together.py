"""Which further pulls to make early, so that they share a call of a group with those that are due.

A pull that needs a call of its own costs its work and the call's fixed cost, once in each period.
Made early it saves the fixed cost, and comes round sooner by as much as it was early.
"""

from collections.abc import Callable, Mapping

from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.memory.call_times import startup_seconds
from headwater.plan.memory.state import Ref, State
from headwater.plan.memory.walks import parents_first
from headwater.plan.rules.freshness import due_by_alone
from headwater.plan.timetable.planning import Pull
from headwater.plan.wants.cone import Member


class Together:
    """`reached` has the slots that the pulls of the `due` targets will run."""

    def __init__(
        self,
        topology: Topology,
        state: State,
        periods: Mapping[JobNode, float],
        due: Mapping[Member, Pull],
        reached: Mapping[Member, float],
    ) -> None:
        self._topology = topology
        self._state = state
        self._periods = periods
        self._reached = reached
        #: The groups that will be called, and whether at once, with no other job to wait for.
        self.groups: dict[str, bool] = {}
        for member in reached:
            if group := member.ref[0].job.group:
                first = not any(parent in reached for parent in member.parents)
                self.groups[group] = first or self.groups.get(group, False)
        self._next_call = state.now + min(periods.get(top.ref[0], NEVER) for top in due)
        self._deadline = min(pull.deadline for pull in due.values())
        self._early_seconds = 0.0
        # The tool may take the members in any order, so all must fit before the first deadline.
        grouped = sum(member.seconds for member in reached if member.ref[0].job.group)
        self._spare_seconds = min(self._spare(top, pull, grouped) for top, pull in due.items())

    def candidates(self, pulls: Mapping[Ref, Pull]) -> list[Ref]:
        """Soonest first. One that can wait for a later call of the same targets does so."""
        found = (r for r, pull in pulls.items() if self._state.now < pull.start < self._next_call)
        return sorted(
            (ref for ref in found if not due_by_alone(ref[0])),
            key=lambda ref: (pulls[ref].start, ref[0].name, ref[1]),
        )

    def takes(
        self, top: Member, pull: Pull, threshold: float, promised: Callable[[Member], float]
    ) -> bool:
        """Whether to make a pull now. If so, the time that it needs is set aside."""
        lagging = parents_first([top], lambda m: [p for p in m.parents if promised(p) < threshold])
        runs = [member for member, _ in lagging]
        groups = {member.ref[0].job.group for member in runs}
        if not groups <= self.groups.keys():
            return False
        follows = any(parent in self._reached for member in runs for parent in member.parents)
        if not (follows or all(self.groups[group] for group in groups)):
            return False  # it would start a call of its own, while the others wait for a parent
        work = sum(member.seconds for member in runs)
        fixed = max(self._startup(member) for member in runs)
        early = (pull.start - self._state.now) / self._periods.get(top.ref[0], NEVER)
        if work > self._spare_seconds or early * (work + fixed) >= fixed:
            return False
        if pull.deadline > self._deadline:
            # Other targets have planned with no more than this for work that is done early.
            if self._early_seconds + work > fixed:
                return False
            self._early_seconds += work
        self._spare_seconds -= work
        return True

    def _spare(self, top: Member, pull: Pull, grouped_seconds: float) -> float:
        """How much more work the calls can take with a target still on time."""
        cone = parents_first([top], lambda m: [p for p in m.parents if p in self._reached])
        members = [member for member, _ in cone]
        if not any(member.ref[0].job.group for member in members):
            return NEVER
        others = sum(member.seconds for member in members if not member.ref[0].job.group)
        busy = others + grouped_seconds + max(map(self._startup, members))
        margin = (top.margin_seconds - top.call_seconds) / 2
        return pull.deadline - margin - self._state.now - busy

    def _startup(self, member: Member) -> float:
        return startup_seconds(self._topology, self._state, member.ref[0])
