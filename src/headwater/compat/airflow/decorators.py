"""The DAGs and assets that a load picks up, and `@dag`, `@task`, `@task_group` and `@asset`."""

import functools
import inspect
import re
from collections.abc import Callable, Collection, Mapping
from types import SimpleNamespace
from typing import Any, NoReturn, get_origin, get_type_hints

from headwater.compat.airflow import assets, dags
from headwater.compat.airflow.advice import GENERAL, advice
from headwater.compat.airflow.dags import TaskGroup, open_dag, open_group
from headwater.compat.airflow.operators import (
    BashOperator,
    PythonOperator,
    XComArg,
    refuse_mapping,
)
from headwater.compat.airflow.templates import DagParam, render
from headwater.compat.airflow.translation import translate
from headwater.compat.refusing import RUNTIME
from headwater.define.location import located, mistake, of_function
from headwater.define.registry import Foreign
from headwater.define.signature import signature

Function = Callable[..., Any]


class _Translated(Foreign):
    translate = staticmethod(translate)


class DAG(dags.DAG, _Translated):
    def task(self, *args: Any, **options: Any) -> Any:
        return task(*args, dag=self, **options)


class Asset(assets.Asset, _Translated):
    @staticmethod
    def ref(*, name: str | None = None, uri: str | None = None) -> "Asset":
        return Asset(name or uri)


class Dataset(Asset):
    def __init__(self, uri: str, extra: Mapping[str, Any] | None = None, **options: Any) -> None:
        super().__init__(options.pop("name", None), uri, extra=extra, **options)


def _decorator(make: Callable[[Function, dict[str, Any]], Any], first_argument: str) -> Function:
    """Return a decorator that works bare, or with arguments."""

    def decorator(first: Any = None, /, **options: Any) -> Any:
        if isinstance(first, str):
            first, options = None, {first_argument: first, **options}
        return make(first, options) if first else lambda function: make(function, options)

    return decorator


def _unused(name: str, taken: Collection[str], prefix: str) -> str:
    """A function that is called again gets `name__1`, `name__2` and so on."""
    number, candidate = 0, name
    while prefix + candidate in taken:
        number += 1
        candidate = f"{name}__{number}"
    return candidate


def _returns_mapping(function: Function) -> bool:
    written = inspect.signature(function).return_annotation
    # The return alone is looked up: the type of a parameter may be imported only for checkers.
    alone = SimpleNamespace(__annotations__={"return": written})
    try:
        kind = get_type_hints(alone, getattr(inspect.unwrap(function), "__globals__", {}))["return"]
    except Exception:  # text that names what is not there when the file runs
        return bool(re.match(r"[\w.]*\b([dD]ict|(Mutable)?Mapping)\b", str(written)))
    kind = get_origin(kind) or kind
    return isinstance(kind, type) and issubclass(kind, Mapping)


