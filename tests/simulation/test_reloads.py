"""Definitions that change while there is state."""

from datetime import timedelta

import pytest

import headwater as hw
from tests.support.simulated import counts, fail, job, keys, simulate


@pytest.mark.parametrize(("when", "state"), [("30s", "cancelled"), ("90s", "succeeded")])
def test_a_run_whose_job_is_removed_succeeds_only_if_all_its_steps_ran(when, state):
    with hw.DAG("load", schedule="manual") as load:
        first, last = (hw.task(name, expected_duration="1m")(lambda: None)() for name in "ab")
        first >> last
    with simulate(load) as sim:
        sim.trigger("load")
        sim.advance(when)
        sim.reload([job("other", schedule="manual")])
        sim.advance("1h")
        assert [run.state for run in sim.runs()] == [state]


@pytest.mark.parametrize("name", ["other", "load"])
def test_a_job_or_scheme_that_was_away_when_its_run_ended_is_not_left_stale(name):
    load = job("load", "feed", seconds=60)
    with simulate(load) as sim:
        for wait in ("5m", "10s"):
            sim.update("feed")
            sim.advance(wait)
        for definition in (job(name, "feed", partitions=hw.Keys(["eu"])), load):
            sim.reload([definition])
            sim.advance("5m")
        assert sim.status("load").state == "fresh"


def test_a_start_moved_from_the_future_into_the_past_builds_only_the_newest():
    with simulate(job("a", partitions=hw.Daily("2026-04-01"))) as sim:
        sim.advance("1m")
        sim.reload([job("a", partitions=hw.Daily("2026-01-01"))])
        sim.advance("1h")
        assert keys(sim, "a") == ["2026-03-06"]


def test_a_stream_whose_start_moves_into_the_past_wakes_no_history():
    def definitions(start):
        days = hw.Daily(start)
        return [hw.Asset("e", partitions=days, complete="time"), job("a", "e", partitions=days)]

    with simulate(*definitions("2026-04-01")) as sim:
        sim.reload(definitions("2026-01-01"))
        sim.advance("1h")
        assert [key for key, state in sim.grid("a").items() if state != "missing"] == ["2026-03-06"]


@pytest.mark.parametrize(
    ("end", "built"),
    [(None, ["2026-03-07", "2026-03-08", "2026-03-09"]), ("2026-03-07", ["2026-03-09"])],
)
def test_a_new_end_keeps_what_fell_due_in_an_outage_and_reopens_no_history(end, built):
    with simulate(job("a", partitions=hw.Daily("2026-03-01", end=end))) as sim:
        sim.advance("1m")
        # Taken up without telling the running scheduler, as is an edit made while it is down.
        sim._take([job("a", partitions=hw.Daily("2026-03-01", end="2027-01-01"))], None)
        sim.outage("3d")
        sim.advance("1m")
        assert sorted(keys(sim, "a", after=1)) == built


def test_counts_agree_with_the_grid_when_empty_partitions_have_old_code():
    def skip_the_first(context):
        if context.partition.key == "2026-03-05":
            raise hw.Skip

    options = {"partitions": hw.Daily("2026-03-05"), "body": skip_the_first}
    with simulate(job("a", catchup=True, **options)) as sim:
        sim.advance("1m")
        sim.reload([job("a", code_version="2", **options)])
        sim.advance("1m")
        assert list(sim.grid("a").values()) == ["stale", "fresh"]
        assert "Partitions: 1 stale, 1 fresh." in sim.status("a").why


def test_a_build_outlives_the_removal_of_a_job_that_it_is_running():
    with simulate(job("z"), job("a", schedule="@daily", seconds=60)) as sim:
        sim.build()
        sim.advance("10s")
        sim.reload([job("z")])
        sim.advance("5m")
        assert counts(sim, "a", "z") == (1, 1)
        assert sim.runs("a")[0].ended is not None


def test_a_key_that_became_empty_without_running_stays_in_the_grid():
    def skip(context):
        raise hw.Skip

    source = job("a", partitions=hw.Keys(["x"]), body=skip)
    with simulate(source, job("b", "a", partitions=hw.Keys())) as sim:
        sim.advance("1m")
        sim.reload([source, job("b", partitions=hw.Keys())])
        assert list(sim.grid("b")) == ["x"]


def test_a_tick_that_waited_out_a_pause_does_not_run_a_job_that_is_now_manual():
    with simulate(job("a", schedule="@hourly")) as sim:
        sim.pause()
        sim.advance("90m")
        sim.reload([job("a", schedule="manual")])
        sim.resume()
        sim.advance("1h")
        assert counts(sim, "a") == (0,)


def test_removing_one_member_of_a_schedule_keeps_the_tick_for_the_others():
    with simulate(job("a"), job("b"), hw.Schedule("@daily", ["a", "b"])) as sim:
        sim.pause()
        sim.advance("25h")
        sim.reload([job("a"), hw.Schedule("@daily", ["a"])])
        sim.resume()
        sim.advance("1m")
        assert counts(sim, "a") == (1,)


