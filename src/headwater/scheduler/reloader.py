"""Loads projects again while the scheduler runs. The loop only takes up what is ready."""

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from headwater.model.commands import Reload, Reply
from headwater.model.deployments import SHOWN_SINGLE, SINGLE
from headwater.model.errors import UsageError, suggest
from headwater.scheduler.projects.lineup import GATHER_SECONDS, Lineup, described
from headwater.scheduler.projects.load import Load, load_seconds
from headwater.scheduler.projects.roster import Change
from headwater.scheduler.term import Term

log = logging.getLogger("headwater")

_GOES_ON = "The last good definitions go on running."


class _Closed(Exception):
    """The term ended while this waited for its loop."""


@dataclass
class _Request:
    waiting: set[str]  # the projects whose loads have yet to be taken or refused
    reply: Callable[[Reply], None]
    gather_until: float = field(default_factory=lambda: time.monotonic() + GATHER_SECONDS)
    errors: list[str] = field(default_factory=list)


class Reloader:
    """It takes over the loads that were not done when the term began.

    `on_change` is called on the loop's thread, in the pass that commits the change.
    """

    def __init__(
        self, term: Term, lineup: Lineup, first: Change, on_change: Callable[[Change], None]
    ) -> None:
        self._term = term
        self._roster = term.roster
        self._paths = lineup.paths
        self._on_change = on_change
        self._names = set(lineup.loads)
        self._loads: dict[str, Load] = {}
        self._requests: list[_Request] = []
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._closed: Future[None] = Future()
        slow = [load for load in lineup.loads.values() if load not in first.loads]
        self._work.put(partial(self._start, slow + self._fallbacks(first), load_seconds()))
        self._thread = threading.Thread(target=self._run, name="reloader", daemon=True)
        self._thread.start()

    def ask(self, command: Reload, reply: Callable[[Reply], None], *, timed: bool = True) -> None:
        """Any thread may call it. `reply` is called on another, once every load has ended."""
        self._work.put(partial(self._begin, command, reply, timed))

    def close(self) -> None:
        """Requests go unanswered, and so stay in the inbox for the next scheduler."""
        self._closed.set_result(None)
        self._wake()
        self._thread.join()
        for load in self._loads.values():
            load.close()

    def _wake(self) -> None:
        self._work.put(lambda: None)

    def _run(self) -> None:
        try:
            while not self._closed.done():
                now = time.monotonic()
                waits = [r.gather_until - now for r in self._requests if r.gather_until > now]
                with contextlib.suppress(queue.Empty):
                    self._work.get(timeout=min(waits, default=None))()
                self._adopt()
        except _Closed:
            pass
        except Exception as error:  # without this thread nothing could be deployed again
            self._term.scheduler.post(partial(_raise, error))

    def _begin(self, command: Reload, reply: Callable[[Reply], None], timed: bool) -> None:
        name = command.project
        if name == SHOWN_SINGLE and not self._paths.is_workspace:
            name = SINGLE
        try:
            makers = self._paths.read()
        except UsageError as error:
            log.error("%s\n%s", error, _GOES_ON)
            reply(Reply(str(error)))
            return
        if name is not None and name not in makers.keys() | self._names:
            known = [each or SHOWN_SINGLE for each in makers]
            message = f"There is no project {name!r}.{suggest(name, known)}"
            reply(Reply(f"{message} The server has: {', '.join(known)}.", "project", True))
            return
        concerned = makers.keys() | self._names if name is None else {name}
        self._names = (self._names | concerned) - (concerned - makers.keys())
        loads = [make() for each, make in makers.items() if each in concerned]
        for load in loads:
            load.asked = True
        for gone in self._loads.keys() - self._names:
            self._loads.pop(gone).close()
        self._requests.append(_Request({load.name for load in loads}, reply))
        self._start(loads, (command.timeout_seconds or load_seconds()) if timed else None)

    def _start(self, loads: Sequence[Load], seconds: float | None) -> None:
        for load in loads:
            if earlier := self._loads.pop(load.name, None):
                earlier.close()  # an import that hangs yields to the next
            self._loads[load.name] = load
            load.when_done(self._wake)
            load.start(seconds)
        if loads:
            self._term.scheduler.post(
                partial(self._term.scheduler.store, self._roster.note_loading(loads))
            )

    def _ready(self) -> list[Load]:
        done = {name for name, load in self._loads.items() if load.done.is_set()}
        held: set[str] = set()
        for request in self._requests:
            request.waiting &= self._names
            if request.waiting - done and time.monotonic() < request.gather_until:
                held |= request.waiting
        return [load for name, load in self._loads.items() if name in done - held]

    def _adopt(self) -> None:
        loads = self._ready()
        # A project that is taken out waits too, since another may be taking over its assets.
        removes = self._roster.deployments.keys() - self._names
        if loads or (removes and not all(request.waiting for request in self._requests)):
            change = self._apply(self._roster.weigh(loads, set(self._names)))
            for load in loads:
                del self._loads[load.name]
                load.close()
                for request in self._requests:
                    if load.name in request.waiting and load.error:
                        kept = f"\n{_GOES_ON}" if load.name in self._roster.running else ""
                        request.errors.append(described(load.name, load.error) + kept)
                    request.waiting.discard(load.name)
            self._start(self._fallbacks(change), load_seconds())
        for request in [each for each in self._requests if not each.waiting]:
            self._requests.remove(request)
            request.reply(Reply("\n".join(request.errors) or None))

    def _apply(self, change: Change) -> Change:
        applied: Future[Change] = Future()

        def on_loop() -> None:
            if not self._closed.done():
                final = self._term.adopt(change)
                self._on_change(final)
                applied.set_result(final)

        self._term.scheduler.post(on_loop)
        either: list[Future[Any]] = [applied, self._closed]
        wait(either, return_when=FIRST_COMPLETED)
        if not applied.done():
            raise _Closed
        return applied.result()

    def _fallbacks(self, change: Change) -> list[Load]:
        down = [load for load in change.loads if load.name not in self._roster.running]
        found = (load.fallback(self._roster.deployments.get(load.name)) for load in down)
        return [load for load in found if load]


def _raise(error: Exception) -> None:
    raise error
