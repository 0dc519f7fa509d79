"""Airflow as a library: it loads the DAGs and executes each task, and Headwater schedules.

`internals`, `messages` and `task_messages` hold what depends on a release, and `spellings` adds to
Airflow's classes. The other modules use what it offers to authors of DAGs, timetables and triggers.
"""

from collections.abc import Iterable

from headwater.define.importing import Importer
from headwater.define.registry import Definition
from headwater.model.graph import Origin
from headwater.runtimes.airflow import home


def find(origin: Origin, importer: Importer) -> Iterable[Definition]:
    # Airflow reads its settings as it is imported, so they are settled before anything imports it.
    folders = home.settle(origin)
    with home.release_checked():
        from headwater.runtimes.airflow import loading
    return loading.load(folders, importer)
