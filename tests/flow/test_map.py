"""`map`, case by case."""

import pytest

import headwater as hw
from headwater.ledger import long_runs
from tests.support.simulated import simulate


def fan_out(source, work=lambda name: name * 2, **options):
    with hw.DAG("load") as dag:
        names = hw.task(name="names")(lambda: source)
        fetch = hw.task(name="fetch", **options)(work)
        hw.task(name="total", writes=["out"])(lambda parts: parts)(fetch.map(names()))
    return dag


@pytest.mark.parametrize("source", [[], [3], list(range(450)), ["x" * 20_000, "", "y" * 50_000]])
def test_results_come_in_order(source):
    expected = [each * 2 for each in source]
    assert hw.materialize([fan_out(source)])["out"] == expected
    with simulate(fan_out(source)) as sim:
        sim.advance("1h")
        assert sim.value("out") == expected
        assert sim.runs()[0].attempts == 1


def test_lists_are_zipped_keywords_are_shared_and_maps_chain():
    @hw.asset
    def sizes():
        return [1, 2, 3]

    @hw.task
    def scale(context, size, letter, times, extra=None):
        return letter * size * times + str(context.item) + str(extra or "")

    with hw.DAG("load") as dag:
        first = scale.map(sizes, ["a", "b", "c"], times=2)
        count = hw.task(name="count", writes=["out"])(lambda text, every: (text, len(every)))
        count.map(first, every=first)
    expected = [("aa0", 3), ("bbbb1", 3), ("cccccc2", 3)]
    assert hw.materialize([sizes, dag])["out"] == expected
    with simulate(sizes, dag) as sim:
        sim.advance("1h")
        assert sim.value("out") == expected
    assert hw.task(name="plain")(lambda n: -n).map([1, 2]) == [-1, -2]


@pytest.mark.parametrize("options", [{"concurrency": 3}, {"pool": hw.Pool("api", slots=3)}])
def test_a_limit_holds_through_a_restart_and_items_start_in_order(options):
    starts = []

    def work(context, name):
        starts.append((name, context.now))

    with simulate(fan_out(range(12), work, expected_duration="1m", **options)) as sim:
        sim.advance("90s")
        assert "has finished 3 of its 12 items" in sim.status("out").why
        sim.outage("1s")
        sim.advance("1h")
    assert [name for name, _ in starts] == [*range(6), *range(3, 12)]
    assert len({at for _, at in starts}) == 5


def test_writes_are_recorded_once_and_only_when_every_item_has_succeeded():
    broken, calls = {"us"}, []
    regions = hw.Asset("sales", partitions=hw.Keys(["eu", "us"]))

    with hw.DAG("load") as dag:

        @hw.task(writes=[regions])
        def fetch(region):
            calls.append(region)
            assert region not in broken
            return hw.Output(region.upper(), partition=region)

        fetch.map(["eu", "us"])
    with simulate(regions, dag) as sim:
        sim.advance("1h")
        with pytest.raises(hw.UsageError, match="no value yet"):
            sim.value("sales", "eu")
        broken.clear()
        sim.retry(1)
        sim.advance("1h")
        assert [sim.value("sales", key) for key in ("eu", "us")] == ["EU", "US"]
    assert calls == ["eu", "us", "us"]


def test_a_check_judges_the_whole_list():
    with hw.DAG("load") as dag:
        hw.task(name="fetch", writes=["out"])(lambda n: n).map([1, 2])
    with simulate(dag, hw.check("out", name="long")(lambda out: len(out) > 2)) as sim:
        sim.advance("1h")
        assert sim.refused("out") == [1, 2]
        sim.accept("out")
        sim.advance("1h")
        assert (sim.value("out"), sim.status("out").state) == ([1, 2], "fresh")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (range(10**12), "more than 100,000 items"),
        (None, "mapped over None"),
        (3, "mapped over an int"),
        ("abc", "mapped over a str"),
        ({"a": 1}, "mapped over a dict"),
    ],
)
def test_what_cannot_be_mapped_over_fails_the_step_at_once(source, complaint):
    with simulate(fan_out(source, retries=5)) as sim:
        sim.advance("1h")
        (run,) = sim.runs()
        assert complaint in run.error and run.attempts == 1
        assert sim.steps(run) == {"names": "succeeded", "fetch": "failed", "total": "not_run"}


