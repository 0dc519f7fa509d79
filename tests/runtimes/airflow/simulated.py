"""Run `schedules.py` in a simulation, and write what its tasks saw beside what Airflow expects.

It runs in the environment with Airflow, where each timetable lists the runs that it expects.
"""

import json
import os
import sys
from pathlib import Path

import headwater as hw

with hw.Simulation(sys.argv[1], start="2025-03-10T22:00:00Z", runtime="airflow") as sim:
    sim.advance("40m")
    sim.outage("20m")
    sim.advance("61m30s")
    now, failed = sim.now, [run.error for run in sim.runs() if run.error]
    grid = sim.grid("minutes")

from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.encoders import coerce_to_core_timetable
from airflow.timetables.base import TimeRestriction
from airflow.timetables.events import EventsTimetable

expected = []
for dag in DagBag(sys.argv[1]).dags.values():
    given = getattr(dag.timetable, "timetable", dag.timetable)
    dates = getattr(given, "event_dates", None)
    timetable = EventsTimetable(dates) if dates else coerce_to_core_timetable(given)
    info = None
    limits = TimeRestriction(dag.start_date, None, True)
    while info := timetable.next_dagrun_info_v2(last_dagrun_info=info, restriction=limits):
        if info.run_after > now:
            break
        times = [
            each.timestamp() for each in (info.logical_date, *info.data_interval, info.run_after)
        ]
        expected.append(
            [dag.dag_id, f"scheduled__{info.run_after.in_tz('UTC').isoformat()}", *times]
        )

seen = list(map(json.loads, Path(os.environ["NOTES"]).read_text().splitlines()))
Path(sys.argv[2]).write_text(
    json.dumps({"seen": seen, "expected": expected, "failed": failed, "grid": grid})
)
