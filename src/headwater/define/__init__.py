"""What users write, compiled to a `Graph`."""

from headwater.define.assets import Asset, Complete, Latest, Previous, Window
from headwater.define.calendars import Calendar
from headwater.define.checks import check
from headwater.define.conditions import AssetAll, AssetAny, Cron, Debounce
from headwater.define.context import Alert, Context, Event
from headwater.define.dag import DAG
from headwater.define.declarations import Pool, Schedule, on_alert, resource
from headwater.define.decorators import asset, task
from headwater.define.examining import CheckFailed, CheckResult
from headwater.define.outputs import Output, Skip
from headwater.define.partitions import Daily, Hourly, Keys, Monthly, Weekly
from headwater.define.signals import Branch, Stopped, Wait

__all__ = [
    "DAG",
    "Alert",
    "Asset",
    "AssetAll",
    "AssetAny",
    "Branch",
    "Calendar",
    "CheckFailed",
    "CheckResult",
    "Complete",
    "Context",
    "Cron",
    "Daily",
    "Debounce",
    "Event",
    "Hourly",
    "Keys",
    "Latest",
    "Monthly",
    "Output",
    "Pool",
    "Previous",
    "Schedule",
    "Skip",
    "Stopped",
    "Wait",
    "Weekly",
    "Window",
    "asset",
    "check",
    "on_alert",
    "resource",
    "task",
]
