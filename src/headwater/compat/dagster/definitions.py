"""Dagster's ways of listing what a project holds."""

import copy
import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from headwater.compat.dagster.advice import unsupported
from headwater.compat.dagster.assets import AssetsDefinition, DagsterObject, Keyed, key_of
from headwater.compat.refusing import Refusals, screen
from headwater.define import arguments, building
from headwater.define.loading import collect
from headwater.define.location import here, mistake
from headwater.define.registry import Definition, flatten, recording

_REFUSED: Refusals = {
    "executor": ("Choose the executor with `headwater serve --executor`.", ()),
    "asset_checks": ("Check in the asset's function, and raise to fail the run.", ()),
}


class Definitions(DagsterObject):
    """Where there is one, only the Dagster objects that it lists are loaded."""

    def __init__(
        self,
        assets: Iterable[object] | None = None,
        schedules: Iterable[object] | None = None,
        sensors: Iterable[object] | None = None,
        jobs: Iterable[object] | None = None,
        resources: Mapping[str, object] | None = None,
        **others: Any,
    ) -> None:
        screen("Definitions", others, ("loggers", "metadata"), _REFUSED)
        self.members = list(flatten(map(arguments.several, (assets, schedules, sensors, jobs))))
        self.resources = dict(resources or {})
        for each in self.members:
            if not isinstance(each, Definition):
                raise mistake(
                    f"Definitions: {arguments.shown(each)} is not an asset, a job, a schedule or "
                    "a sensor. Decorate it with @asset, or remove it."
                )
        if "io_manager" in self.resources:
            raise unsupported(
                "Definitions: an io_manager is not supported. Headwater stores returned values "
                "itself; set HEADWATER_STORE to choose where."
            )
        super().__init__(here())

    @staticmethod
    def merge(*parts: "Definitions") -> "Definitions":
        resources = {name: value for part in parts for name, value in part.resources.items()}
        return Definitions([part.members for part in parts], resources=resources)


def repository(function: Callable[[], Iterable[object]] | None = None, **others: Any) -> Any:
    screen("@repository", others, ("name", "description", "metadata"))
    return repository if function is None else Definitions(function())


def load_assets_from_modules(
    modules: Iterable[ModuleType],
    group_name: str | None = None,
    key_prefix: str | Sequence[str] | None = None,
    *,
    freshness_policy: Any = None,
    automation_condition: Any = None,
    auto_materialize_policy: Any = None,
    **others: Any,
) -> list[Keyed]:
    screen("load_assets_from_modules", others, ("include_specs",))
    values = (v for each in modules for k, v in vars(each).items() if not k.startswith("__"))
    found = list(dict.fromkeys(each for each in flatten(values) if isinstance(each, Keyed)))
    condition = automation_condition or auto_materialize_policy
    if not (group_name or key_prefix or freshness_policy or condition):
        return found
    renamed = {
        each.key.name: each.key.with_prefix(key_prefix or ())
        for each in found
        if isinstance(each, AssetsDefinition)
    }
    copies = []
    for each in found:
        copies.append(altered := copy.copy(each))
        altered.original = each
        altered.group_name = each.group_name or group_name
        if isinstance(altered, AssetsDefinition):
            altered.key, altered.renamed = renamed[each.key.name], renamed
            altered.freshness = altered.freshness or freshness_policy
            altered.condition = altered.condition or condition
        Definition.__init__(altered, each.location)
    return copies


def load_assets_from_package_module(package_module: ModuleType, *args: Any, **options: Any) -> Any:
    inside = pkgutil.walk_packages(package_module.__path__, f"{package_module.__name__}.")
    modules = [package_module, *(importlib.import_module(each.name) for each in inside)]
    return load_assets_from_modules(modules, *args, **options)


def load_assets_from_current_module(*args: Any, **options: Any) -> list[Keyed]:
    module = ModuleType("current")
    vars(module).update(sys._getframe(1).f_globals)
    return load_assets_from_modules([module], *args, **options)


@dataclass(frozen=True)
class ExecuteInProcessResult:
    """A failure raises, so there is a result only after success."""

    values: dict[str, Any]
    success: bool = True

    def asset_value(self, key: object) -> Any:
        return self.values[key_of(key).name]

    def output_for_node(self, name: str) -> Any:
        return self.values[name if name in self.values else name.replace("__", ".")]


def materialize(
    assets: Sequence[Keyed],
    *,
    resources: Mapping[str, object] | None = None,
    partition_key: str | None = None,
) -> ExecuteInProcessResult:
    schemes = [each.partitions_def for each in assets if each.partitions_def]
    key = schemes[-1].native(partition_key) if schemes and partition_key else None
    with recording():  # these are no part of a load that is under way
        listed = Definitions(assets, resources=resources)
    return ExecuteInProcessResult(building.build(collect([listed]), key, {}, None, {}))
