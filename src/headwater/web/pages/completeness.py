"""The completeness grid of many jobs, the calendar of one, and the ribbon on an asset's page."""

from collections import defaultdict
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from headwater.model.commands import MAX_RANGE_SLOTS
from headwater.model.errors import NotFoundError, UsageError
from headwater.model.facts import KnownName
from headwater.model.keys import parse_key, parse_range, parse_span
from headwater.model.partitions import Partitions
from headwater.model.periods import Periods
from headwater.model.topology import Topology
from headwater.service import Service
from headwater.service.declared import Subject, scheme_words
from headwater.service.paging import by_offset
from headwater.web.pages import cells
from headwater.web.pages.cells import Board, Cell, Row
from headwater.web.pages.ranges import RangeQuery, choice

PAGE_ROWS = 25
PAGE_CHIPS = 500
COLUMNS = 56
MAX_CROSSED_CELLS = 8000
_CALENDAR_PERIODS = {"hourly": 28 * 24, "daily": 366, "weekly": 520, "monthly": 240}


class Query(RangeQuery):
    name: str = ""
    q: str = ""
    until: str | None = None
    scheme: str | None = None  # the one group that `until` is for
    cursor: str | None = None
    backfill: int | None = None  # show the jobs and the range of this one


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


class Ribbon(NamedTuple):
    cells: list[Cell]
    keyed: bool
    retired: list[str]
    key: str  # the name part of the page's partition


def completeness(service: Service, query: Query) -> dict[str, Any]:
    grids, text = _Grids(service, query), query.q.strip().casefold()
    partitioned = _partitioned(service.topology)
    subjects = [subject for subject in partitioned if text in subject.name.casefold()]
    if grids.backfill:
        jobs = set(grids.backfill.jobs)
        subjects = [subject for subject in subjects if subject.name in jobs]
    page = by_offset(list(enumerate(subjects)), lambda pair: pair, query.cursor, PAGE_ROWS)
    by_scheme: dict[str, dict[int, Subject]] = defaultdict(dict)
    for place, subject in page.items:
        by_scheme[subject.partitions.scheme][place] = subject
    groups = [grids.group(scheme, members) for scheme, members in by_scheme.items()]
    counts = cells.counts(group.board for group in groups)
    shown = {"groups": groups, "page": page, "any": bool(partitioned), "counts": counts}
    return shown | {"choice": grids.choice, "backfill": grids.backfill}


def calendar(service: Service, query: Query) -> dict[str, Any]:
    subject = Subject.find(service.topology, query.name)
    if not subject.partitions:
        raise NotFoundError(f"{subject.name!r} has no partitions, so it has no calendar.", "name")
    grids = _Grids(service, query, subject.name)
    return grids.one(subject) | {
        "asset": service.assets.status(subject.name),
        "keyed": subject.partitions.keyed,
        "retired": service.partitions.retired(subject.name),
        "choice": grids.choice,
        "backfill": grids.backfill,
    }


def ribbon(service: Service, name: str, partition: str | None, newest: int) -> Ribbon:
    partitions = Subject.find(service.topology, name).partitions
    found = _cells(service, name, newest=newest)
    return Ribbon(
        [each._replace(chosen=each.key == partition) for each in found],
        partitions.keyed,
        service.partitions.retired(name),
        partitions.split(partition)[1] if partition else "",
    )


