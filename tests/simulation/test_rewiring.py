"""When the definitions change what a slot is built from, its old value does not pass for fresh."""

import pytest

import headwater as hw
from tests.support.simulated import job, simulate

START = "2026-01-06T06:00:00Z"
DAYS = hw.Daily("2026-01-01")
NEWEST, OLD = "2026-01-05", "2026-01-04"


def constant(name, value, **options):
    return hw.asset(name=name, **options)(lambda: value)


def reader(reads, **options):
    return hw.asset(name="b", reads=reads, **options)(lambda **given: given)


def settle(sim, definitions):
    sim.reload(definitions)
    sim.advance("10m")


@pytest.mark.parametrize("options", [{}, {"max_lag": "5m"}, {"schedule": "*/5 * * * *"}])
def test_a_reader_follows_a_scheme_that_is_changed_and_reverted(options):
    b = reader({"a": "a"}, **options)
    with hw.Simulation([constant("a", 1), b], START) as sim:
        sim.advance("10m")
        settle(sim, [constant("a", 2, partitions=hw.Keys(["eu"])), b])
        assert sim.value("b") == {"a": {"eu": 2}}
        sim.reload([constant("a", 1), b])
        assert sim.status("b").state != "fresh"
        sim.advance("10m")
        assert (sim.value("b"), sim.status("b").state) == ({"a": 1}, "fresh")


@pytest.mark.parametrize(
    ("reads", "value"),
    [
        ({"p": "x"}, {"p": 1}),
        ({"p": "y", "q": "x"}, {"p": 2, "q": 1}),
        ({"p": "x", "q": hw.Latest("z")}, {"p": 1, "q": 3}),
        ({"p": "x", "q": "y", "r": hw.Latest("z")}, {"p": 1, "q": 2, "r": 3}),
    ],
)
def test_other_inputs_make_a_job_and_its_readers_stale(reads, value):
    rest = [constant("x", 1), constant("y", 2), constant("z", 3), hw.asset(name="c")(lambda b: b)]
    with hw.Simulation([*rest, reader({"p": "x", "q": "y"})], START) as sim:
        sim.advance("10m")
        sim.pause("b")
        settle(sim, [*rest, reader(reads)])
        assert [sim.status(name).state for name in "bc"] == ["stale", "stale"]
        assert "changed what b is built from" in sim.status("b").why
        sim.resume("b")
        sim.advance("10m")
        assert (sim.value("c"), sim.status("c").state) == (value, "fresh")


def test_a_wider_window_rebuilds_the_newest_and_shows_history_as_stale_until_changed_back():
    def defined(first):
        window = hw.Window("a", first, 0)
        return [constant("a", 1, partitions=DAYS), reader({"a": window}, partitions=DAYS)]

    with hw.Simulation(defined(-1), START) as sim:
        sim.backfill("a+", "2026-01-01", NEWEST)
        sim.advance("10m")
        before = len(sim.runs())
        settle(sim, defined(-2))
        sim.outage("1m")
        # The first two days have nothing more to read.
        assert list(sim.grid("b").values()) == ["fresh", "fresh", "stale", "stale", "fresh"]
        assert len(sim.value("b", NEWEST)["a"]) == 3
        settle(sim, defined(-1))
        assert set(sim.grid("b").values()) == {"fresh"}
        assert len(sim.value("b", NEWEST)["a"]) == 2
        assert len(sim.runs()) == before + 2
        settle(sim, defined(-2))
        sim.backfill("b", "2026-01-01", NEWEST, only="stale")
        sim.advance("10m")
        assert len(sim.value("b", OLD)["a"]) == 3


@pytest.mark.parametrize(
    ("whole", "less", "counts"),
    [
        (hw.Keys(["eu", "us"]), hw.Keys(["eu"]), [2, 1, 2]),
        (DAYS, hw.Daily("2026-01-03"), [5, 3, 5]),
    ],
)
def test_a_reader_follows_partitions_that_are_removed_and_put_back(whole, less, counts):
    b, found = reader({"a": "a"}), []
    with hw.Simulation([constant("a", 1, partitions=whole), b], START) as sim:
        sim.backfill("a")
        sim.advance("10m")
        for partitions in (whole, less, whole):
            settle(sim, [constant("a", 1, partitions=partitions), b])
            found.append(len(sim.value("b")["a"]))
        assert found == counts
        assert len(sim.runs("b")) <= 4


def test_a_key_that_returns_takes_in_what_it_missed():
    x = hw.Asset("x")

    def defined(*keys):
        return [x, reader(["x"], partitions=hw.Keys(keys))]

    with hw.Simulation(defined("eu", "us"), START) as sim:
        sim.update("x")
        sim.advance("10m")
        settle(sim, defined("eu"))
        sim.update("x")
        sim.advance("10m")
        settle(sim, defined("eu", "us"))
        assert [len(sim.runs("b", key)) for key in ("eu", "us")] == [2, 2]


@pytest.mark.parametrize("fails", [False, True])
def test_a_first_run_does_not_pass_for_fresh_on_an_input_that_changed_while_its_job_was_away(fails):
    failures = [ValueError("locked")] * fails

    @hw.task(writes=["b"], expected_duration="5m")
    def write(read):
        if failures:
            raise failures.pop()

    with hw.DAG("load", schedule="manual") as load:
        write(hw.task(name="read", reads=["a"])(lambda: None)())

    a = hw.Asset("a", present=True)
    with hw.Simulation([a, load], START) as sim:
        sim.trigger("load")
        sim.advance("10m" if fails else "1m")
        sim.reload([a])
        sim.update("a")
        sim.outage("1s")
        settle(sim, [a, load])
        if fails:
            sim.retry(sim.runs("load")[0])
            sim.advance("10m")
        assert (sim.runs("load")[-1].state, sim.status("b").state) == ("succeeded", "stale")


