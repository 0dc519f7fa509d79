"""Answers to the messages that concern the running task. See `messages` for the others."""

import json
from collections.abc import Iterator
from typing import Any

from airflow.sdk.exceptions import ErrorType
from msgspec import to_builtins

from headwater.define import asking
from headwater.model.errors import HeadwaterError, UsageError
from headwater.model.questions import NewRun
from headwater.model.work import Assignment
from headwater.runtimes.airflow.internals import comms, models
from headwater.runtimes.airflow.messages import Supervisor, missing, stored_run
from headwater.runtimes.airflow.project import Project
from headwater.runtimes.airflow.runs import DagRun
from headwater.runtimes.airflow.schedules import DATES, Dates, moment
from headwater.runtimes.airflow.xcoms import Exchange

_ENDINGS = (
    "SucceedTask",
    "TaskState",
    "RetryTask",
    "DeferTask",
    "RescheduleTask",
    "AwaitInputTask",
)


class TaskSupervisor(Supervisor):
    """Also answers what concerns the task, and notes how it has ended."""

    def __init__(
        self, project: Project, assignment: Assignment, dates: Dates, xcoms: Exchange
    ) -> None:
        super().__init__(project)
        self.ending: Any = None
        self.skips: list[str] = []
        self.instances = 0  # of this task, if it is mapped
        self.waited_since: Any = None
        self._assignment = assignment
        self._dates = dates
        self._xcoms = xcoms
        self._has_state = False

    def send(self, msg: Any) -> Any:
        if type(msg).__name__ not in _ENDINGS:
            return super().send(msg)
        self.ending = msg
        if self._has_state and type(msg) is comms.SucceedTask:  # no later try can ask for it
            self._clear_state(comms.ClearTaskStateStore.model_construct(ti_id=None))
        return None

    def skip_downstream_tasks(self, msg: Any) -> None:
        self.skips += [each if isinstance(each, str) else each[0] for each in msg.tasks]

    def validate_inlets_and_outlets(self, msg: Any) -> Any:
        return comms.InactiveAssetsResult(inactive_assets=[])

    def get_task_reschedule_start_date(self, msg: Any) -> Any:
        return comms.TaskRescheduleStartDate(start_date=self.waited_since)

    def get_ti_count(self, msg: Any) -> Any:
        own = (self._assignment.job, [self._dates.run_id], [self._assignment.step], None)
        if self.instances and (msg.dag_id, msg.run_ids, msg.task_ids, msg.states) == own:
            return comms.TICount(count=self.instances)  # each item of a mapped group asks this
        return super().get_ti_count(msg)

    def set_xcom(self, msg: Any) -> None:
        if not msg.key.startswith("_link_"):  # a button on Airflow's pages
            self._xcoms.pushed[self._own_key(msg)] = msg.value

    def delete_xcom(self, msg: Any) -> None:
        self._xcoms.pushed.pop(self._own_key(msg), None)

    def _own_key(self, msg: Any) -> str:
        if (msg.dag_id, msg.task_id) != (self._assignment.job, self._assignment.step):
            raise UsageError("A task can change only its own XComs.")
        return str(msg.key)

    def get_xcom(self, msg: Any) -> Any:
        value = self._xcoms.one(msg, -1 if msg.map_index is None else msg.map_index)
        return comms.XComResult.model_construct(key=msg.key, value=value)

    def get_xcom_count(self, msg: Any) -> Any:
        return comms.XComCountResponse(len=len(self._xcoms.all(msg)))

    def get_xcom_sequence_item(self, msg: Any) -> Any:
        try:
            return comms.XComSequenceIndexResult(root=self._xcoms.all(msg)[msg.offset])
        except IndexError:
            return missing(ErrorType.XCOM_NOT_FOUND, key=msg.key)

    def get_xcom_sequence_slice(self, msg: Any) -> Any:
        values = self._xcoms.all(msg)[msg.start : msg.stop : msg.step]
        return comms.XComSequenceSliceResult.model_construct(root=values)

    def _shelf(self, msg: Any) -> str:
        if not hasattr(msg, "ti_id"):
            return super()._shelf(msg)
        self._has_state, own = True, self._assignment
        return f"airflow.task {own.job} {self._dates.run_id} {own.step} {own.item}"

    def get_task_state_store(self, msg: Any) -> Any:
        if (stored := asking.kept(self._shelf(msg)).get(msg.key)) is None:
            return missing(ErrorType.TASK_STORE_NOT_FOUND, key=msg.key)
        return comms.TaskStateStoreResult(value=json.loads(stored))

    set_task_state_store = delete_task_state_store = Supervisor._set_state
    clear_task_state_store = Supervisor._clear_state

    def _earlier(self, state: str | None) -> Iterator[DagRun]:
        return self._history(self._assignment.job).before(self._dates, state)

    def get_previous_dag_run(self, msg: Any) -> Any:
        run = next(self._earlier(msg.state), None)
        return comms.PreviousDagRunResult(dag_run=run and stored_run(run))

    def get_prev_successful_dag_run(self, msg: Any) -> Any:
        run = next(self._earlier("success"), None)
        names = ("data_interval_start", "data_interval_end", "start_date", "end_date")
        fields = stored_run(run).model_dump(include=set(names)) if run else {}
        return comms.PrevSuccessfulDagRunResult(**fields)

    def get_previous_ti(self, msg: Any) -> Any:
        for run in self._earlier(None):
            step = run.instances(msg.task_id).get(msg.map_index)
            state = run.states(msg.task_id).get(msg.map_index)
            if step and msg.state in (None, state):
                found = models.PreviousTIResponse(
                    **msg.model_dump(include={"dag_id", "task_id", "map_index"}),
                    run_id=run.dates.run_id,
                    logical_date=moment(run.dates.logical),
                    state=state,
                    try_number=step.attempts,
                    duration=step.seconds,
                )
                return comms.PreviousTIResult(task_instance=found)
        return comms.PreviousTIResult()

    def trigger_dag_run(self, msg: Any) -> Any:
        own, timing = self._assignment, self._timing(msg.dag_id)
        if own.unpublished:
            raise UsageError("A run that is not published cannot trigger another DAG.")
        history = self._history(msg.dag_id)
        logical = msg.logical_date and msg.logical_date.timestamp()
        earlier = history.named(msg.run_id) or (logical and history.at(logical))
        if earlier and not msg.reset_dag_run:
            return missing(ErrorType.DAGRUN_ALREADY_EXISTS, run_id=earlier.dates.run_id)
        self.superseded += [earlier.run.id] if earlier else []
        key = timing.key_of(logical) if logical else None
        asked = msg.run_after.timestamp() if msg.run_after else own.now
        dates = timing.manual(msg.run_id, asked, logical, key)
        params = {**(msg.conf or {}), DATES: to_builtins(dates)}
        by = f"The task {own.step} of {own.job}"
        try:
            asking.launch(by, [NewRun((msg.dag_id,), (key,), params)])
        except HeadwaterError:
            if key is None:
                raise
            # That date is not due, or its DAG no longer has partitions, so the run is ad hoc.
            asking.launch(by, [NewRun((msg.dag_id,), (None,), params)])
        return comms.OKResponse(ok=True)
