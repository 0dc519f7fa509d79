"""A release was killed in the middle of its work. Today's scheduler finishes it, and only once."""

import contextlib
import shutil
import sqlite3

import psycopg
import pytest

from headwater.execute.store import Store
from tests.stored.make_busy_sample import BUSY_SAMPLES, arrive, done, post
from tests.stored.make_sample import PLACE

DAYS = range(1, 9)


@pytest.fixture(params=sorted(BUSY_SAMPLES.glob("*/*")), ids=lambda p: f"{p.parent.name}-{p.name}")
def left(request, project):
    sample = request.param
    shutil.copytree(sample / "store", project.home / "store")
    shutil.copy(sample / "definitions.py.txt", project.folder / "definitions.py")
    shutil.copy(sample / "done.txt", project.folder)
    statements = (sample / "ledger.sql").read_text().replace(PLACE, str(project.folder))
    project.env["HEADWATER_KEEP"] = "36500d"  # however old the sample is
    if sample.name == "postgresql":
        project.env["HEADWATER_DB"] = request.getfixturevalue("postgres_url")
        with psycopg.connect(project.db_url) as connection:
            connection.execute(statements)
    else:
        with contextlib.closing(sqlite3.connect(project.home / "ledger.db")) as connection:
            connection.executescript(f"PRAGMA journal_mode=WAL; {statements}")
    return project


def test_backfills_waiting_updates_pauses_and_cursors_carry_on(left):
    before = done(left)
    arrive(left, "one", "two", "three")  # the last came while no scheduler ran
    server = left.serve()
    ledger = left.ledger
    paused, under_way = sorted(request.id for request in ledger.requests("backfill"))

    def rests_with(*lines):
        server.until(lambda: set(done(left)) >= set(lines) and not ledger.snapshot().runs)
        assert sorted(done(left)) == sorted(lines)

    def backfill(id):
        found = server.get(f"/api/v1/requests/{id}").raise_for_status().json()
        return found["state"], found["done"] - found["total"]

    server.until(lambda: [len(ledger.updates(name)) for name in ("feed", "drops")] == [3, 3])
    server.until(lambda: backfill(under_way) == ("succeeded", 0))
    finished = [*before, "publish 20", *(f"sales 2024-03-0{day}" for day in range(1, 5))]
    rests_with(*finished)
    assert backfill(paused) == ("paused", -5)
    assert Store(str(left.home / "store")).get(ledger.updates("total")[0].value) == sum(DAYS)

    post(server, "left", "l2")  # the release has had this one
    post(server, "right", "r1")
    left.run("resume", "digest", "each_page", "each_file")
    left.run("backfills", "resume", paused, "--wait")
    rests_with(
        *finished,
        *(f"returns 2024-03-0{day}" for day in range(1, 6)),
        *(f"{job} {name}" for job in ("each_page", "each_file") for name in ("two", "three")),
        "digest l2 l3",
        "both l1 l2 l3 r1",
    )
    server.stop()
    assert [len(ledger.updates(name)) for name in ("feed", "drops", "left")] == [3, 3, 3]
    assert not ledger.alerts()
