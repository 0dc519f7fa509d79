"""The completeness grid of many jobs, the calendar of one, and the preview of a backfill."""

from collections import defaultdict
from collections.abc import Container, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from headwater.model.commands import MAX_RANGE_SLOTS
from headwater.model.errors import NotFoundError, UsageError
from headwater.model.facts import KnownName
from headwater.model.keys import parse_key, parse_range
from headwater.model.partitions import Partitions
from headwater.model.periods import Periods
from headwater.model.status import SlotState
from headwater.model.topology import Topology
from headwater.service import Service
from headwater.service.declared import Subject, scheme_words
from headwater.service.paging import by_offset
from headwater.service.views.assets import WhyView
from headwater.service.views.partitions import Cell as PartitionCell
from headwater.web.pages import cells
from headwater.web.pages.cells import Board, Cell, Row, cell

PAGE_ROWS = 25
PAGE_CHIPS = 500
COLUMNS = 56
MAX_CROSSED_CELLS = 8000
_CALENDAR_PERIODS = {"hourly": 28 * 24, "daily": 366, "weekly": 520, "monthly": 240}
_WORST_FIRST = [
    SlotState(state)
    for state in ("failed", "running", "queued", "missing", "stale", "fresh", "empty")
]


class Query(Struct):
    name: str = ""
    q: str = ""
    scheme: str | None = None
    until: str | None = None
    cursor: str | None = None
    # The backfill to preview.
    selection: str = ""
    first: str | None = field(default=None, name="from")
    last: str | None = field(default=None, name="to")
    only: Literal["missing", "stale", "failed"] | None = None
    force: bool = False
    concurrency: int | None = None


class Window(NamedTuple):
    """The periods in view, and the keys at which the views before and after it end."""

    numbers: range = range(0)
    first: str = ""
    last: str = ""
    earlier: str | None = None
    later: str | None = None


class Group(NamedTuple):
    scheme: str
    title: str
    board: Board
    window: Window


def completeness(service: Service, query: Query) -> dict[str, Any]:
    text = query.q.strip().casefold()
    partitioned = _partitioned(service.topology)
    subjects = [
        subject
        for subject in partitioned
        if text in subject.name.casefold() and query.scheme in (None, subject.partitions.scheme)
    ]
    page = by_offset(subjects, lambda subject: subject, query.cursor, PAGE_ROWS)
    by_scheme = defaultdict(list)
    for subject in page.items:
        by_scheme[subject.partitions.scheme].append(subject)
    grids = _Grids(service, query, query.selection)
    groups = [grids.group(scheme, members) for scheme, members in by_scheme.items()]
    return {"groups": groups, "page": page, "any": bool(partitioned), **grids.backfill}


def calendar(service: Service, query: Query) -> dict[str, Any]:
    subject = Subject.find(service.topology, query.name)
    if not subject.partitions:
        raise NotFoundError(f"{subject.name!r} has no partitions, so it has no calendar.", "name")
    grids = _Grids(service, query, subject.name)
    return {"asset": service.assets.status(subject.name), **grids.one(subject), **grids.backfill}


@lru_cache(1)
def _partitioned(topology: Topology) -> list[Subject]:
    """Return what has partitions, upstream first within each scheme."""
    names = [name for name, asset in topology.assets.items() if not asset.writers]
    for node in topology.order:
        names += [node.name, *(asset.name for asset in node.outputs)]
    subjects = [Subject.find(topology, name) for name in dict.fromkeys(names)]
    return sorted(
        (subject for subject in subjects if subject.partitions),
        key=lambda subject: (subject.partitions.keyed, subject.partitions.scheme),
    )


