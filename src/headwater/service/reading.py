"""The ledger's current rows and what they mean, brought up to date in place."""

from collections import defaultdict
from typing import TypeVar, cast

from headwater.ledger import Ledger
from headwater.model.facts import Fact
from headwater.model.records import Run
from headwater.model.status import Status
from headwater.model.storage import Snapshot, Touched
from headwater.model.topology import Topology
from headwater.plan.reading.following import FollowingOutlook
from headwater.plan.reading.kept import KeptStatuses
from headwater.scheduler.settings import default_workers

F = TypeVar("F", bound=Fact)

_CLOCK_JITTER_SECONDS = 1.0  # a clock that goes back by less is taken to stand still


class Reading:
    """The ledger at one revision and one moment. It lasts for as long as its graph does."""

    def __init__(self, ledger: Ledger, topology: Topology, now: float, effort: int) -> None:
        self._ledger = ledger
        self.revision = ledger.revision()  # first, so that it is never newer than the rows
        self.topology = topology
        self.now = now
        snapshot = ledger.snapshot()
        self.outlook = FollowingOutlook(
            topology, snapshot, ledger.archive, now, workers=default_workers(), effort=effort
        )
        self._runs = {run.id: run for run in snapshot.runs}
        # By the two parts of an identity, so that one kind can be had without the others.
        self._facts: defaultdict[str, dict[str, Fact]] = defaultdict(dict)
        for fact in snapshot.facts:
            self._facts[str(fact.__struct_config__.tag)]["\x1f".join(fact.subject)] = fact

    @property
    def kept(self) -> KeptStatuses:
        return self.outlook.kept

    def statuses(self) -> list[Status]:
        return self.kept.all()

    def facts(self, kind: type[F]) -> list[F]:
        """The stored facts of one kind."""
        return cast(list[F], list(self._facts[str(kind.__struct_config__.tag)].values()))

    def live_runs(self) -> list[Run]:
        return list(self._runs.values())

    @property
    def snapshot(self) -> Snapshot:
        facts = [fact for kind in list(self._facts.values()) for fact in list(kind.values())]
        return Snapshot(facts=facts, runs=self.live_runs())

    def stands(self, revision: int, now: float) -> bool:
        """Move on to a moment if nothing has happened by then but that lags have grown."""
        if revision != self.revision or self._went_back(now) or now >= self.outlook.next_time:
            return False
        if now > self.now:
            self.now = now
            self.outlook.advance(now)
        return True

    def catch_up(self, graph_revision: int, now: float) -> bool:
        """Take in what has been committed since. After a False it is of no more use."""
        if self._went_back(now) or (own := self.outlook.own_rows()) is None:
            return False
        found = self._ledger.difference(self.revision, own)
        if found is None or found.graph_revision != graph_revision:
            return False
        self.now = max(now, self.now)
        if not self.outlook.follow(found.touched, found.rows, self._fact, self.now):
            return False
        self._take_in(found.touched, found.rows)
        self.revision = found.revision
        return True

    def _went_back(self, now: float) -> bool:
        return now < self.now - _CLOCK_JITTER_SECONDS

    def _fact(self, identity: str) -> Fact | None:
        kind, _, subject = identity.partition("\x1f")
        return self._facts[kind].get(subject)

    def _take_in(self, touched: Touched, rows: Snapshot) -> None:
        stored = {fact.identity: fact for fact in rows.facts}
        for identity in touched.facts:
            kind, _, subject = identity.partition("\x1f")
            if identity in stored:
                self._facts[kind][subject] = stored[identity]
            else:
                self._facts[kind].pop(subject, None)
        runs = dict(self._runs)  # another thread may be listing them
        for id in touched.runs:
            runs.pop(id, None)
        self._runs = runs | {run.id: run for run in rows.runs}