@pytest.mark.parametrize(
    "partitions", [None, hw.Keys(["x"]), hw.Hourly("2026-03-01"), hw.Monthly("2026-01")]
)
def test_a_partition_that_is_no_longer_declared_is_no_longer_overdue(partitions):
    with simulate(hw.Asset("e", partitions=hw.Daily("2026-03-01"), due_by="0 9 * * *")) as sim:
        sim.advance("10h")
        assert sim.status("e").late
        sim.reload([hw.Asset("e", partitions=partitions, due_by="0 9 * * *")])
        assert not sim.status("e").late


def writer(name, *reads, body=lambda context: 1, **options):
    days = hw.Daily("2026-03-03")
    return hw.task(name=name, reads=list(reads), writes=["d"], partitions=days, **options)(body)


def states(sim, name):
    return " ".join(sim.grid(name).values())


def test_a_new_writer_takes_over_the_history_of_an_asset():
    window = job("window", hw.Window("d", -6, 0), partitions=hw.Daily("2026-03-03"))
    with simulate(writer("old", catchup=True), window) as sim:
        sim.advance("1h")
        built = len(sim.runs())
        sim.reload([writer("new", catchup=True), window])
        sim.advance("1h")
        assert [(run.job, run.partition) for run in sim.runs()[built:]] == [
            ("new", "2026-03-06"),
            ("window", "2026-03-06"),
        ]
        assert states(sim, "d") == "fresh fresh fresh fresh"


@pytest.mark.parametrize("absence", [False, True])
def test_a_new_writer_takes_over_a_correction_and_no_failure(absence):
    feed, broken = hw.Asset("e", partitions=hw.Daily("2026-03-03")), []
    with simulate(feed, writer("old", "e", body=lambda context: broken and fail(context))) as sim:
        sim.mark("e")
        sim.backfill("old")
        sim.advance("1h")
        broken.append(True)
        sim.trigger("old", "2026-03-03")
        sim.advance("1h")
        if absence:
            sim.reload([feed])
        else:
            sim.pause("old")
        sim.update("e", "2026-03-04")
        sim.advance("1h")
        sim.reload([feed, writer("new", "e")])
        sim.advance("1h")
        assert sorted(keys(sim, "new")) == ["2026-03-04", "2026-03-06"]
        assert states(sim, "d") == "missing fresh fresh fresh"


@pytest.mark.parametrize(("catchup", "past"), [(False, "stale"), (True, "fresh")])
def test_a_new_writer_with_another_code_version_is_a_change_of_code(catchup, past):
    with simulate(writer("old", catchup=True)) as sim:
        sim.advance("1h")
        sim.reload([writer("new", catchup=catchup, code_version="2")])
        sim.advance("1h")
        assert states(sim, "d") == f"{past} {past} {past} fresh"
        assert counts(sim, "new") == (4 if catchup else 1,)


def test_an_asset_takes_over_no_partition_that_has_no_value():
    with simulate(writer("old", body=lambda context: None, catchup=True)) as sim:
        sim.advance("1h")
        sim.reload([job("d", partitions=hw.Daily("2026-03-03"))])
        sim.advance("1h")
        assert states(sim, "d") == "missing missing missing fresh"


def test_a_pull_keeps_its_deadline_when_a_load_takes_its_target_away():
    above = [hw.Asset("feed"), job("orders", "feed", seconds=60, max_lag="downstream")]
    with simulate(*above, job("board", "orders", seconds=60, max_lag="10m")) as sim:
        sim.update("feed")
        sim.advance("20m")
        sim.update("feed")
        while len(sim.runs("orders")) < 2:
            sim.advance("30s")
        sim.reload([*above, job("board", "orders", seconds=60, schedule="0 12 * * *")])
        sim.advance("70s")
        assert "needs it by 2026-03-07 00:30:00 UTC" in sim.status("board").why


@pytest.mark.parametrize("name", ["a", "other"])
def test_an_attempt_keeps_its_place_in_a_pool_when_its_job_or_its_scheme_goes(name):
    pool = hw.Pool("db", 1)
    with simulate(job("a", pool=pool, seconds=60)) as sim:
        sim.advance("10s")
        sim.reload([job(name, pool=pool, seconds=60, partitions=hw.Keys(["x"]))])
        sim.advance("5m")
        old, new = sim.runs()
        assert new.started == old.ended


@pytest.mark.parametrize("rest", [[], [job("a", seconds=60)]], ids=["removed", "unpooled"])
def test_an_attempt_that_may_outlive_its_scheduler_keeps_the_pool_that_it_took(monkeypatch, rest):
    monkeypatch.setattr("headwater.simulate.world.World.lease_seconds", 30.0)  # as on Dask
    pool = hw.Pool("db", 1)
    with simulate(job("a", pool=pool, seconds=60)) as sim:
        sim.advance("10s")
        sim.reload([job("b", pool=pool), *rest])
        sim.outage("1s")
        expires = sim.now + timedelta(seconds=30)
        sim.advance("5m")
        assert sim.runs("b")[0].started == expires
