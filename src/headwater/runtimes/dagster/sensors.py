"""Dagster's sensors.

A watcher evaluates a sensor at its interval, so a tick that finds nothing leaves no row. The sensor
is also a manual job: to trigger it is one tick, and to pause it stops the ticks.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

import dagster as dg

from headwater import define
from headwater.define import asking
from headwater.define.location import located
from headwater.define.registry import Definition
from headwater.model.commands import CursorChange, NewUpdate, RecordUpdates
from headwater.model.errors import HeadwaterError
from headwater.model.questions import IsPaused, NewRun
from headwater.runtimes.dagster import internals
from headwater.runtimes.dagster.history import History
from headwater.runtimes.dagster.instance import Instance
from headwater.runtimes.dagster.project import Project, sentence
from headwater.runtimes.dagster.requests import new_runs
from headwater.runtimes.dagster.schedules import STARTED
from headwater.runtimes.dagster.tags import REQUESTS, owner_tags, tell_unfollowed
from headwater.watch.api import Extension, Look, Site, Watcher, WatchError
from headwater.watch.faults import describe_error

# The entries that are kept for a sensor. One that starts with `_RUN_KEY` is a key that has run.
_CURSOR, _LAST_KEY, _LAST_TICK, _RUN_KEY = "cursor", "last key", "last tick", "key:"


def sensors(project: Project, jobs: Mapping[str, Any]) -> Iterator[Definition]:
    for title in internals.names_of(project.repository, "sensor"):
        try:
            sensor = project.repository.get_sensor_def(title)
        except dg.DagsterError as error:
            project.remark("left_out", f"The sensor {title} is left out: {sentence(error)}")
            continue
        place, kind = project.place_of(sensor), internals.sensor_kind(sensor)
        if kind == "conditions":  # each asset's condition holds with or without it
            tell_unfollowed(project, title, sensor.run_tags or ())
            if getattr(sensor, "default_condition", None):
                why = "is left out. Put it on the assets."
                project.remark("left_out", f"The default_condition of {title} {why}", place)
        elif why := _unusable(sensor, kind, jobs):
            project.remark("left_out", f"The sensor {title} is left out: {why}", place)
        else:
            with located(place):
                yield from _natives(project, sensor)
            tell_unfollowed(project, title, sensor.tags, are_options=False)
            project.differs(title, REQUESTS)
            if sensor.default_status is dg.DefaultSensorStatus.STOPPED:
                project.differs(title, STARTED)


def tag_automatic_runs(project: Project) -> None:
    """An automation sensor's tags hold for each asset that it covers, as its pool must."""
    for title in internals.names_of(project.repository, "sensor"):
        with suppress(dg.DagsterError):  # `sensors` tells of one that is broken
            sensor = project.repository.get_sensor_def(title)
            if internals.sensor_kind(sensor) == "conditions" and sensor.run_tags:
                for key in sensor.asset_selection.resolve(project.graph) & project.makers.keys():
                    project.run_tags[project.makers[key]].update(sensor.run_tags)


def _unusable(sensor: Any, kind: str, jobs: Mapping[str, Any]) -> str:
    if kind == "runs":
        return (
            "it follows the status of Dagster's runs, and here each asset has runs of its own. "
            "Use @hw.on_alert for failures, or an asset_sensor."
        )
    targets = {each.job_name for each in sensor.targets} - {internals.IMPLICIT_ASSET_JOB_NAME}
    lacking = sorted(targets - jobs.keys()) if sensor.asset_selection is None else []
    return f"its job {lacking[0]} is not loaded." if lacking else ""


def _natives(project: Project, sensor: Any) -> list[Definition]:
    ticker = _Ticker(project, sensor, project.free_name(sensor.name, "sensor"))

    def tick(context: define.Context) -> None:
        if skipped := ticker.tick(context.now.timestamp()):
            print(skipped)
            raise define.Skip

    return [
        define.task(
            tick,
            name=ticker.job,
            schedule="manual",
            description=sensor.description,
            tags=owner_tags(sensor),
        ),
        define.Asset(ticker.asset, watch=DagsterSensor(ticker), present=True),
    ]


class _Ticker:
    def __init__(self, project: Project, sensor: Any, job: str) -> None:
        self._project = project
        self._kept = f"dagster/sensor/{sensor.name}"
        self.sensor = sensor
        self.job = job
        #: It has an update for each tick that launched something.
        self.asset = f"{job}:ticks"

    def tick(self, now: float) -> str | None:
        """Evaluate it once, and return why it asked for nothing if it did not.

        Its runs, its cursor and its run keys are stored together or not at all.
        """
        project, sensor, kept = self._project, self.sensor, asking.kept(self._kept)
        history = History(project)
        instance = Instance(history)
        context = internals.sensor_context(
            sensor,
            project.repository,
            instance,
            last_tick_completion_time=float(kept[_LAST_TICK]) if _LAST_TICK in kept else None,
            last_run_key=kept.get(_LAST_KEY),
            cursor=kept.get(_CURSOR),
        )
        entries: dict[str, str | None] = {_LAST_TICK: repr(now)}
        runs: list[NewRun] = []
        keys = []
        with internals.partitions_as_of(None, instance), context:
            answer = internals.unwrapped(sensor.evaluate_tick, context)
            for change in answer.dynamic_partitions_requests or ():
                if isinstance(change, dg.AddDynamicPartitionsRequest):
                    history.add_keys(change.partitions_def_name, change.partition_keys)
                else:
                    for key in change.partition_keys:
                        history.delete_key(change.partitions_def_name, key)
            usual = sensor.targets[0].job_name if sensor.targets else None
            for request in answer.run_requests or ():
                if key := request.run_key:
                    if _RUN_KEY + key in kept or _RUN_KEY + key in entries:
                        continue
                    entries |= {_RUN_KEY + key: "", _LAST_KEY: key}
                    keys.append(key)
                runs += new_runs(project, request, usual)
        entries[_CURSOR] = answer.cursor
        updates = history.updates(answer.asset_events or ())
        if runs:
            updates += (NewUpdate(self.asset, extra={"runs": len(runs), "run_keys": keys[:100]}),)
        news = RecordUpdates(updates, CursorChange(self._kept, entries))
        asking.launch(f"The sensor {sensor.name}", runs, news)
        return None if updates else answer.skip_message or "The sensor asked for no new run."


class DagsterSensor(Extension):
    def __init__(self, ticker: _Ticker) -> None:
        seconds = max(ticker.sensor.minimum_interval_seconds or 30, 1)
        super().__init__(ticker.sensor.name, every=timedelta(seconds=seconds))
        self._ticker = ticker

    def open(self, site: Site) -> Watcher:
        return _Watcher(self._ticker, site)


class _Watcher(Watcher):
    def __init__(self, ticker: _Ticker, site: Site) -> None:
        self._ticker = ticker
        self._clock = site.clock

    def look(self, cursor: Mapping[str, str]) -> Look:
        try:
            if not asking.ask(IsPaused(self._ticker.job)).paused:
                self._ticker.tick(self._clock())
        except HeadwaterError as error:
            raise WatchError(str(error)) from None
        except (Exception, SystemExit) as error:
            raise WatchError(describe_error(error)) from None
        return Look()
