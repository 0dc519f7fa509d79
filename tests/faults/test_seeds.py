import pytest

from headwater.ledger import LedgerError
from headwater.plan import planner
from headwater.plan.changes import waking
from headwater.plan.memory import state
from headwater.plan.rules import adjacency
from headwater.plan.running import outcomes, runs
from headwater.plan.wants import demand, lines, obstacles
from tests.faults.harness import run_seed
from tests.support.effort import effort

BATCH = 15


@pytest.mark.parametrize("first", range(0, effort(15, 300), BATCH))
def test_invariants_hold_under_faults_and_everything_converges(first):
    assert sum(map(run_seed, range(first, first + BATCH))) > 0


def test_with_no_faults_every_value_equals_a_rebuild_from_scratch():
    assert not any(run_seed(seed, faults=False) for seed in range(1000, effort(1008, 1050)))


def test_invariants_hold_when_searches_resume_and_rows_are_forgotten_at_any_size(monkeypatch):
    monkeypatch.setattr(obstacles, "_LONG_SEARCH", -1)
    monkeypatch.setattr(adjacency, "_FEW_PARENTS", 0)
    monkeypatch.setattr(state, "_CACHED_ROWS", 5)
    assert sum(map(run_seed, range(2000, effort(2010, 2030)))) > 0


def forget_changes_during_a_run(patch):
    succeeded = outcomes.Outcomes.succeeded

    def planted(self, node, slot, run):
        run.behind = None
        succeeded(self, node, slot, run)

    patch.setattr(outcomes.Outcomes, "succeeded", planted)


def restart_without_waiting_for_leases(patch):
    start = runs.Runs.start_attempts
    patch.setattr(runs.Runs, "start_attempts", lambda self, lease: start(self, 0.0))


def ignore_receipts(patch):
    patch.setattr(state.State, "has_receipt", lambda self, asset, receipt: False)


def forget_wakes_at_a_restart(patch):
    patch.setattr("headwater.plan.parts.runs_when_woken", lambda node, slot: False)


def wake_no_reader(patch):
    patch.setattr(waking.Waking, "_is_called_for", lambda *args: False)


def credit_a_repeated_result_to_another_attempt(patch):
    finish = planner.Planner.finish

    def planted(self, result):
        attempts = self.state.attempts
        if result.attempt not in attempts and attempts:
            result = type(result)(min(attempts), result.outcome)
        finish(self, result)

    patch.setattr(planner.Planner, "finish", planted)


@pytest.mark.parametrize(
    "plant",
    [
        forget_changes_during_a_run,
        restart_without_waiting_for_leases,
        ignore_receipts,
        forget_wakes_at_a_restart,
        wake_no_reader,
        credit_a_repeated_result_to_another_attempt,
    ],
)
def test_a_planted_bug_is_caught_and_its_seed_is_named(plant, monkeypatch):
    plant(monkeypatch)
    with pytest.raises((AssertionError, LedgerError)) as caught:
        for seed in range(100):
            run_seed(seed)
    assert f"Seed {seed}." in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("owner", "method", "complaint"),
    [
        (demand.Demand, "count_runs", "live runs of request"),
        (demand.Demand, "refresh", "work in"),
        (lines.Lines, "leave", "admitted runs that have ended"),
        (outcomes, "complete", "built slots of"),
    ],
)
def test_a_counter_that_drifts_is_caught_by_name(owner, method, complaint, monkeypatch):
    real = getattr(owner, method)

    def miscount(state, node, *rest):
        real(state, node, *rest)
        state.progress[node.name, node.scheme].built["no such code"] = 1

    monkeypatch.setattr(owner, method, miscount if owner is outcomes else lambda *args: None)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(20):
            run_seed(seed)
