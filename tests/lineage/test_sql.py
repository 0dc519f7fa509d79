"""Databases, for real and both ways."""

import asyncio
import gc
import logging
import os
import sqlite3
import weakref
from contextlib import closing

import duckdb
import msgspec
import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa

import headwater as hw
from headwater.lineage.sql import MAX_STATEMENTS
from tests.lineage.worker import Worker, both_ways, found

OFFLINE = {"autoinstall_known_extensions": False}
module_frame = pd.DataFrame({"n": [5]})


@pytest.fixture(params=[True, False], ids=["one thread", "shared"])
def lite(request):
    with closing(sqlite3.connect("shop.db", check_same_thread=request.param)) as connection:
        connection.executescript(
            "create table orders (n); create view recent as select * from orders"
        )
        yield connection


@pytest.mark.parametrize(
    ("name", "uri"),
    [
        ("orders", None),
        ("shop.orders", None),
        ("main.ORDERS", None),
        ("file", "shop.db"),
        ("url", "sqlite:///shop.db"),
        ("table", "sqlite:///shop.db/orders"),
    ],
)
def test_sqlite(lite, name, uri):
    # The connection outlasts each attempt, and so does its cache of statements.
    asset = hw.Asset(name, uri=uri)
    both_ways("read", lambda: lite.execute("select count(*) from orders").fetchall(), asset)
    both_ways("read", lambda: pd.read_sql("select n from orders", lite), asset)
    both_ways(
        "write", lambda: lite.cursor().executemany("insert into orders values (?)", [[1]]), asset
    )


def test_sqlite_sees_through_a_view_unless_the_view_is_declared():
    connection = sqlite3.connect("shop.db")
    connection.executescript("create table orders (n); create view recent as select * from orders")

    def read():
        connection.execute("select n from recent").fetchall()

    both_ways("read", read, hw.Asset("orders"))
    assert found(Worker(hw.Asset("orders"), hw.Asset("recent"), reads=["recent"]).run(read)) == []
    connection.close()


def test_making_sure_that_a_table_exists_is_no_write(lite):
    def prepare():
        for table in ("sales", "orders", "sales"):
            lite.execute(f"create table if not exists {table} (n integer primary key)")
            lite.execute("select 1")

    assert found(Worker(hw.Asset("orders"), hw.Asset("sales")).run(prepare)) == []
    names = iter(["one", "two"])
    for asset in (hw.Asset("one"), hw.Asset("two")):
        filled = Worker(asset).run(lambda: lite.execute(f"create table {next(names)} as select 1"))
        assert found(filled) == [("undeclared_write", asset.name)]


def test_sqlite_attached_files(lite):
    with closing(sqlite3.connect("raw.db")) as raw:
        raw.execute("create table events (n)")

    def read():
        lite.execute("attach 'raw.db' as raw")
        lite.execute("select n from raw.events").fetchall()
        lite.execute("detach raw")

    both_ways("read", read, hw.Asset("raw.events"))


def test_tables_in_memory_and_temporary_tables_are_nobodys_asset(lite):
    def body():
        with closing(sqlite3.connect(":memory:")) as memory:
            memory.executescript("create table sales (n); select * from sales")
        lite.executescript("create temp table sales (n); select count(*), n from sales")
        with duckdb.connect(config=OFFLINE) as duck:
            duck.execute("create table sales as select 1; select * from sales")

    observation = Worker(hw.Asset("sales")).run(body)
    assert (found(observation), observation.unnamed_writes) == ([], ())


def test_a_users_own_authorizer_still_decides(lite):
    def deny_deletes(action, *_):
        return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_DELETE else sqlite3.SQLITE_OK

    lite.set_authorizer(deny_deletes)
    both_ways("read", lambda: lite.execute("select n from orders"), hw.Asset("orders"))
    with pytest.raises(sqlite3.DatabaseError, match="not authorized"):
        Worker().run(lambda: lite.execute("delete from orders"))
    lite.set_authorizer(None)
    both_ways("write", lambda: lite.execute("delete from orders"), hw.Asset("orders"))


def test_sqlalchemy(lite):
    engine = sa.create_engine("sqlite:///shop.db")
    asset = hw.Asset("shop.orders")
    frame = pd.DataFrame({"n": [1]})
    both_ways(
        "write", lambda: frame.to_sql("orders", engine, if_exists="append", index=False), asset
    )
    both_ways(
        "read", lambda: pd.read_sql(sa.select(sa.table("orders", sa.column("n"))), engine), asset
    )
    engine.dispose()


@pytest.fixture
def duck():
    with duckdb.connect("wh.duckdb", config=OFFLINE) as connection:
        connection.execute("create schema raw; create table raw.a (n int); create table b (n int)")
        connection.execute("copy (select 1 as n) to 'f.parquet'")
        yield connection


