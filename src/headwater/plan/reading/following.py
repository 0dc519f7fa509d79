"""An outlook that is brought up to date from what each commit changed.

It must always say what a new `Outlook` of the same rows would. An outlook applies the ticks and
periods that the ledger lacks to its own copy, so following has three steps: put back the rows that
it changed itself, take in those that the scheduler changed, and apply what is still missing.
Whatever would need a load, it declines to follow, and its holder makes a new one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, partial

from headwater.model.facts import (
    ORPHAN_TOPIC,
    Bookings,
    Counters,
    Fact,
    Incident,
    Notice,
    Observed,
    Pause,
    Renamed,
    Retired,
    Review,
    Tick,
    Unchecked,
    WatcherHealth,
    Workforce,
)
from headwater.model.periods import Periods
from headwater.model.storage import Archive, Snapshot, Touched
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.changes.clock import reads_ahead
from headwater.plan.memory.following import FollowingState
from headwater.plan.memory.rows import copied
from headwater.plan.memory.state import Ref
from headwater.plan.memory.timers import Timers
from headwater.plan.parts import Parts
from headwater.plan.reading.forecasts import Forecasts
from headwater.plan.reading.kept import KeptStatuses, reached_by
from headwater.plan.reading.outlook import EFFORT, Outlook
from headwater.plan.reading.statuses import Subject

# Only a load takes any other fact away.
_Passing = Review | Unchecked | Pause | Incident | WatcherHealth | Observed | Notice


class FollowingOutlook(Outlook):
    _state_kind = FollowingState
    _state: FollowingState

    def __init__(
        self,
        topology: Topology,
        snapshot: Snapshot,
        archive: Archive,
        now: float,
        *,
        workers: int = 1,
        effort: int = EFFORT,
    ) -> None:
        super().__init__(topology, snapshot, archive, now, workers=workers, effort=effort)
        # What a load or a rename has changed in its copy cannot be put back row by row.
        self._as_stored = self._parts.as_stored and self._state.archive is archive
        self._own = Touched()  # the rows that differ from the ledger's by its own doing
        self._own_facts: dict[str, Fact | None] = {}
        self._new_periods: set[str] = set()
        self._next: dict[str, tuple[float, Ref] | None] = {}  # kept for as long as a status is
        self._period_ends = Timers()
        sharing: defaultdict[Periods, list[str]] = defaultdict(list)
        subjects: list[Subject] = [*self._topology.order, *self._topology.assets.values()]
        for each in subjects:
            if periods := each.partitions.periods:
                sharing[periods].append(each.name)
        for periods, names in sharing.items():
            self._await_period(periods, names)

    @cached_property
    def kept(self) -> KeptStatuses:
        return KeptStatuses(self._state, self._statuses)

    @property
    def next_time(self) -> float:
        """From when `advance` is not enough, and it has to `follow`, if only the clock."""
        return min(self._parts.clockwork.next_time, self._period_ends.next_time)

    def own_rows(self) -> Touched | None:
        """The rows that `follow` needs beside the ledger's changes. None if it cannot follow."""
        if not self._as_stored:
            return None
        self._note_own()
        return self._own

    def follow(
        self, touched: Touched, rows: Snapshot, before: Callable[[str], Fact | None], now: float
    ) -> bool:
        """Take in the rows that are left of those touched. After a False it is of no more use.

        `before` gives a fact as the ledger had it until now.
        """
        state, topology = self._state, self._topology
        if (facts := self._take_facts(touched, rows, before)) is None:
            return False
        names = state.take_in(topology, touched, rows)
        state.take_changes()  # the ledger has these
        state.trim()
        state.now, self._own, self._own_facts = now, Touched(), {}
        self._period_ends.fire(now)
        names.update(self._new_periods, self._names_of(facts))
        self._new_periods.clear()
        nodes = [n for n in map(topology.jobs.get, names) if n and n.checks is None]
        assets = list(filter(None, map(topology.assets.get, names)))
        if reads_ahead(state, nodes, assets):
            return False
        self._doubt(names)
        self._wire(Parts(topology, state, deciding=False, earlier=self._parts))
        self._parts.look_again(nodes, assets, [fact for fact in facts if isinstance(fact, Tick)])
        self.advance(now)
        if changed := self._note_own():
            self._doubt(changed)
        return True

    def _take_facts(
        self, touched: Touched, rows: Snapshot, before: Callable[[str], Fact | None]
    ) -> list[Fact] | None:
        """Return the facts that have come, changed or gone."""
        state, stored = self._state, {fact.identity: fact for fact in rows.facts}
        changed: list[Fact] = []
        for identity in touched.facts:
            new = stored.get(identity)
            old = self._own_facts[identity] if identity in self._own_facts else before(identity)
            if isinstance(new, Retired | Renamed) or (isinstance(new, Tick) and old is None):
                return None
            if isinstance(old, _Passing) and new is None:
                state.drop(old)
            elif new is not None:
                state.save(copied(new))
            elif old is not None:
                return None
            changed += filter(None, [new or old])
        return changed

    def _note_own(self) -> set[str]:
        """Take note of what it has changed since it last did, and return the names concerned."""
        changes = self._state.take_changes()
        self._own.add(touched := Touched.of(changes))
        self._own_facts |= dict.fromkeys(changes.dropped_facts)
        self._own_facts |= {fact.identity: fact for fact in changes.facts}
        names = {address[0] for address in (*touched.slots, *touched.heads)}
        return names.union(self._names_of(changes.facts))

    def _names_of(self, facts: Iterable[Fact]) -> Iterable[str]:
        """The jobs and assets whose status these facts bear on directly."""
        for fact in facts:
            match fact:
                case Counters() | Workforce() | Bookings() | Observed():
                    pass
                case Pause(job=""):
                    self.kept.doubt(self.kept.names())
                case Notice(topic=topic):
                    if topic.startswith(ORPHAN_TOPIC):
                        yield topic.removeprefix(ORPHAN_TOPIC)
                case Tick(role="schedule", name=name):
                    schedules = self._topology.graph.schedules
                    yield from (job for each in schedules if each.name == name for job in each.jobs)
                case Tick(name=name) | Incident(name=name):
                    yield name
                case _:
                    yield fact.subject[0]

    def _doubt(self, names: set[str]) -> None:
        reached = reached_by(self._topology, names)
        self.kept.doubt(reached)
        self._parts.relations.forget()
        for name in reached:
            self._state.note_change(name)
            self._next.pop(name, None)

    def _next_of(self, node: JobNode, forecasts: Forecasts) -> tuple[float, Ref] | None:
        if node.name not in self._next:
            self._next[node.name] = super()._next_of(node, forecasts)
        return self._next[node.name]

    def _await_period(self, periods: Periods, names: list[str]) -> None:
        """A period that falls due is one more to count, whether or not any row changes."""
        newest = periods.newest_due(self._state.now)
        following = periods.following(periods.first - 1 if newest is None else newest)
        time = NEVER if following is None else periods.falls_due(following)
        self._period_ends.set(periods, time, partial(self._period_due, periods, names))

    def _period_due(self, periods: Periods, names: list[str]) -> None:
        self._new_periods.update(names)
        self._await_period(periods, names)