def test_a_cancel_keeps_the_finished_items_for_a_retry():
    calls = []
    dag = fan_out(range(4), lambda n: calls.append(n) or n, expected_duration="1m")
    with simulate(dag, workers=1) as sim:
        sim.advance("150s")
        sim.cancel(1)
        sim.advance("1m")
        assert list(sim.steps(1).values())[1:] == [
            "cancelled", "succeeded", "succeeded", "cancelled", "not_run", "not_run",
        ]  # fmt: skip
        sim.retry(1)
        sim.advance("1h")
        assert (sim.value("out"), calls) == ([0, 1, 2, 3], [0, 1, 2, 2, 3])


def test_a_reload_that_unmaps_a_step_runs_it_whole():
    with hw.DAG("load") as plain:
        fetch = hw.task(name="fetch")(lambda names: "whole")
        total = hw.task(name="total", writes=["out"])(lambda parts: parts)
        total(fetch(hw.task(name="names")(lambda: [0])()))
    with simulate(fan_out(range(40), expected_duration="1m"), workers=20) as sim:
        sim.advance("90s")
        sim.reload([plain])
        sim.advance("1s")
        sim.outage("1s")
        sim.advance("1h")
        assert (sim.value("out"), sim.runs()[0].state) == ("whole", "succeeded")


def test_a_stub_stands_in_for_each_item_and_a_pretence_for_them_all():
    for stub, expected in ((lambda other: -other, [-1, -2]), (lambda: 7, [7, 7])):
        with simulate(fan_out([1, 2]), stubs={"load.fetch": stub}) as sim:
            sim.advance("1h")
            assert sim.value("out") == expected
    with simulate(fan_out([1, 2]), execute=False) as sim:
        sim.advance("1h")
        assert sim.status("out").state == "fresh"


def test_a_long_map_lets_other_jobs_in():
    other = hw.task(name="other", schedule="manual")(lambda: None)
    with simulate(fan_out(range(300), expected_duration="1m"), other, workers=1) as sim:
        sim.advance("30m")
        sim.trigger(other)
        sim.advance("61s")
        assert sim.runs(other)[0].state == "succeeded"


def test_rows_written_grow_with_the_items_even_while_all_of_them_wait(monkeypatch):
    def work(context, name):
        if not context.state:
            raise hw.Wait("1h", state=True)

    take, rows = long_runs._Stored.take_changes, []

    def counted(self, *given):
        rows.append(len(self.unfinished) + len(found := take(self, *given)))
        return found

    monkeypatch.setattr(long_runs._Stored, "take_changes", counted)
    with simulate(fan_out(range(300), work), workers=1) as sim:
        sim.advance("30m")
        sim.outage("1m")
        sim.advance("2h")
        assert sim.runs()[0].state == "succeeded"
    assert 300 * 3 < sum(rows) < 300 * 10


def test_mistakes_are_named():
    def refused(complaint, use, **options):
        with pytest.raises(hw.DefinitionError, match=complaint):
            with hw.DAG("d", partitions=hw.Daily("2026-01-01")) as dag:
                use(hw.task(name="t", **options)(lambda x, *more, before=None: None))
            hw.materialize([dag], "2026-01-01")

    refused("needs the list", lambda task: task.map(x=[1]))
    refused("more lists than", lambda task: task.map([1], [2]))
    refused("is not mapped", lambda task: task(1), concurrency=2)
    refused("has no hw.Previous", lambda task: task.map([1], before=hw.Previous()))
    with hw.DAG("d") as dag:
        hw.task(name="t")(lambda x, y: None).map([1], [1, 2])
    with pytest.raises(hw.HeadwaterError, match="lists of 1 and 2 items"):
        hw.materialize([dag])


def test_items_cannot_branch_since_each_would_skip_the_choice_of_the_others():
    with hw.DAG("load") as dag:
        ways = [hw.task(name=name)(lambda: None) for name in ("full", "part")]
        hw.task(name="choose")(lambda name: hw.Branch(name)).map(["full", "part"]) >> ways
    with simulate(dag) as sim:
        sim.advance("1m")
        assert "items cannot choose" in sim.runs()[0].error
    with pytest.raises(hw.UsageError, match="items cannot choose"):
        hw.materialize([dag])
