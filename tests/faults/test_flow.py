import pytest

from headwater.plan.running import waits
from tests.faults.flow import Flowing
from tests.faults.harness import run_seed
from tests.support.effort import effort


def test_flow_holds_under_faults_and_everything_converges():
    assert sum(run_seed(seed, kind=Flowing) for seed in range(effort(4, 8))) > 0


def test_a_wait_that_loses_its_state_is_caught(monkeypatch):
    real = waits.Waiting
    monkeypatch.setattr(waits, "Waiting", lambda since, attempt, *rest: real(since, attempt))
    with pytest.raises(AssertionError, match="lost its state"):
        for seed in range(16):
            run_seed(seed, kind=Flowing)
