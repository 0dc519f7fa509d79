"""Follows a cascade through a large round, between two judgements of the whole region.

A running total is rebuilt one period at a time, so to judge all of it after each would be
quadratic. A *course* only hands the turn on to the next period. It never lets the join start, so
whatever it overlooks can cost time and not agreement.
"""

from collections import deque
from collections.abc import Callable, Iterator

from headwater.model.records import Run
from headwater.model.topology import JobNode
from headwater.plan.joins.alignment import Alignment, awaiting
from headwater.plan.joins.readings import Readings
from headwater.plan.joins.regions import Region, Vertex
from headwater.plan.memory.state import Ref, State
from headwater.plan.memory.walks import parents_first

_LEAST_REGION = 32  # a smaller one is judged each time
_JUDGEMENTS = 16  # as many as this start the sides below a total while it is still being rebuilt

_Chain = deque[Ref]  # the periods of a total, in order, from the one that is awaited


class Course:
    def __init__(
        self, state: State, readings: Readings, region: Region, alignment: Alignment
    ) -> None:
        self.region = region
        self._state = state
        self._readings = readings
        self._judged = alignment
        self._join = next(reversed(region))
        self._still = set(alignment.still)
        self._jobs = {each: None for each, _ in region if isinstance(each, JobNode)}
        # Any run of its writers may change an asset that no job owns, so one key stands for all.
        self._unowned = {v[0]: v for v in alignment.still if not isinstance(v[0], JobNode)}
        self._settled: set[Vertex] = set()  # they and all above them were found current
        self._turns_left = len(region) // _JUDGEMENTS
        self._chains = self._find_chains()
        later = {ref for chain in self._chains for ref in chain if not state.live(*ref)}
        turn = (
            *(chain[0] for chain in self._chains),
            *(r for r in alignment.ready if r not in later),
        )
        #: The slots whose turn has come, each with the last run that it had by then.
        self._turn = {ref: state.slot(*ref).run for ref in turn}

    @classmethod
    def of(
        cls, state: State, readings: Readings, region: Region, alignment: Alignment
    ) -> "Course | None":
        """The course of a round that has just been judged, if it has a cascade to follow."""
        totals = (isinstance(each, JobNode) and each.job.cascades for each, _ in region)
        if len(region) < _LEAST_REGION or not any(totals):
            return None
        course = cls(state, readings, region, alignment)
        return course if course._chains else None

    def alignment(self) -> Alignment:
        """As it stands now. It leaves out the parts of the region in which nothing is live."""
        return self._judged._replace(
            waits_for=awaiting(self.region, self._chains[0][0]),
            ready=[ref for ref in self._turn if not self._has_started(ref)],
            still=[vertex for vertex in self._being_written() if vertex in self._still],
        )

    def unfinished(self) -> list[Ref]:
        """The slots that have had their turn, and whose run has yet to end."""
        return [ref for ref, run in self._turn.items() if self._state.slot(*ref).run == run]

    def go_on(self, goes_first: Callable[[Run], bool], can_run: Callable[[Ref], bool]) -> bool:
        """Hand on the turn where a period has run. False if the round must be judged again.

        `can_run` says whether a slot's run will end, even if the round holds all others back.
        """
        state, moving = self._state, False
        for ref in [ref for ref, run in self._turn.items() if state.slot(*ref).run != run]:
            del self._turn[ref]
            if not self._is_current(ref, goes_first, rebuilt=True):
                return False
        for chain in self._chains:
            while chain and chain[0] not in self._turn and self._is_current(chain[0], goes_first):
                chain.popleft()
            if not chain:
                continue
            if (ref := chain[0]) in self._turn:
                moving |= state.live(*ref) is not None and can_run(ref)
            elif self._has_its_inputs(ref, goes_first) and can_run(ref):
                self._turn[ref], moving = state.slot(*ref).run, True
                self._still.update(edge.parent for edge in self.region[ref])
                self._turns_left -= 1
        self._chains = [chain for chain in self._chains if chain]
        return moving and self._turns_left >= 0

    def _find_chains(self) -> list[_Chain]:
        """Those whose first unfinished period is running or has its turn."""
        totals: dict[tuple[JobNode, str], list[Ref]] = {}
        for (node, key), edges in self.region.items():
            if (
                isinstance(node, JobNode)
                and node.job.cascades
                and edges
                and node is not self._join[0]
            ):
                totals.setdefault((node, node.partitions.split(key)[1]), []).append((node, key))
        ready, outdated, chains = set(self._judged.ready), self._judged.outdated, []
        for periods in totals.values():
            chain = deque(sorted(periods, key=lambda ref: ref[0].partitions.number(ref[1])))
            while chain and not (chain[0] in outdated or self._has_started(chain[0])):
                chain.popleft()
            if chain and (chain[0] in ready or self._has_started(chain[0])):
                chains.append(chain)
        return chains

    def _has_started(self, ref: Ref) -> bool:
        return (run := self._state.live(*ref)) is not None and run.started is not None

    def _being_written(self) -> Iterator[Vertex]:
        yield from self._unowned.values()
        for node in self._jobs:
            yield from ((node, key) for key in self._state.book(node).live)

    def _has_its_inputs(self, ref: Ref, goes_first: Callable[[Run], bool]) -> bool:
        def parents_of(vertex: Vertex) -> list[Vertex]:
            return [edge.parent for edge in self.region[vertex]]

        for vertex, _ in parents_first(parents_of(ref), parents_of, self._settled):
            if not self._is_current(vertex, goes_first):
                return False
            self._settled.add(vertex)
        return True

    def _is_current(
        self, vertex: Vertex, goes_first: Callable[[Run], bool], *, rebuilt: bool = False
    ) -> bool:
        """Whether nothing in a vertex itself, or in its own readings, calls for a run."""
        readings, region, (node, key) = self._readings, self.region, vertex
        if any(run.started or goes_first(run) for run in readings.runs_writing(vertex)):
            return False
        if not isinstance(node, JobNode):
            return True
        if readings.was_broken_off(vertex) or readings.has_lost_parent(vertex, self._join):
            return False
        if (earlier := readings.carried_from((node, key))) and region.get(earlier):
            return False
        # Those that were left alone may have agreed on an older version of a top.
        rebuilt = rebuilt or vertex in self._judged.outdated
        edges = (edge for edge in region[vertex] if rebuilt or region[edge.parent])
        return all(
            readings.version_read((node, key), e) == readings.newest(e.parent) for e in edges
        )
