"""Dagster's partition mappings as native reads.

A native mapping follows from the two schemes and a window. Where the schemes differ, both
libraries are asked for the parents of some partitions, and they must name the same ones.
"""

from datetime import timedelta
from itertools import islice
from typing import Any

import dagster as dg

from headwater.model.errors import UsageError
from headwater.model.mapping import Mapping as KeyMapping
from headwater.runtimes.dagster import internals
from headwater.runtimes.dagster.partitions import Spelling
from headwater.runtimes.dagster.project import sentence

# Counted from the first. They cover a week's days, and for days a year's seasons and months' ends.
_SAMPLE_PERIODS = (0, 1, 2, 3, 4, 5, 6, 27, 30, 59, 92, 183, 275, 366)
_SAMPLE_KEYS = 20
_GROWN_KEYS = ("one", "two")
_FAR_AHEAD = timedelta(days=4000)

Window = tuple[int, int] | None


def window_of(mapping: Any, reader: Spelling) -> Window:
    if isinstance(mapping, dg.MultiPartitionMapping):
        parts = mapping.downstream_mappings_by_upstream_dimension.values()
        timed = [each for each in parts if each.dimension_name == reader.time_dimension]
        mapping = timed[0].partition_mapping if timed else None
    if not isinstance(mapping, dg.TimeWindowPartitionMapping):
        return None
    offsets = mapping.start_offset, mapping.end_offset
    return None if offsets == (0, 0) else offsets


def check_same(mapping: Any, reader: Spelling, parent: Spelling) -> None:
    """Raise `UsageError` unless the native read of a partitioned parent means the same."""
    kind, window = type(mapping).__name__, window_of(mapping, reader)
    if not type(mapping).__module__.startswith("dagster."):
        raise UsageError(f"{kind} is a mapping of your own, and may name any partitions.")
    ours = KeyMapping(reader.compiled, parent.compiled, window)
    if ours.problem() or (window and window[0] > window[1]):
        raise UsageError(f"no native read has the meaning of {kind} between these partitions.")
    plain = isinstance(mapping, dg.IdentityPartitionMapping | dg.TimeWindowPartitionMapping)
    if plain and reader.definition == parent.definition:
        return
    if reader.dynamic and parent.dynamic and reader.dynamic != parent.dynamic:
        raise UsageError(f"{kind} joins two different lists of dynamic partitions.")
    if parent.compiled.periods and not reader.compiled.periods:
        if not isinstance(mapping, dg.MultiToSingleDimensionPartitionMapping):
            raise UsageError(f"{kind} does not take every period of its own key.")
        return
    every_key = isinstance(mapping, dg.StaticPartitionMapping)
    for key in _samples(reader, None if every_key else _SAMPLE_KEYS):
        try:
            theirs = _their_parents(mapping, reader, parent, key)
        except Exception as error:  # as it would be in each run of Dagster's
            raise UsageError(f"Dagster cannot apply {kind}: {sentence(error)}") from None
        if theirs != (native := set(ours.parents(key, _GROWN_KEYS) or ())):
            raise UsageError(
                f"for {key}, {kind} reads {_some(theirs)}, and a native read {_some(native)}."
            )


def _samples(reader: Spelling, most_keys: int | None) -> list[str]:
    periods = reader.compiled.periods
    if periods is None:
        return reader.compiled.keys((), _GROWN_KEYS)[:most_keys]
    # A month's 366th is further ahead than Dagster need be asked.
    steps = [each for each in _SAMPLE_PERIODS if each < 60 or periods.kind in ("hourly", "daily")]
    numbers = filter(periods.has, (periods.first + each for each in steps))
    return [key for n in numbers for key in islice(reader.compiled.keys([n], _GROWN_KEYS), 2)]


class _GrownKeys(dg.DagsterInstance):  # type: ignore[misc]
    def __init__(self) -> None:
        """It is asked for nothing but dynamic keys."""

    def get_dynamic_partitions(self, partitions_def_name: str) -> tuple[str, ...]:
        return _GROWN_KEYS

    def has_dynamic_partition(self, partitions_def_name: str, partition_key: str) -> bool:
        return partition_key in _GROWN_KEYS

    def get_existing_dynamic_partitions(self, partitions_def_name: str, keys: Any) -> set[str]:
        return set(_GROWN_KEYS).intersection(keys)


def _their_parents(mapping: Any, reader: Spelling, parent: Spelling, key: str) -> set[str]:
    moment = reader.moment_after(key)
    with internals.partitions_as_of(moment and moment + _FAR_AHEAD, _GrownKeys()):
        subset = reader.definition.subset_with_partition_keys([reader.theirs(key)])
        result = mapping.get_upstream_mapped_partitions_result_for_partitions(
            subset, reader.definition, parent.definition
        )
        return set(map(parent.ours, result.partitions_subset.get_partition_keys()))


def _some(keys: set[str]) -> str:
    listed = sorted(keys)
    if len(listed) > 3:
        return f"{len(listed):,} partitions from {listed[0]} to {listed[-1]}"
    return ", ".join(listed) or "none"
