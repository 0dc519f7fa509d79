"""`hw.Simulation`: a user's definitions under the real scheduler, on a virtual clock."""

import logging
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from datetime import date, datetime, timedelta
from typing import Any, Literal, Self

import msgspec

from headwater.define import Alert, asking
from headwater.define.invoke import Resources, call_handler
from headwater.define.params import plain
from headwater.execute.attempt import Runner
from headwater.execute.messages import Partial
from headwater.execute.store import Store
from headwater.ledger import Holder, Ledger
from headwater.model import commands
from headwater.model.errors import NotFoundError, UsageError, suggest
from headwater.model.graph import Graph
from headwater.model.keys import parse_key
from headwater.model.questions import Answer, Question
from headwater.model.reasons import label
from headwater.model.records import Outcome
from headwater.model.selection import Selection
from headwater.model.storage import Changes
from headwater.model.times import format_time, parse_duration, parse_time, to_datetime
from headwater.model.work import Assignment, Result
from headwater.plan import Outlook
from headwater.plan.memory.durations import expected_seconds
from headwater.project import environment
from headwater.scheduler import desk
from headwater.service import Service, forgetting
from headwater.service.quality import Quality, ResultView
from headwater.simulate.batches import Timeline, timeline
from headwater.simulate.pretending import pretend, step_of
from headwater.simulate.projects import Loaded, Projects
from headwater.simulate.views import Run, Status
from headwater.simulate.world import World

Key = str | date


