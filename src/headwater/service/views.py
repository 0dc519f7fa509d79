"""What front ends show. Each of these encodes to the public JSON as it is.

Fields may be added here, and never removed or renamed.
"""

import math
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar, overload

from msgspec import Struct, json

from headwater.ledger.holder import Activity
from headwater.model.graph import Override
from headwater.model.params import Param
from headwater.model.reasons import Reason
from headwater.model.records import AlertKind, Outcome, RequestKind, RequestState, RunState
from headwater.model.status import SlotState
from headwater.model.times import to_datetime

T = TypeVar("T")


@overload
def moment(time: float) -> datetime: ...
@overload
def moment(time: None) -> None: ...
def moment(time: float | None) -> datetime | None:
    return None if time is None or math.isinf(time) else to_datetime(time)


class Page(Struct, Generic[T], frozen=True):
    """Part of a list. Pass `next` as the cursor to get the part after it."""

    items: list[T]
    next: str | None = None
    total: int | None = None  # of the whole list, where that is cheap to know


class ReasonView(Struct, frozen=True):
    """Why something ran, waits or is in its state, as data and as a sentence."""

    kind: str
    text: str
    name: str | None
    partition: str | None
    time: datetime | None
    id: int | None
    detail: str | None

    @classmethod
    def of(cls, reason: Reason) -> "ReasonView":
        return cls(
            reason.kind.value,
            str(reason),
            reason.name or None,
            reason.partition or None,
            moment(reason.time),
            reason.id or None,
            reason.detail or None,
        )


class StatusView(Struct, frozen=True):
    """The state of an asset, or of a job that is not one."""

    name: str
    state: SlotState
    late: bool
    lag_seconds: float
    partition: str | None
    kind: Literal["asset", "external", "task", "dag"]
    overdue: bool
    paused: bool
    watcher_failing: bool
    updated: datetime | None
    max_lag_seconds: float | None
    due_by: str | None
    policy: str  # when it runs, in a few words
    partitions: str | None  # the scheme, in a few words
    counts: dict[str, int] | None  # of the due partitions, by state
    uri: str | None
    tags: list[str]
    frozen: bool
    outdated: bool  # it, or a partition of it, is frozen and an input has changed
    project: str | None  # in a workspace


class Place(Struct, frozen=True):
    """An asset or job, or one of its partitions."""

    name: str
    partition: str | None


class OverrideView(Struct, frozen=True):
    """An option that a table of pyproject.toml has set, or with "" taken off."""

    option: str
    value: Any
    selection: str
    text: str

    @classmethod
    def of(cls, override: Override) -> "OverrideView":
        return cls(override.option, json.decode(override.value), override.selection, str(override))


class WhyView(StatusView, frozen=True):
    """A state, with its reasons and the trail upstream to their root cause."""

    why: str
    reasons: list[ReasonView]
    trail: list[ReasonView]
    root: Place | None
    next_run: datetime | None
    next_for: str | None
    overrides: list[OverrideView] = []


class Trouble(Struct, frozen=True):
    """What is late, failed or overdue for one root cause."""

    root: Place
    cause: ReasonView | None
    affected: list[StatusView]


class Summary(Struct, frozen=True):
    """Counts over every asset and job."""

    total: int
    states: dict[str, int]
    late: int
    overdue: int
    troubled: int  # late, failed, overdue or with a failing watcher


class UpdateView(Struct, frozen=True):
    """A new version of an asset or of one of its partitions."""

    id: int
    asset: str
    partition: str | None
    time: datetime
    run: int | None
    data_version: str | None
    uri: str | None
    extra: dict[str, Any]
    history: bool
    format: str | None  # of the stored value, if there is one
    size_bytes: int | None


class WatcherView(Struct, frozen=True):
    """The health of one watcher."""

    asset: str
    watcher: str
    healthy: bool
    last_good: datetime | None
    error: str | None
    notes: dict[str, str]
    missed: list[str] = []  # changes that did not become updates, while their alert is open


class Link(Struct, frozen=True):
    """One job's reading or writing of one asset."""

    job: str
    asset: str
    steps: list[str]
    policy: str
    latest: bool = False
    window: tuple[int, int] | None = None
    in_condition: bool = False
    complete: bool = False
    previous: bool = False  # the job's own partition before


