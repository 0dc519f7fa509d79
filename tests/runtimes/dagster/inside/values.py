"""Values and check results, compared with those of Dagster's `materialize`."""

import os
import tempfile
from unittest import TestCase

import headwater as hw
from tests.runtimes.dagster.inside import judge
from tests.runtimes.dagster.inside.judge import name, project, simulation


def compare_drawn(seed):
    path = judge.PROJECTS / "drawn.py"
    os.environ.update(SEED=str(seed), FILES=tempfile.mkdtemp(dir="."))
    defs = judge.theirs(path)
    result, graph = judge.materialize(defs), defs.resolve_asset_graph()
    made = {each.asset_key for each in result.get_asset_materialization_events()}
    values = {key: result.asset_value(key) for key in made}
    verdicts = result.get_asset_check_evaluations()
    blocked = {
        v.asset_key for v in verdicts if v.blocking and not v.passed and v.severity.value == "ERROR"
    }
    os.environ["FILES"] = tempfile.mkdtemp(dir=".")
    with simulation(path) as sim:
        sim.build(*map(name, graph.materializable_asset_keys))
        sim.advance("1h")
        for key in graph.materializable_asset_keys:
            state = sim.status(name(key)).state
            if key in blocked:
                assert (state, sim.refused(name(key))) == ("failed", values[key]), (seed, key)
            elif key in made:
                assert (state, sim.value(name(key))) == ("fresh", values[key]), (
                    seed,
                    key,
                    judge.errors(sim),
                )
            else:
                assert state in ("failed", "missing"), (seed, key)
        ours = {(each.asset, each.check): (each.passed, each.extra or {}) for each in sim.quality()}
    expected = {
        (name(v.asset_key), v.check_name): (v.passed, {k: m.value for k, m in v.metadata.items()})
        for v in verdicts
    }
    assert ours == expected, (seed, ours, expected)
    return len(made), len(blocked), len(graph.materializable_asset_keys) - len(made)


def case_drawn_projects_have_the_same_values_and_check_results():
    counts = [compare_drawn(seed) for seed in range(int(os.environ.get("DAGSTER_SEEDS", 4)))]
    assert all(map(sum, zip(*counts, strict=True))), "some must be built, refused and left unbuilt"


def case_config_comes_from_params_in_either_form_and_is_checked():
    path = project("""
        class Size(dg.Config):
            rows: int
            unit: str = "kg"

        class Depot(dg.ConfigurableResource):
            city: str = "Oslo"

        @dg.asset
        def load(config: Size, depot: Depot):
            return [config.rows, config.unit, depot.city]

        defs = dg.Definitions([load], resources={"depot": Depot()})
    """)
    config = {
        "ops": {"load": {"config": {"rows": 2}}},
        "resources": {"depot": {"config": {"city": "Bern"}}},
    }
    expected = judge.materialize(judge.theirs(path), run_config=config).asset_value("load")
    with simulation(path) as sim:
        for params, value in ((config, expected), ({"rows": 3}, [3, "kg", "Oslo"])):
            sim.trigger("load", params=params)
            sim.advance("1m")
            assert sim.value("load") == value, judge.errors(sim)
        sim.trigger("load", params={"rows": "many"})
        sim.advance("1m")
        assert "root:ops:load:config:rows" in sim.runs("load")[-1].error


def case_resources_retries_hooks_and_errors_behave_as_in_dagster():
    path = project("""
        from contextlib import contextmanager

        def note(text):
            with open("notes", "a") as file:
                print(text, file=file)

        class Line(dg.ConfigurableResource):
            @contextmanager
            def yield_for_execution(self, context):
                note("open")
                yield self
                note("close")

        @dg.failure_hook
        def on_failure(context):
            note(f"hook {context.op_exception}")

        @dg.asset(retry_policy=dg.RetryPolicy(max_retries=2))
        def flaky(context, line: Line):
            note(f"try {context.retry_number}")
            assert context.retry_number == 2
            return 5

        @dg.asset(hooks={on_failure})
        def broken(flaky):
            raise KeyError(flaky)

        @dg.asset(output_required=False)
        def silent():
            yield from ()

        @dg.asset
        def typed() -> int:
            return "five"

        @dg.resource
        def down():
            raise OSError("no route")

        @dg.asset(required_resource_keys={"down"})
        def cut_off(): ...

        @dg.asset
        def curious(context):
            return context.instance.get_runs()

        defs = dg.Definitions(
            [flaky, broken, silent, typed, cut_off, curious],
            resources={"line": Line(), "down": down}
        )
    """)
    with simulation(path) as sim:
        sim.build("broken", "silent", "typed", "cut_off", "curious")
        sim.advance("1m")
        found = judge.errors(sim)
        assert found["broken"] == "KeyError: 5", found
        assert 'expected type "Int"' in found["typed"], found
        assert "no route" in found["cut_off"], found
        assert "cannot answer get_runs()" in found["curious"], found
        assert (sim.value("flaky"), sim.status("silent").state) == (5, "empty")
    with open("notes") as notes:
        assert notes.read().split("\n")[:-1] == [
            "open",
            "try 0",
            "try 1",
            "try 2",
            "close",
            "hook 5",
        ]


