"""The judge, on histories made by hand: it passes what is right and names what is wrong."""

import math
from dataclasses import replace

import pytest

from tests.timetable.judge import faults, unexcused
from tests.timetable.lag import Lags
from tests.timetable.plainest import rebuild_seconds
from tests.timetable.scenario import (
    GPU,
    Answer,
    Attempt,
    Event,
    Every,
    History,
    Job,
    Run,
    Scenario,
    Step,
)
from tests.timetable.shapes import FEATURES, scenario


def job(name, *reads, needs=(), **options):
    return Job(name, reads, (Step(10, needs=needs),), **options)


def given(*jobs, seconds=300, **options):
    return Scenario({each.name: each for each in jobs}, seconds, rebuild=20, **options)


def runs(**starts):
    found = [Run(name, "", start, start + 10) for name, each in starts.items() for start in each]
    return sorted(found, key=lambda run: run.start)


def late(made, history):
    return Lags(made, history).late(made.jobs["t"])


def kinds(made, history):
    return [fault.kind for fault in faults(made, history)]


PAIR = given(job("s"), job("t", "s", lag=100))
ON_TIME = runs(s=[0, 80, 160, 240], t=[10, 90, 170, 250])
TARDY = runs(s=[0, 80, 165, 245], t=[10, 90, 175, 255])


def test_a_target_that_is_rebuilt_at_the_last_moment_passes():
    assert kinds(PAIR, History(ON_TIME)) == []


def test_lag_counts_from_the_start_of_the_source():
    assert unexcused(PAIR, TARDY) == {"t": [(180, 185)]}


def test_a_target_that_starts_before_its_source_ends_gains_nothing():
    assert late(PAIR, runs(s=[0, 80], t=[10, 89])) == [(100, 300)]


def test_a_target_that_never_runs_is_late():
    assert unexcused(PAIR, []) == {"t": [(100, 300)]}


def test_an_external_asset_counts_from_its_oldest_unread_update():
    updates = [Event(time, "update", "x") for time in (0, 105, 150)]
    made = given(job("t", "x", lag=100), events=updates, seconds=900)
    assert late(made, runs(t=[0, 200])) == [(205, 210)]


def test_a_boundary_passes_on_its_tick_and_not_the_age_of_its_source():
    made = given(job("s"), job("c", "s", tick=Every(600)), job("t", "c", lag=100), seconds=900)
    assert late(made, runs(s=[0, 600], c=[10, 610], t=[20, 695])) == [(700, 705)]


def test_a_reader_is_as_old_as_the_oldest_key():
    made = given(job("s", keys=("a", "b")), job("t", "s", lag=100), seconds=150)
    keyed = [Run("s", "a", 0, 10), Run("s", "b", 5, 15), Run("s", "a", 60, 70)]
    assert late(made, keyed + runs(t=[15, 70])) == [(105, 150)]


def test_an_hour_counts_from_when_it_falls_due():
    made = given(job("s", hourly=True), job("t", "s", lag=100), seconds=4000)
    hours = [Run("s", "0", 0, 10), Run("s", "1", 3690, 3700)]
    assert late(made, hours + runs(t=[10, 3700])) == [(3700, 3710)]


@pytest.mark.parametrize("allowance", [{"lag": 50}, {"room": 50}])
@pytest.mark.parametrize(("change", "spans"), [(540, [(600, 710)]), (560, [])])
def test_a_deadline_wants_the_changes_from_long_enough_before(allowance, change, spans):
    updates = [Event(0, "update", "x"), Event(change, "update", "x")]
    made = given(job("t", "x", due_by=Every(600), **allowance), events=updates, seconds=900)
    assert late(made, runs(t=[0, 700])) == spans


@pytest.mark.parametrize(
    ("event", "spans"),
    [
        (Event(90, "pause", "s", 60), [(191, 220)]),
        (Event(90, "pause", "", 60), [(191, 220)]),
        (Event(90, "outage", "", 60), [(191, 220)]),
        (Event(90, "pause", "other", 60), [(100, 220)]),
        (Event(90, "reload"), [(100, 220)]),
    ],
)
def test_trouble_excuses_the_targets_below_it_for_one_recovery(event, spans):
    made = given(job("other"), *PAIR.jobs.values(), events=[event])
    assert unexcused(made, runs(s=[0, 200], t=[10, 210])) == {"t": spans}


