"""When a job with `schedule=a & (b | c)` runs, as a tree."""

from collections.abc import Iterator

from msgspec import Struct

from headwater.model.cron import Cron
from headwater.model.times import format_duration


class Updated(Struct, frozen=True, tag="updated"):
    """Holds while the asset has an update that the slot has not consumed."""

    asset: str

    def __str__(self) -> str:
        return self.asset


class AllOf(Struct, frozen=True, tag="all"):
    parts: tuple["Condition", ...]
    within_seconds: float | None = None

    def __str__(self) -> str:
        text = f"({' & '.join(map(str, self.parts))})"
        if self.within_seconds is None:
            return text
        return f"{text} within {format_duration(self.within_seconds)}"


class AnyOf(Struct, frozen=True, tag="any"):
    parts: tuple["Condition", ...]

    def __str__(self) -> str:
        return f"({' | '.join(map(str, self.parts))})"


Condition = Updated | AllOf | AnyOf | Cron


def leaves(condition: Condition) -> Iterator[Updated | Cron]:
    if isinstance(condition, AllOf | AnyOf):
        for part in condition.parts:
            yield from leaves(part)
    else:
        yield condition


class Debounce(Struct, frozen=True):
    quiet_seconds: float = 0.0
    min_interval_seconds: float = 0.0
    max_wait_seconds: float | None = None
