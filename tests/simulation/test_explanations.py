"""What `why` says: true of the very slot that was asked about, and never nothing."""

import headwater as hw
from tests.support.simulated import at, fail, job, simulate

DAYS = hw.Daily("2026-03-01")


def test_a_tick_is_promised_only_to_the_partitions_that_it_will_run():
    with simulate(job("a", partitions=DAYS, schedule="0 */8 * * *")) as sim:
        sim.advance("1h")
        assert sim.status("a", "2026-03-06").next_run == at("2026-03-07T08:00Z")
        assert sim.status("a", "2026-03-02").next_run is None
        assert sim.status("a", "2026-03-09").next_run == at("2026-03-10T00:00Z")
        sim.advance("8h")
        assert sim.status("a").next_run == at("2026-03-08T00:00Z")


def test_the_tick_of_a_condition_is_promised_once_it_is_all_that_is_lacking():
    with simulate(job("c", schedule=hw.Asset("a") & hw.Cron("@daily"))) as sim:
        sim.advance("1h")
        assert sim.status("c").next_run is None
        assert "It runs next when the condition" in sim.status("c").why
        sim.update("a")
        assert sim.status("c").next_run == at("2026-03-08T00:00Z")


def test_a_condition_names_the_partition_that_it_lacks():
    hours = hw.Asset("h", partitions=hw.Hourly("2026-03-06"))
    with simulate(hours, job("c", schedule=[hours], partitions=DAYS)) as sim:
        sim.update("h", "2026-03-06T00:00+00:00")
        assert "h[2026-03-06T01:00+00:00]" in sim.status("c").why


def test_a_failed_slot_says_what_would_move_it():
    with simulate(job("a", body=fail), job("b", "a")) as sim:
        sim.advance("1m")
        assert sim.status("a").why.endswith("new code or `headwater runs retry 1`.")
        assert "It runs next" not in sim.status("b").why


def test_a_running_parent_is_not_also_called_missing():
    with simulate(job("a", seconds=60), job("b", "a", max_lag="1h")) as sim:
        sim.advance("1s")
        status = sim.status("b")
        assert "a, which has work under way" in status.why
        assert "missing" not in status.why
        assert status.next_run is None


def test_growing_keys_say_that_there_are_none_yet():
    with simulate(job("a", partitions=hw.Keys())) as sim:
        assert "no keys yet" in sim.status("a").why


def test_a_backfill_is_named_for_the_parents_that_it_pulls_and_when_paused():
    jobs = job("a", partitions=DAYS, seconds=60), job("b", "a", partitions=DAYS)
    with simulate(*jobs, workers=2) as sim:
        backfill = sim.backfill("b", "2026-03-01", "2026-03-05")
        sim.steer(backfill, "pause")
        why = sim.status("a", "2026-03-01").why
        assert f"Backfill {backfill} asks for it. Backfill {backfill} is paused." in why
        assert "history" not in why


def test_lateness_is_traced_to_the_failing_one_of_several_writers():
    @hw.task(writes=["w"], schedule="*/10 * * * *")
    def good(): ...

    @hw.task(writes=["w"], schedule="*/15 * * * *")
    def bad(context):
        fail(context)

    with simulate(good, bad, job("r", "w", max_lag="3m")) as sim:
        sim.advance("40m")
        assert sim.status("r").late
        assert "of bad failed" in sim.status("r").why
        assert "of bad failed" in sim.status("w").why


def test_an_asset_with_an_overdue_partition_is_not_fresh():
    with simulate(hw.Asset("landing", partitions=DAYS, due_by="0 14 * * *")) as sim:
        sim.update("landing", "2026-03-05")
        sim.advance("15h")
        assert sim.status("landing").state == "missing"
        sim.update("landing", "2026-03-06")
        assert sim.status("landing").state == "fresh"


def test_a_deadline_missed_in_an_outage_is_named_by_its_own_time():
    with simulate(hw.Asset("landing", partitions=DAYS, due_by="0 14 * * *")) as sim:
        sim.outage("3d")
        sim.advance("1m")
        assert "landing[2026-03-06] was due by 2026-03-07 14:00" in sim.alerts()[0].message
        assert "landing[2026-03-06] was due by 2026-03-07 14:00" in sim.status("landing").why


