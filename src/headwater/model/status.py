"""What the planner tells people about a job, an asset or one of their partitions."""

from enum import StrEnum

from msgspec import Struct

from headwater.model.reasons import Reason


class SlotState(StrEnum):
    MISSING = "missing"
    STALE = "stale"
    FRESH = "fresh"
    EMPTY = "empty"
    QUEUED = "queued"
    RUNNING = "running"
    FAILED = "failed"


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


class Forecast(Struct, frozen=True):
    """What the scheduler would do if every run succeeded and no outside news came."""

    start: float
    end: float
    jobs: tuple[JobForecast, ...]  # upstream first
    runs: tuple[PlannedRun, ...]  # by start
    cut_short: bool  # it reached its limit of runs, so `end` is earlier than was asked
