"""The definitions of the server that runs on PostgreSQL, with its values on S3."""

import threading
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa

import headwater as hw

days = hw.Daily("2024-01-01", end="2024-07-01")


def manual(**options):
    return hw.asset(schedule="manual", **options)


@manual(partitions=days)
def prices(context):
    frame = pd.DataFrame(
        {
            "day": context.partition.key,
            "price": [99999.9999, float("nan")],
            "id": pd.array([2**53 + 1, None], "Int64"),
            "at": pd.to_datetime(["2024-03-31 03:00:00.000000001", None]).tz_localize("CET"),
            "took": pd.to_timedelta(["26h", "-1s"]),
            "note": ["two  spaces", ""],
        },
        pd.period_range("2026-01", periods=2, freq="M", name="month"),
    )
    return hw.Output(frame, extra={"mean": 1234567.891011, "last": 2**63 + 1, "gap": float("nan")})


@manual()
def wide():
    return pa.table({f"c{n}": range(n, n + 30) for n in range(120)})


@manual()
def total():
    return 42


readers = [manual(name=f"reader_{n:03}", reads=["total"])(lambda: None) for n in range(123)]


@manual()
def orders():
    return pa.table({"id": range(int(Path("orders").read_text()))})


@hw.check(orders)
def enough(orders):
    return hw.CheckResult(orders.num_rows > 4, "Too few", extra={"rows": orders.num_rows})


@manual(partitions=days, batch=9)
def sales(context): ...


@hw.check(sales, severity="warn")
def busy(context):
    return False


@hw.check(sales)
def likely(context):
    day = context.partition.start.day
    share = float("nan") if day == 2 else day / 4
    return hw.CheckResult(day != 8, extra={"share": share})


@manual(partitions=hw.Hourly("2024-11-02", end="2024-11-05", tz="America/New_York"))
def hours(): ...


@dataclass
class Login:
    api_key: str


@manual(partitions=days, batch=3, params=Login)
def loads(context):
    assert context.params.api_key == "hunter2hunter2"


@hw.asset(partitions=days)
def summary(context, loads):
    assert not (context.partition.key.endswith("02") and Path("broken").exists())


@manual(partitions=days * hw.Keys([f"s{n:02}" for n in range(30)]))
def stores(): ...


@manual(partitions=hw.Keys(["eu", "us"]))
def regions(): ...


@manual()
def stuck():
    threading.Event().wait()