class _Grids:
    def __init__(self, service: Service, query: Query, selection: str) -> None:
        self._service = service
        self._query = query
        self._known: dict[str, list[str]] = defaultdict(list)
        with service.read() as reading:
            self._now = reading.now
            for fact in reading.facts(KnownName):
                self._known[fact.owner].append(fact.name)
        self._selected: set[str] = set()
        self.backfill = self._backfill(selection)

    def group(self, scheme: str, subjects: list[Subject]) -> Group:
        title = scheme_words(subjects[0].partitions) or ""
        periods = [each.partitions.periods for each in subjects if each.partitions.periods]
        if not periods:
            rows = [Row(each.name, self._newest(each), each.name) for each in subjects]
            return Group(scheme, title, Board("lists", rows), Window())
        series = sum(len(self._names(each)) for each in subjects) or 1
        window = self._window(periods, min(COLUMNS, max(MAX_CROSSED_CELLS // series, 1)))
        rows = [Row(each.name, self._worst(each, window.numbers), each.name) for each in subjects]
        board = Board("series", rows, cells.heads(periods[0], window.numbers))
        return Group(scheme, title, board, window)

    def one(self, subject: Subject) -> dict[str, Any]:
        partitions, chosen = subject.partitions, self._chosen(subject)
        periods = partitions.periods
        size = PAGE_ROWS if periods else PAGE_CHIPS
        page = by_offset(self._names(subject), lambda name: name, self._query.cursor, size)
        window, board = Window(), Board("chips", [])
        if periods is None and page.items:
            found = self._service.partitions.grid(subject.name, page.items[0], page.items[-1]).cells
            chips = [cell(c, at, chosen, c.partition) for at, c in enumerate(found)]
            board = Board("chips", [Row("", chips)])
        elif periods and partitions.keyed:
            window = self._window([periods], COLUMNS)
            states = self._states(subject, window.numbers, page.items)
            rows = [
                Row(name, self._strip(periods, window.numbers, name, states, chosen))
                for name in page.items
            ]
            board = Board("series", rows, cells.heads(periods, window.numbers))
        elif periods:
            window = self._window([periods], _CALENDAR_PERIODS[periods.kind], whole=True)
            states = self._states(subject, window.numbers, [""])
            strip = self._strip(periods, window.numbers, "", states, chosen)
            board = cells.calendar(periods, [each for each in strip if each])
        return {"board": board, "window": window, "page": page}

    def _backfill(self, selection: str) -> dict[str, Any]:
        query, requests = self._query, self._service.requests
        context: dict[str, Any] = {
            "selection": selection,
            "preview": None,
            "problem": "",
            "slot": None,
        }
        if not selection or not (query.first or query.last or query.selection):
            return context
        try:
            self._selected = self._service.select([selection]).names
            if len(self._selected) == 1 and query.first and query.first == query.last:
                context["slot"] = self._slot(min(self._selected), query.first)
            command = requests.backfill(
                [selection],
                query.first,
                query.last,
                only=query.only,
                force=query.force,
                concurrency=query.concurrency,
            )
            return context | {"preview": requests.preview(replace(command, params_pending=True))}
        except UsageError as error:
            return context | {"problem": str(error)}

    def _slot(self, name: str, key: str) -> WhyView | None:
        """Explain a range that is one partition. A day of hours, say, is not."""
        try:
            return self._service.assets.why(name, key)
        except UsageError:
            return None

    def _chosen(self, subject: Subject) -> set[str]:
        if subject.name not in self._selected:
            return set()
        first, last, known = self._query.first, self._query.last, self._known[subject.name]
        try:
            return set(
                parse_range(
                    subject.partitions, first, last, self._now, known, limit=MAX_RANGE_SLOTS
                )
            )
        except UsageError:
            return set()  # the preview says what is wrong with it

    def _names(self, subject: Subject) -> Sequence[str]:
        partitions = subject.partitions
        known = self._known[subject.name] or self._known[(subject.job or subject).name]
        retired = set(self._service.partitions.retired(subject.name) if partitions.keyed else ())
        return [name for name in partitions.current_names(known) if name not in retired]

    def _window(self, schemes: list[Periods], width: int, *, whole: bool = False) -> Window:
        due = [number for each in schemes if (number := each.newest_due(self._now)) is not None]
        if not due:
            return Window()
        periods = min(schemes, key=lambda each: each.first)
        last = newest = max(due)
        if until := self._query.until:
            every = Periods(periods.kind, periods.start, tz=periods.tz, first_day=periods.first_day)
            last = min(every.number(parse_key(Partitions(every), until)), newest)
        first = max(last - width + 1, periods.first)
        if whole and first > periods.first:
            # A calendar begins with a whole day, month or year.
            unit = {"hourly": 10, "daily": 7}.get(periods.kind, 4)
            while periods.key(first)[:unit] == periods.key(first - 1)[:unit]:
                first += 1
        return Window(
            range(first, last + 1),
            periods.key(first),
            periods.key(last),
            periods.key(first - 1) if first > periods.first else None,
            periods.key(min(last + width - whole, newest)) if last < newest else None,
        )

    def _states(
        self, subject: Subject, numbers: range, names: Sequence[str]
    ) -> dict[str, PartitionCell]:
        periods = subject.partitions.periods
        assert periods is not None
        newest = periods.newest_due(self._now)
        if newest is None or not numbers or not names:
            return {}
        if not (inside := list(periods.between(numbers[0], min(numbers[-1], newest)))):
            return {}
        first = Partitions.join(periods.key(inside[0]), names[0])
        last = Partitions.join(periods.key(inside[-1]), names[-1])
        grid = self._service.partitions.grid(subject.name, first, last)
        return {each.partition: each for each in grid.cells}

    def _strip(
        self,
        periods: Periods,
        numbers: range,
        name: str,
        states: dict[str, PartitionCell],
        chosen: Container[str],
    ) -> list[Cell | None]:
        keys = ((number, Partitions.join(periods.key(number), name)) for number in numbers)
        return [cell(states[key], at, chosen) if key in states else None for at, key in keys]

    def _worst(self, subject: Subject, numbers: range) -> list[Cell | None]:
        """Return a cell for each period. With keys too, it shows the worst of them."""
        partitions = subject.partitions
        assert partitions.periods is not None
        found = defaultdict(list)
        for key, each in self._states(subject, numbers, self._names(subject)).items():
            found[partitions.split(key)[0]].append(each)
        states = {
            key: PartitionCell(
                key,
                min((each.state for each in seen), key=_WORST_FIRST.index),
                frozen=all(each.frozen for each in seen),
                outdated=any(each.outdated for each in seen),
            )
            for key, seen in found.items()
        }
        chosen = {partitions.split(key)[0] for key in self._chosen(subject)}
        return self._strip(partitions.periods, numbers, "", states, chosen)

    def _newest(self, subject: Subject) -> list[Cell | None]:
        found = self._service.partitions.grid(subject.name, newest=COLUMNS).cells
        chosen = self._chosen(subject)
        return [cell(c, at, chosen, c.partition) for at, c in enumerate(found)]
