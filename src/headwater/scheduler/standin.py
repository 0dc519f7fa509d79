"""How a command is served, whether or not a scheduler runs.

A command always goes through the inbox. Meanwhile a thread takes the lock whenever nobody holds
it, and runs what people have asked for and nothing else. So several commands can start at once,
one can outlive its scheduler, and each hands over to a `serve` that wants the lock.
"""

import contextlib
import threading
import time
from typing import TYPE_CHECKING, Self

from headwater.ledger import Holder, Ledger, LockHeld, LockLost
from headwater.model.commands import CancelRun, Command, Reply, RetryRun, SteerRequest
from headwater.model.errors import DefinitionError, HeadwaterError
from headwater.model.graph import Origin
from headwater.scheduler.sending import ask
from headwater.scheduler.settings import Settings

if TYPE_CHECKING:
    from headwater.scheduler.projects.lineup import Lineup
    from headwater.scheduler.term import Term

PATIENCE_SECONDS = 60.0
STOPPING_SECONDS = 5.0  # the patience that is left after a second Ctrl-C
NO_WORKER_SECONDS = 5.0  # time for several tries at starting one
POLL_SECONDS = 0.1


class StandIn:
    """With `work=False` it starts no workers, and imports no user code if it can help it.

    It takes over a `lineup` that the caller has loaded already.
    """

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        origin: Origin | None,
        *,
        command: str = "run",
        work: bool = True,
        workers: int | None = None,
        executor: str | None = None,
        lineup: "Lineup | None" = None,
    ) -> None:
        self._settings = settings
        self._ledger = ledger
        self._origin = origin
        self._command = command
        self._work = work
        self._workers = workers
        self._executor = executor
        self._must_load = work or lineup is not None
        self._used_stored_graph = False
        self._lineup = lineup
        self._term: Term | None = None
        self._thread: threading.Thread | None = None
        self._served = threading.Event()  # somebody who can act on our commands holds the lock
        self._leaving = threading.Event()
        self._draining = False
        self._stopped_at: float | None = None
        self._error: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *rest: object) -> None:
        """Let the attempts under way here finish, or kill them if an exception is passing."""
        if kind is not None:
            self.stop()
        try:
            self._leave()
        except KeyboardInterrupt:
            self.stop()
            self._leave()
            raise

    @property
    def serving(self) -> bool:
        return self._term is not None

    @property
    def running(self) -> int:
        """The attempts under way in this process's workers."""
        return term.running if (term := self._term) else 0

    def ask(self, command: Command) -> Reply:
        """Have a command applied, and return the reply, which may be a refusal."""
        reply = self._ask(command)
        by_name = not isinstance(command, CancelRun | RetryRun | SteerRequest)
        if reply.error and by_name and self._used_stored_graph and not self._must_load:
            self._leave()  # the definitions may have gained the name since they were stored
            self._must_load = True
            try:
                return self._ask(command)
            except DefinitionError:
                if self._origin is not None:
                    raise
                self._error = None  # those last loaded are gone, so the first answer stands
        return reply

    def check(self) -> None:
        """Raise whatever kept this process from standing in."""
        if self._error is not None:
            raise self._error

    def drain(self) -> None:
        """Start no more attempts here, but go on answering. Safe in a signal handler."""
        self._draining = True
        if term := self._term:
            term.scheduler.drain()
            term.wake()

    def stop(self) -> None:
        """Kill the attempts under way here. Safe in a signal handler."""
        self._stopped_at = self._stopped_at or time.monotonic()
        self.drain()

    def _ask(self, command: Command) -> Reply:
        if self._thread is None:
            self._served.clear()
            self._leaving.clear()
            self._thread = threading.Thread(target=self._keep, name="stand-in", daemon=True)
            self._thread.start()
        while not self._served.wait(POLL_SECONDS):
            self._check_patience()
        self.check()
        return ask(self._ledger, command, PATIENCE_SECONDS, self._keep_waiting)

    def _keep_waiting(self) -> bool:
        self._check_patience()
        return self.serving

    def _check_patience(self) -> None:
        self.check()
        if self._stopped_at and time.monotonic() > self._stopped_at + STOPPING_SECONDS:
            raise KeyboardInterrupt

    def _leave(self) -> None:
        self._leaving.set()
        if term := self._term:
            term.scheduler.drain()
            term.wake()
        elif lineup := self._lineup:
            lineup.close()  # it may still be importing
        if self._thread:
            self._thread.join()
            self._thread = None
        self._drop_lineup()

    def _keep(self) -> None:
        try:
            while not self._leaving.is_set():
                holder = self._ledger.holder()
                if holder is None and not self._ledger.lock_wanted():
                    with contextlib.suppress(LockHeld, LockLost):
                        self._stand_in()
                    continue
                if holder is not None and not self._served.is_set() and self._suits(holder):
                    self._served.set()
                self._leaving.wait(POLL_SECONDS if self._served.is_set() else POLL_SECONDS / 5)
        except BaseException as error:
            if not self._leaving.is_set():
                self._error = error
                self._served.set()
        finally:
            self._drop_lineup()

    def _suits(self, holder: Holder) -> bool:
        """Work is not left to a command that has no workers, or has other definitions."""
        if holder.role == "scheduler" or not self._work:
            return True
        loaded = holder.role == "command" and holder.scheduling
        return loaded and self._origin in (None, self._ledger.origin())

    def _stand_in(self) -> None:
        stored_origin = self._ledger.origin()
        origin = self._origin or stored_origin
        loads = origin != stored_origin or (self._must_load and not self._draining)
        if origin and loads and self._lineup is None:
            from headwater.scheduler.projects.lineup import Lineup

            self._lineup = Lineup(origin)
        from headwater.scheduler.term import Term, last_origin  # while the projects load

        if origin is None:
            last_origin(self._ledger)
        if lineup := self._lineup:
            lineup.require_some()
        if self._leaving.is_set():
            return
        works = self._work and lineup is not None and not self._draining
        holder = Holder.here(self._command, role="command" if works else "errand")
        with Term(self._ledger, holder) as term:
            self._lineup, self._term = None, term
            try:
                if lineup:
                    term.companions.callback(lineup.close)
                if lineup and works:
                    term.begin(lineup, self._settings.store_url, self._workers, self._executor)
                else:
                    self._used_stored_graph |= lineup is None
                    term.begin_without_workers(lineup)
                self._serve(term)
            finally:
                self._term = None

    def _serve(self, term: "Term") -> None:
        looked = staffed = time.monotonic()

        def is_over() -> bool:
            nonlocal looked, staffed
            if self._leaving.is_set() or (self._stopped_at and term.running):
                return True
            if time.monotonic() - looked < POLL_SECONDS:
                return False
            looked = time.monotonic()
            if (trouble := term.local_trouble) is None:
                staffed = looked
            elif looked - staffed > NO_WORKER_SECONDS:
                raise HeadwaterError(
                    f"No worker can be started: {trouble.rstrip('.')}. Look at what the "
                    "definitions do at import, and at this machine's memory. What was asked for "
                    "is stored, and carries on with the next `run` or `serve`."
                )
            return self._ledger.lock_wanted()

        if self._draining or self._leaving.is_set():
            term.scheduler.drain()
        self._served.set()
        term.run(is_over)
        term.scheduler.drain()
        term.run(lambda: self._stopped_at is not None or not term.running)
        term.abandon_attempts()

    def _drop_lineup(self) -> None:
        lineup, self._lineup = self._lineup, None
        if lineup:
            lineup.close()