def test_a_partition_that_nobody_wants_yet_names_the_past_that_it_lacks():
    with simulate(job("a", partitions=DAYS, depends_on_past=True, schedule="manual")) as sim:
        assert "the partition before it, a[2026-03-01]" in sim.status("a", "2026-03-02").why


def test_a_period_that_its_condition_passed_over_is_promised_no_run():
    with simulate(job("a", partitions=DAYS, schedule=hw.Asset("u"))) as sim:
        sim.advance("2d1h")
        sim.update("u")
        sim.advance("1h")
        assert sim.status("a", "2026-03-07").why.endswith("A backfill builds this one.")


def test_why_names_as_lacking_only_what_a_run_would_wait_for():
    with simulate(job("ticked", "x", schedule="@hourly"), job("eager", "x")) as sim:
        sim.advance("1m")
        roots = [sim._outlook().why(name).root for name in ("ticked", "eager")]
        assert roots == [("ticked", ""), ("x", "")]
        sim.advance("1h")
        assert (len(sim.runs("ticked")), len(sim.runs("eager"))) == (1, 0)


def test_a_past_partition_is_called_history_only_when_it_is_left_behind():
    days = hw.Daily("2026-03-01")
    with simulate(job("a", partitions=days), job("b", "a", partitions=days)) as sim:
        sim.backfill("b", "2026-03-01", "2026-03-02")
        sim.advance("1h")
        assert (
            "history" not in sim.status("a", "2026-03-01").why + sim.status("b", "2026-03-01").why
        )
        sim.reload([job("a", partitions=days, code_version="2"), job("b", "a", partitions=days)])
        assert "It is history" in sim.status("a", "2026-03-01").why


def test_an_external_asset_is_not_fresh_while_its_newest_period_has_not_come():
    drop = hw.Asset("drop", partitions=DAYS)
    stream = hw.Asset("stream", partitions=DAYS, complete="time")
    with simulate(drop, stream) as sim:
        sim.update("drop", "2026-03-05")
        sim.update("stream", "2026-03-05")
        assert (sim.status("drop").state, sim.status("stream").state) == ("missing", "fresh")
        assert "No update to drop[2026-03-06]" in sim.status("drop").why
        sim.update("drop", "2026-03-06")
        assert sim.status("drop").state == "fresh" and "No update" not in sim.status("drop").why
        sim.advance("1d")
        assert sim.status("drop").state == "missing"


def test_the_start_of_another_partition_is_not_promised_to_one_that_is_blocked():
    drop = hw.Asset("drop", partitions=DAYS)
    with simulate(drop, job("a", "drop", partitions=DAYS, seconds=600), workers=1) as sim:
        sim.advance("1m")
        for day in ("2026-03-01", "2026-03-02"):
            sim.update("drop", day)
            sim.advance("1m")
        why = sim.status("a").why
        assert "waits for the first update to drop[2026-03-06]" in why
        assert "The next to start is a[2026-03-02]" in why and "it starts at" not in why


def test_a_condition_that_a_run_has_consumed_is_not_said_to_be_open():
    with simulate(job("c", schedule=[hw.Asset("a")], seconds=600)) as sim:
        sim.update("a")
        sim.advance("1m")
        assert "Does not hold" not in sim.status("c").why
        sim.advance("1h")
        assert "Does not hold yet: a" in sim.status("c").why


def test_a_fresh_job_names_the_history_that_earlier_code_built():
    with simulate(job("a", partitions=DAYS, catchup=True)) as sim:
        sim.advance("1h")
        sim.reload([job("a", partitions=DAYS, code_version="2")])
        sim.advance("1h")
        assert sim.status("a").state == "fresh"
        assert "built 5 past partitions" in sim.status("a").why
        sim.backfill("a", only="stale")
        sim.advance("1h")
        assert "past partition" not in sim.status("a").why


def test_a_large_backfill_is_named_by_the_partitions_in_its_range_alone():
    hours = hw.Hourly("2025-01-01")
    jobs = [job(name, partitions=hours, schedule="manual", seconds=60) for name in "ab"]
    with simulate(*jobs) as sim:
        id = sim.backfill(["a", "b"], "2025-02-01", "2025-12-31", concurrency=1)
        for name in "ab":
            assert f"ackfill {id}" in sim.status(name, "2025-06-01T00:00+00:00").why
            assert f"ackfill {id}" not in sim.status(name, "2025-01-15T00:00+00:00").why