class _Factory:
    """A decorated function. Each call adds something to a DAG."""

    def __init__(self, function: Function, options: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self._options = options

    def override(self, **options: Any) -> Any:
        return type(self)(self.function, {**self._options, **options})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    expand = expand_kwargs = partial = refuse_mapping


class _PythonTask(_Factory):
    operator: type[PythonOperator] = PythonOperator

    def __init__(self, function: Function, options: Mapping[str, Any]) -> None:
        super().__init__(function, options)
        if dag := open_dag():
            dag.decorated.append(self)

    def __call__(self, *args: Any, **kwargs: Any) -> XComArg:
        options = dict(self._options)
        dag, group = options.get("dag") or open_dag(), options.get("task_group") or open_group()
        name = options.pop("task_id", self.function.__name__)
        if options.get("multiple_outputs") is None:
            options["multiple_outputs"] = _returns_mapping(self.function)
        try:
            inspect.signature(self.function).bind_partial(*args, **kwargs)
        except TypeError as error:
            raise mistake(f"Task {name!r} cannot be called like this: {error}.") from None
        return self.operator(
            task_id=_unused(name, dag.task_dict if dag else (), group.prefix if group else ""),
            python_callable=self.function,
            op_args=args,
            op_kwargs=kwargs,
            **options,
        ).output


class _CommandOperator(PythonOperator, BashOperator):
    """Runs the command that its function returns."""

    template_fields = ("op_args", "op_kwargs", "env", "cwd")

    def __init__(self, **options: Any) -> None:
        super().__init__(bash_command="", **options)

    def execute(self, context: Any) -> Any:
        command = PythonOperator.execute(self, context)
        self.bash_command = render(command, context, BashOperator.template_ext)
        return BashOperator.execute(self, context)


class _BashTask(_PythonTask):
    operator = _CommandOperator


class _Tasks:
    """`@task`, `@task.python` and `@task.bash`."""

    python = __call__ = staticmethod(_decorator(_PythonTask, "task_id"))
    bash = staticmethod(_decorator(_BashTask, "task_id"))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise mistake(f"@task.{name} is not supported. {advice(name) or GENERAL} {RUNTIME}")


class _Group(_Factory):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        options = dict(self._options)
        dag, parent = open_dag(), open_group()
        name = options.pop("group_id", self.function.__name__)
        taken = {task_id.rpartition(".")[0] for task_id in (dag.task_dict if dag else ())}
        with TaskGroup(_unused(name, taken, parent.prefix if parent else ""), **options) as group:
            returned = self.function(*args, **kwargs)
        return group if returned is None else returned


class _Dag(_Factory):
    def __call__(self, *args: Any, **kwargs: Any) -> DAG:
        given = inspect.signature(self.function).bind(*args, **kwargs)
        given.apply_defaults()
        with located(of_function(self.function)):
            made = DAG(**{"dag_id": self.function.__name__, **self._options})
        names = signature(self.function).names
        made.params.update({name: given.arguments[name] for name in names})
        given.arguments.update({name: DagParam(name) for name in names})
        with made:
            self.function(*given.args, **given.kwargs)
        return made


class _AssetOperator(PythonOperator):
    def execute(self, context: Any) -> Any:
        (own,) = self.outlets
        known = {asset.name: asset for asset in self.inlets} | {"self": own, "context": context}
        self.op_kwargs = {name: known[name] for name in self._unbound() if name in known}
        return super().execute(context)


class AssetDefinition(Asset):
    """An asset, and the DAG of one task that writes it. Its parameters name its inlets."""

    def __init__(self, function: Function, given: Mapping[str, Any]) -> None:
        options, of_task = dict(given), {}
        if isinstance(function, _PythonTask):
            if function.operator is not PythonOperator:
                raise mistake("@asset takes a Python task. Give @task.bash outlets=, in a DAG.")
            of_task, function = dict(function._options), function.function
        own = {key: options.pop(key) for key in ("group", "extra", "watchers") if key in options}
        takes = signature(function)
        inlets = [n for n in takes.names if n not in ("self", "context", *takes.optional)]
        with located(of_function(function)):
            name = options.pop("name", None) or function.__name__
            super().__init__(name, options.pop("uri", None), **own)
            self.dag = DAG(options.pop("dag_id", None) or name, **options)
            _AssetOperator(
                task_id=of_task.pop("task_id", function.__name__),
                python_callable=function,
                dag=self.dag,
                inlets=[Asset(each) for each in inlets],
                outlets=[self],
                **of_task,
            )


def _refuse_multi(*_: object, **__: object) -> NoReturn:
    raise mistake(f"@asset.multi is not supported. Use @task(outlets=[...]) in a DAG. {RUNTIME}")


task = _Tasks()
task_group = _decorator(_Group, "group_id")
dag = _decorator(_Dag, "dag_id")
asset = _decorator(AssetDefinition, "name")
vars(asset)["multi"] = _refuse_multi
