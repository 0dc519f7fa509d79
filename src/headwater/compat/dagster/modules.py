"""What `import dagster` gives, and the native way for the names that it lacks."""

import importlib
import re
from types import ModuleType

VERSION = "1.10.0"  # for files that choose a spelling by it
GENERAL = "Write this part with headwater's own names, which may share the file."
_ADVICE = {
    r"op|job|graph|graph_asset|graph_multi_asset|In|Out|Nothing|Dynamic(Out|Output)": (
        "Put @hw.task functions in a `with hw.DAG(...)` block."
    ),
    r"multi_asset|AssetOut|AssetMaterialization": (
        "Use @hw.task(writes=[...]) and yield one hw.Output(asset=...) for each."
    ),
    r"schedule|ScheduleEvaluationContext": (
        "Use ScheduleDefinition(job=..., cron_schedule=...), or schedule= on a native asset."
    ),
    r".*(failure|status)_(sensor|hook).*|success_hook|HookContext": "Use @hw.on_alert.",
    r"(multi_)?asset_sensor": "Wait for the assets: @hw.asset(schedule=[...]).",
    r".*[sS]ensor.*|RunRequest|SkipReason|observable_source_asset|ObserveResult": (
        "Watch an external asset, hw.Asset(name, watch=hw.watch.Files(...)) or hw.watch.Poll, "
        "and read it."
    ),
    r".*(IOManager|io_manager).*|(In|Out)putContext": (
        "Headwater stores returned values itself, in HEADWATER_STORE. To keep data elsewhere, "
        "write it in the function and give the asset a uri."
    ),
    r".*freshness_checks": 'Use max_lag="2h" or due_by=, which raise alerts when missed.',
    r".*(asset_check|AssetCheck).*": "Check in the asset's function, and raise to fail the run.",
    r"Config|RunConfig|Field|config_mapping": (
        "Read context.params, which `headwater trigger --params` fills."
    ),
    r"resource|Resource.*|with_resources": "Use @hw.resource.",
    r"DynamicPartitionsDefinition": "Use partitions=hw.Keys(), which grows as updates name keys.",
    r".*PartitionMapping": (
        "Mappings follow from the two partition schemes. Use hw.Window or hw.Latest for others."
    ),
    r"BackfillPolicy": "A backfill runs each partition by itself: remove the policy.",
    r"build_(asset|op)_context": "Use hw.Context(...).",
}


def advice(name: str) -> str | None:
    return next((text for names, text in _ADVICE.items() if re.fullmatch(names, name)), None)


def aliased(name: str) -> ModuleType:
    """Every module of Dagster's has the same names here, wherever a version kept them."""
    package = importlib.import_module("headwater.compat.dagster")
    module = ModuleType(name)
    for each in (*package.__all__, "__all__", "__getattr__"):
        setattr(module, each, getattr(package, each))
    vars(module)["__version__"] = VERSION
    return module
