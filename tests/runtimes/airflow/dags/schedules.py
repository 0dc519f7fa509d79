"""DAGs on seeded random timetables. Each task notes the dates that it is given."""

import json
import os
import random
from datetime import timedelta

import pendulum
from airflow.sdk import (
    DAG,
    Asset,
    AssetOrTimeSchedule,
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    DeltaDataIntervalTimetable,
    DeltaTriggerTimetable,
    EventsTimetable,
    MultipleCronTriggerTimetable,
    task,
)
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable
from dateutil.relativedelta import relativedelta

CRONS = [
    "@daily", "30 2 * * *", "0 6 * * 1-5", "0 */8 * * *", "15 9,17 * * *", "0 0 */2 * 1",
    "*/20 3 * * *", "5,25 12 * * 0,6", "0 12 * * SUN", "0 4 9 * *", "10-59/30 22-23 * * *",
]  # fmt: skip


class Doubling(Timetable):
    """Each interval is twice as long as the last."""

    def infer_manual_data_interval(self, run_after):
        return DataInterval.exact(run_after)

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        if last is None:
            return DagRunInfo.interval(restriction.earliest, restriction.earliest.add(hours=5))
        return DagRunInfo.interval(last.end, last.end + 2 * (last.end - last.start).as_timedelta())


@task
def note(dag_run):
    names = ("logical_date", "data_interval_start", "data_interval_end", "run_after")
    times = [getattr(dag_run, name).timestamp() for name in names]
    with open(os.environ["NOTES"], "a") as notes:
        print(json.dumps([dag_run.dag_id, dag_run.run_id, *times]), file=notes)


def timetables(chance, tz):
    for cron in CRONS:
        yield chance.choice([CronTriggerTimetable, CronDataIntervalTimetable])(cron, timezone=tz())
    for minutes in (360, 1440, 7 * 60, 36 * 60):
        yield chance.choice([DeltaTriggerTimetable, DeltaDataIntervalTimetable])(
            timedelta(minutes=minutes)
        )
    yield CronTriggerTimetable("0 7 * * *", timezone=tz(), interval=timedelta(days=2))
    yield MultipleCronTriggerTimetable("0 1 * * *", "30 14 * * *", timezone=tz())
    yield DeltaDataIntervalTimetable(relativedelta(days=1))
    yield EventsTimetable([pendulum.datetime(2025, 3, day, 9, 30, 7) for day in (7, 9, 20)])
    yield AssetOrTimeSchedule(
        timetable=CronTriggerTimetable("@daily", timezone=tz()), assets=[Asset("a")]
    )
    yield Doubling()
    yield "@once"


for seed in range(int(os.environ.get("SEEDS", 1))):
    chance = random.Random(seed)
    zones = ["UTC", "America/New_York", "Asia/Kolkata"]  # New York's clocks change on 9 March
    for number, each in enumerate(timetables(chance, lambda: chance.choice(zones))):  # noqa: B023
        start = pendulum.datetime(2025, 3, 6, chance.randrange(24), chance.choice([0, 0, 17]))
        with DAG(f"s{seed}_{number}", schedule=each, start_date=start, catchup=True):
            note()

with DAG(
    "minutes", schedule="*/15 * * * *", start_date=pendulum.datetime(2025, 3, 10, 20), catchup=True
):
    note()

with DAG("replaced", schedule=Doubling(), start_date=pendulum.datetime(2025, 3, 1), catchup=True):
    note()
