"""What the ledger keeps of each project beside its graph."""

from msgspec import Struct

from headwater.model.graph import Origin

SINGLE = ""  # the name of a project that is served by itself
SHOWN_SINGLE = "default"  # and what people call it
ERROR_TOPIC = "definitions"  # of the notice that a load failed. In a workspace ":NAME" follows
MAX_EARLIER = 200


class Served(Struct, frozen=True):
    """Where `serve` last loaded a project. In a workspace the origin is the workspace's."""

    host: str
    origin: Origin


class Deployment(Struct, frozen=True, omit_defaults=True):
    # The last good load.
    origin: Origin | None = None  # with its links resolved
    python: str | None = None
    version: str = ""
    loaded: float | None = None
    reloads: int = 0  # how many have succeeded, by which a standby notices the next
    earlier: tuple[str, ...] = ()  # the versions that it has replaced, oldest first
    served: Served | None = None  # it outlasts the loads of other commands
    # What has been tried since.
    tried: Origin | None = None
    loading: bool = False
    error: str | None = None
    down: bool = False  # the scheduler has the graph, and not the code to run it


class Following(Struct, frozen=True):
    """What a standby says of itself, so that a reload can wait for it."""

    host: str
    pid: int
    reloads: dict[str, int]  # by project, the last that it has followed, with success or without
    lacking: tuple[str, ...]  # the projects whose deployed code it does not have
    time: float = 0.0  # by the database's clock


def error_topic(project: str) -> str:
    return f"{ERROR_TOPIC}:{project}" if project else ERROR_TOPIC


def is_error_topic(topic: str) -> bool:
    return topic.partition(":")[0] == ERROR_TOPIC
