"""`Wait`, case by case."""

from datetime import date, timedelta

import pytest

import headwater as hw
from tests.support.simulated import at, job, kinds, simulate


def polling(times, delay="5m", calls=None):
    def body(context):
        if calls is not None:
            calls.append((context.attempt, context.state))
        if (done := context.state or 0) < times:
            raise hw.Wait(delay, state=done + 1, reason="the export")
        return done

    return body


def test_a_wait_holds_no_worker_or_pool_and_survives_a_restart_with_its_state():
    calls, pool = [], hw.Pool("api", slots=1)
    export = job("export", body=polling(2, calls=calls), pool=pool)
    with simulate(export, job("other", pool=pool), workers=1) as sim:
        sim.advance("1m")
        assert sim.status("other").state == "fresh"
        status = sim.status("export")
        assert status.state == "running" and sim.steps(sim.runs(export)[0]) == {"export": "waiting"}
        assert "waits for the export, and runs again at 2026-03-07" in status.why
        sim.outage("1m")
        sim.advance("3m")
        assert len(calls) == 1
        sim.advance("10m")
        assert (sim.value("export"), calls) == (2, [(1, None), (1, 1), (1, 2)])
        assert sim.runs(export)[0].attempts == 1 and not sim.alerts()
    assert hw.materialize([export])["export"] == 2


def test_state_comes_back_as_it_was_and_stays_unless_replaced():
    given, seen = {"day": date(2026, 1, 1), 7: (1, 2)}, []
    waits = [hw.Wait("1m", state=given), hw.Wait("1m"), hw.Wait("1m", state=None), None]
    with simulate(job("a", body=lambda c: seen.append(c.state) or waits.pop(0))) as sim:
        sim.advance("1h")
    assert seen == [None, given, given, None]
    assert hw.Context(state=3).state == 3


def test_the_timeout_spans_the_waits_and_a_retry_begins_afresh():
    calls = []
    export = job("export", body=polling(99, calls=calls), timeout="7m", retries=1)
    with simulate(export, job("hog", seconds=3600, schedule="manual"), workers=1) as sim:
        sim.advance("13m")
        sim.outage("1s")
        sim.trigger("hog")  # it times out though no worker is free
        sim.advance("2m")
        (run,) = sim.runs(export)
        assert calls == [(1, None), (1, 1), (2, None), (2, 1)]
        assert (run.state, run.ended) == ("failed", at("2026-03-07T00:14:01Z"))
        assert run.error.startswith("Timed out after 7m") and kinds(sim) == [("failed", "export")]
    with pytest.raises(TimeoutError, match="still waits after 7m"):
        hw.materialize([export])


def test_an_attempt_after_a_wait_has_only_the_time_that_is_left():
    with simulate(job("export", body=polling(1), seconds=120, timeout="8m")) as sim:
        sim.advance("1h")
        (run,) = sim.runs()
        assert run.ended - run.started == timedelta(minutes=8) and "after 8m" in run.error


def test_a_cancel_ends_a_wait_at_once_and_a_reload_keeps_it():
    calls = []
    with simulate(job("export", body=polling(9, calls=calls))) as sim:
        sim.advance("1m")
        sim.reload([job("export", body=polling(9, calls=calls)), job("new")])
        sim.advance("5m")
        sim.cancel(1)
        assert sim.steps(1) == {"export": "cancelled"}
        sim.advance("1h")
        assert (sim.runs("export")[0].state, calls) == ("cancelled", [(1, None), (1, 1)])


def test_waiting_steps_that_would_fill_the_only_worker_delay_no_other_job():
    waiting = [job(f"w{n}", body=polling(9999, "10s"), seconds=0.5) for n in range(300)]
    with simulate(*waiting, job("ticks", schedule="* * * * *"), workers=1) as sim:
        sim.advance("270s")
        runs = [run for run in sim.runs("ticks") if run.run_after > at("2026-03-07T00:02:45Z")]
        assert len(runs) == 2
        assert all(run.started - run.run_after <= timedelta(seconds=0.5) for run in runs)


def test_targets_start_in_time_for_their_waits_and_share_one_worker():
    targets = [job(f"t{n}", body=polling(4), max_lag="1h") for n in range(6)]
    with simulate(*targets, workers=1) as sim:
        sim.advance("8h")
        assert not sim.alerts()
        assert all(len(sim.runs(target)) < 16 for target in targets)


def test_a_bad_delay_or_state_fails_the_step_and_says_why():
    bad = job("delay", body=lambda context: hw.Wait("soon"))
    odd = job("state", body=lambda context: hw.Wait("1m", state=lambda: None))
    with simulate(bad, odd) as sim:
        sim.advance("1m")
        assert "hw.Wait: bad delay" in sim.runs(bad)[0].error
        assert "The state given to hw.Wait cannot be stored" in sim.runs(odd)[0].error


def test_a_batch_that_waits_is_refused_with_the_fix():
    @hw.asset(partitions=hw.Daily("2026-01-01"), batch=10, schedule="manual")
    def export(context):
        raise hw.Wait("1m")

    with simulate(export) as sim:
        sim.backfill(export, "2026-01-01", "2026-01-03")
        sim.advance("1h")
        runs = sim.runs(export)
    assert [run.state for run in runs] == ["failed"] * 3
    assert all("A batch cannot hw.Wait. Remove batch=" in run.error for run in runs)


def remote_job(told, *, broken=False, **options):
    def body(context):
        number = context.state or len(told) + 1
        told.append(f"look at {number}")
        context.on_stop(lambda: 1 / 0 if broken else told.append(f"cancel {number}"))
        told.append("wait")
        raise hw.Wait("1h", state=number)

    return job("train", body=body, grace="30s", **options)


@pytest.mark.parametrize("restart", [False, True])
def test_a_waiting_step_that_is_cancelled_is_called_once_more_to_end_its_job(restart):
    told = []
    with simulate(remote_job(told)) as sim:
        sim.advance("1m")
        sim.cancel(1)
        if restart:
            sim.outage("1s")
        sim.advance("5s")
        assert told == ["look at 1", "wait", "look at 1", "cancel 1"]
        assert (sim.runs()[0].state, sim.steps(1)) == ("cancelled", {"train": "cancelled"})


def test_a_waiting_step_that_times_out_ends_its_job_before_the_retry_starts_another():
    told = []
    with simulate(remote_job(told, timeout="10m", retries=1)) as sim:
        sim.advance("30m")
        assert told[2:] == ["look at 1", "cancel 1", "look at 5", "wait", "look at 5", "cancel 5"]
        assert sim.runs()[0].error == "Timed out after 10m, counting the time that it waited"
    with simulate(remote_job([], broken=True, timeout="10m")) as sim:
        sim.advance("30m")
        assert "last call failed: ZeroDivisionError" in sim.runs()[0].error


def test_a_check_that_waits_is_told_that_it_cannot():
    @hw.asset
    def orders():
        return [1]

    @hw.check(orders)
    def has_landed(orders):
        raise hw.Wait("1m")

    with hw.Simulation([orders, has_landed]) as sim:
        sim.advance("5m")
        assert "A check cannot wait" in sim.runs()[0].error
