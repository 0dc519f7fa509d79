"""Run any number of fault seeds: python -m tests.faults.soak COUNT [FIRST [reshaping]]"""

import sys

from tests.faults.harness import Harness, run_seed
from tests.faults.reshaping import Reshaping

if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    kind = Reshaping if "reshaping" in sys.argv else Harness
    crashes = sum(run_seed(seed, kind=kind) for seed in range(first, first + count))
    print(f"{count} seeds converged, through {crashes} crashes of the scheduler.")
