import pytest

from headwater.model.facts import Workforce
from tests.faults.harness import run_seed
from tests.faults.projects import Workspace
from tests.support.effort import effort


def test_invariants_hold_while_single_projects_reload_and_lose_their_workers():
    assert sum(run_seed(seed, kind=Workspace) for seed in range(effort(5, 12))) > 0


def test_a_planner_that_ignores_projects_is_caught(monkeypatch):
    size = Workforce.size
    monkeypatch.setattr(Workforce, "size", lambda self, project=None: size(self))
    with pytest.raises(AssertionError, match=r"has no workers|is over"):
        for seed in range(20):
            run_seed(seed, kind=Workspace)
