"""How the workers and the other limits are taken up over a forecast, and what that makes late."""

from msgspec import Struct

from headwater.model.reasons import Reason
from headwater.model.status import Forecast


class Stint(Struct, frozen=True, gc=False):
    """One attempt, or one call of a batch, from taking a worker to giving it back."""

    job: str  # of a batch, that of its first member
    key: str
    step: str
    runs: int
    start: float
    end: float  # at the latest, the end of the forecast
    limits: tuple[str, ...]


class LimitUse(Struct, frozen=True):
    id: str  # "workers", or a kind and a name, as in "pool:warehouse"
    kind: str
    name: str
    size: float
    busy_seconds: float  # summed over its slots
    pressed_seconds: float  # for which it is full while other work waits for it
    # For each of equal slices of the forecast:
    mean: list[float]
    peak: list[float]
    pressed: list[bool]


class Lateness(Struct, frozen=True):
    job: str
    spans: list[tuple[float, float]]  # in which it, or any partition of it, is late
    limits: tuple[str, ...]  # that are to blame
    reasons: tuple[Reason, ...]


class Occupancy(Struct, frozen=True):
    forecast: Forecast
    limits: list[LimitUse]  # the workers first
    stints: list[Stint]  # by start
    late: list[Lateness]  # soonest first
