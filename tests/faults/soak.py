"""Run any number of fault seeds: python -m tests.faults.soak COUNT [FIRST]"""

import sys

from tests.faults.harness import run_seed

if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    crashes = sum(map(run_seed, range(first, first + count)))
    print(f"{count} seeds converged, through {crashes} crashes of the scheduler.")
