"""The parts of Airflow that it does not promise to keep. `home.TESTED` names the releases."""

import contextlib
import math
import os
import signal
import sys
import uuid
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import structlog
from airflow import plugins_manager, settings
from airflow.dag_processing.dagbag import DagBag
from airflow.dag_processing.importers import get_importer_registry
from airflow.exceptions import AirflowClusterPolicySkipDag
from airflow.sdk import DAG, EventsTimetable, XComArg, serde
from airflow.sdk._shared import secrets_masker
from airflow.sdk._shared.module_loading import import_string
from airflow.sdk.api.datamodels import _generated as models
from airflow.sdk.bases.decorator import _TaskDecorator
from airflow.sdk.bases.skipmixin import XCOM_SKIPMIXIN_KEY
from airflow.sdk.crypto import get_fernet
from airflow.sdk.definitions._internal.contextmanager import DagContext
from airflow.sdk.definitions._internal.expandinput import DictOfListsExpandInput
from airflow.sdk.definitions.asset import AssetNameRef, AssetUriRef, BaseAsset
from airflow.sdk.definitions.asset.decorators import AssetDefinition
from airflow.sdk.execution_time import comms, task_runner
from airflow.sdk.execution_time.context import AssetStateStoreAccessors
from airflow.sdk.execution_time.supervisor import block_orm_access
from airflow.sdk.plugins_manager import integrate_macros_plugins
from airflow.serialization.encoders import coerce_to_core_timetable
from airflow.timetables import events
from airflow.timetables.simple import NullTimetable

__all__ = [
    "AssetDefinition", "AssetNameRef", "AssetStateStoreAccessors", "AssetUriRef", "comms",
    "get_fernet", "models", "serde",
]  # fmt: skip

TaskDecorator: Any = _TaskDecorator
_NO_VERSION = uuid.UUID(int=0)


class _Log:
    """Airflow's logger for tasks, without the marks by which its own pages fold a log."""

    _logger = structlog.get_logger(logger_name="task")

    def info(self, event: str, *args: Any, **fields: Any) -> None:
        if not event.startswith("::"):
            self._logger.info(event, *args, **fields)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._logger, name)


_log = _Log()


# Loading.


def connect(supervisor: object) -> None:
    """Make this process like one of Airflow's workers: no database, and one object to ask."""
    task_runner.SUPERVISOR_COMMS = supervisor
    block_orm_access()


def load_plugins() -> dict[str, str]:
    """Import the plugins, and return the errors by file."""
    integrate_macros_plugins()
    return dict(plugins_manager.get_import_errors())


def plugin_files() -> list[str]:
    return [str(path) for path in Path(settings.PLUGINS_FOLDER).rglob("*.py")]


def dag_files(target: Path, *, any_file: bool) -> list[str]:
    """List what `.airflowignore` leaves. Airflow takes only files that mention it and a DAG."""
    if target.is_file():
        return [str(target)]
    safe = not any_file and settings.conf.getboolean("core", "dag_discovery_safe_mode")
    return sorted(get_importer_registry().list_dag_files(target, safe_mode=safe))


def import_file(path: str, folder: Path) -> tuple[list[DAG], list[str]]:
    """Return a file's DAGs and its errors."""
    with contextlib.suppress(OSError):  # bytecode misses an edit of equal size within one second
        os.remove(cache_from_source(path))
    importer = get_importer_registry().get_importer(path)
    if importer is None:
        return [], ["It is neither a Python file nor a zip file."]
    # Airflow's handler would turn a worker's segmentation fault into an endless loop.
    with _handlers_kept(signal.SIGSEGV, signal.SIGALRM):
        result = importer.import_file(path, bundle_path=folder, safe_mode=False)
    errors = [each.stacktrace or each.message for each in result.errors]
    return sorted(result.dags, key=lambda dag: dag.dag_id), errors


def accept(dag: DAG) -> bool:
    """Validate a DAG and apply the cluster policies. Return False if one of those drops it."""
    dag.validate()
    try:
        DagBag(collect_dags=False).bag_dag(dag)
    except AirflowClusterPolicySkipDag:
        return False
    task_runner._register_deserialization_allowed_classes(dag, _log)
    return True


def open_dag() -> DAG | None:
    return DagContext.get_current()


def timetable_of(dag: DAG) -> Any:
    """Return the object that computes dates. The one on a DAG may only describe it."""
    given = getattr(dag.timetable, "timetable", dag.timetable)
    if isinstance(getattr(given, "asset_condition", None), BaseAsset):
        return NullTimetable()  # assets give no dates
    if type(given) is EventsTimetable:  # Airflow's own conversion of this one raises a KeyError
        return events.EventsTimetable(
            given.event_dates, restrict_to_events=given.restrict_to_events
        )
    return coerce_to_core_timetable(given)


