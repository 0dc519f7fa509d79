"""The compiled definitions: what exists, with none of the user's code and none of their secrets.

A graph is stored in the ledger and passed between processes. `Topology` derives the arrows.
Its many small parts hold no cycles, so `gc=False` spares the collector a scan of each.
"""

from typing import Literal

from msgspec import Struct

from headwater.model.conditions import Condition, Debounce
from headwater.model.cron import Cron
from headwater.model.params import Param
from headwater.model.partitions import UNPARTITIONED, Partitions

LineageMode = Literal["warn", "strict", "off"]
Severity = Literal["error", "warn"]  # a failed check of the first kind blocks
RemarkKind = Literal["left_out", "differs", "taken_over", "setting"]  # the first two are warnings

Rule = Literal[
    "all_succeeded", "all_done", "all_failed", "none_failed", "any_succeeded", "any_failed",
    # The rest are for the tasks of other tools.
    "any_done", "all_skipped", "none_skipped", "none_failed_min_one_success",
    "all_done_min_one_success", "all_done_setup_success", "always",
]  # fmt: skip


class Read(Struct, frozen=True, omit_defaults=True, gc=False):
    asset: str
    parameter: str | None = None  # None only declares
    window: tuple[int, int] | None = None
    latest: bool = False
    complete: bool = False


class Mapped(Struct, frozen=True, omit_defaults=True, gc=False):
    """A step that lists its items when its turn comes. Each is then a step of the run."""

    limit: int | None = None  # of items that have begun and are not over
    follows: tuple[str, ...] = ()  # mapped steps of which an item follows only the same item
    gathers: bool = False  # its writes are recorded once, in a last attempt, and not by each item


class Flow(Struct, frozen=True, omit_defaults=True, gc=False):
    """How a step depends on those in its `after`, where that is more than on their success."""

    when: Rule = "all_succeeded"
    uncounted: tuple[str, ...] = ()  # waited for, and not looked at by the rule
    needs: tuple[str, ...] = ()  # must have succeeded, whatever the rule
    awaits: tuple[str, ...] = ()  # must be over, even for a rule that fires early
    takes: tuple[str, ...] = ()  # mapped steps whose values it is given, in each of its own items
    setup: bool = False  # a later step undoes its work, so a retry does it again
    decides: bool = True  # whether its failure fails the run
    map: Mapped | None = None


