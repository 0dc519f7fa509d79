"""Functions as they are called: parameters, results, resources and the context."""

import asyncio
import functools
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import headwater as hw

DAYS = hw.Daily("2026-03-01", tz="America/New_York")


def simulate(*objects, **options):
    return hw.Simulation(objects, start="2026-03-09T12:00:00Z", **options)


@hw.asset
def orders():
    return [1, 2]


@hw.asset
def revenue(orders, /, *, factor=10):
    return sum(orders) * factor


def test_materialize_builds_in_order_and_takes_inputs():
    assert hw.materialize([revenue, orders]) == {"orders": [1, 2], "revenue": 30}
    assert hw.materialize([revenue], inputs={"orders": [5]}) == {"revenue": 50}
    assert hw.materialize([revenue, orders], inputs={"orders": [5]}) == {"revenue": 50}
    assert revenue([3]) == 30
    with pytest.raises(hw.UsageError, match="pass inputs="):
        hw.materialize([revenue, hw.Asset("orders")])


def test_materialize_builds_the_partitions_that_are_read():
    @hw.asset(partitions=DAYS)
    def hours(context):
        if context.partition.key == "2026-03-07":
            raise hw.Skip
        return (context.partition.end.timestamp() - context.partition.start.timestamp()) / 3600

    @hw.asset(partitions=DAYS, reads={"days": hw.Window(hours, -2, 0)})
    def window(days):
        return days

    built = hw.materialize([hours, window], partition="2026-03-08")
    assert built["window"] == {"2026-03-06": 24, "2026-03-08": 23}
    alone = hw.asset(
        lambda days: days, name="w", partitions=DAYS, reads={"days": hw.Window("x", -1)}
    )
    assert hw.materialize([alone], "2026-03-08", inputs={"x": {"k": 1}}) == {"w": {"k": 1}}
    with pytest.raises(hw.UsageError, match="partition="):
        hw.materialize([hours])


def test_wrappers_and_partials_keep_their_parameters():
    def doubled(function):
        return functools.wraps(function)(lambda *args, **kwargs: 2 * function(*args, **kwargs))

    def total(orders, start):
        return sum(orders, start)

    wrapped = hw.asset(doubled(functools.partial(total, start=1)), name="wrapped")
    assert hw.materialize([orders, wrapped])["wrapped"] == 8


def test_resources_are_built_once_and_closed_in_reverse_even_after_a_failure():
    log = []

    @hw.resource
    def settings():
        log.append("open settings")
        yield "url"
        log.append("close settings")

    @hw.resource
    async def client(settings):
        yield settings, asyncio.get_running_loop()
        log.append("close client")

    @hw.asset
    async def first(client):
        assert client == ("url", asyncio.get_running_loop())

    @hw.asset
    def second(first, client, settings):
        raise RuntimeError("broken")

    with pytest.raises(RuntimeError, match="broken"):
        hw.materialize([settings, client, first, second])
    assert log == ["open settings", "close client", "close settings"]


def test_a_test_may_supply_a_resource_from_inside_a_running_loop():
    @hw.asset
    async def rows(warehouse):
        return warehouse

    async def notebook():
        return hw.materialize([rows], resources={"warehouse": 7})

    assert asyncio.run(notebook()) == {"rows": 7}


def test_values_pass_between_the_steps_of_a_dag():
    with hw.DAG("d") as dag:

        @hw.task
        def extract():
            return {"rows": [1, 2], "source": "shop"}

        @hw.task
        def scale(context, rows, by):
            return [row * by * context.params["sign"] for row in rows]

        @hw.task(writes=["gold"])
        def join(orders, *parts, named):
            return orders, parts, named

        data = extract()
        join(orders, scale(data["rows"], 2), scale(data["rows"], by=3), named={"k": [data]})

    gold = hw.materialize([orders, dag], params={"sign": -1})["gold"]
    assert gold == ([1, 2], ([-2, -4], [-3, -6]), {"k": [{"rows": [1, 2], "source": "shop"}]})


