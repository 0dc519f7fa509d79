"""What dbt is asked to build, and what its results mean. The warehouse is the witness."""

import shutil

import psycopg

import headwater as hw
from tests.dbt.shop import EPHEMERAL, TABLE, columns, source, states

START = "2026-03-05T12:00:00Z"


def noting(name):
    """Config by which the warehouse itself counts a model's builds."""
    return f"""{{{{ config(post_hook="insert into raw.builds values ('{name}')") }}}}"""


def builds(shop):
    rows, _ = shop.sql("select * from raw.builds order by 1", "delete from raw.builds")
    return " ".join(name for (name,) in rows)


def model(name, sql):
    return {f"models/{name}.sql": noting(name) + sql}


def test_new_data_edits_and_failing_tests_each_rebuild_what_they_must(shop):
    small = {"accepted_values": {"arguments": {"values": [1]}, "config": {"error_if": ">5"}}}
    unit = {
        "name": "doubles",
        "model": "doubled",
        "given": [{"input": "ref('orders')", "format": "sql", "rows": "select 1 as id"}],
        "expect": {"rows": [{"id": 2}]},
    }
    shop.write({
        "models/properties.yml": {
            "sources": [source("orders")],
            "models": [
                {"name": "staged", "columns": columns(id=["unique"])},
                {"name": "orders", "columns": columns(id=[small])},
            ],
            "unit_tests": [unit],
        },
        "seeds/rates.csv": "rate\n2\n",
        **model("staged", "select * from {{ source('raw', 'orders') }}"),
        "models/inlined.sql": EPHEMERAL + "select * from {{ ref('staged') }}",
        **model("orders", TABLE + "select * from {{ ref('inlined') }}"),
        **model("doubled", "select id * 2 as id from {{ ref('orders') }}"),
        **model("total", TABLE + "select sum(id) as n from {{ ref('doubled') }}"),
        # Selecting `orders` by its plain name would take this folder too.
        "models/orders/apart.sql": noting("apart") + "select * from {{ ref('rates') }}",
    })  # fmt: skip
    shop.sql(
        "create schema raw",
        "create table raw.builds (name text)",
        "create table raw.orders as select 1 as id",
    )
    read = []

    @hw.asset
    def report(total):
        read.append(total)

    @hw.check("total")
    def can_be_opened():
        with shop.project().lock():  # which would never come, if this ran while dbt does
            return bool(shop.sql("from total"))

    def simulated():
        return [shop.project(), report, can_be_opened]

    names = "staged", "orders", "doubled", "total", "report"
    with hw.Simulation(simulated(), start=START) as sim:
        sim.advance("5m")
        assert states(sim, *names, "apart") == " ".join(["fresh"] * 6)
        assert (shop.starts(), read) == (["parse", "build"], ['"shop"."main"."total"'])
        assert builds(shop) == "apart doubled orders staged total"

        # The views pass new data on. A test that is over `warn_if` only warns.
        shop.sql("insert into raw.orders values (2)")
        sim.update("raw.orders")
        sim.advance("5m")
        assert states(sim, *names) == " ".join(["fresh"] * 5)
        assert (shop.starts(), builds(shop), len(read)) == (["build"], "orders total", 2)
        assert shop.sql("from total") == [[[6]]]
        assert [(q.asset, q.severity) for q in sim.quality() if not q.passed] == [
            ("orders", "warn")
        ]

        # A view's test is run on the new data, although the view is not rebuilt.
        shop.sql("insert into raw.orders values (2)")
        sim.update("raw.orders")
        sim.advance("5m")
        assert states(sim, *names) == "failed stale stale stale stale"
        assert "unique_staged_id" in sim.status("report").why
        assert (shop.starts(), builds(shop), len(read)) == (["build"], "", 2)

        # An edit rebuilds the views below it too, up to a model whose unit test it breaks.
        shop.write({
            **model("staged", "select distinct id, 1 as more from {{ source('raw', 'orders') }}"),
            **model("total", TABLE + "select nothing from {{ ref('orders') }}"),
            **model("doubled", "select id * 3 as id from {{ ref('orders') }}"),
            **model("wide", "select * from {{ ref('orders') }}"),
        })  # fmt: skip
        sim.reload(simulated())
        sim.advance("5m")
        assert states(sim, *names, "wide") == "fresh fresh failed failed stale fresh"
        assert builds(shop) == "orders staged wide"
        shop.starts()
        assert 'Referenced column "nothing" not found' in sim.runs("total")[-1].error
        assert "the test doubles failed" in sim.runs("doubled")[-1].error
        assert [q.passed for q in sim.quality("doubled")] == [False]
        sim.accept("doubled", reason="dbt has not built it, so this cannot make it fresh.")
        sim.advance("5m")
        assert (states(sim, "doubled"), shop.starts()) == ("failed", [])

        # What was saved and not loaded is never recorded as the version that was loaded.
        shop.write(model("wide", "select 1 as id"))
        sim.trigger("wide")
        sim.advance("5m")
        assert "has changed since the project was loaded" in sim.runs("wide")[-1].error
        assert (shop.starts(), builds(shop)) == (["parse"], "")


