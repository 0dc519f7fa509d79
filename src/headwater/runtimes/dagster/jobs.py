"""Dagster's jobs: one of ops is a task, and one of assets is a selection with its settings."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from headwater import define
from headwater.compat.dagster_terms import tag_options
from headwater.define.location import located
from headwater.define.registry import Definition
from headwater.model.errors import HeadwaterError, UsageError
from headwater.runtimes.dagster import internals
from headwater.runtimes.dagster.building import key_of
from headwater.runtimes.dagster.executing import executing
from headwater.runtimes.dagster.project import Project, name, sentence

_ONE_STEP = "The ops of a job run one after another in one worker, and a retry starts it over."
_EXECUTOR = "A job's executor is not used: `headwater serve --executor` chooses the workers."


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
            with located(project.place_of(theirs.graph)):
                yield define.task(
                    _function(project, theirs),
                    name=job,
                    schedule=None if job in scheduled else "manual",
                    partitions=spelling.scheme,
                    description=" ".join((theirs.description or "").split("\n\n")[0].split()),
                    tags={key: value for key, value in theirs.tags.items() if key and value},
                    **tag_options({**theirs.run_tags, **project.run_tags[job]}),
                )

    def _take(self, job: Any) -> None:
        project = self._project
        job.validate_resource_requirements_satisfied()
        tag_options(job.run_tags)
        if job.is_asset_job:
            for key in job.asset_layer.executable_asset_keys:
                self.selecting.setdefault(key, []).append(job)
        else:
            spelling = project.spelling_for(job.partitions_def)
            project.op_jobs[job.name] = native = project.free_name(job.name, "job"), spelling
            if spelling.dynamic:
                project.dynamic.setdefault(spelling.dynamic, []).append(native[0])
            if len(job.nodes) > 1:
                project.differs(job.name, _ONE_STEP)
        if job.has_specified_executor:
            project.differs(job.name, _EXECUTOR)
        if job.automation_condition:
            project.remark(
                "left_out",
                f"The automation condition of the job {job.name} is left out. Put it on assets.",
            )
        self.loaded[job.name] = job


def _function(project: Project, job: Any) -> Any:
    native, spelling = project.op_jobs[job.name]

    def load(wanted: Any) -> object:
        source = name(wanted.asset_key) if wanted.has_asset_key else wanted.name
        raise UsageError(
            f"The op {wanted.op_def.name} takes {source}, whose value Headwater stores and gives "
            "only to assets. Make the op an asset, or give that one an I/O manager."
        )

    def run(context: define.Context) -> None:
        params = context.params or project.usual_params.get(native, {})
        keys = [key_of(context)] if context.partition else []
        with executing(project, job, job, context, params, spelling, keys, load) as running:
            execution, events, history = running
            for event in events:
                if event.is_step_materialization:
                    history.record([event.materialization])
                elif event.is_asset_observation:
                    history.record([event.asset_observation_data.asset_observation])
            if error := execution.error():
                raise error

    return run
