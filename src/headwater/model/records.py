"""The rows of the ledger.

The planner changes slots, runs, attempts and requests in place and hands them to the ledger to
store, so unlike the rest of the model these are not frozen. A partition key of "" means none.

A *position* is a place in the ledger's one order. Each update and each request takes the next.
"""

from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct

from headwater.model.access import Actor
from headwater.model.graph import Severity
from headwater.model.reasons import Reason
from headwater.model.times import NEVER


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Outcome(StrEnum):
    """How an attempt ended."""

    SUCCEEDED = "succeeded"
    SKIPPED = "skipped"
    FAILED = "failed"  # an exception, a crash or a timeout: `Failure.kind` says which
    CANCELLED = "cancelled"
    LOST = "lost"  # its scheduler or machine went away, which costs no retry
    WAITING = "waiting"  # it gave its worker back, and goes on later
    UPSTREAM_FAILED = "upstream_failed"  # of a step that a failure kept from running


class RequestState(StrEnum):
    OPEN = "open"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


AlertKind = Literal[
    "failed", "late", "overdue", "watcher", "lineage", "dropped", "frozen", "check", "recovered"
]
RequestKind = Literal["trigger", "build", "backfill", "tick", "schedule", "target", "launch"]


class Value(Struct, frozen=True, array_like=True):
    """An immutable file in the value store. A step that returns None stores none."""

    path: str  # relative to the store
    format: str
    size: int
    checksum: str


class Failure(Struct, frozen=True, omit_defaults=True):
    kind: Literal["error", "crash", "timeout", "lineage", "damaged", "check"]
    message: str  # one line, such as "ValueError: no rows"
    traceback: str = ""  # the user's frames only
    final: bool = False  # another attempt could not help
    retry_seconds: float | None = None  # in place of the step's own delay


class Update(Struct, frozen=True, omit_defaults=True, gc=False):
    """This partition of this asset has a new version. The newest is the asset's *head*."""

    id: int  # its position
    asset: str
    scheme: str
    key: str
    time: float
    run: int | None = None
    value: Value | None = None
    data_version: str | None = None
    uri: str | None = None
    extra: dict[str, Any] | None = None
    history: bool = False  # found or adopted and not news: it wakes nobody and is no event
    receipt: str | None = None  # the sender's id, by which a repeat is dropped


class Seen(Struct, frozen=True, array_like=True):
    """What a run read of the ancestors that the inputs of a consistent join have in common."""

    run: int
    position: int
    versions: dict[str, int]  # by asset and key
    torn: tuple[str, ...]  # assets being rewritten while it ran, and partitions left half written


class Verdict(Struct, frozen=True, omit_defaults=True):
    """What one check made of one version."""

    check: str
    version: str  # of the check's code
    passed: bool
    severity: Severity = "error"
    message: str = ""
    extra: dict[str, Any] | None = None

    @property
    def blocks(self) -> bool:
        return not self.passed and self.severity == "error"

    def __str__(self) -> str:
        return f"{self.check} ({self.message})" if self.message else self.check


class CheckRecord(Struct, frozen=True, omit_defaults=True):
    """A stored verdict."""

    id: int
    asset: str
    scheme: str
    key: str
    time: float
    verdict: Verdict
    run: int | None = None
    accepted: str | None = None  # why a person let the version through
    receipt: str | None = None  # of an update that did not count, so that a repeat is dropped


class Slot(Struct, omit_defaults=True, gc=False):
    job: str
    scheme: str
    key: str
    # The last success.
    complete: bool = False
    empty: bool = False
    position: int = 0  # it consumed every update up to here
    started: float = 0.0
    made: float = 0.0  # when it ended, which 0.1.0 did not keep beside a later failure
    code_version: str = ""
    results: dict[str, Value] | None = None  # by step, for `context.previous` of tasks
    passed_over: tuple[str, ...] = ()  # steps that read `Previous()`, and added nothing to it
    # The last run that ended, in any way.
    run: int = 0
    outcome: RunState | None = None
    tried: int = 0  # the position that it read up to
    ended: float = 0.0
    failures: int = 0  # in a row
    failing_since: float | None = None  # when the first of those ended
    error: str = ""
    saw: Seen | None = None  # of the last run that started, and only above a consistent join
    # What it has not absorbed, each as the time of the oldest such change.
    behind: float | None = None  # changes that reached it through its inputs
    owed: float | None = None  # its own: new code, a tick, or falling due
    reason: Reason | None = None
    # With `due_by` alone, a time and a deadline: only changes before that time are owed to it.
    cutoff: tuple[float, float] | None = None
    # A change that no run has tried yet.
    woken: int = 0  # the position that it waits to settle
    root: int = 0  # the position of what first caused it
    woken_at: float = 0.0
    changed_at: float = 0.0
    pulls: bool = False  # whether it may pull missing history
    carried: bool = False  # the change came from the period before, so it waits for no schedule
    # While it is frozen: the last thing that would have run it, and whether an input has changed.
    withheld: Reason | None = None
    outdated: bool = False
    backfills: tuple[int, ...] = ()  # those that have woken it, and run it in place of a wake

    @property
    def pending(self) -> bool:
        """Whether anything is left to do or to report."""
        return (
            self.behind is not None
            or self.owed is not None
            or self.woken > 0
            or bool(self.backfills)
            or self.outcome is RunState.FAILED
        )


