"""Run any number of fault seeds: python -m tests.faults.soak COUNT [FIRST [FEATURES]]

Each seed picks its own features, unless they are given, as in `checks+batches` or `plain`.
A single seed that fails prints its traceback and its graph.
"""

import gc
import signal
import sys
import traceback

from tests.faults.harness import run_seed
from tests.faults.mix import kind_of, mix_of

MOST_CPU_SECONDS = 20  # a seed takes well under one, unless a pass never ends


def give_up(*_):
    raise AssertionError("it never ended")


def soak(count, first=0, features=None):
    """Go on past failures, and return how many there were."""
    crashes = failures = 0
    signal.signal(signal.SIGVTALRM, give_up)
    for seed in range(first, first + count):
        signal.setitimer(signal.ITIMER_VIRTUAL, MOST_CPU_SECONDS)
        kind = kind_of(features) if features else mix_of(seed)
        try:
            crashes += run_seed(seed, kind=kind)
        except Exception as error:
            failures += 1
            words = " ".join(f"{type(error).__name__}: {error}".split())
            print(f"FAILED {seed} {kind.feature}: {words[:200]}", flush=True)
            if count == 1:
                traceback.print_exception(error)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(f"{count - failures} of {count} seeds converged, through {crashes} crashes.")
    return failures


if __name__ == "__main__":
    gc.freeze()  # or each collection would scan all that was imported
    gc.set_threshold(50_000)
    sys.exit(1 if soak(*map(int, sys.argv[1:3]), *sys.argv[3:]) else 0)
