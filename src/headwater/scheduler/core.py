"""The loop that joins the planner to the ledger, a clock and an executor.

Each pass applies what has arrived, lets the planner decide, commits the lot in one transaction,
and only then starts attempts and answers commands. A crash therefore leaves either the whole pass
or none of it, and nothing outside has heard of a pass that was lost.
"""

import mmap
import os
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from queue import Empty, SimpleQueue

from headwater.model.access import Action
from headwater.model.commands import Command, Forget, Reload, Reply
from headwater.model.errors import HeadwaterError
from headwater.model.facts import Workforce
from headwater.model.graph import Graph, Origin
from headwater.model.names import redact
from headwater.model.renames import Renames, declared_renames, pending_renames
from headwater.model.storage import Changes, Journal
from headwater.model.topology import Topology
from headwater.model.work import Executor, Report, Result
from headwater.plan import Planner
from headwater.scheduler.audit import action_of
from headwater.scheduler.batches import Started, assignments
from headwater.scheduler.crossing import placed
from headwater.scheduler.suspects import Order, Suspects

_BATCH = 1000  # things applied in one transaction, from the queue and again from the inbox
_LONGEST_SLEEP_SECONDS = 5.0  # bounds how long a jump of the clock goes unnoticed
_LONGEST_GATHER_SECONDS = 0.005
_RESERVE_BYTES = 16 << 20

Item = Report | Order | Callable[[], None]


