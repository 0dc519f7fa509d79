from datetime import timedelta
from itertools import pairwise

import pytest

import headwater as hw
from tests.support.simulated import at, counts, fail, job, kinds, simulate

MINUTELY = "* * * * *"


def test_a_schedule_runs_its_members_in_order():
    a, b = job("a"), job("b", "a")
    with simulate(a, b, hw.Schedule(MINUTELY, [b, a])) as sim:
        sim.advance("1h30s")
        assert counts(sim, "a", "b") == (60, 60)
        assert all(y.started >= x.ended for x, y in zip(sim.runs("a"), sim.runs("b"), strict=True))


def test_an_eager_job_follows_a_cron_and_is_stale_only_until_its_run():
    with simulate(job("a", schedule=MINUTELY), job("b", "a")) as sim:
        sim.advance("1h30s")
        assert counts(sim, "a", "b") == (60, 60)
        assert sim.status("b").state == "fresh"
        assert [run.started for run in sim.runs("b")] == [run.ended for run in sim.runs("a")]


def test_a_target_below_a_cron_is_often_stale_never_late_and_pulls_nothing():
    with simulate(job("a", schedule=MINUTELY), job("b", "a"), job("c", "a", max_lag="2m")) as sim:
        states = []
        for _ in range(121):
            sim.advance("30s")
            states.append(sim.status("c"))
        assert counts(sim, "a", "b") == (60, 60)
        assert len(sim.runs("c")) == pytest.approx(30, abs=1)
        assert sum(status.state == "stale" for status in states) > 60
        assert not any(status.late for status in states)
        assert sim.alerts() == []


def test_a_target_pulls_its_source_and_an_eager_job_follows():
    with simulate(job("a"), job("b", "a"), job("c", "a", max_lag="2m")) as sim:
        sim.advance("1h")
        assert counts(sim, "a", "b", "c") == (31, 31, 31)
        assert sim.alerts() == []
        assert "target of c" in sim.runs("a")[-1].cause


def test_targets_share_a_source():
    with simulate(job("a"), job("b", "a", max_lag="5m"), job("c", "a", max_lag="2m")) as sim:
        sim.advance("1h")
        assert counts(sim, "a", "c") == (31, 31)
        assert len(sim.runs("b")) == pytest.approx(15, abs=1)
        assert not any(run.reason.name == "b" for run in sim.runs("a"))
        assert sim.alerts() == []


def test_new_code_reruns_the_job_and_its_readers_once():
    a, c = job("a"), job("c", "b")
    with simulate(a, job("b", "a"), c) as sim:
        sim.advance("1m")
        sim.reload([a, job("b", "a", code_version="2"), c])
        for name in "bc":
            assert sim.status(name).state == "stale"
            assert "code_version of b changed" in sim.status(name).why
        sim.advance("1h")
        assert counts(sim, "a", "b", "c") == (1, 2, 2)
        assert sim.status("c").state == "fresh"


def test_a_target_below_a_failing_cron_goes_late_and_names_it():
    with simulate(job("a", schedule=MINUTELY, body=fail), job("c", "a", max_lag="2m")) as sim:
        sim.advance("1h30s")
        status = sim.status("c")
        assert status.late
        assert status.lag == timedelta(minutes=59, seconds=30)
        assert "waits for a, which failed" in status.why
        assert "no rows" in status.why
        assert counts(sim, "a", "c") == (60, 0)
        assert kinds(sim) == [("failed", "a"), ("late", "c")]


def test_a_target_starts_early_enough_for_its_whole_path():
    jobs = job("a", seconds=40), job("b", "a", seconds=50, max_lag="downstream")
    with simulate(*jobs, job("c", "b", seconds=30, max_lag="10m")) as sim:
        sim.advance("3h")
        sources, ends = sim.runs("a"), [run.ended for run in sim.runs("c")]
        lags = [end - run.started for run, end in zip(sources, ends[1:], strict=False)]
        assert all(timedelta(minutes=9, seconds=55) < lag <= timedelta(minutes=10) for lag in lags)
        assert len(lags) > 20


def test_pulls_overlap_when_the_lag_is_less_than_twice_the_path():
    chain = [job("s0", seconds=20)]
    chain += [job(f"s{i}", f"s{i - 1}", seconds=20, max_lag="downstream") for i in range(1, 4)]
    with simulate(*chain, job("t", "s3", seconds=20, max_lag="150s")) as sim:
        sim.advance("1h")
        assert sim.alerts() == []


def test_a_downstream_job_runs_only_for_its_most_demanding_consumer():
    jobs = job("a", schedule=MINUTELY), job("d", "a", max_lag="downstream")
    with simulate(*jobs, job("slow", "d", max_lag="30m"), job("t", "d", max_lag="10m")) as sim:
        sim.advance("2h")
        assert len(sim.runs("d")) == len(sim.runs("t")) == pytest.approx(12, abs=1)
        assert sim.alerts() == []


def test_a_downstream_job_keeps_up_with_an_eager_consumer():
    with simulate(job("d", "x", max_lag="downstream"), job("e", "d")) as sim:
        for _ in range(3):
            sim.update("x")
            sim.advance("1m")
        assert counts(sim, "d", "e") == (3, 3)


