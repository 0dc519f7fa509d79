"""The definitions that the web's tests serve: something in every state, and awkward text."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa

import headwater as hw

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>"
LONG_NAME = "warehouse." + "long_name_" * 10
TODAY = datetime.now(UTC).date()


def day(ago):
    return str(TODAY - timedelta(days=ago))


days = hw.Daily(day(20))

clicks = hw.Asset("clicks")
drops = hw.Asset("s3://lake/drops/a b", partitions=days)
prices = hw.Asset("prices", uri=str(Path("prices.csv").absolute()))


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.02)


@hw.asset(tags=["core"])
def orders():
    """Every order <b>so far</b>."""
    print(f"\x1b[1;31m{MARKUP}\x1b[0m")
    return hw.Output(pa.table({"id": [1, 2], "note": [MARKUP, None]}), extra={"note": MARKUP})


@hw.asset(max_lag="1d", tags=["core"])
def revenue(orders):
    return orders.num_rows


@hw.asset
def margins(orders):
    Path("prices.csv").read_text()


@hw.asset
def click_counts(clicks):
    return 1


@hw.asset(schedule="manual")
def live_only(clicks):
    return 1


@hw.asset(retries=1, retry_delay="10ms")
def ledger_feed(orders):
    print("calling the bank")
    raise ValueError(f"no answer {MARKUP}")


@hw.asset(name=LONG_NAME, schedule="manual")
def long_name():
    raise ValueError("x" * 900)


@hw.asset
def balances(ledger_feed):
    return 1


@hw.asset(max_lag="1s", schedule="manual")
def statements(balances):
    return 1


class Loud:
    """Leaves a trace in whichever process unpickles it."""

    def __reduce__(self):
        return Path.touch, (Path("unpickled").absolute(),)


@hw.asset
def model():
    return Loud()


@hw.asset(partitions=days)
def sales(context):
    return 1


@hw.asset(partitions=days)
def returns(context):
    return 1


@hw.asset(partitions=days, schedule="manual")
def archive():
    wait_for("archive-may-end")


@hw.asset(partitions=days, schedule="manual")
def adopted():
    return 1


@hw.asset(partitions=hw.Hourly(day(2), tz="America/New_York"))
def hourly():
    return 1


@hw.asset(partitions=hw.Weekly("2020-01-06"))
def weekly():
    return 1


@hw.asset(partitions=hw.Monthly("2020-01-01"))
def monthly():
    return 1


@hw.asset(partitions=hw.Keys(["eu", "us"]))
def regions():
    return 1


@hw.asset(partitions=days * hw.Keys(["eu", "us"]))
def regional():
    return 1


tenants = hw.Asset("tenants", partitions=hw.Keys())


@hw.asset(partitions=hw.Keys())
def tenant_reports(tenants):
    return 1


@hw.task(reads=["tenants"], per_update=True)
def greet():
    pass


@hw.asset(partitions=hw.Daily(day(-30)))
def not_yet():
    return 1


@hw.asset(schedule="manual")
def slow(context):
    print("first line", flush=True)
    wait_for(context.params["go"])
    print("second line", flush=True)
    wait_for("never")


@hw.asset(schedule="manual")
def flaky():
    Path("mended").read_text()


with hw.DAG("publish", schedule=f"0 {(datetime.now(UTC).hour + 12) % 24} * * *") as publish:

    @hw.task(reads=["revenue"])
    def render():
        return 1

    @hw.task(writes=["report"])
    def upload(page):
        return page

    upload(render())
