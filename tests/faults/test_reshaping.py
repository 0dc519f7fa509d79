import pytest

from headwater.plan.changes import leftovers, rewiring
from headwater.plan.memory import incidents
from headwater.plan.rules import gaps
from tests.faults.harness import run_seed
from tests.faults.reshaping import Reshaping
from tests.support.effort import effort

BATCH = 10


@pytest.mark.parametrize("first", range(0, effort(10, 20), BATCH))
def test_what_is_shown_as_fresh_equals_a_rebuild_while_the_graph_changes(first):
    assert sum(run_seed(seed, kind=Reshaping) for seed in range(first, first + BATCH)) > 0


class SilentIncidents:
    OF_A_CALL = incidents.OF_A_CALL

    @staticmethod
    def end(state, kind, name, key, words=""):
        if incidents.is_open(state, kind, name, key):
            state.drop(state.incidents[kind, name][key])


@pytest.mark.parametrize(
    ("owner", "name", "planted", "complaint"),
    [
        (rewiring.Rewiring, "follow", lambda *args: None, "shown as fresh"),
        (rewiring.Rewiring, "overwritten", lambda *args: None, "other code made it"),
        (gaps.Gaps, "left_out", lambda *args: [], "leaves out"),
        (leftovers, "incidents", SilentIncidents, "never closed"),
    ],
)
def test_a_planted_bug_is_caught(owner, name, planted, complaint, monkeypatch):
    monkeypatch.setattr(owner, name, planted)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(100):
            run_seed(seed, kind=Reshaping)
