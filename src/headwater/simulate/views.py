"""What a `Simulation` shows to a test."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from headwater.model import records
from headwater.model.partitions import PER_UPDATE_SCHEME
from headwater.model.reasons import Reason
from headwater.model.status import Explanation, SlotState
from headwater.model.times import to_datetime


@dataclass(frozen=True)
class Run:
    id: int
    job: str
    partition: str | None
    state: records.RunState  # equal to its string
    run_after: datetime
    started: datetime | None
    ended: datetime | None
    attempts: int
    cause: str
    reason: Reason  # the cause as data
    params: dict[str, Any]
    error: str | None
    unpublished: bool = False
    batch: int | None = None  # the call that it shared with other runs

    @classmethod
    def of(cls, run: records.Run) -> "Run":
        return cls(
            run.id,
            run.job,
            run.key or None if run.scheme != PER_UPDATE_SCHEME else None,
            run.state,
            to_datetime(run.run_after),
            _moment(run.started),
            _moment(run.ended),
            run.attempts,
            str(run.cause),
            run.cause,
            run.params or {},
            run.error or None,
            unpublished=run.unpublished,
            batch=run.batch or None,
        )


@dataclass(frozen=True)
class Status:
    name: str
    partition: str | None
    state: SlotState  # equal to its string
    late: bool
    lag: timedelta
    why: str
    reasons: tuple[Reason, ...]  # `why` as data
    next_run: datetime | None
    frozen: bool = False
    outdated: bool = False  # it, or a partition of it, is frozen and an input has changed

    @classmethod
    def of(cls, explanation: Explanation) -> "Status":
        status = explanation.status
        return cls(
            status.name,
            status.partition,
            status.state,
            status.late,
            timedelta(seconds=status.lag_seconds),
            _sentences(explanation),
            (*explanation.reasons, *explanation.trail),
            _moment(explanation.next_run),
            frozen=status.frozen,
            outdated=status.outdated,
        )


def _sentences(explanation: Explanation) -> str:
    upstream = ("Upstream:", *explanation.trail) if explanation.trail else ()
    return " ".join(map(str, (*explanation.reasons, *upstream)))


def _moment(time: float | None) -> datetime | None:
    return None if time is None else to_datetime(time)
