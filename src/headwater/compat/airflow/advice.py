"""The native way to do what the stand-in lacks."""

import re

GENERAL = (
    "Do the same in a @task function, or with headwater's own names, which may share the file."
)
_BY_ASSET = (
    "Use an asset: give the upstream task outlets=[Asset('name')], and the downstream DAG "
    "schedule=[Asset('name')]."
)
_ADVICE = {
    r"ExternalTask.*|TriggerDagRun.*": _BY_ASSET,
    r"(Time|DateTime|TimeDelta|DayOfWeek)Sensor.*": (
        "Put the time in the schedule: a cron, or schedule=asset & hw.Cron(...) on a native job."
    ),
    r".*Sensor.*|PokeReturnValue|sensor|.*Trigger|TriggerEvent": (
        "Wait without a worker by scheduling on a watched asset: "
        "schedule=hw.Asset(name, watch=hw.watch.Files(...)), or S3, SQS, Kafka or Poll, or "
        "AssetWatcher(name=..., source=S3AssetWatcher(...))."
    ),
    r".*Branch.*|ShortCircuitOperator|LatestOnlyOperator|branch.*|short_circuit|(run|skip)_if": (
        "Decide inside the tasks, and raise AirflowSkipException in those that should not run."
    ),
    r"SubDagOperator": "Use a TaskGroup, or a second DAG scheduled on an asset.",
    r"(Asset|Dataset)Alias": "List each asset that the task may write in outlets=[...].",
    r"EmailOperator|.*Notifier|send_email|DeadlineAlert": "Use @hw.on_alert.",
    r".*Timetable": "Use a cron, CronTriggerTimetable or AssetOrTimeSchedule.",
    r".*Hook|Connection": "Make the system's own client in the task, or share one by @hw.resource.",
    r".*Operator": "Call the system's own client from a @task function, or use BashOperator.",
    r"XCom": "Use ti.xcom_pull(...), or pass one task's result to another.",
    r"expand|expand_kwargs|partial": (
        "Call the task in a loop, or give a native job partitions=hw.Keys() or per_update=True."
    ),
}


def advice(name: str) -> str | None:
    return next((text for names, text in _ADVICE.items() if re.fullmatch(names, name)), None)
