"""Dagster's and Airflow's spellings, translated to native definitions."""

import os
from types import ModuleType

from headwater.define import aliases
from headwater.define.aliases import adopt as adopt


def _airflow(name: str) -> ModuleType:
    from headwater.compat.airflow.modules import aliased

    return aliased(name)


def _dagster(name: str) -> ModuleType:
    from headwater.compat.dagster.modules import aliased

    return aliased(name)


# Importing this package offers the names. A stand-in is imported only when a user's file asks.
aliases.provide(
    {"airflow": _airflow, "dagster": _dagster, "pendulum": _airflow},
    os.path.join(os.path.dirname(__file__), "spawned"),
)
