"""From the last line of one run's function to the first line of the next one's."""

from itertools import pairwise
from statistics import median, quantiles

from benchmarks.figures import Figure
from benchmarks.rig import project
from benchmarks.served import served
from tests.support.waiting import eventually

CHAIN = 1000
WARM_UP = 50
DEFINITIONS = """
import time

def link(number):
    @hw.asset(name=f"link_{{number}}", reads={{"before": f"link_{{number - 1}}"}} if number else [])
    def body(before=None):
        began = time.perf_counter()
        with open("times.log", "a") as times:
            print(began, time.perf_counter(), file=times)
        return {returned}

chain = [link(number) for number in range({chain})]
"""


def hops_milliseconds(returned: str) -> list[float]:
    with project(DEFINITIONS.format(chain=CHAIN, returned=returned)) as folder, served(folder):
        log = folder / "times.log"
        eventually(lambda: log.exists() and log.read_text().count("\n") == CHAIN, timeout=300)
        times = [tuple(map(float, line.split())) for line in log.read_text().splitlines()]
    return [1000 * (later[0] - earlier[1]) for earlier, later in pairwise(times[WARM_UP:])]


def measure() -> list[Figure]:
    figures = []
    for returned, what in (("None", ""), ("number", ", passing a stored value")):
        hops = hops_milliseconds(returned)
        workload = f"One run's end to the next one's start{what}"
        figures.append(Figure(f"{workload}: median", median(hops), "ms", None if what else 1.5))
        figures.append(Figure(f"{workload}: p99", quantiles(hops, n=100)[-1], "ms", 25))
    return figures
