"""What Headwater costs to start, and to leave running."""

import sys
import time
from statistics import median

from benchmarks.figures import Figure
from benchmarks.rig import COMMAND, cpu_seconds, memory_megabytes, project, seconds_of
from benchmarks.served import get, served

IDLE_SECONDS = 20
DEFINITIONS = """
@hw.asset
def a(): return 1

@hw.asset
def b(a): return a

@hw.asset
def c(a): return a
"""


def milliseconds(*command: str) -> float:
    """The median of several runs of a whole process, the interpreter's own start included."""
    return 1000 * median(seconds_of(list(command)) for _ in range(9))


def first_page_seconds() -> float:
    with project(DEFINITIONS) as folder:
        began = time.perf_counter()
        with served(folder) as port:
            assert get(port, "/")[0] == 200
            return time.perf_counter() - began


def measure() -> list[Figure]:
    with project(DEFINITIONS) as folder, served(folder, workers=2) as port:
        get(port, "/")
        time.sleep(8)
        before = cpu_seconds()
        time.sleep(IDLE_SECONDS)
        busy, memory = (cpu_seconds() - before) / IDLE_SECONDS, memory_megabytes()
    python = sys.executable, "-c"
    return [
        Figure("Start to first page", median(first_page_seconds() for _ in range(5)), "s", 0.5),
        Figure("Idle with two workers: summed PSS", memory, "MB", 120),
        Figure("Idle with two workers: CPU", 100 * busy, "% of a core", 0.2),
        Figure("import headwater", milliseconds(*python, "import headwater"), "ms", 80),
        Figure(
            "The same, and hw.asset", milliseconds(*python, "from headwater import asset"), "ms"
        ),
        Figure("headwater --help", milliseconds(COMMAND, "--help"), "ms", 200),
    ]
