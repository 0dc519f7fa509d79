"""Views of assets: their states, declarations, updates and values."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, json

from headwater.model.graph import Override
from headwater.model.params import Param
from headwater.model.status import SlotState
from headwater.service.views.common import Place, ReasonView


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
    # The state, but "late" or "overdue" for a fresh one that is, and "retrying" after a failure.
    shown: str
    shown_counts: dict[str, int] | None  # of the due partitions, by how each is shown
    retrying: int  # how many of its runs are under way after a failure
    failing: int  # how many of its runs go on after a step has failed for good
    check_failing: bool  # a check, of any severity, fails on it or on a partition of it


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
    failed: int = 0  # with a failure that is not over: in any partition, and while it is retried
    retrying: int = 0
    on_time: int = 0  # fresh or empty, and neither late nor overdue
    shown: dict[str, int] = {}  # as `states`, by how each is shown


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
    details: str = ""  # what a dbt description says after its first paragraph
    owners: list[str] = []  # from its tags of the form owner=NAME
    source_tags: list[str] = []  # of a dbt source. Unlike a job's, they select nothing
    batch: int | None = None  # the most partitions in one call
    group: str | None = None  # whose jobs share calls
    freeze_after_seconds: float | None = None


class AssetRow(StatusView, frozen=True):
    """An asset with the names of the jobs that write and read it."""

    writers: list[str]
    consumers: list[str]


class LagPoint(Struct, frozen=True):
    """A corner of the plot of lag over time. Straight lines join them."""

    time: datetime
    lag_seconds: float


class TableView(Struct, frozen=True, omit_defaults=True):
    """The first rows of a table value."""

    columns: list[str]
    rows: list[list[Any]]
    total_rows: int
    # Only with the cells as text.
    types: list[str] = []
    index_columns: int = 0  # how many of the first columns are a data frame's index
    partition: str | None = None


class Recorded(Struct, frozen=True):
    """The ids of the updates stored. A repeat, or an unchanged version, has none."""

    updates: list[int]


class Download(Struct, frozen=True):
    """A stored value's bytes. Over HTTP they are the body, and the format is a header."""

    format: str
    data: bytes
