"""What observing an attempt costs, in CPU time, as a worker runs it.

The hooks cannot be taken out of a process, so each side of the comparison has its own. The two take
turns on one core, so that the machine's load falls on both alike. Each job counts with the median
of its paired differences.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import headwater as hw
from benchmarks.figures import Figure
from headwater import lineage
from headwater.define.invoke import Resources
from headwater.define.loading import collect, load
from headwater.execute.attempt import Runner
from headwater.execute.store import Store
from headwater.model.graph import Origin
from headwater.model.work import Assignment, Input

ROOT = Path(__file__).parent.parent
PAIRS = 2  # of processes
ROUNDS = 4
DAYS = 30
EMPTY_STEPS = 20_000
REPORT_JOBS = (
    "raw_flights", "raw_weather", "airlines", "airports", "flights",
    "carrier_report", "airport_report", "weather_report",
)  # fmt: skip
DAILY_JOBS = ("daily_flights", "daily_delays", "trailing_week")


def measure() -> list[Figure]:
    plain_seconds, added_seconds = defaultdict(list), defaultdict(list)
    for _ in range(PAIRS):
        with start("plain") as plain, start("observed") as observed:
            for number in range(ROUNDS):
                for job in REPORT_JOBS + DAILY_JOBS * DAYS:
                    # Whichever goes second finds the caches warm.
                    order = (plain, observed) if number % 2 else (observed, plain)
                    seconds = {process: ask(process, job) for process in order}
                    plain_seconds[job].append(seconds[plain])
                    added_seconds[job].append(seconds[observed] - seconds[plain])
    figures = []
    for part, jobs in (("reports", REPORT_JOBS), ("daily partitions", DAILY_JOBS)):
        added = sum(median(added_seconds[job]) for job in jobs)
        percent = 100 * added / sum(median(plain_seconds[job]) for job in jobs)
        figures.append(Figure(f"Lineage overhead, flights {part}", percent, "%", goal=2))
    with start("empty") as empty:
        empty_ms = 1000 * ask(empty, "empty")
    return [*figures, Figure("Lineage overhead, empty step", empty_ms, "ms", goal=0.1)]


def start(side):
    command = [sys.executable, "-m", "benchmarks.lineage", side]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True)


def ask(process, job):
    """Have a process run a job, and return the CPU seconds that it took."""
    print(job, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def serve_empty_steps():
    observer = lineage.Observer(collect([hw.asset(name="empty")(lambda: None)]).topology, [])
    assignment = Assignment(1, 1, "empty", "empty", 1, 0, 0)
    for _ in sys.stdin:
        began = time.process_time()
        for _ in range(EMPTY_STEPS):
            with observer.watch(assignment) as watching:
                pass
            watching.violation(watching.observation(True))
        print((time.process_time() - began) / EMPTY_STEPS, flush=True)


def serve_flights(store, *, observe):
    if observe:
        lineage.install()
    file = ROOT / "examples/flights/pipeline.py"
    definitions = load(Origin("file", str(file), str(file.parent)))
    topology = definitions.topology
    observer = lineage.Observer(topology, [store.url]) if observe else None
    runner = Runner(definitions, store, Resources(definitions), observer)
    values, counts = {}, defaultdict(int)
    for attempt, line in enumerate(sys.stdin, start=1):
        node = topology.jobs[job := line.strip()]
        periods = node.partitions.periods
        key = periods.key(periods.first + counts[job]) if periods else ""
        counts[job] += 1
        inputs = {}
        for read in node.job.steps[0].reads:
            mapping = topology.mapping(node, read)
            parts = {each: values.get((read.asset, each)) for each in mapping.parents(key)}
            inputs[read.parameter] = Input(read.asset, parts, mapping.single)
        assignment = Assignment(attempt, attempt, job, job, 1, 0, 0, key or None, inputs=inputs)
        began = time.process_time()
        result = runner.run(assignment)
        seconds = time.process_time() - began
        assert result.failure is None, result.failure
        assert (result.observation is not None) == observe
        values[job, key] = result.outputs[0].value
        print(seconds, flush=True)


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    if sys.argv[1] == "empty":
        serve_empty_steps()
    else:
        with tempfile.TemporaryDirectory() as folder:
            serve_flights(Store(folder), observe=sys.argv[1] == "observed")