def test_no_news_means_no_lag_and_no_work():
    with simulate(job("t", "x", max_lag="5m")) as sim:
        sim.advance("1h")
        assert (sim.status("t").lag, sim.runs()) == (timedelta(0), [])
        sim.update("x")
        sim.advance("1h")
        sim.update("x")
        sim.advance("4m")
        assert (len(sim.runs()), sim.status("t").state) == (1, "stale")
        sim.advance("1d")
        assert (len(sim.runs()), sim.status("t").lag, sim.alerts()) == (2, timedelta(0), [])


def test_unchanged_output_spares_a_target():
    source = job("a", body=lambda context: hw.Output(1, data_version="same"))
    with simulate(source, job("t", "a", max_lag="2m")) as sim:
        sim.advance("1h")
        assert counts(sim, "a", "t") == (31, 1)
        assert (sim.status("t").state, sim.alerts()) == ("fresh", [])


def test_latest_neither_pulls_nor_passes_on_lag():
    with simulate(job("slow"), job("a"), job("t", "a", hw.Latest("slow"), max_lag="2m")) as sim:
        sim.advance("1h")
        sim.trigger("slow")
        sim.advance("2s")
        assert counts(sim, "slow", "t") == (2, 31)
        assert (sim.status("t").state, sim.alerts()) == ("fresh", [])


def test_a_boundary_cuts_lag_and_reports_its_own_lateness():
    daily = job("daily", "x", schedule="0 8 * * *", max_lag="1h")
    with simulate(daily, job("t", "daily", max_lag="10m")) as sim:
        sim.update("x")
        sim.advance("9h")
        sim.update("x")
        sim.advance("1d")
        assert counts(sim, "daily", "t") == (2, 2)
        assert kinds(sim) == [("late", "daily"), ("recovered", "daily")] * 2


def test_a_tick_pulls_its_upstream_up_to_date():
    jobs = job("a"), job("b", "a", max_lag="downstream"), job("c", "b", schedule="0 * * * *")
    with simulate(*jobs) as sim:
        sim.advance("3h1m")
        assert counts(sim, "a", "b", "c") == (4, 3, 3)
        assert sim.runs("c")[-1].started == at("2026-03-07T03:00:02Z")
        assert sim.runs("c")[-1].run_after == at("2026-03-07T03:00:00Z")


def test_due_by_with_a_lag_runs_once_just_before_each_deadline():
    with simulate(job("a", seconds=60), job("r", "a", due_by="0 9 * * *", max_lag="1h")) as sim:
        sim.advance("3d")
        ends = [run.ended for run in sim.runs("r")[1:]]
        assert [(end.hour, end.minute) for end in ends] == [(8, 59)] * 3
        assert sim.alerts() == []


def test_due_by_alone_is_free_between_deadlines():
    with simulate(job("r", "x", due_by="0 9 * * *")) as sim:
        for _ in range(4 * 24):
            sim.update("x")
            sim.advance("1h")
        assert [run.ended.hour for run in sim.runs("r")] == [0, 8, 8, 8, 8]
        assert sim.alerts() == []


def test_an_impossible_target_runs_best_effort_and_says_why():
    with simulate(job("a", seconds=60), job("t", "a", seconds=60, max_lag="1m")) as sim:
        sim.advance("1h")
        assert 25 <= len(sim.runs("t")) <= 60
        assert "cannot be met" in sim.status("t").why


def test_a_failed_slot_that_a_target_needs_is_retried_with_a_growing_backoff():
    broken = []
    source = job("a", body=lambda context: broken and fail(context))
    with simulate(source, job("t", "a", max_lag="10m")) as sim:
        sim.advance("1m")
        broken.append(True)
        sim.advance("2h")
        starts = [run.started for run in sim.runs("a")[1:]]
        gaps = [(b - a).total_seconds() for a, b in pairwise(starts)]
        assert gaps == sorted(gaps)
        assert 30 <= gaps[0] < 60 < 590 < gaps[-1] < 610
        assert "tried again at" in sim.status("a").why
        broken.clear()
        sim.advance("11m")
        assert not sim.status("t").late
        assert sorted(kinds(sim)) == [
            ("failed", "a"), ("late", "t"), ("recovered", "a"), ("recovered", "t"),
        ]  # fmt: skip


def test_targets_allow_for_the_queue_ahead():
    targets = [job(f"t{i}", "x", seconds=10, max_lag="10m") for i in range(20)]
    with simulate(*targets, workers=2) as sim:
        for _ in range(6):
            sim.update("x")
            sim.advance("20m")
        assert (len(sim.runs()), sim.alerts()) == (120, [])


def test_a_paused_upstream_does_not_make_a_target_spin():
    jobs = job("a"), job("held"), job("t", "a", "held", max_lag="5m")
    with simulate(*jobs) as sim:
        sim.advance("10s")
        sim.pause("held")
        sim.advance("1h")
        assert sim.status("t").late
        assert counts(sim, "a", "held") == (13, 1)
        sim.resume("held")
        sim.advance("10s")
        assert not sim.status("t").late


def test_why_says_when_a_source_runs_next_and_for_whom():
    with simulate(job("a"), job("t", "a", max_lag="2m")) as sim:
        sim.advance("30s")
        status = sim.status("a")
        assert "for the target of t" in status.why
        sim.advance("2m")
        assert abs(sim.runs("a")[1].started - status.next_run) < timedelta(seconds=1)


def test_an_impossible_target_does_not_hammer_a_source_that_never_changes():
    source = job("a", body=lambda context: hw.Output(1, data_version="same"))
    with simulate(source, job("t", "a", seconds=900, max_lag="10m")) as sim:
        sim.advance("1h")
        assert len(sim.runs("a")) <= 25
