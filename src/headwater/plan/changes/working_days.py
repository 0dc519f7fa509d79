"""What becomes of a calendar: its holidays are edited, or they run out."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from headwater.model.calendars import Calendar
from headwater.model.expiry import Expiry, expiries
from headwater.model.facts import CALENDAR_TOPIC, Notice
from headwater.model.graph import Graph
from headwater.model.mapping import Mapping
from headwater.model.partitions import Partitions
from headwater.model.reasons import Reason, Why
from headwater.model.times import NEVER
from headwater.model.topology import Arrow, JobNode, Topology
from headwater.plan.changes.waking import Change, Waking
from headwater.plan.memory.state import State
from headwater.plan.memory.timers import Timers
from headwater.plan.rules.relations import Relations


class Expiries:
    """Keeps a notice up for each calendar that is about to run out, or has."""

    def __init__(self, state: State, graph: Graph, timers: Timers) -> None:
        self._state = state
        self._timers = timers
        self._users = expiries(graph)
        near = {_topic(each) for each in self._users if state.now >= each.warns}
        for topic, notice in list(state.notices.items()):
            if topic.startswith(CALENDAR_TOPIC) and topic not in near:
                state.drop(notice)
        self.announce()

    def announce(self) -> None:
        for expiry in self._users:
            self._announce(expiry)

    def reasons(self, name: str) -> list[Reason]:
        now = self._state.now
        return [
            Reason(Why.CALENDAR_ENDS, name, detail=expiry.message([name], now))
            for expiry, users in self._users.items()
            if name in users and now >= expiry.warns
        ]

    def _announce(self, expiry: Expiry) -> None:
        state, topic = self._state, _topic(expiry)
        message = expiry.message(list(self._users[expiry]), state.now)
        shown = state.notices.get(topic)
        if state.now >= expiry.warns and not (shown and shown.message == message):
            state.save(Notice(topic, message, state.now))
        turn = next(time for time in (expiry.warns, expiry.ends, NEVER) if time > state.now)
        self._timers.set(topic, turn, partial(self._announce, expiry))


def _topic(expiry: Expiry) -> str:
    return f"{CALENDAR_TOPIC}{expiry.last_date}:{expiry.tz}"


def _with_retired(partitions: Partitions) -> Partitions:
    """A retired key may come back, so its slots are judged too."""
    return replace(partitions, retired=())


class HolidayEdits:
    """Finds the slots that were built from other days than they read under an edited calendar.

    Make it before the jobs are loaded, while each `Progress` still has the earlier calendar.
    """

    def __init__(self, topology: Topology, relations: Relations) -> None:
        self._relations = relations
        self._state = state = relations.state
        self._topology = topology
        self._earlier: dict[JobNode, Partitions] = {}
        for node in topology.order:
            periods = state.progress[node.name, node.scheme].partitions.periods
            if periods and (earlier := self._under(node.partitions, periods.calendar)):
                self._earlier[node] = earlier

    def apply(self, waking: Waking) -> None:
        state = self._state
        for node in self._topology.order:
            progress = state.progress[node.name, node.scheme]
            calendars: dict[str, Calendar] = {}
            for arrow in node.inputs:
                asset = arrow.asset
                if not ((periods := asset.partitions.periods) or node in self._earlier):
                    continue
                if asset.owner is not None:
                    theirs = self._earlier.get(asset.owner)
                else:
                    theirs = self._under(asset.partitions, progress.calendars.get(asset.name))
                    if periods and periods.calendar:
                        calendars[asset.name] = periods.calendar
                if keys := list(self._misread(arrow, self._earlier.get(node), theirs)):
                    reason = Reason(Why.NEW_DAYS, asset.name)
                    change = Change(state.now, state.new_root())
                    for key in keys:
                        waking.outdate((node, key), reason, change)
            if calendars != progress.calendars:
                progress.calendars = calendars
                state.save(progress)

    def _under(self, partitions: Partitions, earlier: Calendar | None) -> Partitions | None:
        """These partitions under their earlier calendar, if that differs in a day up to now."""
        periods = partitions.periods
        if not (earlier and periods and periods.calendar) or periods.calendar == earlier:
            return None
        before = replace(partitions, periods=replace(periods, calendar=earlier))
        return before if self._changed_days(before, partitions) else None

    def _misread(
        self, arrow: Arrow, mine: Partitions | None, theirs: Partitions | None
    ) -> Iterator[str]:
        if not (mine or theirs):
            return
        state, node, window = self._state, arrow.reader, arrow.mapping.window
        reader, asset = arrow.mapping.reader, arrow.mapping.asset
        now = Mapping(_with_retired(reader), _with_retired(asset), window)
        before = Mapping(_with_retired(mine or reader), _with_retired(theirs or asset), window)
        names = state.names(arrow.asset.name)
        # For a slot that takes whichever partitions are complete: those that came or went.
        days = self._changed_days(before.asset, now.asset) if now.open else []
        moved = [
            k for k in now.asset.keys(days, names) if arrow.complete or state.head(arrow.asset, k)
        ]
        for key, slot in list(state.slots(node.name, node.scheme).items()):
            if not (slot.complete or state.live(node, key)) or not now.reader.has(key):
                continue
            if not before.reader.has(key):
                # While its day was a holiday it heard of no update, nor of edits to its window.
                wrong = bool(now.window) or self._relations.has_news(arrow, key, slot.position)
            elif (parents := now.parents(key, names)) is None:
                wrong = any(now.covers(key, parent) for parent in moved)
            else:
                wrong = parents != before.parents(key, names)
            if wrong:
                yield key

    def _changed_days(self, one: Partitions, other: Partitions) -> list[int]:
        """The days up to now that only one of them has."""
        if not (one.periods and other.periods) or one == other:
            return []
        days = range(one.periods.first, one.periods.number_at(self._state.now) + 1)
        return [day for day in days if one.periods.has(day) != other.periods.has(day)]
