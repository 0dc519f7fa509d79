"""Views of the whole: health, alerts and warnings about the definitions."""

from datetime import datetime

from msgspec import Struct

from headwater.ledger.holder import Activity
from headwater.model.records import AlertKind
from headwater.service.views.assets import WatcherView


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
