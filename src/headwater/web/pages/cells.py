"""Partitions arranged for the eye: as strips through time, as months, or as named chips."""

from calendar import month_abbr, month_name
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from itertools import groupby
from typing import NamedTuple

from headwater.model.periods import Periods

_WORST_FIRST = (
    "failed", "retrying", "overdue", "late", "running", "queued", "missing", "stale", "fresh",
    "empty",
)  # fmt: skip


class Cell(NamedTuple):
    key: str
    state: str
    at: int  # its place in time, which the cells of one column share
    chosen: bool
    text: str = ""
    frozen: bool = False
    outdated: bool = False
    repeats: bool = False  # it shares the column of the cell before it


class Row(NamedTuple):
    label: str
    cells: Sequence[Cell | None]  # None is a place with no partition
    name: str = ""  # of the asset or job, where each row is one
    place: int = 0  # among all rows, those of other pages too
    more: int = 0  # how many cells are left out

    @property
    def columns(self) -> list[list[Cell]]:
        """Its cells, with those together that stand under one heading."""
        columns: list[list[Cell]] = []
        for each in self.cells:
            if each and each.repeats:
                columns[-1].append(each)
            else:
                columns.append([each] if each else [])
        return columns


class Board(NamedTuple):
    # In "series" a range may span rows, in "lists" each row stands alone, and in "strips",
    # "months" and "chips" the rows are one run of time or of keys.
    kind: str
    rows: list[Row]
    heads: Sequence[str] = ()  # one for each column


def worst(key: str, cells: list[Cell]) -> Cell:
    """Return one cell for all the keys of a period."""
    state = min((each.state for each in cells), key=_WORST_FIRST.index)
    frozen, outdated = all(c.frozen for c in cells), any(c.outdated for c in cells)
    return Cell(key, state, 0, False, "", frozen, outdated)


def counts(boards: Iterable[Board]) -> Counter[str]:
    """Count the cells in view by their state, and by whether they are frozen or outdated."""
    shown = [each for board in boards for row in board.rows for each in row.cells if each]
    found = Counter(str(each.state) for each in shown)
    found.update("outdated" if c.outdated else "frozen" for c in shown if c.frozen or c.outdated)
    return found


def heads(periods: Periods, numbers: Sequence[int]) -> list[str]:
    """Label the columns where a larger unit begins, leaving each label room."""
    labels = [""] * len(numbers)
    room_from = 0
    for place, number in enumerate(numbers):
        text = _landmark(periods, number)
        if text and room_from <= place < max(len(numbers) - 2, 1):
            labels[place], room_from = text, place + 4
    if numbers and not any(labels):
        labels[0] = periods.key(numbers[0])[:16]
    return labels


def calendar(periods: Periods, cells: list[Cell]) -> Board:
    """Arrange the cells of one job that has periods and no keys."""
    if periods.kind == "daily":
        return Board("months", [_month(group) for _, group in _by_prefix(cells, 7)], "MTWTFSS")
    if periods.kind == "hourly":
        # A day on which the clocks go back has one hour twice. The two share its column.
        rows = _rows(cells, 10, lambda key: int(key[11:13]))
        return Board("strips", rows, [f"{h:02}" if h % 3 == 0 else "" for h in range(24)])
    if periods.kind == "monthly":
        return Board("strips", _rows(cells, 4, lambda key: int(key[5:7]) - 1), month_abbr[1:])
    rows = _rows(cells, 4, lambda key: (date.fromisoformat(key).timetuple().tm_yday - 1) // 7)
    starts = {(date(2001, m, 1).timetuple().tm_yday + 2) // 7: month_abbr[m] for m in range(1, 13)}
    return Board("strips", rows, [starts.get(week, "") for week in range(53)])


def _landmark(periods: Periods, number: int) -> str:
    key = periods.key(number)
    if periods.kind == "monthly":
        return {"01": key[:4], "07": "Jul"}.get(key[5:], "")
    day = date.fromisoformat(key[:10])
    text = f"{month_abbr[day.month]} {day.day}"
    if periods.kind == "hourly":
        return {"00": text, "06": "06:00", "12": "12:00", "18": "18:00"}.get(key[11:13], "")
    if periods.kind == "weekly":
        return text if day.day <= 7 else ""
    return text if day.weekday() == 0 else ""


def _by_prefix(cells: list[Cell], length: int) -> Iterable[tuple[str, list[Cell]]]:
    return ((prefix, list(group)) for prefix, group in groupby(cells, lambda c: c.key[:length]))


def _rows(cells: list[Cell], length: int, column: Callable[[str], int]) -> list[Row]:
    rows = []
    for prefix, group in _by_prefix(cells, length):
        columns: dict[int, list[Cell]] = {}
        for each in group:
            sharing = columns.setdefault(column(each.key), [])
            sharing.append(each._replace(repeats=True) if sharing else each)
        placed: list[Cell | None] = []
        for at in range(max(columns) + 1):
            placed += columns.get(at) or [None]
        rows.append(Row(prefix, placed))
    return rows


def _month(cells: list[Cell]) -> Row:
    first = date.fromisoformat(cells[0].key).replace(day=1)
    days = {int(each.key[8:]): each for each in cells}
    placed = [
        days[day]._replace(text=str(day)) if day in days else None
        for day in range(1 - first.weekday(), max(days) + 1)
    ]
    return Row(f"{month_name[first.month]} {first.year}", placed)