@contextlib.contextmanager
def _handlers_kept(*signals: signal.Signals) -> Iterator[None]:
    before = {each: signal.getsignal(each) for each in signals}
    try:
        yield
    finally:
        for each, handler in before.items():
            with contextlib.suppress(ValueError):  # not the main thread, so nothing was changed
                signal.signal(each, signal.SIG_DFL if handler is None else handler)


# Mapped tasks.


def _expansions(task: Any) -> list[Any]:
    own = [task._get_specified_expand_input()] if task.is_mapped else []
    return [*own, *(group._expand_input for group in task.iter_mapped_task_groups())]


def is_expanded(task: Any) -> bool:
    return bool(_expansions(task))


def mapped_over(task: Any) -> list[Any]:
    """Return the tasks whose results say how many instances this one has."""
    return [source for each in _expansions(task) for source, _ in each.iter_references()]


def count_instances(task: Any, context: Mapping[str, Any]) -> int:
    lists: list[Any] = []
    for each in _expansions(task):
        lists += each.value.values() if isinstance(each, DictOfListsExpandInput) else [each.value]
    resolved = (each.resolve(context) if isinstance(each, XComArg) else each for each in lists)
    return math.prod(len(each or ()) for each in resolved)


def unchosen(task: Any, xcoms: Mapping[str, Any]) -> list[str]:
    """Return the tasks that a branch or a short circuit has said to skip."""
    choice = xcoms.get(XCOM_SKIPMIXIN_KEY) or {}
    if "followed" in choice:
        return sorted(task.downstream_task_ids - set(choice["followed"]))
    return list(choice.get("skipped", ()))


# Executing.


def instance(task: Any, dag_run: Any, index: int, failures: int, **resumed: Any) -> Any:
    """Return the `ti` of one try. `resumed` is what an earlier wait of this try has left."""
    retries = task.retries or 0
    return task_runner.RuntimeTaskInstance.model_construct(
        id=uuid.uuid4(),
        task_id=task.task_id,
        dag_id=task.dag_id,
        run_id=dag_run.run_id,
        try_number=failures + 1,
        dag_version_id=_NO_VERSION,
        map_index=index,
        task=task,
        bundle_instance=None,
        max_tries=retries,
        start_date=datetime.now(UTC),
        state=models.TaskInstanceState.RUNNING,
        _ti_context_from_server=models.TIRunContext(
            dag_run=dag_run, max_tries=retries, should_retry=failures < retries, **resumed
        ),
    )


def execute(ti: Any, context: dict[str, Any]) -> BaseException | None:
    """Run a task with its callbacks. It tells its supervisor how it ended."""
    with _handlers_kept(signal.SIGTERM, signal.SIGALRM), _output_masked():
        state, _, error = task_runner.run(ti, context, _log)
        context["exception"] = error
        task_runner.finalize(ti, state, context, _log, error)
    return error  # type: ignore[no-any-return]


def conclude(ti: Any, context: dict[str, Any], state: str) -> None:
    """Run the callbacks of a task that its trigger has ended."""
    ti.state = models.TaskInstanceState(state)
    with _output_masked():
        task_runner.finalize(ti, ti.state, context, _log)


def trigger_failure(traceback: list[str] | None) -> dict[str, Any]:
    """Return how a task resumes after its trigger has failed or, with no traceback, timed out."""
    reason = "Trigger failure" if traceback else "Trigger timeout"
    return {"next_method": "__fail__", "next_kwargs": {"error": reason, "traceback": traceback}}


def trigger_from(classpath: str, arguments: Any) -> Any:
    return import_string(classpath)(**serde.deserialize(arguments or {}))


# Secrets.


def masked(text: str) -> str:
    """Hide what Airflow has handed out as secret, such as the password of a connection."""
    return str(secrets_masker.redact(text))


def fernet() -> Any:
    """Return what encrypts variables, if the settings give a key that lasts."""
    return get_fernet() if settings.conf.get("core", "fernet_key", fallback="") else None


def is_secret_name(name: str) -> bool:
    return bool(secrets_masker.should_hide_value_for_key(name))


class _Masked:
    """A stream that hides secrets, which may have come from a backend that Headwater never sees."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(masked(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def _output_masked() -> Iterator[None]:
    out: Any = _Masked(sys.stdout)
    errors: Any = _Masked(sys.stderr)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(errors):
        yield


def is_changed(section: str, key: str) -> bool:
    """Whether the user has given a setting another value than Airflow's default."""
    default = settings.conf.get_default_value(section, key)
    return (
        default is not None and str(settings.conf.get(section, key)).lower() != str(default).lower()
    )


def mutates_task_instances() -> bool:
    hooks = settings.get_policy_plugin_manager().hook.task_instance_mutation_hook.get_hookimpls()
    return any("DefaultPolicy" not in repr(hook.plugin) for hook in hooks)
