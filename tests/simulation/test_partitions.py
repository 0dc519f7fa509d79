from collections import Counter

import pytest

import headwater as hw
from tests.support.simulated import at, counts, fail, job, keys, kinds, simulate

DAYS = hw.Daily("2026-01-01")
NEW_YORK = "America/New_York"


def test_first_load_builds_only_the_newest_and_then_each_as_it_falls_due():
    with simulate(job("a", partitions=DAYS), job("b", "a", partitions=DAYS)) as sim:
        sim.advance("2d1m")
        assert keys(sim, "a") == keys(sim, "b") == ["2026-03-06", "2026-03-07", "2026-03-08"]
        assert sim.runs("b")[-1].run_after == at("2026-03-09T00:00:00Z")
        assert sim.status("b").state == "fresh"
        assert "history" in sim.status("b", "2026-02-01").why


@pytest.mark.parametrize(("day", "hours"), [("2024-03-10", 23), ("2024-11-03", 25)])
def test_a_day_reads_all_its_hours_across_a_clock_change(day, hours):
    hourly = hw.Asset("hourly", partitions=hw.Hourly(day, tz=NEW_YORK))

    @hw.asset(partitions=hw.Daily(day, tz=NEW_YORK))
    def daily(hourly):
        return list(hourly)

    with simulate(hourly, daily, start=f"{day}T12:00:00Z") as sim:
        sim.advance("20h")
        *most, last = sim.grid("hourly", day, day)
        for key in most:
            sim.update("hourly", key)
        sim.advance("1m")
        assert sim.runs() == []
        assert f"first update to hourly[{last}]" in sim.status("daily", day).why
        sim.update("hourly", last)
        sim.advance("1m")
        assert (len(sim.runs()), len(sim.value("daily", day))) == (1, hours)


def test_weekday_partitions():
    weekdays = hw.Daily("2023-10-27", days="mon-fri")
    chained = job("a", partitions=weekdays, body=lambda c: (c.previous or "") + c.partition.key[8:])
    with simulate(chained, start="2023-10-27T12:00:00Z") as sim:
        sim.until("2023-10-31T01:00:00Z")
        assert [(run.partition, run.started) for run in sim.runs()] == [
            ("2023-10-27", at("2023-10-28T00:00:00Z")),
            ("2023-10-30", at("2023-10-31T00:00:00Z")),
        ]
        assert sim.value("a", "2023-10-30") == "2730"


def test_partitions_that_fall_due_in_an_outage_all_run_once():
    jobs = (
        job("d", partitions=hw.Daily("2026-03-07")),
        job("h", partitions=hw.Hourly("2026-03-07T21:00")),
    )
    with simulate(*jobs, start="2026-03-07T21:50:00Z") as sim:
        sim.outage("2h50m")
        sim.advance("1m")
        sim.outage("1m")
        sim.advance("1m")
        assert counts(sim, "d", "h") == (1, 3)
        assert {run.started for run in sim.runs()} == {at("2026-03-08T00:40:00Z")}


def test_lookback_reruns_the_partitions_before_once():
    with simulate(job("a", partitions=DAYS, lookback=2)) as sim:
        sim.advance("1d1h")
        assert sorted(keys(sim, "a", after=1)) == ["2026-03-05", "2026-03-06", "2026-03-07"]
        sim.outage("1m")
        sim.advance("1h")
        assert len(sim.runs()) == 4


def test_depends_on_past_waits_without_a_worker_and_resumes_in_order():
    broken = {"2026-03-03"}
    chained = job(
        "a", partitions=hw.Daily("2026-03-03"), depends_on_past=True,
        body=lambda c: c.partition.key in broken and fail(c),
    )  # fmt: skip
    with simulate(chained, job("other", "x"), workers=1) as sim:
        sim.advance("1m")
        assert "partition before it, a[2026-03-03]" in sim.status("a", "2026-03-04").why
        sim.update("x")
        sim.advance("2s")
        assert sim.status("other").state == "fresh"
        broken.clear()
        sim.retry(sim.runs("a")[0])
        sim.advance("1m")
        assert keys(sim, "a", after=1) == ["2026-03-03", "2026-03-04", "2026-03-05", "2026-03-06"]


def reporting():
    return (
        job("day", partitions=DAYS),
        job("week", hw.Window("day", -6, 0), partitions=DAYS),
        job("month", "day", partitions=hw.Monthly("2026-01")),
        job("total", "month"),
    )


def test_a_first_load_pulls_missing_parents_and_no_more_history():
    with simulate(*reporting()) as sim:
        sim.advance("1h")
        assert sorted(keys(sim, "day"))[0] == "2026-02-01"
        assert keys(sim, "month") == ["2026-02"]
        assert min(keys(sim, "week")) == "2026-02-07"
        assert max(Counter((run.job, run.partition) for run in sim.runs()).values()) == 1


