"""The ledger is read once for each change, and a slow reading is kept a bounded time."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

import headwater as hw
from headwater.model.commands import NewUpdate, RecordUpdates
from tests.support.waiting import eventually

landing = hw.Asset("landing")
UPDATE = RecordUpdates((NewUpdate("landing"),))


@hw.asset(max_lag="1h")
def source(): ...


@pytest.fixture
def cost(monkeypatch):
    """Make each part of a reading seem to take so many seconds."""

    def set_cost(seconds):
        ticks = itertools.count(0, seconds)
        monkeypatch.setattr("headwater.service.present.time.thread_time", lambda: next(ticks))

    return set_cost


def state(service):
    return service.assets.statuses(["landing"]).items[0].state


def reading(service):
    with service.read() as current:
        return current


def test_a_quick_reading_lasts_until_the_ledger_or_the_graph_moves(bench, cost):
    cost(0)
    bench = bench(landing)
    service = bench.service
    first, topology = reading(service), service.topology
    assert reading(service) is first
    bench.world.apply(UPDATE)
    assert state(service) == "fresh"
    assert service.topology is topology
    bench.reload([landing, source])
    assert service.assets.statuses().total == 2


def test_lag_grows_while_the_ledger_stands_still(bench, cost):
    cost(0)
    bench = bench(source)
    bench.advance(10)
    service = bench.service
    first = reading(service)
    assert service.assets.statuses().items[0].lag_seconds == 10
    bench.world.now += 50
    assert service.assets.statuses().items[0].lag_seconds == 60
    assert reading(service) is first


def test_a_slow_reading_is_kept_but_not_past_ones_own_command(bench, cost):
    cost(0.1)
    bench = bench(landing)
    service = bench.service
    assert state(service) == "missing"
    bench.world.apply(UPDATE)
    assert state(service) == "missing"
    bench.world.now += 3
    assert state(service) == "fresh"
    assert service.operations.set_paused(True).paused


@pytest.mark.parametrize(("seconds", "at_first"), [(3, "missing"), (60, "fresh")])
def test_a_reading_that_has_just_run_out_is_renewed_ahead(bench, cost, seconds, at_first):
    cost(0.1)
    bench = bench(landing)
    service = bench.another_service(renew_ahead=True)
    assert state(service) == "missing"
    bench.world.apply(UPDATE)
    bench.world.now += seconds
    assert state(service) == at_first
    eventually(lambda: state(service) == "fresh")


def test_threads_share_one_service_while_the_ledger_moves(bench, cost):
    cost(0)
    bench = bench(landing, source)
    service = bench.service

    def look(_):
        return service.assets.why("source").name, service.assets.summary().total

    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(look, range(200))
        for _ in range(20):
            bench.world.apply(UPDATE)
        assert set(answers) == {("source", 2)}
    assert service.revision() == bench.ledger.revision()