def case_a_multi_asset_is_one_call_and_is_subset_only_where_it_allows():
    path = project("""
        def note(context):
            with open("calls", "a") as file:
                print(*sorted(key.path[0] for key in context.selected_asset_keys), file=file)

        specs = [dg.AssetSpec("a"), dg.AssetSpec("b", deps=["a"]), dg.AssetSpec("c", deps=["b"])]

        @dg.multi_asset(specs=specs, can_subset=True)
        def parts(context):
            note(context)
            for key in sorted(context.selected_asset_keys):
                if key.path == ["c"]:
                    raise ValueError("c is broken")
                yield dg.MaterializeResult(asset_key=key, metadata={"rows": 1})

        @dg.multi_asset(outs={"x": dg.AssetOut(), "y": dg.AssetOut()})
        def whole(context):
            note(context)
            return context.run.run_id, context.run.run_id

        defs = dg.Definitions([parts, whole])
    """)
    with simulation(path) as sim:
        sim.build("c")
        sim.advance("1m")
        assert [sim.status(each).state for each in "abc"] == ["fresh", "fresh", "failed"]
        assert sim.runs("c")[0].error == "ValueError: c is broken"
        for job in "bxy":
            sim.trigger(job)
            sim.advance("1m")
        assert sim.value("x") == sim.value("y") and len(sim.runs("x")) == 2
    with open("calls") as calls:
        assert (made := calls.read().splitlines()) == ["a b c", "b", "x y", "x y"], made


def case_native_jobs_read_dagsters_assets_wherever_they_are_kept():
    path = project("""
        import pandas as pd
        from dagster_duckdb import DuckDBResource
        from dagster_duckdb_pandas import DuckDBPandasIOManager

        import headwater as hw

        days = dg.DailyPartitionsDefinition("2026-03-01")

        @dg.asset(key_prefix="shop", partitions_def=days, metadata={"partition_expr": "day"})
        def sales(context) -> pd.DataFrame:
            day = pd.Timestamp(context.partition_key)
            return pd.DataFrame({"day": [day, day], "amount": [day.day, 1]})

        @dg.asset(io_manager_key="memory")
        def total(sales: pd.DataFrame):
            return int(sales.amount.sum())

        @dg.asset(deps=[sales], io_manager_key="memory")
        def counted(duckdb: DuckDBResource):
            with duckdb.get_connection() as connection:
                return connection.execute("select count(*) from shop.sales").fetchone()[0]

        @dg.asset_check(asset=sales, blocking=True)
        def positive(sales: pd.DataFrame):
            return dg.AssetCheckResult(passed=bool((sales.amount > 0).all()))

        @hw.asset(reads={"sales": "shop.sales"})
        def report(sales, total, counted):
            return [[int(each.amount.sum()) for each in sales.values()], total, counted]

        file, settings = dg.EnvVar("DATABASE"), {"autoinstall_known_extensions": False}
        resources = {
            "io_manager": DuckDBPandasIOManager(database=file, connection_config=settings),
            "duckdb": DuckDBResource(database=file, connection_config=settings),
            "memory": dg.InMemoryIOManager(),
        }
        defs = dg.Definitions([sales, total, counted], asset_checks=[positive], resources=resources)
    """)
    os.environ["DATABASE"] = "theirs.duckdb"
    defs = judge.theirs(path)
    for day in ("2026-03-01", "2026-03-02"):
        assert judge.materialize(defs, selection="shop/sales", partition_key=day).success
    result = judge.materialize(defs, selection=["total", "counted"])
    os.environ["DATABASE"] = "ours.duckdb"
    with simulation(path, "2026-03-03T01:00:00Z") as sim:
        sim.backfill("shop.sales", "2026-03-01", "2026-03-02")
        sim.advance("1m")
        sim.build("total", "counted")
        sim.outage("1m")
        sim.advance("1m")
        assert not judge.errors(sim), judge.errors(sim)
        assert sim.value("report") == [[2, 3], *map(result.asset_value, ("total", "counted"))]
        assert [each.passed for each in sim.quality()] == [True, True]


