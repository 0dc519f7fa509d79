import importlib.util
import sys
from datetime import datetime

import pytest

import headwater as hw
from headwater.compat import dagster as dg
from headwater.define.loading import collect

HEADER = "import dagster as dg\n"
SHOP = """
    import os
    from dagster import (
        AssetExecutionContext, AssetIn, AssetKey, ConfigurableResource, Definitions, EnvVar,
        MaterializeResult, MetadataValue, Output, SourceAsset, asset,
    )
    import dagster as dg

    class Shop(ConfigurableResource):
        home: str
        factor: int = 10

    prices = SourceAsset(AssetKey(["erp", "prices"]), description="Kept by finance")
    eager = dg.AutomationCondition.eager()

    @asset(key_prefix="raw", group_name="ingest", compute_kind="python", automation_condition=eager)
    def orders(context: AssetExecutionContext, shop: Shop) -> Output[list]:
        context.log.info("reading from %s", shop.home)
        assert shop.home == os.environ["PATH"]
        context.add_output_metadata({"note": MetadataValue.md("# hi"), "odd": Shop})
        return Output([1 * shop.factor, 2], metadata={"rows": 2}, data_version=dg.DataVersion("v"))

    @asset(ins={"rows": AssetIn(["raw", "orders"])},
           deps=[prices, "legacy/table"], automation_condition=eager)
    async def total(rows, orders):
        from dagster import get_dagster_logger
        get_dagster_logger().info("adding up")
        assert rows == orders
        return sum(rows)

    @asset(deps=[total], automation_condition=eager)
    def report():
        yield MaterializeResult(metadata={"pages": MetadataValue.int(1)})

    @asset
    def unlisted(): ...

    defs = Definitions(assets=[prices, orders, total, report],
                       resources={"shop": Shop(home=EnvVar("PATH"))})
"""


def test_a_usual_project(simulate):
    sim = simulate(SHOP)
    assert "dagster" not in sys.modules and importlib.util.find_spec("dagster") is None
    sim.advance("1m")
    assert [(run.job, run.state) for run in sim.runs()] == [
        (name, "succeeded") for name in ("raw.orders", "total", "report")
    ]
    assert sim.value("total") == 12
    sim.trigger("raw.orders")  # gives the same data version
    sim.advance("1m")
    assert len(sim.runs("total")) == 1
    sim.update("erp.prices")
    sim.advance("1m")
    assert len(sim.runs("total")) == 2
    assert "dagster" not in sys.modules


def test_an_unchanged_file_runs_from_the_command_line(project, folder):
    path = folder.write("shop.py", SHOP, header="")
    project.run("run", "-f", path)
    states = {row["name"]: row["state"] for row in project.json("status", "-f", path)}
    assert [states[name] for name in ("raw.orders", "total", "report")] == ["fresh"] * 3
    shown = project.run("assets", "show", "raw.orders", "--json", "-f", path).stdout
    assert "# hi" in shown and '"rows"' in shown


def test_partitions_keep_dagsters_keys_inside_functions(simulate):
    sim = simulate(
        """
        hours = dg.HourlyPartitionsDefinition("2026-03-04-22:00")
        days = dg.DailyPartitionsDefinition(start_date="20260304", fmt="%Y%m%d")
        both = dg.MultiPartitionsDefinition(
            {"when": days, "region": dg.StaticPartitionsDefinition(["eu"])})
        yesterday = dg.TimeWindowPartitionMapping(start_offset=-1, end_offset=-1)

        @dg.asset(partitions_def=hours)
        def hourly(context): return context.partition_time_window.start.hour

        @dg.asset(partitions_def=days)
        def daily(context, hourly): return context.partition_key, hourly

        @dg.asset(partitions_def=both)
        def regional(context, daily): return context.partition_key.keys_by_dimension, daily[0]

        @dg.asset(partitions_def=days, ins={"count": dg.AssetIn(partition_mapping=yesterday)})
        def count(count): return (count or 0) + 1

        job = dg.define_asset_job("job", ["daily+", "count"])
        nightly = dg.build_schedule_from_partitioned_job(job, hour_of_day=2)
        """,
        HEADER,
    )
    sim.backfill("hourly", "2026-03-04", "2026-03-04")
    sim.until("2026-03-06T01:59Z")
    assert not sim.runs("daily")
    sim.until("2026-03-06T02:01Z")
    assert sim.value("daily", "2026-03-04") == (
        "20260304",
        {"2026-03-04-22:00": 22, "2026-03-04-23:00": 23},
    )
    assert sim.value("regional", "2026-03-04|eu") == (
        {"when": "20260304", "region": "eu"},
        "20260304",
    )
    assert sim.value("count", "2026-03-05") == 2


def test_a_definitions_first_period_is_the_first_whole_one():
    def first(definition):
        (job,) = collect([dg.asset(lambda: 1, name="a", partitions_def=definition)]).graph.jobs
        return job.partitions.periods.key(job.partitions.periods.first)

    assert first(dg.WeeklyPartitionsDefinition("2026-03-04")) == "2026-03-08"
    assert first(dg.WeeklyPartitionsDefinition("2026-03-02", day_offset=1)) == "2026-03-02"
    assert first(dg.MonthlyPartitionsDefinition("2026-03-04", timezone="Asia/Tokyo")) == "2026-04"


def test_on_cron_and_a_policy_with_a_deadline(simulate):
    sim = simulate(
        """
        @dg.asset(automation_condition=dg.AutomationCondition.on_cron("0 8 * * *", "Asia/Tokyo"))
        def ticked(): ...

        @dg.asset(freshness_policy=dg.FreshnessPolicy(60, cron_schedule="0 9 * * *"),
                  auto_materialize_policy=dg.AutoMaterializePolicy.lazy())
        def morning(): ...
        """,
        HEADER,
    )
    sim.advance("2d")
    assert [run.started.hour for run in sim.runs("ticked")] == [23, 23]
    assert [run.ended.hour for run in sim.runs("morning")[1:]] == [8, 8]


