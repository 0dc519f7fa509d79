"""`serve` and `dev`: lead when the lock can be had, stand by when not, and outlast faults.

This module imports little, so that the definitions load in their own process while this one
imports the database layer.
"""

import contextlib
import gc
import logging
import os
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from headwater.execute.host import Host
from headwater.model.commands import SetPaused
from headwater.model.errors import DefinitionError, HeadwaterError
from headwater.model.facts import HELPER_TOPIC
from headwater.model.graph import Origin, Remark
from headwater.model.storage import Changes
from headwater.processes.pulse import Backoff
from headwater.scheduler.settings import Settings

if TYPE_CHECKING:
    from headwater.ledger import Ledger
    from headwater.scheduler.sidecar import Sidecar
    from headwater.scheduler.term import Term

log = logging.getLogger("headwater")

LOCK_POLL_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 30.0
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Interrupted(BaseException):
    """A signal came while there was nothing to drain."""


class Daemon:
    def __init__(
        self,
        settings: Settings,
        origin: Origin | None,
        *,
        workers: int | None,
        executor: str | None = None,
        reload: bool = False,
        paused: bool = False,
        url: str | None = None,
        on_start: Callable[[], None] | None = None,
        on_commit: Callable[[Changes], None] | None = None,
    ) -> None:
        """`on_start` is called once, when this process first leads or stands by.

        `on_commit` is called on the loop's thread after each commit, and must not block.
        """
        self._on_commit = on_commit
        self._on_start = on_start
        self._settings = settings
        self._origin = origin
        self._workers = workers
        self._executor = executor
        self._reload = reload
        self._pause = paused
        self._url = url
        self._host: Host | None = None  # until a term's workers take it over
        self._host_started = 0.0
        self._term: Term | None = None
        self._signals = 0
        self._waiting = False
        self._established = False  # it has led or stood by, so its configuration is sound
        self._differs = False  # it has stood by for a leader with other definitions
        self._troubles: dict[str, str | None] = {}  # by helper
        self._last_said = ""
        self._remarked: set[Remark] = set()

    def begin_loading(self) -> None:
        """Start on the definitions now, if the caller has other things to do before `serve`."""
        if self._origin and self._host is None:
            self._start_host(self._origin)
            os.register_at_fork(after_in_child=self._disown_host)

    def _disown_host(self) -> None:
        """A host dies when its sockets close, so a forked child must not keep them open."""
        if self._host:
            self._host.keeper.connection.close()
            self._host.loader.connection.close()

    def serve(self) -> None:
        """Block, on the main thread. The first Ctrl-C or SIGTERM drains, and the second stops."""
        before = [signal.signal(number, self._on_signal) for number in _SIGNALS]
        try:
            self.begin_loading()
            from headwater.ledger import Ledger

            with contextlib.suppress(_Interrupted), Ledger.open(self._settings.db_url) as ledger:
                self._outlast_faults(ledger)
        finally:
            self._drop_host()
            for number, handler in zip(_SIGNALS, before, strict=True):
                signal.signal(number, handler)

    def report(self, helper: str, trouble: str | None) -> None:
        """Show in `health` that a helper process is down, or with None that it is up again."""
        self._troubles[helper] = trouble
        if term := self._term:
            term.scheduler.post(partial(self._show_troubles, term))

    def _show_troubles(self, term: "Term") -> None:
        for helper, trouble in list(self._troubles.items()):
            term.scheduler.notice(f"{HELPER_TOPIC}{helper}", trouble)

    def _on_signal(self, number: int, frame: object) -> None:
        self._signals += 1
        if self._signals > 1:
            for each in _SIGNALS:  # a third ends even a process that is stuck
                signal.signal(each, signal.SIG_DFL)
        if self._term:
            self._term.scheduler.drain()
            self._term.wake()
        elif self._waiting:
            self._waiting = False
            raise _Interrupted

    @contextlib.contextmanager
    def _interruptible(self) -> Iterator[None]:
        self._waiting = True
        try:
            if self._signals:
                raise _Interrupted
            yield
        finally:
            self._waiting = False

    def _sleep(self, seconds: float) -> None:
        with self._interruptible():
            time.sleep(seconds)

    def _say(self, level: int, message: str) -> None:
        """Log a state once, however long it lasts."""
        if message != self._last_said:
            self._last_said = message
            log.log(level, "%s", message)

    def _remark(self, host: Host) -> None:
        """Log what the loader says of the project, less what it said of the last load."""
        remarks = host.wait().graph.remarks
        for each in remarks:
            if each not in self._remarked:
                where = f"{each.location}: " if each.location else ""
                log.log(
                    logging.WARNING if each.warns else logging.INFO, "%s%s", where, each.message
                )
        self._remarked = set(remarks)

    def _establish(self) -> None:
        if not self._established and self._on_start:
            self._on_start()
        self._established = True

    def _start_host(self, origin: Origin) -> Host:
        self._host_started = time.time()
        self._host = Host(origin)
        return self._host

    def _drop_host(self) -> None:
        host, self._host = self._host, None
        if host:
            host.close()

    def _outlast_faults(self, ledger: "Ledger") -> None:
        from headwater.ledger import LockHeld
        from headwater.scheduler import sidecar, upkeep  # noqa: F401  while the host loads
        from headwater.scheduler.term import last_origin

        origin = self._origin or last_origin(ledger)
        backoff = Backoff(LOCK_POLL_SECONDS, MAX_BACKOFF_SECONDS)
        while not self._signals:
            began = term = None
            if self._established:
                gc.collect()  # the last term's state, which may be what memory ran out on
            try:
                host = self._host or self._start_host(origin)
                with self._interruptible():
                    host.wait()
                with self._await_lock(ledger, host) as term:
                    began = time.monotonic()
                    self._lead(ledger, term, host)
            except HeadwaterError as error:
                if not self._established or isinstance(error, LockHeld):
                    raise
                self._say(logging.ERROR, f"{error} Scheduling starts again once that has passed.")
                if began is not None or isinstance(error, DefinitionError):
                    self._drop_host()
                    # Each new term reruns what the last one lost, so do not flap quickly.
                    self._sleep(backoff.next(time.monotonic() - began if began else 0.0))
                else:
                    self._sleep(2 * LOCK_POLL_SECONDS)

    def _await_lock(self, ledger: "Ledger", host: Host) -> "Term":
        from headwater.ledger import Holder, LockHeld
        from headwater.scheduler.takeover import difference
        from headwater.scheduler.term import Term

        rival = compared = None
        while True:
            if (holder := ledger.holder()) is None:
                with contextlib.suppress(LockHeld):
                    return Term(ledger, Holder.here("dev" if self._reload else "serve", self._url))
            elif holder.role != "scheduler":
                self._say(logging.INFO, f"Waiting for {holder} to finish its steps and hand over.")
                ledger.want_lock()
            elif ledger.shared:
                self._establish()
                self._say(logging.INFO, f"Standing by: {holder} leads.")
                self._differs = holder.digest != host.wait().digest
                if holder.scheduling and holder.digest != compared:
                    compared = holder.digest
                    if warning := difference(ledger, holder, host.wait()):
                        log.warning("%s", warning)
                if self._pause:
                    log.warning("A standby ignores --paused. Use `headwater pause`.")
                self._pause = False
            elif rival and (rival.pid, rival.since) == (holder.pid, holder.since):
                raise LockHeld(holder)
            rival = holder  # seen only once, it may be a dead one's name under a new one's lock
            self._sleep(LOCK_POLL_SECONDS)

    def _lead(self, ledger: "Ledger", term: "Term", host: Host) -> None:
        from headwater.scheduler.sidecar import Sidecar
        from headwater.scheduler.takeover import report_takeover
        from headwater.scheduler.upkeep import collecting

        scheduler = term.scheduler
        if self._on_commit:
            scheduler.on_commit.append(self._on_commit)
        if self._pause:
            scheduler.submit(SetPaused(True), lambda reply: setattr(self, "_pause", False))
        term.companions.enter_context(collecting(self._settings))
        term.begin(host, self._settings.store_url, self._workers, self._executor)
        self._host = None
        if self._differs:
            report_takeover(scheduler.planner, ledger, host.wait().graph)
        scheduler.notice("definitions", None)
        self.report("sidecar", None)
        sidecar = Sidecar(scheduler, ledger, partial(self.report, "sidecar"))
        term.companions.callback(sidecar.close)
        sidecar.load(host.origin, host.wait().graph)
        if self._reload:
            self._follow_edits(term, sidecar, host)
        self._establish()
        self._say(logging.INFO, f"Scheduling {_describe(host)}.")
        self._remark(host)
        self._term = term
        try:
            self._show_troubles(term)
            if self._signals:
                scheduler.drain()
            term.run(lambda: self._signals > 0)
            term.announce_drain()
            if scheduler.running and self._signals == 1:
                log.info(
                    "Letting %s finish. Press Ctrl-C again to stop now.",
                    _count(scheduler.running, "running step"),
                )
                term.run(lambda: self._signals > 1 or not scheduler.running)
            term.abandon_attempts()
        finally:
            self._term = None

    def _follow_edits(self, term: "Term", sidecar: "Sidecar", first: Host) -> None:
        from headwater.scheduler.edits import Edits

        def adopt() -> None:
            if isinstance(outcome := edits.take(), Host):
                try:
                    term.scheduler.renames(outcome.wait().graph)
                except DefinitionError as refusal:
                    outcome.close()
                    outcome = refusal
            if isinstance(outcome, DefinitionError):
                log.error("%s\nThe last good definitions go on running.", outcome)
                term.scheduler.notice("definitions", str(outcome))
            elif outcome is not None:
                term.reload(outcome)
                sidecar.load(outcome.origin, outcome.wait().graph)
                term.scheduler.notice("definitions", None)
                log.info("Reloaded %s.", _describe(outcome))
                self._remark(outcome)

        edits = Edits(first, self._host_started, lambda: term.scheduler.post(adopt))
        term.companions.callback(edits.close)


def _describe(host: Host) -> str:
    return f"{_count(len(host.wait().graph.jobs), 'job')} from {host.origin.target}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
