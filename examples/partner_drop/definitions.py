"""From a partner's daily drop, through a Delta table, to a report."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

import headwater as hw

days = hw.Daily("2013-01-01", end="2014-01-01", tz="America/New_York")

landing = hw.Asset(
    "landing",
    partitions=days,
    watch=hw.watch.Files("data/drop/dt={partition}", marker="_SUCCESS", manifest="manifest.json"),
)

# Other teams commit to this table too, so its log, and not any one job, says what changed.
flights = hw.Asset(
    "flights",
    uri="data/lake/flights",
    partitions=days,
    watch=hw.watch.Delta("data/lake/flights", partition_by="day", since="beginning"),
)


# The watcher reports this write, so it is not declared, and lineage need not point that out.
@hw.task(partitions=days, reads=[landing], lineage="off", max_active_runs=1)
def load(context):
    day = context.partition.key
    parts = sorted(Path(f"data/drop/dt={day}").glob("*.csv"))
    rows = pd.concat(map(pd.read_csv, parts)).assign(day=day)
    schema = pa.schema(DeltaTable("data/lake/flights").schema().to_arrow())
    table = pa.Table.from_pandas(rows, schema, preserve_index=False)
    write_deltalake("data/lake/flights", table, mode="overwrite", predicate=f"day = '{day}'")


@hw.asset(partitions=days)
def report(context, flights):
    day = context.partition.key
    # Read exactly the commit that woke this run. A backfill has none, and reads the newest.
    version = context.events[-1].extra["version"] if context.events else None
    rows = DeltaTable(flights, version=version).to_pandas(filters=[("day", "=", day)])
    summary = {
        "flights": len(rows),
        "cancelled": int(rows.dep_time.isna().sum()),
        "mean_delay_minutes": round(float(rows.dep_delay.mean()), 6),
        "table_version": version,
    }
    Path(f"data/reports/{day}.json").write_text(json.dumps(summary))
    return summary


@hw.on_alert
def tell(alert):
    print(f"ALERT {alert.kind}: {alert.message}")