def _cells(
    service: Service, name: str, *ends: str, newest: int | None = None, start: int = 0
) -> list[Cell]:
    """Return partitions as they are shown, so that a late one is not coloured as fresh."""
    found = service.partitions.grid(name, *ends, newest=newest).cells
    with service.read() as reading:
        flagged = reading.outlook.flagged(name)
    return [
        Cell(c.partition, flagged.get(c.partition, c.state), at, False, "", c.frozen, c.outdated)
        for at, c in enumerate(found, start)
    ]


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
    def __init__(self, service: Service, query: Query, name: str = "") -> None:
        self._service = service
        self._query = query
        self._known: dict[str, list[str]] = defaultdict(list)
        with service.read() as reading:
            self._now = reading.now
            for fact in reading.facts(KnownName):
                self._known[fact.owner].append(fact.name)
        self.choice = choice(service, query, name)
        self.backfill = None if query.backfill is None else service.requests.show(query.backfill)

    def group(self, scheme: str, members: dict[int, Subject]) -> Group:
        """`members` are by their place in the whole list, of which this may be one page."""
        subjects = list(members.values())
        title = scheme_words(subjects[0].partitions) or ""
        periods = [each.partitions.periods for each in subjects if each.partitions.periods]
        if not periods:
            rows = [self._newest(each, place) for place, each in members.items()]
            return Group(scheme, title, Board("lists", rows), Window())
        series = sum(len(self._names(each)) for each in subjects) or 1
        width = min(COLUMNS, max(MAX_CROSSED_CELLS // series, 1))
        window = self._window(periods, width, scheme=scheme)
        rows = [
            Row(each.name, self._worst(each, window.numbers), each.name, place)
            for place, each in members.items()
        ]
        board = Board("series", rows, cells.heads(periods[0], window.numbers))
        return Group(scheme, title, board, window)

    def one(self, subject: Subject) -> dict[str, Any]:
        partitions, chosen = subject.partitions, self._chosen(subject)
        periods, names = partitions.periods, self._names(subject)
        if self.backfill and partitions.keyed:
            named = self._range(subject, self.backfill.first, self.backfill.last)
            inside = {partitions.split(key)[1] for key in named}
            names = [name for name in names if name in inside]
        size = PAGE_ROWS if periods else PAGE_CHIPS
        page = by_offset(names, lambda name: name, self._query.cursor, size)
        start = int(self._query.cursor or 0)
        window, board = Window(), Board("chips", [])
        if periods is None and page.items:
            found = _cells(self._service, subject.name, page.items[0], page.items[-1], start=start)
            board = Board("chips", [Row("", _chips(found, chosen))])
        elif periods and partitions.keyed:
            window = self._window([periods], COLUMNS)
            states = self._states(subject, window.numbers, page.items)
            rows = [
                Row(name, _strip(periods, window.numbers, name, states, chosen), place=place)
                for place, name in enumerate(page.items, start)
            ]
            board = Board("series", rows, cells.heads(periods, window.numbers))
        elif periods:
            window = self._window([periods], _CALENDAR_PERIODS[periods.kind], whole=True)
            states = self._states(subject, window.numbers, [""])
            strip = _strip(periods, window.numbers, "", states, chosen)
            board = cells.calendar(periods, [each for each in strip if each])
        return {"board": board, "window": window, "page": page, "counts": cells.counts([board])}

    def _chosen(self, subject: Subject) -> set[str]:
        if subject.name in self.choice.names:
            return self._range(subject, self._query.first, self._query.last)
        if self.backfill and not self.choice.names:
            return self._range(subject, self.backfill.first, self.backfill.last)
        return set()

    def _range(self, subject: Subject, first: str | None, last: str | None) -> set[str]:
        ends, known = (first, last), self._names(subject)
        try:
            keys = parse_range(subject.partitions, *ends, self._now, known, limit=MAX_RANGE_SLOTS)
        except UsageError:
            return set()  # the preview says what is wrong with it
        return set(keys)

    def _names(self, subject: Subject) -> Sequence[str]:
        partitions = subject.partitions
        known = self._known[subject.name] or self._known[(subject.job or subject).name]
        retired = set(self._service.partitions.retired(subject.name) if partitions.keyed else ())
        return [name for name in partitions.current_names(known) if name not in retired]

    def _window(
        self, schemes: list[Periods], width: int, *, whole: bool = False, scheme: str | None = None
    ) -> Window:
        due = [number for each in schemes if (number := each.newest_due(self._now)) is not None]
        if not due:
            return Window()
        periods, newest = min(schemes, key=lambda each: each.first), max(due)
        asked = self._last_asked(periods, scheme)
        last = newest if asked is None else min(asked, newest)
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

    def _last_asked(self, periods: Periods, scheme: str | None) -> int | None:
        """Return the period at which the view is to end, unless that is the newest."""
        if (until := self._query.until) and self._query.scheme in (None, scheme):
            every = Periods(periods.kind, periods.start, tz=periods.tz, first_day=periods.first_day)
            return every.number(parse_key(Partitions(every), until))
        if self.backfill and self.backfill.last:
            # Its end may be coarser or finer than these periods, or be a key alone.
            with suppress(UsageError, ValueError):
                _, end = parse_span(periods, self.backfill.last.partition("|")[0].strip())
                return max(periods.number_at(end - 1), periods.first)
        return None

    def _states(self, subject: Subject, numbers: range, names: Sequence[str]) -> dict[str, Cell]:
        periods = subject.partitions.periods
        assert periods is not None
        newest = periods.newest_due(self._now)
        if newest is None or not numbers or not names:
            return {}
        if not (inside := list(periods.between(numbers[0], min(numbers[-1], newest)))):
            return {}
        first = Partitions.join(periods.key(inside[0]), names[0])
        last = Partitions.join(periods.key(inside[-1]), names[-1])
        return {each.key: each for each in _cells(self._service, subject.name, first, last)}

    def _worst(self, subject: Subject, numbers: range) -> list[Cell | None]:
        """Return a cell for each period. With keys too, it shows the worst of them."""
        partitions = subject.partitions
        assert partitions.periods is not None
        found = defaultdict(list)
        for key, each in self._states(subject, numbers, self._names(subject)).items():
            found[partitions.split(key)[0]].append(each)
        states = {key: cells.worst(key, seen) for key, seen in found.items()}
        chosen = {partitions.split(key)[0] for key in self._chosen(subject)}
        return _strip(partitions.periods, numbers, "", states, chosen)

    def _newest(self, subject: Subject, place: int) -> Row:
        found = _cells(self._service, subject.name, newest=COLUMNS)
        chips, more = _chips(found, self._chosen(subject)), len(self._names(subject)) - len(found)
        return Row(subject.name, chips, subject.name, place, more)


def _chips(found: list[Cell], chosen: Container[str]) -> list[Cell]:
    return [each._replace(chosen=each.key in chosen, text=each.key) for each in found]


def _strip(
    periods: Periods, numbers: range, name: str, states: dict[str, Cell], chosen: Container[str]
) -> list[Cell | None]:
    keys = ((number, Partitions.join(periods.key(number), name)) for number in numbers)
    return [
        states[key]._replace(at=at, chosen=key in chosen) if key in states else None
        for at, key in keys
    ]
