"""A failure stays in sight until it is over, and what it makes late is listed under it."""

from random import Random

import pytest

import headwater as hw
from headwater.model.commands import NewUpdate, Trigger
from tests.support.effort import effort
from tests.support.simulated import job


@pytest.mark.parametrize("retries", [0, 2])
def test_a_source_that_keeps_failing_is_in_sight_at_every_moment(bench, retries):
    source = job("source", max_lag="5m", seconds=40, retries=retries, retry_delay="20s")
    bench = bench(source)
    bench.advance(50)
    bench.failing.add("source")
    assets, states = bench.service.assets, set()
    bench.world.run_until(bench.world.now + 3600, lambda: assets.summary().failed)
    for _ in range(60):
        bench.world.run_until(bench.world.now + 13)
        summary, (trouble,) = assets.summary(), assets.troubles()
        assert (summary.failed, summary.on_time) == (1, 0)
        assert "no rows" in trouble.cause.text
        assert assets.statuses(states=["failed"]).total == 1
        states.add(assets.status("source").shown)
    assert states == {"failed", "retrying"}
    bench.failing.clear()
    bench.world.run_until(bench.world.now + 7200, lambda: assets.summary().on_time)
    assert (assets.summary().failed, assets.summary().on_time) == (0, 1)


def test_a_step_that_has_failed_for_good_is_in_sight_while_the_others_go_on(bench):
    with hw.DAG("load", schedule="manual") as load:
        hw.task("quick", writes=["a"], expected_duration="10s")(lambda: None)()
        hw.task("slow", expected_duration="1h")(lambda: None)()
    bench = bench(load)
    bench.failing.add("quick")
    assets = bench.service.assets
    bench.world.apply(Trigger("load"))
    assert assets.summary().failed == 0
    bench.world.run_until(bench.world.now + 60)
    status, (trouble,) = assets.status("load"), assets.troubles()
    assert (status.state, status.failing, status.retrying) == ("running", 1, 0)
    assert "and the others go on: ValueError: no rows" in trouble.cause.text
    meanwhile = assets.summary().failed
    bench.world.run_until(bench.world.now + 3600)
    assert (assets.status("load").state, assets.summary().failed) == ("failed", meanwhile)


def test_a_cancel_that_comes_just_after_the_failure_does_not_give_up_the_update(bench):
    each = hw.task(name="each", reads=["feed"], per_update=True, expected_duration="1m")
    bench = bench(each(lambda: None))
    bench.failing.add("each")
    bench.service.operations.record([NewUpdate("feed")])
    bench.advance(30)

    def deliver_late(*sent):
        bench.world.run_until(bench.world.now + 60)
        return bench.world.apply(*sent)

    with pytest.raises(hw.UsageError, match="already ended: it is failed"):
        bench.another_service(deliver=deliver_late).runs.cancel(1)
    assert bench.service.assets.summary().failed == 1
    bench.service.runs.cancel(1)
    assert bench.service.assets.summary().failed == 0


@pytest.mark.parametrize("seed", range(effort(5, 100)))
def test_whatever_is_late_below_a_failure_is_listed_under_it(bench, seed):
    random = Random(seed)
    reads = {"bad": [], "good": []}
    for number in range(8):
        reads[f"n{number}"] = random.sample([*reads, "feed"], random.randint(1, 2))
    below = {"bad"}
    for name, parents in reads.items():
        below |= {name} if below.intersection(parents) else set()
    lags = ["10m", "15m", "downstream", None]
    jobs = [job(n, *reads[n], seconds=20, max_lag=random.choice(lags)) for n in list(reads)[2:]]
    sources = [job("bad", seconds=30, retries=seed % 2), job("good", seconds=5)]
    bench = bench(hw.Asset("feed", present=True), *sources, *jobs, job("end", *below, max_lag="9m"))
    bench.advance(400)
    bench.failing.add("bad")
    bench.advance(1500)
    for _ in range(12):
        bench.service.operations.record([NewUpdate("feed")])
        bench.world.run_until(bench.world.now + random.choice([1, 25, 200]))
        troubles = bench.service.assets.troubles()
        listed = {row.name: each.root.name for each in troubles for row in each.affected}
        assert listed["end"] == "bad"
        assert {listed[name] for name in below if name in listed} == {"bad"}


def test_one_that_is_late_is_not_counted_or_shown_as_fresh(bench):
    bench = bench(job("regions", partitions=hw.Keys(["eu", "us"]), max_lag="10m"))
    bench.advance(60)
    assets = bench.service.assets
    assert (assets.summary().on_time, assets.status("regions").shown) == (1, "fresh")
    bench.service.operations.set_paused(True)
    bench.world.now += 900  # and the scheduler has committed nothing since
    summary, status = assets.summary(), assets.statuses().items[0]
    assert (summary.on_time, summary.shown, summary.states) == (0, {"late": 1}, {"fresh": 1})
    assert (status.shown_counts, status.counts) == ({"late": 2}, {"fresh": 2})
    assert assets.troubles()[0].cause.kind == "paused"
