"""Every use of Dagster's private parts to load and execute. `instance` has those for its storage.

A job is executed as a step worker of Dagster's would execute it: with a plan and a run in hand,
and none of the snapshots and events that a launch stores. That is most of the time saved.
"""

import copy
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import Any

import dagster as dg
from dagster._core.definitions.assets.job.asset_job import (
    IMPLICIT_ASSET_JOB_NAME,
    build_asset_job,
    get_asset_graph_for_job,
)
from dagster._core.definitions.data_version import (
    DATA_VERSION_IS_USER_PROVIDED_TAG,
    DATA_VERSION_TAG,
)
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.definitions.job_definition import (
    default_job_io_manager,
    default_job_io_manager_with_fs_io_manager_schema,
)
from dagster._core.definitions.partitions.context import partition_loading_context
from dagster._core.definitions.result import NoValueSentinel
from dagster._core.definitions.sensor_definition import SensorType
from dagster._core.errors import DagsterAssetCheckFailedError, DagsterUserCodeExecutionError
from dagster._core.execution.api import ExecuteRunWithPlanIterable, create_execution_plan
from dagster._core.execution.build_resources import wrap_resources_for_execution
from dagster._core.execution.context_creation_job import PlanExecutionContextManager
from dagster._core.execution.plan.execute_plan import inner_plan_execution_iterator
from dagster._core.execution.plan.outputs import StepOutputHandle
from dagster._core.execution.resources_init import resource_initialization_manager
from dagster._core.execution.retries import RetryMode
from dagster._core.storage.asset_value_loader import AssetValueLoader
from dagster._core.storage.tags import (
    ASSET_PARTITION_RANGE_END_TAG,
    ASSET_PARTITION_RANGE_START_TAG,
)
from dagster.components.core.component_tree import ComponentTree
from dagster.components.definitions import LazyDefinitions

__all__ = ["IMPLICIT_ASSET_JOB_NAME", "LazyDefinitions", "wrap_resources_for_execution"]

_LOCAL_MANAGERS = (
    default_job_io_manager,
    default_job_io_manager_with_fs_io_manager_schema,
    dg.fs_io_manager,
    dg.mem_io_manager,
)
_WRAPPERS = (dg.RetryRequested, DagsterUserCodeExecutionError)


def load_defs_folder(module: Any, root: Any) -> Any:
    return ComponentTree.from_module(module, root).build_defs()


def function_of(definition: Any) -> Callable[..., Any] | None:
    """The user's own function behind an op, a graph, a schedule or a sensor, if there is one."""
    if isinstance(definition, dg.GraphDefinition):
        return function_of(next(iter(definition.iterate_op_defs()), None))
    for name in ("compute_fn", "_execution_fn", "_raw_fn"):
        if held := getattr(definition, name, None):
            function: Callable[..., Any] = getattr(held, "decorated_fn", held)
            return function
    return None


def keeps_locally(manager: Any) -> bool:
    """Whether an I/O manager names no place of its own, so that another machine lacks its data."""
    if manager is None or manager in _LOCAL_MANAGERS:
        return True
    kind = getattr(manager, "configurable_resource_cls", None)
    if kind is dg.FilesystemIOManager:
        field = manager.config_schema.as_field()
        return not (field.default_provided and field.default_value.get("base_dir"))
    # An object that is given as a resource is wrapped in a function that returns it.
    function = manager.resource_fn
    is_wrapped = getattr(function, "__qualname__", "").startswith("IOManagerDefinition.hardcoded")
    return is_wrapped and type(function(None)) is dg.InMemoryIOManager


def sensor_kind(sensor: Any) -> str:
    """Say "function" if the sensor can be evaluated, "conditions" or "runs" if it cannot."""
    if sensor.sensor_type in (SensorType.AUTO_MATERIALIZE, SensorType.AUTOMATION):
        return "conditions"
    return "runs" if sensor.sensor_type is SensorType.RUN_STATUS else "function"


