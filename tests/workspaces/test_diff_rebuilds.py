"""What `diff` foretells, against what a load then does."""

from collections import Counter
from random import Random

import pytest

import headwater as hw
from headwater.define.loading import collect
from headwater.service.diffing import Proposal, diff
from tests.support.simulated import START, job

SCHEMES = {"": None, "daily": hw.Daily("2026-03-01"), "keys": hw.Keys(["eu", "us", "jp"])}


def diffed(sim, definitions):
    revision = sim._ledger.revision()
    found = diff(sim._service(), Proposal({"": collect(definitions, partial=True).graph}))
    assert sim._ledger.revision() == revision
    return found


def random_job(random, name, earlier):
    scheme = random.choice(["", "", "daily", "keys"])
    fitting = [n for n, each in earlier.items() if each["scheme"] in ("", scheme) or not scheme]
    reads = random.sample(fitting, min(len(fitting), random.randint(0, 2)))
    policy = random.choice([{}] * 5 + [{"max_lag": "40m"}] * 2 + [{"schedule": "manual"}])
    reads = reads if earlier and (reads or scheme) else ["news"]
    return {"scheme": scheme, "reads": reads, "seconds": random.randint(5, 60), "options": policy}


def built(jobs):
    definitions = [hw.Asset("news")]
    for name, each in jobs.items():
        # A source with no periods would be read again for ever, with or without the edit.
        reads = each["reads"] or ([] if each["scheme"] == "daily" else ["news"])
        options = {"partitions": SCHEMES[each["scheme"]], **each["options"]}
        definitions.append(job(name, *reads, seconds=each["seconds"], **options))
    return definitions


def edited(random, jobs):
    jobs = dict(jobs)
    for number in range(random.randint(1, 3)):
        name = random.choice(list(jobs))
        old, roll = jobs[name], random.random()
        if roll < 0.45:
            jobs[name] = old | {"options": old["options"] | {"code_version": f"v{number}"}}
        elif roll < 0.6:
            jobs[f"new{number}"] = random_job(random, "", jobs)
        elif roll < 0.7:
            jobs[name] = old | {"reads": old["reads"][1:]}
        elif roll < 0.8:
            jobs[name] = old | {"options": {}}
        elif roll < 0.9 and not any(name in each["reads"] for each in jobs.values()):
            del jobs[name]
        else:
            jobs[name] = old | {"options": old["options"] | {"tags": ["edited"]}}
    return jobs


def stale(sim, jobs):
    found = Counter()
    for name, each in jobs.items():
        states = sim.grid(name).values() if each["scheme"] else [sim.status(name).state]
        found[name] = list(states).count("stale")
    return found


@pytest.mark.parametrize("first", range(0, 40, 20))
def test_it_foretells_the_runs_of_a_real_load(first):
    foretold = 0
    for seed in range(first, first + 20):
        random, jobs = Random(seed), {}
        for number in range(random.randint(4, 8)):
            jobs[f"j{number}"] = random_job(random, f"j{number}", jobs)
        with hw.Simulation(built(jobs), START, random.choice([1, 2, 8]), execute=False) as sim:
            sim.update("news")
            for name in (name for name, each in jobs.items() if each["scheme"]):
                sim.backfill(name)
            sim.build(*jobs)
            sim.advance("6h")
            after, known, began = edited(random, jobs), len(sim.runs()), sim.now
            stale_before, found = stale(sim, jobs), diffed(sim, built(after))
            sim.reload(built(after))
            sim.advance("6h")
            runs = sim.runs()[known:]
            assert {r.job: r.runs for r in found.rebuilds} == Counter(r.job for r in runs), seed
            took = [(run.ended - run.started).total_seconds() for run in runs]
            assert found.work_seconds == pytest.approx(sum(took)), seed
            ended = max((run.ended for run in runs), default=began)
            assert found.seconds == pytest.approx((ended - began).total_seconds(), abs=1), seed
            assert found.left_stale == stale(sim, after) - stale_before, seed
            assert found.added == sorted(after.keys() - jobs.keys())
            assert found.removed == sorted(jobs.keys() - after.keys())
            assert set(found.changed) <= {name for name in jobs if jobs[name] != after.get(name)}
            foretold += found.runs
    assert foretold > 20


def test_work_that_goes_on_anyway_is_no_rebuild():
    def definitions(version):
        return [
            job("feed", seconds=5, schedule="*/5 * * * *"),
            job("source", seconds=5),
            job("clean", "source", seconds=20, code_version=version, max_lag="downstream"),
            job("report", "clean", "feed", seconds=30, max_lag="1h"),
            job("nightly", "clean", seconds=60, schedule="0 3 * * *"),
        ]

    with hw.Simulation(definitions("1"), START, execute=False) as sim:
        sim.advance("4h")
        found = diffed(sim, definitions("2"))
    assert {row.job: row.runs for row in found.rebuilds} == {"clean": 1, "report": 1, "nightly": 1}
    assert found.changes == {"clean": ["code_version: 1 -> 2"]}


def test_a_rename_keeps_what_is_built():
    with hw.Simulation([job("a"), job("b", "a")], START, execute=False) as sim:
        sim.advance("1h")
        found = diffed(sim, [job("a"), job("c", "a", renamed_from="b")])
    assert (found.added, found.removed, found.runs) == ([], [], 0)
    assert found.changes == {"c": ["renamed from b"]}


def test_only_targets_that_the_edit_puts_out_of_reach_are_named():
    def definitions(seconds, pool):
        parts = [job(f"p{n}", "news", seconds=60, pool=pool, max_lag="downstream") for n in "1234"]
        return [
            *parts,
            job("wide", "p1", "p2", "p3", "p4", seconds=10, max_lag="3m"),
            job("tight", "news", seconds=seconds, max_lag="5m"),
            job("lost", "news", seconds=600, max_lag="1m"),
        ]

    with hw.Simulation(definitions(10, hw.Pool("db", slots=4)), START, execute=False) as sim:
        found = diffed(sim, definitions(400, hw.Pool("db", slots=1)))
    said = {target.job: target.message for target in found.targets}
    assert set(said) == {"wide", "tight"}
    assert "pool db: 1 slot" in said["wide"] and "impossible" in said["tight"]
    assert not found.breaks
