import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from headwater.ledger import Holder, Ledger
from headwater.model.commands import CancelRun, Reply, SetPaused, Trigger
from headwater.model.errors import UsageError
from headwater.model.storage import Changes
from tests.support.waiting import eventually


def test_a_command_stays_until_the_commit_that_answers_it(ledger, writer):
    first, second = ledger.send([Trigger("sales"), SetPaused(True)])
    assert writer.inbox(1) == [(first, Trigger("sales"))]
    assert (ledger.replies([first], 0.01), ledger.backlog()) == ({}, 2)
    writer.commit(Changes(replies={first: Reply(request=1)}))
    assert writer.inbox(9) == [(second, SetPaused(True))]
    assert ledger.replies([first, second], 0) == {first: Reply(request=1)}
    writer.commit(Changes(replies={second: Reply()}))
    assert ledger.send([SetPaused(False)])[0] > second


def round_trips(ledger, writer, monkeypatch):
    """Have several senders answered, with polling too slow to be what wakes anybody."""
    monkeypatch.setattr("headwater.ledger.ledger.REPLY_POLL_SECONDS", 600)
    monkeypatch.setattr("headwater.ledger.sqlite.POLL_SECONDS", 600)
    nudged = threading.Event()
    writer.listen(nudged.set)

    def ask(number):
        (id,) = ledger.send([CancelRun(number)])
        return ledger.replies([id], 600)[id].count

    with ThreadPoolExecutor(4) as senders:
        answers = senders.map(ask, range(40))
        answered = 0
        while answered < 40:
            assert nudged.wait(60)
            nudged.clear()
            replies = {id: Reply(count=command.run) for id, command in writer.inbox(100)}
            writer.commit(Changes(replies=replies))
            answered += len(replies)
        assert list(answers) == list(range(40))


def test_nudges_and_replies_wake_those_who_wait(ledger, writer, monkeypatch):
    round_trips(ledger, writer, monkeypatch)


def test_they_do_so_at_a_path_too_long_for_a_socket(tmp_path, monkeypatch):
    home = tmp_path / ("long? 100% " * 15) / ("deep" * 30)
    with Ledger.open(f"sqlite:///{home}/ledger.db") as ledger:
        writer = ledger.lock(Holder.here("serve"))
        round_trips(ledger, writer, monkeypatch)
        writer.release()
    assert not [path for path in home.rglob("*") if path.is_fifo()]


def test_they_do_so_in_memory(monkeypatch):
    ledger = Ledger.throwaway()
    round_trips(ledger, ledger.lock(Holder.here("serve")), monkeypatch)


def test_polling_stands_in_where_there_are_no_named_pipes(tmp_path, monkeypatch):
    def unsupported(path):
        raise PermissionError(path)

    monkeypatch.setattr(os, "mkfifo", unsupported)
    monkeypatch.setattr("headwater.ledger.sqlite.POLL_SECONDS", 0.01)
    with Ledger.open(f"sqlite:///{tmp_path}/ledger.db") as ledger:
        writer = ledger.lock(Holder.here("serve"))
        backlogs = []
        writer.listen(lambda: backlogs.append(ledger.backlog()))
        eventually(lambda: backlogs)
        ledger.send([SetPaused(True)])
        eventually(lambda: backlogs[-1] == 1)
        writer.release()


def test_odd_values_in_a_command_arrive_as_strict_json(ledger, writer):
    ledger.send([Trigger("a\0b", "bad\udc80", {"mean": math.nan})])
    assert writer.inbox(1)[0][1] == Trigger("a\0b", "bad\\udc80", {"mean": None})


def test_endless_nesting_is_refused_before_it_is_stored(ledger):
    params = {}
    params["again"] = params
    with pytest.raises(UsageError, match="nested too deeply"):
        ledger.send([SetPaused(True), Trigger("sales", params=params)])
    assert ledger.backlog() == 0


def test_an_unreadable_command_is_refused_and_blocks_nothing(ledger, writer):
    bad, good = ledger.send([CancelRun("seven"), CancelRun(7)])
    assert writer.inbox(9) == [(good, CancelRun(7))]
    assert "cannot read this command" in ledger.replies([bad], 0)[bad].error


def test_old_replies_are_cleared_away(ledger, writer, monkeypatch):
    monkeypatch.setattr("headwater.ledger.writer.REPLY_KEEP_SECONDS", -1)
    (id,) = ledger.send([SetPaused(True)])
    writer.commit(Changes(replies={id: Reply()}))
    assert (ledger.replies([id], 0), ledger.backlog()) == ({}, 0)
