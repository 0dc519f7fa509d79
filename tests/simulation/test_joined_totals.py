"""A consistent join never mixes a correction that comes to its inputs by `Previous()`."""

from collections import Counter
from random import Random

import pytest

import headwater as hw
from tests.support.effort import effort

DAYS = [f"2026-01-{day:02}" for day in range(1, 9)]


def merged(*values):
    """Each value is the set of (day, version) of the source that went into it."""
    parts = [each for v in values if v for each in (v.values() if isinstance(v, dict) else [v])]
    return frozenset().union(*parts)


def play(seed, consistent=True):
    """Return the runs of the join that were given two versions of one day."""
    random, versions, mixed = Random(seed), Counter(), []
    failing = random.choice([0, 0.1])

    def daily(name, function, reads, **options):
        seconds = random.choice([1, 10, 40])
        options |= {"expected_duration": f"{seconds}s", "retries": 9, "retry_delay": "5s"}
        days = hw.Daily(DAYS[0])
        return hw.asset(name, partitions=days, reads=reads, catchup=True, **options)(function)

    def source(context):
        return frozenset({(context.partition.key, versions[context.partition.key])})

    def copy(one):
        if random.random() < failing:
            raise OSError
        return merged(one)

    def total(one, before):
        return merged(copy(one), before)

    def join(context, left, right):
        both = merged(left, right)
        if len({day for day, _ in both}) < len(both):
            mixed.append(context.run_id)
        return both

    jobs, paces = [daily("source", source, [])], [{}, {}, {"max_lag": "30m"}, {"max_lag": "2h"}]

    def side(name, kinds):
        above = "source"
        for number, kind in enumerate(kinds):
            reads = {"one": hw.Window(above, -7, 0) if kind == "window" else above}
            reads |= {"before": hw.Previous()} if kind == "total" else {}
            above = f"{name}_{number}"
            function = total if kind == "total" else copy
            jobs.append(daily(above, function, reads, **random.choice(paces)))
        return above

    totals = [["total"], ["copy", "total"], ["total", "copy"], ["total", "total"]]
    reads = {"left": side("left", random.choice(totals))}
    kinds = random.choice([*totals, ["window"], []])
    reads["right"] = side("right", kinds) if kinds else hw.Window("source", -7, 0)
    jobs.append(daily("join", join, reads, consistent=consistent, **random.choice(paces)))
    with hw.Simulation(jobs, "2026-01-09T01:00:00Z", random.randint(1, 4)) as sim:
        sim.advance("3h")
        for _ in range(5):
            first, action = random.randrange(7), random.randrange(4)
            days = DAYS[first : first + random.choice([1, 1, 2])]
            versions.update(days)
            sim.backfill("source", days[0], days[-1], force=True)
            sim.advance(f"{random.choice([5, 45, 200])}s")
            if action == 0:
                sim.outage("10s")
            elif action == 1:
                sim.trigger("join", DAYS[-1])
            sim.advance(f"{random.choice([5, 100, 900])}s")
        sim.advance("8h")
        assert sim.status("join").state == "fresh"
        assert sim.value("join", DAYS[-1]) == {(day, versions[day]) for day in DAYS}
    return mixed


@pytest.mark.parametrize("seed", [*range(effort(4, 300)), *effort([6, 46], [])])
def test_a_join_waits_for_a_correction_to_reach_both_of_its_inputs(seed):
    assert play(seed) == []


def test_the_judge_finds_mixed_runs_without_the_option():
    assert any(play(seed, consistent=False) for seed in range(3))
