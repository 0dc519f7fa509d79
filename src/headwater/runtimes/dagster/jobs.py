"""Dagster's jobs: one of ops is a task, and one of assets is a selection with its settings."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from headwater import define
from headwater.compat.dagster_terms import tag_options
from headwater.compat.running import taking
from headwater.define.location import located
from headwater.define.registry import Definition
from headwater.model.errors import HeadwaterError
from headwater.model.mapping import Mapping as KeyMapping
from headwater.runtimes.dagster import internals
from headwater.runtimes.dagster.building import Bound, key_of
from headwater.runtimes.dagster.executing import executing
from headwater.runtimes.dagster.inputs import as_dagster_loads
from headwater.runtimes.dagster.project import Project, listed, name, sentence
from headwater.runtimes.dagster.tags import (
    UNSHOWN_OWNERS,
    owner_tags,
    tell_unfollowed,
    tell_unfollowed_within,
)

_ONE_STEP = "The ops of a job run one after another in one worker, and a retry starts it over."
_EXECUTOR = "A job's executor is not used: `headwater serve --executor` chooses the workers."
_OWN_SETTINGS = (
    "A job's config, hooks and retry policy hold for the runs of its schedules and sensors. To run "
    'it by hand with them, add --params \'{"job": "NAME"}\'.'
)
_OTHER_CHECKS = (
    "A job runs the checks of the assets that it builds, and not those that it selects of others. "
    "Those run on each new version of their own assets."
)
_ONLY_CHECKS = (
    "A job of checks alone is a task, which fails if one of them fails with the severity ERROR. "
    "Its results are not the asset's, and hold nothing back."
)


class Jobs:
    def __init__(self, project: Project) -> None:
        self._project = project
        #: Those that load, by name.
        self.loaded: dict[str, Any] = {}
        #: The asset jobs that select each asset.
        self.selecting: dict[Any, list[Any]] = {}
        for title in sorted(
            set(project.repository.job_names) - {internals.IMPLICIT_ASSET_JOB_NAME}
        ):
            try:
                self._take(project.repository.get_job(title))
            except (dg.DagsterError, HeadwaterError) as error:
                project.remark("left_out", f"The job {title} is left out: {sentence(error)}")

    def natives(self, scheduled: set[str]) -> Iterator[Definition]:
        project = self._project
        for title, (job, spelling) in project.op_jobs.items():
            theirs = self.loaded[title]
            bound = _taken_assets(project, theirs)
            labels = [f"{key}={value}" for key, value in theirs.tags.items() if key and value]
            with located(project.place_of(theirs.graph)):
                yield define.task(
                    _function(project, theirs, bound),
                    reads={each.parameter: define.Latest(name(each.key)) for each in bound},
                    name=job,
                    schedule=None if job in scheduled else "manual",
                    partitions=spelling.scheme,
                    description=" ".join((theirs.description or "").split("\n\n")[0].split()),
                    tags=[*labels, *owner_tags(theirs)],
                    **tag_options({**theirs.run_tags, **project.run_tags[job]}),
                )

    def _take(self, job: Any) -> None:
        project = self._project
        job.validate_resource_requirements_satisfied()
        tag_options(job.run_tags)
        tell_unfollowed(project, job.name, [*job.tags, *job.run_tags])
        if job.is_asset_job:
            if job.owners:
                project.differs(job.name, UNSHOWN_OWNERS)
            for key in job.asset_layer.executable_asset_keys:
                self.selecting.setdefault(key, []).append(job)
            settings = job.config_mapping, job.hook_defs, job.op_retry_policy
            if any(settings) or internals.has_partitioned_config(job):
                project.differs(job.name, _OWN_SETTINGS)
            checked = {key.asset_key for key in _checks_of(job)}
            if checked - job.asset_layer.executable_asset_keys:
                project.differs(job.name, _OTHER_CHECKS)
        else:
            spelling = project.spelling_for(job.partitions_def)
            project.op_jobs[job.name] = native = project.free_name(job.name, "job"), spelling
            tell_unfollowed_within(project, job.name, job.graph)
            for pool in sorted({op.pool for op in job.graph.iterate_op_defs() if op.pool}):
                project.differs(
                    job.name,
                    f"The pool {pool!r} of an op has no effect in a job of ops. "
                    "Give the job one under [tool.headwater.jobs].",
                )
            if spelling.dynamic:
                project.dynamic.setdefault(spelling.dynamic, []).append(native[0])
            if _checks_of(job):
                project.differs(job.name, _ONLY_CHECKS)
            elif len(job.nodes) > 1:
                project.differs(job.name, _ONE_STEP)
        if job.has_specified_executor:
            project.differs(job.name, _EXECUTOR)
        if job.automation_condition:
            project.remark(
                "left_out",
                f"The automation condition of the job {job.name} is left out. Put it on assets.",
            )
        self.loaded[job.name] = job


def _checks_of(job: Any) -> set[Any]:
    return set(job.asset_layer.asset_graph.asset_check_keys)


def _taken_assets(project: Project, job: Any) -> list[Bound]:
    """The assets whose stored values the job's ops take as inputs."""
    own = project.op_jobs[job.name][1].compiled
    keys = sorted(job.asset_layer.asset_graph.get_all_asset_keys() & project.makers.keys())
    return [
        Bound(f"input_{place}", key, KeyMapping(own, project.spellings[key].compiled))
        for place, key in enumerate(filter(project.is_local, keys))
    ]


def _function(project: Project, job: Any, bound: list[Bound]) -> Any:
    native, spelling = project.op_jobs[job.name]
    checks = _checks_of(job)

    def run(context: define.Context, **given: Any) -> None:
        params = context.params or project.usual_params.get(native, {})
        own = key_of(context)

        def stored(key: Any, wanted: list[str]) -> Mapping[str, object]:
            found = (b.by_key(given[b.parameter], own, wanted) for b in bound if b.key == key)
            return next(found, {})

        def load(wanted: Any) -> object:
            return as_dagster_loads(project, wanted, stored, for_check=bool(checks))

        keys, failed = [own] if own else [], []
        with executing(project, job, job, context, params, spelling, keys, load) as running:
            execution, events, history = running
            for event in events:
                if event.is_step_materialization:
                    history.record([event.materialization])
                elif event.is_asset_observation:
                    history.record([event.asset_observation_data.asset_observation])
                elif event.event_type is dg.DagsterEventType.ASSET_CHECK_EVALUATION:
                    result = event.event_specific_data
                    is_error = result.severity is dg.AssetCheckSeverity.ERROR
                    if result.asset_check_key in checks and is_error and not result.passed:
                        failed.append(f"{result.check_name} of {name(result.asset_key)}")
            if error := execution.error():
                raise error
        if failed:
            raise HeadwaterError(f"Checks failed: {listed(failed)}.")

    return taking(run, [each.parameter for each in bound])