class Scheduler:
    """With `asked_only` it serves people's requests and starts nothing else.

    With `suspects`, a command that brought down the last scheduler is refused.
    """

    def __init__(
        self,
        writer: Journal,
        clock: Callable[[], float] = time.time,
        *,
        asked_only: bool = False,
        suspects: Suspects | None = None,
    ) -> None:
        #: Called on the loop's thread after each commit; they must not block.
        self.on_commit: list[Callable[[Changes], None]] = []
        #: Begins a reload, and calls back from any thread when it is over. Only a server has one.
        self.on_reload: Callable[[Reload, Callable[[Reply], None]], None] | None = None
        self.planner = Planner(writer.snapshot(), writer.archive, clock(), asked_only=asked_only)
        self.passes = 0
        self._writer = writer
        self._suspects = suspects
        self._clock = clock
        self._executor: Executor | None = None
        self._items: SimpleQueue[Item] = SimpleQueue()
        self._answers: list[Callable[[], None]] = []
        self._replies: dict[int, Reply] = {}  # by inbox row, since the last commit
        self._actions: list[Action] = []  # likewise
        self._inbox_due = True
        self._definitions: Changes | None = None  # to go with the next commit
        self._deploys = 0
        self._just_started: set[int] = set()  # by the last pass that started any, and not yet over
        self._gather_until = 0.0  # by `time.monotonic()`
        self._versions: dict[str, str] = {}  # by project
        self._reloading: set[int | None] = set()  # rows of the inbox whose replies will come

    @property
    def running(self) -> int:
        """How many attempts are under way."""
        return len(self.planner.state.attempts)

    def renames(self, graph: Graph) -> Renames:
        """Raises `DefinitionError` if the ledger cannot follow them. For the loop's thread."""
        if not declared_renames(graph):
            return Renames()
        self._commit()
        return pending_renames(graph, self._writer.snapshot().facts)

    def load(self, graph: Graph, origin: Origin | None, executor: Executor) -> None:
        """Take up a single project's definitions, first or changed. For the loop's thread."""
        self.deploy(Topology(graph), Changes(graph=graph, origin=origin), executor)

    def deploy(self, topology: Topology, stored: Changes, executor: Executor) -> None:
        """Take up the merged graph, and store what it was merged from. For the loop's thread."""
        self.planner.set_time(self._clock())
        if renames := self.renames(topology.graph):
            # The graph goes with them, or a restart would load the old names again.
            self._writer.rename(renames, stored)
            self.planner.reread(self._writer.snapshot(), renames)
        self.planner.load(topology)
        self._executor = executor
        self._deploys += 1
        self.store(stored)
        self.nudge()

    def store(self, definitions: Changes) -> None:
        """Add news of the projects to this pass. For the loop's thread."""
        self._definitions = self._definitions or Changes()
        self._definitions.add_definitions(definitions)
        self._versions |= {n: each.version for n, each in definitions.deployments.items() if each}

    def notice(self, topic: str, message: str | None) -> None:
        """Show people a message, or withdraw it. Call it on the loop's thread."""
        self.planner.notice(topic, message)
        self.post(_nothing)

    def post(self, item: Item) -> None:
        """Hand the loop a report, or a function to call. Safe in any thread or signal handler."""
        self._items.put(item)

    def submit(self, command: Command, on_reply: Callable[[Reply], None] | None = None) -> None:
        """Apply a command. The reply comes, on the loop's thread, once it is committed."""
        self.post(Order(command, None, on_reply))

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
            with _reserve():
                return self._loop(until)
        except HeadwaterError:
            raise
        except MemoryError:
            pass  # leaving this block frees what the pass had built
        except Exception as error:
            # The state in memory may be half changed, but the ledger has only whole passes.
            raise HeadwaterError(_fault(error)) from error
        raise HeadwaterError("The scheduler ran out of memory. Nothing that was stored is lost.")

    def _loop(self, until: Callable[[], bool]) -> None:
        self.step()
        while not until():
            wait = min(self.planner.next_time - self._clock(), _LONGEST_SLEEP_SECONDS)
            self.step(None if self._inbox_due else self._gather(self._next(wait)))

    def _next(self, seconds: float) -> Item | None:
        try:
            return self._items.get(timeout=max(seconds, 0))
        except Empty:
            return None

    def _gather(self, item: Item | None) -> Item | None:
        """Apply results for as long as more are about to come, and return what came instead.

        Short attempts that start together end together, and a commit costs much the same for all
        of them as for one. The wait ends by the time that another pass would have taken.
        """
        while isinstance(item, Result) and self._just_started - {item.attempt}:
            if time.monotonic() >= self._gather_until:
                break
            self.planner.set_time(self._clock())
            self._take(item)
            item = self._next(self._gather_until - time.monotonic())
        return item

    def step(self, first: Item | None = None, *, decide: bool = True) -> bool:
        """Deal with what has arrived, and say whether more has arrived meanwhile."""
        self.planner.set_time(self._clock())
        items = [] if first is None else [first]
        items += [self._items.get_nowait() for _ in range(min(self._items.qsize(), _BATCH))]
        items += self._read_inbox()
        shared: list[Item] = []
        begun = False
        for item in items:
            if self._suspects and isinstance(item, Order) and self._suspects.needs_own_pass(item):
                if shared or not begun:  # or it would share its pass with what time has brought
                    self._pass(shared, decide)
                self._pass([item], decide, alone=True)
                shared, begun = [], True
            else:
                shared.append(item)
        if shared or not begun:
            self._pass(shared, decide)
        return self._inbox_due or not self._items.empty()

    def _pass(self, items: Sequence[Item], decide: bool, *, alone: bool = False) -> None:
        planner, suspects, began = self.planner, self._suspects, time.monotonic()
        orders = [item for item in items if isinstance(item, Order)]
        with suspects.applying(orders, alone=alone) if suspects and orders else nullcontext():
            for item in items:
                self._take(item)
            executor = self._executor
            starts, stops = (
                planner.decide(executor.lease_seconds) if executor and decide else ([], [])
            )
            for run, started in starts if self._versions else ():
                project = planner.topology.jobs[run.job].job.project
                run.version = started.version = self._versions.get(project, "")
            self._commit()
        self.passes += 1
        if executor:
            for attempt in stops:
                executor.stop(attempt)
            if starts:
                self._start(executor, starts, began)
            planner.state.trim()

    def _start(self, executor: Executor, starts: Sequence[Started], pass_began: float) -> None:
        self._just_started = set()
        for each in assignments(self.planner, starts):
            executor.start(placed(self.planner.topology, each, self._deploys))
            self._just_started.add(each.attempt)
        now = time.monotonic()
        self._gather_until = now + min(now - pass_began, _LONGEST_GATHER_SECONDS)

    def _take(self, item: Item) -> None:
        if isinstance(item, Result):
            self._just_started.discard(item.attempt)
            self.planner.finish(item)
        elif isinstance(item, Workforce):
            self.planner.staff(item)
        elif not isinstance(item, Order):
            item()
        elif isinstance(item.command, Reload) and self.on_reload:
            self._reloading.add(item.row)
            # A reload takes several commits. It is recorded before them all, whatever comes of it.
            self._actions += filter(None, [action_of(item.command, Reply(), self.planner.state)])
            self.on_reload(item.command, lambda reply: self.post(partial(self._reply, item, reply)))
        else:
            self._reply(item, self._apply(item))

    def _reply(self, order: Order, reply: Reply) -> None:
        if order.row is not None:
            self._replies[order.row] = reply
            self._reloading.discard(order.row)
        if order.on_reply is not None:
            self._answers.append(partial(order.on_reply, reply))

    def _apply(self, order: Order) -> Reply:
        command = self._suspects.vet(order) if self._suspects else order.command
        if isinstance(command, Reply):
            return command
        try:
            reply = self.planner.apply(command)
            action = action_of(command, reply, self.planner.state)
            actions = [action] if action else []
            if isinstance(command, Forget) and not (command.only_check or reply.error):
                self._forget(command.name, actions)
            else:
                self._actions += actions
            return reply
        except (HeadwaterError, MemoryError):
            raise
        except Exception as error:
            if order.row is not None:  # here the cause is known, which `Suspects` could not tell
                self._writer.commit(Changes(replies={order.row: Reply(_fault(error))}))
            raise

    def _forget(self, name: str, actions: list[Action]) -> None:
        self._commit()
        self._writer.forget(name, Changes(actions=actions))
        self.planner.reread(self._writer.snapshot(), Renames())
        self.planner.load(self.planner.topology)

    def _read_inbox(self) -> list[Order]:
        if not self._inbox_due:
            return []
        self._inbox_due = False
        if self._executor is None:
            return []  # commands wait there for the definitions
        orders = [Order(command, row) for row, command in self._writer.inbox(_BATCH)]
        self._inbox_due |= len(orders) == _BATCH
        if self._suspects:
            self._suspects.forget_answered(orders)
        return [order for order in orders if order.row not in self._reloading]

    def _commit(self) -> None:
        changes = self.planner.state.take_changes()
        changes.replies, self._replies = self._replies, {}
        changes.actions, self._actions = self._actions, []
        if self._definitions is not None:
            changes.add_definitions(self._definitions)
            self._definitions = None
        if changes:
            self._writer.commit(changes)
            for listener in self.on_commit:
                listener(changes)
        answers, self._answers = self._answers, []
        for answer in answers:
            answer()


def _reserve() -> AbstractContextManager[object]:
    """Hold address space and never touch it. Under a cap, it leaves room to shut down in."""
    try:
        return mmap.mmap(-1, _RESERVE_BYTES)
    except OSError:
        return nullcontext()


def _fault(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    return redact(
        f"Headwater met a fault of its own ({type(error).__name__}: {error}, at {place}). "
        "Nothing that was stored is lost. Please report it."
    )


def _nothing() -> None:
    """Posted to wake the loop."""
