"""When each target was late, by the manual's definition, from the times of the runs alone."""

import math
from bisect import bisect_right
from collections import defaultdict

from tests.timetable.plainest import rebuild_seconds
from tests.timetable.scenario import HOUR, MARGIN

TINY = 1e-3  # times come back rounded to microseconds
FIRST_BACK_OFF = 30


class Lags:
    """For each success, the time of the first change that it has not absorbed, past or to come."""

    def __init__(self, scenario, runs):
        self._scenario = scenario
        self._updates = defaultdict(list)
        for event in scenario.happenings("update"):
            self._updates[event.name].append(event.time)
        self.successes = defaultdict(list)
        for run in runs:
            if not run.failed and run.end < math.inf:
                self.successes[run.job, run.key].append(run)
        self._ends = {slot: [run.end for run in each] for slot, each in self.successes.items()}
        self._behind = {}
        for job in scenario.jobs.values():
            for key in self.keys(job):
                self._behind[job.name, key] = [
                    self._first_lacked(job, run) for run in self.successes[job.name, key]
                ]

    def keys(self, job):
        if job.hourly:
            return [str(hour) for hour in range(int(self._scenario.seconds // HOUR) + 1)]
        return job.keys or [""]

    def inputs(self, job, run):
        """How many versions each slot or external asset that it reads had when the run began."""
        found = {}
        for name in job.reads:
            if (parent := self._scenario.jobs.get(name)) is None:
                found[name, ""] = bisect_right(self._updates[name], run.start + TINY)
                continue
            for key in (
                [run.key] if run.key and (parent.keys or parent.hourly) else self.keys(parent)
            ):
                versions = bisect_right(self._ends.get((name, key), ()), run.start + TINY)
                following = self.successes.get((name, key), [])[versions : versions + 1]
                shared = run.call is not None and any(r.call == run.call for r in following)
                found[name, key] = versions + shared
        return found

    def _first_lacked(self, job, run):
        if job.tick:
            return job.tick.after(run.start + TINY)
        if not job.reads:
            return math.inf if job.hourly else run.start
        times = []
        for (name, key), versions in self.inputs(job, run).items():
            if (parent := self._scenario.jobs.get(name)) is None:
                times += self._updates[name][versions : versions + 1]
                continue
            times.append(self._behind[name, key][versions - 1] if versions else _owed(parent, key))
            if parent.tick:
                times += self._ends.get((name, key), [])[versions : versions + 1]
        return min(times, default=math.inf)

    def late(self, job, *, surely=True):
        """The spans in which any slot of a target was late.

        With `due_by` alone that depends on the start that the scheduler held safe. It was surely
        late if it lacked a change from before any such start, and possibly if it lacked any.
        """
        spans, end = [], self._scenario.seconds
        for key in self.keys(job):
            ends = self._ends.get((job.name, key), [])
            behind = [_owed(job, key), *self._behind[job.name, key]]
            for change, since, until in zip(behind, [0, *ends], [*ends, end], strict=True):
                if change == math.inf:
                    continue
                if job.due_by:
                    allowed = job.lag or (surely and job.room) or 0
                    deadline = job.due_by.after(change + allowed + (TINY if surely else -TINY))
                else:
                    deadline = change + job.lag
                spans.append((max(since, deadline), until))
        return merged(spans)

    def built(self, job):
        """When the slots that were there at the start had all succeeded once."""
        keys = ["0"] if job.hourly else self.keys(job)
        return max(self._ends.get((job.name, key), [math.inf])[0] for key in keys)


def _owed(job, key):
    return int(key) * HOUR if job.hourly else 0


def excuses(scenario, runs, job):
    """The spans in which no scheduler could be asked to keep this target on time.

    Each ends one recovery after its cause. That is what the plainest schedule needs: the rest of
    the rebuild under way, and one more. A failure or a pause excuses only the targets below it.
    """
    cone = {each.name: each for each in scenario.above(job.name)}

    def next_tick(name, time):
        """Nothing pulls a boundary, so what is held up at or above one waits for its tick."""
        crons = [j for j in cone.values() if j.tick and cone[name] in scenario.above(j.name)]
        return max((cron.tick.after(time) for cron in crons), default=time)

    spans = [(0, max(next_tick(name, 0) for name in cone))]
    for event in scenario.happenings("outage", "pause"):
        if not event.name or event.name in cone:
            spans.append((event.time, event.end))
    slots = defaultdict(list)
    for run in runs:
        if run.job in cone:
            slots[run.job, run.key].append(run)
    injected = scenario.happenings("failure")
    for (name, _), each in slots.items():
        in_a_row = 0
        for run, following in zip(each, [*each[1:], None], strict=True):
            in_a_row = in_a_row + 1 if run.failed else 0
            if run.failed and any(e.name == name and e.time < run.end for e in injected):
                longest = job.due_by.period if job.due_by else job.lag
                again = run.end + min(FIRST_BACK_OFF * 2 ** (in_a_row - 1), longest)
                again = min(again, following.start) if following else again
                spans.append((run.start, max(again, next_tick(name, run.end))))
    spans += merged(spans)  # work piles up through causes that follow one another
    return merged((start, end + _recovery(scenario, cone, start, end)) for start, end in spans)


def _recovery(scenario, cone, start, end):
    """Each hour that has fallen due meanwhile is one more partition to build."""
    hours = int(end // HOUR - start // HOUR) if any(job.hourly for job in cone.values()) else 0
    jobs, limits = list(scenario.jobs.values()), scenario.limits
    backlog = rebuild_seconds(jobs, scenario.workers, limits, hours) if hours > 1 else 0
    return scenario.rebuild + max(scenario.rebuild, backlog) + MARGIN


def merged(spans):
    found = []
    for start, end in sorted(spans):
        if found and start <= found[-1][1] + TINY:
            found[-1] = found[-1][0], max(found[-1][1], end)
        elif end - start > TINY:
            found.append((start, end))
    return found


def without(spans, holes):
    for first, last in holes:
        spans = [
            part
            for start, end in spans
            for part in ((start, min(end, first)), (max(start, last), end))
            if part[1] - part[0] > TINY
        ]
    return spans
