"""XComs. Those of a task instance are its step's stored value, as Airflow has serialised them."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from headwater.compat.airflow.operators import RETURN_KEY
from headwater.compat.airflow.runtime import XComs
from headwater.define import asking
from headwater.define.context import Reader
from headwater.model.flow import item_name
from headwater.model.records import Value
from headwater.model.work import Assignment
from headwater.runtimes.airflow import internals
from headwater.runtimes.airflow.project import Project
from headwater.runtimes.airflow.runs import DagRun, History
from headwater.runtimes.airflow.schedules import Dates


def packed(pushed: dict[str, Any]) -> Any:
    return XComs(pushed) if pushed.keys() - {RETURN_KEY} else pushed.get(RETURN_KEY)


def _unpacked(stored: Any) -> dict[str, Any]:
    return stored if isinstance(stored, XComs) else {} if stored is None else {RETURN_KEY: stored}


class Exchange:
    """What one attempt has pushed, and its way to what others have."""

    def __init__(
        self, project: Project, assignment: Assignment, dates: Dates, read: Reader
    ) -> None:
        self.pushed: dict[str, Any] = {}
        self._project = project
        self._assignment = assignment
        self._dates = dates
        self._read = read
        self._loaded: dict[Value, dict[str, Any]] = {}
        self._lists: dict[tuple[str, str], list[Any]] = {}

    def one(self, wanted: Any, index: int) -> Any:
        """`wanted` has a `dag_id`, a `run_id`, a `task_id` and a `key`."""
        if self._is_own_run(wanted):
            own = self._assignment
            if (wanted.task_id, index) == (own.step, -1 if own.item is None else own.item):
                found = self.pushed.get(wanted.key)
            else:
                found = self._load(self._beside(wanted.task_id, index), wanted).get(wanted.key)
            if found is not None:
                return found
        for run in self._other_runs(wanted):
            value = run.values(wanted.task_id).get(index)
            if (found := self._load(value, wanted).get(wanted.key)) is not None:
                return found
        return None

    def all(self, wanted: Any) -> list[Any]:
        """Return the value of each instance that pushed one: earlier runs first, then by index."""
        found: list[Any] = []
        for run in self._other_runs(wanted):
            values = run.values(wanted.task_id).values()
            found[:0] = self._pick(values, wanted)
        if not self._is_own_run(wanted):
            return found
        if wanted.task_id == self._assignment.step and wanted.key in self.pushed:
            return [*found, self.pushed[wanted.key]]
        # A lazy sequence asks for each entry in turn.
        if (place := (wanted.task_id, wanted.key)) not in self._lists:
            self._lists[place] = self._pick(self._all_beside(wanted.task_id), wanted)
        return found + self._lists[place] if found else self._lists[place]

    def _pick(self, values: Iterable[Value | None], wanted: Any) -> list[Any]:
        stored = (self._load(each, wanted) for each in values)
        return [each[wanted.key] for each in stored if wanted.key in each]

    def _is_own_run(self, wanted: Any) -> bool:
        return (wanted.dag_id, wanted.run_id) == (self._assignment.job, self._dates.run_id)

    def _is_mapped(self, task_id: str) -> bool:
        task = self._project.timings[self._assignment.job].dag.task_dict.get(task_id)
        return task is not None and internals.is_expanded(task)

    def _beside(self, task_id: str, index: int) -> Value | None:
        results = self._assignment.results
        if index < 0:
            return None if self._is_mapped(task_id) else results.get(task_id)
        if (name := item_name(task_id, index)) in results:
            return results[name]
        values = list(self._all_beside(task_id)) if self._is_mapped(task_id) else []
        return values[index] if index < len(values) else None

    def _all_beside(self, task_id: str) -> Iterator[Value | None]:
        if task_id in self._assignment.items:
            yield from self._assignment.items[task_id]
        elif not self._is_mapped(task_id):
            yield self._assignment.results.get(task_id)
        elif run := self._own_run:  # an attempt is handed the items of its direct forerunners only
            yield from run.values(task_id).values()

    @cached_property
    def _own_run(self) -> DagRun | None:
        run = asking.run(self._assignment.job, self._assignment.run)
        return DagRun(run, self._dates) if run else None

    def _other_runs(self, wanted: Any) -> Iterator[DagRun]:
        """The run that is named, unless it is this one, and then those before it if asked for."""
        if (timing := self._project.timings.get(wanted.dag_id)) is None:
            return
        history, dates = History(timing), self._dates
        if not self._is_own_run(wanted) and (run := history.named(wanted.run_id)):
            dates = run.dates
            yield run
        if getattr(wanted, "include_prior_dates", False):
            yield from history.before(dates)

    def _load(self, value: Value | None, wanted: Any) -> dict[str, Any]:
        if value is not None and value not in self._loaded:
            self._loaded[value] = _unpacked(self._read(value, wanted.task_id, ""))
        return self._loaded[value] if value else {}
