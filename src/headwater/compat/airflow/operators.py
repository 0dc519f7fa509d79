"""Airflow's operators, and the stand-ins for their results."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import timedelta
from enum import StrEnum
from typing import Any, NoReturn, TypeVar

from headwater.compat.airflow.advice import advice
from headwater.compat.airflow.dags import (
    DAG,
    ON_ALERT,
    ON_SUCCESS,
    TaskGroup,
    open_dag,
    open_group,
    param_values,
)
from headwater.compat.airflow.ordering import Orderable, Task
from headwater.compat.refusing import RUNTIME, Refusals, screen
from headwater.define import Skip, arguments
from headwater.define.context import job_logger
from headwater.define.location import here, mistake
from headwater.define.outputs import FinalError
from headwater.define.signature import signature
from headwater.define.steps import substitute

F = TypeVar("F")
RETURN_KEY = "return_value"
UNUSED = "_"  # a parameter that needs no argument, and gets None

_COSMETIC = (
    "doc", "doc_json", "doc_md", "doc_rst", "doc_yaml", "email", "email_on_failure",
    "email_on_retry", "end_date", "owner", "provide_context", "retry_exponential_backoff",
    "show_return_value_in_logs", "start_date", "task_display_name", "weight_rule",
)  # fmt: skip
_ONE_AT_A_TIME = "Put the task in a pool: pool='name', with hw.Pool('name', slots=1)."
_REFUSED: Refusals = {
    "executor": ("Choose the executor with `headwater serve --executor`.", ()),
    "executor_config": ("Use requires= on a native task to choose its worker.", ()),
    "max_active_tis_per_dag": (_ONE_AT_A_TIME, ()),
    "max_retry_delay": ("The delay doubles with each retry. Remove it.", ()),
    "on_execute_callback": ("Call it at the start of the task.", ()),
    "on_failure_callback": (ON_ALERT, ()),
    "on_retry_callback": (ON_ALERT, ()),
    "on_skipped_callback": ("Call it before raising AirflowSkipException.", ()),
    "on_success_callback": (ON_SUCCESS, ()),
    "pool_slots": ("Each attempt takes one slot of its pool. Remove it.", [1]),
    "post_execute": ("Call it at the end of the task.", ()),
    "pre_execute": ("Call it at the start of the task.", ()),
    "queue": ("Use requires= on a native task to choose its worker.", ["default"]),
    "run_as_user": ("Tasks run as the worker's user. Remove it.", ()),
    "sla": ("Give a native job max_lag= or due_by=, and use @hw.on_alert.", ()),
    "task_concurrency": (_ONE_AT_A_TIME, ()),
    "trigger_rule": (
        "A task runs once all before it have succeeded. To clean up use try/finally in the "
        "task, and to hear of failures use @hw.on_alert.",
        ["all_success"],
    ),
}

TriggerRule = StrEnum(
    "TriggerRule",
    "ALL_SUCCESS ALL_FAILED ALL_DONE ALL_SKIPPED ONE_SUCCESS ONE_FAILED ONE_DONE NONE_FAILED "
    "NONE_SKIPPED NONE_FAILED_MIN_ONE_SUCCESS ALWAYS",
)


class AirflowException(Exception):
    pass


class AirflowFailException(AirflowException, FinalError):
    pass


def apply_defaults(function: F) -> F:
    return function


def refuse_mapping(*_: object, **__: object) -> NoReturn:
    raise mistake(f"Dynamic task mapping is not supported. {advice('expand')} {RUNTIME}")


class _WithDefaults(type):
    """Gives each `__init__` of an operator, a user's too, what it names from `default_args`."""

    def __call__(cls, *args: Any, **given: Any) -> Any:
        dag, group = given.get("dag") or open_dag(), given.get("task_group") or open_group()
        defaults = {
            **(dag.default_args if dag else {}),
            **(group.default_args if group else {}),
            **(given.pop("default_args", None) or {}),
        }
        inits = [vars(each)["__init__"] for each in cls.__mro__[:-1] if "__init__" in vars(each)]
        wanted = {name for init in inits for name in signature(init).names}
        wanted = wanted.union(_REFUSED, _COSMETIC) - {*signature(inits[0]).names[: len(args) + 1]}
        operator = super().__call__(*args, **{k: defaults[k] for k in wanted & {*defaults}} | given)
        if "_upstream" not in vars(operator):
            raise mistake(f"{cls.__name__}.__init__ must call super().__init__(**kwargs).")
        operator._follow_results()
        return operator


