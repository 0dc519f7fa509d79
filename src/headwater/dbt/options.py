"""What users write under `meta: {headwater: ...}`."""

from collections.abc import Collection, Mapping
from typing import Any

from headwater.dbt.outline import Node
from headwater.define import arguments
from headwater.define.options import AssetOptions
from headwater.define.partitions import Daily, Hourly, Monthly
from headwater.model.errors import UsageError, suggest

DEFAULT_BATCH = 1_000

_SCHEMES = {"hour": Hourly, "day": Daily, "month": Monthly}
_NOT_FOR_DBT = {"name", "uri", "fingerprint", "lineage", "per_update", "params", "description"}
_OF_PERIODS = (
    "batch", "catchup", "depends_on_past", "end", "freeze_after", "latest_only", "lookback",
)  # fmt: skip
_OF_MODELS = (AssetOptions.__optional_keys__ - _NOT_FOR_DBT) | {"end", "pass_through"}
_OF_SOURCES = ("asset", "poll", "due_by", "tz", "renamed_from")


def source_options(node: Node) -> dict[str, Any]:
    return _written(node, _OF_SOURCES)


def model_options(node: Node) -> dict[str, Any]:
    """Return the arguments of `@asset`, and `pass_through`."""
    options = _written(node, _OF_MODELS)
    if not isinstance(sliced := options.pop("partitions", True), bool):
        raise UsageError("partitions follow from a microbatch model's config. Only false is taken.")
    periods = {key: options.pop(key) for key in _OF_PERIODS if key in options}
    # Those are dropped for a model without periods, as it may have them from its folder.
    if sliced and (microbatch := node.microbatch) and microbatch.size in _SCHEMES:
        # As in dbt, the present period is built while it is still open.
        scheme = _SCHEMES[microbatch.size](microbatch.begin, periods.pop("end", None), due="start")
        options.setdefault("max_active_runs", 1)  # two ranges could both try to create the table
        usual = {"batch": DEFAULT_BATCH, "lookback": microbatch.lookback}
        options |= {"partitions": scheme, "catchup": "latest_only" not in periods} | usual | periods
    options["pass_through"] = arguments.flag(options.get("pass_through", True))
    return options


def _written(node: Node, known: Collection[str]) -> dict[str, Any]:
    if node.options is None:
        return {}
    if not isinstance(node.options, Mapping):
        raise UsageError(f"write it like {{max_lag: 1h}}, not {arguments.shown(node.options)}.")
    options = {str(key).strip().lower().replace("-", "_"): v for key, v in node.options.items()}
    for key in options.keys() - set(known):
        hint = suggest(key, known) or f" Use: {', '.join(sorted(known))}."
        raise UsageError(f"there is no option {key!r}.{hint}")
    return {key: value for key, value in options.items() if value not in (None, "")}
