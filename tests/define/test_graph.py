"""What declarations compile to."""

import functools
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import msgspec

import headwater as hw
from headwater.define.loading import collect
from headwater.model.graph import Graph, Read


def job(*objects):
    return collect(objects).graph.jobs[-1]


def task(name, **options):
    return hw.task(lambda: None, name=name, **options)


def test_options_reach_the_graph_and_survive_storage():
    @hw.asset(
        schedule=" @Daily ",
        tz=ZoneInfo("Europe/Paris"),
        max_lag="2 hours",
        due_by=hw.Cron("0 9 * * *", tz="utc"),
        partitions=hw.Daily(date(2026, 1, 1), days="Fri - mon, wed", skip=["2026-01-02"]),
        depends_on_past=True,
        code_version=2,
        tags={"team": "sales", "gold": None},
        timeout=timedelta(minutes=1),
        requires=["gpu"],
        pool=hw.Pool("db", 2),
    )
    def sales():
        """Sales by
        day.

        More."""

    graph = collect([sales]).graph
    (made,) = graph.jobs
    assert (str(made.cron), str(made.due_by)) == ("0 0 * * * (Europe/Paris)", "0 9 * * *")
    assert (made.max_lag_seconds, made.catchup, made.code_version) == (7200, True, "2")
    assert (made.tags, made.description) == (("team=sales", "gold"), "Sales by day.")
    assert made.partitions.periods.weekdays == (0, 2, 4, 5, 6)
    assert (made.steps[0].timeout_seconds, made.steps[0].requires) == (60, (("gpu", 1),))
    assert graph.pools == {"db": 2}
    assert msgspec.json.decode(msgspec.json.encode(graph), type=Graph) == graph


def test_conditions_take_assets_functions_names_and_ticks():
    a, b = hw.Asset("a"), hw.asset(lambda: 1, name="b")
    writer = task("writer", writes=["c", "d"])
    condition = a & (b | "x" | writer) & hw.AssetAll(a, b, within="1h") | hw.Cron("@daily")
    made = job(b, writer, task("t", schedule=condition, tz="Asia/Tokyo"))
    assert str(made.condition) == (
        "((a & (b | x | (c & d)) & (a & b) within 1h) | 0 0 * * * (Asia/Tokyo))"
    )
    assert str(job(task("t", schedule=[a, hw.AssetAny([b, "c"])])).condition) == "(a & (b | c))"


def test_a_long_chain_of_alternatives_is_not_deep():
    condition = functools.reduce(lambda x, y: x | y, (hw.Asset(f"a{n}") for n in range(500)))
    assert len(job(task("t", schedule=condition)).condition.parts) == 500


def test_per_update_takes_any_asset_that_it_reads():
    made = job(task("t", per_update=True, reads=["a", "b", hw.Latest("c")]))
    assert str(made.condition) == "(a | b)"


def test_a_parameter_shares_the_listed_read_of_its_name():
    @hw.asset(reads=[hw.Latest("rates"), {"rows": "raw.rows"}])
    def priced(rates, rows, factor=2): ...

    assert job(priced).steps[0].reads == (
        Read("rates", "rates", latest=True),
        Read("raw.rows", "rows"),
    )


def test_objects_with_one_name_are_one_asset():
    def landing():
        return hw.Asset("landing", watch=hw.watch.Files("drop"))

    more = hw.Asset("landing", uri="file:///drop", due_by="@daily")
    definitions = collect([task("t", reads=[landing(), landing()]), more])
    (asset,) = definitions.graph.assets
    assert (asset.uri, len(asset.watches), bool(asset.due_by)) == ("file:///drop", 1, True)
    assert len(definitions.watchers) == 1
    assert landing() == more


def test_an_asset_takes_the_partitions_that_its_writers_agree_on():
    def written_by(*schemes):
        tasks = [task(f"t{n}", writes="x", partitions=each) for n, each in enumerate(schemes)]
        return collect(tasks).topology.assets["x"].partitions

    january, march = hw.Daily("2026-01-01"), hw.Daily("2026-03-01")
    assert written_by(march).has("2026-03-01") and not written_by(march).has("2026-01-01")
    assert written_by(march, january).has("2026-01-01")
    assert written_by(hw.Keys(["a"]), hw.Keys(["b"])).names == ("a", "b")
    assert not written_by(january, hw.Hourly("2026-01-01"))
    assert not written_by(january, None)


def test_a_password_in_a_uri_reaches_the_function_and_not_the_graph():
    uri = "postgres://me:hunter2@db/orders"

    @hw.asset(reads={"source": uri})
    def copied(source):
        return source

    assert b"hunter2" not in msgspec.json.encode(collect([copied]).graph)
    assert hw.materialize([copied]) == {"copied": uri}


def test_the_steps_of_a_dag_are_named_and_ordered():
    shared = hw.task(lambda value=0: value, name="shared")
    with hw.DAG("d") as dag:
        last, left, right, first = map(task, ["last", "left", "right", "first"])
        first >> [left, right] >> last
        last << shared(shared(first()))
    (made,) = collect([dag, shared]).graph.jobs
    assert [(step.name, step.after) for step in made.steps] == [
        ("first", ()),
        ("left", ("first",)),
        ("right", ("first",)),
        ("shared", ("first",)),
        ("shared_2", ("shared",)),
        ("last", ("left", "right", "shared_2")),
    ]
    assert collect([last]).graph == collect([dag]).graph
    assert shared(5) == 5