class Simulation:
    """Runs functions in this process, each taking its `expected_duration` of virtual time.

    Time stands still between calls: `update`, `trigger`, `backfill` and `reload` are recorded at
    once, and what follows from them starts, at that same moment, when the clock is next moved.
    """

    def __init__(
        self,
        definitions: Projects,
        start: str | datetime | None = None,
        workers: int = 8,
        *,
        execute: bool = True,
        stubs: Mapping[str, Callable[..., Any]] | None = None,
        resources: Mapping[str, object] | None = None,
        runtime: str | None = None,
        project_workers: Mapping[str, int] | None = None,
    ) -> None:
        if not isinstance(workers, int) or workers < 1:
            raise UsageError(f"workers must be 1 or more, not {workers!r}.", "workers")
        now = float(int(time.time())) if start is None else parse_time(start)
        self._workers = workers
        self._looking: tuple[object, Outlook] | None = None
        self._execute = execute
        self._limits = dict(project_workers or {})
        self._stubs = dict(stubs or {})
        self._overrides = dict(resources or {})
        self._definitions = Loaded(runtime, self._overrides, self._stubs)
        self._runners: dict[str, Runner] = {}
        with ExitStack() as stack:
            self._store = Store(stack.enter_context(tempfile.TemporaryDirectory("-headwater")))
            self._ledger = stack.enter_context(Ledger.throwaway())
            stack.enter_context(environment.temporary())
            self._cleanup = stack
            self._take(definitions, None)
            _check_limits(self._limits, self._definitions.projects)
            self._start(now)
            stack.callback(lambda: self._writer.release())
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    @property
    def now(self) -> datetime:
        return to_datetime(self._world.now)

    # Time.

    def advance(self, duration: str | timedelta) -> None:
        self._world.run_until(self._world.now + parse_duration(duration))

    def until(self, moment: str | datetime) -> None:
        if (end := parse_time(moment)) < self._world.now:
            raise UsageError(
                f"{format_time(end)} has passed: it is {format_time(self._world.now)}.", "moment"
            )
        self._world.run_until(end)

    def outage(self, duration: str | timedelta) -> None:
        """Kill the scheduler and its attempts, wait, and start again from the ledger."""
        end = self._world.now + parse_duration(duration)
        self._writer.release()
        self._start(end)

    # Events.

    def update(
        self,
        asset: object,
        partition: Key | None = None,
        extra: Mapping[str, Any] | None = None,
        data_version: str | None = None,
    ) -> None:
        version = None if data_version is None else str(data_version)
        news = commands.NewUpdate(_name(asset), _key(partition), _plain(extra, "extra"), version)
        self._ask(commands.RecordUpdates((news,)))

    def trigger(
        self,
        job: object,
        partition: Key | None = None,
        params: object = None,
        *,
        publish: bool = True,
    ) -> None:
        self._ask(commands.Trigger(_name(job), _key(partition), _params(params), not publish))

    def build(
        self,
        *jobs: object,
        partition: Key | None = None,
        force: bool = False,
        params: object = None,
    ) -> None:
        """Ask for what `headwater run` would build."""
        self._ask(commands.Build(tuple(map(_name, jobs)), _key(partition), force, _params(params)))

    def backfill(
        self,
        selection: object,
        first: Key | None = None,
        last: Key | None = None,
        only: Literal["missing", "stale", "failed"] | None = None,
        force: bool = False,
        *,
        concurrency: int | None = None,
        quiet: bool = False,
        params: object = None,
    ) -> int:
        """Start a backfill of a selection or a list of them, and return its id."""
        if only not in (None, "missing", "stale", "failed"):
            raise UsageError(f"only must be 'missing', 'stale' or 'failed', not {only!r}.", "only")
        jobs = self._select(selection)
        command = commands.Backfill(
            jobs, _key(first), _key(last), only, force, concurrency, quiet, _params(params)
        )
        return self._ask(command).request or 0

    def steer(self, backfill: int, action: Literal["pause", "resume", "cancel"]) -> None:
        if action not in ("pause", "resume", "cancel"):
            raise UsageError(f"Say 'pause', 'resume' or 'cancel', not {action!r}.", "action")
        self._ask(commands.SteerRequest(backfill, action))

    def mark(self, name: object, first: Key | None = None, last: Key | None = None) -> int:
        """Adopt data that already exists, and return how many partitions that completed."""
        return self._ask(commands.Mark(_name(name), _key(first), _key(last))).count

    def freeze(self, name: object, first: Key | None = None, last: Key | None = None) -> int:
        """Keep a range of partitions from running, and return how many that froze."""
        return self._ask(commands.SetFrozen(_name(name), True, _key(first), _key(last))).count

    def thaw(self, name: object, first: Key | None = None, last: Key | None = None) -> int:
        """Let a range of partitions run again, and return how many that thawed."""
        return self._ask(commands.SetFrozen(_name(name), False, _key(first), _key(last))).count

    def retire(self, name: object, key: str) -> None:
        """Take a key out of a job or an asset, and out of the jobs below that share it."""
        self._ask(commands.SetRetired(_name(name), str(key), True))

    def reinstate(self, name: object, key: str) -> None:
        self._ask(commands.SetRetired(_name(name), str(key), False))

    def forget(self, name: object) -> None:
        """Remove the history and values of a job or an asset that is no longer defined."""
        forgetting.forget(self._service(), _name(name))

    def carry(self, job: object) -> int:
        """Carry completeness over from a job's earlier partition scheme."""
        return self._ask(commands.Carry(_name(job))).count

    def accept(
        self, name: object, partition: Key | None = None, reason: str = "a simulation asked"
    ) -> None:
        """Publish the version that a blocking check has refused."""
        self._ask(commands.Accept(_name(name), _key(partition), reason))

    def cancel(self, run: Run | int) -> None:
        self._ask(commands.CancelRun(run if isinstance(run, int) else run.id))

    def retry(self, run: Run | int) -> None:
        self._ask(commands.RetryRun(run if isinstance(run, int) else run.id))

    def pause(self, *jobs: object) -> None:
        self._ask(commands.SetPaused(True, tuple(map(_name, jobs))))

    def resume(self, *jobs: object, skip_missed: bool = False) -> int:
        """Return how many runs were waiting, and now start."""
        return self._ask(commands.SetPaused(False, tuple(map(_name, jobs)), skip_missed)).count

    def reload(self, definitions: Projects) -> None:
        """Take up changed definitions. If they are broken, the last good ones stay.

        In a workspace, `{"finance": definitions}` reloads that project alone.
        """
        self._take(definitions, self._world.scheduler.renames)
        self._world.limits = self._definitions.limits | self._limits
        self._world.load(self._definitions.graph)

    # Questions.

    def runs(self, job: object = None, partition: Key | None = None) -> list[Run]:
        """Return the runs of a job, or of all, oldest first."""
        name = None if job is None else _name(job)
        key = _key(partition)
        if name is not None and not self._ledger.runs(job=name, limit=1):
            name = self._definitions.topology.job(name).name
        if key is not None and name in self._definitions.topology.jobs:
            key = parse_key(self._definitions.topology.jobs[name].partitions, key)
        found = self._ledger.runs(job=name, key=key, limit=sys.maxsize >> 2)
        return [Run.of(run) for run in reversed(found)]

    def steps(self, run: Run | int) -> dict[str, str]:
        """Return the state of each step and item of a run, as `headwater runs show` has it."""
        detail = self._service().runs.show(run if isinstance(run, int) else run.id)
        return {step.name: step.state for step in detail.steps}

    def status(self, name: object, partition: Key | None = None) -> Status:
        return Status.of(self._outlook().why(_name(name), _key(partition)))

    def grid(
        self, name: object, first: Key | None = None, last: Key | None = None
    ) -> dict[str, str]:
        """Return the state of each due partition, oldest first."""
        return dict(self._outlook().grid(_name(name), _key(first), _key(last)))

    def value(self, asset: object, partition: Key | None = None) -> object:
        """Return the newest stored value of an asset."""
        found = self._definitions.topology.asset(_name(asset))
        key = "" if partition is None else parse_key(found.partitions, partition)
        if (head := self._ledger.archive.head(found.name, found.scheme, key)) is None:
            raise NotFoundError(
                f"{found.name} has no value yet. {self.status(asset, partition).why}"
            )
        return None if head.value is None else self._store.get(head.value)

    def unpublished(self, asset: object, partition: Key | None = None) -> object:
        """Return what the newest run with `publish=False` made of an asset."""
        found = self._definitions.topology.asset(_name(asset))
        key = "" if partition is None else parse_key(found.partitions, partition)
        for run in self._ledger.runs(limit=sys.maxsize >> 2):
            for made in run.outputs:
                if (made.asset, made.key) == (found.name, key):
                    return None if made.value is None else self._store.get(made.value)
        raise NotFoundError(f"No run with publish=False has made {label(found.name, key)}.")

    def quality(self, name: object = None, partition: Key | None = None) -> list[ResultView]:
        """Return the newest result of each check on each partition, failures first."""
        named = None if name is None else _name(name)
        return self._quality().results(named, _key(partition), limit=None).items

    def refused(self, asset: object, partition: Key | None = None) -> object:
        """Return the value that a blocking check has refused."""
        found = self._definitions.topology.asset(_name(asset))
        value = self._quality().refused_version(found, _key(partition)).value
        return None if value is None else self._store.get(value)

    def alerts(self) -> list[Alert]:
        """Return every alert, oldest first."""
        return [
            Alert(a.kind, a.asset, a.key or None, a.message, to_datetime(a.time), a.run, a.id)
            for a in reversed(self._ledger.alerts(limit=sys.maxsize >> 2))
        ]

    def _take(self, given: Projects, vet: Callable[[Graph], object] | None) -> None:
        for project, definitions in self._definitions.take(given, vet).items():
            resources = Resources(definitions, self._overrides)
            self._cleanup.callback(resources.close)
            self._runners[project] = Runner(definitions, self._store, resources, None)

    def _start(self, now: float) -> None:
        self._writer = self._ledger.lock(Holder.here("simulation"))
        graph, limits = self._definitions.graph, self._definitions.limits | self._limits
        self._world: World = World(self._writer, graph, now, self._workers, self._perform, limits)
        self._world.scheduler.on_commit.append(self._deliver)

    def _perform(self, assignment: Assignment) -> tuple[Result, float] | Timeline:
        with asking.through(self._answer):
            return self._attempt(assignment)

    def _answer(self, question: Question) -> Answer:
        return desk.answer_now(self._world.scheduler, self._ledger, question)

    def _attempt(self, assignment: Assignment) -> tuple[Result, float] | Timeline:
        topology, job = self._definitions.topology, assignment.job
        stubbed = job in self._stubs or f"{job}.{assignment.step}" in self._stubs
        real, runner = self._execute or stubbed, self._runners[topology.jobs[job].job.project]
        if assignment.members:
            told: list[Partial] = []
            if real:
                end = runner.run(assignment, told.append)
            else:
                end = Result(assignment.attempt, Outcome.SUCCEEDED)
                results = (pretend(topology, member) for member in assignment.members)
                told.append(Partial([msgspec.structs.replace(r, seconds=1.0) for r in results]))
            return timeline(topology, assignment, told, end)
        result = runner.run(assignment) if real else pretend(topology, assignment)
        seconds = expected_seconds(step_of(topology, assignment))
        # What a mapped step expects is the time of one item.
        return result, seconds if assignment.phase == "call" or not real else 0.0

    def _deliver(self, changes: Changes) -> None:
        for alert in changes.alerts if self._execute else ():
            projects = self._definitions.projects.values()
            for handler in (h for each in projects for h in each.alert_handlers.values()):
                try:
                    call_handler(handler, alert)
                except Exception:  # as under `serve`, a broken handler stops nothing
                    logging.getLogger("headwater").exception("An alert handler failed.")

    def _ask(self, command: commands.Command) -> commands.Reply:
        reply = self._world.apply(command)
        if reply.error is not None:
            raise (NotFoundError if reply.not_found else UsageError)(reply.error, reply.field)
        return reply

    def _quality(self) -> Quality:
        return self._service().quality

    def _service(self) -> Service:
        world = self._world
        return Service(self._ledger, self._store.url, deliver=world.apply, clock=lambda: world.now)

    def _select(self, selection: object) -> tuple[str, ...]:
        parts = selection if isinstance(selection, list | tuple) else [selection]
        return Selection(self._definitions.topology, [_name(part) for part in parts]).backfilled

    def _outlook(self) -> Outlook:
        """Questions at one moment share a look ahead, which is the dear part of an answer."""
        ledger, topology, now = self._ledger, self._definitions.topology, self._world.now
        moment = topology, now, ledger.revision()
        if self._looking is None or self._looking[0] != moment:
            self._looking = moment, Outlook(topology, ledger.snapshot(), ledger.archive, now)
        return self._looking[1]


