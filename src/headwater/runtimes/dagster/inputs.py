"""Loading a value as Dagster would: from its I/O manager, or from Headwater's store."""

from collections.abc import Callable, Mapping
from typing import Any

import dagster as dg

from headwater.model.errors import HeadwaterError
from headwater.runtimes.dagster import internals
from headwater.runtimes.dagster.history import History
from headwater.runtimes.dagster.instance import Instance
from headwater.runtimes.dagster.project import Project, name, sentence
from headwater.runtimes.dagster.values import out_of_reach


def from_manager(
    project: Project, path: list[str], partition: str | None, kind: type | None
) -> object:
    if (key := dg.AssetKey(path)) not in project.spellings:
        raise out_of_reach(path)
    definition, instance = project.graph.get(key).assets_def, Instance(History(project))
    try:
        with (
            internals.partitions_as_of(None, instance),
            internals.value_loader(definition, key, instance) as loader,
        ):
            return loader.load_asset_value(key, python_type=kind, partition_key=partition)
    except Exception as error:  # as ours, it is not taken for damage that a rebuild cures
        raise HeadwaterError(
            f"The I/O manager of {name(key)} could not load it: "
            f"{type(error).__name__}: {sentence(error)}"
        ) from error


def may_lack(metadata: Mapping[str, Any] | None) -> bool:
    """Whether an input's metadata lets it go without partitions that were never built."""
    allowed = (metadata or {}).get("allow_missing_partitions")
    return bool(getattr(allowed, "value", allowed))


def as_dagster_loads(
    project: Project,
    wanted: Any,
    stored: Callable[[Any, list[str]], Mapping[str, object]],
    *,
    for_check: bool,
) -> object:
    """Return an input as Dagster's default I/O manager would: bare, or by key if it has several."""
    if not wanted.has_asset_key or wanted.asset_key not in project.spellings:
        raise HeadwaterError(
            f"The input {wanted.name} is no asset of this project, so has no value."
        )
    key = wanted.asset_key
    spelling = project.spellings[key]
    theirs = list(wanted.asset_partition_keys) if wanted.has_asset_partitions else [""]
    ours = [each and spelling.ours(each) for each in theirs]
    values = stored(key, ours)
    if key not in project.makers or not project.graph.get(key).is_materializable:
        values = {each: value for each, value in values.items() if value is not None}
    lacking = [each for each in ours if each not in values]
    # A check has no say in which partitions exist, and is given those that do.
    if lacking and not (may_lack(wanted.definition_metadata) or (for_check and len(ours) > 1)):
        subject = f"{name(key)} [{lacking[0]}]" if lacking[0] else name(key)
        raise HeadwaterError(
            f"{subject} has no stored value to load. Build it, or give it an I/O manager that "
            "finds its data, or name it in deps= and read the data in the function."
        )
    if len(theirs) <= 1:
        return values.get(ours[0]) if ours else None
    return {
        spelled: values[each] for spelled, each in zip(theirs, ours, strict=True) if each in values
    }