class AssetView(StatusView, frozen=True):
    """An asset or job: its state, its declarations and its neighbours."""

    job: str | None  # the one job that builds it
    description: str
    location: str
    code_version: str | None
    writers: list[Link]
    consumers: list[Link]
    reads: list[Link]
    writes: list[str]
    watches: list[str]
    watchers: list[WatcherView]
    last_update: UpdateView | None
    params: list[Param] | None = None  # the fields that its job declares
    sql: str | None = None  # of a dbt model, as it is written


class AssetRow(StatusView, frozen=True):
    """An asset with the names of the jobs that write and read it."""

    writers: list[str]
    consumers: list[str]


class LagPoint(Struct, frozen=True):
    """A corner of the plot of lag over time. Straight lines join them."""

    time: datetime
    lag_seconds: float


class TableView(Struct, frozen=True):
    """The first rows of a table value."""

    columns: list[str]
    rows: list[list[Any]]
    total_rows: int


class Cell(Struct, frozen=True, gc=False):
    """One partition of the completeness grid."""

    partition: str
    state: SlotState
    frozen: bool = False
    outdated: bool = False  # it is frozen and an input has changed


class Gap(Struct, frozen=True):
    """Neighbouring partitions that are in one incomplete state."""

    first: str
    last: str
    state: SlotState
    count: int


class GridView(Struct, frozen=True):
    """The partitions of one asset or job, oldest first."""

    name: str
    period: Literal["hourly", "daily", "weekly", "monthly"] | None
    keyed: bool
    cells: list[Cell]
    counts: dict[str, int]
    gaps: list[Gap]
    retired: list[str] = []  # the keys that are left out


class RunView(Struct, frozen=True):
    """One execution of a slot."""

    id: int
    job: str
    partition: str | None
    state: RunState
    attempts: int
    cause: ReasonView
    run_after: datetime
    created: datetime
    started: datetime | None
    ended: datetime | None
    duration_seconds: float | None
    error: str | None
    request: int | None
    update: int | None  # the one that a run of a `per_update` job handles
    ad_hoc: bool
    cancelling: bool
    code_version: str | None
    params: dict[str, Any]
    asked_by: str | None  # who made its request
    unpublished: bool
    version: str | None  # of its project, as its latest attempt ran
    batch: int | None = None  # the call that its last attempt shared with other runs


class AttemptView(Struct, frozen=True):
    """One try at one step."""

    id: int
    step: str
    number: int
    outcome: Outcome | None
    started: datetime
    ended: datetime | None
    duration_seconds: float
    worker: str | None
    version: str | None  # of the project whose code it ran
    failure: str | None  # error, crash, timeout, lineage or damaged
    error: str | None
    traceback: str | None
    batch: int | None = None
    batch_size: int | None = None  # how many runs that call served


class StepView(Struct, frozen=True):
    """One step of a run, with its attempts, oldest first."""

    name: str
    state: str  # an outcome, or running, retrying, waiting or not_run
    after: list[str]
    retry_at: datetime | None  # when it runs again, after a failure or a wait
    attempts: list[AttemptView]
    upstream_failed: bool = False  # it is not run because of a failure before it
    waiting_since: datetime | None = None  # set while it has given its worker back
    waits_for: str | None = None
    items: dict[str, int] | None = None  # of a mapped step: how many are in each state
    item_of: str | None = None  # of an item: its mapped step, and its index there
    item: int | None = None


class RunDetail(RunView, frozen=True, kw_only=True):
    """A run with its steps, and what it waits for."""

    steps: list[StepView]
    waiting: ReasonView | None
    retries: list[int] = []  # the runs that retried it, oldest first
    starts_over: str | None = None  # why a retry would do its finished steps again
    outputs: list[UpdateView] = []  # what it made, if it is unpublished


class LogView(Struct, frozen=True):
    """Part of what an attempt printed. Ask again from `next_offset` for more."""

    run: int
    attempt: int
    step: str
    number: int
    text: str
    next_offset: int
    live: bool