class BaseOperator(Task, metaclass=_WithDefaults):
    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()
    partial = refuse_mapping

    def __init__(
        self,
        task_id: str | None = None,
        *,
        dag: DAG | None = None,
        task_group: TaskGroup | None = None,
        retries: int | None = 0,
        retry_delay: timedelta | float = timedelta(minutes=5),
        execution_timeout: timedelta | None = None,
        depends_on_past: bool = False,
        wait_for_downstream: bool = False,
        pool: str | None = None,
        priority_weight: int = 1,
        inlets: Any = None,
        outlets: Any = None,
        params: Mapping[str, Any] | None = None,
        do_xcom_push: bool = True,
        multiple_outputs: bool = False,
        **others: Any,
    ) -> None:
        if not task_id:
            raise mistake(f"{type(self).__name__} needs a task_id.")
        screen(f"Task {task_id!r}", others, _COSMETIC, _REFUSED, BaseOperator.__init__)
        if others.get("email") and (others.get("email_on_failure") or others.get("email_on_retry")):
            raise mistake(f"Task {task_id!r}: email_on_failure is not supported. {ON_ALERT}")
        group = task_group or open_group()
        self.task_id = f"{group.prefix if group else ''}{task_id}"
        self.owner = others.get("owner", "airflow")
        self.start_date = others.get("start_date")
        self.end_date = others.get("end_date")
        self.retries = retries or 0
        if isinstance(retry_delay, int | float):
            retry_delay = timedelta(seconds=retry_delay)
        self.retry_delay = retry_delay
        self.execution_timeout = execution_timeout
        self.depends_on_past = depends_on_past or wait_for_downstream
        self.pool = None if pool == "default_pool" else pool
        self.priority_weight = priority_weight
        self.inlets = arguments.several(inlets)
        self.outlets = arguments.several(outlets)
        self.params = param_values(params)
        self.do_xcom_push = do_xcom_push
        self.multiple_outputs = multiple_outputs
        self._location = here()
        self._upstream = {}
        self.dag = dag or open_dag()
        if self.dag:
            self.dag.add_task(self)
        if group:
            group.add(self)

    @property
    def dag_id(self) -> str | None:
        return self.dag.dag_id if self.dag else None

    @property
    def log(self) -> logging.Logger:
        return job_logger(f"{self.dag_id}.{self.task_id}")

    @property
    def output(self) -> "XComArg":
        return XComArg(self)

    @property
    def upstream_task_ids(self) -> set[str]:
        return {task.task_id for task in self._upstream}

    @property
    def downstream_task_ids(self) -> set[str]:
        tasks = self.dag.tasks if self.dag else []
        return {task.task_id for task in tasks if self.task_id in task.upstream_task_ids}

    def pre_execute(self, context: Any) -> None:
        """Is called before `execute`."""

    def execute(self, context: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define execute(self, context).")

    def post_execute(self, context: Any, result: Any = None) -> None:
        """Is called after `execute` succeeds."""

    @staticmethod
    def xcom_push(context: Any, key: str, value: Any) -> None:
        context["ti"].xcom_push(key, value)

    @staticmethod
    def xcom_pull(context: Any, *args: Any, **options: Any) -> Any:
        return context["ti"].xcom_pull(*args, **options)

    def __repr__(self) -> str:
        return f"<Task({type(self).__name__}): {self.task_id}>"

    def _follow(self, earlier: Any) -> None:
        dag = self.dag or earlier.dag
        if dag is None or (earlier.dag or dag) is not dag:
            raise mistake(
                f"{earlier.task_id!r} and {self.task_id!r} are not in one DAG, so they cannot be "
                f"ordered. {advice('ExternalTaskSensor')}"
            )
        dag.add_task(earlier)
        dag.add_task(self)
        self._upstream[earlier] = None

    def _follow_results(self) -> None:
        """A task comes after those whose results it takes."""

        def note(value: object) -> None:
            if isinstance(value, XComArg):
                self._follow(value.operator)

        for field in arguments.several(self.template_fields):
            substitute(getattr(self, field, None), note)


class XComArg(Orderable):
    def __init__(
        self, operator: BaseOperator, key: str = RETURN_KEY, path: tuple[Any, ...] = ()
    ) -> None:
        self.operator = operator
        self.key = key
        self.path = path

    def __getitem__(self, key: Any) -> "XComArg":
        return XComArg(self.operator, self.key, (*self.path, key))

    def __iter__(self) -> Iterator[Any]:
        raise mistake(
            f"The result of {self.operator.task_id!r} exists only once the DAG runs. "
            "Pass it whole to another task, and loop there."
        )

    def __str__(self) -> str:
        return f"{{{{ ti.resolve{(self.operator.task_id, self.key, self.path)!r} }}}}"

    map = zip = concat = refuse_mapping

    def resolve(self, context: Mapping[str, Any]) -> Any:
        return context["ti"].resolve(self.operator.task_id, self.key, self.path)

    def _first_tasks(self) -> list[Task]:
        return [self.operator]


class EmptyOperator(BaseOperator):
    def execute(self, context: Any) -> None:
        """There is nothing to do, though its outlets are updated."""


class PythonOperator(BaseOperator):
    template_fields: Sequence[str] = ("templates_dict", "op_args", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Any = (),
        op_kwargs: Any = None,
        templates_dict: Mapping[str, Any] | None = None,
        templates_exts: Sequence[str] = (),
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not callable(python_callable):
            raise mistake(
                f"Task {self.task_id!r}: python_callable must be a function. Pass it uncalled."
            )
        self.python_callable = python_callable
        self.op_args = op_args or ()
        self.op_kwargs = op_kwargs or {}
        self.templates_dict = templates_dict
        self.template_ext = templates_exts

    def execute(self, context: Any) -> Any:
        takes = signature(self.python_callable)
        offered = {**context, "templates_dict": self.templates_dict}
        by_position = takes.names[: min(len(self.op_args), takes.positional)]
        names = offered if takes.var_keywords else takes.names
        keywords = {n: offered[n] for n in names if n in offered and n not in by_position}
        if UNUSED in self._unbound() and UNUSED not in takes.optional:
            keywords[UNUSED] = None
        return self.python_callable(*self.op_args, **keywords | self.op_kwargs)

    def _unbound(self) -> list[str]:
        """Return the parameters that the DAG's file passes nothing for."""
        if isinstance(self.op_args, XComArg) or isinstance(self.op_kwargs, XComArg):
            return []
        takes = signature(self.python_callable)
        rest = takes.names[min(len(self.op_args), takes.positional) :]
        return [name for name in rest if name not in self.op_kwargs]


class BashOperator(BaseOperator):
    template_fields: Sequence[str] = ("bash_command", "env", "cwd")
    template_ext: Sequence[str] = (".sh", ".bash")

    def __init__(
        self,
        *,
        bash_command: Any,
        env: Mapping[str, Any] | None = None,
        append_env: bool = False,
        cwd: str | None = None,
        output_encoding: str = "utf-8",
        skip_on_exit_code: int | Collection[int] | None = 99,
        output_processor: Callable[[str], Any] = str,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.bash_command = bash_command
        self.env = env
        self.append_env = append_env
        self.cwd = cwd
        self.output_encoding = output_encoding
        self.skip_on_exit_code = arguments.several(skip_on_exit_code)
        self.output_processor = output_processor

    def execute(self, context: Any) -> Any:
        """Run the command, and return the last line of its output."""
        environment = {
            **(os.environ if self.env is None or self.append_env else {}),
            **{name: str(value) for name, value in (self.env or {}).items()},
            "AIRFLOW_CTX_DAG_ID": str(self.dag_id),
            "AIRFLOW_CTX_TASK_ID": self.task_id,
            "AIRFLOW_CTX_DAG_RUN_ID": context["run_id"],
            "AIRFLOW_CTX_LOGICAL_DATE": context["ts"],
            "AIRFLOW_CTX_EXECUTION_DATE": context["ts"],
        }
        line = ""
        with (
            tempfile.TemporaryDirectory() as scratch,
            subprocess.Popen(
                [shutil.which("bash") or "bash", "-c", str(self.bash_command)],
                cwd=self.cwd or scratch,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding=self.output_encoding,
                errors="backslashreplace",
            ) as process,
        ):
            for line in process.stdout or ():
                sys.stdout.write(line)
        if process.returncode in self.skip_on_exit_code:
            raise Skip
        if process.returncode:
            raise AirflowException(f"The command exited with {process.returncode}. {line}".strip())
        return self.output_processor(line.rstrip())
