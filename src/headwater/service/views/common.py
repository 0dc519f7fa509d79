"""Parts that the other views share."""

import math
from datetime import datetime
from typing import Generic, TypeVar, overload

from msgspec import Struct

from headwater.model.reasons import Reason
from headwater.model.times import to_datetime

T = TypeVar("T")


@overload
def moment(time: float) -> datetime: ...


@overload
def moment(time: None) -> None: ...


def moment(time: float | None) -> datetime | None:
    return None if time is None or math.isinf(time) else to_datetime(time)


class Page(Struct, Generic[T], frozen=True):
    """Part of a list. Pass `next` as the cursor to get the part after it."""

    items: list[T]
    next: str | None = None
    total: int | None = None  # of the whole list, where that is cheap to know


class ReasonView(Struct, frozen=True):
    """Why something ran, waits or is in its state, as data and as a sentence."""

    kind: str
    text: str
    name: str | None
    partition: str | None
    time: datetime | None
    id: int | None
    detail: str | None

    @classmethod
    def of(cls, reason: Reason) -> "ReasonView":
        return cls(
            reason.kind.value,
            str(reason),
            reason.name or None,
            reason.partition or None,
            moment(reason.time),
            reason.id or None,
            reason.detail or None,
        )


class Place(Struct, frozen=True):
    """An asset or job, or one of its partitions."""

    name: str
    partition: str | None
