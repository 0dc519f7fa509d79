import pytest

from headwater.plan.changes import waking
from headwater.plan.joins import rounds
from tests.faults import soak
from tests.faults.harness import run_seed
from tests.faults.mix import FEATURES, kind_of, mix_of

SEEDS = range(12)


def test_features_that_are_mixed_at_random_keep_every_invariant():
    assert sum(run_seed(seed, kind=mix_of(seed)) for seed in SEEDS) > 0


def test_a_target_gives_up_a_head_start_that_it_no_longer_needs():
    """With one longer than its lag it would be pulled without a break, and starve other work."""
    run_seed(90, kind=mix_of(90))


@pytest.mark.parametrize("seed", [36, 528, 836, 1799, 2784, 3737, 7554, 8682])
def test_a_target_is_planned_again_after_a_failure_a_hold_or_a_withdrawn_run(seed):
    run_seed(seed, kind=mix_of(seed))


def test_a_target_is_planned_again_when_a_new_period_follows_a_stopped_cascade():
    run_seed(961, kind=mix_of(961))


def test_a_key_that_returns_before_its_run_has_stopped_is_not_run_again():
    run_seed(6771, kind=mix_of(6771))


def test_a_join_waits_for_a_side_that_was_running_when_a_key_of_its_input_was_retired():
    run_seed(7177, kind=mix_of(7177))


def test_a_paused_backfill_gives_up_its_room_when_a_step_ends_and_its_run_does_not():
    run_seed(9407, kind=mix_of(9407))


def test_a_target_that_awaits_its_first_run_is_planned_for_a_cascade_above_it():
    run_seed(13406, kind=mix_of(13406))


def test_every_two_features_meet_in_a_soak():
    mixes = [set(mix_of(seed).feature.split("+")) for seed in range(100)]
    names = FEATURES.keys() - {"reshaping"}
    assert all(any({one, other} <= mix for mix in mixes) for one in names for other in names)


def test_a_soak_goes_on_past_a_failure_and_names_each(monkeypatch, capsys):
    monkeypatch.setattr(waking.Waking, "publish", lambda *args: 1 / 0)
    assert soak.soak(2, 5, "checks+frozen") == 2
    assert capsys.readouterr().out.splitlines()[:2] == [
        f"FAILED {seed} checks+frozen: ZeroDivisionError: division by zero" for seed in (5, 6)
    ]


@pytest.mark.parametrize(
    ("features", "target", "planted", "complaint"),
    [
        ("cascades", "plan.changes.waking.Waking.carry_on", lambda *args: None, "an old"),
        ("frozen", "model.freezes.Freezes.by_hand", lambda *args: None, "frozen"),
        ("retired", "plan.changes.retiring._less", lambda keys, _: keys, "retired|grid"),
        ("joins", "plan.joins.rounds.Rounds.turns", lambda self: rounds.Turns(), "mixes"),
    ],
)
def test_a_planted_bug_is_caught(features, target, planted, complaint, monkeypatch):
    monkeypatch.setattr(f"headwater.{target}", planted)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(30):
            run_seed(seed, kind=kind_of(features))
