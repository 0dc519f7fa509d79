"""Every release must open the ledger and the store of every release before it."""

import re
import shutil

import pytest

import headwater
from headwater.execute.store import Store
from headwater.ledger import transfer
from headwater.model.facts import Pause, WatcherHealth
from tests.stored.make_sample import SAMPLES

READER = """
@hw.asset
def report(sales, rates):
    return [table["total"][0].as_py() / rates["EUR"] for table in sales.values()]
"""


@pytest.fixture(params=sorted(path.name for path in SAMPLES.iterdir()))
def restored(request, project):
    shutil.copytree(SAMPLES / request.param, project.home)
    (project.folder / "definitions.py").write_text(
        (project.home / "definitions.py.txt").read_text()
    )
    return project


def value(project, asset):
    return Store(str(project.home / "store")).get(project.ledger.updates(asset)[0].value)


def test_this_release_has_a_sample_that_names_no_real_folder():
    files = [path for path in (SAMPLES / headwater.__version__).rglob("*") if path.is_file()]
    assert len(files) > 5
    for path in files:
        assert not re.search(rb"/(tmp|home|root|Users|work|var)/|site-packages", path.read_bytes())


def test_its_history_reads_as_it_did(restored):
    states = {row["name"]: row["state"] for row in restored.json("status")}
    assert [states[name] for name in ("rates", "sales", "broken")] == ["fresh", "fresh", "failed"]
    ledger = restored.ledger
    assert (
        "fetched two rates" in restored.run("runs", "logs", ledger.runs(job="rates")[0].id).stdout
    )
    (failed,) = ledger.attempts(ledger.runs(job="broken")[0].id)
    assert failed.failure.message == "ValueError: no rows"
    assert [(alert.kind, alert.asset) for alert in ledger.alerts()] == [("failed", "broken")]
    assert ledger.facts(Pause) == [Pause("broken")]
    assert ledger.updates("landing")[0].extra == {"rows": 7}


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_scheduler_carries_on_from_it_and_rebuilds_nothing(restored, database, request):
    if database == "postgresql":
        url = request.getfixturevalue("postgres_url")
        transfer.copy(restored.db_url, url)
        restored.env["HEADWATER_DB"] = url
    ledger = restored.ledger
    ended = {run.id for run in ledger.runs() if not run.live}
    with (restored.folder / "definitions.py").open("a") as definitions:
        definitions.write(READER)
    (watcher,) = ledger.facts(WatcherHealth)
    server = restored.serve()
    server.until(lambda: ledger.facts(WatcherHealth)[0].last_good > watcher.last_good)
    server.post("/api/v1/updates", {"asset": "landing", "id": "first"}).raise_for_status()
    restored.run("trigger", "counter")
    server.until(lambda: ledger.updates("report") and not ledger.snapshot().runs)
    server.stop()
    new = [run.job for run in ledger.runs() if run.id not in ended]
    assert sorted(new) == ["counter", "report", "waiting"]
    assert value(restored, "report") == pytest.approx([100] * 3)
    assert value(restored, "waiting") == "ran after the upgrade"
    counted = ledger.archive.slot("counter", "", "").results["counter"]
    assert Store(str(restored.home / "store")).get(counted) == 2
    assert [update.receipt for update in ledger.updates("landing")] == ["second", "first"]
    assert len(ledger.updates("feed")) == 1
