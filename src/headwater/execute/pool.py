"""The warm workers of one version of one project, tended by one thread that sleeps between events.

Every method may be called from any thread.
"""

import contextlib
import functools
import itertools
import logging
import math
import selectors
import socket
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from headwater.execute.fitness import fits, mismatch, problem_of
from headwater.execute.forker import Exited, Forker, Stopped
from headwater.execute.host import LOADER, Host
from headwater.execute.messages import Answered, Asked, Finished, Partial, Ready, Refused
from headwater.execute.process import WorkerProcess
from headwater.execute.store import Store
from headwater.model.questions import Answer, Desk
from headwater.model.records import Outcome
from headwater.model.work import Assignment, Result
from headwater.processes.launch import describe_exit
from headwater.processes.pulse import FROZEN, Backoff

_MAX_SLEEP_SECONDS = 86_400.0  # the system refuses a wait of weeks
_logger = logging.getLogger(__name__)


class WorkerPool:
    """A single project keeps all `size` of them. One of several starts them as it needs them."""

    def __init__(
        self,
        host: Host,
        store: Store,
        size: int,
        on_result: Callable[[Result], None],
        on_health: Callable[[], None],
        provides: Mapping[str, float],
        desk: Desk,
    ) -> None:
        self._desk = desk
        self._store = store
        self._size = size
        self._on_result = on_result
        self._on_health = on_health
        self._provides = provides
        self._lock = threading.RLock()
        self._numbers = itertools.count(LOADER + 1)
        self._workers: dict[int, WorkerProcess] = {}
        self._idle: list[WorkerProcess] = []
        self._queue: list[Assignment] = []
        self._helpers: list[threading.Thread] = []
        self._revival: Host | None = None
        #: How many workers are usable or can be started, and what is wrong with the others.
        self.health: tuple[int, str | None] = (size, None)
        self._warm = 1 if host.origin.project else size
        self._idle_seconds = math.inf if (idle := host.spawner.idle_seconds) is None else idle
        self._worked_at = time.monotonic()
        self._retiring = False
        self._spawn_at = 0.0
        self._backoff = Backoff(1.0, 60.0)
        self._lease = math.inf
        self._closed = False
        self._selector = selectors.DefaultSelector()
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._selector.register(self._woken, selectors.EVENT_READ, lambda: self._woken.recv(4096))
        self._adopt(host)
        self._thread = threading.Thread(target=self._run, name="headwater-workers", daemon=True)
        self._thread.start()

    def start(self, assignment: Assignment) -> None:
        with self._lock:
            self._queue.append(assignment)
            if self._dispatch() or self._queue:
                self._wake()

    def stop(self, attempt: int) -> None:
        with self._lock:
            for assignment in self._queue:
                if assignment.attempt == attempt:
                    self._queue.remove(assignment)
                    self._on_result(Result(attempt, Outcome.CANCELLED))
                    return
            for worker in self._workers.values():
                if worker.assignment is not None and worker.assignment.attempt == attempt:
                    worker.stop(Outcome.CANCELLED)
                    self._wake()  # a grace period has a deadline

    @property
    def ended(self) -> bool:
        return not self._thread.is_alive()

    def retire(self) -> None:
        """Finish the attempts that it has been given, and then close."""
        with self._lock:
            self._retiring = True
            self._wake()

    def renew(self, until: float) -> bool:
        """Let work go on until this `time.monotonic()`, and return whether it was in time.

        When a lease lapses, the keepers kill everything and the pool closes for good.
        """
        with self._lock:
            if time.monotonic() >= self._lease:
                return False
            self._lease = until
            if self._hosted:
                self._host.keeper.lease(until)
            return True

    def begin_closing(self) -> None:
        with self._lock:
            self._shut()
            self._wake()

    def close(self) -> None:
        self.begin_closing()
        self._thread.join()

    def _wake(self) -> None:
        with contextlib.suppress(OSError):
            self._waker.send(b".")

    def _aside(self, function: Callable[[], None]) -> None:
        self._helpers = [helper for helper in self._helpers if helper.is_alive()]
        self._helpers.append(threading.Thread(target=function, name="headwater-host", daemon=True))
        self._helpers[-1].start()

    def _adopt(self, host: Host) -> None:
        loaded = host.wait()
        self._host = host
        self._digest = loaded.digest
        self._forker = host.loader if loaded.forks else host.keeper
        self._hosted = True  # until it is lost or closed
        self._spawn_at = 0.0
        if self._lease < math.inf:
            host.keeper.lease(self._lease)
        for forker in {host.keeper, self._forker}:
            self._watch(forker.connection, functools.partial(self._on_news, forker))
        self._set_health(self._size, None)

    def _shut(self) -> None:
        self._closed = True
        self._cancel_revival()
        self._give_back()
        self._retire_idle()
        for worker in self._workers.values():
            if not worker.leaving:
                worker.kill(Outcome.LOST)

    def _retire_idle(self) -> None:
        while self._idle:
            self._idle.pop().retire()

    def _give_back(self) -> None:
        while self._queue:
            self._on_result(Result(self._queue.pop(0).attempt, Outcome.LOST))

    def _set_health(self, usable: int, problem: str | None) -> None:
        if self.health != (usable, problem):
            self.health = usable, problem
            self._on_health()

    def _dispatch(self) -> bool:
        """Hand out what can start, and return whether the thread has to know."""
        if self._closed or not self.health[0] or time.monotonic() >= self._lease:
            self._give_back()
        wake = False
        for assignment in list(self._queue) if self._idle else ():
            busy = (other.assignment for other in self._workers.values() if other.assignment)
            if self._idle and fits(assignment, self._provides, busy):
                self._queue.remove(assignment)
                worker = self._idle.pop()  # the last to work is the warmest
                worker.begin(assignment)
                if worker.unsent:
                    self._listen(worker)
                wake = wake or bool(worker.unsent) or worker.deadline is not None
        return wake

    def _watch(self, source: Any, handler: Callable[[], object], write: bool = False) -> None:
        self._unwatch(source)
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if write else 0)
        self._selector.register(source, events, handler)

    def _unwatch(self, source: Any) -> None:
        with contextlib.suppress(KeyError):
            self._selector.unregister(source)

    def _listen(self, worker: WorkerProcess) -> None:
        handler = functools.partial(self._on_socket, worker)
        self._watch(worker.connection, handler, write=bool(worker.unsent))

    def _run(self) -> None:
        events: list[tuple[selectors.SelectorKey, int]] = []
        while True:
            with self._lock:
                if time.monotonic() >= self._lease and not self._closed:
                    self._set_health(0, "its lease has run out")
                    self._shut()
                for key, _ in events:
                    if self._selector.get_map().get(key.fd) is key:  # not dropped meanwhile
                        key.data()
                self._dispatch()
                wake_at = self._tend()
                if self._closed and not self._hosted:
                    break
            seconds = min(wake_at - time.monotonic(), _MAX_SLEEP_SECONDS)
            events = self._selector.select(seconds)
        for helper in self._helpers:
            helper.join()
        with self._lock:
            for closable in (self._selector, self._woken, self._waker):
                closable.close()

    def _tend(self) -> float:
        """Do what is due, and return when something next will be."""
        now = time.monotonic()
        wake_at = math.inf if self._closed else self._lease
        if self._hosted and self._host.beat_due <= now and not self._host.beat():
            self._lose(frozen=True)
        if self._hosted:
            wake_at = min(wake_at, self._host.beat_due)
        if self._queue or any(worker.assignment for worker in self._workers.values()):
            self._worked_at = now
        elif self._retiring:
            self._shut()
        elif self._rests():
            self._retire_idle()
        elif not self.health[1]:
            wake_at = min(wake_at, self._worked_at + self._idle_seconds)
        missing = self._wanted()
        for worker in self._workers.values():
            if worker.overdue:
                worker.time_out()
            if worker.deadline is not None:
                wake_at = min(wake_at, worker.deadline)
            missing -= not worker.leaving
        if self._closed and self._hosted and not self._workers:
            self._drop()
            self._aside(self._host.close)
        if self._closed or missing <= 0 or self._revival is not None:
            return wake_at
        if now < self._spawn_at:
            return min(wake_at, self._spawn_at)
        try:
            if self._hosted:
                for _ in range(missing):
                    self._spawn()
            else:
                self._revival = Host(self._host.origin, self._host.spawner)
                self._aside(functools.partial(self._revive, self._revival))
        except OSError as error:
            self._fail(f"it cannot be started ({error})")
            return min(wake_at, self._spawn_at)
        return wake_at

    def _rests(self) -> bool:
        return time.monotonic() >= self._worked_at + self._idle_seconds and not self.health[1]

    def _wanted(self) -> int:
        if self.health[1] and not self._retiring:
            return self._size  # it is given work only for those that it has, until it has them all
        busy = sum(w.assignment is not None and not w.leaving for w in self._workers.values())
        least = 0 if self._rests() or self._retiring else self._warm
        return min(self._size, max(least, busy + len(self._queue)))

    def _spawn(self) -> None:
        worker = WorkerProcess(next(self._numbers), self._forker, self._store)
        self._workers[worker.number] = worker
        self._listen(worker)
        self._watch(worker.output, functools.partial(self._on_output, worker))

    def _fail(self, problem: str) -> None:
        """Note that a worker could not be made, and pause before the next try."""
        if time.monotonic() >= self._spawn_at:
            self._spawn_at = time.monotonic() + self._backoff.next()
        self._set_health(self._usable(), problem)
        self._dispatch()

    def _usable(self) -> int:
        return sum(worker.ready and not worker.leaving for worker in self._workers.values())

    def _on_output(self, worker: WorkerProcess) -> None:
        if not worker.read_output() and worker.output_closed():
            self._unwatch(worker.output)

    def _on_socket(self, worker: WorkerProcess) -> None:
        if worker.unsent:
            worker.send()
            self._listen(worker)
        messages = worker.receive()
        if messages is None:
            self._unwatch(worker.connection)
            if worker in self._idle:
                self._idle.remove(worker)
                worker.retire()
        for message in messages or ():
            if isinstance(message, Finished):
                if message.last or worker.leaving or worker.overdue:  # its forker may kill it
                    worker.retire(message.result)
                else:
                    worker.finish(message.result, self._on_result)
                    self._worked_at = time.monotonic()
                    self._idle.append(worker)
            elif isinstance(message, Partial):
                worker.pass_on(message, self._on_result)
            elif isinstance(message, Asked):
                self._desk(message.question, functools.partial(self._tell, worker, message.number))
            else:
                self._greet(worker, message)

    def _tell(self, worker: WorkerProcess, number: int, answer: Answer) -> None:
        with self._lock:
            if worker.number in self._workers:
                worker.tell(Answered(number, answer))
                if worker.unsent:
                    self._listen(worker)
                    self._wake()

    def _greet(self, worker: WorkerProcess, message: Ready | Refused) -> None:
        worker.skip_output()
        if worker.leaving:
            worker.retire()
        elif isinstance(message, Refused) or message.digest != self._digest:
            worker.retire()
            self._fail(problem_of(message))
        else:
            worker.ready, worker.secrets = True, message.secrets
            self._idle.append(worker)
            if (usable := self._usable()) >= self._wanted():
                self._backoff.reset()
                self._set_health(self._size, None)
            elif self.health[1] is not None:
                self._set_health(usable, self.health[1])

    def _on_news(self, forker: Forker) -> None:
        host = self._host
        if (news := forker.receive()) is None:
            if forker is host.keeper:
                self._lose(frozen=False)
            else:  # the keeper is about to say how the loader ended
                self._unwatch(forker.connection)
                host.keeper.kill(LOADER)
            return
        host.heard(forker)
        for each in news:
            if isinstance(each, Stopped):
                if (worker := self._workers[each.child]).assignment is None:
                    worker.kill(Outcome.LOST)
                    self._idle = [other for other in self._idle if other is not worker]
            elif isinstance(each, Exited) and each.child == LOADER:
                self._lose(frozen=each.frozen)
                return
            elif isinstance(each, Exited):
                self._bury(self._workers[each.child], each.status)

    def _lose(self, *, frozen: bool) -> None:
        """Give up the host with its workers. A freeze is no step's doing, so it costs no retry."""
        if frozen and not self._closed:
            _logger.warning("The process that starts workers %s, and is being replaced.", FROZEN)
            self._set_health(0, f"the process that starts it {FROZEN}, and is being replaced")
        self._drop()
        self._host.close()  # its workers may be reported only once they are dead; that is quick
        for worker in list(self._workers.values()):
            self._bury(worker, None, blameless=frozen)

    def _bury(self, worker: WorkerProcess, status: int | None, blameless: bool = False) -> None:
        self._on_socket(worker)  # its last message may still be waiting
        self._unwatch(worker.connection)
        self._unwatch(worker.output)
        del self._workers[worker.number]
        if worker in self._idle:
            self._idle.remove(worker)
        if time.monotonic() >= self._lease:
            worker.kill(Outcome.LOST)
        elif worker.overdue:
            worker.time_out()
        elif blameless:
            worker.kill(Outcome.LOST)
        if not (worker.ready or worker.leaving):
            self._fail(f"it {describe_exit(status)} as it started")
        worker.bury(status, self._on_result)

    def _drop(self) -> None:
        self._hosted = False
        self._unwatch(self._host.keeper.connection)
        self._unwatch(self._host.loader.connection)

    def _revive(self, host: Host) -> None:
        """Replace a host that was killed, provided that the code is still the same."""
        problem = mismatch(host, self._digest)
        with self._lock:
            if self._revival is host:
                self._revival = None
                self._wake()
                if problem is None:
                    self._adopt(host)
                    return
                self._fail(problem)
        host.close()

    def _cancel_revival(self) -> None:
        if self._revival is not None:
            self._aside(self._revival.close)
            self._revival = None