def test_only_the_outputs_that_a_task_yields_are_updated():
    seen = []

    @hw.task(writes=[hw.Asset("days", partitions=DAYS), "other"])
    async def split():
        for day in ("2026-03-02", datetime(2026, 3, 3).date()):
            yield hw.Output(1, asset="days", partition=day, extra={"file": Path("a.csv")})

    @hw.task(schedule=hw.Asset("days") | "other")
    def consume(context):
        seen.extend((event.asset, event.partition, event.extra) for event in context.events)

    with simulate(split, consume) as sim:
        sim.advance("1m")
    assert seen == [("days", f"2026-03-0{day}", {"file": "a.csv"}) for day in (2, 3)]


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (hw.Output(asset="dais"), "Closest match: 'days'"),
        (hw.Output(), "Say which it wrote"),
        (hw.Output(partition="2020-01-01"), "Nearest: '2026-03-01'"),
        (hw.Output(partition="2026-03-01", extra={"rows": object()}), "must fit in JSON"),
        (hw.Output(partition="2026-03-01", extra={"rows": "x" * 2**20}), "the limit is"),
        (hw.Output(partition="2026-03-01", extra=[1]), "must be a dict"),
        ((row for row in [1]), "may yield only hw.Output"),
    ],
)
def test_a_bad_output_is_explained(returned, expected):
    bad = hw.task(lambda: returned, name="bad", writes=hw.Asset("days", partitions=DAYS))
    with pytest.raises(hw.UsageError, match=expected):
        hw.materialize([bad])


def test_the_context_of_a_run():
    contexts = []

    @hw.asset(partitions=hw.Daily("2026-03-07") * hw.Keys(["eu"]), depends_on_past=True)
    def count(context):
        contexts.append(context)
        context.record_read("s3://elsewhere")
        return (context.previous or 0) + 1

    with simulate(count) as sim:
        sim.advance("1m")
        assert sim.value("count", "2026-03-08|eu") == 2
        assert [each.run_id for each in contexts] == [run.id for run in sim.runs()]
    first = contexts[0]
    assert (str(first.partition), first.partition.name, first.attempt) == ("2026-03-07|eu", "eu", 1)
    assert first.now == datetime(2026, 3, 9, 12, tzinfo=UTC) >= first.run_after


def test_a_context_built_by_hand():
    assert hw.Context(partition="2026-03").partition.end == datetime(2026, 4, 1, tzinfo=UTC)
    assert hw.Context(partition="eu").partition.start is None
    hour = hw.Context(partition="2026-11-01T01:00-05:00").partition
    assert (hour.key, hour.end - hour.start) == ("2026-11-01T01:00-05:00", timedelta(hours=1))
    context = hw.Context("2026-03-08", partitions=DAYS, previous=3, events=[hw.Event(asset="a")])
    assert context.partition.start.isoformat() == "2026-03-08T00:00:00-05:00"
    assert (context.previous, context.events[0].extra, context.params) == (3, {}, {})
    with pytest.raises(AttributeError, match="Closest match: 'partition'"):
        _ = context.partition_key


def test_a_stub_takes_only_what_it_asks_for():
    for stub, expected in [
        (lambda: 0, 0),
        (lambda rows: len(rows), 2),
        (lambda context, orders: context.attempt + orders[1], 3),
        (lambda **inputs: list(inputs), ["orders"]),
    ]:
        with simulate(orders, revenue, stubs={"revenue": stub}) as sim:
            sim.advance("1m")
            assert sim.value("revenue") == expected
    with pytest.raises(hw.UsageError, match="Closest match: 'revenue'"):
        simulate(orders, revenue, stubs={"revenu": print})


def test_an_async_handler_gets_the_alert():
    alerts = []

    @hw.on_alert
    async def page(alert):
        alerts.append(alert)

    with simulate(page, hw.asset(lambda: 1 / 0, name="broken")) as sim:
        sim.advance("1m")
    assert [(each.kind, each.asset, each.partition) for each in alerts] == [
        ("failed", "broken", None)
    ]


def test_an_event_with_no_uri_of_its_own_has_its_assets():
    seen = []
    named = hw.Asset("named", uri="s3://lake/{partition}", partitions=hw.Keys(["eu"]))

    @hw.task(reads=[named, "s3://lake/bare", "nowhere"], per_update=True)
    def note(context):
        seen.append(context.events[0].uri)

    with hw.Simulation([named, note], workers=1) as sim:
        sim.update("named", partition="eu")
        sim.update("s3://lake/bare")
        sim.update("nowhere")
        sim.advance("1m")
    assert seen == ["s3://lake/eu", "s3://lake/bare", None]


def test_materialize_gives_each_reader_its_own_copy():
    @hw.asset
    def rows():
        return [1]

    def grow(rows):
        rows.append(2)
        return len(rows)

    readers = [hw.asset(name=name)(grow) for name in ("left", "right")]
    assert hw.materialize([rows, *readers]) == {"rows": [1], "left": 2, "right": 2}
