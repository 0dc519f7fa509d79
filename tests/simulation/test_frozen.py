"""A frozen partition never runs, keeps its value, and says what it lacks."""

import random
from collections import Counter
from datetime import timedelta

import pytest

import headwater as hw
from tests.support.simulated import job

START = "2026-01-11T06:00:00Z"
DAYS = [f"2026-01-{day:02}" for day in range(1, 11)]
days = hw.Daily("2026-01-01")


def books(rows, broken=(), *, total_options=None, partitions=days, **options):
    source = hw.Asset("rows", partitions=partitions, complete="time")

    @hw.asset(partitions=partitions, reads=[source], expected_duration="10s", **options)
    def booked(context):
        if context.partition.key in broken:
            raise ValueError("bad day")
        return rows.get(context.partition.key, 0)

    @hw.asset(**(total_options or {}))
    def total(booked):
        return sum(booked.values())

    return [source, booked, total]


def built(jobs, rows, **options):
    sim = hw.Simulation(jobs, start=START, **options)
    for day in DAYS:
        rows[day] = 1
        sim.update("rows", day)
    sim.backfill("booked+", DAYS[0], DAYS[-1])
    sim.advance("1h")
    return sim


def alerts(sim):
    return [(alert.kind, alert.partition) for alert in sim.alerts()]


def test_a_change_is_shown_and_alerted_once_and_a_thaw_lets_it_through():
    rows = {}
    with built(books(rows, total_options={"max_lag": "5m"}), rows) as sim:
        assert sim.freeze("booked", DAYS[0], DAYS[2]) == 3
        assert sim.freeze("booked", DAYS[0], DAYS[2]) == 0
        for amount in (5, 7):
            rows[DAYS[1]] = amount
            sim.update("rows", DAYS[1])
            sim.advance("1h")
            sim.outage("1m")
        status = sim.status("booked", DAYS[1])
        assert (status.state, status.frozen, status.outdated) == ("fresh", True, True)
        assert "rows[2026-01-02] has a new version" in status.why
        assert not sim.status("booked", DAYS[0]).outdated
        assert sim.status("booked").outdated
        total = sim.status("total")
        assert (total.state, total.lag, sim.value("total")) == ("fresh", timedelta(0), 10)
        assert alerts(sim) == [("frozen", DAYS[1])]
        assert sim.thaw("booked") == 3
        sim.advance("10m")
        assert sim.value("total") == 16
        assert alerts(sim) == [("frozen", DAYS[1]), ("recovered", DAYS[1])]
        assert not sim.status("booked").outdated


@pytest.mark.parametrize("options", [{}, {"schedule": "0 1 * * *"}, {"max_lag": "1m"}])
def test_nobody_runs_it(options):
    rows, options = {}, {"lookback": 3, "catchup": True, **options}
    with built(books(rows, **options), rows) as sim:
        sim.freeze("booked")
        before = len(sim.runs("booked"))
        sim.update("rows", DAYS[-1])
        sim.trigger("booked", DAYS[-1])
        sim.build("booked", "total", force=True)
        sim.backfill("booked+", DAYS[0], DAYS[-1], force=True)
        sim.reload(books(rows, code_version="2", **options))
        sim.update("rows", "2026-01-11")
        sim.advance("1d")
        assert {run.partition for run in sim.runs("booked")[before:]} == {"2026-01-11"}
        assert "code_version" in sim.status("booked", DAYS[0]).why
        assert "lookback" in sim.status("booked", DAYS[-2]).why
        sim.thaw("booked")
        sim.advance("1d")
        assert set(sim.grid("booked", DAYS[0], DAYS[-1]).values()) == {"fresh"}


def test_freeze_after_counts_from_falling_due_and_a_thaw_overrules_it():
    rows = {}
    with built(books(rows, freeze_after="3d"), rows) as sim:

        def frozen():
            return [day for day in DAYS if sim.status("booked", day).frozen]

        assert sim.value("total") == 10  # history is built once
        assert frozen() == DAYS[:7]
        sim.until("2026-01-11T23:59:59Z")
        assert frozen() == DAYS[:7]
        sim.advance("1s")
        assert frozen() == DAYS[:8]
        assert sim.thaw("booked", DAYS[6]) == 2
        sim.outage("5d")
        assert frozen() == DAYS[:6] + DAYS[8:]
        rows[DAYS[0]] = rows[DAYS[6]] = 2
        sim.update("rows", DAYS[0])
        sim.update("rows", DAYS[6])
        sim.advance("1h")
        assert sim.value("total") == 11
        sim.reload(books(rows))
        sim.advance("1h")
        assert (frozen(), sim.value("total")) == ([], 12)


def test_a_queued_run_is_cancelled_and_a_running_one_finishes():
    rows = {}
    with built(books(rows), rows, workers=1) as sim:
        for day in DAYS[:2]:
            rows[day] = 2
            sim.update("rows", day)
        sim.advance("1s")
        sim.freeze("booked")
        sim.advance("1h")
        assert sorted(run.state for run in sim.runs("booked")[-2:]) == ["cancelled", "succeeded"]
        assert Counter(sim.grid("booked").values()) == {"fresh": 9, "stale": 1}
        assert (sim.status("total").state, sim.value("total")) == ("fresh", 11)
        sim.thaw("booked")
        sim.advance("1h")
        assert sim.value("total") == 12


