"""A backfill owns the runs that only it has woken. The judge reads the list of runs alone."""

import random
from collections import Counter
from datetime import timedelta

import pytest

import headwater as hw
from headwater.model.commands import Backfill
from headwater.plan.validation import validate
from tests.support.effort import effort
from tests.support.simulated import counts, fail, job, simulate

DAYS = hw.Daily("2026-01-01")
RANGE = "2026-01-01", "2026-02-08"


def chain(**options):
    return [
        job("raw", partitions=DAYS, seconds=10),
        job("clean", "raw", partitions=DAYS, seconds=10, **options),
        job("report", "clean", partitions=DAYS, seconds=10),
    ]


def preview(sim, names, first, last, force=False):
    return sim._outlook().preview(Backfill(tuple(names), first, last, force=force), 4).runs


def progress(sim, id):
    request = sim._ledger.archive.request(id)
    return request.state, request.done, request.failed, request.total


def stored_runs(sim, after):
    return [run for run in sim._ledger.runs(limit=100_000) if run.id > after]


def shape(rng):
    """Jobs below `j0`, by the day, week or month or whole, with windows and conditions."""
    schemes = [DAYS, DAYS, DAYS, hw.Weekly("2026-01-05"), hw.Monthly("2026-01"), None]
    jobs, timed = [job("j0", partitions=DAYS, seconds=rng.randint(1, 9))], {"j0": DAYS}
    for name in (f"j{n}" for n in range(1, rng.randint(3, 7))):
        scheme = rng.choice(schemes)
        parents = rng.sample(sorted(timed), min(len(timed), rng.randint(1, 2)))
        reads = [
            hw.Window(p, -rng.randint(1, 4), 0) if scheme and timed[p] and rng.random() < 0.4 else p
            for p in parents
        ]
        options = rng.choice(
            [{}, {}, {}, {"max_active_runs": 1}, {"schedule": hw.Asset(parents[0])}]
        )
        if not scheme and rng.random() < 0.25:
            options = {"per_update": True}
        jobs.append(job(name, *reads, partitions=scheme, seconds=rng.randint(1, 9), **options))
        timed[name] = scheme
    return jobs


@pytest.mark.parametrize("seed", range(effort(10, 25)))
def test_random_shapes(seed):
    rng = random.Random(seed)
    jobs = shape(rng)
    with simulate(*jobs, workers=rng.randint(1, 5), execute=False) as sim:
        sim.advance("3h")
        if force := rng.random() < 0.5:
            sim.backfill("j0", *RANGE)
            sim.advance("3h")
        names = ["j0", *rng.sample([each.name for each in jobs[1:]], rng.randint(0, 1))]
        before, promised = len(sim.runs()), preview(sim, names, *RANGE, force)
        at_once = rng.randint(1, 3)
        id = sim.backfill(names, *RANGE, force=force, concurrency=at_once)
        quiet = []  # spans in which nothing may start
        for _ in range(3):
            sim.advance(timedelta(seconds=rng.randint(1, 60) + 0.25))
            validate(sim._world.scheduler.planner.parts)
            if (was := progress(sim, id))[0] != "open":
                break
            if rng.random() < 0.5:
                sim.outage("1s")
                assert progress(sim, id) == was
                continue
            sim.steer(id, "pause")
            since = sim.now.timestamp()
            sim.advance("10m")
            quiet.append((since, sim.now.timestamp()))
            sim.steer(id, "resume")
        if cancelled := rng.random() < 0.3 and progress(sim, id)[0] == "open":
            sim.steer(id, "cancel")
            quiet.append((sim.now.timestamp(), float("inf")))
            sim.outage("1s")
        sim.advance("6h")
        validate(sim._world.scheduler.planner.parts)
        runs = stored_runs(sim, before)
        assert {run.request for run in runs} <= {id}
        assert not Counter(run.job for run in runs) - Counter(promised)
        started = [run for run in runs if run.started is not None]
        assert not [run for run in started for a, b in quiet if a < run.started < b]
        for run in started:
            assert sum(r.started <= run.started < r.ended for r in started) <= at_once
        if not cancelled:
            state, done, _, total = progress(sim, id)
            assert (state, done) == ("succeeded", total)
            assert len(runs) <= total <= sum(promised.values())
            if not any(each.condition for each in sim._definitions.graph.jobs):
                assert "stale" not in {sim.status(each.name).state for each in jobs}


