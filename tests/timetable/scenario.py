"""A scenario and what came of it, as plain data. Times are seconds from the first load."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

HOUR = 3600
MARGIN = 1  # what the manual allows for when durations are exact
GPU = "gpu"
TOOL = "tool"  # a group, such as dbt. As a limit it has one place


class Every(NamedTuple):
    """A cron whose ticks are evenly spaced."""

    period: int
    offset: int = 0

    def after(self, time):
        return self.offset + (math.floor((time - self.offset) / self.period) + 1) * self.period

    @property
    def cron(self):
        hour, minute = divmod(self.offset // 60, 60)
        if self.period < HOUR:
            return f"{','.join(map(str, range(minute, 60, self.period // 60)))} * * * *"
        return f"{minute} {','.join(map(str, range(hour, 24, self.period // HOUR)))} * * *"


class Step(NamedTuple):
    seconds: float
    after: tuple[int, ...] = ()  # earlier steps of the job; the last step follows all the others
    needs: tuple[str, ...] = ()  # one place in each: a pool, GPU or TOOL


@dataclass
class Job:
    """With no lag, deadline or tick it is "downstream", unless it is eager."""

    name: str
    reads: tuple[str, ...]
    steps: tuple[Step, ...]
    lag: float | None = None
    due_by: Every | None = None
    room: float | None = None  # for `due_by` alone: no safe start is further from the deadline
    tick: Every | None = None
    eager: bool = False
    keys: tuple[str, ...] = ()
    hourly: bool = False  # its keys are the hours at which they fall due: "0", "1" and so on
    max_active_runs: int | None = None
    batch: int | None = None  # so many keys may share a call, which takes as long as one
    startup: float = 0.0  # of a call of TOOL, if it is in that group

    @property
    def target(self):
        return bool(self.lag or self.due_by)

    @property
    def seconds(self):
        return sum(step.seconds for step in self.steps)


class Event(NamedTuple):
    time: float
    kind: str  # "update", "failure", "pause", "outage", "reload" or "question"
    name: str = ""  # a pause with no name is of everything
    seconds: float = 0.0

    @property
    def end(self):
        return self.time + self.seconds


@dataclass
class Scenario:
    jobs: dict[str, Job]  # upstream first; any other name that they read is external
    seconds: float
    workers: int = 8
    limits: dict[str, int] = field(default_factory=dict)  # by pool, and for GPU and TOOL
    events: list[Event] = field(default_factory=list)
    rebuild: float = 0.0  # M: everything once, under the limits
    cron_runs: dict[str, float] = field(default_factory=dict)  # of a slot, with no sharing
    label: str = ""

    def above(self, name, *, past_boundaries=True):
        """The job and all that it derives from, upstream first."""
        found = {name}
        for job in reversed(self.jobs.values()):
            if job.name in found and (past_boundaries or job.name == name or not job.tick):
                found.update(job.reads)
        return [job for job in self.jobs.values() if job.name in found]

    def happenings(self, *kinds):
        return [event for event in self.events if event.kind in kinds]


class Run(NamedTuple):
    job: str
    key: str
    start: float
    end: float  # infinite if it was still going
    failed: bool = False
    call: int | None = None  # it reads what its parents make in the same one


class Attempt(NamedTuple):
    job: str
    step: int
    start: float
    end: float


class Answer(NamedTuple):
    """What the product said at one moment."""

    time: float
    next_runs: dict[str, float]
    forecast: list[Run]
    forecast_end: float


@dataclass
class History:
    runs: list[Run]  # by start
    attempts: list[Attempt] = field(default_factory=list)
    late_alerts: list[tuple[str, float]] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
