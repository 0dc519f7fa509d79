"""What the manual says of deadlines, and of knowing beforehand, as its readers would try it."""

import re

import pytest

import headwater as hw
from headwater.model.topology import Topology
from headwater.plan.reading.outlook import Outlook
from headwater.plan.reading.rehearsal import Rehearsal
from tests.support.simulated import at, job, kinds, simulate

EIGHT = "0 8 * * *"
DAYS = hw.Daily("2026-03-06")


def quiet(*definitions, **options):
    return simulate(*definitions, execute=False, **options)


def checked(sim):
    """The warnings of `headwater check` on a simulation's ledger."""
    ledger = sim._ledger
    topology = Topology(sim._definitions.graph)
    outlook = Outlook(topology, ledger.snapshot(), ledger.archive, sim.now.timestamp(), workers=8)
    return [message for _, message in outlook.warnings()]


def late_times(sim):
    return [f"{alert.time:%Y-%m-%d %H:%M:%S}" for alert in sim.alerts() if alert.kind == "late"]


LATE_BY_THE_CLOCK = {
    "a slow cron job": lambda: [job("t", seconds=3 * 3600, schedule="0 6 * * *", due_by=EIGHT)],
    "a cron job with a lag": lambda: [job("t", seconds=600, schedule="0 6 * * *", max_lag="5m")],
    "below a slow cron": lambda: [
        job("a", seconds=2400, schedule="0 7 * * *"),
        job("t", "a", seconds=1800, due_by=EIGHT),
    ],
    "a cron after the deadline": lambda: [
        job("a", schedule="0 6 * * *"),
        job("t", "a", schedule="0 9 * * *", due_by=EIGHT),
    ],
    "a slow partition": lambda: [job("t", seconds=9 * 3600, partitions=DAYS, due_by=EIGHT)],
}
ON_TIME = {
    "a quick cron job": lambda: [job("t", seconds=600, schedule="0 6 * * *", due_by=EIGHT)],
    "a tick at the deadline": lambda: [job("t", seconds=600, schedule=EIGHT, due_by=EIGHT)],
    "an earlier tick": lambda: [job("t", seconds=600, schedule="55 * * * *", due_by=EIGHT)],
    "below a quick cron": lambda: [
        job("a", seconds=600, schedule="0 6 * * *"),
        job("t", "a", seconds=1800, due_by=EIGHT),
    ],
    "a lag at the deadline": lambda: [job("t", seconds=2400, max_lag="1h", due_by=EIGHT)],
}


@pytest.mark.parametrize("shape", LATE_BY_THE_CLOCK)
def test_lateness_that_the_clock_will_bring_is_foretold(shape):
    with quiet(*LATE_BY_THE_CLOCK[shape]()) as sim:
        assert any(warning.startswith("t will be late at") for warning in checked(sim))
        sim.advance("47h")
        foretold = re.search(r"will be late at (.*?) UTC", sim.status("t").why)
        before = len(late_times(sim))
        sim.advance("12h")
        assert late_times(sim)[before:] == [foretold[1]]


@pytest.mark.parametrize("shape", ON_TIME)
def test_a_target_that_is_on_time_raises_no_alarm(shape):
    with quiet(*ON_TIME[shape]()) as sim:
        assert checked(sim) == []
        sim.advance("47h")
        why = sim.status("t").why
        assert "late" not in why
        assert "cannot be met" not in why
        sim.advance("2d")
        assert kinds(sim) == []


def test_check_takes_no_notice_of_a_first_build_just_before_the_deadline():
    pool = hw.Pool("db", 1)
    targets = [job(name, seconds=1200, pool=pool, due_by=EIGHT) for name in "abc"]
    with quiet(*targets, start="2026-03-07T07:30:00Z") as sim:
        assert checked(sim) == []


def test_a_target_below_a_cron_names_its_next_run():
    with quiet(*ON_TIME["below a quick cron"]()) as sim:
        sim.advance("27h")
        named = sim.status("t").next_run
        sim.advance("6h")
        assert named == sim.runs("t")[-1].started == at("2026-03-08T07:29:59Z")


def test_data_that_is_not_due_yet_is_no_reason_to_foretell_lateness():
    landing = hw.Asset("landing", partitions=DAYS)
    with quiet(landing, job("t", "landing", partitions=DAYS, due_by=EIGHT)) as sim:
        sim.update("landing", partition="2026-03-06")
        sim.advance("12h")
        assert "late" not in sim.status("t").why
        sim.advance("19h")
        assert "will be late at 2026-03-08 08:00:00" in sim.status("t").why


