"""Dagster's spelling of assets, schedules and freshness.

While Headwater loads or runs definitions, `import dagster` gives these names too.
"""

from typing import TYPE_CHECKING

from headwater.compat.dagster.advice import GENERAL as _GENERAL
from headwater.compat.dagster.advice import advice as _advice
from headwater.compat.dagster.assets import (
    AssetDep,
    AssetIn,
    AssetKey,
    AssetsDefinition,
    AssetSpec,
    SourceAsset,
    asset,
)
from headwater.compat.dagster.assets import DagsterObject as _DagsterObject
from headwater.compat.dagster.automation import (
    AutomationConditionSensorDefinition,
    DefaultScheduleStatus,
    DefaultSensorStatus,
    ScheduleDefinition,
    build_asset_reconciliation_sensor,
    build_schedule_from_partitioned_job,
    define_asset_job,
)
from headwater.compat.dagster.definitions import (
    Definitions,
    load_assets_from_current_module,
    load_assets_from_modules,
    load_assets_from_package_module,
    materialize,
    repository,
)
from headwater.compat.dagster.partitions import (
    DailyPartitionsDefinition,
    HourlyPartitionsDefinition,
    MonthlyPartitionsDefinition,
    MultiPartitionKey,
    MultiPartitionsDefinition,
    PartitionKeyRange,
    StaticPartitionsDefinition,
    TimeWindow,
    TimeWindowPartitionMapping,
    TimeWindowPartitionsDefinition,
    WeeklyPartitionsDefinition,
)
from headwater.compat.dagster.policies import (
    AutoMaterializePolicy,
    AutomationCondition,
    Backoff,
    FreshnessPolicy,
    Jitter,
    RetryPolicy,
)
from headwater.compat.dagster.runtime import (
    AssetExecutionContext,
    ConfigurableResource,
    DataVersion,
    EnvVar,
    Failure,
    MaterializeResult,
    MetadataValue,
    Output,
    get_dagster_logger,
)
from headwater.compat.dagster.selection import AssetSelection
from headwater.compat.dagster.translation import translate as _translate
from headwater.compat.refusing import refuse_name as _refuse_name

_DagsterObject.translator = _translate
LegacyFreshnessPolicy = FreshnessPolicy
OpExecutionContext = AssetExecutionContext

__all__ = [
    "AssetDep", "AssetExecutionContext", "AssetIn", "AssetKey", "AssetSelection", "AssetSpec",
    "AssetsDefinition", "AutoMaterializePolicy", "AutomationCondition",
    "AutomationConditionSensorDefinition", "Backoff", "ConfigurableResource",
    "DailyPartitionsDefinition", "DataVersion", "DefaultScheduleStatus", "DefaultSensorStatus",
    "Definitions", "EnvVar", "Failure", "FreshnessPolicy", "HourlyPartitionsDefinition", "Jitter",
    "LegacyFreshnessPolicy", "MaterializeResult", "MetadataValue", "MonthlyPartitionsDefinition",
    "MultiPartitionKey", "MultiPartitionsDefinition", "OpExecutionContext", "Output",
    "PartitionKeyRange", "RetryPolicy", "ScheduleDefinition", "SourceAsset",
    "StaticPartitionsDefinition", "TimeWindow", "TimeWindowPartitionMapping",
    "TimeWindowPartitionsDefinition", "WeeklyPartitionsDefinition", "asset",
    "build_asset_reconciliation_sensor", "build_schedule_from_partitioned_job", "define_asset_job",
    "get_dagster_logger", "load_assets_from_current_module", "load_assets_from_modules",
    "load_assets_from_package_module", "materialize", "repository",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        _refuse_name("Dagster", name, _advice(name), __all__, _GENERAL)
