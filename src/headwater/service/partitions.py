"""The completeness grid, and the commands that complete partitions without running them."""

from collections import Counter, defaultdict
from itertools import groupby

from headwater.model.commands import Carry, Mark, SetFrozen, SetRetired
from headwater.model.errors import UsageError
from headwater.model.partitions import Partitions
from headwater.model.status import SlotState
from headwater.service.declared import Subject
from headwater.service.paging import DEFAULT_LIMIT, by_offset
from headwater.service.present import Present
from headwater.service.sending import Send
from headwater.service.views.common import Page
from headwater.service.views.partitions import CarryView, Cell, Gap, GridView, Marked, Switched

_GAP_STATES = (SlotState.MISSING, SlotState.STALE, SlotState.FAILED)


class PartitionGrid:
    def __init__(self, present: Present, send: Send) -> None:
        self._present = present
        self._send = send

    def grid(
        self,
        name: str,
        first: str | None = None,
        last: str | None = None,
        *,
        newest: int | None = None,
    ) -> GridView:
        """Return an inclusive range, or its `newest` partitions, with counts and gaps."""
        subject, cells = self._cells(name, first, last, newest)
        periods = subject.partitions.periods
        counts = Counter(cell.state for cell in cells)
        return GridView(
            name=subject.name,
            period=periods.kind if periods else None,
            keyed=subject.partitions.keyed,
            cells=cells,
            retired=self.retired(subject.name),
            counts={state.value: counts[state] for state in SlotState if counts[state]},
            gaps=_gaps(subject.partitions, cells),
        )

    def cells(
        self,
        name: str,
        first: str | None = None,
        last: str | None = None,
        *,
        cursor: str | None = None,
        limit: int | None = DEFAULT_LIMIT,
    ) -> Page[Cell]:
        _, cells = self._cells(name, first, last, None)
        return by_offset(cells, lambda cell: cell, cursor, limit)

    def mark(self, name: str, first: str | None = None, last: str | None = None) -> Marked:
        """Adopt data that exists."""
        subject = Subject.find(self._present.topology, name)
        return Marked(self._send(Mark(subject.name, first, last)).count)

    def set_frozen(
        self, name: str, frozen: bool, first: str | None = None, last: str | None = None
    ) -> Switched:
        """Freeze or thaw an inclusive range."""
        job = self._present.topology.job(name).name
        return Switched(self._send(SetFrozen(job, frozen, first, last)).count)

    def set_retired(self, name: str, key: str, retired: bool) -> Switched:
        """Retire a key, or reinstate it."""
        subject = Subject.find(self._present.topology, name)
        return Switched(self._send(SetRetired(subject.name, key, retired)).count)

    def retired(self, name: str) -> list[str]:
        with self._present.read() as reading:
            return list(reading.outlook.retired(name))

    def preview_carry(self, name: str) -> CarryView:
        with self._present.read() as reading:
            job = reading.topology.job(name).name
            preview = reading.outlook.preview_carry(job)
        keys = preview.keys
        return CarryView(
            job=job,
            old_scheme=preview.old_scheme or "unpartitioned",
            new_scheme=preview.new_scheme or "unpartitioned",
            complete_before=preview.complete_before,
            count=len(keys),
            first=(keys[0] or None) if keys else None,
            last=(keys[-1] or None) if keys else None,
        )

    def carry(self, name: str) -> Marked:
        """Mark what the complete partitions of a job's earlier scheme wholly cover."""
        return Marked(self._send(Carry(self._present.topology.job(name).name)).count)

    def _cells(
        self, name: str, first: str | None, last: str | None, newest: int | None
    ) -> tuple[Subject, list[Cell]]:
        if newest is not None and newest < 1:
            raise UsageError("Ask for at least one partition.", "newest")
        with self._present.read() as reading:
            subject = Subject.find(reading.topology, name)
            if not subject.partitions:
                raise UsageError(
                    f"{subject.name!r} has no partitions. `headwater why {subject.name}` "
                    "shows its state.",
                    "name",
                )
            states = reading.outlook.grid(subject.name, first, last, newest=newest)
            frozen = reading.outlook.frozen(subject.name, [key for key, _ in states])
        return subject, [Cell(key, s, key in frozen, frozen.get(key, False)) for key, s in states]


def _gaps(partitions: Partitions, cells: list[Cell]) -> list[Gap]:
    # Crossed partitions have a series through time for each key.
    series: dict[str, list[Cell]] = {"": cells}
    if partitions.periods and partitions.keyed:
        series = defaultdict(list)
        for cell in cells:
            series[partitions.split(cell.partition)[1]].append(cell)
    gaps = []
    for row in series.values():
        for state, group in groupby(row, key=lambda cell: cell.state):
            if state in _GAP_STATES:
                keys = [cell.partition for cell in group]
                gaps.append(Gap(keys[0], keys[-1], state, len(keys)))
    return gaps
