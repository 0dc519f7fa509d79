"""Airflow as a library: it loads the DAGs and executes each task, and Headwater schedules.

`internals` and `messages` hold all that depends on a release. The other modules use only what
Airflow documents for authors of DAGs, timetables and triggers.
"""

import importlib
from collections.abc import Iterable

from headwater.define.importing import Importer
from headwater.define.registry import Definition
from headwater.model.graph import Origin
from headwater.runtimes.airflow import home


def find(origin: Origin, importer: Importer) -> Iterable[Definition]:
    # Airflow reads its settings as it is imported, so they are settled before anything imports it.
    folders = home.settle(origin)
    with home.release_checked():
        loading = importlib.import_module(f"{__name__}.loading")
    found: Iterable[Definition] = loading.load(folders, importer)
    return found
