"""Names that change, go, or lose their writer."""

import random
from datetime import timedelta

import pytest

import headwater as hw
from headwater.model.errors import UsageError
from tests.support.simulated import counts, fail, job, kinds, simulate

DAYS = hw.Daily("2026-03-01")


def shop(name, old=None, **options):
    """A daily asset of some name between an external one and two readers."""
    renamed = {"renamed_from": old} if old else {}

    def sales(context):
        if context.partition.key == "2026-03-02":
            raise ValueError("no rows")
        return context.partition.start.day

    seconds = timedelta(seconds=20)
    return [
        hw.Asset("raw", partitions=DAYS),
        hw.asset(name, reads=["raw"], partitions=DAYS, expected_duration=seconds, **renamed)(sales),
        hw.asset("total", reads={"days": name}, **options)(lambda days: sum(days.values())),
        job("daily", name, partitions=DAYS, seconds=5),
    ]


def story(seed, rename_at):
    """Random events, with a rename before one of them. Returns all that people can see."""
    rng, name = random.Random(seed), "old"
    options = rng.choice(({}, {"max_lag": "3m"}, {"schedule": "*/2 * * * *"}))
    with simulate(*shop(name, **options), workers=2) as sim:
        for step in range(25):
            if step == rename_at:
                name = "new"
            # A load that changes nothing is taken up in place, which a rename never is.
            options["tags"] = [f"load{step}"]
            sim.reload(shop(name, "old" if rename_at <= step < rename_at + 5 else None, **options))
            day = f"2026-03-0{rng.randint(1, 6)}"
            match rng.randrange(8):
                case 0:
                    sim.pause(name)
                case 1 | 2:
                    sim.resume(name)
                case 3:
                    sim.backfill(name, "2026-03-01", day, force=True)
                case 4:
                    sim.outage("1s")
                case _:
                    sim.update("raw", day)
            sim.advance(rng.choice(("3s", "15s", "1m")))
        runs = [(r.job, r.partition, r.state, r.started, r.cause) for r in sim.runs()]
        alerts = [(alert.kind, alert.asset, alert.partition, alert.time) for alert in sim.alerts()]
        values = [sim.value(name, day) for day, state in sim.grid(name).items() if state == "fresh"]
        seen = (
            runs,
            alerts,
            values,
            sim.grid(name),
            "paused" in sim.status(name).why,
            sim.status("total").why,
        )
    return repr(seen).replace("old", "new")


@pytest.mark.parametrize("seed", range(5))
def test_a_rename_at_any_moment_changes_nothing_but_the_name(seed):
    assert story(seed, rename_at=5 + 3 * seed) == story(seed, rename_at=99)


@pytest.mark.parametrize("kind", ["task", "dag"])
def test_a_task_or_a_dag_keeps_its_runs_and_its_previous_value(kind):
    seen = []

    def declared(name, **options):
        def count(context):
            seen.append(context.previous)
            return (context.previous or 0) + 1

        if kind == "task":
            return hw.task(name, writes="rows", **options)(count)
        with hw.DAG(name, **options) as dag:
            hw.task(writes="rows")(count)()
        return dag

    with simulate(declared("load"), job("reader", "rows")) as sim:
        sim.advance("1m")
        sim.reload([declared("fetch", renamed_from="load"), job("reader", "rows")])
        sim.advance("1m")
        assert counts(sim, "fetch", "reader") == (1, 1)
        sim.trigger("fetch")
        sim.advance("1m")
        assert seen == [None, 1]


def test_an_external_asset_keeps_its_updates_and_its_readers_position():
    events = []

    def reader(name):
        return job("reader", name, body=lambda c: events.extend(e.extra["n"] for e in c.events))

    with simulate(hw.Asset("a"), reader("a")) as sim:
        sim.update("a", extra={"n": 1})
        sim.advance("1m")
        sim.update("a", extra={"n": 2})
        sim.reload([hw.Asset("b", renamed_from="a"), reader("b")])
        sim.advance("1m")
        assert events == [1, 2]


def test_a_refused_version_is_still_held_and_can_be_accepted_under_the_new_name():
    def declared(name, **options):
        check = hw.check(name, name="never")(lambda context: False)
        return job(name, body=lambda context: 7, **options), check, job("reader", name)

    with simulate(*declared("a")) as sim:
        sim.advance("1m")
        sim.reload(declared("b", renamed_from="a"))
        sim.advance("1m")
        assert (sim.status("b").state, *counts(sim, "b", "reader")) == ("failed", 1, 0)
        sim.accept("b")
        sim.advance("1m")
        assert (sim.value("b"), *counts(sim, "reader")) == (7, 1)


