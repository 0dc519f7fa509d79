"""A setting of Dagster's takes effect, is refused, or is named by `check`."""

import contextlib
import io
import os
import pickle
import subprocess
import sys
from pathlib import Path
from unittest import mock

import dagster as dg

import headwater as hw
from headwater.project.loading import take
from headwater.runtimes.dagster.values import Managed
from tests.runtimes.dagster.inside import judge
from tests.runtimes.dagster.inside.judge import project, simulation

SHOP = """
    import logging
    from pathlib import Path

    class Size(dg.Config):
        limit: int = 1

    @dg.asset
    def orders(config: Size):
        return config.limit

    @dg.asset
    def refunds(config: Size):
        return config.limit

    @dg.asset
    def charge():
        with open("charges", "a") as file:
            file.write("x")
        raise ValueError("declined")

    @dg.asset_check(asset=refunds)
    def few(refunds):
        return dg.AssetCheckResult(passed=refunds < 3)

    @dg.logger
    def audit(_):
        Path("audited").touch()
        return logging.getLogger("audit")

    Select = dg.AssetSelection
    once = {"dagster/max_retries": 2, "dagster/retry_on_asset_or_op_failure": "false"}
    jobs = [
        dg.define_asset_job("big", [orders], config={"ops": {"orders": {"config": {"limit": 9}}}}),
        dg.define_asset_job("bill", [charge], tags=once),
        dg.define_asset_job("examine", Select.checks(few)),
        dg.define_asset_job("plain", [refunds]),
        dg.define_asset_job("wide", Select.checks(few) | Select.assets(orders)),
    ]
    defs = dg.Definitions(
        [orders, refunds, charge], asset_checks=[few], jobs=jobs, loggers={"audit": audit}
    )
"""


def case_config_and_tags_take_effect_or_are_refused():
    def run(job, /, **params):
        sim.trigger(job, params=params or None)
        sim.advance("10m")
        return max(sim.runs(job), key=lambda each: each.id)

    five = {"config": {"limit": 5}}
    with simulation(project(SHOP)) as sim:
        assert "Closest match: 'orders'" in run("orders", ops={"ordres": five}).error
        assert "'db' under 'resources'" in run("orders", resources={"db": five}).error
        assert not run("orders", ops={"orders": five, "refunds": five}).error
        assert sim.value("orders") == 5
        assert not run("orders", job="big").error
        assert sim.value("orders") == 9
        assert not run("orders", loggers={"audit": {}}).error
        assert Path("audited").exists()
        assert not run("refunds").error and not run("examine").error
        run("refunds", limit=5)
        assert run("examine").error == "Checks failed: few of refunds."
        assert "charge has no Config, so it takes no param 'limit'" in run("charge", limit=5).error
        assert "declined" in run("charge").error
        assert Path("charges").read_text() == "x"


def case_what_has_no_effect_is_named():
    path = project(SHOP)
    Path("dagster.yaml").write_text("concurrency:\n  runs:\n    max_concurrent_runs: 1\n")
    Path(".env").write_text("SHOP_REGION=eu\n")
    told = judge.remarks(path, "differs")
    for start in ("big: A job's config", "wide: A job runs the", "dagster.yaml", "`dagster dev`"):
        assert sum(each.startswith(start) for each in told) == 1, (start, told)
    with mock.patch.dict(os.environ, SHOP_REGION="eu"):
        assert len(judge.remarks(path, "differs")) == len(told) - 1


def case_an_asset_sensor_sees_the_partitions_that_another_project_writes():
    settings = '[tool.headwater]\nfile = "{}.py"\nruntime = "dagster"\n'
    days = '@dg.asset(partitions_def=dg.DailyPartitionsDefinition("2026-03-01"))\ndef daily(): ...'
    reader = """
        @dg.asset(deps=["daily"])
        def told(context):
            return context.run.tags["day"]

        @dg.asset_sensor(asset_key=dg.AssetKey("daily"), job=dg.define_asset_job("tell", [told]))
        def on_daily(context, entry):
            return dg.RunRequest(tags={"day": entry.dagster_event.partition})
    """
    for title, text in (("mine", days), ("mint", reader)):
        project(text, f"{title}/{title}.py")
        Path(title, "pyproject.toml").write_text(settings.format(title))
    Path("headwater.toml").write_text('projects = {mine.path = "mine", mint.path = "mint"}')
    with hw.Simulation("headwater.toml", judge.START) as sim:
        sim.trigger("daily", partition="2026-03-04")
        sim.advance("1m")
        sim.trigger("on_daily")
        sim.advance("1m")
        assert sim.value("told") == "2026-03-04", judge.errors(sim)


