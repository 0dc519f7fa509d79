"""Views of runs, with their steps, attempts and logs."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from headwater.model.records import Outcome, RunState
from headwater.service.views.assets import UpdateView
from headwater.service.views.common import ReasonView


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
    reason: str | None = None  # that was given with its request
    failing: str | None = None  # while it is live: the last error of a step that has not recovered


class RunCounts(Struct, frozen=True):
    """How many runs match, by state."""

    counts: dict[RunState, int]
    at_least: list[RunState]  # the states of which there are more than were counted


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
    skipped_because: str | None = None
    carried_from: int | None = None  # the earlier run whose result a retry kept
    waits_until: datetime | None = None  # when its wait ends, unless an event ends it sooner
    times_out: datetime | None = None  # when it fails, if it is waiting still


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