def _check_limits(limits: Mapping[str, int], projects: Collection[str]) -> None:
    for name, workers in limits.items():
        if not name or name not in projects:
            hint = suggest(str(name), filter(None, projects))
            raise NotFoundError(f"There is no project {name!r}.{hint}", "project_workers")
        if not isinstance(workers, int) or workers < 1:
            raise UsageError(f"{name} needs 1 worker or more, not {workers!r}.", "project_workers")


def _name(thing: object) -> str:
    """A name, or a definition in its place."""
    name = thing if isinstance(thing, str) else getattr(thing, "name", None)
    if not isinstance(name, str):
        raise UsageError(f"Give a name, or an asset, task or DAG, and not {thing!r}.")
    return name


def _key(key: Key | None) -> str | None:
    return key.isoformat() if isinstance(key, date) else key if key is None else str(key)


def _params(given: object) -> dict[str, Any] | None:
    return None if given is None else plain(given)


def _plain(values: Mapping[str, Any] | None, field: str) -> dict[str, Any] | None:
    """Return values as they come back from the ledger, which keeps JSON."""
    try:
        return msgspec.json.decode(msgspec.json.encode(dict(values)), type=dict) if values else None
    except (TypeError, ValueError) as error:
        raise UsageError(f"{field} must be a dict that JSON can hold: {error}.", field) from None
