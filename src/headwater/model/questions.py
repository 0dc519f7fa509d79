"""What a step may ask of the scheduler while it runs."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from headwater.model.commands import RecordUpdates, SetRetired
from headwater.model.graph import Asset
from headwater.model.records import Run, Update

PAGE_ROWS = 100
MAX_LAUNCHED_SLOTS = 100_000


class RunsOf(Struct, frozen=True, tag="runs"):
    """A page of a job's runs, newest first. To turn it, pass its last id as `before`."""

    job: str
    key: str | None = None
    before: int | None = None
    limit: int = PAGE_ROWS


class UpdatesOf(Struct, frozen=True, tag="past"):
    """A page of an asset's updates, in the same way."""

    asset: str
    before: int | None = None


class IsPaused(Struct, frozen=True, tag="paused"):
    job: str


class CursorOf(Struct, frozen=True, tag="cursor"):
    """The entries that `RecordUpdates` has stored under a name."""

    name: str


class KeysOf(Struct, frozen=True, tag="keys"):
    """The keys that the growing `Keys()` of these jobs or assets have so far."""

    names: tuple[str, ...]


class AllAssets(Struct, frozen=True, tag="assets"):
    """Those of every project: the ones with a place as `assets`, and the others as `keys`."""


class NewRun(Struct, frozen=True, omit_defaults=True):
    """Slots to run once each, parents first, whether or not they are fresh."""

    jobs: tuple[str, ...]
    partitions: tuple[str | None, ...]  # one for each job
    params: dict[str, Any] | None = None
    once: bool = False  # leave out a slot that has ever run, or that a request wants already


class Launch(RecordUpdates, frozen=True, tag="launch"):
    """Runs to start. They are stored together with the updates and the cursor, or nothing is."""

    by: str = ""  # who asks, as the start of a sentence
    runs: tuple[NewRun, ...] = ()


class OverridesOf(Struct, frozen=True, tag="overrides"):
    """As `keys`, the options of a job that tables in pyproject.toml have set."""

    job: str


Question = (
    RunsOf
    | UpdatesOf
    | IsPaused
    | CursorOf
    | RecordUpdates
    | KeysOf
    | Launch
    | SetRetired
    | AllAssets
    | OverridesOf
)


class Answer(Struct, frozen=True, omit_defaults=True):
    runs: list[Run] = []
    updates: list[Update] = []
    assets: list[Asset] = []
    paused: bool = False
    entries: dict[str, str] = {}
    keys: list[str] = []
    retired: list[str] = []  # not among `keys`
    error: str | None = None


#: Takes a question, and later calls the function with its answer. It does not block.
Desk = Callable[[Question, Callable[[Answer], None]], None]


def unattended(question: Question, reply: Callable[[Answer], None]) -> None:
    reply(Answer(error="No scheduler takes this step's questions."))
