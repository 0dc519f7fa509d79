"""Real processes: `dev` on a bare project, polling, and PostgreSQL."""

import os

import psycopg
import pytest

import headwater as hw
from headwater.define.loading import collect
from tests.dbt.shop import TABLE, Shop, source
from tests.support.waiting import eventually

PATIENCE = 180  # a start of dbt on a busy machine


def states(server):
    return {row["name"]: row["state"] for row in server.get("/api/v1/assets").json()["items"]}


def fresh(server):
    return {name for name, state in states(server).items() if state == "fresh"}


def runs(server, job):
    return server.get("/api/v1/runs", params={"job": job}).json()["items"]


def test_dev_serves_a_bare_project_and_follows_its_edits(project, warm_dbt):
    shop = Shop(project.folder / "shop", warm_dbt)
    (project.folder / "pyproject.toml").unlink()
    shop.write({
        "models/first.sql": TABLE + "select {{ 3 - 2 }} as id",
        "scripts/not_definitions.py": "raise SystemExit('This must not be imported.')",
    })  # fmt: skip
    project.env["PATH"] = f"{shop.executable.parent}:{os.environ['PATH']}"
    server = project.serve("-f", "shop", command="dev")
    server.until(lambda: states(server) == {"first": "fresh"})
    page = server.get("/assets/first").text
    assert "select {{ 3 - 2 }} as id" in page and "pickle" not in page
    assert "select 1 as id" in server.get("/assets/first?sql=compiled").text
    compiled = server.get("/api/v1/compiled/first").json()
    assert (compiled["sql"], compiled["current"]) == ("select 1 as id", True)

    shop.write({"models/new/second.sql": "select * from {{ ref('frist') }}"})
    server.says("depends on a node named 'frist' which was not found")
    server.says("Correct models/new/second.sql")
    assert states(server) == {"first": "fresh"}

    shop.write({"models/new/second.sql": "select * from {{ ref('first') }}"})
    server.until(lambda: states(server) == {"first": "fresh", "second": "fresh"})
    assert len(runs(server, "first")) == 1


def test_on_postgresql_with_polling_consumers_and_a_cancel(project, postgres, postgres_url):
    shop, password = Shop(project.folder / "shop"), "open-sesame-42"
    project.env["WORD"] = password
    shop.connect({
        "type": "postgres", "host": "127.0.0.1", "port": postgres.port, "user": "postgres",
        "pass": "{{ env_var('WORD') }}", "dbname": postgres_url.rpartition("/")[2],
        "schema": "marts", "threads": 2,
    })  # fmt: skip
    loose = "{{ config(meta={'headwater': {'max_lag': '1d'}}) }}"
    shop.write({
        "models/sources.yml": {"sources": [source("orders", loaded_at_field="loaded")]},
        "models/orders.sql": TABLE + "select * from {{ source('raw', 'orders') }}"
        + "{{ log('signing in with ' ~ env_var('WORD'), true) }}",
        "models/glance.sql": loose + "select * from {{ ref('orders') }}",
        "models/slow.sql": TABLE + "select 1 as n from {{ ref('orders') }}, raw.gate",
    })  # fmt: skip
    project.write(f"""
        shop = hw.dbt.Project("shop", executable={str(shop.executable)!r}, poll="1h")

        @hw.asset
        def report(orders): ...
    """)
    with (
        psycopg.connect(postgres_url, autocommit=True) as db,
        psycopg.connect(postgres_url) as gate,
    ):
        db.execute("create schema raw; create table raw.gate as select 1 as open")
        db.execute("create table raw.orders as select 1 as id, now() as loaded")
        gate.execute("lock table raw.gate")

        def waiting():
            query = "select count(*) from pg_stat_activity where wait_event_type = 'Lock'"
            return db.execute(f"{query} and datname = current_database()").fetchone()[0]

        # The consumer runs while dbt is still at work on another model.
        server = project.serve()
        updates = "/api/v1/assets/raw.orders"
        polled = eventually(lambda: server.get(updates).json()["last_update"], PATIENCE)
        assert polled["extra"]["rows"] == 1
        eventually(lambda: {"report", "glance"} <= fresh(server), PATIENCE)
        server.until(waiting)
        (slow,) = runs(server, "slow")
        server.post(f"/api/v1/runs/{slow['id']}/cancel", {})
        server.until(lambda: runs(server, "slow")[0]["state"] == "cancelled")
        assert not waiting()  # PostgreSQL would not notice that a waiting client had been killed
        assert shop.starts() == ["parse", "show", "build"]
        server.stop()

        # Replacing a table drops its views, so they are put back even if they are not due.
        project.run("pause", "slow")
        db.execute("insert into raw.orders values (2, now())")
        server = project.serve()
        eventually(lambda: len(runs(server, "report")) == 2, PATIENCE)
        server.until(lambda: db.execute("select to_regclass('marts.glance')").fetchone()[0])
        assert db.execute("select count(*) from marts.glance").fetchone() == (2,)
        assert (states(server)["glance"], len(runs(server, "glance"))) == ("stale", 1)
        assert shop.starts() == ["show", "build"]
        log = project.run("runs", "logs", runs(server, "orders")[0]["id"]).stdout
        assert "signing in with ***" in log and "SELECT 2" in log
        server.stop()
    for file in filter(os.path.isfile, project.home.rglob("*")):
        assert password.encode() not in file.read_bytes()


def test_a_poll_reports_only_new_rows_and_a_broken_source_spares_the_others(shop):
    asked = {"name": "asked", "config": {"loaded_at_query": "select max(n) from {{ this }};"}}
    timed = {"name": "timed", "config": {"loaded_at_field": "n"}}
    poll = {"headwater": {"poll": "1h"}}
    shop.write({"models/sources.yml": {"sources": [source(asked, timed, meta=poll)]}})
    shop.sql(
        "create schema raw", *(f"create table raw.{t} as select 5 n" for t in ("asked", "timed"))
    )
    watchers = {name: spec.open(None) for name, spec in collect([shop.project()]).watchers}
    cursors = {name: {} for name in watchers}

    def news(name):
        look = watchers[name].look(cursors[name])
        cursors[name].update(look.cursor)
        return [change.extra for change in look.changes]

    assert news("raw.asked") == [{"loaded_at": "5", "rows": None}]
    assert news("raw.timed") == [{"loaded_at": "5", "rows": 1}]
    shop.sql("insert into raw.timed values (1)")  # a row that has come late
    assert (news("raw.asked"), news("raw.timed")) == ([], [{"loaded_at": "5", "rows": 2}])
    assert shop.starts() == ["parse", "show", "show"]
    shop.sql("drop table raw.asked")
    assert news("raw.timed") == []
    with pytest.raises(hw.watch.WatchError, match="asked does not exist"):
        news("raw.asked")