def fixed_config(schedule: Any) -> dict[str, Any] | None:
    """The config of a schedule that asks for the same at every tick, and None for any other."""
    parts = (getattr(schedule, each, None) for each in ("_run_config_fn", "_should_execute"))
    if not all(getattr(each, "__module__", "").startswith("dagster.") for each in parts):
        return None
    if not schedule._tags_fn.__module__.startswith("dagster."):
        return None
    return dict(schedule._run_config_fn(None))


def names_of(repository: Any, kind: str) -> list[str]:
    """The names of the schedules or sensors. To list the objects would fail for one broken one."""
    return sorted(getattr(repository._repository_data, f"get_{kind}_names")())


def has_partitioned_config(job: Any) -> bool:
    """Dagster gives every partitioned job a function for its config, and most of them are empty."""
    config = job.partitioned_config
    if config is None:
        return False
    function = config.run_config_for_partition_key_fn or config.run_config_for_partition_fn
    if config._decorated_fn or not function.__module__.startswith("dagster."):
        return True
    return bool(function(""))  # Dagster's own, which gives the same for every key


def unwrapped(function: Callable[[Any], Any], argument: Any) -> Any:
    """Call it, and raise the user's own error where Dagster has wrapped that in one of its own."""
    try:
        return function(argument)
    except DagsterUserCodeExecutionError as error:
        raise error.user_exception or error from None


def schedule_context(schedule: Any, repository: Any, instance: Any, tick: datetime) -> Any:
    context = dg.ScheduleEvaluationContext(
        None,
        tick,
        schedule_name=schedule.name,
        resources=_resources_for(schedule, repository),
        repository_def=repository,
    )
    context._instance = instance
    return context


def sensor_context(sensor: Any, repository: Any, instance: Any, **kept: Any) -> Any:
    context = dg.SensorEvaluationContext(
        None,
        repository_def=repository,
        instance=instance,
        sensor_name=sensor.name,
        resources=_resources_for(sensor, repository),
        **kept,
    )
    # Dagster would look for dynamic partitions only in an instance that is stored on disk.
    vars(context)["caching_dynamic_partitions_loader"] = instance
    return context


def _resources_for(user: Any, repository: Any) -> dict[str, Any]:
    """The resources that a schedule or a sensor needs, and those that they need in turn."""
    offered = repository.get_top_level_resources()
    needed, pending = {}, list(user.required_resource_keys)
    while pending:
        if (name := pending.pop()) not in needed and name in offered:
            needed[name] = offered[name]
            pending += offered[name].get_required_resource_keys(offered)
    return needed


def partitions_as_of(moment: datetime | None, instance: Any) -> AbstractContextManager[Any]:
    manager: AbstractContextManager[Any] = partition_loading_context(moment, instance)
    return manager


def asset_job(
    repository: Any, definition: Any, assets: frozenset[Any], checks: frozenset[Any], named: Any
) -> Any:
    """Return a job of one definition's assets and checks, with the settings of the job `named`."""
    graph = repository.asset_graph
    # Dagster would search every definition of the project for this one and its parents.
    nearby = copy.copy(graph)
    parents = (graph.get(key).assets_def for key in definition.node_keys_by_input_name.values())
    vars(nearby)["assets_defs"] = list({id(d): d for d in (definition, *parents)}.values())
    selection = dg.AssetSelection.assets(*assets).without_checks()
    job = build_asset_job(
        name=named.name if named else IMPLICIT_ASSET_JOB_NAME,
        asset_graph=get_asset_graph_for_job(
            nearby, selection | dg.AssetSelection.checks(*checks), True
        ),
        allow_different_partitions_defs=True,
        resource_defs=repository.get_top_level_resources(),
        hooks=named and named.hook_defs,
        op_retry_policy=named and named.op_retry_policy,
    )
    return job.with_logger_defs(named.loggers) if named and named.has_specified_loggers else job


def partition_tags(definition: Any, keys: list[str]) -> dict[str, str]:
    if len(keys) > 1:
        return {ASSET_PARTITION_RANGE_START_TAG: keys[0], ASSET_PARTITION_RANGE_END_TAG: keys[-1]}
    return dict(definition.get_tags_for_partition_key(keys[0])) if keys else {}


