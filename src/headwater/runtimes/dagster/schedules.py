"""Dagster's schedules.

One that asks for the same at every tick becomes a native `Schedule`, which the timetable and the
forecast can see through. Any other is a job that calls the schedule's function and launches runs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

import dagster as dg

from headwater import define
from headwater.compat.crons import cron_of
from headwater.compat.dagster_terms import tag_options
from headwater.define import arguments, asking
from headwater.define.conditions import parse_cron
from headwater.define.location import located
from headwater.define.registry import Definition
from headwater.model.commands import CursorChange, RecordUpdates
from headwater.model.errors import HeadwaterError, UsageError
from headwater.model.times import zone
from headwater.runtimes.dagster import internals
from headwater.runtimes.dagster.history import History
from headwater.runtimes.dagster.instance import Instance
from headwater.runtimes.dagster.project import Project, sentence
from headwater.runtimes.dagster.requests import members_of, new_runs, params_of
from headwater.runtimes.dagster.tags import REQUESTS, UNSHOWN_OWNERS, owner_tags, tell_unfollowed

STARTED = (
    "Schedules and sensors are on once loaded, though their default_status is STOPPED. Start "
    "with --paused to look first."
)
_CALLED = "A forecast lacks the runs of a schedule that decides at each tick what to run."
_USUAL = "Any run that has no params takes the config and hooks of the asset's scheduled job."


class _Read(NamedTuple):
    schedule: Any
    crons: list[define.Cron]
    members: list[str]
    params: dict[str, Any] | None  # of every tick; None if the schedule's function decides


class Schedules:
    def __init__(self, project: Project, jobs: dict[str, Any], automatic: set[str]) -> None:
        """`automatic` are the jobs that a condition starts, which no native schedule may have."""
        self._project = project
        self._read: list[_Read] = []
        for title in internals.names_of(project.repository, "schedule"):
            try:
                self._read.append(self._take(project.repository.get_schedule_def(title), jobs))
            except (dg.DagsterError, HeadwaterError) as error:
                project.remark("left_out", f"The schedule {title} is left out: {sentence(error)}")
        # A native tick has no params, so all the schedules of a job must agree on them.
        asked: defaultdict[str, list[object]] = defaultdict(list)
        for each in self._read:
            for member in each.members if each.params is not None else ():
                asked[member].append(_effective(each.params, jobs))
        disputed = {job for job, all in asked.items() if any(one != all[0] for one in all)}
        self._fixed = {
            each.schedule.name
            for each in self._read
            if each.params is not None and (disputed | automatic).isdisjoint(each.members)
        }
        #: The jobs that are in a native schedule.
        self.members: set[str] = set()
        for each in (each for each in self._read if each.schedule.name in self._fixed):
            self.members.update(each.members)
            for member in each.members:
                project.usual_params.setdefault(member, each.params or {})
                if _effective(each.params, jobs) and each.schedule.job_name not in project.op_jobs:
                    project.differs(member, _USUAL)

    def __len__(self) -> int:
        return len(self._read)

    def natives(self) -> Iterator[Definition]:
        project = self._project
        still_loaded = {*project.makers.values(), *(job for job, _ in project.op_jobs.values())}
        for schedule, crons, members, _ in self._read:
            with located(project.place_of(schedule)):
                if schedule.name not in self._fixed:
                    members = [project.free_name(schedule.name, "schedule")]
                    project.differs(schedule.name, _CALLED)
                    function = _function(project, schedule, crons)
                    yield define.task(
                        function,
                        name=members[0],
                        description=schedule.description,
                        tags=owner_tags(schedule),
                    )
                else:
                    if schedule.owners:
                        project.differs(schedule.name, UNSHOWN_OWNERS)
                    members = [each for each in members if each in still_loaded]
                for place, cron in enumerate(crons if members else ()):
                    title = f"{schedule.name} {place + 1}" if place else schedule.name
                    yield define.Schedule(cron, members, name=title)
            if schedule.default_status is dg.DefaultScheduleStatus.STOPPED:
                project.differs(schedule.name, STARTED)

    def _take(self, schedule: Any, jobs: dict[str, Any]) -> _Read:
        if (job := jobs.get(schedule.job_name)) is None:
            raise UsageError(f"its job {schedule.job_name} is not loaded")
        if not (members := list(members_of(self._project, job))):
            raise UsageError(f"its job {job.name} builds no asset that is loaded")
        texts = arguments.several(schedule.cron_schedule)
        crons = [cron_of(each, schedule.execution_timezone) for each in texts]
        tag_options(schedule.tags)  # which refuses a bad value in the schedule's own name
        for member in members:
            self._project.run_tags[member].update(schedule.tags)
        tell_unfollowed(self._project, schedule.name, schedule.tags)
        if (config := internals.fixed_config(schedule)) is None:
            self._project.differs(schedule.name, REQUESTS)
        params = None if config is None else params_of(job.name, config, schedule.tags)
        return _Read(schedule, crons, members, params)


def _effective(params: dict[str, Any] | None, jobs: dict[str, Any]) -> object:
    """What of these params could change a result. The name of a job with no settings cannot."""
    assert params is not None
    job = jobs[params["job"]]
    settings = job.config_mapping, job.hook_defs, job.op_retry_policy, job.run_tags
    has_config = internals.has_partitioned_config(job)
    return params if any(settings) or has_config or len(params) > 1 else None


def _function(project: Project, schedule: Any, crons: list[define.Cron]) -> Callable[..., None]:
    ticks = [parse_cron(each, "UTC") for each in crons]
    kept = f"dagster/schedule/{schedule.name}"

    def tick(context: define.Context) -> None:
        time = max(each.before(context.run_after.timestamp()) for each in ticks)
        if asking.kept(kept).get("run") == str(context.run_id):
            return  # an attempt that was lost had launched them already
        moment = datetime.fromtimestamp(time, zone(ticks[0].tz))
        instance = Instance(History(project))
        with (
            internals.partitions_as_of(moment, instance),
            internals.schedule_context(schedule, project.repository, instance, moment) as theirs,
        ):
            answer = internals.unwrapped(schedule.evaluate_tick, theirs)
            unique = {each.run_key: each for each in reversed(answer.run_requests or ())}
            requests = reversed(unique.values())
            runs = [run for each in requests for run in new_runs(project, each, schedule.job_name)]
        if not runs:
            print(answer.skip_message or "The schedule asked for no run.")
            raise define.Skip
        done = RecordUpdates((), CursorChange(kept, {"run": str(context.run_id)}))
        asking.launch(f"The schedule {schedule.name}", runs, done)

    return tick
