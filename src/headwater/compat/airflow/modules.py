"""What `import airflow` gives, and the native way for the names that it lacks."""

import importlib
import re
from types import ModuleType

from headwater.compat.airflow.dates import PENDULUM
from headwater.compat.refusing import refuse_name

# For files that choose a spelling by the version.
_VERSIONS = {"airflow": "3.0.0", "pendulum": "3.0.0"}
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
# Modules that files reach as attributes, as in `airflow.utils.dates` or `from airflow import sdk`.
_MODULES = frozenset([
    "assets", "baseoperator", "bash", "bash_operator", "datasets", "dates", "decorators", "dummy",
    "dummy_operator", "empty", "exceptions", "models", "operators", "providers", "python",
    "python_operator", "sdk", "timetables", "utils", "version",
])  # fmt: skip


def advice(name: str) -> str | None:
    return next((text for names, text in _ADVICE.items() if re.fullmatch(names, name)), None)


def aliased(name: str) -> ModuleType:
    """Every module of Airflow's has the same names here, wherever a version kept them."""
    package = importlib.import_module("headwater.compat.airflow")
    module = ModuleType(name)
    names = {each: getattr(package, each) for each in package.__all__}
    root = name.partition(".")[0]
    version = _VERSIONS[root]
    if root == "pendulum":
        names = PENDULUM
    elif name.endswith(".timezone"):
        names = vars(package.timezone)
    elif name == "airflow.version":
        names = {"version": version}

    def missing(attribute: str) -> object:
        if names is PENDULUM:
            refuse_name("pendulum", attribute, "Install pendulum to have all of it.", names, "")
        if attribute in _MODULES:
            return aliased(f"{name}.{attribute}")
        refuse_name("Airflow", attribute, advice(attribute), names, GENERAL)

    vars(module).update(names, __all__=list(names), __getattr__=missing, __version__=version)
    return module
