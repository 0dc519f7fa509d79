"""What reloading one project costs, and what another feels of it."""

import http.client
import json
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise, product
from pathlib import Path
from statistics import median, quantiles

import psutil

from benchmarks.figures import Figure
from benchmarks.rig import memory_megabytes
from benchmarks.served import served
from tests.support.waiting import eventually

RELOADS = 50
WARM_UP = 10
CHAIN = 100
STEADY = f"""
import time

def link(number):
    reads = {{"before": f"link_{{number - 1}}"}} if number else ["start"]

    @hw.asset(name=f"link_{{number}}", reads=reads)
    def body(before=None):
        began = time.perf_counter()
        with open("times.log", "a") as times:
            print(number, began, time.perf_counter(), file=times)

start = hw.Asset("start")
chain = [link(number) for number in range({CHAIN})]
"""
# Chains of ten that wait for an update. Each version has another last job, so the graph changes.
IDLE = """
def job(name, reads):
    return hw.asset(name=name, reads=[reads], schedule="manual", code_version={code})(lambda: None)

jobs = [
    job(f"{name}_{{n}}", f"{name}_{{n - 1}}" if n % 10 else "{name}_source") for n in range({jobs})
]
last = job("{name}_of_version_{version}", "{name}_0")
"""


def write(folder: Path, name: str, source: str) -> None:
    (folder / f"{name}.py").write_text(f"import headwater as hw\n{source}")


def post(port: int, path: str, body: object) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", f"/api/v1/{path}", json.dumps(body), headers)
        answer = connection.getresponse()
        assert answer.status < 300, answer.read()


@contextmanager
def workspace(**sources: str) -> Iterator[tuple[Path, int]]:
    with tempfile.TemporaryDirectory() as made:
        folder = Path(made)
        for name, source in sources.items():
            write(folder, name, source)
        tables = (f'[projects.{name}]\npath = "{name}.py"\n' for name in sources)
        (folder / "headwater.toml").write_text("".join(tables))
        with served(folder, source="--workspace headwater.toml") as port:
            post(port, "reload", {})  # which returns once the largest has loaded too
            yield folder, port


def reload(folder: Path, port: int, jobs: int, version: int, *, only_code: bool = False) -> None:
    shape, code = (0, version) if only_code else (version % 2, 0)
    write(folder, "moving", IDLE.format(name="moving", jobs=jobs, version=shape, code=code))
    post(port, "reload", {"project": "moving"})


def beside_reloads() -> list[Figure]:
    """The steady project's chain is started again whenever it ends, so it hops throughout."""
    first = IDLE.format(name="moving", jobs=100, version=0, code=0)
    with workspace(steady=STEADY, moving=first) as (folder, port):
        log, done = folder / "times.log", threading.Event()
        log.touch()

        def keep_hopping() -> None:
            while not done.is_set():
                size = log.stat().st_size
                post(port, "updates", {"asset": "start"})
                while not ended(size):
                    time.sleep(0.02)

        def ended(offset: int) -> bool:
            with log.open() as file:
                file.seek(offset)
                return file.read().count("\n") >= CHAIN

        hopper = threading.Thread(target=keep_hopping)
        hopper.start()
        sizes, began = [], 0.0
        try:
            for version in range(1, WARM_UP + RELOADS + 1):
                reload(folder, port, 100, version)
                if version in (WARM_UP, WARM_UP + RELOADS):
                    time.sleep(1)  # for the processes of the last version to go
                    sizes.append(memory_megabytes())
                    began = began or time.perf_counter()
                finished = time.perf_counter() - 1
        finally:
            done.set()
            hopper.join()
        rows = [tuple(map(float, line.split())) for line in log.read_text().splitlines()]
    hops = [
        1000 * (later[1] - earlier[2])
        for earlier, later in pairwise(rows)
        if later[0] == earlier[0] + 1 and began < later[1] < finished
    ]
    during = f"during {RELOADS} reloads of another project"
    return [
        Figure(f"A hop {during}: median", median(hops), "ms"),
        Figure(f"A hop {during}: p99", quantiles(hops, n=100)[-1], "ms", 25),
        Figure("Memory of all processes before those reloads", sizes[0], "MB"),
        Figure("Memory of all processes after them", sizes[1], "MB", 1.1 * sizes[0]),
    ]


def reload_cost(jobs: int, others: int, only_code: bool) -> tuple[float, float]:
    """The median seconds of a reload, and the mean that the scheduler spends on a core for one."""
    sources = {
        name: IDLE.format(name=name, jobs=size, version=0, code=0)
        for name, size in (("moving", jobs), ("other", others))
    }
    with workspace(**sources) as (folder, port):
        (scheduler,) = psutil.Process().children()
        reload(folder, port, jobs, 1, only_code=only_code)
        eventually(lambda: scheduler.cpu_percent(0.2) < 5)
        used, seconds = sum(scheduler.cpu_times()[:2]), []
        for version in range(2, 12):
            began = time.perf_counter()
            reload(folder, port, jobs, version, only_code=only_code)
            seconds.append(time.perf_counter() - began)
        return median(seconds), (sum(scheduler.cpu_times()[:2]) - used) / len(seconds)


def measure() -> list[Figure]:
    figures, goal = beside_reloads(), None
    for only_code, (jobs, others) in product(
        (False, True), ((100, 100), (100, 10_000), (1000, 100))
    ):
        seconds, on_core = reload_cost(jobs, others, only_code)
        edit = "new code versions" if only_code else "another graph"
        what = f"Reloading {jobs:,} jobs with {edit} beside {others:,} others"
        figures.append(Figure(what, seconds, "s", goal if jobs == 100 else None))
        figures.append(Figure(f"{what}: the scheduler's processor time", 1000 * on_core, "ms"))
        goal = goal or 2 * seconds
    return figures