def case_two_schedules_of_a_partitioned_asset_keep_their_own_config():
    text = """
        class Size(dg.Config):
            limit: int

        @dg.asset(partitions_def=dg.DailyPartitionsDefinition("2026-03-01"))
        def daily(config: Size):
            return config.limit

        def at(hour):
            config = {"ops": {"daily": {"config": {"limit": hour}}}}
            job = dg.define_asset_job(f"at_{hour}", [daily], config=config)
            return dg.build_schedule_from_partitioned_job(job, hour_of_day=hour)

        defs = dg.Definitions([daily], schedules=[at(13), at(15)])
    """
    with simulation(project(text)) as sim:
        for hour in (13, 15):
            sim.advance("2h")
            assert sim.value("daily", "2026-03-09") == hour, judge.errors(sim)


def case_tags_that_are_not_followed_are_named_and_owners_are_shown():
    path = project("""
        @dg.asset(
            owners=["team:data"],
            kinds={"python"},
            op_tags={"dagster-k8s/config": {"a": 1}, "dagster/priority": 2, "mine": "x"},
        )
        def orders(): ...

        @dg.op(tags={"dagster-celery/queue": "big", "dagster/concurrency_key": "db"})
        def step(): ...

        @dg.job(owners=["team:data"], tags={"dagster/retry_strategy": "ALL_STEPS"})
        def chores():
            step()

        nightly = dg.ScheduleDefinition(
            name="nightly", job=chores, cron_schedule="0 0 * * *", tags={"ecs/cpu": "256"}
        )
    """)
    told = [each.partition(" has no effect") for each in judge.remarks(path, "differs")]
    assert {start for start, found, _ in told if found} == {
        "orders: The tag dagster-k8s/config",
        "chores: The tag dagster-celery/queue",
        "chores: The tag dagster/concurrency_key",
        "chores: The tag dagster/retry_strategy",
        "nightly: The tag ecs/cpu",
    }
    jobs = take(path, "dagster", ()).graph.jobs
    assert {job.name for job in jobs if "owner=team:data" in job.tags} == {"orders", "chores"}


def case_a_run_request_is_followed_or_refused():
    path = project("""
        @dg.asset
        def orders(): ...

        @dg.asset_check(asset=orders)
        def few():
            return dg.AssetCheckResult(passed=True)

        def asking(name, **fields):
            return dg.sensor(name=name, asset_selection=[orders])(lambda: dg.RunRequest(**fields))

        none = asking("none", asset_check_keys=[])
        alone = asking("alone", asset_selection=[], asset_check_keys=[few.check_key])
        usual = asking("usual", tags={"ecs/cpu": "256"})
    """)
    told = judge.remarks(path, "differs")
    assert any(each.startswith("alone, none, usual: The tags of a RunRequest") for each in told)
    with simulation(path) as sim, contextlib.redirect_stdout(io.StringIO()) as log:
        for sensor in ("none", "alone", "usual"):
            sim.trigger(sensor)
        sim.advance("1m")
        errors = judge.errors(sim)
        assert errors.keys() == {"none", "alone"}, errors
        assert all("asset_check_keys must be all" in each for each in errors.values()), errors
        assert len(sim.runs("orders")) == 1
        assert "does not follow the tag ecs/cpu." in log.getvalue()


def case_a_managers_value_says_why_a_project_without_dagster_cannot_load_it():
    stored = pickle.dumps(Managed(dg.AssetKey(["raw", "orders"]), None, list))
    reader = "import pickle, sys; sys.modules['dagster'] = None; pickle.load(sys.stdin.buffer)"
    done = subprocess.run([sys.executable, "-c", reader], input=stored, capture_output=True)
    last = done.stderr.decode().splitlines()[-1]
    assert "HeadwaterError: An I/O manager" in last and 'reads=["raw.orders"]' in last, last


def case_an_ops_pool_an_external_tag_and_inputs_are_not_passed_over():
    path = project("""
        feed = dg.AssetSpec("feed", tags={"team": "data"})

        @dg.asset(deps=[feed])
        def orders(): ...

        @dg.op(pool="warehouse")
        def sweep(): ...

        @dg.job
        def chores():
            sweep()
    """)
    told = judge.remarks(path, "differs")
    assert any(each.startswith("chores: The pool 'warehouse'") for each in told), told
    assert any(each.startswith("feed: An external asset's tags") for each in told), told
    with simulation(path) as sim:
        sim.trigger("orders", params={"inputs": {"limit": 1}})
        sim.advance("1m")
        assert "Only a job of ops takes `inputs`" in judge.errors(sim)["orders"]
