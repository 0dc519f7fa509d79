"""What the function of a Dagster asset receives and returns."""

import copy
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from headwater.compat.dagster.advice import unsupported
from headwater.compat.dagster.assets import AssetKey, AssetsDefinition
from headwater.compat.dagster.partitions import PartitionKeyRange, TimeWindow
from headwater.compat.refusing import screen
from headwater.define.context import Context, job_logger
from headwater.define.outputs import FinalError
from headwater.model.errors import UsageError, suggest

T = TypeVar("T")


@dataclass(frozen=True)
class DataVersion:
    value: str

    def __str__(self) -> str:
        return self.value


class Output(Generic[T]):
    def __init__(
        self,
        value: T,
        output_name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        data_version: DataVersion | None = None,
        **others: Any,
    ) -> None:
        checks = {"check_results": ("Raise to fail the run.", ())}
        screen(type(self).__name__, others, ("tags", "asset_key"), checks)
        self.value = value
        self.metadata = dict(metadata or {})
        self.data_version = data_version


class MaterializeResult(Output[Any]):
    def __init__(self, *, value: Any = None, **options: Any) -> None:
        super().__init__(value, **options)


class _Plain(type):
    def __getattr__(cls, name: str) -> Callable[..., object]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *values, **named: next(iter([*values, *named.values()]), None)


class MetadataValue(metaclass=_Plain):
    """`MetadataValue.md(text)` and its kin give the plain value, which goes into `extra`."""


class Failure(FinalError):
    def __init__(
        self,
        description: str | None = None,
        metadata: object = None,
        allow_retries: bool | None = None,
    ) -> None:
        super().__init__(description)
        self.final = allow_retries is False


def get_dagster_logger(name: str | None = None) -> logging.Logger:
    return job_logger(name or "dagster")


class EnvVar(str):
    """Read in the worker, when the resource that holds it is first needed."""

    __slots__ = ()

    def get_value(self, default: str | None = None) -> str | None:
        return os.environ.get(self, default)

    @staticmethod
    def int(name: str) -> "_IntEnvVar":
        return _IntEnvVar(name)


@dataclass(frozen=True)
class _IntEnvVar:
    name: str

    def get_value(self, default: int | None = None) -> int | None:
        if (text := os.environ.get(self.name)) is None:
            return default
        try:
            return int(text)
        except ValueError:
            message = f"The environment variable {self.name} must hold a whole number."
            raise UsageError(message) from None

    def __str__(self) -> str:
        return self.name


class ConfigurableResource:
    def __init_subclass__(cls) -> None:
        for hook in vars(cls):
            if hook.endswith(("_for_execution", "_after_execution")) or hook == "create_resource":
                raise unsupported(
                    f"{cls.__name__}.{hook} is not supported. Use @hw.resource, whose function "
                    "may yield the resource and clean up after."
                )

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


def ready(resource: Any, holders: tuple[int, ...] = ()) -> Any:
    """Return a resource with the environment's values in place of its `EnvVar`s, at any depth.

    A container that holds none is returned itself, since its owner may be watching it.
    """
    if isinstance(resource, EnvVar | _IntEnvVar):
        if (value := resource.get_value()) is None:
            raise UsageError(f"A resource needs the environment variable {resource}. Set it.")
        return value
    if id(resource) in holders:  # it holds itself
        return resource
    holders = (*holders, id(resource))
    if isinstance(resource, ConfigurableResource):
        kinds = reversed(type(resource).__mro__)
        defaults = {k: v for kind in kinds for k, v in vars(kind).items() if not k.startswith("__")}
        made = copy.copy(resource)
        vars(made).update(_resolved((defaults | vars(resource)).items(), holders))
        return made
    if isinstance(resource, dict) and (changes := _resolved(resource.items(), holders)):
        resource = copy.copy(resource)
        resource.update(changes)
    is_collection = isinstance(resource, list | tuple | set | frozenset)
    if is_collection and (changes := _resolved(enumerate(resource), holders)):
        make = getattr(resource, "_make", type(resource))  # a named tuple has its own way
        return make(changes.get(place, each) for place, each in enumerate(resource))
    return resource


def _resolved(items: Iterable[tuple[Any, Any]], holders: tuple[int, ...]) -> dict[Any, Any]:
    """Return those of the items that change."""
    return {key: made for key, each in items if (made := ready(each, holders)) is not each}


class AssetExecutionContext:
    def __init__(
        self, native: Context, asset: AssetsDefinition, resources: Mapping[str, object]
    ) -> None:
        self._native = native
        self._partitions = asset.partitions_def
        self._metadata: dict[str, Any] = {}
        self.asset_key: AssetKey = asset.key
        self.has_partition_key = native.partition is not None
        self.log = native.log
        self.resources = SimpleNamespace(**resources)
        self.retry_number = native.attempt - 1
        self.run_id = str(native.run_id)
        self.run = SimpleNamespace(run_id=self.run_id, tags={})

    @property
    def partition_key(self) -> str:
        if not (self._partitions and self._native.partition):
            raise UsageError(f"{self.asset_key.name!r} has no partitions_def, so it has no key.")
        return self._partitions.spell(self._native.partition.key)

    @property
    def partition_keys(self) -> list[str]:
        return [self.partition_key]

    @property
    def partition_key_range(self) -> PartitionKeyRange:
        return PartitionKeyRange(self.partition_key, self.partition_key)

    @property
    def partition_time_window(self) -> TimeWindow:
        partition = self._native.partition
        if not (partition and partition.start and partition.end):
            raise UsageError(f"{self.asset_key.name!r} has no time partitions, so no window.")
        return TimeWindow(partition.start, partition.end)

    def asset_partition_key_for_output(self, output_name: str = "result") -> str:
        return self.partition_key

    def asset_partitions_time_window_for_output(self, output_name: str = "result") -> TimeWindow:
        return self.partition_time_window

    def add_output_metadata(self, metadata: Mapping[str, Any], **_: object) -> None:
        self._metadata.update(metadata)

    add_asset_metadata = add_output_metadata

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            known = [each for each in dir(self) if not each.startswith("_")]
            raise AttributeError(
                f"Dagster's context.{name} is not supported.{suggest(name, known)} A native "
                "asset's context has .partition, .params, .events and .previous."
            )
