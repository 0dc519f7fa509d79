"""Views of backfills, builds and triggers."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from headwater.model.records import RequestKind, RequestState
from headwater.service.views.common import ReasonView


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
    reason: str | None = None  # that was given with it
    cancelled: int = 0  # of those in `failed`: how many because their run was cancelled
    reruns: int | None = None  # the backfill whose failed partitions it runs again

    @property
    def live(self) -> bool:
        return self.state in (RequestState.OPEN, RequestState.PAUSED)


class CallView(Struct, frozen=True):
    """One call that served several runs of a request."""

    batch: int
    jobs: list[str]
    first: str | None  # the partitions of its first and its last run
    last: str | None
    runs: int
    failed: int


class CallsView(Struct, frozen=True):
    """How a request's newest runs that have started were shared among calls."""

    runs: int
    calls: int  # a run that had a call to itself counts as one
    whole: bool  # it has no older runs
    shared: list[CallView]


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
