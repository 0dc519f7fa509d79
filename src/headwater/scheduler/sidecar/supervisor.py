"""The scheduler's side of the sidecar: it keeps the process running, and is its sink."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import TYPE_CHECKING

from headwater.execute.spawner import PLAIN, Spawner
from headwater.model.commands import RecordUpdates, Reply, ReportWatcher
from headwater.model.facts import WatcherHealth
from headwater.model.graph import Graph, Origin
from headwater.model.questions import Answer, Question
from headwater.model.records import Alert
from headwater.model.watch import watcher_ids
from headwater.processes.channel import CallError, Methods
from headwater.processes.helper import Helper
from headwater.processes.pulse import Backoff
from headwater.scheduler import desk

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
    def __init__(
        self,
        scheduler: "Scheduler",
        ledger: "Ledger",
        on_trouble: Callable[[str | None], None] = lambda _: None,
    ) -> None:
        """`on_trouble` is told why the process is down, and None once that is over."""
        self._on_trouble = on_trouble
        self._scheduler = scheduler
        self._ledger = ledger
        self._changed = threading.Condition()
        self._wanted: tuple[Origin, Graph, Spawner] | None = None
        self._closed = False
        self._helper: Helper | None = None
        self._loaded = False  # the process has the definitions, and is not being stopped
        self._storing = 0  # commands that the scheduler has not answered
        self._handling = 0  # alerts that handlers are busy with
        self._errors: dict[str, str | None] = {}  # as last reported, by watcher
        self._thread = threading.Thread(target=self._supervise, name="sidecar", daemon=True)
        self._thread.start()

    def load(self, origin: Origin, graph: Graph, spawner: Spawner = PLAIN) -> None:
        """Follow these definitions from now on. This does not block."""
        needed = graph.alert_handlers or any(asset.watches for asset in graph.assets)
        with self._changed:
            self._wanted = (origin, graph, spawner) if needed else None
            self._changed.notify_all()
        if not needed:
            self._on_trouble(None)

    def close(self) -> None:
        with self._changed:
            self._closed, self._wanted = True, None
            self._changed.notify_all()
        self._thread.join()

    def _supervise(self) -> None:
        backoff = Backoff(FIRST_RESTART_SECONDS, MAX_RESTART_SECONDS)
        while True:
            with self._changed:
                # No cursor may be read while the last process's change to it is on its way.
                self._changed.wait_for(lambda: self._closed or (self._wanted and not self._storing))
                wanted = self._wanted
            if wanted is None:
                return
            started = time.monotonic()
            if (trouble := self._run(wanted)) is None:
                backoff.reset()
            else:
                project = wanted[0].project
                trouble = f"Project {project}: {trouble}" if project else trouble
                log.warning("%s", trouble)
                self._on_trouble(trouble)
                self._fail(wanted[1], trouble, but=set())
                self._wait(wanted, lambda: False, backoff.next(time.monotonic() - started))

    def _wait(self, wanted: object, done: Callable[[], object], seconds: float | None) -> bool:
        with self._changed:
            return bool(
                self._changed.wait_for(lambda: self._wanted is not wanted or done(), seconds)
            )

    def _wake(self, _: object) -> None:
        with self._changed:
            self._changed.notify_all()

    def _run(self, wanted: tuple[Origin, Graph, Spawner]) -> str | None:
        """Run one process until other definitions are wanted, or return why it ended."""
        origin, graph, spawner = wanted
        assets = [asset for asset in graph.assets if asset.watches]
        broken: list[str] = []

        def note_broken(message: str) -> None:
            broken.append(f"{_PROCESS} cannot load the definitions. {message}")

        methods: Methods = {
            "begin": (None, lambda _: (origin, assets)),
            "broken": (str, note_broken),
            "ready": (list[str], partial(self._ready, graph)),
            "cursor": (str, self._ledger.cursor),
            "store": (RecordUpdates, self._store),
            "ask": (Question, self._ask),
            "report": (WatcherHealth, self._report),
        }
        start = partial(spawner.spawn, "headwater.scheduler.sidecar.child")
        try:
            with self._changed:
                helper = Helper(_PROCESS, start, methods, patience_seconds=SILENCE_SECONDS)
                self._helper = helper
        except OSError as error:
            return f"{_PROCESS} could not be started: {error}."
        helper.ended.add_done_callback(self._wake)
        if self._wait(wanted, lambda: helper.ended.done() or self._loaded, LOAD_SECONDS):
            self._wait(wanted, helper.ended.done, None)
        else:
            broken.append(f"{_PROCESS} is stuck in the import of the definitions.")
        self._stop(helper)
        if self._wanted is not wanted:
            return None
        ending = helper.ended.result()
        advice = " If this repeats, look at the Poll functions and the alert handlers."
        again = f"{_PROCESS} {ending}, and is being started again.{'' if ending.frozen else advice}"
        return broken[0] if broken else again

    def _stop(self, helper: Helper) -> None:
        with self._changed:
            self._loaded = False
            # A handler that is cut short would be called again.
            self._changed.wait_for(lambda: helper.ended.done() or not self._handling, STOP_SECONDS)
        helper.call("stop")
        wait([helper.ended], STOP_SECONDS)
        helper.close()
        self._loaded = False  # it may have become ready as it was being stopped

    def _ready(self, graph: Graph, ids: list[str]) -> None:
        message = "It is no longer in the definitions on disk. Load them again."
        self._fail(graph, message, but=set(ids))
        self._on_trouble(None)
        with self._changed:
            self._loaded = True
            self._changed.notify_all()

    def _store(self, command: RecordUpdates) -> Future[None]:
        stored: Future[None] = Future()

        def answer(reply: Reply) -> None:
            if reply.error is None:
                stored.set_result(None)
            else:
                stored.set_exception(CallError(reply.error))
            with self._changed:
                self._storing -= 1
                if not self._loaded:
                    self._changed.notify_all()

        with self._changed:
            self._storing += 1
        self._scheduler.submit(command, answer)
        return stored

    def _ask(self, question: Question) -> Future[Answer]:
        answered: Future[Answer] = Future()
        desk.answer(self._scheduler, self._ledger, question, answered.set_result)
        return answered

    def _report(self, health: WatcherHealth) -> None:
        self._errors[health.watcher] = health.error
        self._scheduler.submit(ReportWatcher(health))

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

    def handle(self, name: str, alert: Alert) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._loaded or self._closed, MAX_RESTART_SECONDS)
            if (helper := self._helper) is None or not self._loaded:
                raise CallError(f"{_PROCESS} is not running.")
            self._handling += 1
        try:
            helper.call("alert", (name, alert)).result(HANDLER_SECONDS)
        except TimeoutError:
            raise CallError("It did not return in time. Give its requests a timeout.") from None
        finally:
            with self._changed:
                self._handling -= 1
                self._changed.notify_all()
