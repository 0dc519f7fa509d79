"""What the stand-in says of a name or an argument that it lacks."""

import re

from headwater.compat.refusing import RUNTIME
from headwater.define.location import mistake
from headwater.model.errors import DefinitionError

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


def unsupported(message: str) -> DefinitionError:
    """The error for something that is right in Dagster, and that the stand-in cannot do."""
    return mistake(f"{message} {RUNTIME}")
