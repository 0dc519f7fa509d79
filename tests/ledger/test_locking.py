import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from headwater.ledger import Holder, Ledger, LedgerUnavailable, LockHeld, LockLost
from headwater.ledger.database import raise_epoch
from headwater.model.commands import SetPaused
from headwater.model.facts import Pause
from headwater.model.storage import Changes
from tests.support.waiting import eventually

PAUSE = Changes(facts=[Pause("")])


def test_one_holds_the_lock_and_the_next_is_told_who(ledger):
    first = Holder.here("serve", "http://127.0.0.1:3400")
    writer = ledger.lock(first)
    with pytest.raises(LockHeld, match=rf"serve` \(process {first.pid} .*:3400") as refusal:
        ledger.lock(Holder.here("dev"))
    assert refusal.value.holder == ledger.holder() == first
    writer.release()
    assert ledger.holder() is None
    second = ledger.lock(Holder.here("dev"))
    assert second.epoch == writer.epoch + 1
    writer.release()
    with pytest.raises(LockLost):
        writer.commit(PAUSE)
    assert ledger.holder().command == "dev"
    second.release()


def test_of_many_at_once_exactly_one_gets_it(ledger):
    start = threading.Barrier(6)

    def attempt(_):
        start.wait()
        ledger.holder()
        try:
            return ledger.lock(Holder.here("serve"))
        except LockHeld:
            return None

    with ThreadPoolExecutor(6) as pool:
        for _ in range(3):
            (winner,) = filter(None, list(pool.map(attempt, range(6))))
            winner.release()


def test_a_writer_of_an_earlier_epoch_commits_nothing(ledger, writer):
    with ledger.database.transaction(write=True) as connection:
        raise_epoch(connection, Holder.here("dev"))
    with pytest.raises(LockLost):
        writer.commit(PAUSE)
    assert ledger.facts(Pause) == []


def test_a_killed_holder_leaves_its_commits_and_frees_the_lock(url, ledger):
    script = (
        "import os, sys; from headwater.ledger import *;"
        "from headwater.model import facts, storage;"
        "writer = Ledger.open(sys.argv[1]).lock(Holder.here('serve'));"
        "writer.commit(storage.Changes(facts=[facts.Pause('')])); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, url]).returncode == -9
    eventually(lambda: ledger.holder() is None)
    assert ledger.facts(Pause) == [Pause("")]


def test_only_a_scheduler_that_says_so_is_scheduling(ledger):
    for role, expected in (("command", False), ("scheduler", True)):
        writer = ledger.lock(Holder.here("x", role=role))
        assert ledger.activity() != "scheduling"
        writer.announce(scheduling=True)
        assert (ledger.activity() == "scheduling") is expected
        writer.release()
    assert ledger.activity() != "scheduling"


def test_a_wish_for_the_lock_lapses(ledger, monkeypatch):
    monkeypatch.setattr("headwater.ledger.ledger.WANTED_SECONDS", 600)
    assert not ledger.lock_wanted()
    ledger.want_lock()
    assert ledger.lock_wanted()
    monkeypatch.setattr("headwater.ledger.ledger.WANTED_SECONDS", 0)
    assert not ledger.lock_wanted()


def test_a_leader_stuck_inside_a_transaction_is_replaced(postgres_url, monkeypatch):
    with Ledger.open(postgres_url) as ledger:
        stuck = ledger.lock(Holder.here("serve"))
        stuck._connection.sql("BEGIN; UPDATE ledger_state SET revision = 99")
        monkeypatch.setattr("headwater.ledger.postgres.LEASE_SECONDS", -1)
        successor = ledger.lock(Holder.here("dev"))
        with pytest.raises(LedgerUnavailable):
            stuck._connection.sql("COMMIT")
        eventually(lambda: stuck.expires() == 0)
        successor.commit(PAUSE)
        assert ledger.revision() == 1
        stuck.release()
        successor.release()


def test_the_same_ledger_works_again_after_the_server_restarts(postgres, postgres_url):
    with Ledger.open(postgres_url) as ledger:
        writer = ledger.lock(Holder.here("serve"))
        (id,) = ledger.send([SetPaused(True)])
        postgres.stop()
        try:
            with pytest.raises(LedgerUnavailable, match="Check that the server is up"):
                ledger.revision()
            with pytest.raises((LedgerUnavailable, LockLost)):
                writer.commit(PAUSE)
            writer.release()
        finally:
            postgres.start()
        again = ledger.lock(Holder.here("serve"))
        assert again.inbox(9) == [(id, SetPaused(True))]
        again.release()
