"""Having Dagster execute one definition, or one job of ops, for the runs that Headwater began."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dagster as dg

from headwater.compat.dagster_terms import name_of
from headwater.define.context import Context, unshared
from headwater.model.errors import UsageError, suggest
from headwater.runtimes.dagster import internals
from headwater.runtimes.dagster.history import History
from headwater.runtimes.dagster.instance import Instance
from headwater.runtimes.dagster.partitions import Spelling
from headwater.runtimes.dagster.project import Project
from headwater.runtimes.dagster.tags import unfollowed

_IMPLICIT = internals.IMPLICIT_ASSET_JOB_NAME
_ANYTHING = dg.Field(dg.Any).config_type
_SECTIONS = {"ops", "resources", "loggers", "execution", "inputs"}
# Beside the sections of a run's config: the job that it was launched as, and the run's tags.
_ABOUT = {"job", "tags"}

#: Returns the value of an input that comes from outside the execution, given its `InputContext`.
Load = Callable[[Any], object]


def named_job(project: Project, params: Mapping[str, Any]) -> Any:
    """The job of Dagster's whose config, tags and hooks a run has, if it has one."""
    name = params.get("job") if params.keys() <= _SECTIONS | _ABOUT else None
    if name in (None, _IMPLICIT):
        return None
    if not project.repository.has_job(name):
        raise UsageError(f"The params name the job {name!r}, which the project does not have.")
    return project.repository.get_job(name)


def _declares_config(node: Any) -> bool:
    """Dagster lets an op that declares no config take any."""
    return bool(node.has_config_field and node.config_field.config_type is not _ANYTHING)


def _config(
    project: Project, job: Any, named: Any, params: Mapping[str, Any], keys: list[str]
) -> dict[str, Any]:
    """Return the part of a run's config that concerns this job. Bare fields are its one op's."""
    nodes = [node.name for node in job.nodes]
    if params.keys() <= _SECTIONS | _ABOUT:
        config = {section: params[section] for section in params.keys() - _ABOUT}
    elif len(nodes) == 1 and _declares_config(job.nodes[0].definition):
        config = {"ops": {nodes[0]: {"config": dict(params)}}}
    elif job is named:
        config = dict(params)  # for the job's own config mapping, or for Dagster to refuse
    elif built := job.asset_layer.executable_asset_keys:
        raise UsageError(
            f"{name_of(min(built).path)} has no Config, so it takes no param {min(params)!r}. "
            "To configure one asset of several, give "
            '{"ops": {"NAME": {"config": {...}}}}.'
        )
    else:
        config = {}  # they were meant for the asset of this check
    if named and named.partitioned_config and keys and not config:
        config = dict(named.partitioned_config.get_run_config_for_partition_key(keys[0]))
    if job is named:
        return config
    if named and named.config_mapping:
        config = dict(named.config_mapping.resolve_from_unvalidated_config(config))
    if config.get("inputs"):
        raise UsageError("Only a job of ops takes `inputs`. Configure assets under `ops`.")
    known = {"ops": nodes, "resources": job.resource_defs, "loggers": job.loggers}
    for section, names in known.items():
        if others := set(config.get(section) or ()).difference(names):
            _refuse_unknown(project, named, section, others, names)
    return {
        section: {key: each for key, each in config[section].items() if key in names}
        for section, names in known.items()
        if config.get(section)
    }


def _refuse_unknown(
    project: Project, named: Any, section: str, others: set[str], own: Iterable[str]
) -> None:
    """Config for another asset of the request is dropped. Config for nothing is a mistake."""
    known = {*own, *project.configurable.get(section, ())}
    if named and section == "ops":
        known.update(node.name for node in named.nodes)
    if unknown := sorted(others - known):
        raise UsageError(
            f"The run's config has {unknown[0]!r} under {section!r}, and the project has none of "
            f"that name.{suggest(unknown[0], known)}"
        )


def _log_unused(params: Mapping[str, Any]) -> None:
    """`check` cannot see what a RunRequest will ask for, so the run's own log names it."""
    unused = [f"the tag {tag}" for tag in unfollowed(params.get("tags", ()))]
    unused += ["the config under 'execution'"] if params.get("execution") else []
    if unused:
        print(f"Headwater does not follow {', '.join(unused)}.")


@contextmanager
def executing(
    project: Project,
    job: Any,
    named: Any,
    context: Context,
    params: Mapping[str, Any],
    spelling: Spelling,
    keys: list[str],
    load: Load,
) -> Iterator[tuple[internals.Execution, Iterator[Any], History]]:
    """Yield an execution and its events, which do the work as they are taken.

    `keys` are the native ones of an unbroken range.
    """
    history, theirs = History(project), [spelling.theirs(key) for key in keys]
    instance = Instance(history)
    if spelling.dynamic:
        history.assume(spelling.dynamic, (spelling.compiled.split(key)[1] for key in keys))

    def load_input(wanted: Any) -> object:
        passed = execution.passed_on(wanted)
        return unshared(passed[0]) if passed else load(wanted)

    if params.get("loggers") and not named and project.repository.has_job(_IMPLICIT):
        job = job.with_logger_defs(project.repository.get_job(_IMPLICIT).loggers)
    execution = internals.Execution(job, instance, load_input)
    with internals.partitions_as_of(context.now, instance):
        tags = dict(named.run_tags) if named else {}
        if named and named.partitioned_config and len(theirs) == 1:
            tags |= named.partitioned_config.get_tags_for_partition_key(theirs[0], named.name)
        if params.keys() <= _SECTIONS | _ABOUT:
            tags |= params.get("tags", {})
            _log_unused(params)
        tags |= internals.partition_tags(spelling.definition, theirs)
        tags["headwater/run"] = str(context.run_id)
        config = _config(project, job, named, params, theirs)
        yield execution, iter(execution.events(config, tags)), history
