"""Every kind of declaration and command, mixed at random, with whole graphs swapped meanwhile."""

from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from random import Random

import pytest

import headwater as hw
from headwater.define.loading import collect
from headwater.plan.validation import validate
from tests.support.effort import effort

DAYS = hw.Daily("2026-03-05", tz="America/New_York")
SCHEMES = [
    None, None, None, DAYS, DAYS, hw.Daily("2026-03-02", days="mon-fri", due="start"),
    hw.Hourly("2026-03-08T00:00"), hw.Weekly("2026-02-23"), hw.Keys(["a", "b"]), hw.Keys(),
    DAYS * hw.Keys(["a", "b"]), DAYS * hw.Keys(),
]  # fmt: skip
KEYS = [
    None, None, "2026-03-05", "2026-03-06", "2026-03-07", "2026-02-23", "2026-03-08T01:00+00:00",
    "a", "c", "2026-03-06|a", "2026-03-07|c",
]  # fmt: skip
EXTERNALS, JOBS = ["x", "y"], ["p", "q", "r", "s", "t"]


def random_job(random, name, above):
    def body(context):
        roll = random.random()
        if roll < 0.1:
            raise ValueError("bad")
        if roll < 0.2:
            raise hw.Skip
        return hw.Output(context.previous, data_version=random.choice([None, "same"]))

    names = random.sample(above, random.randint(0, 2))
    wrap = [str, str, str, str, hw.Latest, lambda name: hw.Window(name, -1, 0)]
    inputs = [hw.Asset(name) for name in names] or [hw.Asset("x")]
    options = {"partitions": random.choice(SCHEMES), "code_version": random.choice("aab")}
    extras = [
        {}, {}, {"max_lag": "30m"}, {"max_lag": "30m"}, {"max_lag": "downstream"},
        {"due_by": "0 */2 * * *"}, {"schedule": "15 * * * *"}, {"schedule": "manual"},
        {"schedule": hw.AssetAll(*inputs, within="1h")},
        {"schedule": inputs[0] | hw.Cron("@hourly")},
        {"schedule": inputs[0], "per_update": True}, {"debounce": hw.Debounce(quiet="1m")},
        {"lookback": 1}, {"depends_on_past": True}, {"catchup": True}, {"max_active_runs": 1},
    ]  # fmt: skip
    for extra in random.sample(extras, 2):
        options |= extra
    options |= {"reads": [random.choice(wrap)(name) for name in names], "expected_duration": "40s"}
    if random.random() < 0.25:
        return hw.task(name=name, writes=[random.choice([name, "shared"])], **options)(body)
    return hw.asset(name=name, retries=random.randint(0, 1), **options)(body)


def random_definitions(random):
    """Grow a graph job by job, leaving out those that Headwater refuses."""
    found = [
        hw.Asset("x", partitions=random.choice(SCHEMES), due_by="@hourly"),
        hw.Asset("y", partitions=DAYS, complete=random.choice(["update", "time"])),
    ]
    names = [*EXTERNALS, "shared"]
    for name in JOBS:
        for _ in range(5):
            with suppress(hw.DefinitionError):
                job = random_job(random, name, names)
                collect([*found, job])
                found.append(job)
                names.append(name)
                break
    if random.random() < 0.2:
        with suppress(hw.DefinitionError):
            schedule = hw.Schedule("30 * * * *", found[-2:])
            collect([*found, schedule])
            found.append(schedule)
    return found


def act(random, sim):
    job, key, runs = random.choice(JOBS), random.choice(KEYS), sim.runs()[-8:]
    actions = [
        *[lambda: sim.update(random.choice([*EXTERNALS, job]), key)] * 6,
        *[lambda: sim.trigger(job, key, params=random.choice([None, {"n": 1}]))] * 2,
        lambda: sim.build(*random.choice([[], [job]]), force=random.random() < 0.3),
        lambda: sim.backfill(f"+{job}", key, force=random.random() < 0.5),
        lambda: sim.steer(random.randint(1, 9), random.choice(["pause", "resume", "cancel"])),
        lambda: runs and sim.cancel(random.choice(runs)),
        lambda: runs and sim.retry(random.choice(runs)),
        lambda: sim.mark(job, key),
        lambda: sim.carry(job),
        lambda: sim.pause(job),
        lambda: sim.resume(),
        lambda: sim.outage(random.choice(["1s", "3h"])),
        lambda: sim.reload(random_definitions(random)),
    ]
    with suppress(hw.UsageError):
        random.choice(actions)()
    with suppress(hw.UsageError):
        assert sim.status(job, random.choice([None, key])).why
        sim.grid(job)


def use(seed):
    random = Random(seed)
    with hw.Simulation(random_definitions(random), start="2026-03-08T03:00:00Z", workers=3) as sim:
        for _ in range(40):
            act(random, sim)
            sim.advance(random.choice(["0s", "20s", "2m", "20m"]))
            validate(sim._world.scheduler.planner.parts)
        runs = sim._ledger.runs(limit=2000)[::-1]  # a slot's scheme is not in the public view
    assert len(runs) < 2000, "work loops"
    by_slot = defaultdict(list)
    for run in runs:
        if run.started and run.ended and not run.ad_hoc:
            by_slot[run.job, run.scheme, run.key].append(run)
    return all(a.ended <= b.started for each in by_slot.values() for a, b in pairwise(each))


@pytest.mark.parametrize("seed", range(effort(6, 40)))
def test_no_legal_use_breaks_the_scheduler_or_runs_a_partition_twice_at_once(seed):
    assert use(seed)
