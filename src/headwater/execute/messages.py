"""What the scheduler's side and the processes that hold user code say to each other."""

from msgspec import Struct

from headwater.model.graph import Graph
from headwater.model.questions import Answer, Question
from headwater.model.work import Result


class Setup(Struct):
    """The first line to a new process. With a store it is a worker, without one a loader."""

    store_url: str | None = None


class Loaded(Struct, frozen=True, tag=True):
    graph: Graph
    files: list[str]
    digest: str  # equal wherever the same code is loaded
    forks: bool  # whether workers can be forked from the loader


class Refused(Struct, tag=True):
    """The definitions did not load."""

    message: str
    location: str = ""
    files: list[str] = []  # those read so far, in which the fix may come


class Ready(Struct, tag=True):
    digest: str
    secrets: list[str]  # the definitions may have added to the environment


class Asked(Struct, tag=True):
    number: int
    question: Question


class Answered(Struct):
    number: int
    answer: Answer


class Partial(Struct, tag=True):
    """Members of a batch were reported, or one has started."""

    results: list[Result]
    retimed: bool = False  # the call's timeout is replaced by what follows
    seconds_left: float | None = None
    timed: int | None = None  # the one member that fails when that time is up


class Finished(Struct, tag=True):
    result: Result
    last: bool = False  # the worker now exits, and the result counts once it has
