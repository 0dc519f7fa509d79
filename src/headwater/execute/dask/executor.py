"""The part that lives in the scheduler. All its state belongs to one thread's event loop."""

import asyncio
import concurrent.futures
import contextlib
import math
import threading
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from msgspec import json
from msgspec.structs import replace

from headwater.execute.dask.link import Link, Ticket
from headwater.execute.dask.options import address_of, configured_lease_seconds
from headwater.execute.dask.roll import Roll
from headwater.execute.dask.station import (
    Answer,
    Beat,
    Reply,
    Task,
    answer_beat,
    close_station,
    run_task,
)
from headwater.execute.failures import describe_error
from headwater.execute.files import LocalFiles
from headwater.execute.fitness import fits
from headwater.execute.host import Host
from headwater.execute.store import Store
from headwater.model import questions
from headwater.model.errors import HeadwaterError, import_extra
from headwater.model.facts import Worker, Workforce
from headwater.model.records import Outcome
from headwater.model.work import Assignment, Report, Result

_KILL_SECONDS = 1.0  # allowed for a station's processes to die once its lease is over
_CONNECT_SECONDS = 10.0
_CLOSE_SECONDS = 2.0  # to wait for an idle station
_OFFER_SECONDS = 2.0  # after which an offer that has not arrived is taken as lost


