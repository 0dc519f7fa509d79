"""Airflow's DAGs, and the groups within them."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, Self

from headwater.compat.airflow.ordering import Orderable, Task
from headwater.compat.refusing import Refusals, screen
from headwater.define import arguments
from headwater.define.location import here, mistake
from headwater.define.registry import Definition

_open: ContextVar[tuple["DAG | TaskGroup", ...]] = ContextVar("airflow", default=())
ON_ALERT = "Use @hw.on_alert, which is told of failures, lateness and recoveries."
ON_SUCCESS = "Add a last task that does it."
_COSMETIC = (
    "access_control", "dag_display_name", "default_view", "disable_bundle_versioning", "doc_md",
    "orientation", "owner_links",
)  # fmt: skip
_REFUSED: Refusals = {
    "auto_register": ("Every DAG that a file makes is loaded.", [True]),
    "deadline": ("Give a native job due_by= or max_lag=.", ()),
    "fail_fast": ("A failed task stops only those after it. Remove it.", ()),
    "fail_stop": ("A failed task stops only those after it. Remove it.", ()),
    "is_paused_upon_creation": ("Use `headwater pause NAME`, or start with --paused.", ()),
    "jinja_environment_kwargs": ("Use user_defined_macros or user_defined_filters.", ()),
    "max_consecutive_failed_dag_runs": (ON_ALERT, ()),
    "on_failure_callback": (ON_ALERT, ()),
    "on_success_callback": (ON_SUCCESS, ()),
    "sla_miss_callback": (ON_ALERT, ()),
}


class Param:
    """Only its default is used."""

    def __init__(self, default: Any = None, description: str | None = None, **schema: Any) -> None:
        self.value = default


def param_values(params: Mapping[str, Any] | None) -> dict[str, Any]:
    return {k: v.value if isinstance(v, Param) else v for k, v in (params or {}).items()}


class _Block:
    def __enter__(self: Any) -> Any:
        _open.set((*_open.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _open.set(_open.get()[:-1])


class DAG(_Block, Definition):
    def __init__(
        self,
        dag_id: str,
        description: str | None = None,
        schedule: Any = None,
        *,
        schedule_interval: Any = None,
        timetable: Any = None,
        start_date: Any = None,
        end_date: Any = None,
        catchup: bool = False,
        default_args: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        max_active_runs: int | None = None,
        max_active_tasks: int | None = None,
        concurrency: int | None = None,
        dagrun_timeout: timedelta | None = None,
        tags: Iterable[str] | None = None,
        template_searchpath: str | Iterable[str] | None = None,
        user_defined_macros: Mapping[str, Any] | None = None,
        user_defined_filters: Mapping[str, Any] | None = None,
        render_template_as_native_obj: bool = False,
        **others: Any,
    ) -> None:
        screen(f"DAG {dag_id!r}", others, _COSMETIC, _REFUSED, DAG.__init__)
        schedules = [each for each in (schedule, schedule_interval, timetable) if each is not None]
        if len(schedules) > 1:
            raise mistake(f"DAG {dag_id!r}: give one of schedule, schedule_interval and timetable.")
        self.dag_id = dag_id
        self.description = description
        self.schedule = self.schedule_interval = schedules[0] if schedules else None
        self.default_args = dict(default_args or {})
        self.start_date = start_date or self.default_args.get("start_date")
        self.end_date = end_date or self.default_args.get("end_date")
        self.catchup = catchup
        self.params = param_values({**self.default_args.pop("params", {}), **(params or {})})
        self.max_active_runs = max_active_runs
        self.max_active_tasks = max_active_tasks or concurrency
        self.dagrun_timeout = dagrun_timeout
        self.tags = arguments.several(tags)
        self.template_searchpath = arguments.several(template_searchpath)
        self.user_defined_macros = dict(user_defined_macros or {})
        self.user_defined_filters = dict(user_defined_filters or {})
        self.render_template_as_native_obj = render_template_as_native_obj
        self.task_dict: dict[str, Any] = {}  # its operators
        self.decorated: list[Callable[[], object]] = []  # the @task functions in its block
        super().__init__(here())

    @property
    def tasks(self) -> list[Any]:
        return list(self.task_dict.values())

    @property
    def task_ids(self) -> list[str]:
        return list(self.task_dict)

    def get_task(self, task_id: str) -> Any:
        return self.task_dict[task_id]

    def add_task(self, task: Any) -> None:
        if (first := self.task_dict.setdefault(task.task_id, task)) is not task:
            raise mistake(
                f"DAG {self.dag_id!r} already has a task {task.task_id!r}, at {first._location}. "
                "Give this one another task_id."
            )
        task.dag = self

    def test(self, *_: object, **__: object) -> None:
        raise mistake("Run a DAG once with `headwater trigger DAG_ID -f FILE`.")

    cli = test

    def __repr__(self) -> str:
        return f"<DAG: {self.dag_id}>"


class TaskGroup(_Block, Orderable):
    """Puts its id before those of its tasks, and stands for them in `>>`."""

    def __init__(
        self,
        group_id: str,
        *,
        prefix_group_id: bool = True,
        parent_group: "TaskGroup | None" = None,
        dag: DAG | None = None,
        default_args: Mapping[str, Any] | None = None,
        **others: Any,
    ) -> None:
        screen("TaskGroup", others, ("tooltip", "ui_color", "ui_fgcolor", "group_display_name"))
        self.parent = parent_group or open_group()
        self.dag: DAG | None = dag or open_dag()
        self.group_id = f"{self.parent.prefix if self.parent else ''}{group_id}"
        inherited: str = self.parent.prefix if self.parent else ""
        self.prefix: str = f"{self.group_id}." if prefix_group_id else inherited
        self.default_args: dict[str, Any] = {
            **(self.parent.default_args if self.parent else {}),
            **(default_args or {}),
        }
        self.members: dict[Task, None] = {}

    def add(self, task: Task) -> Self:
        self.members[task] = None
        if self.parent:
            self.parent.add(task)
        return self

    def _first_tasks(self) -> list[Task]:
        return [task for task in self.members if self.members.keys().isdisjoint(task._upstream)]

    def _last_tasks(self) -> list[Task]:
        followed = {earlier for task in self.members for earlier in task._upstream}
        return [task for task in self.members if task not in followed]


def open_dag() -> DAG | None:
    block = _open.get()[-1] if _open.get() else None
    return block.dag if isinstance(block, TaskGroup) else block


def open_group() -> TaskGroup | None:
    block = _open.get()[-1] if _open.get() else None
    return block if isinstance(block, TaskGroup) else None
