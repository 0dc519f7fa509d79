"""Headwater: declare the data that should exist and how fresh it must be.

The names listed here are the public interface. Each is imported on first use, which keeps
`import headwater` quick.
"""

import importlib
from typing import TYPE_CHECKING

from headwater.model.release import RELEASE

if TYPE_CHECKING:
    from headwater import dbt, watch
    from headwater.client import Client, load
    from headwater.define import (
        DAG,
        Alert,
        Asset,
        AssetAll,
        AssetAny,
        Branch,
        Calendar,
        CheckFailed,
        CheckResult,
        Complete,
        Context,
        Cron,
        Daily,
        Debounce,
        Event,
        Hourly,
        Keys,
        Latest,
        Monthly,
        Output,
        Pool,
        Previous,
        Schedule,
        Skip,
        Stopped,
        Wait,
        Weekly,
        Window,
        asset,
        check,
        on_alert,
        resource,
        task,
    )
    from headwater.model.errors import DefinitionError, HeadwaterError, UsageError
    from headwater.project.materializing import materialize
    from headwater.simulate import Simulation

__version__ = RELEASE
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
    "Client",
    "Complete",
    "Context",
    "Cron",
    "Daily",
    "Debounce",
    "DefinitionError",
    "Event",
    "HeadwaterError",
    "Hourly",
    "Keys",
    "Latest",
    "Monthly",
    "Output",
    "Pool",
    "Previous",
    "Schedule",
    "Simulation",
    "Skip",
    "Stopped",
    "UsageError",
    "Wait",
    "Weekly",
    "Window",
    "asset",
    "check",
    "dbt",
    "load",
    "materialize",
    "on_alert",
    "resource",
    "task",
    "watch",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            from headwater.model.errors import suggest

            raise AttributeError(f"headwater has no {name!r}.{suggest(name, __all__)}")
        if name in ("dbt", "watch"):
            return importlib.import_module(f"headwater.{name}")
        homes = {
            "Client": "client",
            "load": "client",
            "Simulation": "simulate",
            "materialize": "project.materializing",
        }
        home = homes.get(name, "model.errors" if name.endswith("Error") else "define")
        value = globals()[name] = getattr(importlib.import_module(f"headwater.{home}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
