"""What people, watchers and the web ask of the scheduler, and its replies."""

from typing import Any, Literal

from msgspec import Struct

from headwater.model.access import Actor, Signature
from headwater.model.facts import WatcherHealth

MAX_EXTRA_BYTES = 2 * 1024 * 1024
MAX_RANGE_SLOTS = 500_000
MAX_RERUN_SLOTS = 10_000  # a rerun's row names each, and is stored again as it moves


class Signed(Struct, frozen=True, kw_only=True):
    """A command says who gave it. A watcher's has nobody."""

    signature: Signature | None = None

    @property
    def actor(self) -> Actor | None:
        return self.signature.actor if self.signature else None


class NewUpdate(Struct, frozen=True, omit_defaults=True):
    asset: str  # a name or a URI
    partition: str | None = None
    extra: dict[str, Any] | None = None
    data_version: str | None = None
    uri: str | None = None  # of the object that changed
    receipt: str | None = None  # a repeat for the same asset counts once
    history: bool = False
    partitions_unknown: bool = False  # every partition that exists may have changed


class CursorChange(Struct, frozen=True):
    """Entries to set in a watcher's cursor, a map of text to text. None removes one."""

    watcher: str
    entries: dict[str, str | None]


class RecordUpdates(Signed, frozen=True, tag="updates"):
    """All of the updates and the cursor are stored together, or the command is refused."""

    updates: tuple[NewUpdate, ...]
    cursor: CursorChange | None = None


class ReportWatcher(Signed, frozen=True, tag="watcher"):
    """Sent when a watcher's error or notes change, and after its first look."""

    health: WatcherHealth


class Trigger(Signed, frozen=True, tag="trigger"):
    job: str
    partition: str | None = None
    params: dict[str, Any] | None = None
    unpublished: bool = False


class Build(Signed, frozen=True, tag="build"):
    jobs: tuple[str, ...] = ()  # none: all but the manual ones
    partition: str | None = None
    force: bool = False
    params: dict[str, Any] | None = None


class Backfill(Signed, frozen=True, tag="backfill"):
    jobs: tuple[str, ...]
    first: str | None = None
    last: str | None = None
    only: Literal["missing", "stale", "failed"] | None = None
    force: bool = False
    concurrency: int | None = None
    quiet: bool = False  # consumers show as stale and do not wake
    params: dict[str, Any] | None = None
    params_pending: bool = False  # for a page's preview, whose address must not carry them
    # In place of a range: what failed in this backfill, given the job and key of its failed runs.
    reruns: int | None = None
    failed: tuple[tuple[str, str], ...] = ()


class SteerRequest(Signed, frozen=True, tag="steer"):
    request: int
    action: Literal["pause", "resume", "cancel"]


class CancelRun(Signed, frozen=True, tag="cancel"):
    run: int
    keep_update: bool = False  # it is meant to stop the run, so one that has ended gives up nothing


class RetryRun(Signed, frozen=True, tag="retry"):
    run: int


class EndWait(Signed, frozen=True, tag="end_wait"):
    """The event has come for which this attempt left its step listening."""

    run: int
    step: str
    attempt: int
    event: dict[str, Any]


class SetPaused(Signed, frozen=True, tag="pause"):
    paused: bool
    jobs: tuple[str, ...] = ()  # none: everything
    skip_missed: bool = False  # on resuming, of the periods that fell due only the newest runs


class Mark(Signed, frozen=True, tag="mark"):
    """Adopt data that exists: the partitions become complete, and nothing is woken."""

    name: str
    first: str | None = None
    last: str | None = None


class SetFrozen(Signed, frozen=True, tag="freeze"):
    """Freeze or thaw an inclusive range of a job's partitions."""

    job: str
    frozen: bool
    first: str | None = None
    last: str | None = None


class SetRetired(Signed, frozen=True, tag="retire"):
    """Retire a key, or reinstate it."""

    name: str
    key: str
    retired: bool


class Forget(Signed, frozen=True, tag="forget"):
    """Remove the rows of a name that is not defined."""

    name: str
    only_check: bool = False


class Carry(Signed, frozen=True, tag="carry"):
    """Mark the partitions that the complete ones of a job's earlier scheme wholly cover."""

    job: str


class Accept(Signed, frozen=True, tag="accept"):
    """Publish a version that a blocking check has refused."""

    asset: str
    partition: str | None = None
    reason: str = ""


class Reload(Signed, frozen=True, tag="reload"):
    """Read the server's own paths again. The reply comes once the outcome is committed."""

    project: str | None = None  # none: all
    timeout_seconds: float | None = None


Command = (
    RecordUpdates
    | ReportWatcher
    | Trigger
    | Build
    | Backfill
    | SteerRequest
    | CancelRun
    | RetryRun
    | EndWait
    | SetPaused
    | Mark
    | Carry
    | SetFrozen
    | Accept
    | SetRetired
    | Forget
    | Reload
)


class Reply(Struct, frozen=True, omit_defaults=True):
    error: str | None = None  # the command was refused, and changed nothing
    field: str | None = None
    not_found: bool = False
    forbidden: bool = False
    request: int | None = None
    updates: tuple[int, ...] = ()  # the ids of those stored: repeats and same versions have none
    count: int = 0  # of slots marked, frozen or thawed, or of runs that a resume lets start
    skipped: int = 0  # periods that a resume leaves unbuilt
