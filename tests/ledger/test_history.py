import itertools
import random

from headwater.ledger import Holder
from headwater.model.records import Alert, Attempt, Outcome, RequestState, RunState
from headwater.model.storage import Changes
from tests.ledger.rows import ids, request, run, update


def test_every_filter_of_runs_pages_through_exactly_its_matches(ledger, writer):
    pick = random.Random(7).choice
    runs = [
        run(id, pick("ab"), pick("xy"), pick(list(RunState)), request=pick([1, None]), ad_hoc=True)
        for id in range(1, 121)
    ]
    writer.commit(Changes(runs=runs))
    for job, key, states, asked in itertools.product(
        (None, "a"), (None, "x"), (None, ["failed"], ["queued", "succeeded"]), (None, 1)
    ):
        found, before = [], None
        while page := ledger.runs(
            job=job, key=key, states=states, request=asked, before=before, limit=7
        ):
            assert len(page) <= 7
            found += page
            before = page[-1].id
        assert found == [
            each
            for each in reversed(runs)
            if job in (None, each.job)
            and key in (None, each.key)
            and asked in (None, each.request)
            and each.state in (states or list(RunState))
        ]


def test_pages_of_updates_requests_alerts_and_attempts(ledger, writer):
    writer.commit(
        Changes(
            updates=[update(1, key="eu"), update(2, "report"), update(3, key="us")],
            requests=[request(1, state=RequestState.FAILED), request(2, "trigger"), request(3)],
            alerts=[Alert(1, "late", "a", "", 1.0, ""), Alert(2, "failed", "b", "", 2.0, "")],
            attempts=[Attempt(id, 1, "a", id, 1.0, 2.0, Outcome.FAILED) for id in (1, 2)],
        )
    )
    assert ids(ledger.updates()) == [3, 2, 1]
    assert ids(ledger.updates("sales", before=3)) == ids(ledger.updates("sales", key="eu")) == [1]
    assert (ledger.update(2).asset, ledger.update(4)) == ("report", None)
    assert ids(ledger.requests("backfill")) == [3, 1]
    assert (ids(ledger.requests(live=True)), ids(ledger.requests(live=False))) == ([3, 2], [1])
    assert ids(ledger.alerts(limit=1)) == ids(ledger.alerts(kind="failed")) == [2]
    assert (ids(ledger.attempts(1)), ledger.attempts(2)) == ([1, 2], [])


def test_each_run_is_counted_once_across_rewrites_and_writers(ledger, writer):
    writer.commit(Changes(runs=[run(1), run(2, state=RunState.RUNNING)]))
    assert ledger.run_counts() == {("sales", "succeeded"): 1, ("sales", "running"): 1}
    writer.commit(Changes(runs=[run(1)]))
    writer.release()
    second = ledger.lock(Holder.here("serve"))
    for _ in range(2):
        second.commit(Changes(runs=[run(1), run(2), run(3, state=RunState.FAILED)]))
    second.release()
    assert ledger.run_counts() == {("sales", "succeeded"): 2, ("sales", "failed"): 1}


def test_each_destination_has_its_own_place_among_the_alerts(ledger, writer):
    writer.commit(Changes(alerts=[Alert(id, "late", "a", "", id * 10.0, "") for id in (1, 2, 3)]))
    ledger.mark_delivered("pager", 1)
    ledger.mark_delivered("pager", 2)
    assert ids(ledger.undelivered_alerts("pager")) == [3]
    assert ids(ledger.undelivered_alerts("mail", limit=2)) == [1, 2]
    for destination in ("mail", "pager"):
        ledger.enrol(destination, since=20)
    assert ids(ledger.undelivered_alerts("mail")) == [2, 3]
    assert ids(ledger.undelivered_alerts("pager")) == [3]