@pytest.mark.parametrize(
    ("sql", "reads", "writes"),
    [
        ("select * from RAW.A join wh.main.b using (n)", "b raw.a", ""),
        ("with b as (select * from raw.a) select * from b", "raw.a", ""),
        ("with b as (select * from b) select * from b", "b", ""),
        ("select * from b, (with b as (select 1) select * from b)", "b", ""),
        ("with recursive b(n) as (select 1 union select n from b) from b", "", ""),
        ("insert into b (n) select n from raw.a", "raw.a", "b"),
        ("insert into b values ((select max(n) from raw.a))", "raw.a", "b"),
        ("insert into b values (1); select * from raw.a", "raw.a", "b"),
        ("create or replace table b as from raw.a", "raw.a", "b"),
        ("update b set n = a.n from raw.a as a", "raw.a", "b"),
        ("delete from b where n in (select n from raw.a)", "raw.a", "b"),
        ("merge into b using raw.a a on a.n = b.n when matched then delete", "raw.a", "b"),
        ("truncate b", "", "b"),
        ("copy b from 'f.parquet'", "f", "b"),
        ("copy (from b) to 'f.parquet'", "b", "f"),
        ("select * from 'f.parquet'", "f", ""),
        ("select * from read_parquet(['f.parquet'], filename = true)", "f", ""),
        ("select 'from b' -- from raw.a", "", ""),
        ("create temp table b as select 1; select * from b", "", ""),
    ],
)
def test_what_a_statement_reads_and_writes(duck, sql, reads, writes):
    worker = Worker(hw.Asset("raw.a"), hw.Asset("b"), hw.Asset("f", uri="f.parquet"))
    observation = worker.run(lambda: duck.execute(sql).fetchall())
    assert (observation.reads, observation.writes) == (tuple(reads.split()), tuple(writes.split()))


def test_duckdb(duck):
    table, file = hw.Asset("raw.a"), hw.Asset("f", uri="f.parquet")
    both_ways("read", lambda: duck.sql("from raw.a").fetchall(), table)
    both_ways("read", lambda: duck.table("raw.a").fetchall(), table)
    both_ways("read", lambda: duck.cursor().execute(query="from raw.a").fetchall(), table)
    both_ways("write", lambda: duck.append("b", module_frame), hw.Asset("wh.b"))
    both_ways("read", lambda: duckdb.sql("from 'f.parquet'").fetchall(), file)
    both_ways("read", lambda: duckdb.read_parquet("f.parquet").fetchall(), file)
    both_ways("write", lambda: duck.sql("select 1 as n").write_parquet("f.parquet"), file)
    for sql, bound in (
        ("select ?, '?' from read_parquet(?) limit ?", [1, "f.parquet", 1]),
        ("from read_parquet($2) limit $1", [1, "f.parquet"]),
        ("from read_parquet($path)", {"path": "f.parquet"}),
    ):
        both_ways("read", lambda sql=sql, bound=bound: duck.execute(sql, bound).fetchall(), file)


def test_duckdb_attached_to_memory(duck):
    duck.close()

    def read():
        with duckdb.connect(config=OFFLINE) as memory:
            memory.execute("attach 'wh.duckdb' as w; from w.raw.a").fetchall()

    both_ways("read", read, hw.Asset("raw.a"))


def test_duckdb_still_finds_the_callers_frames_and_they_are_no_assets(duck):
    def body():
        args = orders = pd.DataFrame({"n": [1, 2]})
        assert duck.execute("select sum(n) from orders").fetchall() == [(3,)]
        assert duckdb.sql("select sum(n) from args, module_frame m(k)").fetchall() == [(3,)]
        duck.register("sales", orders)
        assert duck.sql("select count(*) from sales").fetchall() == [(len(args),)]

    body()
    assert found(Worker(hw.Asset("orders"), hw.Asset("sales")).run(body)) == []


def test_duckdb_does_not_keep_the_callers_variables_alive(duck):
    def body():
        large = pd.DataFrame({"n": [1]})
        reference = weakref.ref(large)
        duck.execute("select 1").fetchall()
        del large
        gc.collect()
        survivors.append(reference())

    survivors = []
    Worker().run(body)
    assert survivors == [None]


class TestUnusedTable:
    def worker(self):
        return Worker(hw.Asset("raw.a"), hw.Asset("raw.idle"), reads=["raw.a", "raw.idle"])

    def test_is_found(self, duck):
        observation = self.worker().run(lambda: duck.execute("from raw.a"))
        assert found(observation) == [("unused_read", "raw.idle")]

    @pytest.mark.parametrize(
        "sql",
        [
            "from raw.a, b",  # which could be a view
            "from raw.a, query_table('b')",
            "from raw.a; call pragma_version()",
            "from raw.a -- " + "long " * 30_000,
        ],
        ids=lambda sql: sql[:30],
    )
    def test_is_not_claimed_after_sql_that_may_read_more(self, duck, sql):
        assert found(self.worker().run(lambda: duck.execute(sql))) == []

    def test_statements_that_differ_in_values_alone_are_all_understood(self, duck):
        def body():
            for n in range(MAX_STATEMENTS + 1):
                duck.execute(f"from raw.a where n = {n} and 'x' <> 'v{n}'")

        assert found(self.worker().run(body)) == [("unused_read", "raw.idle")]