def stated_version(event: Any) -> str | None:
    """The data version that the user's code gave, and not one that Dagster derived."""
    if not isinstance(event, dg.AssetMaterialization):
        return getattr(event, "data_version", None)
    tags = event.tags or {}
    return tags.get(DATA_VERSION_TAG) if tags.get(DATA_VERSION_IS_USER_PROVIDED_TAG) else None


@contextmanager
def value_loader(definition: Any, key: Any, instance: Any) -> Iterator[Any]:
    with AssetValueLoader({key: definition}, instance) as loader:
        yield loader


class Execution:
    """One execution of a job in this process. `load` stands in for local I/O managers."""

    def __init__(self, job: Any, instance: Any, load: Callable[[Any], object]) -> None:
        self._job = job
        self._instance = instance
        self._load = load
        self._outputs: dict[Any, object] = {}
        self._steps: dict[str, Any] = {}
        self._failed: list[str] = []

    def events(self, config: Mapping[str, Any], tags: Mapping[str, str]) -> Iterable[Any]:
        plan = create_execution_plan(self._job, config)
        run = dg.DagsterRun(
            job_name=self._job.name,
            run_id=str(uuid.uuid4()),
            run_config=config,
            status=dg.DagsterRunStatus.STARTED,
            tags=tags,
            asset_selection=frozenset(self._job.asset_layer.selected_asset_keys) or None,
        )
        self._instance.current_run = run
        manager = PlanExecutionContextManager(
            InMemoryJob(self._job), plan, config, run, self._instance, RetryMode.ENABLED,
            self._resources, output_capture=self._outputs,
        )  # fmt: skip
        try:
            for event in ExecuteRunWithPlanIterable(plan, self._steps_of, manager):
                if event.is_step_failure:
                    self._failed.append(event.step_key)
                yield event
        except DagsterUserCodeExecutionError as error:  # a resource could not be built
            raise error.user_exception or error from None

    def output(self, event: Any) -> tuple[Any, object]:
        """Return the asset's key, or None, and the value, of the event of a step's output."""
        handle = event.step_output_data.step_output_handle
        layer, value = self._job.asset_layer, self._outputs[handle]
        key = layer.get_asset_key_for_node_output(event.node_handle, handle.output_name)
        return key, None if value is NoValueSentinel else value

    def passed_on(self, context: Any) -> tuple[object] | None:
        """The value of an input that a step of this execution has made, if it is one."""
        if (source := context.upstream_output) is None or not context.has_input_name:
            return None
        handle = StepOutputHandle(source.step_key, source.name, source.mapping_key)
        return (self._outputs[handle],) if handle in self._outputs else None

    def error(self) -> BaseException | None:
        """What the first step that failed has raised. A failed check is a verdict, not an error."""
        for step in self._failed:
            error: BaseException = self._steps[step].step_exception
            while isinstance(error, _WRAPPERS) and error.__cause__ is not None:
                error = error.__cause__
            if not isinstance(error, DagsterAssetCheckFailedError):
                return error
        return None

    def _resources(self, resource_defs: Mapping[str, Any], **others: Any) -> Any:
        ours = dg.IOManagerDefinition.hardcoded_io_manager(_Manager(self._load))
        chosen = {key: ours if keeps_locally(each) else each for key, each in resource_defs.items()}
        return resource_initialization_manager(resource_defs=chosen, **others)

    def _steps_of(self, job_context: Any, execution_plan: Any) -> Iterator[Any]:
        # An event has only the text of an error. The step's context has the error itself.
        for_step = job_context.for_step

        def remembered(step: Any, *others: Any) -> Any:
            made = self._steps[step.key] = for_step(step, *others)
            return made

        job_context.for_step = remembered
        steps: Iterator[Any] = inner_plan_execution_iterator(job_context, execution_plan)
        return steps


class _Manager(dg.IOManager):  # type: ignore[misc]
    def __init__(self, load: Callable[[Any], object]) -> None:
        self._load = load

    def handle_output(self, context: Any, obj: object) -> None:
        """The execution has captured it, and Headwater stores it when the asset is reported."""

    def load_input(self, context: Any) -> object:
        return self._load(context)
