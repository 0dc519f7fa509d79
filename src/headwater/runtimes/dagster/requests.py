"""A `RunRequest` of a schedule's or a sensor's, as the runs that Headwater is to launch."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from headwater.model.errors import UsageError
from headwater.model.questions import NewRun
from headwater.runtimes.dagster.project import Project, listed, name

RUN_KEY_TAG = "dagster/run_key"


def members_of(project: Project, job: Any, chosen: Iterable[Any] | None = None) -> dict[str, Any]:
    """The native jobs that do the work of one of Dagster's, each with its partitions."""
    if job.name in project.op_jobs:
        return dict([project.op_jobs[job.name]])
    keys = sorted(job.asset_layer.executable_asset_keys if chosen is None else chosen)
    whole = project.spelling_for(None)
    return {
        project.makers[key]: whole
        if project.graph.get(key).is_observable
        else project.spellings[key]
        for key in keys
        if key in project.makers
    }


def params_of(job_name: str, config: Any, tags: Any) -> dict[str, Any]:
    params = {**config, "job": job_name} | ({"tags": dict(tags)} if tags else {})
    try:
        plain: dict[str, Any] = json.loads(json.dumps(params))
    except (TypeError, ValueError) as error:
        raise UsageError(f"A run's config must fit in JSON: {error}.") from None
    return plain


def _refuse_other_checks(project: Project, job: Any, request: Any) -> None:
    """A run has all the checks of its asset, and a task all its ops. A request cannot choose."""
    assets, checks = request.asset_selection, request.asset_check_keys
    if job.name in project.op_jobs:
        if assets or (checks and set(checks) != set(job.asset_layer.asset_graph.asset_check_keys)):
            raise UsageError(
                f"The job {job.name} runs whole, so a RunRequest cannot choose from it with "
                "asset_selection or asset_check_keys. Define a job of just that part."
            )
    elif checks or (assets and checks is not None):
        usual = {check for key in assets or () for check in project.graph.get(key).check_keys}
        if set(checks) != usual:
            raise UsageError(
                "A RunRequest's asset_check_keys must be all the checks of its asset_selection, "
                "since an asset's checks run on each new version. Leave asset_check_keys out. To "
                "run checks alone, ask for a job that selects only those."
            )


def new_runs(project: Project, request: Any, usual_job: str | None) -> Iterator[NewRun]:
    if request.asset_graph_subset is not None or request.stale_assets_only:
        raise UsageError(
            "A RunRequest for a backfill or for stale assets only is not supported. Ask for each "
            "partition, or give the assets a max_lag."
        )
    job = project.repository.get_job(request.job_name or usual_job)
    _refuse_other_checks(project, job, request)
    if not (members := members_of(project, job, request.asset_selection)):
        asked = listed([name(key) for key in request.asset_selection or ()]) or job.name
        raise UsageError(f"A RunRequest for {asked} has no asset to build that is loaded.")
    tags = dict(request.tags) | ({RUN_KEY_TAG: request.run_key} if request.run_key else {})
    first, last = (
        tags.pop(f"dagster/asset_partition_range_{end}", None) for end in ("start", "end")
    )
    key = request.partition_key or tags.get("dagster/partition")
    # The tags of a partition are made again for each job, since not all may have partitions.
    tags = {tag: value for tag, value in tags.items() if not tag.startswith("dagster/partition")}
    slots: list[tuple[str, str | None]] = []
    for member, spelling in members.items():
        if spelling.compiled and first:
            slots += [(member, each) for each in spelling.between(first, last)]
        else:
            slots.append((member, spelling.ours(key) if key and spelling.compiled else None))
    jobs, partitions = zip(*slots, strict=True)
    yield NewRun(jobs, partitions, params_of(job.name, request.run_config, tags))