def test_assets_loaded_from_modules_take_a_prefix_and_a_group(folder):
    folder.write(
        "parts.py",
        """
        a = dg.asset(lambda: 1, name="a")
        b = dg.asset(lambda a: 1, name="b")
        c = dg.asset(lambda: 1, name="c", deps=[b])
        """,
        HEADER,
    )
    folder.write(
        "defs.py",
        """
        import parts
        loaded = dg.load_assets_from_modules([parts], group_name="core", key_prefix="shop")
        """,
        HEADER,
    )
    jobs = folder.load().topology.jobs
    assert {name: [each.name for each in job.parents()] for name, job in jobs.items()} == {
        "shop.a": [],
        "shop.b": ["shop.a"],
        "shop.c": ["shop.b"],
    }
    assert jobs["shop.a"].job.tags == ("group=core",)


S = dg.AssetSelection


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (None, "abcd"),
        (S.keys("b").upstream(), "ab"),
        (S.assets("a").downstream(1, include_self=False), "bd"),
        (S.groups("late") | S.keys(dg.AssetKey("a")), "acd"),
        (S.all() - S.groups("late"), "ab"),
        (S.keys("b").downstream() & S.groups("late"), "c"),
        (S.all().sinks(), "cd"),
        (S.keys("a", "c").roots(), "a"),
        ("*c", "abc"),
        (["+c", "group:late"], "bcd"),
    ],
)
def test_selections(selection, expected):
    assets = [
        dg.asset(lambda: 1, name=name, deps=list(deps), group_name=group)
        for name, deps, group in [
            ("a", "", None),
            ("b", "a", None),
            ("c", "b", "late"),
            ("d", "a", "late"),
        ]
    ]
    job = dg.define_asset_job("job", selection)
    schedule = dg.ScheduleDefinition(job=job, cron_schedule="@daily")
    assert collect([assets, schedule]).graph.schedules[0].jobs == tuple(expected)


def test_time_partitions_list_their_keys_and_give_a_range():
    days = dg.DailyPartitionsDefinition("2026/01/30", "2026/02/02", fmt="%Y/%m/%d")
    assert days.get_partition_keys() == ["2026/01/30", "2026/01/31", "2026/02/01"]
    assert days.get_last_partition_key(datetime(2026, 2, 1, 9)) == "2026/01/31"
    assert days.get_last_partition_key(datetime(2026, 1, 30, 9)) is None

    @dg.asset(partitions_def=days)
    def day(context):
        return dg.MetadataValue.json(data=context.partition_key_range.end)

    assert dg.materialize([day], partition_key="2026/01/31").asset_value("day") == "2026/01/31"


@pytest.mark.parametrize(("allow_retries", "attempts"), [(None, 3), (False, 1)])
def test_a_failure_may_forbid_retries(allow_retries, attempts):
    policy = dg.RetryPolicy(2, jitter=dg.Jitter.FULL)

    @dg.asset(retry_policy=policy, automation_condition=dg.AutomationCondition.eager())
    def broken():
        raise dg.Failure("no rows", allow_retries=allow_retries)

    with hw.Simulation([broken]) as sim:
        sim.advance("1m")
        assert [(run.state, run.attempts) for run in sim.runs()] == [("failed", attempts)]


def test_materialize_and_plain_calls_work_in_a_test():
    days = dg.DailyPartitionsDefinition("2026-01-01")
    day = dg.asset(lambda context: context.partition_key, name="day", partitions_def=days)
    year = dg.asset(lambda day: day[:4], name="year", partitions_def=days)
    assert dg.materialize([day, year], partition_key="2026-02-03").output_for_node("year") == "2026"
    assert year("1999-01-01") == "1999"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("from dagster import op", "hw.DAG"),
        ("from dagster import sensor", "hw.watch"),
        ("from dagster._core.storage import IOManager", "HEADWATER_STORE"),
        ("from headwater.compat.dagster import multi_asset", "@hw.task(writes="),
        ("dg.Definition", "Closest match: 'Definitions'"),
        ('dg.asset(lambda: 1, name="a", io_manager_key="s3")', "stores returned values"),
        ('dg.asset(lambda: 1, name="a", colour="red")', "'colour' is not supported"),
        ('dg.asset(lambda b: 1, name="a")', "no asset or resource has that name"),
        ("dg.AssetSelection.all().checks_for()", "AssetSelection.checks_for is not supported"),
        ("dg.AutomationCondition.missing()", "max_lag="),
        ("dg.AutomationCondition.eager() & dg.AutomationCondition.eager()", "schedule=a & (b | c)"),
        ('dg.DailyPartitionsDefinition("2026-01-01", hour_offset=6)', "delay="),
        ('dg.DailyPartitionsDefinition("01/02/2026")', "is not a date"),
        ('dg.FreshnessPolicy(5, cron_schedule="9am")', "not a cron"),
        ('dg.define_asset_job("j", "nothing")', "which is not an asset"),
        ('dg.Definitions(resources={"io_manager": 1})', "HEADWATER_STORE"),
    ],
)
def test_what_is_unsupported_gives_the_native_way(folder, line, expected):
    assert expected in folder.refusal(f"{line}  # here", HEADER)
    assert "dagster" not in sys.modules


def test_an_installed_dagster_is_hidden_only_meanwhile(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "dagster", real := type(sys)("dagster"))
    folder.write("defs.py", 'dg.asset(lambda: 1, name="a")', HEADER)
    assert folder.jobs() == ["a"]
    assert sys.modules["dagster"] is real
