"""Builds that leave something out, pauses, ranges, and requests that are too large."""

import pytest

import headwater as hw
from headwater.model.commands import Backfill
from headwater.model.errors import UsageError
from tests.support.simulated import counts, job, keys, simulate

HOURS = hw.Hourly("2026-03-01")
SHOPS = hw.Keys([f"shop{n}" for n in range(1000)])


def notices(sim):
    return " ".join(sim._outlook().notices.values())


@pytest.mark.parametrize("named", [(), ("c",)])
def test_a_build_names_the_manual_jobs_that_it_leaves_stale(named):
    chain = [job(name, read, schedule="manual") for name, read in ("ax", "ba", "cb")]
    with simulate(*chain, job("apart", schedule="manual")) as sim:
        sim.build("c")
        sim.advance("1m")
        sim.update("x")
        sim.build(*named)
        sim.advance("1m")
        left_out = sim._ledger.archive.request(2).left_out
        assert left_out == ("a", "b", "c")
        sim.build(*left_out)
        sim.advance("1m")
        assert (sim.status("c").state, sim._ledger.archive.request(3).left_out) == ("fresh", ())


@pytest.mark.parametrize("between", [(), ("b",)])
def test_a_pause_by_name_outlasts_a_pause_of_everything(between):
    with simulate(job("a"), job("b"), job("c")) as sim:
        sim.pause("a")
        sim.pause()
        if between:
            sim.resume(*between)
        sim.outage("1m")
        sim.resume()
        sim.advance("1m")
        assert counts(sim, "a", "b", "c") == (0, 1, 1)
        sim.resume("a")
        sim.advance("1m")
        assert counts(sim, "a") == (1,)


@pytest.mark.parametrize("options", [{}, {"schedule": "0 * * * *"}])
@pytest.mark.parametrize(("skip", "runs"), [(False, 48), (True, 1)])
def test_resume_counts_what_waits_and_can_skip_it(options, skip, runs):
    with simulate(job("a", partitions=HOURS, **options)) as sim:
        sim.advance("70m")
        sim.pause()
        sim.advance("2d")
        before = len(sim.runs())
        assert sim.resume(skip_missed=skip) == runs
        sim.advance("10m")
        assert len(sim.runs()) - before == runs
        assert sim.status("a").state == "fresh"


@pytest.mark.parametrize("stop", ["pause", "outage"])
@pytest.mark.parametrize(("catchup", "runs"), [(False, 1), (True, 168)])
def test_an_airflow_dag_that_does_not_catch_up_runs_once(tmp_path, stop, catchup, runs):
    (path := tmp_path / "dag.py").write_text(
        "from datetime import datetime\n"
        "from headwater.compat.airflow import DAG, task\n"
        f"with DAG('d', schedule='@hourly', start_date=datetime(2026, 3, 7), catchup={catchup}):\n"
        "    task(lambda: None, task_id='t')()\n"
    )
    with hw.Simulation(path, start="2026-03-07T01:10:00Z", execute=False) as sim:
        sim.advance("1m")
        if stop == "pause":
            sim.pause("d")
            sim.advance("7d")
            sim.resume("d")
        else:
            sim.outage("7d")
        sim.advance("10m")
        assert len(keys(sim, "d", after=1)) == runs
        assert "2026-03-14T00:00+00:00" in keys(sim, "d")


WEEKDAYS = hw.Daily("2026-01-01", calendar=hw.Calendar(days="mon-fri"))


@pytest.mark.parametrize(
    ("scheme", "first", "last", "expected"),
    [
        (WEEKDAYS, "2026-02-28", "2026-03-03", "03-02 03-03"),
        (hw.Daily("2026-01-01", days="mon-fri"), "2026-02-28", "2026-03-03", "03-02 03-03"),
        (hw.Daily("2026-01-01", days="mon-fri"), "2026-03-05", "2026-03-07", "03-05 03-06"),
        (WEEKDAYS, "2026-03", "2026-03", "03-02 03-03 03-04 03-05 03-06"),
        (WEEKDAYS * hw.Keys(["eu", "us"]), "2026-03-05|eu", "2026-03-06", "03-05|eu 03-06|eu"),
        (WEEKDAYS * hw.Keys(["eu", "us"]), "2026-03-05", "2026-03-06|us", "03-05|us 03-06|us"),
    ],
)
def test_ranges(scheme, first, last, expected):
    with simulate(job("a", partitions=scheme, schedule="manual")) as sim:
        sim.backfill("a", first, last, concurrency=1)
        sim.outage("5d")
        sim.advance("1m")
        assert sorted(key[5:] for key in keys(sim, "a")) == expected.split()


