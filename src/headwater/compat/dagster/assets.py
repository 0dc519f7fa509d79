"""Dagster's assets and their keys."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from headwater.compat.dagster.partitions import PartitionsDefinition, TimeWindowPartitionMapping
from headwater.compat.dagster.policies import AutomationCondition, FreshnessPolicy, RetryPolicy
from headwater.compat.dagster_terms import name_of
from headwater.compat.refusing import Refusals, screen
from headwater.define import arguments
from headwater.define.assets import Named
from headwater.define.location import here, mistake, of_function
from headwater.define.registry import Foreign

_COSMETIC = ("compute_kind", "kinds", "owners", "metadata", "op_tags", "dagster_type")
# Already taken out when the rest are screened, and listed to be suggested for a misspelling.
_TAKEN = (
    "name", "key", "key_prefix", "group_name", "description", "tags", "partitions_def", "ins",
    "deps", "freshness_policy", "automation_condition", "retry_policy", "code_version",
)  # fmt: skip
_STORED = (
    "Headwater stores returned values itself. To keep data elsewhere, write it in the function."
)
_REFUSED: Refusals = {
    "io_manager_key": (_STORED, ["io_manager"]),
    "io_manager_def": (_STORED, ()),
    "input_manager_key": (_STORED, ()),
    "config_schema": ("Read context.params in a native asset.", ()),
    "resource_defs": ("Pass them to Definitions(resources=...), or use @hw.resource.", ()),
    "backfill_policy": ("A backfill runs each partition by itself: remove it.", ()),
    "check_specs": ("Check in the function, and raise to fail the run.", ()),
    "hooks": ("Use @hw.on_alert.", ()),
    "observe_fn": ("Use hw.Asset(name, watch=hw.watch.Poll(...)).", ()),
    "auto_observe_interval_minutes": ("Use hw.Asset(name, watch=hw.watch.Poll(...)).", ()),
}


class DagsterObject(Foreign):
    #: The package sets it, because the translation knows every kind of object and so comes last.
    translator: ClassVar[Callable[[list[Any]], Iterable[object]]]

    @staticmethod
    def translate(found: list[Any]) -> Iterable[object]:
        return DagsterObject.translator(found)


class AssetKey:
    def __init__(self, path: str | Sequence[str]) -> None:
        self.path = [path] if isinstance(path, str) else list(path)

    def with_prefix(self, prefix: str | Sequence[str]) -> "AssetKey":
        return AssetKey([*arguments.several(prefix), *self.path])

    def to_user_string(self) -> str:
        return "/".join(self.path)

    @staticmethod
    def from_user_string(text: str) -> "AssetKey":
        return AssetKey(text.split("/"))

    @property
    def name(self) -> str:
        """The asset's name in Headwater."""
        return name_of(self.path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AssetKey) and self.path == other.path

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"AssetKey({self.path!r})"


def key_of(value: Any) -> AssetKey:
    if isinstance(value, Keyed | Named):
        value = value.key if isinstance(value, Keyed) else value.name
    if isinstance(value, str):
        return AssetKey(value if "://" in value else value.split("/"))
    if isinstance(value, list | tuple) and all(isinstance(part, str) for part in value):
        return AssetKey(value)
    if not isinstance(value, AssetKey):
        raise mistake(f"{arguments.shown(value)} is not an asset or an asset's key.")
    return value


def _expect(value: Any, kind: type, argument: str) -> Any:
    if value is not None and not isinstance(value, kind):
        raise mistake(f"{argument} takes a {kind.__name__}, not {arguments.shown(value)}.")
    return value


class AssetIn:
    def __init__(
        self,
        key: object = None,
        *,
        key_prefix: str | Sequence[str] | None = None,
        partition_mapping: TimeWindowPartitionMapping | None = None,
        **others: Any,
    ) -> None:
        screen(type(self).__name__, others, _COSMETIC, _REFUSED)
        self.key = None if key is None else key_of(key)
        self.key_prefix = key_prefix
        _expect(partition_mapping, TimeWindowPartitionMapping, "partition_mapping")
        offsets = partition_mapping.offsets if partition_mapping else (0, 0)
        self.offsets = None if offsets == (0, 0) else offsets


class AssetDep(AssetIn):
    def __init__(self, asset: object, **options: Any) -> None:
        super().__init__(asset, **options)


class Keyed(DagsterObject):
    """An asset with a function, or without."""

    def __init__(self, key: AssetKey, location: str, options: dict[str, Any]) -> None:
        self.key = key
        self.group_name: str | None = options.pop("group_name", None)
        self.description: str | None = options.pop("description", None)
        self.tags: Mapping[str, str] = options.pop("tags", None) or {}
        self.partitions_def: PartitionsDefinition | None = _expect(
            options.pop("partitions_def", None), PartitionsDefinition, "partitions_def"
        )
        #: The definition that this is an altered copy of, and so replaces.
        self.original: Keyed | None = None
        super().__init__(location)

    @property
    def name(self) -> str:
        return self.key.name


class SourceAsset(Keyed):
    def __init__(self, key: object, **options: Any) -> None:
        super().__init__(key_of(key), here(), options)
        deps = {"deps": ("Use @hw.task(reads=[...], writes=[...]) for what joins them.", ())}
        screen(type(self).__name__, options, _COSMETIC, {**_REFUSED, **deps})


class AssetSpec(SourceAsset):
    """On its own, a spec is an external asset."""


class AssetsDefinition(Keyed):
    def __init__(self, function: Callable[..., Any], given: Mapping[str, Any]) -> None:
        options = dict(given)
        self.function = function
        self.__name__ = function.__name__
        self.__doc__ = function.__doc__
        name, prefix = options.pop("name", None), options.pop("key_prefix", None)
        if (key := options.pop("key", None)) is None:
            key = AssetKey(name or function.__name__).with_prefix(prefix)
        super().__init__(key_of(key), of_function(function), options)

        def either(kind: type, *names: str) -> Any:
            values = [_expect(options.pop(each, None), kind, each) for each in names]
            return next((value for value in values if value is not None), None)

        self.freshness: FreshnessPolicy | None = either(
            FreshnessPolicy, "freshness_policy", "legacy_freshness_policy"
        )
        self.condition: AutomationCondition | None = either(
            AutomationCondition, "automation_condition", "auto_materialize_policy"
        )
        self.retry: RetryPolicy | None = either(RetryPolicy, "retry_policy")
        self.ins: dict[str, AssetIn] = dict(options.pop("ins", None) or {})
        deps = [*arguments.several(options.pop("deps", None))]
        deps += arguments.several(options.pop("non_argument_deps", None))
        self.deps = [each if isinstance(each, AssetIn) else AssetIn(each) for each in deps]
        self.code_version = options.pop("code_version", None)
        self.pool = options.pop("pool", None)
        self.op_tags: Mapping[str, object] = options.get("op_tags") or {}
        self.resource_keys = arguments.several(options.pop("required_resource_keys", None))
        self.output_required = options.pop("output_required", True)
        #: New keys for the assets that it names, after a prefix was put on them all.
        self.renamed: dict[str, AssetKey] = {}
        screen("@asset", options, (*_COSMETIC, *_TAKEN), _REFUSED)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def asset(compute_fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    if compute_fn is None:
        return lambda function: AssetsDefinition(function, options)
    return AssetsDefinition(compute_fn, options)
