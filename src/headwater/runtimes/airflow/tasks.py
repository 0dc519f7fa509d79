"""One attempt at one of Airflow's tasks, and what its ending means to our scheduler."""

import copy
import logging
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

from airflow import sdk

from headwater import define
from headwater.compat.airflow.assets import update_keys
from headwater.compat.airflow.operators import RETURN_KEY
from headwater.define import asking
from headwater.define.context import RunContext
from headwater.define.outputs import FinalError
from headwater.define.signals import Listen, Skipping, Wait
from headwater.model.commands import NewUpdate, RecordUpdates
from headwater.model.errors import HeadwaterError
from headwater.model.flow import FAILURES, item_name
from headwater.runtimes.airflow import internals, messages, other_python, triggers
from headwater.runtimes.airflow.assets import Origin, only_assets
from headwater.runtimes.airflow.copies import own_copy
from headwater.runtimes.airflow.internals import comms
from headwater.runtimes.airflow.project import Project
from headwater.runtimes.airflow.runs import History
from headwater.runtimes.airflow.schedules import moment
from headwater.runtimes.airflow.task_messages import TaskSupervisor
from headwater.runtimes.airflow.triggers import Deferral
from headwater.runtimes.airflow.xcoms import Exchange, packed

_LOOK_AGAIN_SECONDS = 30.0
_SHORTEST_WAIT_SECONDS = 0.001
_LONGEST_RETRY_SECONDS = 86_400.0
_ON_THE_CLOCK = "airflow.providers.standard.triggers.temporal.DateTimeTrigger"
_log = logging.getLogger("airflow.task")


class TaskFailed(FinalError, HeadwaterError):
    """Its message is that of the task's own error, without Airflow's secrets."""


@dataclass
class Paused:
    """What a try leaves for itself while it waits."""

    pushed: dict[str, Any] = field(default_factory=dict)
    reschedules: int = 0
    deferral: Deferral | None = None


