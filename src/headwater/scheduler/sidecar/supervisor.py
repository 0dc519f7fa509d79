"""The scheduler's side of the sidecar: it keeps the process running, and is its sink."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from headwater.execute.forker import describe_exit
from headwater.model.commands import RecordUpdates, Reply, ReportWatcher
from headwater.model.errors import HeadwaterError
from headwater.model.facts import WatcherHealth
from headwater.model.graph import Graph, Origin
from headwater.model.records import Alert
from headwater.model.watch import watcher_ids
from headwater.scheduler.alerts import Dispatch
from headwater.scheduler.sidecar.channel import CallError, Channel, Respond

if TYPE_CHECKING:
    from headwater.ledger import Ledger
    from headwater.scheduler.core import Scheduler

FIRST_RESTART_SECONDS = 0.5
MAX_RESTART_SECONDS = 60.0
LOAD_SECONDS = 300.0
SILENCE_SECONDS = 120.0
STOP_SECONDS = 2.0
HANDLER_SECONDS = 300.0
_PROCESS = "The process that runs watchers and alert handlers"

log = logging.getLogger("headwater.watch")


class Sidecar:
    def __init__(self, scheduler: "Scheduler", ledger: "Ledger") -> None:
        self._scheduler = scheduler
        self._ledger = ledger
        self._dispatch = Dispatch(scheduler, ledger)
        self._changed = threading.Condition()
        self._wanted: tuple[Origin, Graph] | None = None
        self._closed = False
        self._channel: Channel | None = None  # of the process, once it has loaded
        self._storing = 0  # commands that the scheduler has not answered
        self._handling = 0  # alerts that handlers are busy with
        self._errors: dict[str, str | None] = {}  # as last reported, by watcher
        self._thread = threading.Thread(target=self._supervise, name="sidecar", daemon=True)
        self._thread.start()

    def load(self, origin: Origin, graph: Graph) -> None:
        """Follow these definitions from now on. This does not block."""
        needed = graph.alert_handlers or any(asset.watches for asset in graph.assets)
        with self._changed:
            self._wanted = (origin, graph) if needed else None
            self._changed.notify_all()
        self._dispatch.load({name: partial(self._handle, name) for name in graph.alert_handlers})

    def close(self) -> None:
        self._dispatch.close()
        with self._changed:
            self._closed, self._wanted = True, None
            self._changed.notify_all()
        self._thread.join()

    def _supervise(self) -> None:
        """On Linux a process dies with the thread that started it, so this one starts all."""
        pause = FIRST_RESTART_SECONDS
        while True:
            with self._changed:
                # No cursor may be read while the last process's change to it is on its way.
                self._changed.wait_for(lambda: self._closed or (self._wanted and not self._storing))
                wanted = self._wanted
            if wanted is None:
                return
            started = time.monotonic()
            trouble = self._run(wanted)
            if trouble is None or time.monotonic() - started > MAX_RESTART_SECONDS:
                pause = FIRST_RESTART_SECONDS
            if trouble is not None:
                log.warning("%s", trouble)
                self._fail(wanted[1], trouble, but=set())
                self._wait(wanted, lambda: False, pause)
                pause = min(pause * 2, MAX_RESTART_SECONDS)

    def _wait(self, wanted: object, done: Callable[[], object], seconds: float) -> bool:
        with self._changed:
            return bool(
                self._changed.wait_for(lambda: self._wanted is not wanted or done(), seconds)
            )

    def _run(self, wanted: tuple[Origin, Graph]) -> str | None:
        """Run one process until other definitions are wanted, or return why it ended."""
        origin, graph = wanted
        ours, theirs = socket.socketpair()
        with ours:
            try:
                with theirs:
                    process = _start(theirs)
            except OSError as error:
                return f"{_PROCESS} could not be started: {error}."
            channel = Channel(ours)
            ended = threading.Event()
            broken: list[str] = []

            def note_broken(message: str, respond: Respond) -> None:
                broken.append(f"{_PROCESS} cannot load the definitions. {message}")
                respond()

            def listen() -> None:
                assets = [asset for asset in graph.assets if asset.watches]
                try:
                    channel.serve(
                        {
                            "begin": lambda _, respond: respond((origin, assets)),
                            "broken": note_broken,
                            "ready": partial(self._ready, channel, graph),
                            "cursor": self._cursor,
                            "store": self._store,
                            "report": self._report,
                        }
                    )
                finally:
                    with self._changed:
                        ended.set()
                        self._changed.notify_all()

            threading.Thread(target=listen, name="sidecar receiver", daemon=True).start()
            if not self._wait(wanted, lambda: ended.is_set() or self._channel, LOAD_SECONDS):
                broken.append(f"{_PROCESS} is stuck in the import of the definitions.")
            elif not self._attend(wanted, channel, ended):
                broken.append(f"{_PROCESS} stopped answering, and is being started again.")
            self._stop(process, channel, ended)
        if self._wanted is not wanted:
            return None
        return (
            broken[0]
            if broken
            else (
                f"{_PROCESS} {describe_exit(process.returncode)}, and is being started again. "
                "If this repeats, look at the Poll functions and the alert handlers."
            )
        )

    def _attend(self, wanted: object, channel: Channel, ended: threading.Event) -> bool:
        """Wait for the process to end or be replaced. Return False if it has frozen instead."""
        while True:
            answer = channel.send("ping", None)
            if self._wait(wanted, ended.is_set, SILENCE_SECONDS):
                return True
            if not answer.done():
                return False

    def _stop(
        self, process: subprocess.Popen[bytes], channel: Channel, ended: threading.Event
    ) -> None:
        with self._changed:
            self._channel = None
            # A handler that is cut short would be called again.
            self._changed.wait_for(lambda: ended.is_set() or not self._handling, STOP_SECONDS)
        channel.send("stop", None)
        ended.wait(STOP_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        channel.hang_up()
        ended.wait()
        self._channel = None  # it may have become ready as it was being stopped

    def _ready(self, channel: Channel, graph: Graph, ids: list[str], respond: Respond) -> None:
        message = "It is no longer in the definitions on disk. Load them again."
        self._fail(graph, message, but=set(ids))
        with self._changed:
            self._channel = channel
            self._changed.notify_all()
        respond()

    def _cursor(self, watcher: str, respond: Respond) -> None:
        try:
            respond(self._ledger.cursor(watcher))
        except HeadwaterError as error:
            respond(error=str(error))

    def _store(self, command: RecordUpdates, respond: Respond) -> None:
        def answer(reply: Reply) -> None:
            respond(error=reply.error)
            with self._changed:
                self._storing -= 1
                if self._channel is None:
                    self._changed.notify_all()

        with self._changed:
            self._storing += 1
        self._scheduler.submit(command, answer)

    def _report(self, health: WatcherHealth, respond: Respond) -> None:
        self._errors[health.watcher] = health.error
        self._scheduler.submit(ReportWatcher(health))
        respond()

    def _fail(self, graph: Graph, trouble: str, but: set[str]) -> None:
        now = time.time()
        for asset in graph.assets:
            for id, watch in zip(watcher_ids(asset), asset.watches, strict=True):
                error = f"{watch.kind} {watch.place}: {trouble}"
                if id not in but and self._errors.get(id) != error:
                    was_good = id in self._errors and self._errors[id] is None
                    self._errors[id] = error
                    health = WatcherHealth(asset.name, id, now if was_good else None, error)
                    self._scheduler.submit(ReportWatcher(health))

    def _handle(self, name: str, alert: Alert) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._channel or self._closed, MAX_RESTART_SECONDS)
            if (channel := self._channel) is None:
                raise CallError(f"{_PROCESS} is not running.")
            self._handling += 1
        try:
            channel.send("alert", (name, alert)).result(HANDLER_SECONDS)
        except TimeoutError:
            raise CallError("It did not return in time. Give its requests a timeout.") from None
        finally:
            with self._changed:
                self._handling -= 1
                self._changed.notify_all()


def _start(connection: socket.socket) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [
            *(sys.executable, "-P", "-u", "-c"),
            "from headwater.scheduler.sidecar.child import main; main()",
            str(connection.fileno()),
        ],
        stdin=subprocess.DEVNULL,
        stdout=2,
        pass_fds=[connection.fileno()],
        start_new_session=True,  # out of reach of the terminal's Ctrl-C
    )
