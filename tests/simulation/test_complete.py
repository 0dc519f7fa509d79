"""`Complete(asset)` waits for what a plain read goes without, and `context.missing` names that."""

import random
from datetime import timedelta

import pytest

import headwater as hw
from headwater.plan.validation import validate

START = "2026-01-06T06:00:00Z"
DAYS = [f"2026-01-{day:02}" for day in range(1, 6)]
days = hw.Daily("2026-01-01")


def shop(rows, scheme=days, *, catchup=False, **options):
    """A row of None makes its partition fail."""

    @hw.asset(partitions=scheme, catchup=catchup)
    def sales(context):
        return rows.get(context.partition.key, 1) + 0

    @hw.asset(reads={"parts": hw.Complete(sales)}, **options)
    def whole(context, parts):
        assert context.missing == {}
        return parts

    @hw.asset
    def plain(context, sales):
        return sales, context.missing

    return [sales, whole, plain]


@pytest.mark.parametrize(
    "options", [{}, {"max_lag": "5m"}, {"schedule": "*/5 * * * *"}, {"schedule": ["sales"]}]
)
def test_it_waits_for_a_failed_partition(options):
    rows = {DAYS[1]: None}
    with hw.Simulation(shop(rows, catchup=True, **options), START) as sim:
        sim.advance("20m")
        sim.outage("1m")
        sim.advance("1m")
        assert not sim.runs("whole")
        assert "sales[2026-01-02], which failed" in sim.status("whole").why
        assert sim.value("plain")[1] == {"sales": [DAYS[1]]}
        rows[DAYS[1]] = 1
        sim.trigger("sales", DAYS[1])
        sim.advance("20m")
        assert sim.value("whole") == dict.fromkeys(DAYS, 1)
        assert sim.value("plain")[1] == {}


def test_it_pulls_what_was_never_built_and_no_person_gets_round_it():
    rows = {}
    with hw.Simulation(shop(rows), START) as sim:
        sim.advance("1h")
        assert list(sim.value("whole")) == DAYS
        rows[DAYS[0]] = None
        sim.trigger("sales", DAYS[0])
        sim.advance("1m")
        sim.trigger("whole")
        sim.advance("1d")
        assert len(sim.runs("whole")) == 1
        assert sim.status("whole").state == "stale"


def test_it_waits_for_an_external_partition_that_is_due():
    drops = hw.Asset("drops", partitions=days * hw.Keys(["a", "b"]))

    @hw.asset(partitions=hw.Keys(["a", "b"]), reads={"parts": hw.Complete(drops)})
    def whole(parts):
        return len(parts)

    with hw.Simulation([whole], START) as sim:
        for key in [f"{day}|{name}" for day in DAYS for name in "ab"][1:]:
            sim.update("drops", key)
        sim.advance("1h")
        assert sim.grid("whole") == {"a": "missing", "b": "fresh"}
        sim.update("drops", f"{DAYS[0]}|a")
        sim.advance("1h")
        assert sim.value("whole", "a") == 5


def test_it_cannot_be_latest_too():
    for outer, inner in ((hw.Complete, hw.Latest), (hw.Latest, hw.Complete)):
        with pytest.raises(hw.DefinitionError, match="Keep one"):
            outer(inner("sales"))


@pytest.mark.parametrize("seed", range(6))
def test_random_histories_match_a_plain_rebuild(seed):
    rng, names = random.Random(seed), ["a", "b", "c"]
    scheme, keys = [
        (days, DAYS),
        (hw.Keys(names), names),
        (days * hw.Keys(names), [f"{day}|{name}" for day in DAYS for name in names]),
    ][seed % 3]
    rows = {key: rng.choice([1, 2, None]) for key in keys}
    options = rng.choice([{}, {"schedule": "*/10 * * * *"}])
    with hw.Simulation(shop(rows, scheme, catchup=True, **options), START) as sim:
        sim.advance("1m")
        stored = {key: value for key, value in rows.items() if value}
        for key in [*rng.choices(keys, k=8), None]:
            for each in [key] if key else keys:
                rows[each] = rng.choice([3, 4, None] if key else [5, 6])
                sim.trigger("sales", each)
            runs = len(sim.runs("whole"))
            sim.advance(timedelta(seconds=rng.choice([0.5, 5])))
            if rng.random() < 0.3:
                sim.outage("5s")
            sim.advance("20m")
            validate(sim._world.scheduler.planner.parts)
            stored |= {each: value for each, value in rows.items() if value}
            if None in rows.values():
                assert len(sim.runs("whole")) == runs
            else:
                assert sim.value("whole") == rows
            if stored:
                lacking = [each for each in keys if each not in stored]
                assert sim.value("plain") == (stored, {"sales": lacking} if lacking else {})