def test_a_rename_onto_a_name_with_history_is_refused_until_that_is_forgotten():
    with simulate(job("a", body=lambda c: "a"), job("b", body=lambda c: "b")) as sim:
        sim.advance("1m")
        sim.reload([job("a")])
        with pytest.raises(hw.DefinitionError, match=r"simulated.py:\d+.*assets forget b"):
            sim.reload([job("b", renamed_from="a")])
        assert sim.value("a") == "a"
        sim.forget("b")
        sim.reload([job("b", renamed_from="a")])
        assert (sim.value("b"), *counts(sim, "b")) == ("a", 1)


def test_the_old_name_can_be_used_again_while_the_option_stays():
    with simulate(job("a")) as sim:
        sim.advance("1m")
        for definitions in ([], [job("a")], []):
            sim.reload([job("b", renamed_from="a"), *definitions])
            sim.advance("1m")
        assert counts(sim, "a", "b") == (1, 1)


@pytest.mark.parametrize(
    ("definitions", "message"),
    [
        (lambda: [job("a"), job("b", renamed_from="a")], "'a' is still defined"),
        (lambda: [job("b", renamed_from="a"), job("c", "a")], "'a' is still read"),
        (lambda: [job("b", renamed_from="a"), job("c", renamed_from="a")], "only one can"),
        (lambda: [job("a", renamed_from="a")], "its own name"),
    ],
)
def test_a_rename_that_cannot_be_meant_is_refused(definitions, message):
    with simulate(job("a")) as sim:
        sim.advance("1m")
        with pytest.raises(hw.DefinitionError, match=message):
            sim.reload(definitions())


def test_a_forgotten_name_starts_afresh_and_a_defined_one_is_refused():
    with simulate(job("a", body=fail), job("b", "a")) as sim:
        sim.advance("1m")
        sim.pause("a")
        with pytest.raises(UsageError, match="a is still defined at"):
            sim.forget("a")
        sim.reload([job("b", "a")])
        with pytest.raises(UsageError, match="a is still read by b"):
            sim.forget("a")
        sim.reload([job("c")])
        sim.forget("a")
        assert "a" not in {run.job for run in sim.runs()} | {name for _, name in kinds(sim)}
        with pytest.raises(UsageError, match="Nothing is stored"):
            sim.forget("a")
        sim.reload([job("a")])
        sim.advance("1m")
        assert (sim.status("a").state, *counts(sim, "a")) == ("fresh", 1)


ENDINGS = {
    "writer": lambda sim, readers: sim.reload([job("a"), *readers]),
    "update": lambda sim, readers: sim.update("a"),
    "declaration": lambda sim, readers: sim.reload([hw.Asset("a"), *readers]),
    "watcher": lambda sim, readers: sim.reload(
        [hw.Asset("a", watch=hw.watch.Files("drop/")), *readers]
    ),
}


@pytest.mark.parametrize("read", ["a", hw.Latest("a")])
@pytest.mark.parametrize("ending", ENDINGS)
def test_readers_of_a_name_that_lost_its_writer_are_stale_until_that_is_settled(ending, read):
    readers = [job("b", read), job("c", "b")]
    with simulate(job("a"), *readers) as sim:
        sim.advance("1m")
        sim.reload(readers)
        sim.outage("1m")
        sim.advance("1m")
        for name in "abc":
            assert sim.status(name).state == "stale"
            assert "a has lost its writer" in sim.status(name).why
        assert counts(sim, "b", "c") == (1, 1)
        ENDINGS[ending](sim, readers)
        sim.advance("1m")
        sim.outage("1m")
        assert [sim.status(name).state for name in "abc"] == ["fresh"] * 3


def test_a_declaration_that_was_there_beside_the_writer_does_not_account_for_its_loss():
    rows = hw.Asset("rows", partitions=DAYS)
    reader = job("reader", rows, partitions=DAYS)
    with simulate(hw.task("load", writes=rows, partitions=DAYS)(lambda: None), reader) as sim:
        sim.advance("1m")
        sim.reload([reader])
        assert sim.status("reader").state == "stale"
        assert "rows has lost its writer (load)" in sim.status("reader").why


def test_forgetting_removes_the_stored_values_and_refuses_a_name_that_is_read_as_latest():
    gone, reader = job("gone", body=lambda context: 1), job("reader", hw.Latest("gone"))
    with simulate(gone, reader) as sim:
        sim.advance("1m")
        before = {file.path for file in sim._store.list_values()}
        sim.reload([reader])
        with pytest.raises(hw.UsageError, match="still read by reader"):
            sim.forget("gone")
        sim.reload([job("reader")])
        sim.forget("gone")
        assert len(before - {file.path for file in sim._store.list_values()}) == 1
