"""Small current facts. The ledger keeps one row for each `identity` and loads all at start."""

from functools import cache

from msgspec import Struct, field

from headwater.model.calendars import Calendar
from headwater.model.cron import Cron
from headwater.model.freezes import Freezes
from headwater.model.graph import Read
from headwater.model.lineage import Observation
from headwater.model.partitions import UNPARTITIONED, Partitions
from headwater.model.records import AlertKind, Update, Verdict

HELPER_TOPIC = "helper:"  # begins the topic of a notice that a helper process is down
PASSING_TOPIC = "passing:"  # begins the topic of a notice that is withdrawn after a day
CALENDAR_TOPIC = "calendar:"  # and of one that a calendar runs out
ORPHAN_TOPIC = "orphan:"  # and of one that an asset has lost its writer


class _Fact(Struct, omit_defaults=True):
    @property
    def subject(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def identity(self) -> str:
        return "\x1f".join((_tag(type(self)), *self.subject))


@cache
def _tag(kind: type[Struct]) -> str:
    return str(kind.__struct_config__.tag)


class Counters(_Fact, tag="counters"):
    """The last position and ids that were given out."""

    position: int = 1
    run: int = 0
    attempt: int = 0
    request: int = 0
    alert: int = 0
    check: int = 0

    @property
    def subject(self) -> tuple[str, ...]:
        return ()


class Timing(Struct, array_like=True, gc=False):
    """A running estimate of a duration."""

    mean: float
    jitter: float = 0.0
    samples: int = 1


class Wire(Struct, frozen=True, array_like=True, gc=False):
    """One read of a job, with the partitions that its asset had."""

    read: Read
    partitions: Partitions | None  # None if they were the job's own

    def of(self, own: Partitions) -> Partitions:
        return own if self.partitions is None else self.partitions


class Progress(_Fact, tag="progress"):
    """One job under one partition scheme: how it was last declared, and running totals."""

    job: str
    scheme: str
    since: float  # when it was first loaded
    code_version: str = ""
    reads: tuple[str, ...] = ()
    wires: tuple[Wire, ...] | None = None  # None if they were never recorded
    rewired: int = 0  # the position at which they last changed
    owns: tuple[str, ...] = ()  # the assets that it alone writes
    partitions: Partitions = UNPARTITIONED
    calendars: dict[str, Calendar] = {}  # of the inputs that have no `Progress` to keep theirs
    shape: str = ""  # the other declarations that decide which slots are owed
    loaded: int = 0  # the position at which it last entered the loaded graph
    unloaded: float | None = field(default=None, name="retired")  # when it left the loaded graph
    left: int = 0  # the position at which it did, up to which every update has reached it
    due: int | None = None  # the last period that was seen to fall due
    built: dict[str, int] = {}  # complete slots, by the code version that built them
    empty: int = 0
    built_early: tuple[str, ...] = ()  # keys that are not due, built while the clock read ahead
    updated: float | None = None  # its last success
    duration: Timing | None = None
    steps: dict[str, Timing] = {}  # of a job with several
    items: dict[str, float] = {}  # by mapped step, the mean seconds of an item in the last run
    waits: tuple[str, ...] = ()  # the steps whose time was last spent without a worker
    # Those two as they were before its last long run, which a jump of the clock may have faked.
    before_long_run: tuple[Timing | None, dict[str, Timing]] | None = None
    freezes: Freezes | None = None
    range: tuple[int, float] | None = None  # the size and the seconds of a call for many
    startup: Timing | None = None  # the fixed cost of a call of its group

    @property
    def subject(self) -> tuple[str, ...]:
        return self.job, self.scheme


class Arrivals(_Fact, tag="arrivals"):
    """How many partitions of an asset have had an update, and its newest update."""

    asset: str
    scheme: str
    count: int = 0
    newest: int = 0
    time: float = 0.0
    due: int | None = None  # under complete="time", the last period that was seen to fall due
    writer: str | None = None  # the job that wrote it at its last update, or "" if none did
    declared: bool = False  # an `Asset` declared it while it had that writer

    @property
    def subject(self) -> tuple[str, ...]:
        return self.asset, self.scheme


class Tick(_Fact, tag="tick"):
    """How far a cron has been followed."""

    role: str  # "job", "schedule", "condition" or "deadline"
    name: str
    cron: Cron
    last: float
    fired: float | None = None  # its newest tick since it was loaded

    @property
    def subject(self) -> tuple[str, ...]:
        rule = (str(self.cron.calendar),) if self.cron.calendar else ()
        return self.role, self.name, self.cron.expression, self.cron.tz, *rule


class Pause(_Fact, tag="pause"):
    job: str  # "" pauses everything
    with_all: bool = False  # it is what is left of a pause of everything

    @property
    def subject(self) -> tuple[str, ...]:
        return (self.job,)


class KnownName(_Fact, tag="name"):
    """A key that the growing `Keys()` of a job or asset has."""

    owner: str
    name: str

    @property
    def subject(self) -> tuple[str, ...]:
        return self.owner, self.name


class Retired(_Fact, tag="retired"):
    """A key that a person has retired from a job or an asset."""

    owner: str
    name: str

    @property
    def subject(self) -> tuple[str, ...]:
        return self.owner, self.name


class Renamed(_Fact, tag="renamed"):
    """A `renamed_from` that has been loaded, and so has no more to do."""

    old: str
    new: str

    @property
    def subject(self) -> tuple[str, ...]:
        return self.new, self.old


class Incident(_Fact, tag="incident"):
    """An alert whose trouble is not over, so that it is raised only once."""

    kind: AlertKind
    name: str
    key: str
    since: float

    @property
    def subject(self) -> tuple[str, ...]:
        return self.kind, self.name, self.key


class WatcherHealth(_Fact, tag="watcher"):
    asset: str
    watcher: str  # an id that is stable across restarts; its cursor is stored under it
    last_good: float | None = None
    error: str | None = None  # the cause and the fix, while it fails
    notes: dict[str, str] = {}  # by partition key: what has arrived of a drop that is not whole
    # Changes that did not become updates, by cause, while it goes on. None if no look could tell.
    missed: dict[str, str] | None = None

    @property
    def subject(self) -> tuple[str, ...]:
        return self.asset, self.watcher


class Worker(Struct, frozen=True, omit_defaults=True):
    name: str
    slots: int = 1  # attempts at once
    provides: dict[str, float] = {}
    problem: str | None = None  # why it takes no work
    projects: tuple[str, ...] = ()  # those whose steps it can run. None listed: all

    def serves(self, project: str) -> bool:
        return not self.projects or project in self.projects


class Workforce(_Fact, tag="workers"):
    workers: tuple[Worker, ...] = ()
    capacity: int | None = None  # of all projects together, where each lists workers of its own
    limits: dict[str, int] = {}  # the most attempts at once, for the projects that have a limit

    def size(self, project: str | None = None) -> int:
        """How many attempts can run at once: of one project, or of all together."""
        able = (w for w in self.workers if not w.problem and (project is None or w.serves(project)))
        slots = sum(worker.slots for worker in able)
        return min(slots, self.capacity or slots, self.limits.get(project or "", slots))

    @property
    def subject(self) -> tuple[str, ...]:
        return ()


class Sighting(Struct, frozen=True, array_like=True, order=True):
    """A partition whose last run made a finding."""

    kind: str
    asset: str
    scheme: str
    key: str
    code_version: str


class Observed(_Fact, tag="observed"):
    """What the latest observed attempt of a step showed, and the findings of other partitions."""

    job: str
    step: str
    observation: Observation
    run: int
    wasted_runs: int = 0
    sightings: tuple[Sighting, ...] = ()

    @property
    def subject(self) -> tuple[str, ...]:
        return self.job, self.step


class Notice(_Fact, tag="notice"):
    """Something to show people until it is withdrawn, such as a broken edit."""

    topic: str  # "definitions" for an error at load, "scheme:<job>" for a change of scheme
    message: str
    time: float

    @property
    def subject(self) -> tuple[str, ...]:
        return (self.topic,)


class Checked(_Fact, tag="checked"):
    """The checks that an asset had when it was last loaded."""

    asset: str
    scheme: str
    versions: dict[str, str] = {}  # by check

    @property
    def subject(self) -> tuple[str, ...]:
        return self.asset, self.scheme


class Unchecked(_Fact, tag="unchecked"):
    """An update that is stored, and counts only once its checks pass."""

    update: Update

    @property
    def subject(self) -> tuple[str, ...]:
        return self.update.asset, str(self.update.id)


class Review(_Fact, tag="review"):
    """What is unsettled about the checks of one partition. One that passes them has none."""

    asset: str
    scheme: str
    key: str
    since: float  # from when its readers have gone without the version that is withheld
    failed: tuple[Verdict, ...] = ()  # of its newest version that was checked
    position: int = 0  # at which they failed
    refused: tuple[Update, ...] = ()  # that version, unless it is the head
    due: tuple[str, ...] = ()  # the checks that have to run on that version again
    opened: float | None = None  # since when it has had something to check, without a break
    awaited: bool = False  # its readers wait for that
    unchecked: bool = False  # and it includes updates
    run: int | None = None  # the run that is checking it
    taken: tuple[int, ...] = ()  # the unchecked updates which that run is checking

    @property
    def subject(self) -> tuple[str, ...]:
        return self.asset, self.scheme, self.key

    @property
    def blocks(self) -> bool:
        return any(verdict.blocks for verdict in self.failed)

    @property
    def withholds(self) -> bool:
        """Whether its readers lack a version that exists, and so are stale."""
        return self.unchecked or self.blocks


Booked = tuple[str, str, str, float]  # a job, a key, a step and its start


class Bookings(_Fact, tag="bookings"):
    """The timetable's places while limits bind, so that a restart keeps to the same order."""

    places: tuple[Booked, ...] = ()

    @property
    def subject(self) -> tuple[str, ...]:
        return ()


Fact = (
    Counters
    | Progress
    | Arrivals
    | Tick
    | Pause
    | KnownName
    | Retired
    | Renamed
    | Incident
    | WatcherHealth
    | Workforce
    | Observed
    | Notice
    | Bookings
    | Checked
    | Unchecked
    | Review
)


def is_about(fact: Fact, name: str) -> bool:
    """Whether a fact belongs to a job or an asset."""
    if isinstance(fact, Incident | Tick):
        return fact.name == name and fact.subject[0] != "schedule"
    return not isinstance(fact, Notice) and fact.subject[:1] == (name,)
