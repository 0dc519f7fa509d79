"""The scheduler's side: it starts the process once a step listens, and ends waits with its events.

All its state belongs to the scheduler's loop, to which other threads post.
"""

import threading
import time
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from headwater.execute.host import Host
from headwater.model.commands import EndWait
from headwater.model.facts import HELPER_TOPIC
from headwater.model.flow import listeners, split_item
from headwater.model.questions import Answer, Desk, Question
from headwater.model.records import Outcome, Run
from headwater.model.storage import Changes
from headwater.processes.channel import CallError, Methods
from headwater.processes.helper import Helper
from headwater.processes.pulse import Backoff
from headwater.scheduler.core import Scheduler

_PROCESS = "The process that runs the triggers of deferred tasks"
_FAREWELL_SECONDS = 10.0  # for the triggers of cancelled runs to stop their remote work


class Listeners:
    """A project has a process of its own, and only if one of its steps can listen."""

    def __init__(self, scheduler: Scheduler, desk: Desk, store_url: str) -> None:
        self._make = partial(_Listening, scheduler, desk, store_url)
        self._projects: dict[str, _Listening] = {}
        scheduler.on_commit.append(self._on_commit)

    def load(self, project: str, host: Host) -> None:
        """Listen with these definitions from now on. Each trigger starts afresh."""
        self.withdraw(project)
        if jobs := {j.name for j in host.wait().graph.jobs if any(step.flow for step in j.steps)}:
            self._projects[project] = self._make(project, host, jobs)

    def withdraw(self, project: str) -> None:
        if listening := self._projects.pop(project, None):
            listening.close()

    def close(self) -> None:
        for project in list(self._projects):
            self.withdraw(project)

    def _on_commit(self, changes: Changes) -> None:
        for listening in self._projects.values():
            listening.on_commit(changes)


class _Listening:
    def __init__(
        self,
        scheduler: Scheduler,
        desk: Desk,
        store_url: str,
        project: str,
        host: Host,
        jobs: set[str],
    ) -> None:
        self._scheduler = scheduler
        self._desk = desk
        self._setup = host.origin, store_url
        self._start = partial(host.spawner.spawn, "headwater.scheduler.listening.child")
        self._topic = f"{HELPER_TOPIC}triggers:{project}"
        self._jobs = jobs
        self._helper: Helper | None = None
        self._heard: dict[int, dict[str, tuple[int, Future[Any]]]] = {}  # by run and step
        self._stopping: set[Future[Any]] = set()
        self._backoff = Backoff(1.0, 60.0)
        self._started = 0.0
        self._retry: threading.Timer | None = None
        scheduler.post(self._begin_again)

    def close(self) -> None:
        self._jobs = set()
        wait(self._stopping, _FAREWELL_SECONDS)
        self._hang_up()

    def _hang_up(self) -> None:
        helper, self._helper, self._heard = self._helper, None, {}
        if self._retry:
            self._retry.cancel()
            self._retry = None
        if helper:
            helper.close()

    def _begin_again(self) -> None:
        if not self._jobs:
            return
        if self._topic in self._scheduler.planner.state.notices:
            self._scheduler.notice(self._topic, None)
        self._hang_up()
        runs = self._scheduler.planner.state.runs
        for each in listeners(run for run in runs.values() if run.job in self._jobs):
            self._follow(runs[each.run], each.step)

    def on_commit(self, changes: Changes) -> None:
        runs = self._scheduler.planner.state.runs
        for run in changes.runs:
            if run.id in self._heard and (run.cancelling or not run.live):
                for step in list(self._heard[run.id]):
                    self._follow(run, step)
        attempts = (
            a for a in changes.attempts if a.outcome is Outcome.WAITING or a.run in self._heard
        )
        for id, step in (*((each.run, each.step) for each in attempts), *changes.steps):
            if id in runs and runs[id].job in self._jobs:
                self._follow(runs[id], step)

    def _follow(self, run: Run, step: str) -> None:
        """Bring the process up to date on one step."""
        progress = run.steps.get(step)
        going = run.live and not run.cancelling and progress and progress.outcome is None
        resting = progress.resting if progress and going else None
        heard = self._heard.get(run.id, {}).get(step)
        if heard and self._helper and not (resting and resting.attempt == heard[0]):
            self._forget(run.id, step)
            self._helper.call("drop", (heard[0], not going))
            if not going:
                self._stopping = {each for each in self._stopping if not each.done()} | {heard[1]}
        elif heard:
            return
        if resting is None or resting.subject is None or not (helper := self._running()):
            return
        name = item[0] if (item := split_item(step)) else step
        wanted = {"attempt": resting.attempt, "job": run.job, "step": name, "state": resting.state}
        event = helper.call("listen", wanted)
        self._heard.setdefault(run.id, {})[step] = resting.attempt, event
        arrived = partial(self._arrived, helper, EndWait(run.id, step, resting.attempt, {}), event)
        event.add_done_callback(lambda _: self._scheduler.post(arrived))

    def _forget(self, run: int, step: str) -> None:
        del self._heard[run][step]
        if not self._heard[run]:
            del self._heard[run]

    def _running(self) -> Helper | None:
        if self._helper is None and self._retry is None:
            methods: Methods = {
                "begin": (None, lambda _: self._setup),
                "ask": (Question, self._ask),
            }
            self._started = time.monotonic()
            try:
                self._helper = Helper(_PROCESS, self._start, methods)
            except OSError as error:
                self._fail(f"{_PROCESS} could not be started: {error}.")
        return self._helper

    def _ask(self, question: Question) -> Future[Answer]:
        answer: Future[Answer] = Future()
        self._desk(question, answer.set_result)
        return answer

    def _arrived(self, helper: Helper, end: EndWait, event: Future[Any]) -> None:
        if helper is not self._helper:
            return
        try:
            if (found := event.result()) is not None:
                self._scheduler.submit(EndWait(end.run, end.step, end.attempt, found))
        except CallError as error:
            if self._heard.get(end.run, {}).get(end.step, (0, None))[1] is event:
                self._fail(f"Deferred tasks cannot go on for now. {error}")

    def _fail(self, trouble: str) -> None:
        """The steps go on waiting, and a new process takes them all up after a pause."""
        if self._retry is None:
            self._scheduler.notice(self._topic, trouble)
            seconds = self._backoff.next(time.monotonic() - self._started)
            self._retry = threading.Timer(seconds, self._scheduler.post, [self._begin_again])
            self._retry.daemon = True
            self._retry.start()
