"""What the scheduler and an executor say to each other."""

from typing import Any, Literal, Protocol

from msgspec import Struct

from headwater.model.facts import Workforce
from headwater.model.lineage import Observation
from headwater.model.records import Failure, Outcome, Part, Update, Value, Verdict


class Input(Struct, frozen=True, omit_defaults=True):
    """What one parameter receives.

    Each part is a stored value, or the URI of data that is kept elsewhere, or None.
    """

    asset: str
    parts: dict[str, Value | str | None]  # by partition key, in order, without the empty ones
    single: bool = True  # pass the one part bare (None if there is none), and not a dict


class Trial(Struct, frozen=True, omit_defaults=True):
    """What the checks of one partition are given."""

    asset: str
    key: str = ""
    checks: tuple[str, ...] = ()  # none: all
    version: Value | str | None = None  # a stored version to check, or where a new one will be
    previous: Value | str | None = None  # the last published before it
    inputs: dict[str, dict[str, Input]] = {}  # by check and parameter
    events: tuple[Update, ...] = ()


class Assignment(Struct, frozen=True, omit_defaults=True):
    """One attempt at one step."""

    attempt: int
    run: int
    job: str
    step: str
    number: int
    run_after: float
    now: float
    partition: str | None = None
    ad_hoc: bool = False
    unpublished: bool = False
    params: dict[str, Any] | None = None
    inputs: dict[str, Input] = {}  # by parameter
    results: dict[str, Value | None] = {}  # of the steps of this run that are over
    previous: dict[str, Value] = {}  # by step: of the partition before, or the last success
    missing: dict[str, list[str]] = {}  # by asset, the failed partitions that the run lacks
    events: tuple[Update, ...] = ()
    latest: tuple[Update, ...] = ()  # the newest update of each asset that it reads as `Latest`
    timeout_seconds: float | None = None
    requires: tuple[tuple[str, float], ...] = ()
    trials: tuple[Trial, ...] = ()
    grace_seconds: float | None = None
    failures: int = 0  # of this step in this run, so far
    outcomes: dict[str, Outcome] = {}  # of the steps that are over and did not succeed
    # After a wait: when the step began, what it left for itself, and what ended the wait.
    since: float | None = None
    state: Value | None = None
    event: dict[str, Any] | None = None
    last_call: bool = False  # a cancel or a timeout did, and it is only to call its handler
    # A mapped step lists its items, is called for each, and may then gather what they write.
    phase: Literal["call", "list", "gather"] = "call"
    item: int | None = None
    part: Part | None = None  # where the item's arguments are
    items: dict[str, list[Value | None]] = {}  # by mapped step, what its items returned
    project: str = ""  # whose workers run it
    deploys: int = 0  # in a workspace, how often its scheduler has changed the graph
    makers: dict[str, str] = {}  # by input asset, the other project that writes it
    #: Of a batch, whose id is then `attempt`. Parents come before their children.
    members: "tuple[Assignment, ...]" = ()
    after: tuple[int, ...] = ()  # of a member: the runs of the batch that must pass first
    new_code: bool = False  # today's code has never built its slot
    only_data: bool = False  # today's code has built its slot, and only its inputs are new
    optional: bool = False  # it need not run if all those before it skip


class Produced(Struct, frozen=True, omit_defaults=True):
    asset: str
    key: str = ""  # canonical, and in the asset's scheme
    value: Value | None = None
    data_version: str | None = None
    extra: dict[str, Any] | None = None
    verdicts: tuple[Verdict, ...] = ()


class Rest(Struct, frozen=True, omit_defaults=True):
    """The wait that an attempt asks for."""

    seconds: float | None
    state: Value | None = None
    reason: str = ""
    subject: dict[str, Any] | None = None
    stoppable: bool = False


class Result(Struct, frozen=True, omit_defaults=True):
    """The end of an attempt. It is reported only once none of the attempt's code can still run."""

    attempt: int
    outcome: Outcome
    outputs: tuple[Produced, ...] = ()
    value: Value | None = None  # what a task returned, for later steps and `context.previous`
    failure: Failure | None = None
    damaged: tuple[str, str] | None = None  # the asset and key whose stored value was unreadable
    observation: Observation | None = None
    worker: str = ""
    skips: tuple[str, ...] = ()
    wait: Rest | None = None
    items: int | None = None  # how many it listed, in these parts
    parts: tuple[Part, ...] = ()
    #: Of a batch: those that were reported. Its own outcome is that of all the others.
    members: "tuple[Result, ...]" = ()
    partial: bool = False  # the call goes on, so this says nothing of the others
    released: bool = False  # of a member that was not run
    seconds: float | None = None  # a member's own part of the call
    skip_reason: str = ""


Report = Result | Workforce


class Executor(Protocol):
    """Runs attempts. It is made with a thread-safe function to which it gives each `Report`.

    It reports a `Workforce` when ready and whenever that changes, and exactly one `Result` for
    each attempt. A batch is one attempt here, which may have `partial` results before that one.
    No method blocks on user code or on the network.
    """

    #: How long an attempt can outlive the scheduler that started it.
    lease_seconds: float

    def start(self, assignment: Assignment) -> None:
        """Begin an attempt. The scheduler starts no more at once than the workers have slots."""

    def stop(self, attempt: int) -> None:
        """Kill an attempt after its grace. Its result is `CANCELLED` unless it had ended."""

    def close(self) -> None:
        """Kill all that runs and release the workers."""
