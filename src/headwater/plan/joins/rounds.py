"""Brings the inputs of consistent joins into agreement, and keeps them so while each runs.

A join's run is made as any other is, whoever wants it. It then stays queued for a *round*: the
sides that are behind are rebuilt, parents first, and later runs in its region are kept from
starting. Older runs go first, rounds included, so neither a join nor its ancestors can starve.
Nothing is stored: the rounds follow from the live runs.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import chain

from headwater.model.graph import Job, Step
from headwater.model.reasons import Reason, Why
from headwater.model.records import Run, RunState, Slot
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.changes.waking import runs_when_woken
from headwater.plan.joins.alignment import Alignment, align, top_above
from headwater.plan.joins.courses import Course
from headwater.plan.joins.readings import Readings
from headwater.plan.joins.regions import Region, Regions, Vertex, maker, writers
from headwater.plan.memory.state import Ref
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.inputs import Place
from headwater.plan.rules.relations import Relations
from headwater.plan.wants.demand import Demand, Obstacle, Want
from headwater.plan.wants.kinds import ALIGNING
from headwater.plan.wants.obstacles import Obstacles

_LARGE_ROUND = 100  # slots that are ready at once. Judging again after each would be quadratic
# Every pass plays each round again, so a job has only enough at once to fill the workers.
_LEAST_ROUNDS, _ROUNDS_PER_WORKER = 16, 2
_IN_LINE = Reason(Why.WORKERS_BUSY)


class Turns:
    """What all the rounds come to at one moment."""

    def __init__(self) -> None:
        self.kept: dict[int, Reason] = {}  # the runs that may not start
        self.cleared: dict[int, Run] = {}  # those that a round waits for
        self.hindered: set[int] = set()  # the runs of joins whose sides cannot be rebuilt yet
        self.wanted: dict[Ref, Run] = {}  # the slots to rebuild now, with the run that needs each
        self.withdrawn: list[tuple[Run, Reason]] = []  # runs of joins that cannot go on


class Rounds:
    def __init__(self, topology: Topology, relations: Relations, demand: Demand) -> None:
        self._topology = topology
        self._relations = relations
        self._state = relations.state
        self._demand = demand
        self._obstacles = Obstacles(relations, demand)
        self.regions = Regions(topology, relations)
        self._readings = Readings(relations, self.regions)
        joins = (node.job for node in self.regions.scopes)
        self._unlimited = {job.name: job.project for job in joins if _needs_only_a_worker(job)}
        self._large: dict[int, tuple[Region, Alignment]] = {}  # by run
        self._courses: dict[int, Course] = {}  # by run
        self._following: dict[tuple[int, JobNode, str], None] = {}  # a side's run, a join's slot

    def attempt_began(self, node: JobNode, run: Run, step: Step, first: bool) -> None:
        if node in self.regions.joins_of:
            self._readings.attempt_began(node, run, step, first=first)

    def obstacle(self, want: Want) -> Obstacle | None:
        """What no round could overcome, so that no run of a join is made for it."""
        if want.ref[0] not in self.regions.scopes:
            return None
        return self._hindrance(*self._for_new_run(want.ref), want.asked)

    def would_wait(self, ref: Ref) -> Reason | None:
        """What a run of a slot would wait for if it were made at this moment."""
        if ref[0] not in self.regions.scopes:
            return None
        region, alignment = self._for_new_run(ref)
        hindrance = self._hindrance(region, alignment, asked=False)
        return hindrance.reason if hindrance else alignment.waits_for

    def broken_sides(self, ref: Ref) -> list[Ref]:
        """The slots in a join's region that a pull must try again before the join can run."""
        region = self.regions.of(ref) if ref[0] in self.regions.scopes else {}
        slots = [(n, key) for n, key in region if isinstance(n, JobNode) and not n.boundary]
        return [each for each in slots if each != ref and self._readings.was_broken_off(each)]

    def forget_courses(self) -> None:
        self._courses.clear()

    def turns(self) -> Turns:
        """Play each round in order of age. A run that a round needs counts as old as the round."""
        state, turns, done = self._state, Turns(), set()
        waiting: list[tuple[float, int]] = []
        under_way: defaultdict[int, set[str]] = defaultdict(set)  # steps, by run
        for attempt in state.attempts.values() if self.regions.scopes else ():
            under_way[attempt.run].add(attempt.step)
        for node in self.regions.scopes:
            for run in state.book(node).live.values():
                if run.started is not None:
                    self._protect(node, run, under_way[run.id], turns)
                elif not (run.cancelling or self._demand.is_held(run)):
                    waiting.append((run.id, run.id))
        self._large = {id: self._large[id] for _, id in waiting if id in self._large}
        self._courses = {id: self._courses[id] for _, id in waiting if id in self._courses}
        heapq.heapify(waiting)
        played = Counter[object]()
        most = max(_LEAST_ROUNDS, _ROUNDS_PER_WORKER * state.capacity)
        while waiting:
            age, id = heapq.heappop(waiting)
            if id in done or id in turns.kept:
                continue
            done.add(id)
            run = state.runs[id]
            line, queue = (run.job, run.filling, run.asked, run.priority), self._queue_of(run)
            if max(played[line], played[queue]) >= most and id not in turns.cleared:
                turns.kept[id] = _IN_LINE
                continue
            for needed in self._play(run, age, turns):
                if self._topology.jobs[needed.job] in self.regions.scopes:
                    heapq.heappush(waiting, (age, needed.id))
            played[line] += id in turns.cleared and id not in turns.hindered
            played[queue] += queue is not None and id not in turns.kept
        self._follow_boundaries(turns)
        return turns

    def _queue_of(self, run: Run) -> Hashable:
        """What a run has in common with those that would get a worker before it, by age alone.

        While enough of those are ready, its round need not be played. A pull goes by its deadline.
        """
        if run.start_by is not None or (project := self._unlimited.get(run.job)) is None:
            return None
        return project, (run.filling, run.asked, run.priority)

    def _for_new_run(self, ref: Ref) -> tuple[Region, Alignment]:
        region = self.regions.of(ref)
        return region, align(region, self._readings, lambda run: not self._demand.is_held(run))

    def _play(self, run: Run, age: float, turns: Turns) -> Iterator[Run]:
        """Decide one round, and yield the runs that it lets start."""
        state, ref = self._state, (self._topology.jobs[run.job], run.key)

        def goes_first(other: Run) -> bool:
            return (other.id < age or other.id in turns.cleared) and not self._demand.is_held(other)

        known = self._followed(run, goes_first) or self._judged_lately(run)
        region, alignment = known or (self.regions.of(ref), None)
        fresh = alignment is None
        alignment = alignment or align(region, self._readings, goes_first)
        hindrance = self._hindrance(region, alignment, run.asked) if fresh else None
        if fresh:
            alignment = self._remember(run, region, alignment, hindrance)
        if hindrance is not None:
            turns.kept[run.id] = hindrance.reason
            turns.hindered.add(run.id)
            if not hindrance.temporary:
                turns.withdrawn.append((run, hindrance.reason))
                return
        turns.cleared[run.id] = run
        let_start = [other for other in alignment.first if other.live]
        for side in alignment.ready:
            live = state.live(*side)
            let_start += [live] if live else []
            if fresh or run.id in self._courses or self._is_asked(side):
                turns.wanted.setdefault(side, run)
        for other in let_start:
            if other.started is None and other.id not in turns.kept:
                turns.cleared[other.id] = other
                yield other
        # What a side waits for may itself be a run in the region, so then nothing is held.
        for vertex in alignment.still if hindrance is None else ():
            self._keep(vertex, run, turns)
        if alignment.waits_for is not None:
            turns.kept.setdefault(run.id, alignment.waits_for)
        elif any(other.id in turns.cleared for other in self._arriving(region, ref)):
            turns.kept[run.id] = Reason(Why.WORKERS_BUSY)

    def _remember(
        self, run: Run, region: Region, alignment: Alignment, hindrance: Obstacle | None
    ) -> Alignment:
        """Keep a judgement that is too dear to repeat in each pass, and return what to act on."""
        if not hindrance and (course := Course.of(self._state, self._readings, region, alignment)):
            self._courses[run.id] = course
            return course.alignment()
        if len(alignment.ready) > _LARGE_ROUND:
            self._large[run.id] = region, alignment
        return alignment

    def _followed(
        self, run: Run, goes_first: Callable[[Run], bool]
    ) -> tuple[Region, Alignment] | None:
        if (course := self._courses.get(run.id)) is not None:
            asked = all(map(self._is_asked, course.unfinished()))
            if asked and course.go_on(goes_first, partial(self._can_run, run)):
                return course.region, course.alignment()
            del self._courses[run.id]
        return None

    def _is_asked(self, side: Ref) -> bool:
        wants = self._demand.on(side)
        return self._state.live(*side) is not None or any(want.kind is ALIGNING for want in wants)

    def _can_run(self, join: Run, side: Ref) -> bool:
        """Whether a side plainly goes ahead. For anything else, `_hindrance` has the answer."""
        if (run := self._state.live(*side)) is not None:
            return self._will_end(run) and not self._demand.is_held(run)
        if side[0].boundary or is_frozen(self._state, *side) or self._readings.was_broken_off(side):
            return False
        return self._obstacles.find(aligning(side, join.job, 0, join.asked)) is None

    def _judged_lately(self, run: Run) -> tuple[Region, Alignment] | None:
        """A large round is judged again when most of what was ready has run, or none can."""
        if (known := self._large.get(run.id)) is not None:
            ready, work = known[1].ready, self._demand.work
            left = sum(key in work.get(node, ()) for node, key in ready)
            if 2 * left > len(ready) and self._is_moving(known[1]):
                return known
            del self._large[run.id]
        return None

    def _arriving(self, region: Region, ref: Ref) -> Iterator[Run]:
        """The runs that are building new partitions of an input of which a join takes all."""
        for arrow in self.regions.arrows[ref[0]]:
            owner = arrow.asset.owner
            for key, run in self._state.book(owner).live.items() if owner else ():
                new = arrow.mapping.open and (maker(arrow), key) not in region
                if new and arrow.mapping.covers(ref[1], key):
                    yield run

    def _protect(self, node: JobNode, run: Run, under_way: set[str], turns: Turns) -> None:
        """Keep the inputs of a join that has started as they are, or notice that they are not."""
        if self._demand.is_held(run) and not under_way:
            return
        ref = node, run.key
        region = self.regions.of(ref)
        left = (s for s in node.job.steps if s.name not in under_way)
        unfinished = (s for s in left if s.name not in run.steps or not run.steps[s.name].outcome)
        to_read = {read.asset for step in unfinished for read in step.reads}
        for edge in region[ref]:
            self._keep(edge.parent, run, turns)
            moved = self._readings.has_moved(ref, run, edge)
            if moved and edge.arrow.asset.name in to_read and not run.cancelling:
                turns.kept[run.id] = Reason(Why.OVERTAKEN, edge.arrow.asset.name, edge.key)
        if run.id in turns.kept and not under_way:
            turns.withdrawn.append((run, turns.kept[run.id]))

    def _keep(self, vertex: Vertex, join: Run, turns: Turns) -> None:
        for other in self._readings.runs_writing(vertex):
            if other.started is None and other.id not in turns.cleared:
                turns.kept.setdefault(other.id, Reason(Why.HELD_STILL, join.job, join.key))

    def _hindrance(self, region: Region, alignment: Alignment, asked: bool) -> Obstacle | None:
        """What keeps an outdated side from being rebuilt. Lasting obstacles come first."""
        state, found, own = self._state, None, self._own_work(alignment)
        *_, join = region
        read = [(e.parent[0], e.key) for ref in (*alignment.outdated, join) for e in region[ref]]
        tops = [(n, k) for n, k in read if isinstance(n, JobNode) and not region[n, k]]
        for ref in dict.fromkeys((*tops, *alignment.outdated)):
            node, key = ref
            run, slot, reason = state.live(*ref), state.slot(*ref), None
            if run is not None and not self._demand.is_held(run):
                continue
            if self._readings.was_broken_off(ref):
                failed = slot.outcome is RunState.FAILED
                if failed or ref not in alignment.outdated or not (asked or slot.woken):
                    kind = Why.PARENT_FAILED if failed else Why.CANCELLED
                    reason = Reason(kind, node.name, key, id=0 if failed else slot.run)
            if reason is None and ref in alignment.outdated:
                earlier = self._readings.carried_from(ref)
                top = top_above(region, earlier if earlier and earlier in region else ref)
                if is_frozen(state, node, key):
                    reason = Reason(Why.FROZEN_SIDE, node.name, key, detail=top)
                elif node.boundary and not _cascade_runs(node, slot):
                    reason = Reason(Why.OWN_PACE, node.name, key, detail=top)
                elif obstacle := self._obstacles.find(aligning(ref, join[0].name, 0, asked)):
                    if not obstacle.temporary:
                        return self._lasting(join, obstacle.reason, obstacle)
                    if own.isdisjoint(obstacle.places) and ref in alignment.ready:
                        found = found or obstacle
            if reason is not None:
                return self._lasting(join, reason, Obstacle(reason, False))
        for run in alignment.first:
            if self._demand.is_held(run) and run.state is RunState.QUEUED:
                reason = Reason(Why.PAUSED, detail=run.job)
                return self._lasting(join, reason, Obstacle(reason, False))
        return found

    def _own_work(self, alignment: Alignment) -> set[Place]:
        """Where a side may wait for the round itself, as a period does for the one before it."""
        if not self._is_moving(alignment):
            return set()
        rebuilt = ((node.name, key) for node, key in alignment.outdated)
        return {*rebuilt, *((run.job, run.key) for run in alignment.first)}

    def _is_moving(self, alignment: Alignment) -> bool:
        """Whether a round has a run that will end even if it holds all others back."""
        runs = chain(alignment.first, (self._state.live(*side) for side in alignment.ready))
        return any(self._will_end(run) for run in runs if run and run.live)

    def _will_end(self, run: Run) -> bool:
        return run.started is not None or self._topology.jobs[run.job] not in self.regions.scopes

    def _lasting(self, join: Vertex, reason: Reason, cause: Obstacle) -> Obstacle:
        """A change anywhere in the region may end it, if only by making the inputs agree."""
        assert isinstance(join[0], JobNode)
        scope = self.regions.scopes[join[0]]
        names = dict.fromkeys(n.name for each in scope for n in (each, *writers(each)))
        return Obstacle(reason, False, (*cause.places, *((n, None) for n in names)), cause.until)

    def _follow_boundaries(self, turns: Turns) -> None:
        """A side with a schedule cannot be rebuilt at will, so a join runs when that side does.

        Otherwise the other sides would have moved on by the time that the join is wanted.
        """
        state, regions = self._state, self.regions
        known, self._following = self._following, {}
        for side, joins in regions.joins_of.items():
            if not (side.boundary and regions.arrows[side]):
                continue
            for run in state.book(side).live.values():
                if run.started is not None or self._demand.is_held(run):
                    continue
                for join in (each for each in joins if not each.boundary):
                    for key in self._sharing_key(join, side, run.key):
                        slot, pair = state.slot(join, key), (run.id, join, key)
                        if not slot.complete or slot.failures or is_frozen(state, join, key):
                            continue
                        if pair in known or self._region_of((join, key)).get((side, run.key)):
                            self._following[pair] = None
                            turns.wanted.setdefault((join, key), run)

    def _region_of(self, ref: Ref) -> Region:
        run = self._state.live(*ref)
        course = self._courses.get(run.id) if run else None
        return course.region if course else self.regions.of(ref)

    def _sharing_key(self, join: JobNode, side: JobNode, key: str) -> list[str]:
        """The newest slots of a join that may read one slot of a side."""
        partitions = join.partitions
        if not all(each.partitions.keyed for each in (join, *self.regions.scopes[join])):
            return self._relations.newest(join)
        name, periods = side.partitions.split(key)[1], partitions.periods
        if periods is not None:
            number = periods.newest_due(self._relations.clock(join))
            name = "" if number is None else partitions.key_of(number, name)
        return [name] if name and partitions.has(name) else []


def _needs_only_a_worker(job: Job) -> bool:
    """The runs of any other job may be ready, and still wait beside idle workers."""
    if job.batch or job.group or job.max_active_runs:
        return False
    return not any(step.pool or step.requires or step.exclusive for step in job.steps)


def _cascade_runs(node: JobNode, slot: Slot) -> bool:
    """Whether a cascade has come to a slot, and will run it without waiting for its schedule."""
    return slot.carried and slot.woken > 0 and runs_when_woken(node, slot)


def aligning(ref: Ref, needed_by: str, root: int, asked: bool, start_by: float = NEVER) -> Want:
    want = Want(ref, Reason(Why.ALIGNED, needed_by), root)
    want.kind, want.asked = ALIGNING, asked
    want.start_by = None if start_by == NEVER else start_by
    return want
