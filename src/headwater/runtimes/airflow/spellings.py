"""What the stand-in accepts and Airflow 3 does not. Each only turns an error into a success."""

import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from airflow import sdk
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator

from headwater.compat import airflow as stand_in
from headwater.compat.airflow.assets import UPDATE_KEYS, Source, spec_of
from headwater.compat.airflow.operators import UNUSED
from headwater.define.signature import signature
from headwater.model.watch import WatchSpec
from headwater.runtimes.airflow import internals

_OLD_DAG_ARGUMENTS = {
    "schedule_interval": "schedule",
    "timetable": "schedule",
    "concurrency": "max_active_tasks",
}
_OLD_COSMETICS = ("default_view", "orientation")
#: What one load has seen, by the `id` of the DAG.
old_arguments: dict[int, list[str]] = {}
decorated: dict[int, list[Callable[[], object]]] = {}


class Watched(sdk.Asset):  # type: ignore[misc]
    """One of Headwater's watchers. An asset may list it, and as a schedule it is an asset."""

    spec: WatchSpec


def _watched(name: str, source: object) -> Watched:
    made = Watched(name)
    made.spec = source.spec if isinstance(source, Watched) else spec_of(source)
    return made


def _source(kind: Callable[..., Source]) -> Callable[..., Watched]:
    def make(*args: Any, **options: Any) -> Watched:
        source = kind(*args, **options)
        return _watched(source.name, source)

    return make


class UpdatePart:
    """An argument that Airflow fills in from the context, as it does a task's result."""

    def __init__(self, key: str) -> None:
        self.key = key

    def resolve(self, context: Any) -> Any:
        return context[self.key]


def takes_update(task: Any) -> bool:
    """Whether a task has a parameter `uri` or `event` that its DAG's file passes nothing for."""
    if not isinstance(task, PythonOperator) or not isinstance(task.op_kwargs, dict):
        return False
    if any(isinstance(each, UpdatePart) for each in task.op_kwargs.values()):
        return True
    unbound = _unbound(task.python_callable, task.op_args, task.op_kwargs)
    return any(name in UPDATE_KEYS for name in unbound)


def _unbound(function: Callable[..., Any], args: Any, given: dict[str, Any]) -> list[str]:
    if not isinstance(args, list | tuple):
        return []
    takes = signature(function)
    rest = takes.names[min(len(args), takes.positional) :]
    return [name for name in rest if name not in given and name not in takes.optional]


@functools.cache
def install() -> None:
    sources = {
        kind.__name__: _source(kind)
        for kind in (
            stand_in.S3AssetWatcher,
            stand_in.SqsAssetWatcher,
            stand_in.UnityCatalogAssetWatcher,
        )
    }
    assets = ("Asset", "AssetAlias", "AssetAll", "AssetAny", "AssetWatcher", "Metadata")
    of_assets = sources | {name: getattr(sdk, name) for name in assets}
    datasets = {"Dataset": _Dataset, "DatasetAlias": sdk.AssetAlias}
    datasets |= {"DatasetAll": sdk.AssetAll, "DatasetAny": sdk.AssetAny}
    dummy = {"DummyOperator": EmptyOperator}
    for module, names in {
        "airflow.assets": of_assets,
        "airflow.providers.amazon.aws.assets": of_assets,
        "airflow.providers.databricks.assets": of_assets,
        "airflow.sdk": sources,
        "airflow.datasets": datasets,
        "airflow.datasets.metadata": {"Metadata": sdk.Metadata},
        "airflow.timetables.datasets": {"DatasetOrTimeSchedule": _datasets_or_time},
        # The class that is there keeps a copy of its assets without their watchers' objects.
        "airflow.timetables.assets": {"AssetOrTimeSchedule": sdk.AssetOrTimeSchedule},
        "airflow.operators.bash_operator": {"BashOperator": BashOperator},
        "airflow.operators.dummy": dummy,
        "airflow.operators.dummy_operator": dummy,
        "airflow.operators.python_operator": {"PythonOperator": PythonOperator},
        "airflow.utils.dates": {"days_ago": _days_ago},
        "airflow.utils.decorators": {"apply_defaults": stand_in.apply_defaults},
    }.items():
        vars(_module(module)).update(names)
    _accept_sources()
    _accept_old_arguments()
    _accept_unbound_parameters()


def _module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        parent, _, child = name.rpartition(".")
        module = sys.modules[name] = ModuleType(name)
        module.__path__ = []
        setattr(_module(parent), child, module)
        return module


class _Dataset(sdk.Asset):  # type: ignore[misc]
    def __init__(self, uri: str, extra: dict[str, Any] | None = None, **options: Any) -> None:
        super().__init__(options.pop("name", uri), uri, extra=extra, **options)


def _datasets_or_time(*, timetable: Any, datasets: Any) -> Any:
    return sdk.AssetOrTimeSchedule(timetable=timetable, assets=datasets)


def _days_ago(n: int, **time_of_day: Any) -> Any:
    return sdk.timezone.coerce_datetime(stand_in.days_ago(n, **time_of_day))


def _accept_sources() -> None:
    def new(cls: type, name: str = "", trigger: Any = None, *, source: Any = None) -> object:
        given = source or trigger
        if source or isinstance(given, Watched | WatchSpec):
            return _watched(name, given)  # of another class, so Python does not initialise it
        return object.__new__(cls)

    sdk.AssetWatcher.__new__ = staticmethod(new)


def _accept_old_arguments() -> None:
    make_dag, make_operator = sdk.DAG.__init__, PythonOperator.__init__

    @functools.wraps(make_dag)
    def dag(self: Any, *args: Any, **options: Any) -> None:
        old = [name for name in (*_OLD_DAG_ARGUMENTS, *_OLD_COSMETICS) if name in options]
        for name in old:
            value = options.pop(name)
            if name in _OLD_DAG_ARGUMENTS:
                options[_OLD_DAG_ARGUMENTS[name]] = value
        make_dag(self, *args, **options)
        old_arguments[id(self)], decorated[id(self)] = old, []

    @functools.wraps(make_operator)
    def operator(self: Any, *args: Any, provide_context: bool = True, **options: Any) -> None:
        make_operator(self, *args, **options)

    sdk.DAG.__init__, PythonOperator.__init__ = dag, operator


def _accept_unbound_parameters() -> None:
    kind = internals.TaskDecorator
    finish, call = kind.__attrs_post_init__, kind.__call__

    def note(self: Any) -> None:
        finish(self)
        decorated.get(id(internals.open_dag()), []).append(self)

    def call_with_update(self: Any, *args: Any, **given: Any) -> Any:
        on_assets = getattr(internals.open_dag(), "timetable", None)
        for name in _unbound(self.function, args, given):
            if name == UNUSED:
                given[name] = None
            elif name in UPDATE_KEYS and getattr(on_assets, "asset_condition", None):
                given[name] = UpdatePart(name)
        return call(self, *args, **given)

    kind.__attrs_post_init__, kind.__call__ = note, call_with_update
