"""Airflow's spelling of DAGs, tasks and assets.

While Headwater loads or runs definitions, every module under `airflow` gives these names too.
"""

from typing import TYPE_CHECKING

from headwater.compat.airflow.advice import GENERAL as _GENERAL
from headwater.compat.airflow.advice import advice as _advice
from headwater.compat.airflow.assets import (
    AssetWatcher,
    Metadata,
    S3AssetWatcher,
    SqsAssetWatcher,
    UnityCatalogAssetWatcher,
)
from headwater.compat.airflow.dags import Param, TaskGroup
from headwater.compat.airflow.dates import days_ago, timezone
from headwater.compat.airflow.decorators import DAG, Asset, Dataset, asset, dag, task, task_group
from headwater.compat.airflow.operators import (
    AirflowException,
    AirflowFailException,
    BaseOperator,
    BashOperator,
    EmptyOperator,
    PythonOperator,
    TriggerRule,
    XComArg,
    apply_defaults,
)
from headwater.compat.airflow.ordering import Label, chain, chain_linear, cross_downstream
from headwater.compat.airflow.runtime import (
    Context,
    DagRun,
    TaskInstance,
    Variable,
    get_current_context,
)
from headwater.compat.airflow.timetables import (
    AssetOrTimeSchedule,
    CronDataIntervalTimetable,
    CronTriggerTimetable,
)
from headwater.compat.refusing import refuse_name as _refuse_name
from headwater.define import AssetAll, AssetAny
from headwater.define import Skip as AirflowSkipException

DatasetAll = AssetAll
DatasetAny = AssetAny
DatasetOrTimeSchedule = AssetOrTimeSchedule
DummyOperator = EmptyOperator

__all__ = [
    "DAG", "AirflowException", "AirflowFailException", "AirflowSkipException", "Asset", "AssetAll",
    "AssetAny", "AssetOrTimeSchedule", "AssetWatcher", "BaseOperator", "BashOperator", "Context",
    "CronDataIntervalTimetable", "CronTriggerTimetable", "DagRun", "Dataset", "DatasetAll",
    "DatasetAny", "DatasetOrTimeSchedule", "DummyOperator", "EmptyOperator", "Label", "Metadata",
    "Param", "PythonOperator", "S3AssetWatcher", "SqsAssetWatcher", "TaskGroup", "TaskInstance",
    "TriggerRule", "UnityCatalogAssetWatcher", "Variable", "XComArg", "apply_defaults", "asset",
    "chain", "chain_linear", "cross_downstream", "dag", "days_ago", "get_current_context", "task",
    "task_group", "timezone",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        _refuse_name("Airflow", name, _advice(name), __all__, _GENERAL)
