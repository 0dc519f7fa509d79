import hashlib
import math

import pytest

from headwater.ledger import Holder, Ledger, LedgerError
from headwater.model.commands import CursorChange
from headwater.model.facts import Counters, KnownName, Notice, Pause
from headwater.model.graph import Graph, Job, Origin, Step
from headwater.model.records import Alert, Attempt, Outcome, RequestState, RunState, Slot
from headwater.model.storage import Changes, Snapshot
from tests.ledger.rows import ids, request, run, update

LONG = "".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(200))  # it will not compress


def test_a_snapshot_holds_what_is_current_and_the_archive_the_rest(ledger, writer):
    whole, done = Slot("report", "", "", complete=True), Slot("sales", "keys", "eu", complete=True)
    pending = Slot("sales", "keys", "us", behind=5.0)
    live = run(2, key="us", state=RunState.RUNNING)
    working = Attempt(2, 2, "sales", 1, 2.0)
    writer.commit(
        Changes(
            updates=[update(1, "report"), update(2, key="eu"), update(3, "report")],
            slots=[whole, done, pending],
            runs=[run(1, key="eu"), live],
            attempts=[Attempt(1, 1, "sales", 1, 1.0, 2.0, Outcome.SUCCEEDED), working],
            requests=[request(1, state=RequestState.SUCCEEDED), request(2)],
            facts=[Counters(position=3)],
        )
    )
    expected = Snapshot(
        [Counters(position=3)],
        [whole, pending],
        [update(3, "report")],
        [live],
        [working],
        [request(2)],
    )
    assert writer.snapshot() == ledger.snapshot() == expected
    for archive in (writer.archive, ledger.archive):
        assert archive.slot("sales", "keys", "eu") == done
        assert archive.slot("sales", "other", "eu") is None
        assert sorted(slot.key for slot in archive.slots("sales", "keys")) == ["eu", "us"]
        assert archive.head("sales", "keys", "eu") == update(2, key="eu")
        assert ids(archive.heads("report", "")) == [3]
        assert archive.run(1) == run(1, key="eu")
        assert archive.request(1).state is RequestState.SUCCEEDED
        assert archive.run(10**30) is None


def test_rows_are_replaced_and_dropped(ledger, writer):
    slots = [Slot("sales", "keys", key, woken=1) for key in ("eu", "us")]
    writer.commit(Changes(slots=slots, requests=[request(1)], facts=[Pause(""), Pause("sales")]))
    writer.commit(
        Changes(
            slots=[Slot("sales", "keys", "eu", complete=True)],
            dropped_slots=slots[1:],
            dropped_requests=[1],
            dropped_facts=[Pause("").identity],
        )
    )
    assert ledger.snapshot() == Snapshot(facts=[Pause("sales")])
    assert [slot.key for slot in ledger.archive.slots("sales", "keys")] == ["eu"]
    assert (ledger.facts(Pause), ledger.facts(Notice)) == ([Pause("sales")], [])
    assert ledger.revision() == 2


@pytest.mark.parametrize(
    "second",
    [
        Changes(runs=[run(2, key="eu", state=RunState.QUEUED)]),
        Changes(attempts=[Attempt(2, 1, "sales", 2, 1.0)]),
        Changes(updates=[update(2, receipt="abc")]),
    ],
    ids=["live run", "live attempt", "receipt"],
)
def test_the_schema_refuses_a_duplicate_and_the_rest_of_its_commit(ledger, writer, second):
    writer.commit(
        Changes(
            updates=[update(1, receipt="abc")],
            runs=[run(1, key="eu", state=RunState.RUNNING)],
            attempts=[Attempt(1, 1, "sales", 1, 1.0)],
        )
    )
    before = ledger.snapshot()
    second.slots = [Slot("report", "", "")]
    with pytest.raises(LedgerError, match="refused a change"):
        writer.commit(second)
    assert (writer.snapshot(), ledger.revision()) == (before, 1)


def test_what_the_rules_allow(ledger, writer):
    writer.commit(Changes(runs=[run(1, state=RunState.RUNNING)]))
    ad_hoc = [run(id, state=RunState.RUNNING, ad_hoc=True) for id in (3, 4)]
    writer.commit(
        Changes(
            runs=[run(2, state=RunState.QUEUED), run(1), *ad_hoc],
            updates=[update(1, receipt="abc"), update(2, "report", receipt="abc")],
        )
    )
    assert ids(ledger.snapshot().runs) == [2, 3, 4]
    assert writer.archive.has_receipt("report", "abc")
    assert not writer.archive.has_receipt("other", "abc")


