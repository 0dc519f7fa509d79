"""Run any number of fault seeds: python -m tests.faults.soak COUNT [FIRST [KIND]]"""

import sys

from tests.faults.harness import Harness, run_seed
from tests.faults.projects import Workspace
from tests.faults.reshaping import Reshaping
from tests.faults.test_batches import BatchedHarness, CheckedBatches
from tests.faults.test_checks import CheckedHarness
from tests.faults.test_flow import FlowHarness

# Each names itself by `soak_as`.
KINDS = (Reshaping, CheckedHarness, BatchedHarness, CheckedBatches, Workspace, FlowHarness)

if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    kind = next((each for each in KINDS if each.soak_as in sys.argv), Harness)
    crashes = sum(run_seed(seed, kind=kind) for seed in range(first, first + count))
    print(f"{count} seeds converged, through {crashes} crashes of the scheduler.")