class Part(Struct, frozen=True, array_like=True):
    """A stored stretch of the list that a step is mapped over."""

    first: int  # the index of its first item
    value: Value


class Waiting(Struct, frozen=True, omit_defaults=True):
    """The last wait of a step."""

    since: float  # when the first of the attempts that waited began, from which a timeout counts
    attempt: int
    until: float | None = None
    state: Value | None = None
    reason: str = ""
    subject: dict[str, Any] | None = None  # the outside event that it listens for
    event: dict[str, Any] | None = None  # what that event brought
    stoppable: bool = False  # the step has a handler to call if it is cancelled or times out
    last: bool = False  # its next attempt is only for that


class StepProgress(Struct, omit_defaults=True):
    attempts: int = 0
    failures: int = 0
    lost: int = 0  # attempts whose worker went away
    outages: int = 0  # attempts during which the scheduler died
    outcome: Outcome | None = None  # set once the step is over
    value: Value | None = None
    retry_at: float | None = None
    seconds: float | None = None  # how long its successful attempt took
    refused: bool = False  # it ran to its end, and failed because a check did
    skips: tuple[str, ...] = ()  # the later steps that it chose not to run
    wait: Waiting | None = None
    waited: bool = False  # its `seconds` include waits
    continues: bool = False  # its next attempt goes on from the last, under the same number
    # Of a mapped step, once it has listed its items.
    items: int | None = None
    parts: tuple[Part, ...] = ()
    listed: float | None = None
    skip_reason: str = ""  # the text of its `Skip`
    carried_from: int = 0  # the run that did it, if a retry kept it

    def begin(self) -> int:
        """Count a new attempt, and return its number."""
        self.attempts += not self.continues
        self.retry_at, self.continues = None, False
        return self.attempts

    @property
    def resting(self) -> Waiting | None:
        """Its wait, until the next attempt starts."""
        return self.wait if self.continues else None

    @property
    def due(self) -> float | None:
        """When its next attempt may start, if not at once."""
        if (wait := self.resting) and wait.subject is not None:
            return NEVER if wait.until is None else wait.until
        return self.retry_at

    @property
    def stored(self) -> list[Value]:
        """All its files in the value store."""
        parts = (part.value for part in self.parts)
        return list(filter(None, (self.value, self.wait.state if self.wait else None, *parts)))


