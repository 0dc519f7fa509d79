"""What the tasks of one load know of all its DAGs."""

from headwater.runtimes.airflow.assets import Assets
from headwater.runtimes.airflow.schedules import Timing


class Project:
    assets: Assets  # set once the files are imported

    def __init__(self) -> None:
        # Each by the id of a loaded DAG.
        self.timings: dict[str, Timing] = {}
        self.deciding: dict[str, set[str]] = {}  # the tasks whose failure fails a run