def test_the_preview_and_the_total_count_consumers():
    with simulate(*chain()) as sim:
        sim.advance("1h")
        assert preview(sim, ["raw"], *RANGE) == {"raw": 39, "clean": 39, "report": 39}
        id = sim.backfill("raw", *RANGE)
        assert progress(sim, id) == ("open", 0, 0, 117)
        sim.advance("1h")
        assert progress(sim, id) == ("succeeded", 117, 0, 117)


def test_a_run_that_a_cancel_spares_for_another_backfill_wakes_its_readers_for_that_one():
    with simulate(*chain()) as sim:
        sim.advance("5m")
        day = RANGE[0]
        first = sim.backfill("raw", day, day)
        sim.advance("2s")
        second = sim.backfill("raw", day, day)
        sim.advance("2s")
        sim.steer(first, "cancel")
        sim.advance("5m")
        assert [len(sim.runs(name, day)) for name in ("raw", "clean", "report")] == [1, 1, 1]
        assert progress(sim, second) == ("succeeded", 3, 0, 3)


def test_what_a_cancel_leaves_is_stale_and_stays_so():
    with simulate(*chain()) as sim:
        sim.backfill("raw", *RANGE)
        sim.advance("1h")
        id = sim.backfill("raw", *RANGE, force=True, concurrency=1)
        sim.advance("15s")
        sim.steer(id, "cancel")
        sim.outage("1m")
        sim.advance("1h")
        assert [sim.grid(name)[RANGE[1]] for name in ("raw", "clean", "report")] == [
            "fresh",
            "stale",
            "stale",
        ]


def test_a_pause_holds_runs_that_are_already_queued():
    with simulate(*chain(pool=hw.Pool("one", 1))) as sim:
        sim.advance("1h")
        id = sim.backfill("raw", *RANGE)
        sim.advance("25s")
        sim.steer(id, "pause")
        paused = sim.now
        sim.advance("1h")
        held = [run for run in sim.runs() if run.state == "queued"]
        assert held
        assert all(run.started <= paused for run in sim.runs() if run.started)
        assert f"Backfill {id} is paused" in sim.status("clean", held[0].partition).why
        sim.trigger("clean", held[0].partition)
        sim.advance("1m")
        assert sim.grid("clean")[held[0].partition] == "fresh"


def test_a_consumer_that_fails_fails_the_backfill():
    with simulate(*chain(body=lambda c: c.partition.key == RANGE[0] and fail(c))) as sim:
        id = sim.backfill("raw", *RANGE)
        sim.advance("1h")
        state, _, failed, _ = progress(sim, id)
        assert (state, failed) == ("failed", 1)
        assert [run.job for run in sim._ledger.runs(request=id, states=["failed"])] == ["clean"]


def test_a_paused_consumer_catches_up_when_it_is_resumed():
    with simulate(*chain()) as sim:
        sim.advance("1h")
        sim.pause("clean")
        id = sim.backfill("raw", *RANGE)
        sim.advance("1h")
        assert (progress(sim, id)[0], counts(sim, "clean")) == ("succeeded", (1,))
        sim.resume("clean")
        sim.advance("1h")
        assert counts(sim, "clean", "report") == (40, 40)


@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.parametrize("left", [0, 1, 2])
def test_a_backfill_outlasts_the_absence_of_its_jobs(left, paused):
    with simulate(*chain(), job("other")) as sim:
        sim.advance("1h")
        id = sim.backfill("raw", *RANGE, concurrency=2)
        sim.advance("45s")
        if paused:
            sim.steer(id, "pause")
            sim.advance("1m")
        sim.reload([job("other"), *chain()[:left]])
        sim.outage("1s")
        if not left:
            sim.advance("1h")
        was, before = progress(sim, id), len(sim.runs())
        assert was[0] == ("paused" if paused else "open")
        sim.reload([job("other"), *chain()])
        if paused:
            sim.advance("1h")
            assert len(sim.runs()) == before
            sim.steer(id, "resume")
        sim.advance("1h")
        assert progress(sim, id) == ("succeeded", 117, 0, 117)
        assert set(sim.grid("report", *RANGE).values()) == {"fresh"}