def test_a_failure_excuses_the_back_off_and_one_recovery():
    made = replace(PAIR, events=[Event(70, "failure", "s", 20)])
    history = [*runs(s=[0], t=[10]), Run("s", "", 80, 90, True), *runs(s=[200], t=[210])]
    assert unexcused(made, history) == {"t": [(90 + 30 + 41, 220)]}


def test_alerts_must_agree_with_the_verdict():
    assert kinds(PAIR, History(TARDY, late_alerts=[("t", 180)])) == ["late"]
    assert kinds(PAIR, History(TARDY)) == ["late", "alert"]
    assert kinds(PAIR, History(TARDY, late_alerts=[("t", 184)])) == ["late", "alert"]
    assert kinds(PAIR, History(ON_TIME, late_alerts=[("t", 150)])) == ["alert"]


@pytest.mark.parametrize("limit", [{"workers": 1}, {"limits": {"db": 1}}, {"limits": {GPU: 1}}])
def test_a_limit_may_be_handed_over_and_not_shared(limit):
    needs = tuple(limit.get("limits", ()))
    made = given(job("a", needs=needs), job("b", needs=needs), **limit)
    first = Attempt("a", 0, 0, 10)
    assert kinds(made, History([], [first, Attempt("b", 0, 10, 20)])) == []
    assert kinds(made, History([], [first, Attempt("b", 0, 9, 19)])) == ["limit"]


def test_too_many_runs_of_a_job_or_a_slot_break_a_limit():
    made = given(job("a", keys=("p", "q"), max_active_runs=1), job("b"))
    assert kinds(made, History([Run("a", "p", 0, 10), Run("a", "q", 9, 19)])) == ["limit"]
    assert kinds(made, History(runs(b=[0, 9]))) == ["limit"]


def test_a_run_with_nothing_new_to_read_is_needless():
    again = runs(s=[0, 80, 160, 240], t=[10, 40, 90, 170, 250])
    assert kinds(PAIR, History(again)) == ["work"]


def test_a_named_next_run_must_happen_unless_news_comes_first():
    def asked(said):
        return History(ON_TIME, answers=[Answer(50, {"s": said}, [], 50)])

    assert kinds(PAIR, asked(80)) == []
    assert kinds(PAIR, asked(78)) == kinds(PAIR, asked(900)) == ["why"]
    assert kinds(replace(PAIR, events=[Event(60, "pause", "", 5)]), asked(78)) == []
    assert kinds(replace(PAIR, events=[Event(60, "reload")]), asked(78)) == ["why"]


def test_a_forecast_must_list_the_runs_that_happen_and_no_others():
    def forecast(listed):
        return History(ON_TIME, answers=[Answer(85, {}, listed, 200)])

    right = runs(s=[80, 160], t=[90, 170])
    assert kinds(PAIR, forecast(right)) == []
    assert kinds(PAIR, forecast(right[:-1])) == ["forecast"]
    assert kinds(PAIR, forecast(right + runs(s=[120]))) == ["forecast"]
    assert kinds(PAIR, forecast(runs(s=[85, 160], t=[95, 170]))) == ["forecast"]


def test_a_rebuild_takes_longer_under_each_limit():
    def seconds(workers=8, needs=(), **options):
        source = job("s", keys=("a", "b", "c"), needs=needs, **options)
        return rebuild_seconds([source, job("t", "s")], workers, {"db": 2})

    assert seconds() == 20
    assert seconds(needs=("db",)) == 30
    assert seconds(workers=1) == seconds(max_active_runs=1) == 40


def test_rebuilding_nonstop_is_on_time_and_too_much_work():
    wasteful = 0
    for seed in range(0, 60, 2):
        made = scenario(seed, ["long_step"])
        history, ends = [], {}
        for cycle in range(math.ceil(made.seconds / made.rebuild)):
            for name, each in made.jobs.items():
                start = max((ends[parent] for parent in each.reads), default=cycle * made.rebuild)
                ends[name] = start + each.seconds
                history.append(Run(name, "", start, ends[name]))
        found = set(kinds(made, History(history)))
        assert found <= {"work"}
        if any(each.lag and each.lag > 5 * made.rebuild for each in made.jobs.values()):
            wasteful += "work" in found
    assert wasteful >= 10


def test_each_feature_is_in_some_seeds_and_not_in_most():
    labels = [scenario(seed).label.split() for seed in range(100)]
    for feature in FEATURES:
        assert 3 <= sum(feature in label for label in labels) <= 50, feature
