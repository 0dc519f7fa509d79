"""The part that lives in a Dask worker. Dask calls the functions at the end."""

import asyncio
import itertools
import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from headwater.execute.dask.bay import Bay, Served, Wanted
from headwater.execute.dask.shortcut import BERTH_SECONDS, LINGER_SECONDS, OPERATION, Shortcut
from headwater.execute.local import read_provides
from headwater.execute.pools import Pools
from headwater.execute.store import Store
from headwater.model import questions
from headwater.model.records import Outcome
from headwater.model.work import Assignment, Result


class Beat(Struct):
    station: str | None  # None opens one
    projects: dict[str, Wanted]
    store_url: str
    lease_seconds: float
    clock: float = 0.0  # from the last answer
    issued: int = 0  # tickets up to here are over, unless listed below
    tickets: dict[int, int] = {}  # the attempt of each that has no result yet
    stop: Sequence[int] = ()
    revoke: Sequence[int] = ()  # Dask has dropped their tasks
    taken: dict[int, int] = {}  # by ticket, how many results of a batch's members have arrived
    answers: dict[int, questions.Answer] = {}  # to the questions of the last `Answer`


class Answer(Struct):
    station: str
    clock: float
    name: str
    slots: int
    provides: dict[str, float]
    resources: list[str]  # the tags that Dask itself counts
    projects: dict[str, Served]
    results: list[Result]
    asked: dict[int, questions.Question] = {}  # by number, until a beat answers them


class Task(Struct):
    station: str
    ticket: int
    serial: int  # of the load that is to run it
    assignment: Assignment
    resources: dict[str, float] = {}  # what Dask is to count for it


Reply = Result | int  # by the shortcut: a result, or an attempt that has found no berth


class _Claim:
    def __init__(self, attempt: int) -> None:
        self.attempt = attempt
        self.result: Result | None = None
        self.members: list[Result] = []  # of a batch, as they were reported
        self.over = threading.Event()

    def settle(self, result: Result) -> Result:
        """The last result repeats all members, since it may overtake a beat's answer."""
        self.result = replace(result, members=(*self.members, *result.members))
        self.over.set()
        return self.result

    def news(self, taken: int) -> Result | None:
        members = tuple(self.members[taken:])
        so_far = Result(self.attempt, Outcome.SUCCEEDED, members=members, partial=True)
        return self.result or (so_far if members else None)


class _Berth:
    """A Dask task, with the attempt that it has now or had last."""

    def __init__(self, claim: _Claim, resources: dict[str, float]) -> None:
        self.claim = claim
        self.resources = resources
        self.until = time.monotonic() + BERTH_SECONDS


