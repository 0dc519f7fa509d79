"""A scheduler whose clock moves only when told, with workers that take virtual time."""

import heapq
from collections import deque
from collections.abc import Callable

from headwater.model.commands import Command, Reply
from headwater.model.facts import Worker, Workforce
from headwater.model.graph import Graph
from headwater.model.recoding import new_versions
from headwater.model.records import Failure, Outcome
from headwater.model.storage import Changes, Journal
from headwater.model.times import NEVER, format_duration
from headwater.model.work import Assignment, Result
from headwater.scheduler.core import Scheduler

#: Does an attempt's work at once, and returns its result and the virtual seconds that it takes.
#: For a batch it may return several, of which all but the last are partial.
Perform = Callable[[Assignment], tuple[Result, float] | list[tuple[Result, float]]]


class World:
    """It is its own scheduler's executor."""

    lease_seconds = 0.0

    def __init__(
        self,
        journal: Journal,
        graph: Graph,
        now: float,
        workers: int,
        perform: Perform,
        limits: dict[str, int] | None = None,
    ) -> None:
        self.now = now
        self.scheduler = Scheduler(journal, lambda: self.now)
        self.limits = limits or {}  # of workers, by project
        self._workers = workers
        self._perform = perform
        self._ends: list[tuple[float, int]] = []
        self._results: dict[int, deque[Result]] = {}
        self._graph: Graph | None = None
        self.load(graph)

    def load(self, graph: Graph) -> None:
        tags = {tag: 1e9 for job in graph.jobs for step in job.steps for tag, _ in step.requires}
        versions, self._graph = new_versions(self._graph, graph), graph
        if versions is None:
            self.scheduler.load(graph, None, self)
        else:  # as under `serve`
            self.scheduler.planner.recode(versions)
            self.scheduler.store(Changes(graph=graph))
        self.scheduler.post(
            Workforce((Worker("simulated", self._workers, tags),), limits=self.limits)
        )
        self._pass(decide=False)

    def apply(self, command: Command) -> Reply:
        """Apply a command. What follows from it waits for the clock to move."""
        replies: list[Reply] = []
        self.scheduler.submit(command, replies.append)
        self._pass(decide=False)
        return replies[0]

    def run_until(self, end: float, enough: Callable[[], bool] = lambda: False) -> None:
        """Move the clock to `end`, doing all that falls on the way and at that very moment."""
        self._pass()
        while not enough():
            finishing = self._ends[0][0] if self._ends else NEVER
            if (time := min(finishing, self.scheduler.planner.next_time)) > end:
                self.now = end
                self.scheduler.planner.set_time(end)
                return
            self.now = max(self.now, time)
            while self._ends and self._ends[0][0] <= self.now:
                if results := self._results.get(attempt := heapq.heappop(self._ends)[1]):
                    self.scheduler.post(results.popleft())
                    if not results:
                        del self._results[attempt]
            self._pass()

    def start(self, assignment: Assignment) -> None:
        made = self._perform(assignment)
        timed = made if isinstance(made, list) else [made]
        # The members of a group have timeouts of their own, which `perform` has applied.
        timeout = assignment.timeout_seconds
        if any(member.timeout_seconds for member in assignment.members):
            timeout = None
        if timeout is not None and timed[-1][1] > timeout:
            failure = Failure("timeout", f"It timed out after {format_duration(timeout)}.")
            late = Result(assignment.attempt, Outcome.FAILED, failure=failure), timeout
            timed = [*(each for each in timed if each[1] <= timeout), late]
        self._results[assignment.attempt] = deque(result for result, _ in timed)
        for _, seconds in timed:
            heapq.heappush(self._ends, (self.now + seconds, assignment.attempt))

    def stop(self, attempt: int) -> None:
        if self._results.pop(attempt, None):
            self.scheduler.post(Result(attempt, Outcome.CANCELLED))

    def close(self) -> None:
        self._results.clear()

    def _pass(self, *, decide: bool = True) -> None:
        while self.scheduler.step(decide=decide):
            pass
