"""Runs that a step asks for, as the runtimes' sensors, schedules and operators do."""

import random

import pytest

import headwater as hw
from headwater.define import asking
from headwater.model.commands import CursorChange, RecordUpdates
from headwater.model.questions import NewRun


def chain(log, failing=()):
    @hw.asset(schedule="manual", expected_duration="1m")
    def raw(context):
        assert context.params["file"] not in failing
        return context.params["file"]

    @hw.asset(schedule="manual", expected_duration="2m")
    def clean(context, raw):
        log.append((context.run_id, context.params["file"], raw))

    @hw.task(schedule="manual")
    def sensor(context):
        files = context.params["files"]
        runs = [NewRun(("raw", "clean"), (None, None), {"file": each}) for each in files]
        asking.launch("The sensor", runs)

    return [raw, clean, sensor]


@pytest.mark.parametrize("seed", range(6))
def test_launches_of_one_chain_never_mix_and_each_runs_once_through_outages_and_pauses(seed):
    rng, log = random.Random(seed), []
    files = list(range(12))
    failing = rng.sample(files, 2)
    with hw.Simulation(chain(log, failing)) as sim:
        for some in (files[:5], files[5:]):
            sim.trigger("sensor", params={"files": some})
            sim.advance("2s")
            for _ in range(3):
                sim.advance(f"{rng.randrange(1, 300)}s")
                if rng.random() < 0.5:
                    sim.outage("10s")
                else:
                    sim.pause()
                    sim.advance("10m")
                    sim.resume()
        sim.advance("3h")
        assert [run.params["file"] for run in sim.runs("raw")] == files
        assert sim.runs("raw")[0].cause == "The sensor launched it."
    # An attempt that an outage cut short is made again, within the same run.
    assert [each[1:] for each in dict.fromkeys(log)] == [(n, n) for n in files if n not in failing]


def test_a_launch_waits_during_a_pause():
    log = []
    with hw.Simulation(chain(log)) as sim:
        sim.pause("raw")
        sim.trigger("sensor", params={"files": ["a"]})
        sim.advance("1h")
        assert not sim.runs("raw")
        sim.resume("raw")
        sim.advance("1h")
    assert [each[2] for each in log] == ["a"]


def test_a_refused_launch_stores_nothing_and_once_leaves_out_what_has_run():
    @hw.task(partitions=hw.Keys(), schedule="manual")
    def each(): ...

    @hw.task(schedule="manual")
    def sensor(context):
        runs = [NewRun((job,), ("k",), once=True) for job in context.params["jobs"]]
        news = RecordUpdates((), CursorChange("sensor", {"jobs": str(len(runs))}))
        before = asking.kept("sensor")
        asking.launch("The sensor", runs, news)
        seen.append(before)

    seen = []
    with hw.Simulation([each, sensor]) as sim:
        for jobs in (["each", "eahc"], ["each", "each", "each"], ["each"]):
            sim.trigger("sensor", params={"jobs": jobs})
            sim.advance("1m")
        assert "'eahc'" in sim.runs("sensor")[0].error
        assert [run.partition for run in sim.runs("each")] == ["k"]
    assert seen == [{}, {"jobs": "3"}]
