"""One hold of the ledger's lock, and everything that must end with it."""

import contextlib
import gc
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Self

from headwater.execute import open_executor
from headwater.ledger import Holder, Ledger
from headwater.model.deployments import SINGLE, error_topic
from headwater.model.errors import DefinitionError, UsageError
from headwater.model.facts import PASSING_TOPIC, Observed
from headwater.model.graph import Graph, Origin
from headwater.model.storage import Changes
from headwater.model.work import Assignment
from headwater.processes.launch import give_back_memory
from headwater.scheduler import desk
from headwater.scheduler.clock import SteadyClock
from headwater.scheduler.core import Scheduler
from headwater.scheduler.heartbeat import Heartbeat
from headwater.scheduler.listening.supervisor import Listeners
from headwater.scheduler.openlineage import Emitter
from headwater.scheduler.projects.lineup import Lineup, described, joined
from headwater.scheduler.projects.roster import Change, Roster
from headwater.scheduler.settings import default_workers
from headwater.scheduler.suspects import Suspects

if TYPE_CHECKING:
    from headwater.execute.dask import DaskExecutor
    from headwater.execute.local import LocalExecutor


# A graph and its state are millions of long-lived objects. By Python's default the collector
# would walk them again and again while they are being built.
_COLLECT_AFTER_OBJECTS = 50_000
_LARGE_GRAPH_JOBS = 5000
# A replaced graph is full of cycles, and at that rate would wait long to be collected.
_COLLECT_AFTER_REPLACED_JOBS = 3000


def last_origin(ledger: Ledger) -> Origin:
    if (origin := ledger.origin()) is None:
        raise UsageError(
            "No definitions are named, and none have been loaded here before. Pass -f FILE or "
            "-m MODULE, or set one under [tool.headwater] in pyproject.toml."
        )
    return origin


def _are_large(graphs: Iterable[Graph]) -> bool:
    return sum(len(graph.jobs) for graph in graphs) > _LARGE_GRAPH_JOBS


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """A load makes little garbage and much that stays, which collections would scan for seconds."""
    gc.unfreeze()  # so that the graph before the last can be freed
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        give_back_memory()


class _NoWorkers:
    lease_seconds = 0.0

    def start(self, assignment: Assignment) -> None:
        raise AssertionError("a scheduler that drains starts nothing")

    def stop(self, attempt: int) -> None:
        """None was started."""

    def close(self) -> None:
        """There is nothing to release."""