@pytest.mark.parametrize(
    "text",
    ["a\0b", "bad\udc80", "\x01", "100% 'naïve' :x %(y)s 🌊", LONG],
    ids=["nul", "surrogate", "control", "signs", "long"],
)
def test_any_text_is_stored_and_found_again(ledger, writer, text):
    twin = text + "2"
    updates = [update(1, text, text, receipt=text, extra={text: text}), update(2, text, twin)]
    slot, failed = Slot(text, "keys", text, error=text), run(1, text, text, error=text)
    alert = Alert(1, "failed", text, text, 1.0, text)
    writer.commit(
        Changes(
            updates=updates,
            slots=[slot],
            runs=[failed],
            attempts=[Attempt(1, 1, text, 1, 1.0)],
            alerts=[alert],
            facts=[KnownName(text, text)],
            cursors=[CursorChange(text, {text: text})],
        )
    )
    assert ledger.archive.head(text, "keys", text) == updates[0]
    assert ledger.archive.slot(text, "keys", text) == slot
    assert ledger.archive.has_receipt(text, text)
    assert ledger.runs(job=text, key=text) == [failed]
    assert ledger.alerts(asset=text) == [alert]
    assert ledger.snapshot().facts == [KnownName(text, text)]
    assert ledger.cursor(text) == {text: text}


def test_numbers_that_json_lacks_are_kept(ledger, writer):
    slot = Slot("sales", "", "", started=math.inf, behind=-math.inf)
    writer.commit(Changes(slots=[slot], updates=[update(1, extra={"mean": math.nan, "n": 2**80})]))
    snapshot = ledger.snapshot()
    assert snapshot.slots == [slot]
    assert math.isnan(snapshot.heads[0].extra["mean"])
    assert snapshot.heads[0].extra["n"] == 2**80


def test_updates_between_two_positions(writer):
    keys = [f"k{n}" for n in range(150)]
    news = [update(n + 1, key=keys[n % 150], history=n == 3) for n in range(300)]
    writer.commit(Changes(updates=[*news, update(301, "other", "k0")]))

    def between(*arguments):
        return ids(writer.archive.updates_between("sales", "keys", *arguments))

    assert between(None, 1, 6) == [2, 3, 5, 6]
    assert between(["k0"], 0, 400) == [1, 151]
    assert between(["k1", "k0"], 1, 400) == [2, 151, 152]
    assert between(keys, 0, 400, 5) == [1, 2, 3, 5, 6]
    assert between(keys, 4, 400) == list(range(5, 301))
    assert between(keys[:10], 0, 400, 4) == [1, 2, 3, 5]
    assert between(keys[:10], 148, 153) == [151, 152, 153]
    assert between([], 0, 400) == []
    assert [writer.archive.head_at("sales", "keys", "k0", at).id for at in (1, 150, 151)] == [
        1,
        1,
        151,
    ]
    assert writer.archive.head_at("sales", "keys", "k1", 1) is None


def test_the_last_change_to_a_cursor_entry_wins(ledger, writer):
    writer.commit(Changes(cursors=[CursorChange("w", {"a": "1", "b": "1", "c": "1"})]))
    changes = [CursorChange("w", {"a": None, "b": "2"}), CursorChange("w", {"a": "3", "b": None})]
    writer.commit(Changes(cursors=changes))
    assert (ledger.cursor("w"), ledger.cursor("other")) == ({"a": "3", "c": "1"}, {})


def test_definitions_are_kept_with_a_revision_of_their_own(ledger, writer):
    assert (ledger.definitions(), ledger.graph_revision()) == (None, 0)
    graph, origin = Graph((Job("sales", (Step("sales"),)),)), Origin("module", "shop", "/srv")
    writer.commit(Changes(graph=graph, origin=origin))
    writer.commit(Changes(facts=[Pause("")]))
    assert (ledger.definitions(), ledger.graph_revision()) == ((graph, origin), 1)
    writer.commit(Changes(graph=Graph()))
    assert (ledger.definitions(), ledger.graph_revision()) == ((Graph(), origin), 2)


def test_a_throwaway_ledger_outlives_its_writer_and_shares_nothing():
    ledger = Ledger.throwaway()
    first = ledger.lock(Holder.here("simulate"))
    first.commit(Changes(facts=[Pause("")]))
    first.release()
    assert ledger.lock(Holder.here("simulate")).snapshot().facts == [Pause("")]
    assert Ledger.throwaway().snapshot() == Snapshot()


def test_many_slots_heads_and_events_are_fetched_together(writer):
    keys = [
        "eu",
        'a "quoted" \\ one',
        "zürich 🏔",
        "1",
        "null",
        "nul\0",
        LONG,
        *map(str, range(9, 40)),
    ]
    writer.commit(
        Changes(
            updates=[update(n, key=key) for n, key in enumerate([*keys, "left out", "eu"], 1)],
            slots=[Slot(job, "keys", key) for job in ("sales", "other") for key in keys],
        )
    )
    archive = writer.archive
    wanted = [("sales", "keys", key) for key in (*keys, "absent")]
    found = archive.slots_of([*wanted, ("other", "keys", "eu"), ("other", "daily", "1")])
    assert sorted((slot.job, slot.key) for slot in found) == sorted(
        [("other", "eu"), *(("sales", key) for key in keys)]
    )
    assert sorted(ids(archive.heads_of(wanted))) == [*range(2, len(keys) + 1), len(keys) + 2]
    events = archive.updates_between("sales", "keys", keys, 2, len(keys) + 1)
    assert ids(events) == list(range(3, len(keys) + 1))
