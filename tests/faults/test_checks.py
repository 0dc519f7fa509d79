import pytest

from tests.faults.checks import Checking
from tests.faults.harness import run_seed
from tests.support.effort import effort


@pytest.mark.parametrize("first", range(0, effort(8, 16), 8))
def test_no_fault_lets_an_unchecked_version_be_read(first):
    assert sum(run_seed(seed, kind=Checking) for seed in range(first, first + 8)) > 0


def test_what_a_cancelled_backfill_leaves_stale_can_be_mended():
    assert run_seed(27, kind=Checking) > 0
