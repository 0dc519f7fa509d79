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

from headwater.model.commands import Reload, SetPaused
from headwater.model.deployments import SINGLE
from headwater.model.errors import DefinitionError, HeadwaterError
from headwater.model.facts import HELPER_TOPIC
from headwater.model.graph import Origin
from headwater.model.storage import Changes
from headwater.model.wording import count
from headwater.processes.pulse import Backoff
from headwater.scheduler.projects.lineup import GATHER_SECONDS, Lineup, Paths, joined
from headwater.scheduler.settings import Settings
from headwater.scheduler.signing import signature, system_user

if TYPE_CHECKING:
    from headwater.ledger import Ledger
    from headwater.scheduler.takeover import Standby
    from headwater.scheduler.term import Term

log = logging.getLogger("headwater")

LOCK_POLL_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 30.0
YIELD_SECONDS = 3.0  # a standby without the deployed code leaves the lock to others for so long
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
        origin_now: Callable[[], Origin | None] | None = None,
        executor: str | None = None,
        reload: bool = False,
        paused: bool = False,
        replace: bool = False,
        url: str | None = None,
        on_start: Callable[[], None] | None = None,
        on_commit: Callable[[Changes], None] | None = None,
    ) -> None:
        """`on_start` is called once, when this process first leads or stands by.

        `on_commit` is called on the loop's thread after each commit, and must not block.
        `origin_now` finds the origin again for a reload, by when its links may lead elsewhere.
        """
        self._on_commit = on_commit
        self._on_start = on_start
        self._settings = settings
        self._paths = Paths(origin, origin_now) if origin else None
        self._workers = workers
        self._executor = executor
        self._reload = reload
        self._pause = paused
        self._replace = replace
        self._url = url
        self._lineup: Lineup | None = None  # until its term ends
        self._hung_up = False  # a SIGHUP has yet to become a reload
        self._terminal = os.isatty(2)
        self._term: Term | None = None
        self._signals = 0
        self._waiting = False
        self._established = False  # it has led or stood by, so its configuration is sound
        self._stood_by = False  # since its last term
        self._standby: Standby | None = None
        self._troubles: dict[str, str | None] = {}  # by helper
        self._last_said = ""

    def begin_loading(self) -> None:
        """Start on the definitions now, if the caller has other things to do before `serve`."""
        if self._paths and self._lineup is None:
            self._lineup = Lineup(self._paths)
            os.register_at_fork(after_in_child=self._disown_hosts)

    def _disown_hosts(self) -> None:
        for load in self._lineup.loads.values() if self._lineup else ():
            load.disown()

    def serve(self) -> None:
        """Block, on the main thread. The first Ctrl-C or SIGTERM drains, and the second stops."""
        before = {number: signal.signal(number, self._on_signal) for number in _SIGNALS}
        before[signal.SIGHUP] = signal.signal(signal.SIGHUP, self._on_hang_up)
        try:
            self.begin_loading()
            from headwater.ledger import Ledger

            with contextlib.suppress(_Interrupted), Ledger.open(self._settings.db_url) as ledger:
                self._outlast_faults(ledger)
        finally:
            self._drop_lineup()
            for number, handler in before.items():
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

    def _on_hang_up(self, number: int, frame: object) -> None:
        if self._terminal and not os.isatty(2):  # the terminal was closed, which means stop
            self._terminal = False
            self._on_signal(number, frame)
        elif term := self._term:
            term.scheduler.submit(_hang_up_reload())
        else:
            self._hung_up = True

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

    def _establish(self) -> None:
        if not self._established and self._on_start:
            self._on_start()
        self._established = True

    def _drop_lineup(self) -> None:
        lineup, self._lineup = self._lineup, None
        if lineup:
            lineup.close()

    def _outlast_faults(self, ledger: "Ledger") -> None:
        from headwater.ledger import LockHeld
        from headwater.scheduler import (
            serving,  # noqa: F401
            upkeep,  # noqa: F401  while the projects load
        )
        from headwater.scheduler.projects.guarding import intrusion, refusal
        from headwater.scheduler.term import last_origin

        paths = self._paths or Paths(last_origin(ledger))
        lineup = self._lineup = self._lineup or Lineup(paths)
        with self._interruptible():
            whose = intrusion(self._settings, ledger, lineup, serving=not self._reload)
        # If a scheduler holds a ledger that cannot be shared, that is the thing to say.
        if whose and not self._replace and (ledger.shared or not ledger.holder()):
            raise refusal(whose, paths.origin)
        backoff = Backoff(LOCK_POLL_SECONDS, MAX_BACKOFF_SECONDS)
        while not self._signals:
            began = term = None
            if self._established:
                gc.collect()  # the last term's state, which may be what memory ran out on
            try:
                lineup = self._lineup = self._lineup or Lineup(paths)
                if not self._stood_by:
                    self._await_loads(ledger, lineup)
                with self._await_lock(ledger, lineup) as term:
                    began = time.monotonic()
                    self._lead(ledger, term, lineup)
            except HeadwaterError as error:
                if not self._established or isinstance(error, LockHeld):
                    raise
                self._say(logging.ERROR, f"{error} Scheduling starts again once that has passed.")
                if began is not None or isinstance(error, DefinitionError):
                    self._drop_lineup()
                    self._stood_by = False
                    # Each new term reruns what the last one lost, so do not flap quickly.
                    self._sleep(backoff.next(time.monotonic() - began if began else 0.0))
                else:
                    self._sleep(2 * LOCK_POLL_SECONDS)

    def _await_loads(self, ledger: "Ledger", lineup: Lineup) -> None:
        """Wait until there is something to run, or raise why there will not be.

        A single project must load, unless a reload has met this very code and changed nothing.
        """
        stored = ledger.deployments()
        kept = {name for name in lineup.loads if name in stored and stored[name].version}
        for name in list(kept):
            load = lineup.loads[name]
            if stored[name].tried != load.origin or self._reload:
                kept.discard(SINGLE)
            elif load.fallback(stored[name]):  # it may hang again, and the last release is there
                load.start(GATHER_SECONDS)
        with self._interruptible():
            # With no graph stored, a reader would take a slow project's assets for external ones.
            lineup.wait(gather=bool(kept))
        if not (kept or any(load.loaded for load in lineup.loads.values())):
            raise joined(lineup.errors)

    def _await_lock(self, ledger: "Ledger", lineup: Lineup) -> "Term":
        from headwater.ledger import Holder, LockHeld
        from headwater.scheduler.takeover import Standby
        from headwater.scheduler.term import Term

        rival = None
        standby = self._standby = (self._stood_by and self._standby) or Standby(ledger, lineup)
        held_at = time.monotonic()
        while True:
            if (holder := ledger.holder()) is None:
                if self._stood_by:
                    standby.follow()  # the last leader can store nothing more
                    with self._interruptible():
                        lineup.wait(gather=True)
                waited = time.monotonic() - held_at
                if not (self._stood_by and standby.behind) or waited > YIELD_SECONDS:
                    with contextlib.suppress(LockHeld):
                        here = Holder.here("dev" if self._reload else "serve", self._url)
                        return Term(ledger, here)
            elif holder.role != "scheduler":
                self._say(logging.INFO, f"Waiting for {holder} to finish its steps and hand over.")
                ledger.want_lock()
            elif ledger.shared:
                self._establish()
                self._say(logging.INFO, f"Standing by: {holder} leads.")
                self._stood_by, held_at = True, time.monotonic()
                standby.follow()
                if holder.scheduling and (warning := standby.difference()):
                    log.warning("%s", warning)
                if self._hung_up:
                    self._hung_up = False
                    ledger.send([_hang_up_reload()])
                if self._pause:
                    log.warning("A standby ignores --paused. Use `headwater pause`.")
                self._pause = False
            elif rival and (rival.pid, rival.since) == (holder.pid, holder.since):
                raise LockHeld(holder)
            rival = holder  # seen only once, it may be a dead one's name under a new one's lock
            self._sleep(LOCK_POLL_SECONDS)

    def _lead(self, ledger: "Ledger", term: "Term", lineup: Lineup) -> None:
        from headwater.scheduler.serving import Serving
        from headwater.scheduler.takeover import report_takeover
        from headwater.scheduler.upkeep import collecting

        scheduler = term.scheduler
        if self._on_commit:
            scheduler.on_commit.append(self._on_commit)
        if self._pause:
            pause = SetPaused(True, signature=signature(system_user(), "serve --paused"))
            scheduler.submit(pause, lambda reply: setattr(self, "_pause", False))
        term.companions.enter_context(collecting(self._settings))
        for load in lineup.loads.values():
            load.inherited = self._established
        before = ledger.project_graphs() if self._stood_by else {}
        first = term.begin(lineup, self._settings.store_url, self._workers, self._executor)
        report_takeover(scheduler.planner, before.values(), first.graphs.values())
        serving = Serving(term, ledger, lineup, first, self.report, follow_edits=self._reload)
        self._establish()
        jobs = count(len(scheduler.planner.topology.graph.jobs), "job")
        single = lineup.loads.get(SINGLE)
        target = ((single and single.origin) or lineup.paths.origin).target
        self._say(logging.INFO, f"Scheduling {jobs} from {target}.")
        serving.announce(first)
        del before, first  # a reload must be able to free these graphs
        self._term = term
        try:
            self._show_troubles(term)
            if self._hung_up:
                self._hung_up = False
                scheduler.submit(_hang_up_reload())
            if self._signals:
                scheduler.drain()
            term.run(lambda: self._signals > 0)
            term.announce_drain()
            if scheduler.running and self._signals == 1:
                log.info(
                    "Letting %s finish. Press Ctrl-C again to stop now.",
                    count(scheduler.running, "running step"),
                )
                term.run(lambda: self._signals > 1 or not scheduler.running)
            term.abandon_attempts()
        finally:
            self._term = None


def _hang_up_reload() -> Reload:
    """A signal does not say who sent it, so the audit trail names the account that serves."""
    return Reload(signature=signature(system_user(), "SIGHUP"))
