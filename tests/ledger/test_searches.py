"""Filters by time and counts of runs, against a plain list of the same runs."""

import random
from collections import Counter

import pytest

from headwater.ledger import codec, schema, searches
from headwater.ledger.statements import Statement, insertion
from headwater.model.access import Action
from headwater.model.reasons import Reason, Why
from headwater.model.records import Run, RunState
from headwater.model.times import to_datetime
from headwater.service import Service
from headwater.service.audit import audit
from headwater.service.paging import every


@pytest.fixture
def service(ledger, tmp_path):
    return Service(ledger, str(tmp_path / "store"))


def store(ledger, runs):
    rows = [
        {name: getattr(run, name) for name in schema.runs.columns if name != "body"}
        | {"state": run.state.value, "body": codec.encode(run)}
        for run in runs
    ]
    with ledger.database.transaction(write=True) as connection:
        connection.many(Statement(insertion(schema.runs)), rows)


def test_runs_are_listed_and_counted_by_any_filters(service, monkeypatch):
    chance, runs, time = random.Random(1), [], 1e9
    for id in sorted(chance.sample(range(1, 2000), 300)):  # with the gaps that `gc` leaves
        time += chance.choice([0, 0, 1, 60])
        job, key, state = chance.choice("ab"), chance.choice("xyz"), chance.choice(list(RunState))
        runs.append(Run(id, job, "", key, Reason(Why.BUILD), time, time, state, ad_hoc=True))
        runs[-1].request = chance.choice([None, 1, 2])
    store(service.ledger, runs)
    for _ in range(60):
        since, until = sorted(chance.choice(runs).created + chance.choice([0, 0.5]) for _ in "ab")
        job, key, request = (chance.choice([None, each]) for each in ("a", "x", 1))
        matching = [
            run
            for run in reversed(runs)
            if since <= run.created < until
            if job in (None, run.job) and key in (None, run.key) and request in (None, run.request)
        ]
        filters = {"job": job, "partition": key, "request": request}
        filters |= {"since": str(to_datetime(since)), "until": str(to_datetime(until))}
        listed = every(lambda at, given=filters: service.runs.page(**given, cursor=at, limit=40))
        assert [run.id for run in listed] == [run.id for run in matching]
        counted = service.runs.count(**filters)
        assert +Counter(counted.counts) == Counter(run.state for run in matching)
        assert counted.at_least == []
    monkeypatch.setattr(searches, "MOST_COUNTED", 10)
    counted = service.runs.count()
    assert set(counted.counts.values()) == {10} and counted.at_least == list(RunState)


def test_a_search_of_the_trail_goes_on_past_the_stretch_that_it_reads(service, monkeypatch):
    monkeypatch.setattr(searches, "MOST_ACTIONS_READ", 7)
    names = ["a_b", "axb", 'é"%', "a_b2"] * 10
    for number, name in enumerate(names):
        older = number % 3 == 0  # from before entries kept their names
        action = Action(number, "ana", "token", "pause", name, names=() if older else (name,))
        service.ledger.access.record(action)
    for name in ("a_b", 'é"%'):
        found = every(lambda at, it=name: audit(service, None, about=it, cursor=at, limit=1))
        wanted = [number for number, each in enumerate(names) if each == name]
        assert [entry.time.timestamp() for entry in found] == wanted[::-1]
