"""What the service shows of a scheduler at work."""

import msgspec
import pytest

import headwater as hw
from headwater import simulate
from headwater.ledger import Ledger
from headwater.model.commands import NewUpdate, SetPaused
from headwater.model.errors import NotFoundError, UsageError
from headwater.service import NoReplyError, Service
from headwater.service.forecast import forecast
from headwater.service.paging import every
from headwater.service.sending import through_inbox
from tests.service.conftest import START

landing = hw.Asset("landing", uri="s3://lake/landing/")


@hw.asset(reads=[landing], expected_duration="10s")
def cleaned(): ...


@hw.asset(schedule="* * * * *")
def source(): ...


@hw.asset(max_lag="2m")
def left(source): ...


@hw.asset(max_lag="2m")
def right(source): ...


@hw.asset(partitions=hw.Daily("2026-01-01"), schedule="manual", expected_duration="10s")
def sales(): ...


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


def test_an_empty_ledger_shows_nothing_and_fails_nowhere(tmp_path):
    with Ledger.throwaway() as ledger:
        service = Service(ledger, str(tmp_path))
        assert service.assets.statuses().items == service.runs.page().items == []
        assert service.assets.summary().total == 0
        assert service.operations.health().scheduler is None
        assert service.operations.upcoming() == service.assets.troubles() == []


def test_a_run_as_public_json(bench):
    bench = bench(landing, cleaned)
    bench.service.operations.record([NewUpdate("s3a://lake/landing", extra={"n": 1})])
    bench.advance(60)
    (run,) = msgspec.json.decode(msgspec.json.encode(bench.service.runs.page()))["items"]
    assert (run["partition"], run["state"], run["attempts"]) == (None, "succeeded", 1)
    assert (run["started"], run["ended"]) == ("2026-03-10T00:00:00Z", "2026-03-10T00:00:10Z")
    assert run["cause"]["kind"] in ("missing", "updated")
    assert run["cause"]["text"].endswith(".")


def test_pages_cover_a_list_once(bench):
    bench = bench(source, left, right)
    bench.advance(600)
    service = bench.service
    runs = list(every(lambda cursor: service.runs.page(cursor=cursor, limit=4)))
    assert len(runs) > 12
    assert runs == service.runs.page(limit=1000).items
    assert service.runs.page(limit=len(runs)).next is None
    rows = every(lambda cursor: service.assets.statuses(cursor=cursor, limit=2))
    assert [row.name for row in rows] == ["source", "left", "right"]
    assert service.assets.statuses(search="IGH").total == 1


@pytest.mark.parametrize(
    ("call", "field"),
    [
        (lambda s: s.runs.page(cursor="abc"), "cursor"),
        (lambda s: s.runs.page(limit=10_001), "limit"),
        (lambda s: s.runs.page(job="sales", partition="2026-13-01"), "partition"),
        (lambda s: s.runs.page(job="nobody"), "job"),
        (lambda s: s.runs.show(-1), "run"),
        (lambda s: s.assets.statuses(states=["red"]), "state"),
        (lambda s: s.assets.rows("sales", limit=0), "limit"),
        (lambda s: s.partitions.grid("sales", newest=0), "newest"),
        (lambda s: s.requests.trigger("cleaned", params=[1]), "params"),
        (lambda s: s.requests.trigger("cleaned", params={"a": "\ud800"}), "params"),
        (lambda s: s.operations.record([]), "updates"),
        (lambda s: s.operations.record([NewUpdate("landing", extra=nested(65))]), "extra"),
        (lambda s: s.operations.record([NewUpdate("landing", extra={"a": "x" * 2**21})]), "extra"),
        (lambda s: s.operations.record([NewUpdate("landing", receipt="a\x00")]), "id"),
        (lambda s: forecast(s, simulate.forecast, 0), "for"),
    ],
)
def test_bad_input_names_its_field(bench, call, field):
    with pytest.raises(UsageError) as refusal:
        call(bench(landing, cleaned, sales).service)
    assert refusal.value.field == field


def test_many_updates_are_stored_together_or_not_at_all(bench):
    service = bench(landing, cleaned).service
    with pytest.raises(NotFoundError):
        service.operations.record([NewUpdate("landing"), NewUpdate("nowhere")])
    assert service.assets.updates("landing").items == []
    ids = service.operations.record([NewUpdate("landing", extra={"n": n}) for n in (1, 2)]).updates
    stored = service.assets.updates("landing").items
    assert [(each.id, each.extra["n"]) for each in stored] == [(ids[1], 2), (ids[0], 1)]


def test_a_command_that_nobody_answers_says_that_it_is_stored(bench):
    bench = bench(source)
    service = bench.another_service(deliver=through_inbox(bench.ledger, 0))
    with pytest.raises(NoReplyError, match="is stored"):
        service.send(SetPaused(True))
    bench.world.scheduler.nudge()
    bench.advance(5)
    assert bench.service.operations.health().paused


