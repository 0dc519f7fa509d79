"""Copies of the ledger's rows that share nothing which the planner changes in place."""

from copy import copy
from typing import TypeVar

from headwater.model.facts import Progress
from headwater.model.records import Run
from headwater.model.storage import Snapshot

Key = TypeVar("Key")
Row = TypeVar("Row")


def copied(row: Row) -> Row:
    twin = copy(row)
    if isinstance(twin, Progress):
        twin.built, twin.duration = dict(twin.built), copy(twin.duration)
        twin.steps = dict(twin.steps)
    elif isinstance(twin, Run):
        twin.steps = {name: copy(step) for name, step in twin.steps.items()}
    return twin


def copied_snapshot(snapshot: Snapshot) -> Snapshot:
    return Snapshot(
        facts=list(map(copied, snapshot.facts)),
        slots=list(map(copy, snapshot.slots)),
        heads=snapshot.heads,  # updates are frozen
        runs=list(map(copied, snapshot.runs)),
        attempts=list(map(copy, snapshot.attempts)),
        requests=list(map(copy, snapshot.requests)),
    )


class Copier:
    """Copies each row once, so that a row held in several indexes is one row in their copies."""

    def __init__(self) -> None:
        self._twins: dict[int, object] = {}

    def row(self, row: Row) -> Row:
        if (twin := self._twins.get(id(row))) is None:
            twin = self._twins[id(row)] = copied(row)
        return twin  # type: ignore[return-value]

    def index(self, rows: dict[Key, Row]) -> dict[Key, Row]:
        return {key: self.row(row) for key, row in rows.items()}
