import contextlib
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.script import ScriptDirectory

from headwater.ledger import Holder, Ledger, LedgerError, pruning, schema, transfer, versions
from headwater.ledger.urls import open_database
from headwater.model.facts import Pause
from headwater.model.storage import Changes
from tests.support.postgres import free_port

SHAPE = {
    "sqlite": [
        "SELECT t.name, t.wr, c.* FROM pragma_table_list t, pragma_table_info(t.name) c",
        "SELECT name, replace(sql, '\"', '') FROM sqlite_master WHERE type = 'index'",
        "SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'",
    ],
    "postgresql": [
        "SELECT table_name, column_name, ordinal_position, data_type, is_nullable, column_default, "
        "collation_name FROM information_schema.columns WHERE table_schema = 'public'",
        "SELECT tablename, replace(indexdef, '_pkc', '_pkey') FROM pg_indexes "
        "WHERE schemaname = 'public'",
    ],
}


def sql(url, statement):
    with contextlib.closing(open_database(url)) as database, database.connection() as connection:
        return connection.sql(statement)


def shape(url):
    rows = [f"SELECT * FROM {name}" for name in ("alembic_version", *schema.TABLES)]
    return [sorted(sql(url, query), key=repr) for query in SHAPE[url.partition(":")[0]] + rows]


def test_the_migrations_add_up_to_the_fresh_schema(url, request):
    other = f"{url}2" if "sqlite" in url else request.getfixturevalue("postgres").new_database()
    assert transfer.upgrade(url) == (None, schema.REVISIONS[-1])
    Ledger.open(other).close()
    assert shape(url) == shape(other)
    assert transfer.upgrade(other) == (schema.REVISIONS[-1],) * 2


def test_a_ledger_of_the_first_schema_keeps_its_rows_and_gains_checks(url):
    with Ledger.open(url) as ledger, ledger.database.connection() as connection:
        connection.sql("INSERT INTO deliveries VALUES ('pager', 7)")
        for added in ("checks", "credentials", "audit", "commits"):
            connection.sql(f"DROP TABLE {added}")
        connection.sql("UPDATE alembic_version SET version_num = '0001'")
    with Ledger.open(url) as ledger, pruning.survey(ledger) as survey:
        assert survey.last_alert_delivered_everywhere() == 7
        assert ledger.checks("orders", "") == []


def test_the_list_of_revisions_is_that_of_the_migrations():
    scripts = ScriptDirectory(str(versions.MIGRATIONS)).walk_revisions()
    assert tuple(reversed([script.revision for script in scripts])) == schema.REVISIONS


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Become a release that has one more migration."""

    def become(then=""):
        folder = shutil.copytree(versions.MIGRATIONS, tmp_path / "100% migrations")
        (folder / "versions" / "next.py").write_text(
            f"from alembic import op\nrevision, down_revision = 'next', {schema.REVISIONS[-1]!r}\n"
            f"def upgrade():\n    op.execute('CREATE TABLE added (n INTEGER)'); {then}\n"
        )
        monkeypatch.setattr(versions, "MIGRATIONS", folder)
        monkeypatch.setattr(schema, "REVISIONS", (*schema.REVISIONS, "next"))

    return become


def test_an_old_ledger_is_upgraded_on_opening_once_its_scheduler_stops(url, writer, next_release):
    writer.commit(Changes(facts=[Pause("")]))
    next_release()
    with pytest.raises(LedgerError, match=r"needs an upgrade, and `headwater serve`"):
        Ledger.open(url)
    writer.release()
    with Ledger.open(url) as upgraded:
        assert upgraded.facts(Pause) == [Pause("")]
    assert (sql(url, "SELECT * FROM added"), transfer.upgrade(url)) == ([], ("next", "next"))


def test_a_migration_that_fails_changes_nothing(url, ledger, next_release):
    before = shape(url)
    next_release(then="1 / 0")
    with pytest.raises(ZeroDivisionError):
        transfer.upgrade(url)
    assert shape(url) == before


def test_a_newer_ledger_is_refused_untouched(url, ledger):
    sql(url, "UPDATE alembic_version SET version_num = '9999'")
    before = shape(url)
    for use in (Ledger.open, transfer.upgrade, lambda _: ledger.lock(Holder.here("serve"))):
        with pytest.raises(LedgerError, match=r"newer release.*'9999'.*Upgrade Headwater"):
            use(url)
    assert shape(url) == before


def test_many_may_open_a_fresh_ledger_at_once(url):
    start = threading.Barrier(6)

    def first_look(_):
        start.wait()
        with Ledger.open(url) as ledger:
            return ledger.revision()

    assert not Ledger.exists(url)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(first_look, range(6))) == [0] * 6
    assert Ledger.exists(url)


def test_sqlite_is_set_to_survive_a_loss_of_power(tmp_path):
    url = f"sqlite:///{tmp_path}/new/folder/ledger.db"
    assert not Ledger.exists(url) and not list(tmp_path.iterdir())
    Ledger.open(url).close()
    assert sql(url, "PRAGMA journal_mode") + sql(url, "PRAGMA synchronous") == [("wal",), (2,)]


def test_a_file_that_is_no_ledger_is_named_and_left_alone(tmp_path):
    notes, shop = tmp_path / "notes.db", tmp_path / "shop.db"
    notes.write_text("Buy milk.\n" * 50)
    with contextlib.closing(sqlite3.connect(shop)) as connection:
        connection.execute("CREATE TABLE orders (id)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in (notes, shop):
        with pytest.raises(LedgerError, match=f"{path.name} is not a Headwater ledger"):
            Ledger.open(f"sqlite:///{path}")
    with pytest.raises(LedgerError, match="HEADWATER_HOME is a folder"):
        Ledger.open(f"sqlite:///{notes}/ledger.db")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_server_may_hold_other_tables_but_none_by_our_names(postgres):
    beside, clashing = postgres.new_database(), postgres.new_database()
    sql(beside, "CREATE TABLE orders (id integer)")
    Ledger.open(beside.replace("postgresql:", "postgresql+psycopg:")).close()
    sql(clashing, "CREATE TABLE runs (id integer)")
    with pytest.raises(LedgerError, match="other tables, such as 'runs'"):
        Ledger.open(clashing)
    with pytest.raises(LedgerError, match="ENCODING 'UTF8'"):
        Ledger.open(postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0"))


@pytest.mark.parametrize(
    "bad",
    [
        "mysql://me:hunter2@127.0.0.1/db",
        "sqlite://ledger.db",
        "host=127.0.0.1 password=hunter2",
        "postgresql://me:hunter2%zz@127.0.0.1/db",
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://127.0.0.1:{port}/db?password=hunter2",
    ],
)
def test_a_bad_url_gets_an_error_without_its_password(bad):
    with pytest.raises(LedgerError, match=r"Write |Check ") as refusal:
        Ledger.open(bad.format(port=free_port()))
    assert "hunter2" not in str(refusal.value)