@pytest.mark.parametrize("paused", [False, True])
def test_a_job_that_returns_finds_its_updates_and_its_pause(paused):
    seen = []

    def handle(context):
        seen.extend(event.extra["n"] for event in context.events)

    each = job("each", "x", per_update=True, max_active_runs=1, seconds=10, body=handle)
    stays = job("stays", "x")
    with simulate(each, stays) as sim:
        if paused:
            sim.pause("each")
        for n in range(3):
            sim.update("x", extra={"n": n})
        sim.advance("5s")
        sim.reload([stays])
        sim.update("x", extra={"n": 3})
        sim.advance("1m")
        sim.outage("1m")
        sim.reload([each, stays])
        sim.advance("1h")
        if paused:
            assert not seen
            sim.resume("each")
            sim.advance("1h")
        assert (sorted(set(seen)), sim.status("each").state) == ([0, 1, 2, 3], "fresh")


def test_a_pause_holds_retries_and_later_steps():
    calls = []

    def flaky(context):
        calls.append(context.partition.key)
        if context.partition.key < "2026-02" and context.attempt == 1:
            raise ValueError("once")

    raw = hw.asset(flaky, partitions=DAYS, retries=1, retry_delay="1m", expected_duration="10s")
    with hw.DAG("dag", partitions=DAYS) as dag:
        first = hw.task(lambda: calls.append("a"), name="a", expected_duration="10s")
        first >> hw.task(lambda: calls.append("b"), name="b")
    for name, outage in [("flaky", False), ("dag", False), ("dag", True)]:
        with simulate(raw, dag, workers=4) as sim:
            sim.advance("1h")
            id = sim.backfill(name, "2026-01-01", "2026-01-06")
            sim.advance("5s")
            sim.steer(id, "pause")
            attempts = [run.attempts for run in sim.runs()]
            if outage:  # the attempts that were under way are made again, and no others
                sim.outage("1s")
                attempts = [
                    count + (run.state != "succeeded")
                    for count, run in zip(attempts, sim.runs(), strict=True)
                ]
            sim.advance("1h")
            validate(sim._world.scheduler.planner.parts)
            assert [run.attempts for run in sim.runs()] == attempts
            assert f"Backfill {id} is paused" in sim.status(name, "2026-01-06").why
            sim.steer(id, "resume")
            sim.advance("1h")
            assert set(sim.grid(name, "2026-01-01", "2026-01-06").values()) == {"fresh"}


@pytest.mark.parametrize("limit", [None, 1])
def test_a_paused_backfill_leaves_its_room_to_others(limit):
    def flaky(context):
        if context.partition.key < "2026-02":
            raise ValueError("down")

    raw = hw.asset(flaky, partitions=DAYS, retries=9, retry_delay="1m", max_active_runs=limit)
    with simulate(raw, job("other", partitions=DAYS, seconds=10), workers=4) as sim:
        sim.advance("1h")
        id = sim.backfill("flaky", "2026-01-01", "2026-01-09")
        sim.advance("5s")
        sim.steer(id, "pause")
        sim.backfill("other", "2026-01-01", "2026-01-09")
        sim.trigger("flaky", partition="2026-02-02")
        sim.advance("45s")
        assert set(sim.grid("other", "2026-01-01", "2026-01-09").values()) == {"fresh"}
        assert sim.status("flaky", "2026-02-02").state == "fresh"


def test_a_target_takes_a_run_out_of_a_paused_backfill():
    def flaky(context):
        if context.attempt == 1 and context.run_id > 2:
            raise ValueError("once")

    keys = hw.Keys(["eu"])
    raw = hw.asset(flaky, partitions=keys, reads=["x"], retries=1, max_lag="downstream")
    with simulate(raw, job("report", "flaky", max_lag="1h")) as sim:
        sim.update("x")
        sim.advance("1m")
        sim.update("x")
        id = sim.backfill("flaky", "eu", "eu")
        sim.advance("0.5s")
        sim.steer(id, "pause")
        sim.advance("2h")
        assert (sim.status("report").state, sim.alerts()) == ("fresh", [])


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("after", ["5s", "10s", "15s"])
def test_a_reader_that_was_waiting_takes_nothing_out_of_a_paused_backfill(after, restart):
    jobs = chain()
    jobs[0] = job("raw", partitions=DAYS, seconds=10, schedule="manual")
    with simulate(*jobs) as sim:
        sim.advance("1m")
        id = sim.backfill("raw", "2026-03-01", "2026-03-06", concurrency=1)
        sim.advance(after)
        sim.steer(id, "pause")
        before = len(sim.runs())
        sim.advance("1m")
        if restart:
            sim.outage("1s")
        sim.advance("1h")
        assert len(sim.runs()) == before
        sim.steer(id, "resume")
        sim.advance("1h")
        assert counts(sim, "raw", "clean", "report") == (6, 6, 6)
