import pytest

from headwater.plan.batches import calls
from tests.faults.batches import Batching, seen
from tests.faults.harness import run_seed
from tests.support.effort import effort


def test_batches_keep_every_invariant_under_faults():
    seen.clear()
    assert sum(run_seed(seed, kind=Batching) for seed in range(effort(6, 16))) > 0
    assert seen["died in mid-call"] and seen["released"] and seen["fed"]


def test_a_member_that_takes_outside_news_as_absorbed_is_caught(monkeypatch):
    feed = calls.Calls._feed
    monkeypatch.setattr(calls.Calls, "_feed", lambda self, run, by, _: feed(self, run, by, None))
    with pytest.raises(AssertionError, match="has an old"):
        for seed in range(20, 60):
            run_seed(seed, kind=Batching)
