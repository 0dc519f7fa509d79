"""What a step may ask of the scheduler while it runs. Only the runtimes' steps do."""

from collections.abc import Callable

from msgspec import Struct

from headwater.model.commands import RecordUpdates
from headwater.model.records import Run, Update

PAGE_ROWS = 100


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


Question = RunsOf | UpdatesOf | IsPaused | CursorOf | RecordUpdates


class Answer(Struct, frozen=True, omit_defaults=True):
    runs: list[Run] = []
    updates: list[Update] = []
    paused: bool = False
    entries: dict[str, str] = {}
    error: str | None = None


#: Takes a question, and later calls the function with its answer. It does not block.
Desk = Callable[[Question, Callable[[Answer], None]], None]


def unattended(question: Question, reply: Callable[[Answer], None]) -> None:
    reply(Answer(error="No scheduler takes this step's questions."))