class Term:
    """Making one takes the lock, or raises `LockHeld`. A fault ends it: nothing is mended in place.

    The lock is given up only once this term's attempts are dead, so that no successor can start
    their replacements beside them.
    """

    def __init__(self, ledger: Ledger, holder: Holder) -> None:
        gc.set_threshold(_COLLECT_AFTER_OBJECTS)
        self._ledger = ledger
        self._executor: LocalExecutor | DaskExecutor | None = None
        self._emitter: Emitter | None = None
        self._renewed = math.inf
        self._replaced_jobs = 0
        self._starting = contextlib.ExitStack()  # closed after the first pass
        self._writer = ledger.lock(holder)
        #: Closed after the workers and before the lock.
        self.companions = contextlib.ExitStack()
        try:
            self._suspects = Suspects(self._writer)
            self.scheduler = Scheduler(
                self._writer,
                SteadyClock(self._tell_of_clock),
                asked_only=holder.role != "scheduler",
                suspects=self._suspects,
            )
            self.roster = Roster(ledger, holder)
            self._heartbeat = Heartbeat(lambda: self.scheduler.passes, self._writer.beat)
            self._writer.listen(self._on_nudge)
        except BaseException:
            self._writer.release()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._starting.close()
        with contextlib.ExitStack() as closing:
            if self._emitter:
                closing.callback(self._emitter.close)
            closing.callback(self._writer.release)
            closing.callback(self.companions.close)
            if self._executor:
                self._executor.close()

    @property
    def running(self) -> int:
        """The attempts to wait for before leaving. Without workers none can be ours."""
        return self.scheduler.running if self._executor else 0

    @property
    def local_trouble(self) -> str | None:
        """Why this machine's workers can take none of the work. A cluster may yet get more."""
        if self._executor is None or self._executor.lease_seconds:
            return None
        planner = self.scheduler.planner
        workers = planner.state.workforce.workers
        if workers and all(worker.problem for worker in workers):
            return workers[0].problem
        if planner.state.attempts or not any(worker.problem for worker in workers):
            return None
        nodes = (
            planner.topology.jobs.get(run.job) for run in planner.state.runs.values() if run.asked
        )
        for project in {node.job.project for node in nodes if node}:
            problems = [worker.problem for worker in workers if worker.serves(project)]
            if problems and all(problems):
                return problems[0]
        return None

    def begin_without_workers(self, lineup: Lineup | None = None) -> None:
        """Take up a lineup's graphs, or else the stored ones."""
        self.scheduler.drain()
        if lineup is None:
            self.scheduler.deploy(self._ledger.topology(), Changes(), _NoWorkers())
        else:
            self._take_up(lineup)

    def begin(self, lineup: Lineup, store_url: str, workers: int | None, url: str | None) -> Change:
        """Start workers for the projects that have loaded, and load their graphs."""
        self._emitter = Emitter.from_environment()
        if self._emitter:
            self._emitter.remember(self._ledger.facts(Observed))
            self.scheduler.on_commit.append(self._emitter.on_commit)
        answer = partial(desk.answer, self.scheduler, self._ledger)
        self._listeners = Listeners(self.scheduler, answer, store_url)
        self.companions.callback(self._listeners.close)
        self._executor = open_executor(
            url,
            store_url,
            self.scheduler.post,
            default_workers() if workers is None else workers,
            answer,
        )
        self._renew()
        return self._take_up(lineup)

    def adopt(self, change: Change) -> Change:
        """Move to newly loaded code, and return what came of it. On the loop's thread only."""
        while change.topology:
            try:
                self.scheduler.renames(change.topology.graph)
                break
            except DefinitionError as refusal:  # which must leave the workers as they are
                change = self.roster.without_renames(change, refusal)
        first = self.roster.topology is None
        stored = self.roster.take(change)
        self._staff(change, stored)
        if change.topology is None:
            if change.taken:
                self.scheduler.planner.recode(change.versions)
            self.scheduler.store(stored)
        else:
            if self._emitter:
                self._emitter.load(change.topology.graph)
            large = not first and _are_large(stored.graphs.values())
            with _uncollected() if large else contextlib.nullcontext():
                self.scheduler.deploy(change.topology, stored, self._executor or _NoWorkers())
            self._replaced_jobs += 0 if first else len(change.topology.jobs)
            if self._replaced_jobs > _COLLECT_AFTER_REPLACED_JOBS:
                self._replaced_jobs = 0
                gc.collect()
        for name, each in stored.deployments.items():
            error = each and each.error and described(name, each.error)
            self.scheduler.notice(error_topic(name), error or None)
        return change

    def run(self, until: Callable[[], bool]) -> None:
        announced = False

        def after_pass() -> bool:
            nonlocal announced
            if not announced:
                self._starting.close()
                self._writer.announce(scheduling=True)
                announced = True
            return until()

        self.wake()
        self.scheduler.run(after_pass)

    def _tell_of_clock(self, message: str) -> None:
        self.scheduler.post(lambda: self.scheduler.notice(f"{PASSING_TOPIC}clock", message))

    def announce_drain(self) -> None:
        self._writer.announce(draining=True)

    def wake(self) -> None:
        """Have `until` checked again. Safe in any thread and in a signal handler."""
        self.scheduler.post(lambda: None)

    def abandon_attempts(self) -> None:
        """Kill what still runs, and record it as lost so that it is not shown as running."""
        if self._executor is None or not self.scheduler.running:
            return
        self._executor.close()
        if self._ledger.origin():
            self.scheduler = Scheduler(self._writer, asked_only=True, suspects=self._suspects)
            self.begin_without_workers()
            self.run(lambda: True)

    def _take_up(self, lineup: Lineup) -> Change:
        done = [load for load in lineup.loads.values() if load.done.is_set()]
        alone = next((x for x in done if x.name == SINGLE and x.loaded and not x.inherited), None)
        if _are_large(load.loaded.graph for load in done if load.loaded):
            self._starting.enter_context(_uncollected())
        self.roster.begin(lineup.paths.origin)
        change = self.adopt(self.roster.weigh(done, set(lineup.loads)))
        if (alone and alone.error) or (not change.graphs and len(done) == len(lineup.loads)):
            raise joined(lineup.errors)  # before the first pass, so nothing of this is stored
        return change

    def _staff(self, change: Change, stored: Changes) -> None:
        if self._executor is None:
            return
        for load in change.taken:
            host = load.hand_over()
            self._listeners.load(load.name, host)
            self._executor.reload(host)
        for name in stored.deployments.keys() - self.roster.running:
            why = None
            if each := stored.deployments[name]:
                why = f"{f'project {name}' if name else 'the project'} is not loaded"
                why += f": {each.error.splitlines()[0]}" if each.error else " yet"
            self._executor.withdraw(name, why)
            self._listeners.withdraw(name)

    def _on_nudge(self) -> None:
        if self._writer.expires() != self._renewed:
            self._renew()
        self._heartbeat.tick()
        self.scheduler.nudge()

    def _renew(self) -> None:
        """Pass the lock's expiry on to the workers, which then die by it even if we are frozen."""
        expires = self._writer.expires()
        if self._executor and expires < math.inf:
            self._renewed = expires
            self._executor.renew(expires)
