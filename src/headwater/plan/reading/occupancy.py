"""Who held each limit in a rehearsal, and who waited for it. It only counts what happened there."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from headwater.model.occupancy import LimitUse, Stint
from headwater.model.records import Attempt, Run
from headwater.plan.reading.rehearsal import Rehearsal
from headwater.plan.timetable.limits import WORKERS, Limit, Limits, Needs, needs_of

SLICES = 240
_TINY = 1e-6


class _Wait(NamedTuple):
    start: float
    end: float
    needs: Needs


class _Stretch(NamedTuple):
    """A time in which nothing about one limit changes."""

    start: float
    end: float
    use: float
    pressed: bool


def limit_id(limit: Limit) -> str:
    return f"{limit.kind}:{limit.name}" if limit.name else limit.kind


class Occupants:
    def __init__(self, rehearsal: Rehearsal, end: float) -> None:
        self._rehearsal = rehearsal
        self._start, self._end = rehearsal.began, end
        self._sizes = Limits(rehearsal.topology, rehearsal.state)
        self.stints: list[Stint] = []
        self._waits: defaultdict[str, list[_Wait]] = defaultdict(list)  # by job
        # By limit and holder: from when, until when and how much.
        self._holds: defaultdict[Limit, dict[object, tuple[float, float, float]]] = defaultdict(
            dict
        )
        calls: defaultdict[int, list[tuple[Run, Attempt]]] = defaultdict(list)
        for run, attempt in rehearsal.attempts:
            calls[attempt.batch.id if attempt.batch else attempt.id].append((run, attempt))
        for id, members in calls.items():
            self._note_call(id, members)
        self.stints.sort(key=lambda stint: stint.start)
        self._note_waits()
        waits = defaultdict(list)
        for wait in (wait for each in self._waits.values() for wait in each):
            for limit, _ in wait.needs:
                waits[limit].append(wait)
        pools = (Limit("pool", name) for name in rehearsal.topology.graph.pools)
        self._stretches = {
            limit: list(self._sweep(limit, waits[limit]))
            for limit in dict.fromkeys([WORKERS, *pools, *sorted(self._holds)])
        }
        # By limit, how long it has been pressed before each of its stretches.
        self._pressed_before = {
            limit: list(accumulate((s.pressed * (s.end - s.start) for s in each), initial=0.0))
            for limit, each in self._stretches.items()
        }

    def uses(self, blamed: set[str]) -> list[LimitUse]:
        """A job's own limit is left out unless it holds something up: there may be thousands."""
        return [
            self._use(limit)
            for limit, before in self._pressed_before.items()
            if limit.kind != "job" or before[-1] or limit_id(limit) in blamed
        ]

    def held_up(self, jobs: Iterable[str], start: float, end: float) -> Counter[Limit]:
        """For how many seconds of a span the steps of some jobs waited for each full limit."""
        found: Counter[Limit] = Counter()
        for wait in (wait for job in jobs for wait in self._waits.get(job, ())):
            if (first := max(wait.start, start)) < (last := min(wait.end, end)):
                for limit, _ in wait.needs:
                    found[limit] += round(self._pressed(limit, last) - self._pressed(limit, first))
        return +found

    def _needs(self, run: Run, name: str | None) -> Needs:
        node = self._rehearsal.planner.parts.runs.node_of(run)
        step = node and (node.step(name) if name else node.job.steps[0])
        return needs_of(node, step) if node and step else ((WORKERS, 1.0),)

    def _note_call(self, id: int, members: list[tuple[Run, Attempt]]) -> None:
        """The members of a batch hold together as much of each limit as any one of them needs."""
        (run, first), needs = members[0], dict[Limit, float]()
        for each, attempt in members:
            for limit, amount in self._needs(each, attempt.step):
                needs[limit] = max(amount, needs.get(limit, 0.0))
        start = min(attempt.started for _, attempt in members)
        end = max(self._end if each.ended is None else each.ended for _, each in members)
        ids = tuple(map(limit_id, needs))
        self.stints.append(Stint(run.job, run.key, first.step, len(members), start, end, ids))
        for limit, amount in needs.items():
            # `max_active_runs` counts a run once, however many steps it has.
            holder = ("run", run.id) if limit.kind == "job" and not first.batch else id
            since, until, _ = self._holds[limit].get(holder, (start, end, amount))
            self._holds[limit][holder] = min(since, start), max(until, end), amount

    def _note_waits(self) -> None:
        ends: defaultdict[int, list[float]] = defaultdict(list)
        for run, attempt in self._rehearsal.attempts:
            ends[run.id].append(self._end if attempt.ended is None else attempt.ended)
        for each in ends.values():
            each.sort()
        steps = [(run, each.step, each.started) for run, each in self._rehearsal.attempts]
        state = self._rehearsal.state
        unstarted = (run for run in state.runs.values() if run.started is None)
        queued = [(run, None, self._end) for run in unstarted if not state.is_paused(run.job)]
        for run, step, start in (*steps, *queued):
            earlier = bisect_right(ends[run.id], start)
            since = ends[run.id][earlier - 1] if earlier else run.created
            if (ready := max(since, run.run_after, self._start)) < start:
                # A run that exists has its place under `max_active_runs` already.
                needs = tuple(need for need in self._needs(run, step) if need[0].kind != "job")
                self._waits[run.job].append(_Wait(ready, start, needs))

    def _sweep(self, limit: Limit, waits: list[_Wait]) -> Iterator[_Stretch]:
        changes: defaultdict[float, list[float]] = defaultdict(lambda: [0.0, 0.0])
        spans = [(0, *hold) for hold in self._holds.get(limit, {}).values()]
        spans += [(1, wait.start, wait.end, 1.0) for wait in waits]
        for which, start, end, amount in (*spans, (0, self._start, self._end, 0.0)):
            changes[max(start, self._start)][which] += amount
            changes[min(max(end, self._start), self._end)][which] -= amount
        size, use, waiting = self._sizes.size(limit), 0.0, 0.0
        least = min((dict(wait.needs)[limit] for wait in waits), default=1.0)
        for start, end in pairwise(sorted(changes)):
            use, waiting = use + changes[start][0], waiting + changes[start][1]
            yield _Stretch(start, end, round(use, 6), waiting > 0 and use + least > size + _TINY)

    def _pressed(self, limit: Limit, time: float) -> float:
        stretches = self._stretches.get(limit, [])
        if (place := bisect_right(stretches, time, key=lambda each: each.start) - 1) < 0:
            return 0.0
        last = stretches[place]
        return self._pressed_before[limit][place] + last.pressed * (time - last.start)

    def _use(self, limit: Limit) -> LimitUse:
        width = (self._end - self._start) / SLICES
        mean, peak, pressed = [0.0] * SLICES, [0.0] * SLICES, [False] * SLICES
        for each in (each for each in self._stretches[limit] if each.use or each.pressed):
            start, end = (each.start - self._start) / width, (each.end - self._start) / width
            for place in range(int(start), min(int(end) + 1, SLICES)):
                if (share := min(end, place + 1) - max(start, place)) > 0:
                    mean[place] += each.use * share
                    peak[place] = max(peak[place], each.use)
                    pressed[place] |= each.pressed
        return LimitUse(
            limit_id(limit), limit.kind, limit.name, self._sizes.size(limit), sum(mean) * width,
            self._pressed_before[limit][-1], [round(each, 3) for each in mean], peak, pressed,
        )  # fmt: skip