class Attempt:
    def __init__(self, project: Project, task: Any, context: RunContext) -> None:
        self._project = project
        self._task = task
        self._native = context
        self._assignment = own = context._assignment
        self._timing = project.timings[own.job]
        first_update = min((each.time for each in own.events), default=None)
        self._dates = self._timing.dates(
            own.run, own.partition, own.params, own.run_after, first_update
        )
        self._index = -1 if own.item is None else own.item
        self._paused: Paused = context.state or Paused()
        self._xcoms = Exchange(project, own, self._dates, context._read)
        self._xcoms.pushed = self._paused.pushed
        self._supervisor = TaskSupervisor(project, own, self._dates, self._xcoms)

    def count(self) -> list[int]:
        """List the items of a mapped task. Each is told how many there are."""
        with messages.supervised(self._supervisor):
            count = internals.count_instances(self._task, self._begin()[1])
        if not count:
            raise define.Skip
        return [count] * count

    def run(self) -> Generator[define.Output, None, object]:
        self._check_turn()
        own, supervisor, paused = self._assignment, self._supervisor, self._paused
        if own.item is not None:
            supervisor.instances = self._native._element
        # A sensor compares this with the real clock, which a simulation's is not.
        supervisor.waited_since = moment(time.time() - (own.now - (own.since or own.now)))
        with messages.supervised(supervisor):
            event = self._event(paused.deferral) if paused.deferral else None
            ti, context = self._begin(
                task_reschedule_count=paused.reschedules, **_resumption(paused.deferral, event)
            )
            if event and "ends" in event:
                self._end_from_trigger(ti, context, event)
            else:
                with other_python.served(self._task, supervisor):
                    error = internals.execute(ti, context)
                if type(supervisor.ending) is not comms.SucceedTask:
                    raise self._signal(ti, supervisor.ending, error)
        yield from self._outputs(getattr(supervisor.ending, "outlet_events", None) or [])
        value, skips = packed(self._xcoms.pushed), self._skips()
        return Skipping(skips, value) if skips else value

    def call_back(self) -> None:
        """Run the DAG's own callbacks. This attempt's task stands for the run's last."""
        dag, outcomes = self._timing.dag, self._assignment.outcomes
        failed = [name for name in dag.task_ids if outcomes.get(name) in FAILURES]
        fails = not self._project.deciding[dag.dag_id].isdisjoint(failed)
        if not (callbacks := dag.on_failure_callback if fails else dag.on_success_callback):
            raise define.Skip
        raised = (name for name in failed if outcomes[name] == "failed")
        self._task = dag.get_task(next(raised, self._task.task_id)) if fails else self._task
        with messages.supervised(self._supervisor):
            context = self._begin()[1]
            context["reason"] = "task_failure" if fails else "success"
            context["dag_run"].state = internals.models.DagRunState(
                "failed" if fails else "success"
            )
            for callback in callbacks if isinstance(callbacks, list) else [callbacks]:
                try:
                    callback(context)
                except Exception:  # as in Airflow, it changes nothing and stops no other
                    _log.exception("The DAG's callback failed.")

    def _begin(self, **resumed: Any) -> tuple[Any, dict[str, Any]]:
        own, assets = self._assignment, self._project.assets
        awaited = self._dates.run_type == "asset_triggered"
        events = [messages.consumed(assets.event(each)) for each in own.events if awaited]
        run = messages.dag_run(
            own.job, self._dates, self._native.params,
            start_date=moment(own.run_after), consumed_asset_events=events,
        )  # fmt: skip
        ti = internals.instance(own_copy(self._task), run, self._index, own.failures, **resumed)
        try:
            context = ti.get_template_context()
        except Exception as error:  # such as a conf that does not fit the DAG's params
            raise TaskFailed(internals.masked(f"{type(error).__name__}: {error}")) from None
        context["params"] = copy.deepcopy(context["params"])  # or a task could change the defaults
        context["triggering_dataset_events"] = context["triggering_asset_events"]  # Airflow 2's
        if self._timing.options.get("per_update"):
            context.update(update_keys(self._native))
        return ti, context

    def _check_turn(self) -> None:
        """Apply what Airflow's scheduler would: the task's own dates, and `depends_on_past`."""
        task, dag, logical = self._task, self._timing.dag, self._dates.logical
        if logical is None:
            return
        start, end = task.start_date, task.end_date
        early = start and start != dag.start_date and logical < start.timestamp()
        if early or (end and end != dag.end_date and logical > end.timestamp()):
            raise define.Skip
        options = self._timing.options
        if (
            task.depends_on_past
            and self._assignment.partition
            and not options.get("depends_on_past")
        ):
            before = next(History(self._timing).before(self._dates), None)
            if before and before.holds_back(task.task_id):
                reason = f"its success in {before.dates.run_id}"
                raise Wait(f"{_LOOK_AGAIN_SECONDS}s", reason=reason)

    # Waiting.

    def _event(self, deferral: Deferral) -> dict[str, Any] | None:
        """Return what has ended a deferral, or None if its time is up."""
        own = self._assignment
        if own.event is not None:
            return own.event
        if (alarm := _alarm(deferral)) and own.now >= alarm[0] - _SHORTEST_WAIT_SECONDS:
            return alarm[1]
        left = None if deferral.until is None else deferral.until - own.now
        if left is not None and left < _SHORTEST_WAIT_SECONDS:
            return None
        alone = not (alarm or asking.has_listener())
        if alone and (event := triggers.listen_here(deferral, self._project, left)):
            return event
        raise self._wait_for(deferral, _LOOK_AGAIN_SECONDS)

    def _defer(self, ti: Any, ending: Any) -> Wait:
        own = self._assignment
        limits = (
            [own.now + ending.trigger_timeout.total_seconds()] if ending.trigger_timeout else []
        )
        if timeout := self._task.execution_timeout:
            limits.append((own.since or own.now) + timeout.total_seconds())
        names = {"id", "dag_id", "task_id", "run_id", "try_number", "map_index", "dag_version_id"}
        self._paused.deferral = deferral = Deferral(
            ending.classpath, ending.trigger_kwargs, ending.next_method, ending.next_kwargs,
            {name: getattr(ti, name) for name in names}, min(limits, default=None),
            self._supervisor.superseded,
        )  # fmt: skip
        return self._wait_for(deferral, 0.0)

    def _wait_for(self, deferral: Deferral, unattended_seconds: float) -> Wait:
        """`unattended_seconds` is how long until the step looks itself, if nothing listens."""
        now, name = self._assignment.now, deferral.classpath.rpartition(".")[2]
        ends = [] if deferral.until is None else [deferral.until]
        if alarm := _alarm(deferral):
            ends.append(alarm[0])
        elif not asking.has_listener():
            ends.append(now + unattended_seconds)
        else:
            seconds = max(min(ends) - now, _SHORTEST_WAIT_SECONDS) if ends else None
            return Listen({"trigger": name}, seconds, self._paused, reason=f"its {name}")
        return _wait(min(ends) - now, self._paused, f"its {name}")

    def _end_from_trigger(self, ti: Any, context: dict[str, Any], event: dict[str, Any]) -> None:
        self._xcoms.pushed.update(event["xcoms"])
        internals.conclude(ti, context, event["ends"])
        if event["ends"] == "skipped":
            raise define.Skip
        if event["ends"] == "failed":
            raise TaskFailed("Its trigger has ended it as failed.")

    # Ending.

    def _signal(self, ti: Any, ending: Any, error: BaseException | None) -> BaseException:
        """Return the exception that tells our scheduler of any ending but success."""
        if type(ending) is comms.DeferTask:
            return self._defer(ti, ending)
        if type(ending) is comms.RescheduleTask:
            self._paused.reschedules += 1
            self._paused.deferral = None
            seconds = ending.reschedule_date.timestamp() - time.time()
            return _wait(seconds, self._paused, "its sensor's next poke")
        if type(ending) is comms.AwaitInputTask:
            return TaskFailed("It waits for a person's input, which the runtime cannot take.")
        if getattr(ending, "state", None) == "skipped":
            return define.Skip()
        if isinstance(error, KeyboardInterrupt):
            return error
        text = "Airflow ended it as failed. Its log says why." if error is None else str(error)
        if error is not None and not isinstance(error, HeadwaterError):
            text = f"{type(error).__name__}: {text}".removesuffix(": ")
        failure = TaskFailed(internals.masked(text))
        failure.value = packed(self._xcoms.pushed)
        if type(ending) is comms.RetryTask:
            chosen = ending.retry_delay_seconds
            failure.final = False
            failure.retry_seconds = self._retry_seconds() if chosen is None else chosen
        return failure.with_traceback(error.__traceback__ if error else None)

    def _retry_seconds(self) -> float:
        task = self._task
        seconds: float = task.retry_delay.total_seconds()
        if (growth := float(task.retry_exponential_backoff or 1)) == 1:
            return seconds
        longest = task.max_retry_delay.total_seconds() if task.max_retry_delay else None
        grown = max(seconds * growth ** min(self._assignment.failures, 64), 1)
        return min(grown, longest or _LONGEST_RETRY_SECONDS)

    def _skips(self) -> list[str]:
        task = self._task
        names = {*self._supervisor.skips, *internals.unchosen(task, self._xcoms.pushed)}
        if self._index < 0:
            return sorted(names)
        mapped = (name for name in names if internals.is_expanded(task.dag.get_task(name)))
        return sorted(item_name(name, self._index) for name in mapped)

    def _outputs(self, events: list[dict[str, Any]]) -> list[define.Output]:
        own, assets = self._assignment, self._project.assets
        origin = Origin(own.job, own.step, self._dates.run_id, self._index)
        extras: dict[str, Any] = {}
        outputs: list[define.Output] = []
        resolved = []

        def add(asset: Any, extra: Any, value: Any = None) -> str:
            version = origin.version(own.attempt, len(outputs))
            outputs.append(define.Output(value, version, extra or None, assets.name(asset)))
            return version

        for event in events:
            asset = sdk.Asset(**event["dest_asset_key"])
            if alias := event.get("source_alias_name"):
                described = {**event["dest_asset_key"], "extra": event["dest_asset_extra"]}
                version = add(sdk.AssetAlias(alias), {"asset": described, "extra": event["extra"]})
                resolved.append((asset, event["extra"], version))
            else:
                extras[assets.name(asset)] = event["extra"]
        outlets = {assets.name(each): each for each in only_assets(self._task.outlets)}
        for name, outlet in outlets.items():
            if isinstance(outlet, internals.AssetDefinition):
                add(
                    outlet,
                    extras.get(name),
                    internals.serde.deserialize(self._xcoms.pushed.get(RETURN_KEY)),
                )
            elif not isinstance(outlet, sdk.AssetAlias):
                add(outlet, extras.get(name))
        # No step declares what an alias resolves to, so those updates come as if from outside.
        news = tuple(
            NewUpdate(
                name,
                None,
                extra or None,
                version,
                receipt=f"{own.run} {own.step} {own.item} {place}",
            )
            for place, (asset, extra, version) in enumerate(resolved)
            if (name := assets.name(asset)) not in outlets and assets.is_declared(name)
        )
        if news and not own.unpublished:
            asking.ask(RecordUpdates(news))
        return outputs


def _wait(seconds: float, state: Paused, reason: str) -> Wait:
    return Wait(f"{max(seconds, _SHORTEST_WAIT_SECONDS):.6f}s", state, reason=reason)


def _alarm(deferral: Deferral) -> tuple[float, dict[str, Any]] | None:
    """A trigger that only waits for a moment needs no loop. Return that moment, and its event."""
    if deferral.classpath != _ON_THE_CLOCK:
        return None
    given = internals.serde.deserialize(deferral.arguments)
    event = {"payload": internals.serde.serialize(given["moment"])}
    ended = {"ends": "success", "xcoms": {}}
    return given["moment"].timestamp(), ended if given.get("end_from_trigger") else event


def _resumption(deferral: Deferral | None, event: dict[str, Any] | None) -> dict[str, Any]:
    if deferral is None or (event and "ends" in event):
        return {}
    if event is None or "error" in event:
        return internals.trigger_failure(event["error"] if event else None)
    keywords = {**(deferral.keywords or {}), "event": event["payload"]}
    return {"next_method": deferral.method, "next_kwargs": keywords}
