"""Dagster's partitions as native schemes, and their keys in both spellings."""

from datetime import datetime
from typing import Any

import dagster as dg

from headwater import define
from headwater.compat.crons import cron_of
from headwater.compat.dagster_terms import windows
from headwater.define.conditions import parse_cron
from headwater.define.partitions import Scheme
from headwater.model.errors import UsageError
from headwater.model.partitions import UNPARTITIONED
from headwater.model.times import zone


class Spelling:
    """Raises `UsageError` for partitions that have no native scheme."""

    def __init__(self, definition: Any) -> None:
        self.definition = definition
        self.dynamic: str | None = None  # the name of its list of keys
        self.time: Any = None
        self.time_dimension = self._keys_dimension = ""
        self._listed: dict[str, str] = {}  # Dagster's keys by ours
        self.scheme = None if definition is None else self._scheme(definition)
        self.compiled = self.scheme._compiled if self.scheme else UNPARTITIONED

    def theirs(self, key: str) -> str:
        period, name = self.compiled.split(key)
        name = self._listed.get(name, name)
        if (periods := self.compiled.periods) is None:
            return name
        start = periods.starts(periods.number(period))
        start = periods.due_on.after(start - 1) if periods.due_on else start
        spelled: str = self.time.get_partition_key_for_timestamp(start)
        if not name:
            return spelled
        both: str = dg.MultiPartitionKey({self.time_dimension: spelled, self._keys_dimension: name})
        return both

    def ours(self, key: str) -> str:
        if (periods := self.compiled.periods) is None:
            return key if self.dynamic else _listed_name(key)
        name = ""
        if self.time_dimension:
            parts = self.definition.get_partition_key_from_str(key).keys_by_dimension
            key, name = parts[self.time_dimension], parts[self._keys_dimension]
        start = self.time.start_time_for_partition_key(key).timestamp()
        return self.compiled.join(periods.key(periods.number_at(start)), name)

    def between(self, first: str, last: str) -> list[str]:
        """The native keys of an inclusive range of Dagster's."""
        keys = self.definition.get_partition_keys_in_range(dg.PartitionKeyRange(first, last))
        return list(map(self.ours, keys))

    def moment_after(self, key: str) -> datetime | None:
        """A time at which this partition exists."""
        if (periods := self.compiled.periods) is None:
            return None
        return datetime.fromtimestamp(self.compiled.falls_due(key), zone(periods.tz))

    def _scheme(self, definition: Any) -> Scheme:
        if isinstance(definition, dg.TimeWindowPartitionsDefinition):
            return self._periods(definition)
        if isinstance(definition, dg.DynamicPartitionsDefinition) and definition.name:
            self.dynamic = definition.name
            return define.Keys()
        if isinstance(definition, dg.StaticPartitionsDefinition):
            return self._keys(definition)
        if not isinstance(definition, dg.MultiPartitionsDefinition):
            raise UsageError(f"its {type(definition).__name__} has no native scheme.")
        parts = {each.name: each.partitions_def for each in definition.partitions_defs}
        if all(isinstance(each, dg.StaticPartitionsDefinition) for each in parts.values()):
            return self._keys(definition)
        timed = [n for n, d in parts.items() if isinstance(d, dg.TimeWindowPartitionsDefinition)]
        if len(timed) != 1:
            raise UsageError(
                "of two dimensions, either one must be time and the other keys, or both static."
            )
        self.time_dimension, (self._keys_dimension,) = timed[0], parts.keys() - timed
        return self._periods(parts[timed[0]]) * self._scheme(parts[self._keys_dimension])

    def _periods(self, definition: Any) -> Scheme:
        if definition.exclusions:
            raise UsageError("its partitions have exclusions, which stretch the windows around.")
        self.time = definition
        cron = parse_cron(cron_of(definition.cron_schedule, definition.timezone), "UTC")
        end = definition.end and definition.end.timestamp()
        return windows(cron, definition.start.timestamp(), end, definition.end_offset)

    def _keys(self, definition: Any) -> Scheme:
        keys = definition.get_partition_keys()
        self._listed = {_listed_name(key): key for key in keys}
        return define.Keys(list(map(_listed_name, keys)))


def _listed_name(key: str) -> str:
    """In a native key, only a period and a name are joined by `|`."""
    return key.replace("|", "/").strip()