def test_the_limit_that_is_named_for_a_late_target_cures_it():
    def definitions(slots):
        pool, names = hw.Pool("db", slots), [f"s{n}" for n in range(8)]
        sources = [job(name, seconds=60, pool=pool) for name in names]
        return [*sources, job("t", *names, max_lag="5m")]

    with quiet(*definitions(2)) as sim:
        sim.advance("20m")
        slots = int(re.search(r"2 slots; (\d+) would do", sim.status("t").why)[1])
        assert slots <= 4
        sim.reload(definitions(slots))
        sim.advance("10m")
        before = late_times(sim)
        sim.advance("1h")
        assert late_times(sim) == before
        assert not sim.status("t").late


def test_why_does_not_follow_a_quick_target_through_a_whole_day(monkeypatch):
    finished, finish = [], Rehearsal._finish
    monkeypatch.setattr(Rehearsal, "_finish", lambda *a: (finished.append(1), finish(*a)))
    with quiet(job("quick", max_lag="30s"), job("t", seconds=600, due_by=EIGHT)) as sim:
        sim.advance("11m")
        assert sim.status("t").next_run == at("2026-03-07T07:49:59Z")
        assert 0 < len(finished) < 400


def test_check_sees_a_late_cron_job_beside_a_quick_target():
    with quiet(job("quick", max_lag="30s"), *LATE_BY_THE_CLOCK["a slow cron job"]()) as sim:
        [warning] = checked(sim)
        assert warning.startswith("t will be late at 2026-03-08 08:00:00")


def test_a_step_too_long_for_the_gap_goes_right_after_one_pull():
    jobs = job("t", seconds=60, max_lag="5m"), job("long", "x", seconds=180)
    with simulate(*jobs, workers=1) as sim:
        sim.advance("11m")
        before = len(sim.runs())
        sim.update("x")
        sim.advance("3m")
        assert [run.job for run in sorted(sim.runs()[before:], key=lambda run: run.started)] == [
            "t",
            "long",
        ]


def test_an_impossible_target_does_not_make_a_possible_one_late():
    db = hw.Pool("db", 1)
    with simulate(
        job("a", seconds=300, pool=db),
        job("bad", "a", seconds=60, max_lag="3m"),
        job("good", seconds=60, pool=db, max_lag="20m"),
        job("hourly", seconds=120, pool=db, schedule="0 * * * *"),
    ) as sim:
        sim.advance("12h")
        assert [alert.time for alert in sim.alerts() if alert.asset == "good"] == []


def test_a_late_target_catches_up_in_one_rebuild_once_its_pool_is_large_enough():
    def definitions(slots):
        db = hw.Pool("db", slots)
        sources = [job(f"s{n}", seconds=60, pool=db) for n in range(10)]
        return [*sources, job("report", *sources, max_lag="11m")]

    with simulate(*definitions(1)) as sim:
        sim.advance("1h")
        sim.reload(definitions(2))
        sim.advance("11m")
        alerts, runs = len(sim.alerts()), len(sim.runs("report"))
        sim.advance("1h")
        assert not sim.status("report").late
        assert len(sim.alerts()) == alerts
        assert len(sim.runs("report")) - runs <= 11  # one for each pull of all ten, every 6 minutes


def test_a_daily_deadline_behind_a_pool_is_served_as_late_as_is_safe():
    db = hw.Pool("db", 1)
    parts = [job(f"m{n}", "x", seconds=600, pool=db, max_lag="downstream") for n in range(4)]
    with simulate(*parts, job("report", *parts, due_by="0 12 * * *")) as sim:
        sim.update("x")
        sim.advance("11h")
        sim.update("x")
        sim.advance("2h")
        assert sim.runs("report")[-1].ended == at("2026-03-07T11:59:59Z")
        assert sim.alerts() == []


def test_a_failed_past_period_is_tried_again_once_its_unpartitioned_input_can_be_built():
    broken = {"rates": False, "sales": True}

    def unless_broken(name):
        def body(context):
            assert not broken[name]

        return body

    rates = job("rates", "feed", max_lag="downstream", body=unless_broken("rates"))
    days = hw.Daily("2026-03-04")
    sales = job(
        "sales", "rates", partitions=days, catchup=True, max_lag="10m", body=unless_broken("sales")
    )
    with simulate(hw.Asset("feed"), rates, sales) as sim:
        sim.update("feed")
        sim.advance("10s")
        broken["rates"] = True
        sim.trigger("rates")
        sim.advance("5s")
        sim.pause("rates")
        sim.advance("1h")
        broken.update(rates=False, sales=False)
        sim.trigger("rates")
        sim.advance("1h")
        assert set(sim.grid("sales").values()) == {"fresh"}
