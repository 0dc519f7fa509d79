"""What the planner tells people about a job, an asset or one of their partitions."""

from enum import StrEnum

from msgspec import Struct

from headwater.model.reasons import Reason
from headwater.model.times import NEVER


class SlotState(StrEnum):
    MISSING = "missing"
    STALE = "stale"
    FRESH = "fresh"
    EMPTY = "empty"
    QUEUED = "queued"
    RUNNING = "running"
    FAILED = "failed"


FLAGS = (
    "late", "overdue", "paused", "troubled", "failed", "retrying", "outdated", "check_failing",
    "on_time",
)  # fmt: skip
_COMPLETE = (SlotState.FRESH, SlotState.EMPTY)


class Status(Struct, frozen=True):
    name: str
    partition: str | None
    state: SlotState
    late: bool = False
    lag_seconds: float = 0.0
    overdue: bool = False
    paused: bool = False
    watcher_failing: bool = False
    updated: float | None = None  # the last success or update
    counts: dict[SlotState, int] | None = None  # of the due partitions, for a whole that has some
    frozen: bool = False
    outdated: bool = False  # it, or a partition of it, is frozen and an input has changed
    retrying: int = 0  # how many of its runs are under way after a failure
    failing: int = 0  # how many of its runs go on after a step has failed for good
    check_failing: bool = False  # a check, of any severity, fails on it or on a partition of it
    shown_counts: dict[str, int] | None = None  # `counts`, by how each partition is `shown`
    horizon: float = NEVER  # its lag is the age of this
    turns_late: float = NEVER  # the next moment after which it, or one more partition, is late

    @property
    def shown(self) -> str:
        """What to colour and count it as. Its state alone would hide these troubles."""
        return shown_as(self.state, self.late, self.overdue, bool(self.retrying))

    @property
    def failed(self) -> bool:
        """A job reads as running while any partition runs, which must not hide a failure."""
        partitions = (self.counts or {}).get(SlotState.FAILED)
        return self.state is SlotState.FAILED or bool(partitions or self.retrying or self.failing)

    @property
    def troubled(self) -> bool:
        return self.late or self.overdue or self.watcher_failing or self.failed

    @property
    def on_time(self) -> bool:
        return self.shown in _COMPLETE

    @property
    def marks(self) -> set[str]:
        """Its state and those of `FLAGS` that hold, by which lists are filtered."""
        return {self.state.value, *(flag for flag in FLAGS if getattr(self, flag))}


def shown_as(state: SlotState, late: bool, overdue: bool, retrying: bool) -> str:
    if state in _COMPLETE:
        return "overdue" if overdue else "late" if late else state.value
    return "retrying" if retrying else state.value


def lag_at(now: float, horizon: float) -> float:
    return round(max(now - horizon, 0.0), 3)


class Explanation(Struct, frozen=True):
    status: Status
    reasons: tuple[Reason, ...]  # why it is in this state, what it waits for, when it runs next
    trail: tuple[Reason, ...] = ()  # one step upstream each, ending at the root cause
    root: tuple[str, str] | None = None  # the name and key to blame, which may be its own
    next_run: float | None = None
    next_for: str | None = None  # the target for whose sake

    def __str__(self) -> str:
        return " ".join(map(str, (*self.reasons, *self.trail)))


class Preview(Struct, frozen=True):
    """What a backfill would do."""

    selected: int  # slots in the range
    runs: dict[str, int]  # by job, with what is pulled and what is woken; at most this many
    work_seconds: float
    elapsed_seconds: float  # given the workers and the concurrency limit
    frozen: int = 0  # slots in the range that are left out
    calls: int = 0  # as many as the runs, unless some share a batch


class CarryPreview(Struct, frozen=True):
    old_scheme: str
    new_scheme: str
    complete_before: int  # partitions complete under the old scheme
    keys: tuple[str, ...]  # partitions that would become complete


class PlannedRun(Struct, frozen=True):
    job: str
    key: str
    start: float
    end: float
    cause: Reason


class JobForecast(Struct, frozen=True):
    job: str
    runs: int
    work_seconds: float
    late_seconds: float
    # With one cron for each target, just often enough, that rebuilds the target's whole upstream.
    cron_runs: int
    cron_work_seconds: float
    late_from: float | None = None  # when it is first late
    limit_to_raise: str | None = None  # if that would keep it on time
    next_run: float | None = None  # also past the end of a forecast that is cut short


class Forecast(Struct, frozen=True):
    """What the scheduler would do if every run succeeded and no outside news came."""

    start: float
    end: float
    jobs: tuple[JobForecast, ...]  # upstream first
    runs: tuple[PlannedRun, ...]  # by start
    cut_short: bool  # it reached its limit of runs, so `end` is earlier than was asked