def test_correcting_one_day_reruns_exactly_what_reads_it():
    with simulate(*reporting()) as sim:
        sim.backfill("+*", "2026-01-01", "2026-03-06")
        sim.advance("1h")
        before = counts(sim, "day", "week", "month", "total")
        assert before[:3] == (65, 65, 2)
        sim.trigger("day", "2026-01-10")
        sim.advance("1h")
        assert sorted(keys(sim, "week", after=65)) == [f"2026-01-{n}" for n in range(10, 17)]
        assert (keys(sim, "day", 65), keys(sim, "month", 2)) == (["2026-01-10"], ["2026-01"])
        assert len(sim.runs("total")) == before[3] + 1


def test_an_unpartitioned_input_stales_the_newest_period_or_every_key():
    jobs = job("a", "x", partitions=DAYS), job("k", "x", partitions=hw.Keys(["eu", "us"]))
    with simulate(*jobs) as sim:
        sim.update("x")
        sim.backfill("a", "2026-03-01", "2026-03-06")
        sim.advance("1m")
        sim.update("x")
        sim.advance("1m")
        assert keys(sim, "a", after=6) == ["2026-03-06"]
        assert sorted(keys(sim, "k", after=2)) == ["eu", "us"]
        assert set(sim.grid("a", "2026-03-01").values()) == {"fresh"}


def test_new_code_reruns_the_newest_and_history_passes_nothing_on():
    total = job("total", "a", max_lag="1m")
    with simulate(job("a", partitions=DAYS), total) as sim:
        sim.backfill("a", "2026-03-01", "2026-03-06")
        sim.advance("1h")
        sim.reload([job("a", partitions=DAYS, code_version="2"), total])
        sim.advance("1h")
        assert keys(sim, "a", after=6) == ["2026-03-06"]
        assert list(sim.grid("a", "2026-03-01").values()) == ["stale"] * 5 + ["fresh"]
        assert (sim.status("total").state, sim.alerts()) == ("fresh", [])


def test_catchup_builds_all_of_history_newest_first():
    with simulate(job("a", partitions=DAYS, catchup=True, max_active_runs=1)) as sim:
        sim.advance("1h")
        assert keys(sim, "a") == list(reversed(sim.grid("a")))
        assert len(sim.runs()) == 65


def test_growing_keys_and_their_reader():
    files = hw.Asset("files", partitions=hw.Keys())

    @hw.asset
    def everything(parsed):
        return parsed

    parsed = job("parsed", "files", partitions=hw.Keys(), body=lambda c: c.partition.key.upper())
    with simulate(files, parsed, everything) as sim:
        for key in ("b", "../a"):
            sim.update("files", key)
        sim.advance("1m")
        assert sim.value("everything") == {"../a": "../A", "b": "B"}
        assert counts(sim, "parsed", "everything") == (2, 1)


def test_crossed_partitions_map_to_either_part():
    regions = hw.Keys(["eu", "us"])
    crossed = job("sales", partitions=DAYS * regions, body=lambda c: c.partition.key)

    @hw.asset(partitions=DAYS)
    def daily(sales):
        return list(sales)

    @hw.asset(partitions=regions)
    def regional(sales):
        return list(sales)

    with simulate(crossed, daily, regional) as sim:
        sim.advance("1d1m")
        assert sim.value("daily", "2026-03-07") == ["2026-03-07|eu", "2026-03-07|us"]
        assert sim.value("regional", "us") == ["2026-03-06|us", "2026-03-07|us"]
        before = len(sim.runs())
        sim.trigger("sales", "2026-03-06|eu")
        sim.advance("1m")
        assert {run.partition for run in sim.runs()[before + 1 :]} == {"2026-03-06", "eu"}


def test_a_schedule_runs_the_partitions_that_fell_due_since_its_last_tick():
    hourly = job("a", partitions=hw.Hourly("2026-03-07"), schedule="0 */6 * * *")
    with simulate(hourly) as sim:
        sim.advance("12h1m")
        assert Counter(run.started.hour for run in sim.runs()) == {6: 6, 12: 6}


def test_rebuilding_an_old_partition_does_not_make_todays_on_time():
    landing = hw.Asset("landing", partitions=DAYS)
    with simulate(landing, job("a", "landing", partitions=DAYS, max_lag="1h")) as sim:
        sim.advance("2h")
        sim.update("landing", "2026-02-01")
        sim.advance("1m")
        assert (keys(sim, "a"), sim.status("a").late) == (["2026-02-01"], True)
        sim.update("landing", "2026-03-06")
        sim.advance("1m")
        assert not sim.status("a").late
        assert [(a.kind, a.partition) for a in sim.alerts()] == [
            ("late", "2026-03-06"), ("recovered", "2026-03-06"),
        ]  # fmt: skip


