"""A project with a run of every shape. Nothing runs unless a test asks."""

import sys
import time
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal

import headwater as hw

FILES, BAD_FILES = 130, (7, 121)
LONG_ERROR = "The bank said: " + "no such account, " * 40 + "and that is all."
LONG_LOG = "".join(f"line {n} of a long log\n" for n in range(50_000)) + "\N{GHOST}" * 20_001
days = hw.Daily("2026-01-01", end="2026-01-16")


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.05)


with hw.DAG("load", schedule="manual") as load:

    @hw.task
    def choose():
        return hw.Branch("incremental")

    @hw.task
    def full(): ...

    @hw.task
    def vacuum(): ...

    @hw.task
    def incremental():
        return list(range(FILES))

    @hw.task
    def fetch(number):
        if number in BAD_FILES and not Path("files mended").exists():
            raise ValueError(f"file {number} is empty")

    @hw.task
    def archive():
        raise hw.Skip("nothing to archive, password=hunter2hunter2")

    @hw.task(when="any_failed")
    def page_someone(): ...

    listed = incremental()
    choose >> [full, listed]
    full >> vacuum
    fetch.map(listed)
    listed >> [archive, page_someone]


with hw.DAG("chain", schedule="manual") as chain:

    @hw.task
    def a_step_of_a_long_chain(before):
        if before == 11:
            raise ValueError(LONG_ERROR)
        return before + 1

    count = 0
    for _ in range(12):
        count = a_step_of_a_long_chain(count)


with hw.DAG("pair", schedule="manual") as pair:

    @hw.task
    def slow():
        for done in (10, 50, 90):
            sys.stdout.write(f"\r{done}% done")
        print(flush=True)
        print("uploading", end="", flush=True)
        wait_for("uploaded")
        print(" over")

    @hw.task
    def quick():
        print("quick is over")

    @hw.task(timeout="2h")
    def export():
        raise hw.Wait("1h", reason="export 17")

    @hw.task
    def last():
        print("the last step")
        wait_for("never")

    slow >> last
    quick >> export


@hw.asset(schedule="manual")
def chatty():
    print(LONG_LOG)


@hw.asset(schedule="manual")
def holiday():
    return hw.Skip("the bank is closed")


@hw.asset(partitions=days, batch=15, schedule="manual")
def sales(context):
    return {
        day: hw.Skip("a holiday") if day.start.day == 1 else day.start.day
        for day in context.partitions
    }


@hw.check(sales)
def is_not_unlucky(sales):
    return hw.CheckResult(sales != 13, f"{sales} sold", extra={"share": sales / 7})


@dataclass
class Source:
    host: str
    password: str = "opensesame"


@dataclass
class Settings:
    source: Source
    rows: int = field(default=100, metadata={"description": "How many to take."})
    rate: float | None = None
    mode: Literal["fast", "full"] = "fast"
    dry: bool = True
    day: date | None = None
    tags: list[str] = field(default_factory=list)


@hw.asset(params=Settings, partitions=days, schedule="manual")
def sample(context):
    import pyarrow

    return pyarrow.table({"rows": [context.params.rows], "host": [context.params.source.host]})