class RequestView(Struct, frozen=True):
    """A backfill, build or trigger, and how far it has come. The counts are of slots."""

    id: int
    kind: RequestKind
    state: RequestState
    jobs: list[str]
    first: str | None
    last: str | None
    only: str | None
    force: bool
    concurrency: int | None
    wake: bool
    asked_by: str | None
    total: int
    done: int
    failed: int
    created: datetime
    ended: datetime | None
    left_seconds: float | None
    stalled: ReasonView | None
    #: Of a build: jobs that stay stale, since they are or read manual jobs that it did not name.
    left_out: list[str]
    frozen: int  # left out, and not in `total`
    params: dict[str, Any] = {}

    @property
    def live(self) -> bool:
        return self.state in (RequestState.OPEN, RequestState.PAUSED)


class PreviewView(Struct, frozen=True):
    """What a backfill would do."""

    selected: int
    runs: int
    runs_by_job: dict[str, int]
    work_seconds: float
    elapsed_seconds: float
    workers: int
    frozen: int  # partitions in the range that are left out
    calls: int = 0  # as many as the runs, unless some share a batch


class CarryView(Struct, frozen=True):
    """What carrying completeness over from a job's earlier scheme would mark."""

    job: str
    old_scheme: str
    new_scheme: str
    complete_before: int
    count: int
    first: str | None
    last: str | None


class AlertView(Struct, frozen=True):
    """The start or the end of an incident."""

    id: int
    kind: AlertKind
    asset: str
    partition: str | None
    time: datetime
    message: str
    run: int | None


class NoticeView(Struct, frozen=True):
    """Something to know until it is put right, such as a broken edit."""

    topic: str
    message: str
    time: datetime


class WorkerView(Struct, frozen=True):
    """A worker, and why it takes no work if it does not."""

    name: str
    slots: int
    provides: dict[str, float]
    problem: str | None


class SchedulerView(Struct, frozen=True):
    """The process that leads."""

    pid: int
    host: str
    command: str
    url: str | None
    since: datetime
    state: Activity


class Health(Struct, frozen=True):
    """The scheduler, its workers and watchers, and what is paused."""

    scheduler: SchedulerView | None
    paused: bool
    paused_jobs: list[str]
    running: int
    queued: int
    workers: list[WorkerView]
    watchers: list[WatcherView]
    notices: list[NoticeView]


class Resumed(Health, frozen=True):
    """The same after a resume, with the runs that had been waiting and the periods skipped."""

    waiting_runs: int
    skipped_runs: int


class Upcoming(Struct, frozen=True):
    """A job's next run."""

    job: str
    time: datetime | None
    reason: ReasonView


class PlannedView(Struct, frozen=True):
    """A run that a forecast expects."""

    job: str
    partition: str | None
    start: datetime
    end: datetime
    cause: ReasonView


class JobForecastView(Struct, frozen=True):
    """One job's totals in a forecast, beside those under one cron per target."""

    job: str
    runs: int
    work_seconds: float
    late_seconds: float
    cron_runs: int
    cron_work_seconds: float
    late_from: datetime | None = None
    limit_to_raise: str | None = None


class ForecastView(Struct, frozen=True):
    """What would run if every run succeeded and no outside news came."""

    start: datetime
    end: datetime
    cut_short: bool  # it reached its limit of runs, so `end` is earlier than was asked
    workers: int
    runs: int
    work_seconds: float
    late_seconds: float
    cron_runs: int
    cron_work_seconds: float
    jobs: list[JobForecastView]
    planned: list[PlannedView]  # the first 10,000


class CheckWarning(Struct, frozen=True):
    """Something in valid definitions that is probably not what was meant."""

    location: str
    message: str


class RemarkView(Struct, frozen=True):
    """What loading a project has left out, taken over, made behave differently, or set."""

    kind: str
    location: str
    message: str


class CheckView(Struct, frozen=True):
    """What the definitions hold, and the warnings about them."""

    assets: int
    jobs: int
    warnings: list[CheckWarning]
    remarks: list[RemarkView] = []  # those that are left out or differ are warnings too


class Recorded(Struct, frozen=True):
    """The ids of the updates stored. A repeat, or an unchanged version, has none."""

    updates: list[int]


class Switched(Struct, frozen=True):
    """How many partitions were frozen or thawed, or how many keys retired or reinstated."""

    count: int


class Marked(Struct, frozen=True):
    """How many partitions became complete."""

    count: int


class Download(Struct, frozen=True):
    """A stored value's bytes. Over HTTP they are the body, and the format is a header."""

    format: str
    data: bytes
