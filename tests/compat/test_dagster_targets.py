"""The lag target cases in Dagster's spelling: `a` is a source, and `b` and `c` read it."""

import pytest

import headwater as hw
from headwater.compat.dagster import (
    AssetSelection,
    AutomationCondition,
    Definitions,
    FreshnessPolicy,
    ScheduleDefinition,
    asset,
    build_asset_reconciliation_sensor,
    define_asset_job,
)

START = "2026-03-05T12:00:30Z"


def within(minutes):
    return minutes and FreshnessPolicy(maximum_lag_minutes=minutes)


def project(*, scheduled=None, sensor=True, b_minutes=None, c_minutes=None, fails=lambda: False):
    @asset
    def a():
        assert not fails()

    @asset(freshness_policy=within(b_minutes))
    def b(a): ...

    @asset(freshness_policy=within(c_minutes))
    def c(a): ...

    job = scheduled and define_asset_job("job", AssetSelection.keys(*scheduled))
    return Definitions(
        assets=[a, b, c] if c_minutes else [a, b],
        schedules=job and [ScheduleDefinition(job=job, cron_schedule="* * * * *")],
        sensors=[build_asset_reconciliation_sensor(AssetSelection.all())] if sensor else [],
    )


def hour(definitions):
    with hw.Simulation([definitions], start=START) as sim:
        sim.advance("1h")
        assert not sim.alerts()
        return {name: [run for run in sim.runs() if run.job == name] for name in "abc"}


def test_a_schedule_runs_its_selection_in_order():
    runs = hour(project(scheduled="ab", sensor=False))
    assert len(runs["a"]) == len(runs["b"]) == 60
    assert all(a.ended <= b.started for a, b in zip(runs["a"], runs["b"], strict=True))


def test_what_nothing_covers_never_runs():
    runs = hour(project(scheduled="a", sensor=False, c_minutes=None))
    assert (len(runs["a"]), len(runs["b"])) == (60, 0)


def test_a_covered_asset_with_no_policy_is_eager():
    runs = hour(project(scheduled="a"))
    assert len(runs["a"]) == len(runs["b"]) == 60


def test_a_policy_under_a_schedule_never_pulls():
    runs = hour(project(scheduled="a", c_minutes=2))
    assert len(runs["a"]) == len(runs["b"]) == 60
    assert len(runs["c"]) == pytest.approx(30, abs=3)


def test_a_policy_pulls_its_source_and_the_eager_follow():
    runs = hour(project(c_minutes=2))
    assert [len(runs[name]) for name in "abc"] == pytest.approx([30, 30, 30], abs=3)


def test_a_looser_policy_shares_the_tighter_ones_work():
    runs = hour(project(b_minutes=5, c_minutes=2))
    assert [len(runs[name]) for name in "abc"] == pytest.approx([30, 15, 30], abs=3)
    assert len(runs["a"]) == len(runs["c"])


def test_new_code_reruns_it_and_what_is_downstream():
    def chain(version):
        eager = AutomationCondition.eager()
        return [
            asset(lambda: 1, name="a", automation_condition=eager),
            asset(lambda a: 1, name="b", automation_condition=eager, code_version=version),
            asset(lambda b: 1, name="c", automation_condition=eager),
        ]

    with hw.Simulation(chain("1"), start=START) as sim:
        sim.advance("1m")
        sim.reload(chain("2"))
        assert sim.status("c").state == "stale"
        sim.advance("1h")
        assert [len(sim.runs(name)) for name in "abc"] == [1, 2, 2]


def test_a_failing_scheduled_source_makes_the_target_late_and_not_busy():
    broken = []
    definitions = project(scheduled="a", c_minutes=2, fails=lambda: broken)
    with hw.Simulation([definitions], start=START) as sim:
        sim.advance("5m")
        broken.append(True)
        sim.advance("5m")
        before = len(sim.runs("c"))
        sim.advance("50m")
        assert sim.status("c").late and "a" in sim.status("c").why.split()
        assert len(sim.runs("c")) == before


def test_an_asset_between_a_schedule_and_targets_follows_them():
    a = asset(lambda: 1, name="a")
    definitions = Definitions(
        [
            a,
            asset(lambda a: 1, name="b"),
            asset(lambda b: 1, name="c", freshness_policy=within(10)),
        ],
        [ScheduleDefinition(target=[a], cron_schedule="* * * * *")],
        [build_asset_reconciliation_sensor(AssetSelection.all())],
    )
    runs = hour(definitions)
    assert len(runs["a"]) == 60
    assert len(runs["b"]) == len(runs["c"]) == pytest.approx(6, abs=1)