def test_readers_take_the_last_value_of_one_that_froze_failed():
    rows, broken = {}, set()

    @hw.asset(partitions=days)
    def report(booked):
        return booked

    with built([*books(rows, broken), report], rows) as sim:
        broken.add(DAYS[0])
        sim.update("rows", DAYS[0])
        sim.advance("1h")
        failed = sim.runs("booked")[-1]
        sim.freeze("booked", DAYS[0], DAYS[0])
        sim.retry(failed)
        sim.backfill("report", DAYS[0], DAYS[0], force=True)
        sim.advance("1h")
        assert sim.runs("booked")[-1] == failed
        assert sim.status("booked", DAYS[0]).state == "failed"
        assert len(sim.runs("report", DAYS[0])) == 2
        assert sim.status("report", DAYS[0]).state == "fresh"


def test_a_reader_waits_for_one_that_froze_missing():
    @hw.asset(partitions=days)
    def sales():
        return 1

    @hw.asset(partitions=days, reads={"three": hw.Window("sales", -2)})
    def trailing(three):
        return sum(three.values())

    with hw.Simulation([sales, trailing], start=START) as sim:
        sim.freeze("sales", DAYS[-2], DAYS[-2])
        sim.advance("1h")
        assert "sales[2026-01-09] is frozen" in sim.status("trailing", DAYS[-1]).why
        sim.thaw("sales")
        sim.advance("1h")
        assert sim.value("trailing", DAYS[-1]) == 3


def test_a_frozen_period_takes_no_new_key():
    rows = {"2026-01-02|a": 1, "2026-01-02|b": 5}
    with hw.Simulation(books(rows, partitions=days * hw.Keys()), start=START) as sim:
        sim.update("rows", "2026-01-02|a")
        sim.advance("1h")
        sim.freeze("booked", DAYS[0], DAYS[4])
        sim.update("rows", "2026-01-02|b")
        sim.advance("1h")
        assert sim.value("total") == 1
        sim.thaw("booked", "2026-01-02|b", "2026-01-02|b")
        sim.advance("1h")
        assert sim.value("total") == 6
        assert sim.status("booked", "2026-01-02|a").frozen


def test_outdated_history_adds_no_slot_to_what_a_scheduler_loads():
    rows = {}
    with built(books(rows, freeze_after="1h"), rows) as sim:
        before = len(sim._ledger.snapshot().slots)
        for day in DAYS:
            sim.update("rows", day)
        sim.advance("1h")
        assert alerts(sim) == [("frozen", day) for day in DAYS]
        assert len(sim._ledger.snapshot().slots) == before


def test_what_cannot_freeze_is_refused():
    with pytest.raises(hw.DefinitionError, match="freeze_after needs time partitions"):
        hw.asset(name="x", freeze_after="1d", partitions=hw.Keys(["a"]))(lambda: 1)
    with hw.Simulation(books({}), start=START) as sim:
        for name, message in (("total", "no partitions"), ("rows", "external")):
            with pytest.raises(hw.UsageError, match=message):
                sim.freeze(name)


@pytest.mark.parametrize("seed", range(10))
def test_random_histories_match_a_plain_rebuild(seed):
    rng, rows, kept, spells = random.Random(seed), {}, {}, []
    options = rng.choice([{}, {"max_lag": "3m"}, {"schedule": "*/5 * * * *"}])
    jobs = books(rows, total_options=rng.choice([{}, {"max_lag": "5m"}]), **options)
    with built(jobs, rows, workers=rng.choice([1, 3])) as sim:
        for _ in range(40):
            first, last = sorted(rng.choices(DAYS, k=2))
            span = [day for day in DAYS if first <= day <= last]
            match rng.choice(["update"] * 4 + ["freeze", "thaw", "force", "trigger", "outage"]):
                case "update":
                    rows[last] = rng.randrange(1000)
                    sim.update("rows", last)
                case "freeze":
                    sim.freeze("booked", first, last)
                    kept |= {day: sim.now for day in span if day not in kept}
                case "thaw":
                    sim.thaw("booked", first, last)
                    spells += [(day, kept.pop(day), sim.now) for day in span if day in kept]
                case "force":
                    sim.backfill("booked", first, last, force=True)
                case "trigger":
                    sim.trigger("booked", first)
                case "outage":
                    sim.outage("20s")
            sim.advance(timedelta(seconds=rng.choice([1, 7, 200])))
        sim.advance("1h")
        spells += [(day, since, sim.now) for day, since in kept.items()]
        for day, since, until in spells:
            starts = [run.started for run in sim.runs("booked", day) if run.started]
            assert not [start for start in starts if since < start < until]
        for day in DAYS:
            status = sim.status("booked", day)
            assert status.frozen == (day in kept)
            assert status.outdated or sim.value("booked", day) == rows[day]
            assert status.frozen or not status.outdated
        assert sim.value("total") == sum(sim.value("booked", day) for day in DAYS)
        assert sim.status("total").state == "fresh"
        sim.thaw("booked")
        sim.advance("1h")
        assert sim.value("total") == sum(rows.values())
        kinds = Counter(alert.kind for alert in sim.alerts())
        assert kinds["frozen"] + kinds["late"] == kinds["recovered"]


@pytest.mark.parametrize("version", [None, "2"])
def test_a_thaw_does_not_repeat_the_run_that_the_freeze_let_finish(version):
    def load(**options):
        return job("load", "feed", partitions=hw.Keys(["eu"]), seconds=60, **options)

    with hw.Simulation([hw.Asset("feed", present=True), load()]) as sim:
        if version:
            sim.advance("5m")
            sim.reload([hw.Asset("feed", present=True), load(code_version=version)])
        sim.advance("10s")
        sim.freeze("load")
        sim.thaw("load")
        sim.advance("1h")
        assert (len(sim.runs("load")), sim.status("load").state) == (2 if version else 1, "fresh")
