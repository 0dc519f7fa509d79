"""When the kept reading catches up with the ledger, and how much work that is."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

import headwater as hw
from headwater.ledger import commits
from headwater.model.commands import NewUpdate, RecordUpdates
from tests.support.simulated import job

landing = hw.Asset("landing")
UPDATE = RecordUpdates((NewUpdate("landing"),))


@hw.asset(max_lag="1h")
def source(): ...


@pytest.fixture
def cost(monkeypatch):
    """Make each catching up seem to take so many seconds."""

    def set_cost(seconds):
        ticks = itertools.count(0, seconds)
        monkeypatch.setattr("headwater.service.present.time.thread_time", lambda: next(ticks))

    return set_cost


def state(service):
    return service.assets.statuses(["landing"]).items[0].state


def reading(service):
    with service.read() as current:
        return current


def test_a_reading_lasts_until_the_graph_changes(bench):
    bench = bench(landing)
    service = bench.service
    first = reading(service)
    bench.world.apply(UPDATE)
    assert state(service) == "fresh"
    bench.reload([landing])
    assert reading(service) is first
    bench.reload([landing, source])
    assert service.assets.statuses().total == 2


def test_a_commit_costs_only_the_statuses_that_it_reaches(bench):
    others = [job(f"other_{n}", schedule="@hourly") for n in range(50)]
    bench = bench(landing, job("clean", "landing"), job("report", "clean"), *others)
    bench.advance(60)
    service = bench.service
    service.assets.summary()
    kept = reading(service).kept
    before = kept.worked_out
    bench.world.now += 60
    service.assets.summary()
    assert kept.worked_out == before
    bench.world.apply(UPDATE)
    bench.world.run_until(bench.world.now + 60)
    assert service.assets.summary().on_time == 3
    assert kept.worked_out == before + 3


def test_a_reader_that_the_lists_have_left_behind_starts_again(bench, monkeypatch):
    monkeypatch.setattr(commits, "KEPT_ROWS", 40)
    bench = bench(landing)
    service = bench.service
    first = reading(service)
    for _ in range(50):
        bench.world.apply(UPDATE)
    with bench.ledger.database.connection() as connection:
        assert 0 < connection.sql("SELECT count(*) FROM commits")[0][0] <= 12
    assert state(service) == "fresh"
    assert reading(service) is not first


def test_the_queries_of_one_page_see_one_moment(bench):
    bench = bench(landing)
    service = bench.service
    with service.one_moment():
        assert state(service) == "missing"
        bench.world.apply(UPDATE)
        assert state(service) == "missing"
        assert service.operations.set_paused(True).paused
    assert state(service) == "fresh"


def test_lag_grows_while_the_ledger_stands_still(bench):
    bench = bench(source)
    bench.advance(10)
    service = bench.service
    first = reading(service)
    assert service.assets.statuses().items[0].lag_seconds == 10
    bench.world.now += 50
    assert service.assets.statuses().items[0].lag_seconds == 60
    assert reading(service) is first


def test_a_server_rests_after_slow_work_but_not_past_ones_own_command(bench, cost):
    cost(0.1)
    bench = bench(landing)
    service = bench.another_service(serving=True)
    assert state(service) == "missing"
    bench.world.apply(UPDATE)
    assert state(service) == "missing"
    bench.world.now += 0.5
    assert state(service) == "fresh"
    assert service.operations.set_paused(True).paused


def test_threads_share_one_service_while_the_ledger_moves(bench):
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