def test_a_microbatch_model_is_built_by_ranges_and_each_day_has_its_own_result(shop):
    config = (
        "{{ config(materialized='incremental', incremental_strategy='microbatch', "
        "event_time='at_time', batch_size='day', begin='2026-03-01') }}"
    )
    shop.write({
        "models/properties.yml": {
            "sources": [source("events", event_time="at_time")],
            "models": [{"name": "daily", "columns": columns(n=["not_null"])}],
        },
        "models/daily.sql": config + "select at_time, n::int n from {{ source('raw', 'events') }}",
        "models/log.sql": "{{ config(materialized='incremental') }} select 1 as n",
    })  # fmt: skip
    shop.sql(
        "create schema raw",
        "create table raw.events as select timestamp '2026-03-01 12:00' + to_days(range::int) "
        "as at_time, if(range = 2, 'oops', '1') as n from range(5)",
    )

    def days():
        return [n for (n,) in shop.sql("select n from daily order by at_time")[0]]

    with hw.Simulation([shop.project()], start=START) as sim:
        sim.advance("5m")
        assert " ".join(sim.grid("daily").values()) == "fresh fresh failed fresh fresh"
        assert "Could not convert string 'oops'" in sim.runs("daily", "2026-03-03")[0].error
        assert days() == [1, 1, 1, 1]
        shop.starts()

        shop.sql("update raw.events set n = '2'")
        sim.backfill("daily", "2026-03-02", "2026-03-03", force=True)
        sim.advance("5m")
        assert (days(), shop.starts()) == ([1, 2, 2, 1, 1], ["build"])

        # New rows reach the open day and the one of dbt's `lookback`.
        sim.update("raw.events")
        assert " ".join(sim.grid("daily").values()) == "fresh fresh fresh stale stale"
        sim.advance("5m")
        assert (days(), shop.starts()) == ([1, 2, 2, 2, 2], ["build"])

        shop.sql("insert into log values (5)")
        sim.trigger("log", params={"full_refresh": True})
        sim.advance("5m")
        assert shop.sql("from log") == [[[1]]]
        sim.trigger("log", params={"full-refresh": True})
        sim.advance("5m")
        assert "Closest match: 'full_refresh'" in sim.runs("log")[-1].error


def test_a_source_that_nothing_announces_is_read_again_for_each_target(shop):
    mart = "{{ config(materialized='table', meta={'headwater': {'max_lag': '1h'}}) }}"
    shop.write({
        "models/properties.yml": {"sources": [source("orders", loaded_at_field="id")]},
        "seeds/rates.csv": "rate\n2\n",
        "models/mart.sql": mart + "from {{ source('raw', 'orders') }}, {{ ref('rates') }}",
    })  # fmt: skip
    with hw.Simulation([shop.project()], start=START, execute=False) as sim:
        sim.advance("10h")
        assert (len(sim.runs("mart")), len(sim.runs("rates")), sim.alerts()) == (11, 1, [])
        sim.update("raw.orders")  # from now on, no news means no work
        sim.advance("10h")
        assert (len(sim.runs("mart")), sim.alerts()) == (12, [])
    with hw.Simulation(
        [shop.project(), hw.Asset("raw.orders", present=True)], execute=False
    ) as sim:
        sim.advance("10h")
        assert len(sim.runs("mart")) == 1
    with hw.Simulation([shop.project(poll="5m")], execute=False) as sim:
        sim.advance("1m")
        sim.update("raw.orders")  # the first poll
        sim.advance("10h")
        assert len(sim.runs("mart")) == 1
    with hw.Simulation([shop.project(poll="5m")], execute=False) as sim:
        sim.build()  # as under `headwater run`, where nothing polls
        sim.advance("1m")
        assert len(sim.runs("mart")) == 1
    shop.sql("create schema raw", "create table raw.orders as select 1 as id")
    assert hw.materialize([shop.project()])["mart"] == '"shop"."main"."mart"'
    assert shop.sql("from mart") == [[[1, 2]]]


