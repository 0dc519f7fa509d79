"""From a partner's drop, through dbt, to a report in Python."""

import json
from pathlib import Path

import duckdb

import headwater as hw

drop = hw.Asset("partner.drop", watch=hw.watch.Files("drop", pattern="*.csv"))
warehouse = hw.dbt.Project("warehouse")


@hw.task(reads=[drop], writes=["raw.flights"])  # the name of a dbt source
def load():
    with warehouse.lock() as file, duckdb.connect(file) as db:
        db.execute("create schema if not exists raw")
        db.execute("create or replace table raw.flights as from read_csv('drop/*.csv')")


@hw.asset
def report(daily_delays):  # a model arrives as the name of its relation
    with warehouse.lock() as file, duckdb.connect(file, read_only=True) as db:
        rows = db.execute(
            f"select day::text, sum(flights), sum(cancelled), arg_max(airport, mean_delay) "
            f"from {daily_delays} group by day order by day"
        ).fetchall()
    names = "flights", "cancelled", "slowest_airport"
    days = {day: dict(zip(names, figures, strict=True)) for day, *figures in rows}
    Path("report.json").write_text(json.dumps(days, indent=2))
    return days