@pytest.mark.parametrize("ends", [("2026-02-28", "2026-03-01"), ("2026-03-02", "2026-04")])
def test_a_range_with_no_key_or_that_ends_in_a_later_month_is_refused(ends):
    with simulate(job("a", partitions=WEEKDAYS)) as sim, pytest.raises(UsageError):
        sim.backfill("a", *ends)


def roll_up(between=False, **options):
    jobs = [job("hourly", partitions=hw.Hourly("2025-01-01") * SHOPS, max_lag="downstream")]
    if between:
        jobs.append(job("daily", "hourly", partitions=hw.Daily("2025-01-01"), max_lag="downstream"))
    monthly = job("monthly", jobs[-1].name, partitions=hw.Monthly("2025-01"), **options)
    return [*jobs, monthly, job("total", "monthly", schedule="manual")]


@pytest.mark.parametrize("between", [False, True])
@pytest.mark.parametrize(
    "ask",
    [
        lambda sim: sim.backfill("monthly", "2025-01", "2025-12"),
        lambda sim: sim._outlook().preview(Backfill(("monthly",), "2025-01", "2025-12"), 4),
        lambda sim: sim.build("monthly"),
        lambda sim: sim.trigger("monthly", "2025-03"),
        lambda sim: sim.trigger("total"),
        lambda sim: sim.mark("hourly"),
    ],
)
def test_a_request_is_bounded_by_what_it_would_pull(ask, between):
    with simulate(*roll_up(between, schedule="manual")) as sim:
        with pytest.raises(UsageError, match="the limit is 500,000"):
            ask(sim)
        assert not sim._ledger.snapshot().requests


def test_a_backfill_is_bounded_by_what_it_would_wake():
    jobs = (
        job("rates", partitions=hw.Monthly("2025-01"), schedule="manual"),
        job("priced", "rates", partitions=hw.Hourly("2025-01-01", end="2026-01-01") * SHOPS),
    )
    with simulate(*jobs) as sim:
        with pytest.raises(UsageError, match=r"8,760,000 of priced.*--no-wake"):
            sim.backfill("rates", "2025-01", "2025-12")
        assert sim.backfill("rates", "2025-01", "2025-12", quiet=True)


@pytest.mark.parametrize(
    ("options", "between"),
    [({}, False), ({"catchup": True}, False), ({"schedule": "0 1 * * *"}, True)],
)
def test_a_wake_or_a_tick_pulls_nothing_past_the_limit(options, between):
    with simulate(*roll_up(between, **options), start="2026-03-07T00:59:00Z") as sim:
        sim.pause("hourly")
        sim.advance("2m")
        assert "monthly[2026-02] does not build its parents" in notices(sim)
        assert len(sim._world.scheduler.planner.parts.demand.wants) < 3000


def test_catching_up_past_the_limit_runs_only_the_newest_period():
    with simulate(job("a", partitions=hw.Hourly("2025-01-01") * SHOPS, catchup=True)) as sim:
        assert "headwater backfill a" in notices(sim)
        assert len(sim._ledger.snapshot().slots) == 1000
        sim.outage("30d")
        assert len(sim._ledger.snapshot().slots) == 2000


@pytest.mark.parametrize("ask", ["trigger", "build", "backfill"])
def test_a_run_that_is_cancelled_as_the_scheduler_comes_back_is_not_repeated(ask):
    with simulate(job("report", schedule="manual", seconds=600, partitions=hw.Keys(["eu"]))) as sim:
        getattr(sim, ask)("report", **({"partition": "eu"} if ask == "trigger" else {}))
        sim.advance("1m")
        sim.outage("1s")
        sim.cancel(sim.runs("report")[0])
        sim.advance("1h")
        assert [run.state for run in sim.runs("report")] == ["cancelled"]