class DaskExecutor:
    """It connects before it returns, and from then on rides out a cluster that comes and goes."""

    def __init__(
        self,
        url: str,
        store_url: str,
        report: Callable[[Report], None],
        desk: questions.Desk,
    ) -> None:
        self._desk = desk
        self._address = address_of(url)
        self._term_seconds = configured_lease_seconds()
        self.lease_seconds = self._term_seconds + _KILL_SECONDS
        self._beat_seconds = min(1.0, self._term_seconds / 10)
        self._distributed = import_extra("distributed", "dask", "Running on Dask")
        self._store = Store(store_url)
        if isinstance(self._store.files, LocalFiles):
            self._store.prepare()  # by which a worker can tell that the folder is shared
        self._report = report
        self._roll = Roll()
        self._client: Any = None
        self._outage: str | None = None
        self._links: dict[str, Link] = {}
        self._queue: list[Assignment] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._workforce: Workforce | None = None
        self._surveyed = False
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        connected: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._thread = threading.Thread(
            target=self._run, args=[connected], name="headwater-dask", daemon=True
        )
        self._thread.start()
        connected.result()

    def start(self, assignment: Assignment) -> None:
        self._loop.call_soon_threadsafe(self._start, assignment)

    def stop(self, attempt: int) -> None:
        self._loop.call_soon_threadsafe(self._stop, attempt)

    def reload(self, host: Host) -> None:
        host.wait()
        self._loop.call_soon_threadsafe(self._reload, host)

    def withdraw(self, project: str, why: str | None) -> None:
        self._loop.call_soon_threadsafe(self._withdraw, project, why)

    def renew(self, until: float) -> bool:
        """Stations have leases of their own, which a frozen scheduler stops renewing."""
        return True

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # closed already
            self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self, connected: concurrent.futures.Future[None]) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(connected))

    async def _serve(self, connected: concurrent.futures.Future[None]) -> None:
        await self._connect()
        if self._outage is not None:
            advice = "Check that it runs, and the address in --executor."
            if self._address.startswith("tls"):
                advice += (
                    " TLS needs DASK_DISTRIBUTED__COMM__TLS__CA_FILE, ...__TLS__CLIENT__CERT and "
                    "...__TLS__CLIENT__KEY."
                )
            message = f"The Dask scheduler at {self._address} {self._outage}. {advice}"
            connected.set_exception(HeadwaterError(message))
            return
        connected.set_result(None)
        self._spawn(self._survey())
        await self._closing.wait()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._give_back(self._queue)
        await asyncio.gather(*map(self._release, self._links.values()))
        await self._disconnect()

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _connect(self) -> None:
        await self._disconnect()
        try:
            self._client = self._distributed.Client(
                self._address,
                name="headwater",
                asynchronous=True,
                set_as_default=False,
                timeout=_CONNECT_SECONDS,
            )
            await self._client
            self._outage = None
        except Exception as error:
            cause = describe_error(error.__cause__ or error, ()).message
            self._outage = f"cannot be reached ({cause})"
            await self._disconnect()

    async def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(client.close(), 2)

    async def _survey(self) -> None:
        """Link to each worker that joins the cluster."""
        while not self._closing.is_set():
            try:
                addresses = await asyncio.wait_for(self._client.nthreads(), _CONNECT_SECONDS)
            except Exception:
                self._outage = self._outage or "cannot be reached"
                self._review()
                await self._connect()
                addresses = ()
            for address in set(addresses) - set(self._links):
                link = self._links[address] = Link(address)
                self._spawn(self._keep(link))
            if not self._surveyed:  # the first report should not miss a worker that is there
                await asyncio.gather(*(link.tried.wait() for link in self._links.values()))
                self._surveyed = True
            self._review()
            await asyncio.sleep(self._beat_seconds)

    async def _call(self, link: Link, function: Any, argument: object, seconds: float) -> bytes:
        async with asyncio.timeout(seconds):
            answers = await self._client.run(function, argument, workers=[link.address])
        return bytes(answers[link.address])

    async def _keep(self, link: Link) -> None:
        """Renew a station's lease until it fails to answer for the whole of one."""
        link.expires = time.monotonic() + self.lease_seconds
        while (left_seconds := link.expires - time.monotonic()) > 0:
            link.urgent.clear()
            answer = None
            try:
                seconds = min(left_seconds, self._term_seconds / 3 if link.answer else left_seconds)
                message = await self._call(link, answer_beat, self._beat(link), seconds)
                answer = json.decode(message, type=Answer | None)
            except (OSError, KeyError):  # it is gone, or frozen
                pass
            except Exception as error:
                if link.answer is None and self._outage is None:
                    link.error = f"it cannot run Headwater ({describe_error(error, ()).message})"
            link.heard = answer is not None
            if answer is not None:
                link.answer, link.error = answer, None
                link.expires = time.monotonic() + self.lease_seconds
                for result in answer.results:
                    self._finish(link, result)
                self._pass_on(link, answer.asked)
                self._open_shortcut(link, answer.station)
            link.tried.set()
            self._review()
            loading = answer is not None and self._roll.is_loading(answer)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.05 if loading else self._beat_seconds):
                    await link.urgent.wait()
            if self._closing.is_set():
                return
        del self._links[link.address]
        if link.connecting:
            link.connecting.cancel()
        self._abandon(link)
        self._review()

    def _open_shortcut(self, link: Link, station: str) -> None:
        client = self._client
        if link.connecting is None and client and client.direct_to_workers is not False:
            take = partial(self._on_reply, link)
            link.connecting = self._spawn(link.keep_shortcut(client, station, take))

    def _on_reply(self, link: Link, reply: Reply) -> None:
        if isinstance(reply, Result):
            self._finish(link, reply)
            self._place()
        elif ticket := link.tickets.get(reply):
            ticket.revoke_at = math.inf
            self._spawn(self._carry(ticket))

    def _pass_on(self, link: Link, asked: dict[int, questions.Question]) -> None:
        """Put each of a station's questions to the scheduler once, and beat when it answers."""

        def hold(number: int, answer: questions.Answer) -> None:
            link.answers[number] = answer
            link.urgent.set()

        def reply(number: int, answer: questions.Answer) -> None:
            with contextlib.suppress(RuntimeError):  # the loop is closed
                self._loop.call_soon_threadsafe(hold, number, answer)

        for number in asked.keys() - link.answers.keys():
            self._desk(asked[number], partial(reply, number))
        link.answers = {number: link.answers.get(number) for number in asked}

    def _beat(self, link: Link) -> bytes:
        tickets, now = link.tickets.values(), time.monotonic()
        beat = Beat(None, self._roll.wanted, self._store.url, self._term_seconds)
        if link.answer is not None:
            beat.station, beat.clock = link.answer.station, link.answer.clock
            beat.issued = link.issued
            beat.tickets = {ticket.number: ticket.assignment.attempt for ticket in tickets}
            beat.stop = [ticket.number for ticket in tickets if ticket.stopped]
            beat.revoke = [ticket.number for ticket in tickets if ticket.revoke_at <= now]
            beat.taken = {ticket.number: ticket.taken for ticket in tickets if ticket.taken}
            beat.answers = {number: each for number, each in link.answers.items() if each}
        return json.encode(beat)

    async def _release(self, link: Link) -> None:
        """Close a station, and return only once nothing can be running there."""
        if link.answer is not None and link.heard:
            seconds = link.expires - time.monotonic() if link.tickets else _CLOSE_SECONDS
            with contextlib.suppress(Exception):  # its lease will end it
                message = await self._call(link, close_station, link.answer.station, seconds)
                for result in json.decode(message, type=list[Result]):
                    self._finish(link, result)
                link.expires = 0.0
        if link.tickets:
            await asyncio.sleep(link.expires - time.monotonic())
            self._abandon(link)

    def _abandon(self, link: Link) -> None:
        for future in link.futures:
            future.release()
        for attempt, ticket in list(link.tickets.items()):
            outcome = Outcome.CANCELLED if ticket.stopped else Outcome.LOST
            self._finish(link, Result(attempt, outcome))

    def _review(self) -> None:
        """Report the workers if they have changed, and place what waits."""
        workers = []
        for link in self._links.values():
            if link.error is not None:
                workers.append(Worker(link.address, problem=link.error))
            elif (answer := link.answer) is not None:
                workers += self._roll.workers(answer, heard=link.heard)
        if self._outage is not None:
            workers = [Worker(self._address, problem=f"the Dask scheduler {self._outage}")]
        workforce = self._roll.workforce(workers)
        if self._surveyed and workforce != self._workforce:
            self._workforce = workforce
            self._report(workforce)
        if self._surveyed:
            usable = [worker for worker in workforce.workers if worker.problem is None]
            self._give_back(
                [
                    each
                    for each in self._queue
                    if not any(
                        w.serves(each.project) and fits(each, w.provides, ()) for w in usable
                    )
                ]
            )
        self._place()

    def _give_back(self, assignments: list[Assignment]) -> None:
        """Return attempts that never began, which costs them no retry."""
        for assignment in list(assignments):
            self._queue.remove(assignment)
            self._report(Result(assignment.attempt, Outcome.LOST))

    def _start(self, assignment: Assignment) -> None:
        self._queue.append(assignment)
        self._place()

    def _stop(self, attempt: int) -> None:
        for assignment in self._queue:
            if assignment.attempt == attempt:
                self._queue.remove(assignment)
                self._report(Result(attempt, Outcome.CANCELLED))
                return
        for link in self._links.values():
            if ticket := link.tickets.get(attempt):
                ticket.stopped = True
                link.urgent.set()

    def _reload(self, host: Host) -> None:
        self._loop.run_in_executor(None, host.close)  # each station loads the project for itself
        self._roll.load(host)
        self._turn(host.origin.project)

    def _withdraw(self, project: str, why: str | None) -> None:
        self._roll.withdraw(project, why)
        self._turn(project)

    def _turn(self, project: str) -> None:
        # They were planned against the old graph.
        self._give_back([each for each in self._queue if each.project == project])
        for link in self._links.values():
            link.urgent.set()
        self._review()

    def _place(self) -> None:
        for assignment in list(self._queue):
            free = [
                (link, answer)
                for link in self._links.values()
                if (answer := link.answer) is not None
                and link.heard
                and self._roll.is_ready(answer, assignment.project)
                and len(link.tickets) < answer.slots
                and fits(assignment, answer.provides, (t.assignment for t in link.tickets.values()))
            ]
            if free:
                # Workers with tags are kept free for the steps that need them.
                link, answer = min(free, key=lambda f: (len(f[1].provides), len(f[0].tickets)))
                self._queue.remove(assignment)
                link.issued += 1
                serial = self._roll.wanted[assignment.project].serial
                counted = {tag: n for tag, n in assignment.requires if tag in answer.resources}
                task = Task(answer.station, link.issued, serial, assignment, counted)
                ticket = link.tickets[assignment.attempt] = Ticket(task, link)
                if link.offer(task):
                    ticket.revoke_at = time.monotonic() + _OFFER_SECONDS
                else:
                    self._spawn(self._carry(ticket))

    async def _carry(self, ticket: Ticket) -> None:
        """Give an attempt a Dask task, which ends with the last result of its berth."""
        task = ticket.task
        result = future = None
        try:
            future = self._client.submit(
                run_task,
                json.encode(task),
                key=f"headwater-{task.station}{task.ticket:08x}",
                workers=[ticket.link.address],
                resources=task.resources,
            )
            ticket.link.futures.add(future)
            # Never cancel this wait: Dask shares one fetch among all who wait, and would lose it.
            result = json.decode(await future, type=Result | None)
        except Exception:  # whatever Dask says, only the station knows whether the attempt runs
            pass
        finally:
            if future is not None:
                future.release()  # or Dask would run the task again when its worker goes
                ticket.link.futures.discard(future)
            if result is None:
                ticket.revoke_at = 0.0
        if result is not None:
            self._finish(ticket.link, result)
            self._place()
        elif task.assignment.attempt in ticket.link.tickets:
            ticket.link.urgent.set()

    def _finish(self, link: Link, result: Result) -> None:
        if ticket := link.tickets.get(result.attempt):
            ticket.taken += len(result.members)
            if not result.partial:
                del link.tickets[result.attempt]
            self._report(replace(result, worker=link.answer.name if link.answer else ""))