def test_a_schedule_reads_the_open_periods_of_an_unannounced_source_again(shop):
    config = (
        "{{ config(materialized='incremental', incremental_strategy='microbatch', "
        "event_time='at_time', batch_size='day', begin='2026-03-03', "
        "meta={'headwater': {'schedule': '@hourly'}}) }}"
    )
    shop.write({
        "models/properties.yml": {"sources": [source("events", event_time="at_time")]},
        "models/daily.sql": config + "from {{ source('raw', 'events') }}",
    })  # fmt: skip
    with hw.Simulation([shop.project()], start=START, execute=False) as sim:

        def runs_in(duration):
            before = len(sim.runs("daily"))
            sim.advance(duration)
            return sorted(run.partition for run in sim.runs("daily")[before:])

        sim.advance("90m")
        assert runs_in("2h") == ["2026-03-04"] * 2 + ["2026-03-05"] * 2
        sim.update("raw.events")  # from now on, no news means no work
        sim.advance("1h")
        assert runs_in("2h") == []


def test_a_view_that_passes_a_change_on_is_put_back_if_it_was_dropped(shop, postgres, postgres_url):
    shop.connect({
        "type": "postgres", "host": "127.0.0.1", "port": postgres.port, "user": "postgres",
        "pass": "", "dbname": postgres_url.rpartition("/")[2], "schema": "marts",
    })  # fmt: skip
    loose = "{{ config(meta={'headwater': {'max_lag': '1d'}}) }}"
    orders = "{{ source('raw', 'orders') }}"
    shop.write({
        "models/properties.yml": {"sources": [source("orders")]},
        "models/kept.sql": TABLE + f"select * from {orders}",
        "models/glance.sql": loose + "select * from {{ ref('kept') }}",
        "models/pairs.sql": "select id from {{ ref('glance') }} " + f"join {orders} using (id)",
    })  # fmt: skip
    with psycopg.connect(postgres_url, autocommit=True) as db:
        db.execute("create schema raw; create table raw.orders as select 1 as id")
        with hw.Simulation([shop.project(), hw.Asset("raw.orders")], start=START) as sim:
            for _ in range(2):
                sim.update("raw.orders")
                sim.advance("5m")
            assert [len(sim.runs(name)) for name in ("kept", "glance", "pairs")] == [2, 1, 2]
        assert db.execute("select * from marts.pairs").fetchall() == [(1,)]


def test_models_are_fresh_only_in_the_duckdb_file_that_they_were_built_in(shop, tmp_path):
    shop.write({"models/mart.sql": TABLE + "select 1 as id"})

    def after_loading(folder):
        sim.reload([hw.dbt.Project(folder, executable=executable)])
        return states(sim, "mart")

    executable = shutil.copy(shop.executable, tmp_path)
    with hw.Simulation([shop.project()], start=START) as sim:
        sim.advance("5m")
        sim.pause()
        empty = shutil.ignore_patterns("*.duckdb")
        assert after_loading(shutil.copytree(shop.folder, tmp_path / "2", ignore=empty)) == "stale"
        assert after_loading(shutil.copytree(shop.folder, tmp_path / "copy")) == "stale"
        moved = shop.folder.rename(tmp_path / "moved")
        shop.folder.mkdir()  # for the count of dbt's starts
        assert after_loading(moved) == "fresh"
        (moved / "shop.duckdb").unlink()
        assert after_loading(moved) == "stale"


def test_a_failed_hook_alerts_until_dbt_next_runs_it_well(shop):
    hook = ["select * from raw.grants"]
    shop.write({
        "dbt_project.yml": {"name": "shop", "profile": "shop", "on-run-end": hook},
        "models/properties.yml": {"sources": [source("orders", "people")]},
        "models/mart.sql": TABLE + "from {{ source('raw', 'orders') }}",
        "models/glance.sql": "from {{ source('raw', 'people') }}",
    })  # fmt: skip
    shop.sql("create schema raw", *(f"create table raw.{t} (n int)" for t in ("orders", "people")))
    with hw.Simulation([shop.project()], start=START) as sim:
        sim.advance("1h")
        assert states(sim, "mart", "glance") == "fresh fresh"
        (alert,) = sim.alerts()
        assert alert.kind == "failed" and "on-run-end" in alert.message
        assert "grants does not exist" in alert.message
        shop.sql("create table raw.grants (n int)")
        sim.update("raw.people")  # the view passes it on, and dbt is not started
        sim.advance("1h")
        assert sim.alerts() == [alert]
        sim.update("raw.orders")
        sim.advance("1h")
        assert sorted(alert.kind for alert in sim.alerts()) == ["failed", "recovered"]