class Run(Struct, omit_defaults=True):
    id: int
    job: str
    scheme: str
    key: str  # of its slot: a partition, or under `PER_UPDATE_SCHEME` an update's id
    cause: Reason
    run_after: float
    created: float
    state: RunState = RunState.QUEUED
    ad_hoc: bool = False  # has no slot
    asked: bool = False  # a person wants it, so it starts even while paused
    request: int | None = None
    params: dict[str, Any] | None = None
    # An unpublished run is ad hoc, though it reads what the slot of its key would.
    unpublished: bool = False
    outputs: tuple[Update, ...] = ()  # what such a run has made. They have no position
    priority: int = 0
    start_by: float | None = None
    root: int = 0  # the position of what caused it
    woken: bool = False  # it serves a wake, so it outlives the request that made it
    filling: bool = False  # builds history, so what it wakes pulls nothing
    quiet: bool = False  # its updates wake no consumer
    backfills: tuple[int, ...] = ()  # if only they want it. They then own what it wakes
    code_version: str = ""
    version: str = ""  # of the project, as its latest attempt ran
    position: int = 0  # its inputs are bound here; 0 until it starts
    consumed: int = 0  # its events are the updates after here, up to `position`
    started: float | None = None
    ended: float | None = None
    absorbs: float | None = None  # the time of the oldest change that it takes in
    behind: float | None = None  # what arrived after it started, as on a slot
    owed: float | None = None
    # The ledger relies on this: none is removed, and one that has an outcome never changes.
    steps: dict[str, StepProgress] = {}
    outline: dict[str, tuple[str, ...]] | None = None  # once it has ended: its steps, as they were
    missing: dict[str, list[str]] | None = None  # by asset, the failed partitions that it lacks
    cancelling: bool = False
    mistimed: bool = False  # the clock jumped while it ran, so its durations teach nothing
    batch: int = 0  # that of its last attempt
    after: tuple[int, ...] = ()  # the runs of that batch whose results it has yet to be given
    read_ahead: bool = False  # it has been given those results, which came after its `position`
    error: str = ""
    actor: Actor | None = None  # who made its request
    overtook: tuple[int, ...] = ()  # backfills with `only` that still owe its slot their params
    later_steps: int = 0  # how many its job had beside the first, as its latest attempt began

    @property
    def live(self) -> bool:
        return self.state is RunState.QUEUED or self.state is RunState.RUNNING

    @property
    def reads_as_slot(self) -> bool:
        """Whether its inputs are those of one slot, and not whatever there is."""
        return not self.ad_hoc or (self.unpublished and bool(self.key or not self.scheme))

    @property
    def attempts(self) -> int:
        """How many times its most tried step was attempted."""
        return max((step.attempts for step in self.steps.values()), default=0)


class Batch(Struct, frozen=True, array_like=True, gc=False):
    """One call that served several attempts. Its id is taken from those of attempts."""

    id: int
    first_run: int  # with whose logs that of the call is kept
    size: int


class Attempt(Struct, omit_defaults=True):
    id: int
    run: int
    step: str
    number: int  # from 1, within its run and step
    started: float
    ended: float | None = None
    outcome: Outcome | None = None
    failure: Failure | None = None
    worker: str = ""
    version: str = ""  # of the project whose code it ran
    lease_seconds: float = 0.0  # how long it may go on once its scheduler is gone
    excused: bool = False  # its scheduler was told to stop, so losing it is not its fault
    batch: Batch | None = None
    holds: tuple[tuple[str, str, float], ...] = ()  # the kind, name and amount of each limit


class Request(Struct, omit_defaults=True):
    """A durable demand for slots. Those of ticks and targets are dropped once they end."""

    id: int
    kind: RequestKind
    position: int
    created: float
    cause: Reason
    jobs: tuple[str, ...]
    keys: tuple[str, ...] | None = None  # named slots; else the range, or whatever is pending
    first: str | None = None
    last: str | None = None
    only: Literal["missing", "stale", "failed"] | None = None
    force: bool = False
    params: dict[str, Any] | None = None
    takers: tuple[str, ...] = ()  # of a build or a backfill: the jobs that its params are for
    threshold: float | None = None  # absorb every change older than this
    deadline: float | None = None
    concurrency: int | None = None
    quiet: bool = False
    resumes: int | None = None  # a run whose finished steps are not done again
    reruns: int | None = None  # the backfill whose failed slots it names
    accepted: bool = False  # its steps that only a check failed count as finished
    state: RequestState = RequestState.OPEN
    ended: float | None = None
    # Counts of slots. `stalled` is set while nothing that is left can move.
    total: int = 0
    done: int = 0
    failed: int = 0
    cancelled: int = 0  # of those that failed: how many because their run was cancelled
    vanished: int = 0  # counted as done because a restart or a reload found them unneeded
    stalled: Reason | None = None
    left_out: tuple[str, ...] = ()  # of a build: jobs still stale for want of a manual one
    frozen: int = 0  # left out, and not in `total`
    actor: Actor | None = None
    reason: str = ""  # that the actor gave

    @property
    def project(self) -> str:
        """That of an actor who is limited to one. Elsewhere the request has no special rights."""
        return self.actor.project if self.actor else ""

    def has_say_over(self, project: str) -> bool:
        """Whether a person made it, who may command that project."""
        return self.asked and self.project in ("", project)

    @property
    def live(self) -> bool:
        return self.state is RequestState.OPEN or self.state is RequestState.PAUSED

    @property
    def asked(self) -> bool:
        """Whether a person made it."""
        return self.kind in ("trigger", "build", "backfill")


class Alert(Struct, frozen=True):
    id: int
    kind: AlertKind
    asset: str  # or the job, if it writes no asset of its own name
    key: str
    time: float
    message: str
    run: int | None = None