def case_materialize_builds_a_project_in_one_go():
    path = project("""
        @dg.asset(io_manager_key="files")
        def one():
            return 1

        @dg.multi_asset(outs={"two": dg.AssetOut(), "three": dg.AssetOut()})
        def more(one):
            return one + 1, one + 2

        files = dg.FilesystemIOManager(base_dir="kept")
        defs = dg.Definitions([one, more], resources={"files": files})
    """)
    assert hw.materialize(path, runtime="dagster") == {"one": 1, "two": 2, "three": 3}
    assert os.listdir("kept") == ["one"]
    os.remove("kept/one")
    with simulation(path) as sim:
        sim.trigger("one", publish=False)
        sim.advance("1m")
        assert "would publish it" in judge.errors(sim)["one"]
    with TestCase().assertRaisesRegex(hw.UsageError, "cannot be replaced"):
        hw.materialize(path, runtime="dagster", resources={"files": None})
    assert not os.listdir("kept")


def case_an_asset_finds_its_last_materialization_and_a_job_of_ops_runs_whole():
    path = project("""
        @dg.asset
        def counter(context):
            last = context.instance.get_latest_materialization_event(context.asset_key)
            before = last.asset_materialization.metadata["n"].value if last else 0
            return dg.MaterializeResult(metadata={"n": before + 1, "plot": "x" * 2_000_000})

        class Count(dg.Config):
            up_to: int = 2

        @dg.op(out=dg.DynamicOut())
        def numbers(config: Count):
            for n in range(config.up_to):
                yield dg.DynamicOutput(n, str(n))

        @dg.op
        def square(n):
            return n * n

        @dg.op
        def publish(context, squares):
            context.log_event(dg.AssetMaterialization("table", metadata={"sum": sum(squares)}))

        @dg.job(config={"ops": {"numbers": {"config": {"up_to": 3}}}})
        def crunch():
            publish(numbers().map(square).collect())

        @dg.asset(deps=["table"], automation_condition=dg.AutomationCondition.eager())
        def seen(context):
            found = context.instance.fetch_materializations(dg.AssetKey("table"), 5).records
            count = context.instance.get_latest_materialization_event(counter.key)
            sums = [each.asset_materialization.metadata["sum"].value for each in found]
            return [sums, count and count.asset_materialization.metadata["n"].value]

        defs = dg.Definitions([counter, seen], jobs=[crunch])
    """)
    with simulation(path) as sim:
        more = {"ops": {"numbers": {"config": {"up_to": 4}}}}
        for job, params in (
            ("counter", None),
            ("counter", None),
            ("crunch", None),
            ("crunch", more),
        ):
            sim.trigger(job, params=params)
            sim.advance("1m")
        assert sim.value("seen") == [[14, 5], 2], judge.errors(sim)


def case_an_op_takes_an_assets_value_and_loading_a_source_is_no_change():
    path = project("""
        class Noting(dg.IOManager):
            def handle_output(self, context, obj): ...

            def load_input(self, context):
                context.add_input_metadata({"rows": 1})
                return 20

        source = dg.AssetSpec("source").with_io_manager_key("noting")

        @dg.asset(automation_condition=dg.AutomationCondition.eager())
        def more(source):
            return source + 1

        @dg.op
        def mail(number):
            with open("mailed", "w") as file:
                print(number, file=file)

        @dg.job
        def mailing():
            mail(more.to_source_asset())

        defs = dg.Definitions([source, more], jobs=[mailing], resources={"noting": Noting()})
    """)
    with simulation(path) as sim:
        sim.advance("1m")
        sim.trigger("mailing")
        sim.advance("1m")
        assert [run.job for run in sim.runs()] == ["more", "mailing"] and not judge.errors(sim)
    with open("mailed") as file:
        assert file.read() == "21\n"


def case_a_multi_asset_that_cannot_be_parted_is_one_call_across_its_checks_and_a_range():
    path = project("""
        days = dg.DailyPartitionsDefinition("2026-03-01")
        specs = [dg.AssetSpec("a"), dg.AssetSpec("b", deps=["a"])]
        policy = dg.BackfillPolicy.single_run()

        @dg.multi_asset(specs=specs, partitions_def=days, backfill_policy=policy)
        def both(context):
            with open("calls", "a") as file:
                print(*context.partition_key_range, file=file)

        @dg.asset_check(asset="a", blocking=True, partitions_def=days)
        def sound(context):
            return dg.AssetCheckResult(passed=context.partition_key != "2026-03-02")

        defs = dg.Definitions([both], asset_checks=[sound])
    """)
    first, last = "2026-03-01", "2026-03-03"
    with simulation(path) as sim:
        sim.backfill("b", first, last)
        sim.advance("10m")
        states = [list(sim.grid(job, first, last).values()) for job in "ab"]
        assert states == [["fresh", "failed", "fresh"], ["fresh", "missing", "fresh"]], states
    with open("calls") as calls:
        assert (made := calls.read()) == f"{first} {last}\n", made