class _Station:
    """Its lock is taken before the pool's, and never by the pool's callbacks."""

    def __init__(self, beat: Beat, dask_worker: Any) -> None:
        self.id = os.urandom(8).hex()
        self._name = str(dask_worker.name)
        self._slots = dask_worker.state.nthreads
        self._resources = dict(dask_worker.state.total_resources)
        self._provides = read_provides() | self._resources
        self._store = Store(beat.store_url)
        self._beat = beat
        self._lease = time.monotonic() + beat.lease_seconds
        self._changed = threading.Condition()
        self._claims: dict[int, _Claim] = {}  # by ticket
        self._running: dict[int, _Claim] = {}  # by attempt
        self._asked: dict[int, tuple[questions.Question, Callable[[questions.Answer], None]]] = {}
        self._numbers = itertools.count()
        self._pools = Pools(
            self._store, self._slots, self._settle, lambda: None, self._provides, self._ask
        )
        self._bays: dict[str, Bay] = {}
        self._berths: list[_Berth] = []  # that may take more attempts, oldest first
        self._shortcut: Shortcut[Reply, Task] | None = None
        self._thread = threading.Thread(target=self._tend, name="headwater-station", daemon=True)
        _stations[self.id] = self
        dask_worker.handlers[OPERATION] = _serve_shortcut
        logging.getLogger("distributed.worker").addFilter(_is_news)
        self._thread.start()

    def answer(self, beat: Beat) -> Answer | None:
        with self._changed:
            if time.monotonic() >= self._lease:
                return None
            if beat.clock >= self._beat.clock:  # and not overtaken by a later one
                self._follow(beat)
            return Answer(
                self.id,
                time.monotonic(),
                self._name,
                self._slots,
                self._provides,
                list(self._resources),
                {
                    name: bay.served(wanted.serial)
                    for name, wanted in beat.projects.items()
                    if (bay := self._bays.get(name))
                },
                [n for t, c in self._claims.items() if (n := c.news(beat.taken.get(t, 0)))],
                {number: question for number, (question, _) in self._asked.copy().items()},
            )

    def run(self, task: Task) -> Result | None:
        """Return the result of the task's attempt, or of the last that followed it."""
        with self._changed:
            if (claim := self._claim(task)) is None:
                return None
            self._berths.append(berth := _Berth(claim, task.resources))
        while True:
            claim.over.wait()
            if self._shortcut and time.monotonic() < berth.until:
                time.sleep(LINGER_SECONDS)
            with self._changed:
                if berth.claim is claim or time.monotonic() >= berth.until:
                    self._berths.remove(berth)
                    break
                claim = berth.claim
        berth.claim.over.wait()
        return berth.claim.result

    async def serve(self, comm: Any) -> None:
        self._shortcut = shortcut = Shortcut[Reply, Task](comm, Task)
        try:
            await shortcut.serve(self._take_offer)
        finally:
            if self._shortcut is shortcut:
                self._shortcut = None

    def close(self) -> list[Result]:
        with self._changed:
            self._lease = 0.0
            self._changed.notify()
        self._thread.join()
        return [claim.result for claim in self._claims.values() if claim.result]

    def _take_offer(self, task: Task) -> None:
        with self._changed:
            free = (b for b in self._berths if b.claim.result and b.resources == task.resources)
            if (berth := next(free, None)) and (claim := self._claim(task)):
                berth.claim = claim
            else:
                self._reply(task.assignment.attempt)

    def _claim(self, task: Task) -> _Claim | None:
        """Begin an attempt, unless it has begun before. None if its ticket is not good here."""
        attempt = task.assignment.attempt
        over = task.ticket <= self._beat.issued and task.ticket not in self._beat.tickets
        if over or time.monotonic() >= self._lease:
            return None
        claim = self._claims.get(task.ticket)
        if claim is None:
            claim = self._claims[task.ticket] = self._running[attempt] = _Claim(attempt)
            bay = self._bays.get(task.assignment.project)
            if bay is None or task.serial != bay.loaded:
                self._settle(Result(attempt, Outcome.LOST))
            else:
                self._pools.start(task.assignment)
        return claim

    def _reply(self, reply: Reply) -> None:
        if shortcut := self._shortcut:
            shortcut.send(reply)

    def _follow(self, beat: Beat) -> None:
        self._beat = beat
        self._lease = max(self._lease, beat.clock + beat.lease_seconds)
        self._pools.renew(self._lease)
        for name in self._bays.keys() - beat.projects.keys():
            self._bays.pop(name).want(None, self._lease)
        for name, wanted in beat.projects.items():
            if name in self._bays:
                self._bays[name].want(wanted, self._lease)
            else:
                self._bays[name] = Bay(wanted, self._pools, self._store, self._lease)
        for ticket in [t for t in self._claims if t <= beat.issued and t not in beat.tickets]:
            del self._claims[ticket]
        for number, answer in beat.answers.items():
            if asked := self._asked.pop(number, None):
                asked[1](answer)
        for ticket in (*beat.stop, *beat.revoke):
            attempt, stopped = beat.tickets[ticket], ticket in beat.stop
            if ticket not in self._claims:
                claim = self._claims[ticket] = _Claim(attempt)
                claim.settle(Result(attempt, Outcome.CANCELLED if stopped else Outcome.LOST))
            elif stopped:
                self._pools.stop(attempt)
        self._changed.notify()

    def _tend(self) -> None:
        """End all that runs here once the lease no longer holds."""
        with self._changed:
            while (now := time.monotonic()) < self._lease:
                self._changed.wait(self._lease - now)
            self._lease = 0.0
        try:
            for bay in self._bays.values():
                bay.want(None, 0.0)
            self._pools.close()
            for bay in self._bays.values():
                bay.join()
        finally:
            del _stations[self.id]

    def _settle(self, result: Result) -> None:
        if result.partial:
            self._running[result.attempt].members.extend(result.members)
        else:
            self._reply(self._running.pop(result.attempt).settle(result))

    def _ask(self, question: questions.Question, reply: Callable[[questions.Answer], None]) -> None:
        self._asked[next(self._numbers)] = question, reply


_stations: dict[str, _Station] = {}


def _is_news(record: logging.LogRecord) -> bool:
    """Dask would log every beat."""
    return record.args != (answer_beat.__name__,) or record.levelno > logging.INFO


def answer_beat(message: bytes, dask_worker: Any) -> bytes:
    """Return an `Answer`, or null if the station is gone."""
    beat = json.decode(message, type=Beat)
    station = _Station(beat, dask_worker) if beat.station is None else _stations.get(beat.station)
    return json.encode(station and station.answer(beat))


def run_task(message: bytes) -> bytes:
    """Return the `Result`, or null if the ticket is not good here."""
    task = json.decode(message, type=Task)
    station = _stations.get(task.station)
    return json.encode(station and station.run(task))


async def _serve_shortcut(comm: Any, station: str) -> None:
    if found := _stations.get(station):
        await found.serve(comm)
    comm.abort()


async def close_station(id: str) -> bytes:
    """Kill what runs, and return the last results."""
    station = _stations.get(id)
    return json.encode(await asyncio.to_thread(station.close) if station else [])