def test_a_writer_that_returns_does_not_pass_off_the_work_of_another():
    def writing(name):
        return [hw.task(name=name, writes=["a"])(lambda: name), reader({"a": "a"})]

    with hw.Simulation(writing("first"), START) as sim:
        sim.advance("10m")
        settle(sim, writing("second"))
        assert sim.value("b") == {"a": "second"}
        settle(sim, writing("first"))
        assert sim.value("b") == {"a": "first"}


@pytest.mark.parametrize("fails", [False, True])
def test_a_first_run_does_not_pass_off_what_another_job_wrote_after_its_own_write(fails):
    failures = [ValueError("locked")] * fails

    @hw.task(expected_duration="5m")
    def tidy(written):
        if failures:
            raise failures.pop()

    with hw.DAG("load", partitions=DAYS, schedule="manual") as load:
        tidy(hw.task(name="write", writes=["a"])(lambda: "own")())

    a = hw.Asset("a", partitions=DAYS)
    other = hw.task(name="other", writes=["a"], partitions=DAYS, schedule="manual")(lambda: "other")
    with hw.Simulation([a, load, other], START) as sim:
        sim.trigger("load", OLD)
        sim.advance("10m" if fails else "2m")
        sim.trigger("other", OLD)
        sim.advance("1m")
        settle(sim, [a, load])
        if fails:
            sim.retry(sim.runs("load")[0])
            sim.advance("10m")
        assert (sim.value("a", OLD), sim.grid("a")[OLD]) == (
            ("own", "fresh") if fails else ("other", "stale")
        )


def test_a_writer_that_is_absent_for_one_load_costs_its_reader_no_run():
    a, b = constant("a", 1, partitions=DAYS), reader([hw.Asset("a")], partitions=DAYS)
    with hw.Simulation([a, b], START) as sim:
        sim.backfill("a+", "2026-01-01", NEWEST)
        sim.advance("10m")
        settle(sim, [b])
        settle(sim, [a, b])
        assert set(sim.grid("b").values()) == {"fresh"}
        assert len(sim.runs("b")) == 5


def two_days(**options):
    @hw.task(writes=["a"], schedule="manual", **options)
    def load():
        for day in ("2026-01-02", "2026-01-03"):
            yield hw.Output(7, asset="a", partition=day)

    return load


@pytest.mark.parametrize("partitioned", [False, True])
@pytest.mark.parametrize("only", ["missing", None])
def test_a_backfill_takes_as_complete_what_another_writer_made(partitioned, only):
    load = two_days(partitions=DAYS if partitioned else None)
    with hw.Simulation([constant("a", 1, partitions=DAYS), load], START) as sim:
        sim.trigger("load", "2026-01-02" if partitioned else None)
        sim.advance("10m")
        before = len(sim.runs())
        sim.backfill("a", "2026-01-02", "2026-01-03", only=only)
        sim.advance("10m")
        assert sim.runs()[before:] == []
        sim.backfill("a", "2026-01-02", OLD, only=only)
        sim.advance("10m")
        assert [(run.job, run.partition) for run in sim.runs()[before:]] == [("a", OLD)]
        sim.backfill("a", "2026-01-03", "2026-01-03", force=True)
        sim.advance("10m")
        assert [sim.value("a", day) for day in ("2026-01-02", "2026-01-03")] == [7, 1]
        assert len(sim.runs("load")) == 1


def test_a_partition_that_a_task_yields_beside_its_own_is_complete():
    with hw.Simulation([hw.Asset("a", partitions=DAYS), two_days(partitions=DAYS)], START) as sim:
        sim.trigger("load", "2026-01-02")
        sim.advance("10m")
        sim.backfill("a", "2026-01-02", "2026-01-03", only="missing")
        sim.advance("10m")
        assert sim.grid("a")["2026-01-03"] == "fresh"
        assert len(sim.runs()) == 1


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    ("before", "after", "days"),
    [
        ({}, {"calendar": hw.Calendar()}, 20),
        ({"skip": ["2026-02-10"]}, {"skip": ["2026-02-10", "2026-02-11"]}, 26),
        ({"days": "mon-sat"}, {"days": "mon-thu"}, 16),
    ],
)
def test_roll_ups_follow_an_edit_of_the_days(before, after, days, external):
    def definitions(options):
        scheme = hw.Daily("2026-02-01", "2026-03-01", **options)
        made = job("day", partitions=scheme, catchup=True)
        source = hw.Asset("day", partitions=scheme) if external else made
        count = {"reads": {"day": source}}
        month = hw.asset(
            lambda day: len(day), name="month", partitions=hw.Monthly("2026-02"), **count
        )
        return [source, month, hw.asset(lambda day: len(day), name="total", **count)]

    with simulate(*definitions(before)) as sim:
        for key in sim.grid("day") if external else ():
            sim.update("day", key)
        sim.advance("1h")
        sim.reload(definitions(after))
        sim.advance("1h")
        assert (sim.value("month", "2026-02"), sim.value("total")) == (days, days)
