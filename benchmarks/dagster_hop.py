"""From the function of one of Dagster's assets to that of the next, with `--runtime dagster`."""

from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.figures import Figure
from benchmarks.rig import project
from benchmarks.served import served
from tests.support.environments import environment
from tests.support.waiting import eventually

# The chain that the peer was measured on: five eager assets whose bodies only note the time.
DEFINITIONS = """
import time

import dagster as dg

def link(number):
    eager = dg.AutomationCondition.eager() if number else None

    @dg.asset(name=f"a{{number}}", deps=[f"a{{number - 1}}"][:number], automation_condition=eager)
    def body(context) -> None:
        with open("times.log", "a") as times:
            print(time.time(), file=times)

    return body

defs = dg.Definitions([link(number) for number in range({length})])
"""


def _has_lines(log: Path, count: int) -> bool:
    return log.exists() and log.read_text().count("\n") == count


def hops_milliseconds(length: int, rounds: int) -> list[float]:
    python, source = (
        environment("dagster") / "bin" / "python",
        "-f definitions.py --runtime dagster",
    )
    with (
        project(DEFINITIONS.format(length=length)) as folder,
        served(folder, source=source, python=str(python)) as port,
    ):
        log, opener = folder / "times.log", build_opener(ProxyHandler({}))
        for done in range(1, rounds + 1):
            url, kind = f"http://127.0.0.1:{port}/api/v1/trigger", "application/json"
            opener.open(Request(url, b'{"job": "a0"}', {"Content-Type": kind})).close()
            eventually(partial(_has_lines, log, done * length), timeout=600)
        times = list(map(float, log.read_text().split()))
    chains = (times[start : start + length] for start in range(0, len(times), length))
    return [1000 * (later - earlier) for chain in chains for earlier, later in pairwise(chain)]


def measure() -> list[Figure]:
    short, long = hops_milliseconds(5, rounds=25), hops_milliseconds(300, rounds=1)
    workload = "One Dagster asset to the next"
    return [
        Figure(f"{workload}: median", median(short), "ms", 150),
        Figure(f"{workload}: p95", quantiles(short, n=20)[-1], "ms"),
        Figure(f"{workload}, each run for the first time, of 300: median", median(long), "ms", 150),
    ]
