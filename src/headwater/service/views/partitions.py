"""Views of one asset's partitions."""

from typing import Literal

from msgspec import Struct

from headwater.model.status import SlotState


class Cell(Struct, frozen=True, gc=False):
    """One partition of the completeness grid."""

    partition: str
    state: SlotState
    frozen: bool = False
    outdated: bool = False  # it is frozen and an input has changed


class Gap(Struct, frozen=True):
    """Neighbouring partitions that are in one incomplete state."""

    first: str
    last: str
    state: SlotState
    count: int


class GridView(Struct, frozen=True):
    """The partitions of one asset or job, oldest first."""

    name: str
    period: Literal["hourly", "daily", "weekly", "monthly"] | None
    keyed: bool
    cells: list[Cell]
    counts: dict[str, int]
    gaps: list[Gap]
    retired: list[str] = []  # the keys that are left out


class CarryView(Struct, frozen=True):
    """What carrying completeness over from a job's earlier scheme would mark."""

    job: str
    old_scheme: str
    new_scheme: str
    complete_before: int
    count: int
    first: str | None
    last: str | None


class Switched(Struct, frozen=True):
    """How many partitions were frozen or thawed, or how many keys retired or reinstated."""

    count: int


class Marked(Struct, frozen=True):
    """How many partitions became complete."""

    count: int
