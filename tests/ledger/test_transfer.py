import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from headwater.ledger import Holder, Ledger, LedgerError, transfer
from headwater.model.commands import CursorChange, SetPaused, Trigger
from headwater.model.errors import UsageError
from headwater.model.facts import Counters
from headwater.model.graph import Graph, Origin
from headwater.model.records import Alert, Attempt, RunState, Slot
from headwater.model.storage import Changes
from tests.ledger.rows import request, run, update
from tests.support.waiting import eventually


def everything(ledger):
    return (
        ledger.snapshot(),
        ledger.definitions(),
        ledger.revision(),
        ledger.runs(),
        ledger.run_counts(),
        ledger.updates(),
        sorted(ledger.archive.slots("sales", "keys"), key=lambda slot: slot.key),
        ledger.archive.has_receipt("sales", "r3"),
        ledger.alerts(),
        ledger.undelivered_alerts("pager"),
        ledger.cursor("w"),
        ledger.backlog(),
    )


def test_a_copy_to_postgresql_is_whole_and_carries_on(tmp_path, postgres_url, monkeypatch):
    monkeypatch.setattr(transfer, "BATCH_ROWS", 2)
    url = f"sqlite:///{tmp_path}/ledger.db"
    with Ledger.open(url) as source:
        writer = source.lock(Holder.here("serve"))
        writer.commit(
            Changes(
                updates=[update(n, key=f"k\0{n}", receipt=f"r{n}") for n in range(1, 6)],
                slots=[Slot("sales", "keys", key, woken=int(key == "b")) for key in "aBb_"],
                runs=[run(1), run(2, state=RunState.RUNNING)],
                attempts=[Attempt(1, 2, "sales", 1, 1.0)],
                requests=[request(1)],
                alerts=[Alert(id, "late", "sales", "", 1.0, "") for id in (1, 2)],
                facts=[Counters(position=5)],
                cursors=[CursorChange("w", {"offset": "7"})],
                graph=Graph(pools={"db": 1}),
                origin=Origin("module", "shop", "/srv"),
            )
        )
        source.mark_delivered("pager", 1)
        source.send([Trigger("sales")])
        with pytest.raises(LedgerError, match="Stop it first"):
            transfer.copy(url, postgres_url)
        writer.release()
        assert transfer.copy(url, postgres_url)["updates"] == 5
        with Ledger.open(postgres_url) as target:
            assert everything(target) == everything(source)
            target.send([SetPaused(True)])
            writer = target.lock(Holder.here("serve"))
            assert [command for _, command in writer.inbox(9)] == [
                Trigger("sales"),
                SetPaused(True),
            ]
            writer.release()
    with pytest.raises(LedgerError, match="is not empty"):
        transfer.copy(url, postgres_url)


def test_a_backup_under_a_busy_writer_is_of_one_moment(url, ledger, writer, tmp_path):
    done = threading.Event()

    def write():
        position = 0
        while not done.is_set():
            position += 1
            facts = [Counters(position=position)]
            writer.commit(Changes(updates=[update(position)], runs=[run(position)], facts=facts))

    path = tmp_path / "backups" / "monday.db"
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            eventually(lambda: ledger.revision() > 20)
            transfer.backup(url, path)
        finally:
            done.set()
        writing.result()
    assert list(path.parent.iterdir()) == [path]
    with Ledger.open(f"sqlite:///{path}") as restored:
        position = restored.facts(Counters)[0].position
        assert restored.updates()[0].id == restored.runs()[0].id == restored.revision() == position
        assert position > 20 and restored.holder() is None
    with pytest.raises(UsageError, match="exists already"):
        transfer.backup(url, path)


def test_a_ledger_that_is_not_there_is_not_backed_up_as_empty(url, tmp_path):
    with pytest.raises(LedgerError, match="There is no ledger"):
        transfer.backup(url, tmp_path / "backup.db")
    assert not list(tmp_path.iterdir())