def test_sql_that_cannot_be_parsed_stays_out_of_the_log(duck, caplog):
    caplog.set_level(logging.DEBUG)
    Worker().run(lambda: duck.execute("explain select 'hunter2'"))
    assert "hunter2" not in caplog.text


@pytest.fixture
def server(postgres_url):
    url = sa.make_url(postgres_url).set(drivername="postgresql", password="hunter2")
    text = url.render_as_string(hide_password=False)
    with psycopg.connect(text, autocommit=True) as connection:
        connection.execute("create schema fin; create table fin.net (n text)")
        connection.execute("create table net (n text)")
        yield url, text, connection


def test_psycopg(server):
    url, text, pg = server
    asset = hw.Asset("fin.net")
    composed = psycopg.sql.SQL("select * from {}").format(psycopg.sql.Identifier("fin", "net"))

    def copy_in():
        with pg.cursor().copy("copy fin.net (n) from stdin") as copy:
            copy.write_row(["x"])

    def named_cursor():
        with pg.transaction(), pg.cursor("name") as cursor:
            cursor.execute("select * from fin.net")

    async def read():
        async with await psycopg.AsyncConnection.connect(text) as connection:
            await connection.execute(b"select * from fin.net")

    both_ways("read", lambda: pg.execute("select * from fin.net where n = %(n)s", {"n": ""}), asset)
    both_ways("read", lambda: list(pg.cursor().stream(composed)), asset)
    both_ways("read", named_cursor, asset)
    both_ways("read", lambda: asyncio.run(read()), asset)
    both_ways(
        "write", lambda: pg.cursor().executemany("insert into fin.net values (%s)", [["x"]]), asset
    )
    both_ways("write", copy_in, asset)
    by_uri = hw.Asset("by_uri", uri=f"postgres://db:5432/{url.database}/public/net")
    both_ways("read", lambda: pg.execute("select * from net"), by_uri)
    assert found(Worker(by_uri, hw.Asset("net")).run(lambda: pg.execute(composed))) == []


def test_a_search_path_is_no_cause_for_a_finding(server):
    *_, pg = server
    pg.execute("set search_path = fin")
    worker = Worker(hw.Asset("fin.net"), reads=["fin.net"])
    assert found(worker.run(lambda: pg.execute("select * from net"))) == []


def test_no_password_or_literal_is_kept(server):
    url, _, pg = server
    engine = sa.create_engine(url.set(drivername="postgresql+psycopg"))

    def body():
        pg.execute("insert into net values ('hunter2')")
        with engine.connect() as connection:
            connection.execute(sa.text("select * from fin.net f, net where net.n = 'hunter2'"))

    observation = Worker(hw.Asset("fin.net")).run(body)
    engine.dispose()
    assert found(observation) == [("undeclared_read", "fin.net")]
    assert observation.unnamed_writes == observation.unnamed_reads == (f"{url.database}.net",)
    assert b"hunter2" not in msgspec.json.encode(observation).replace(os.getcwd().encode(), b"")


@pytest.mark.parametrize("setting", ["use raw", "use wh.raw", "set schema = 'raw'"])
def test_a_bare_name_follows_the_schema_in_use(setting):
    with duckdb.connect("wh.duckdb", config=OFFLINE) as duck:
        duck.execute("create schema raw; create table raw.orders (n int)")

        def read():
            duck.execute(setting)
            duck.execute("from orders")

        both_ways("read", read, hw.Asset("raw.orders"))
        assert found(Worker(hw.Asset("orders")).run(read)) == []


def test_a_search_path_leads_to_the_first_asset_on_it(server):
    *_, pg = server

    def read(setting):
        pg.execute(setting)
        pg.execute("select * from net")

    both_ways("read", lambda: read('set search_path to "$user", other, fin'), hw.Asset("fin.net"))
    both_ways("read", lambda: read("reset search_path"), hw.Asset("public.net"))


def test_describing_a_table_is_no_read():
    with duckdb.connect("wh.duckdb", config=OFFLINE) as duck:
        duck.execute("create table orders (n int)")
        assert found(Worker(hw.Asset("orders")).run(lambda: duck.execute("describe orders"))) == []


def test_the_check_of_a_foreign_key_is_no_read(lite):
    lite.executescript("""
        pragma foreign_keys = on;
        create table users (id primary key); insert into users values (1);
        create table visits (user references users (id));
    """)
    worker = Worker(hw.Asset("users"), writes=["visits"])
    assert found(worker.run(lambda: lite.execute("insert into visits values (1)"))) == []
    copied = worker.run(lambda: lite.execute("insert into visits select id from users"))
    assert found(copied) == [("undeclared_read", "users")]
