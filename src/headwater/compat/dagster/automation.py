"""Dagster's jobs, schedules and sensors, each of which covers a selection."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

from headwater.compat.crons import cron_of
from headwater.compat.dagster.assets import DagsterObject
from headwater.compat.dagster.partitions import PartitionsDefinition
from headwater.compat.dagster.selection import selection as parse_selection
from headwater.compat.refusing import Refusals, screen
from headwater.define import arguments
from headwater.define.location import here, mistake

_COSMETIC = ("description", "tags", "run_tags", "metadata", "owners", "default_status")
_PARAMS = "Read context.params in a native asset; `headwater trigger --params` fills it."
_SKIP = "Decide in a native asset's function, and raise hw.Skip to do nothing."
_REFUSED: Refusals = {
    "config": (_PARAMS, ()),
    "run_config": (_PARAMS, ()),
    "run_config_fn": (_PARAMS, ()),
    "execution_fn": (_SKIP, ()),
    "should_execute": (_SKIP, ()),
    "executor_def": ("Choose the executor with `headwater serve --executor`.", ()),
    "hooks": ("Use @hw.on_alert.", ()),
    "op_retry_policy": ("Put retry_policy= on the assets.", ()),
    "default_condition": ("Put automation_condition= on the assets.", ()),
}


def _run_tags(options: Mapping[str, Any]) -> dict[str, object]:
    return {**(options.get("tags") or {}), **(options.get("run_tags") or {})}


class DefaultScheduleStatus(Enum):
    RUNNING = "RUNNING"
    STOPPED = "STOPPED"


DefaultSensorStatus = DefaultScheduleStatus


class AssetJob(DagsterObject):
    def __init__(
        self,
        name: str,
        selection: object,
        partitions: PartitionsDefinition | None,
        run_tags: Mapping[str, object],
    ) -> None:
        self.run_tags = run_tags
        self.name = name
        self.selection = parse_selection(selection)
        self.partitions_def = partitions
        super().__init__(here())


def define_asset_job(
    name: str,
    selection: object = None,
    *,
    partitions_def: PartitionsDefinition | None = None,
    **others: Any,
) -> AssetJob:
    screen("define_asset_job", others, _COSMETIC, _REFUSED)
    return AssetJob(name, selection, partitions_def, _run_tags(others))


class ScheduleDefinition(DagsterObject):
    def __init__(
        self,
        name: str | None = None,
        *,
        cron_schedule: str | Sequence[str] | None = None,
        job: AssetJob | None = None,
        job_name: str | None = None,
        target: object = None,
        execution_timezone: str | None = None,
        **others: Any,
    ) -> None:
        screen("ScheduleDefinition", others, _COSMETIC, _REFUSED)
        if not cron_schedule or (job is None and target is None and not job_name):
            raise mistake("ScheduleDefinition needs cron_schedule= and job=define_asset_job(...).")
        self.name = name
        self.target = job or target
        self.job_name = job_name
        self.crons = [
            cron_of(each, execution_timezone) for each in arguments.several(cron_schedule)
        ]
        self.run_tags = _run_tags(others)
        super().__init__(here())


class PartitionedSchedule(DagsterObject):
    """Its cron follows from the job's partitions, which may be known only from its assets."""

    def __init__(
        self,
        job: AssetJob,
        name: str | None,
        time: tuple[int, int, int | None, int],
        run_tags: Mapping[str, object],
    ) -> None:
        self.run_tags = run_tags
        self.name = name
        self.target = job
        self.time = time
        super().__init__(here())


def build_schedule_from_partitioned_job(
    job: AssetJob,
    *,
    name: str | None = None,
    minute_of_hour: int = 0,
    hour_of_day: int = 0,
    day_of_week: int | None = None,
    day_of_month: int = 1,
    **others: Any,
) -> PartitionedSchedule:
    screen("build_schedule_from_partitioned_job", others, _COSMETIC)
    time = (minute_of_hour, hour_of_day, day_of_week, day_of_month)
    return PartitionedSchedule(job, name, time, _run_tags(others))


class ReconciliationSensor(DagsterObject):
    def __init__(self, selection: object, run_tags: Mapping[str, object]) -> None:
        self.run_tags = run_tags
        self.selection = parse_selection(selection)
        super().__init__(here())


def build_asset_reconciliation_sensor(
    asset_selection: object, name: str = "", **others: Any
) -> ReconciliationSensor:
    screen("build_asset_reconciliation_sensor", others, (*_COSMETIC, "minimum_interval_seconds"))
    return ReconciliationSensor(asset_selection, _run_tags(others))


class AutomationConditionSensorDefinition(DagsterObject):
    """Gives only its tags: an asset's condition holds with or without one."""

    def __init__(self, name: str, **others: Any) -> None:
        known = (*_COSMETIC, "target", "asset_selection", "minimum_interval_seconds")
        screen(type(self).__name__, others, known, _REFUSED)
        self.run_tags = _run_tags(others)
        self.target = others.get("target") or others.get("asset_selection")
        super().__init__(here())