class Step(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    reads: tuple[Read, ...] = ()
    writes: tuple[str, ...] = ()
    after: tuple[str, ...] = ()  # steps of the same job that come first
    previous: tuple[str, ...] = ()  # the parameters that are bound to `Previous()`
    takes_context: bool = False  # only then are events and previous values looked up
    retries: int = 0
    retry_delay_seconds: float = 1.0  # before the first retry; it doubles for each one after
    timeout_seconds: float | None = None
    expected_seconds: float | None = None
    pool: str | None = None
    requires: tuple[tuple[str, float], ...] = ()
    lineage: LineageMode | None = None  # None takes the default
    fingerprint: bool = False
    location: str = ""  # "file:line"
    grace_seconds: float | None = None  # between being told to stop and being killed
    flow: Flow | None = None
    item: int | None = None  # set only on the copy that stands for one item of a mapped step

    @property
    def mapped(self) -> Mapped | None:
        return self.flow.map if self.flow else None

    @property
    def base(self) -> str:
        """Its name in the definitions, which the items of a mapped step share."""
        return self.name if self.item is None else self.name.rpartition("[")[0]

    exclusive: str = ""  # a group that has one call at a time


class Override(Struct, frozen=True, array_like=True, gc=False):
    """An option of a job that a table in pyproject.toml has set."""

    option: str
    value: str  # as JSON
    selection: str

    def __str__(self) -> str:
        what = "is taken off" if self.value == '""' else f"= {self.value} is set"
        return f"{self.option} {what} by {table_name(self.selection)} in pyproject.toml."


def table_name(selection: str) -> str:
    return f'[tool.headwater.jobs."{selection}"]'


class Job(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    steps: tuple[Step, ...]  # each after those that it names in `after`
    kind: Literal["asset", "task", "dag"] = "asset"
    cron: Cron | None = None
    condition: Condition | None = None
    manual: bool = False
    max_lag_seconds: float | None = None
    downstream: bool = False  # max_lag="downstream"
    due_by: Cron | None = None
    debounce: Debounce | None = None
    per_update: bool = False
    partitions: Partitions = UNPARTITIONED
    catchup: bool = False
    latest_only: bool = False  # of periods that fall due while it cannot run, only the newest runs
    lookback: int = 0
    depends_on_past: bool = False
    cascades: bool = False  # it reads `Previous()`, which implies `depends_on_past`
    freeze_after_seconds: float | None = None
    max_active_runs: int | None = None
    code_version: str = ""
    priority: int = 0  # higher goes first
    tags: tuple[str, ...] = ()
    description: str = ""
    location: str = ""
    consistent: bool = False
    renamed_from: str = ""
    batch: int = 0  # the most neighbouring partitions in one call, if it takes ranges
    group: str = ""  # whose function runs it
    # The inputs that may change unannounced, until they have an update. None: if it has no
    # inputs, it reads such data itself.
    outside: tuple[str, ...] | None = None
    news_looks_back: bool = False  # an update with no period reaches those of `lookback` too
    sql: str = ""  # to show, where that is its code
    details: str = ""  # what a dbt model's description says after its first paragraph
    params: tuple[Param, ...] | None = None  # None declares nothing, and takes any
    overrides: tuple[Override, ...] = ()
    partitions_are_schedule: bool = False  # they stand for another tool's schedule, and go with it
    project: str = ""  # set by merging. A single project has no name


class Watch(Struct, frozen=True):
    """What may be shown and stored of a watcher. Its options stay with the definitions."""

    kind: str
    place: str  # with no credentials in it


class Check(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    version: str  # a digest of its code
    severity: Severity = "error"
    subject: tuple[str, ...] = ()  # the parameters that receive the version under test
    reads: tuple[Read, ...] = ()  # what it compares that with
    takes_context: bool = False
    location: str = ""
    by_group: bool = False  # the function of its asset's group gives the verdict on a new version
    project: str = ""


class Asset(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    uri: str | None = None
    partitions: Partitions = UNPARTITIONED
    complete_by_time: bool = False
    watches: tuple[Watch, ...] = ()
    due_by: Cron | None = None
    present: bool = False  # external, and taken to exist before its first update
    location: str = ""
    checks: tuple[Check, ...] = ()
    description: str = ""  # of one that no job describes
    declared: bool = False  # by an `Asset`, and not only by being read or written
    renamed_from: str = ""
    borrowed: bool = False  # only a parameter or a check names it, so another project must have it
    watched_by: tuple[str, ...] = ()  # in a workspace, the project that runs each of `watches`
    stream: bool = False  # it takes no partitions from its writers, and ad hoc runs update it too
    # Of a dbt source, only to show: the rest of its description, and its tags and owners.
    details: str = ""
    tags: tuple[str, ...] = ()


class Schedule(Struct, frozen=True):
    name: str
    cron: Cron
    jobs: tuple[str, ...]


class Remark(Struct, frozen=True, omit_defaults=True):
    """What a loader says of a project. The message stands alone, and names what it is about."""

    kind: RemarkKind
    message: str
    location: str = ""

    @property
    def warns(self) -> bool:
        return self.kind in ("left_out", "differs")


class Group(Struct, frozen=True, omit_defaults=True):
    """Jobs that one function runs together."""

    name: str
    exclusive: bool = False  # it has one call at a time
    whole: bool = False  # when one of its jobs runs, so do the others
    startup_seconds: float = 0.0  # the declared fixed cost of a call


class Code(Struct, frozen=True):
    """A digest of each step's function, for `diff`. Only those of one Python can be compared."""

    python: str
    digests: dict[str, str]

    @staticmethod
    def key(job: str, step: str) -> str:
        return job if job == step else f"{job}/{step}"

    def of(self, job: str, step: str) -> str | None:
        return self.digests.get(self.key(job, step))


class Graph(Struct, frozen=True, omit_defaults=True):
    jobs: tuple[Job, ...] = ()
    assets: tuple[Asset, ...] = ()  # every asset that is declared, written or read
    schedules: tuple[Schedule, ...] = ()
    pools: dict[str, int] = {}
    alert_handlers: tuple[str, ...] = ()
    remarks: tuple[Remark, ...] = ()
    partial: bool = False  # of a workspace, where another project may have what this graph lacks
    groups: tuple[Group, ...] = ()
    code: Code | None = None  # only in a project's own graph, as its loader sends it


class Origin(Struct, frozen=True, omit_defaults=True):
    """Where definitions come from: an absolute file or folder path, or a module name."""

    kind: Literal["file", "module", "workspace"]
    target: str
    directory: str  # the working directory, which is also searched for modules
    runtime: str | None = None  # which of `headwater.runtimes` loads them
    env_file: str | None = None  # an absolute path, in place of the one in pyproject.toml
    project: str = ""  # its name in a workspace
