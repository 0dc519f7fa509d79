"""The loop that joins the planner to the ledger, a clock and an executor.

Each pass applies what has arrived, lets the planner decide, commits the lot in one transaction,
and only then starts attempts and answers commands. A crash therefore leaves either the whole pass
or none of it, and nothing outside has heard of a pass that was lost.
"""

import os
import time
import traceback
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue

from headwater.model.commands import Command, Reply
from headwater.model.errors import HeadwaterError
from headwater.model.facts import Workforce
from headwater.model.graph import Graph, Origin
from headwater.model.names import redact
from headwater.model.storage import Changes, Journal
from headwater.model.topology import Topology
from headwater.model.work import Executor, Report, Result
from headwater.plan import Planner
from headwater.scheduler.assignments import assignment

_BATCH = 1000  # things applied in one transaction, from the queue and again from the inbox
_LONGEST_SLEEP_SECONDS = 5.0  # bounds how long a jump of the clock goes unnoticed

Item = Report | Callable[[], None]


class Scheduler:
    """With `asked_only` it serves people's requests and starts nothing else."""

    def __init__(
        self, writer: Journal, clock: Callable[[], float] = time.time, *, asked_only: bool = False
    ) -> None:
        #: Called on the loop's thread after each commit; they must not block.
        self.on_commit: list[Callable[[Changes], None]] = []
        self.planner = Planner(writer.snapshot(), writer.archive, clock(), asked_only=asked_only)
        self._writer = writer
        self._clock = clock
        self._executor: Executor | None = None
        self._items: SimpleQueue[Item] = SimpleQueue()
        self._answers: list[Callable[[], None]] = []
        self._inbox_due = True
        self._loaded: tuple[Graph, Origin | None] | None = None

    @property
    def running(self) -> int:
        """How many attempts are under way."""
        return len(self.planner.state.attempts)

    @property
    def idle(self) -> bool:
        """Whether nothing is running and nothing that people asked for can move."""
        return self._items.empty() and not self._inbox_due and self.planner.idle

    def load(self, graph: Graph, origin: Origin | None, executor: Executor) -> None:
        """Take up definitions, first or changed. Call it on the loop's thread."""
        self.planner.set_time(self._clock())
        self.planner.load(Topology(graph))
        self._executor = executor
        self._loaded = graph, origin
        self.nudge()

    def notice(self, topic: str, message: str | None) -> None:
        """Show people a message, or withdraw it. Call it on the loop's thread."""
        self.planner.notice(topic, message)
        self.post(_nothing)

    def post(self, item: Item) -> None:
        """Hand the loop a report, or a function to call. Safe in any thread or signal handler."""
        self._items.put(item)

    def submit(self, command: Command, on_reply: Callable[[Reply], None] | None = None) -> None:
        """Apply a command. The reply comes, on the loop's thread, once it is committed."""
        self.post(partial(self._apply, command, on_reply))

    def nudge(self) -> None:
        """Say that the inbox may have something. The ledger's listener also polls this way."""
        self._inbox_due = True
        self.post(_nothing)

    def drain(self) -> None:
        """Start no more attempts."""
        self.post(self.planner.drain)

    def run(self, until: Callable[[], bool]) -> None:
        """Make passes until told to stop. After an error, make a new scheduler."""
        try:
            self._loop(until)
        except HeadwaterError:
            raise
        except Exception as error:
            # The state in memory may be half changed, but the ledger has only whole passes.
            raise HeadwaterError(_fault(error)) from error

    def _loop(self, until: Callable[[], bool]) -> None:
        self.step()
        while not until():
            wait = min(self.planner.next_time - self._clock(), _LONGEST_SLEEP_SECONDS)
            try:
                first = self._items.get(timeout=max(wait, 0)) if not self._inbox_due else None
            except Empty:
                first = None
            self.step(first)

    def step(self, first: Item | None = None, *, decide: bool = True) -> bool:
        """Make one pass, and say whether more has already arrived for the next."""
        planner = self.planner
        planner.set_time(self._clock())
        if first is not None:
            self._take(first)
        for _ in range(min(self._items.qsize(), _BATCH)):
            self._take(self._items.get_nowait())
        if self._executor is None:
            self._inbox_due = False  # commands wait there for the definitions
            self._commit(planner.state.take_changes())
            return not self._items.empty()
        replies = self._read_inbox() if self._inbox_due else {}
        starts, stops = planner.decide(self._executor.lease_seconds) if decide else ([], [])
        changes = planner.state.take_changes()
        changes.replies = replies
        self._commit(changes)
        for attempt in stops:
            self._executor.stop(attempt)
        for run, started in starts:
            self._executor.start(assignment(planner, run, started))
        planner.state.trim()
        return self._inbox_due or not self._items.empty()

    def _take(self, item: Item) -> None:
        if isinstance(item, Result):
            self.planner.finish(item)
        elif isinstance(item, Workforce):
            self.planner.staff(item)
        else:
            item()

    def _apply(self, command: Command, on_reply: Callable[[Reply], None] | None) -> None:
        reply = self.planner.apply(command)
        if on_reply is not None:
            self._answers.append(partial(on_reply, reply))

    def _read_inbox(self) -> dict[int, Reply]:
        self._inbox_due = False
        rows = self._writer.inbox(_BATCH)
        self._inbox_due |= len(rows) == _BATCH
        replies = {}
        for row, command in rows:
            try:
                replies[row] = self.planner.apply(command)
            except HeadwaterError:
                raise
            except Exception as error:
                # Refuse it, or it would bring down every scheduler that comes after this one.
                self._writer.commit(Changes(replies={row: Reply(_fault(error))}))
                raise
        return replies

    def _commit(self, changes: Changes) -> None:
        if self._loaded is not None:
            (changes.graph, changes.origin), self._loaded = self._loaded, None
        if changes:
            self._writer.commit(changes)
            for listener in self.on_commit:
                listener(changes)
        answers, self._answers = self._answers, []
        for answer in answers:
            answer()


def _fault(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    return redact(
        f"Headwater met a fault of its own ({type(error).__name__}: {error}, at {place}). "
        "Nothing that was stored is lost. Please report it."
    )


def _nothing() -> None:
    """Posted to wake the loop."""