def test_troubles_are_grouped_by_their_root(bench):
    bench = bench(source, left, right)
    bench.advance(90)
    bench.failing.add("source")
    bench.advance(640)
    (trouble,) = bench.service.assets.troubles()
    assert trouble.root.name == "source"
    assert {row.name for row in trouble.affected} == {"source", "left", "right"}
    assert "no rows" in trouble.cause.text
    summary = bench.service.assets.summary()
    assert (summary.late, summary.troubled, summary.states["failed"]) == (2, 3, 1)


def test_a_failed_partition_is_the_cause_of_its_jobs_trouble(bench):
    bench = bench(sales)
    bench.failing.add("sales")
    bench.service.requests.trigger("sales", "2026-02-01")
    bench.advance(60)
    (trouble,) = bench.service.assets.troubles()
    assert (trouble.root.partition, trouble.cause.kind) == ("2026-02-01", "failed")


def test_a_failed_update_is_the_cause_of_its_jobs_trouble(bench):
    bench = bench(hw.task(name="each", reads=["inbox"], per_update=True)(lambda: None))
    bench.failing.add("each")
    bench.service.operations.record([NewUpdate("inbox")])
    bench.advance(60)
    (trouble,) = bench.service.assets.troubles()
    assert (trouble.root.name, trouble.cause.kind) == ("each", "failed")


def test_a_build_that_joins_a_run_shares_its_failure(bench):
    bench = bench(sales)
    bench.failing.add("sales")
    first, id = (bench.service.requests.build(["sales"]).id for _ in range(2))
    bench.advance(60)
    request = bench.service.requests.show(id)
    assert request.state == "failed"
    assert [run.request for run in bench.service.runs.failures(request, 10)] == [first]


def test_lag_rises_from_a_change_until_a_run_absorbs_it(bench):
    bench = bench(landing, cleaned)
    for seconds in (100, 4, 96):
        bench.service.operations.record([NewUpdate("landing")])
        bench.advance(seconds)
    points = bench.service.assets.lag("cleaned")
    corners = [(point.time.timestamp() - START, point.lag_seconds) for point in points]
    # The update at 104 comes during a run, so lag falls only to its age when that run ends.
    assert corners[-7:] == [(10, 0), (100, 0), (110, 10), (110, 6), (120, 16), (120, 0), (200, 0)]


def test_a_run_shows_each_step_and_what_it_waits_for(bench):
    with hw.DAG("publish", schedule="manual") as publish:

        @hw.task
        def build(): ...

        @hw.task(retries=1, retry_delay="1m")
        def upload(built): ...

        @hw.task
        def announce(uploaded): ...

        announce(upload(build()))

    bench = bench(publish)
    bench.failing.add("upload")
    bench.service.requests.trigger("publish")
    bench.advance(10)
    run = bench.service.runs.show(1)
    assert [step.state for step in run.steps] == ["succeeded", "retrying", "waiting"]
    assert (run.waiting.kind, run.waiting.time) == ("retry_delay", run.steps[1].retry_at)
    bench.advance(600)
    run = bench.service.runs.show(1)
    assert [step.state for step in run.steps] == ["succeeded", "failed", "not_run"]
    assert [attempt.error for attempt in run.steps[1].attempts] == ["ValueError: no rows"] * 2
    bench.reload([source])
    assert len(bench.service.runs.page(job="publish").items) == 1
    steps = bench.service.runs.show(1).steps
    assert [step.name for step in steps] == ["build", "upload", "announce"]


def test_time_left_follows_the_pace_and_ignores_a_pause(bench):
    bench = bench(sales)
    requests = bench.service.requests
    backfill = requests.backfill(["sales"], "2026-01", "2026-01", concurrency=1)
    assert requests.preview(backfill).elapsed_seconds == 310
    id = requests.start(backfill).id
    assert requests.show(id).left_seconds is None
    bench.advance(45)
    assert requests.steer(id, "pause").left_seconds is None
    bench.advance(3600)
    requests.steer(id, "resume")
    bench.advance(50)
    progress = requests.show(id)
    assert (progress.done, progress.total, progress.left_seconds) == (10, 31, 210)


def test_a_forecast_changes_nothing_that_is_shown(bench):
    bench = bench(source, left)
    bench.advance(90)
    service = bench.service
    before = service.assets.why("left")
    found = forecast(service, simulate.forecast, 3600)
    assert {job.job: job.runs for job in found.jobs}["source"] == 60
    assert found.workers == 2
    assert service.assets.why("left") == before
    assert service.operations.upcoming()[0].time == found.planned[0].start


def test_a_failure_does_not_move_the_time_of_the_last_update(bench):
    bench = bench(landing, cleaned)
    for failing, state in (((), "fresh"), (("cleaned",), "failed")):
        bench.failing = set(failing)
        bench.service.operations.record([NewUpdate("landing")])
        bench.advance(60)
        (row,) = [each for each in bench.service.assets.statuses().items if each.name == "cleaned"]
        assert (row.state, row.updated.timestamp()) == (state, START + 10)
