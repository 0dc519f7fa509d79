"""Every release must open the ledger and the store of every release before it."""

import contextlib
import re
import shutil
import sqlite3

import pytest

import headwater
from headwater.execute.store import Store
from headwater.ledger import schema, transfer
from headwater.model.facts import Pause, WatcherHealth
from tests.stored.make_sample import SAMPLES, TOKEN

READER = """
@hw.asset
def report(sales, rates):
    return [table["total"][0].as_py() / rates["EUR"] for table in sales.values()]
"""
VERSIONS = sorted(path.name for path in SAMPLES.iterdir())


@pytest.fixture(params=VERSIONS)
def restored(request, project):
    shutil.copytree(SAMPLES / request.param, project.home)
    (project.folder / "definitions.py").write_text(
        (project.home / "definitions.py.txt").read_text()
    )
    return project


@pytest.fixture(params=["sqlite", "postgresql"])
def opened(request, restored):
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres_url")
        transfer.copy(restored.db_url, url)
        restored.env["HEADWATER_DB"] = url
    return restored


def serve(project):
    server = project.serve()
    if project.ledger.access.keys().had_token:
        assert server.get("/api/v1/assets").status_code == 401
        server.client.headers["Authorization"] = f"Bearer {TOKEN}"
    return server


def value(project, asset):
    return Store(str(project.home / "store")).get(project.ledger.updates(asset)[0].value)


@pytest.mark.parametrize("version", sorted({headwater.__version__, *VERSIONS}))
def test_each_release_has_a_sample_that_names_no_real_folder(version):
    files = [path for path in (SAMPLES / version).rglob("*") if path.is_file()]
    assert len(files) > 5
    for path in files:
        assert not re.search(rb"/(tmp|home|root|Users|work|var)/|site-packages", path.read_bytes())


def test_the_sample_of_this_release_has_the_newest_schema_and_rows_in_every_table():
    address = (SAMPLES / headwater.__version__ / "ledger.db").as_uri() + "?mode=ro"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as connection:
        sql = connection.execute
        assert sql("SELECT * FROM alembic_version").fetchone() == schema.REVISIONS[-1:]
        assert [name for name in schema.TABLES if not sql(f"SELECT * FROM {name}").fetchone()] == []


def test_its_history_reads_as_it_did(restored):
    states = {row["name"]: row["state"] for row in restored.json("status")}
    assert [states[name] for name in ("rates", "sales", "broken")] == ["fresh", "fresh", "failed"]
    ledger = restored.ledger
    assert (
        "fetched two rates" in restored.run("runs", "logs", ledger.runs(job="rates")[0].id).stdout
    )
    (failed,) = ledger.attempts(ledger.runs(job="broken")[0].id)
    assert failed.failure.message == "ValueError: no rows"
    alerts = [(alert.kind, alert.asset) for alert in reversed(ledger.alerts())]
    assert alerts == [("failed", "broken")] + [("check", "orders")] * 2 * ("orders" in states)
    assert ledger.facts(Pause) == [Pause("broken")]
    assert ledger.updates("landing")[0].extra == {"rows": 7}


def test_diff_leaves_it_as_its_own_release_can_open_it(restored):
    before = (restored.home / "ledger.db").read_bytes()
    with (restored.folder / "definitions.py").open("a") as definitions:
        definitions.write(READER)
    assert restored.json("diff")["added"] == ["report"]
    assert (restored.home / "ledger.db").read_bytes() == before


def test_a_scheduler_carries_on_from_it_and_rebuilds_nothing(opened):
    ledger = opened.ledger
    ended = {run.id for run in ledger.runs() if not run.live}
    with (opened.folder / "definitions.py").open("a") as definitions:
        definitions.write(READER)
    (watcher,) = ledger.facts(WatcherHealth)
    server = serve(opened)
    server.until(lambda: ledger.facts(WatcherHealth)[0].last_good > watcher.last_good)
    server.post("/api/v1/updates", {"asset": "landing", "id": "first"}).raise_for_status()
    opened.run("trigger", "counter")
    server.until(lambda: ledger.updates("report") and not ledger.snapshot().runs)
    server.stop()
    new = [run.job for run in ledger.runs() if run.id not in ended]
    assert sorted(new) == ["counter", "report", "waiting"]
    assert value(opened, "report") == pytest.approx([100] * 3)
    assert value(opened, "waiting") == "ran after the upgrade"
    counted = ledger.archive.slot("counter", "", "").results["counter"]
    assert Store(str(opened.home / "store")).get(counted) == 2
    assert [update.receipt for update in ledger.updates("landing")] == ["second", "first"]
    assert len(ledger.updates("feed")) == 1


@pytest.mark.parametrize("restored", VERSIONS[1:], indirect=True)  # the first had none of these
def test_checks_closed_periods_targets_items_and_the_audit_trail_carry_on_from_it(opened):
    server = serve(opened)
    ledger = opened.ledger

    def get(path):
        return server.get(f"/api/v1/{path}").raise_for_status().json()

    results = {(row["check"], row["severity"]): row for row in opened.json("quality", expect=1)}
    assert results.keys() == {("no_refunds", "error"), ("busy", "warn")}
    refusal = results["no_refunds", "error"]
    assert not refusal["passed"]
    assert (refusal["message"], refusal["extra"]) == ("the least is -2", {"least": -2})
    states = [get(f"why/{name}") for name in ("orders", "takings", "chain", "archive")]
    assert [row["state"] for row in states] == ["failed", "stale", "fresh", "stale"]
    assert states[-1]["next_run"] and not states[-1]["late"]
    assert [(row["partition"], row["frozen"]) for row in opened.json("partitions", "books")] == [
        ("2024-03-01", True),
        ("2024-03-05", False),  # after a weekend and a holiday
        ("2024-03-06", False),
    ]
    assert [row["partition"] for row in opened.json("partitions", "shops")] == ["north"]
    assert [value(opened, name) for name in ("takings", "chain", "archive")] == [7, ["north"], 1]
    (export,) = ledger.runs(job="export")
    assert export.params == {"size": 2}
    assert [each.step for each in ledger.attempts(export.id)].count("send[1]") == 2  # it waited
    assert [(row["via"], row["action"], row["reason"]) for row in opened.json("audit")[1:4]] == [
        ("local", "pause", "It has no rows."),
        ("token", "sign in", None),
        ("local", "create token", None),
    ]

    opened.run("quality", "accept", "orders", "--reason", "A real refund.")
    opened.run("run", "archive", "takings")
    opened.run("backfill", "books", "--from", "2024-03-01", "--to", "2024-03-05", "--force")
    server.stop()
    assert (value(opened, "orders"), value(opened, "takings")) == ([5, -2], 3)
    assert [len(ledger.runs(job=job)) for job in ("orders", "archive", "shops")] == [2, 2, 2]
    built = sorted(run.key for run in ledger.runs(job="books"))
    assert built == ["2024-03-01", "2024-03-05", "2024-03-05", "2024-03-06"]
    told = opened.folder / "told.txt"
    assert not told.exists() or "failed broken" not in told.read_text()  # it was delivered before