def test_a_partitioned_target_takes_in_a_correction_within_its_lag():
    landing = hw.Asset("landing", partitions=DAYS)
    middle = job("m", "landing", partitions=DAYS, max_lag="downstream")
    with simulate(landing, middle, job("t", "m", partitions=DAYS, max_lag="1h")) as sim:
        for key in ("2026-03-06", "2026-02-01"):
            sim.update("landing", key)
        sim.advance("10m")
        for _ in range(3):
            sim.update("landing", "2026-02-01")
            sim.advance("10m")
        assert sim.status("t", "2026-02-01").state == "stale"
        sim.advance("30m")
        assert keys(sim, "t", after=2) == keys(sim, "m", after=2) == ["2026-02-01"]
        assert sim.alerts() == []


def test_a_partition_is_late_at_the_first_deadline_after_it_falls_due():
    landing = hw.Asset("landing", partitions=DAYS, due_by="0 6 * * *")
    with simulate(landing, job("a", "landing", partitions=DAYS, due_by="0 9 * * *")) as sim:
        sim.advance("10h")
        assert [(a.kind, a.partition, a.time.hour) for a in sim.alerts()] == [
            ("overdue", "2026-03-06", 6), ("late", "2026-03-06", 9),
        ]  # fmt: skip
        assert sim.runs() == []
        sim.update("landing", "2026-03-06")
        sim.advance("1m")
        assert kinds(sim)[2:] == [("recovered", "landing"), ("recovered", "a")]


def test_a_stream_is_complete_when_it_falls_due_and_empty_if_nothing_came():
    hours = hw.Hourly("2026-03-07")
    stream = hw.Asset("stream", partitions=hours, complete="time")
    with simulate(stream, job("a", "stream", partitions=hours)) as sim:
        for _ in range(3):
            sim.update("stream", "2026-03-07T00:00+00:00")
            sim.advance("10m")
        assert sim.runs() == []
        sim.advance("2h")
        assert list(sim.grid("a").values()) == ["fresh", "empty"]
        assert len(sim.runs()) == 1


def test_the_grid_tells_the_truth():
    broken = {"2026-03-05"}
    with simulate(
        job("a", partitions=DAYS, body=lambda c: c.partition.key in broken and fail(c))
    ) as sim:
        sim.backfill("a", "2026-03-04", "2026-03-06")
        sim.advance("1m")
        assert list(sim.grid("a", "2026-03-03").values()) == ["missing", "fresh", "failed", "fresh"]
        broken ^= {"2026-03-04", "2026-03-05"}
        sim.backfill("a", "2026-03-04", "2026-03-05", force=True)
        sim.advance("1m")
        assert list(sim.grid("a", "2026-03-04").values()) == ["failed", "fresh", "fresh"]
        assert sim.status("a").state == "failed"


def test_marking_adopts_data_and_wakes_nothing():
    with simulate(*reporting()[:3]) as sim:
        assert sim.mark("day", "2026-01-01", "2026-03-06") == 65
        sim.advance("1h")
        assert [(run.job, run.partition) for run in sim.runs()] == [
            ("week", "2026-03-06"), ("month", "2026-02"),
        ]  # fmt: skip


def test_a_change_of_scheme_loses_nothing_and_can_be_carried_or_reverted():
    daily = job("a", partitions=hw.Daily("2026-03-01"), catchup=True)
    with simulate(daily) as sim:
        sim.advance("3h30m")
        sim.reload([job("a", partitions=hw.Hourly("2026-03-01"), catchup=True)])
        sim.advance("1m")
        assert keys(sim, "a", after=6) == ["2026-03-07T02:00+00:00"]
        assert sim.carry("a") == 6 * 24
        assert list(sim.grid("a", "2026-03-07").values()) == ["missing", "missing", "fresh"]
        sim.reload([daily])
        sim.advance("1m")
        assert (set(sim.grid("a").values()), len(sim.runs())) == ({"fresh"}, 7)


def test_only_whole_periods_are_carried():
    with simulate(job("a", partitions=hw.Daily("2026-01-10"), catchup=True)) as sim:
        sim.advance("1h")
        sim.pause()
        sim.reload([job("a", partitions=hw.Monthly("2026-01"))])
        sim.carry("a")
        assert sim.grid("a") == {"2026-01": "missing", "2026-02": "fresh"}


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        ("2026-02-10", "2026-02-01", "reversed"),
        ("2026-02-01", "2026-04-01", "newest due is '2026-03-06'"),
        ("03/04/2026", "2026-03-05", "'2026-03-04' or '2026-04-03'"),
        ("2025-12-25", "2026-01-05", "Nearest: '2026-01-01'"),
    ],
)
def test_a_bad_range_is_refused(first, last, message):
    with simulate(job("a", partitions=DAYS)) as sim, pytest.raises(hw.UsageError, match=message):
        sim.backfill("a", first, last)


def test_a_period_with_no_parents_is_empty():
    weekdays = job("a", partitions=hw.Daily("2026-03-06", days="mon-fri"))
    with simulate(weekdays, job("b", "a", partitions=hw.Daily("2026-03-06"))) as sim:
        sim.advance("3d1m")
        assert list(sim.grid("b").values()) == ["fresh", "empty", "empty", "fresh"]
