"""Checks: what is refused, what is held back, and how it is mended."""

from datetime import date, timedelta

import pandas as pd
import pytest

import headwater as hw
from tests.support.counting import calls
from tests.support.simulated import counts, job, keys, kinds, simulate

DAYS = hw.Daily("2026-03-03")


class Shop:
    """`orders` follows the update of `feed`, and has as many rows as `rows` says."""

    def __init__(self, **options):
        self.rows = 3
        self.feed = hw.Asset("feed", present=True)
        self.orders = job("orders", "feed", body=lambda _: list(range(self.rows)), **options)

        @hw.check("orders")
        def has_rows(orders):
            return hw.CheckResult(bool(orders), f"{len(orders)} rows", {"rows": len(orders)})

        self.check = has_rows
        self.all = [self.feed, self.orders, self.check]

    def deliver(self, sim, rows, wait="1m"):
        self.rows = rows
        sim.update("feed")
        sim.advance(wait)


def states(sim, *names):
    return [sim.status(name).state for name in names]


def test_a_failed_check_makes_no_version_and_is_not_retried():
    shop = Shop(retries=3)
    others = [
        hw.check("orders", name="raises")(lambda orders: orders[0] == 0),
        hw.check("orders", name="passes")(lambda orders: orders.clear()),
    ]
    with simulate(*shop.all, *others, job("report", "orders")) as sim:
        sim.advance("1m")
        assert sim.value("orders") == [0, 1, 2]
        shop.deliver(sim, 0, "1h")
        assert (sim.value("orders"), sim.refused("orders")) == ([0, 1, 2], [])
        assert [(run.state, run.attempts) for run in sim.runs("orders")][1:] == [("failed", 1)]
        assert [(r.check, r.passed, r.message, r.extra) for r in sim.quality()] == [
            ("has_rows", False, "0 rows", {"rows": 0}),
            ("raises", False, "IndexError: list index out of range", {}),
            ("passes", True, "", {}),
        ]
        assert states(sim, "orders", "report") == ["failed", "stale"]
        assert "has_rows refused orders: 0 rows" in sim.status("orders").why
        assert "orders failed the check has_rows" in sim.status("report").why
        shop.deliver(sim, 2)
        assert states(sim, "orders", "report") == ["fresh", "fresh"]
        assert kinds(sim) == [("check", "orders"), ("recovered", "orders")]
        assert sim.alerts()[-1].message == "orders passes its checks again."


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"schedule": "*/5 * * * *"},
        {"max_lag": "5m"},
        {"schedule": hw.Asset("view") | hw.Asset("other")},
        {"schedule": hw.Asset("other"), "per_update": True},
        {"partitions": hw.Daily("2026-03-06")},
    ],
    ids=["eager", "tick", "target", "condition", "per_update", "partitioned"],
)
@pytest.mark.parametrize("between", [{}, {"schedule": "*/10 * * * *"}, {"max_lag": "downstream"}])
def test_a_hold_reaches_however_far_whatever_wakes_the_reader(options, between):
    shop = Shop()
    below = [job("view", "orders", **between), job("board", "view", "other", **options)]
    with simulate(*shop.all, hw.Asset("other"), *below) as sim:
        sim.update("other")
        sim.build("view")
        sim.advance("21m")
        shop.rows = 0
        sim.trigger("orders")
        sim.advance("10s")
        before = counts(sim, "view", "board")
        sim.update("other")
        sim.build("board", force=True)
        if "partitions" in options:
            sim.backfill("board", force=True)
        sim.advance("1h")
        assert counts(sim, "view", "board") == before
        assert states(sim, "view", "board") == ["stale", "stale"]
        assert "has_rows" in sim.status("board").why
        assert sim.status("board").late == ("max_lag" in options)
        shop.deliver(sim, 1, "30m")
        assert len(sim.runs("board")) > before[1]
        assert not sim.status("board").late


def test_latest_and_trigger_pass_with_the_last_good_value():
    shop, seen = Shop(), []

    @hw.asset(reads=[hw.Latest("orders"), "other"])
    def peek(orders):
        seen.append(("peek", orders))

    @hw.asset
    def report(orders):
        seen.append(("report", orders))

    with simulate(*shop.all, peek, report, job("board", "report")) as sim:
        sim.advance("1m")
        shop.deliver(sim, 0)
        seen.clear()
        sim.update("other")
        sim.trigger("report")
        sim.advance("1m")
        assert sorted(seen) == [("peek", [0, 1, 2]), ("report", [0, 1, 2])]
        assert states(sim, "peek", "report", "board") == ["fresh", "stale", "stale"]
        assert counts(sim, "board") == (1,)


def test_a_run_that_is_queued_when_the_check_fails_does_not_start():
    shop = Shop(priority=5)
    jobs = job("view", "orders"), job("board", "view", "other"), job("hog", "other", seconds=60)
    with simulate(*shop.all, jobs[0], jobs[2], jobs[1], workers=1) as sim:
        sim.advance("1m")
        sim.update("other")
        sim.advance("1s")
        assert states(sim, "hog", "board") == ["running", "queued"]
        shop.deliver(sim, 0, "10m")
        assert [run.attempts for run in sim.runs("board")] == [0]
        shop.deliver(sim, 1)
        assert [run.state for run in sim.runs("board")][1:] == ["succeeded"]


def test_a_trigger_that_still_waits_takes_no_queued_run_past_a_hold():
    shop = Shop(priority=5)
    jobs = [
        job("board", "orders", "other", "slow", priority=1),
        job("hog", "other", seconds=60, priority=2),
        job("slow", schedule="manual", seconds=60),
    ]
    with simulate(*shop.all, *jobs, workers=1) as sim:
        sim.trigger("slow")
        sim.advance("2m")
        sim.update("other")
        sim.advance("1s")
        sim.trigger("slow")
        sim.trigger("board")
        shop.deliver(sim, 0, "10m")
        assert [run.state for run in sim.runs("board")] == ["cancelled", "succeeded"]


def test_accepting_publishes_the_refused_value_with_no_rerun():
    shop = Shop()
    with simulate(*shop.all, job("report", "orders")) as sim:
        sim.advance("1m")
        with pytest.raises(hw.UsageError, match="nothing to accept"):
            sim.accept("orders")
        shop.deliver(sim, 0)
        sim.outage("1m")
        sim.accept("orders", reason="a holiday")
        sim.advance("1m")
        assert (sim.value("orders"), counts(sim, "orders", "report")) == ([], (2, 2))
        assert states(sim, "orders", "report") == ["fresh", "fresh"]
        assert [(each.passed, each.accepted) for each in sim.quality()] == [(False, "a holiday")]
        assert "accepted" in sim.alerts()[-1].message
        sim.reload([*shop.all, job("report", "orders"), hw.check("orders", name="a")(lambda: True)])
        sim.advance("1m")
        assert states(sim, "orders", "report") == ["fresh", "fresh"]


def test_accepting_keeps_the_changes_that_came_since():
    shop = Shop()
    with simulate(*shop.all) as sim:
        shop.deliver(sim, 0)
        sim.pause()
        shop.deliver(sim, 5)
        sim.accept("orders")
        assert (sim.value("orders"), states(sim, "orders")) == ([], ["stale"])
        sim.resume()
        sim.advance("1m")
        assert len(sim.value("orders")) == 5


def test_a_skip_does_not_end_a_hold():
    def body(context):
        if context.run_id > 1:
            raise hw.Skip
        return []

    check = hw.check("orders", name="has_rows")(lambda orders: bool(orders))
    with simulate(job("orders", body=body), check, job("report", "orders")) as sim:
        sim.advance("1m")
        sim.trigger("orders")
        sim.advance("1m")
        assert (states(sim, "orders"), counts(sim, "report")) == (["failed"], (0,))
        sim.accept("orders")
        sim.advance("1m")
        assert states(sim, "orders", "report") == ["fresh", "fresh"]


def test_a_warning_alerts_once_and_holds_nothing():
    shop = Shop()

    @hw.check("orders", severity="warn")
    def steady(context, orders):
        return context.previous is None or len(orders) < 2 * len(context.previous)

    with simulate(*shop.all, steady, job("report", "orders")) as sim:
        sim.advance("1m")
        for rows in (10, 30):
            shop.deliver(sim, rows)
        assert (counts(sim, "report"), kinds(sim)) == ((3,), [("check", "orders")])
        assert states(sim, "orders", "report") == ["fresh", "fresh"]
        assert "steady warns about orders" in sim.status("orders").why
        shop.deliver(sim, 0)
        assert "has_rows refused" in sim.alerts()[-1].message


def test_one_bad_day_holds_only_what_derives_from_it():
    bad = {"2026-03-04"}
    jobs = [
        job("sales", partitions=DAYS, body=lambda context: context.partition.key not in bad),
        hw.check("sales", name="good")(lambda sales: sales),
        job("clean", "sales", partitions=DAYS),
        job("pairs", hw.Window("clean", -1, 0), partitions=DAYS),
        job("total", "clean"),
    ]
    with simulate(*jobs) as sim:
        bad.clear()
        sim.backfill("pairs")
        sim.advance("5m")
        bad.add("2026-03-04")
        before = len(sim.runs("pairs")), len(sim.runs("total"))
        sim.trigger("sales", "2026-03-04")
        sim.advance("1m")
        assert list(sim.grid("pairs").values()) == ["fresh", "stale", "stale", "fresh"]
        sim.advance("1d")
        assert keys(sim, "pairs", before[0]) == ["2026-03-07"]
        assert (len(sim.runs("total")), states(sim, "total")) == (before[1], ["stale"])
        with pytest.raises(hw.UsageError, match="such as '2026-03-04'"):
            sim.accept("sales")
        sim.accept("sales", "2026-03-04")
        sim.advance("5m")
        assert states(sim, "sales", "clean", "pairs", "total") == ["fresh"] * 4
        assert len(sim.runs("total")) == before[1] + 1


def test_an_outside_update_counts_only_when_its_checks_pass():
    seen = []

    @hw.check(hw.Asset("drop"))
    def is_whole(context):
        return context.events[-1].extra["whole"]

    reader = job("load", "drop", body=lambda context: seen.extend(e.extra for e in context.events))
    with simulate(is_whole, reader) as sim:
        sim.update("drop", extra={"whole": False})
        assert "counts once its checks pass" in sim.status("drop").why
        sim.outage("1m")
        sim.advance("1m")
        sim.trigger("load")
        sim.advance("1m")
        assert (states(sim, "drop"), counts(sim, "load")) == (["failed"], (0,))
        sim.update("drop", extra={"whole": True, "n": 1})
        sim.update("drop", extra={"whole": True, "n": 2})
        sim.advance("1m")
        assert seen == [{"whole": True, "n": 1}, {"whole": True, "n": 2}]
        sim.update("drop", extra={"whole": False})
        sim.advance("1m")
        assert states(sim, "drop", "load") == ["failed", "stale"]
        sim.accept("drop")
        sim.advance("1m")
        assert (seen[-1], states(sim, "drop", "load")) == ({"whole": False}, ["fresh", "fresh"])


def test_readers_of_an_update_that_waits_for_its_checks_are_not_fresh():
    check = hw.check(hw.Asset("drop"), name="fine")(lambda: True)
    jobs = job("load", "drop", max_lag="5m"), job("hog", schedule="manual", seconds=3600)
    with simulate(check, *jobs, workers=1) as sim:
        sim.update("drop")
        sim.advance("1m")
        sim.trigger("hog")
        sim.advance("1m")
        sim.update("drop")
        sim.advance("10m")
        assert states(sim, "drop", "load") == ["stale", "stale"]
        assert "waits for the checks of drop" in sim.status("load").why
        assert kinds(sim) == [("late", "load")]


def test_updates_that_outrun_their_checks_do_not_starve_readers():
    check = hw.check(hw.Asset("drop"), name="fine")(lambda: True)
    with simulate(check, job("load", "drop", seconds=60)) as sim:
        for _ in range(450):
            sim.update("drop")
            sim.advance("0.8s")
        assert counts(sim, "load") == (1,)


def test_a_hold_follows_a_running_total_and_survives_a_rename():
    bad = []

    def definitions(name, **options):
        return [
            job(name, partitions=DAYS, body=lambda context: not bad, **options),
            hw.check(name, name="good", reads={"value": name})(lambda value: value),
            hw.asset(name="total", partitions=DAYS, reads=[name, {"before": hw.Previous()}])(
                lambda before: (before or 0) + 1
            ),
        ]

    with simulate(*definitions("sales")) as sim:
        sim.advance("5m")
        bad.append(True)
        sim.trigger("sales", "2026-03-04")
        sim.advance("1m")
        sim.reload(definitions("takings", renamed_from="sales"))
        sim.advance("1d")
        assert list(sim.grid("total").values()) == ["fresh", *["stale"] * 3, "missing"]
        sim.accept("takings", "2026-03-04")
        bad.clear()
        sim.trigger("takings", "2026-03-07")
        sim.advance("5m")
        assert set(sim.grid("total").values()) == {"fresh"}


def test_a_consistent_join_is_held_and_can_be_triggered():
    shop = Shop()
    sides = [job(name, "orders", max_lag="downstream") for name in ("left", "right")]
    with simulate(
        *shop.all, *sides, job("both", "left", "right", consistent=True, max_lag="1h")
    ) as sim:
        sim.advance("2m")
        shop.deliver(sim, 0, "2h")
        assert (states(sim, "both"), counts(sim, "both")) == (["stale"], (1,))
        sim.trigger("both")
        sim.advance("1m")
        assert sim.runs("both")[-1].state == "succeeded"
        assert counts(sim, "both") == (2,)


def test_a_trigger_of_a_side_does_not_take_its_join_past_a_hold():
    shop = Shop()
    side = job("side", "orders", "other", schedule="*/5 * * * *")
    both = job("both", "side", "other", consistent=True)
    with simulate(*shop.all, hw.Asset("other", present=True), side, both) as sim:
        sim.advance("6m")
        shop.deliver(sim, 0)
        before = len(sim.runs("both"))
        assert before
        sim.trigger("side")
        sim.advance("1m")
        assert sim.runs("side")[-1].state == "succeeded"
        assert counts(sim, "both") == (before,)


def test_a_failed_run_of_checks_can_be_retried():
    answers = [False, True]
    check = hw.check(hw.Asset("drop", partitions=DAYS), name="flaky")(lambda: answers.pop(0))
    with simulate(check, job("load", "drop", partitions=DAYS)) as sim:
        sim.update("drop", "2026-03-06")
        sim.advance("1m")
        assert (sim.grid("drop")["2026-03-06"], states(sim, "drop")) == ("failed", ["failed"])
        sim.retry(sim.runs("drop:checks")[0])
        sim.advance("1m")
        assert keys(sim, "load") == ["2026-03-06"]


def at_least(rows):
    return hw.check("orders", name="enough")(lambda orders: len(orders) >= rows)


def test_a_new_or_changed_check_runs_on_the_current_version():
    shop = Shop()
    jobs = [shop.feed, shop.orders, job("report", "orders")]
    with simulate(*jobs) as sim:
        sim.advance("1m")
        for checks, state, runs in [
            ([at_least(2)], ["fresh", "fresh"], 1),
            ([at_least(2)], ["fresh", "fresh"], 1),
            ([at_least(9)], ["failed", "stale"], 2),
            ([at_least(3)], ["fresh", "fresh"], 3),
            ([at_least(9)], ["failed", "stale"], 4),
            ([], ["fresh", "fresh"], 4),
        ]:
            sim.reload([*jobs, *checks])
            sim.advance("1m")
            assert states(sim, "orders", "report") == state
            assert counts(sim, "orders", "report", "orders:checks") == (1, 1, runs)
        assert sim.alerts()[-1].message == "orders no longer has the check that it failed."


@pytest.mark.parametrize("passes", [True, False])
def test_a_target_lags_until_the_value_that_waits_for_a_changed_check_is_published(passes):
    def definitions(version, verdict):
        return [
            hw.Asset("feed", present=True),
            job("orders", "feed", max_lag="5m", seconds=60),
            hw.check("orders", name="whole", code_version=version)(lambda: verdict),
            job("report", "orders", max_lag="1d"),
            job("hog", schedule="manual", seconds=3600, priority=100),
        ]

    def lags():
        return [sim.status(name).lag for name in ("orders", "report")]

    with simulate(*definitions("1", True), workers=1) as sim:
        sim.advance("10m")
        sim.update("feed")
        changed = sim.now
        while sim.status("orders").state != "running":
            sim.advance("10s")
        sim.reload(definitions("2", passes))
        sim.trigger("hog")
        sim.advance("10m")
        assert (lags(), kinds(sim)) == ([sim.now - changed] * 2, [("late", "orders")])
        sim.advance("1h")
        if not passes:
            assert (lags(), sim.status("orders").late) == ([sim.now - changed] * 2, True)
            sim.accept("orders", reason="It is right.")
            sim.advance("1s")
        assert lags() == [timedelta(0), sim.now - changed]
        assert [kind for kind, _ in kinds(sim)].count("recovered") == (1 if passes else 2)


def test_a_build_waits_for_a_new_check_and_rebuilds_nothing():
    shop = Shop()
    with simulate(shop.feed, shop.orders) as sim:
        sim.advance("1m")
        sim.reload([shop.feed, shop.orders, at_least(9)])
        sim.build("orders")
        sim.advance("1m")
        assert (states(sim, "orders"), counts(sim, "orders")) == (["failed"], (1,))


def test_a_relaxed_check_publishes_what_it_refused():
    shop = Shop()
    jobs = [shop.feed, shop.orders, job("report", "orders")]
    with simulate(*jobs, at_least(9)) as sim:
        sim.advance("1m")
        sim.reload([*jobs, hw.check("orders", name="renamed")(lambda orders: len(orders) > 5)])
        sim.advance("1m")
        assert counts(sim, "report") == (0,)
        sim.reload([*jobs, at_least(1)])
        sim.advance("1m")
        assert counts(sim, "orders", "report") == (1, 1)
        assert states(sim, "orders", "report") == ["fresh", "fresh"]


def test_a_check_that_is_added_during_a_run_sees_its_value_first():
    shop = Shop(seconds=60)
    jobs = [shop.feed, shop.orders, job("report", "orders")]
    with simulate(*jobs) as sim:
        sim.advance("10s")
        sim.reload([*jobs, at_least(9)])
        sim.advance("5m")
        assert (states(sim, "orders"), counts(sim, "report")) == (["failed"], (0,))


@pytest.mark.parametrize("severity", ["error", "warn"])
def test_a_slot_is_stale_while_the_value_that_it_made_waits_for_a_new_check(severity):
    values = iter(range(9))
    sales = job("sales", partitions=DAYS, seconds=60, body=lambda _: next(values))
    jobs = [sales, job("hog", schedule="manual", seconds=3600, priority=9)]
    check = hw.check("sales", name="fine", severity=severity)(lambda: True)
    with simulate(*jobs, workers=1) as sim:
        sim.trigger("sales", partition="2026-03-04")
        sim.advance("5m")
        old = sim.value("sales", "2026-03-04")
        sim.trigger("sales", partition="2026-03-04")
        sim.advance("10s")
        sim.trigger("hog")
        sim.reload([*jobs, check])
        sim.advance("5m")
        assert sim.value("sales", "2026-03-04") == old
        assert sim.status("sales", "2026-03-04").state == "stale"
        assert states(sim, "sales") == ["stale"]
        sim.advance("2h")
        assert sim.value("sales", "2026-03-04") != old
        assert (states(sim, "sales"), counts(sim, "sales")) == (["fresh"], (3,))


def test_a_partition_that_freezes_gets_the_value_that_was_waiting_for_a_new_check():
    sales = job("sales", partitions=DAYS, seconds=60, body=lambda _: 7, freeze_after="1d")
    with simulate(sales) as sim:
        sim.backfill("sales", "2026-03-03", "2026-03-03")
        sim.advance("10s")
        sim.reload([sales, hw.check("sales", name="good")(lambda sales: True)])
        sim.advance("50.5s")
        assert [run.state for run in sim.runs("sales")] == ["succeeded"] * 2
        assert sim.status("sales", "2026-03-03").state == "stale"
        assert "2 missing, 2 stale" in sim.status("sales").why
        sim.advance("1m")
        assert sim.status("sales", "2026-03-03").state == "fresh"
        assert sim.value("sales", "2026-03-03") == 7


def test_a_frozen_partition_says_that_it_lacks_the_version_that_a_relaxed_check_passed():
    amount, day = [1], "2026-03-06"
    sales = job("sales", partitions=DAYS, body=lambda _: amount[0])
    with simulate(sales, hw.check("sales", name="good")(lambda sales: sales == 1)) as sim:
        sim.advance("1m")
        amount[0] = 2
        sim.trigger("sales", day)
        sim.advance("1m")
        sim.freeze("sales", day, day)
        sim.reload([sales, hw.check("sales", name="good")(lambda sales: sales > 0)])
        sim.advance("1m")
        assert (sim.value("sales", day), sim.status("sales", day).outdated) == (1, True)
        sim.thaw("sales", day, day)
        sim.advance("1m")
        assert (sim.value("sales", day), sim.status("sales", day).state) == (2, "fresh")


def test_accepting_a_step_of_a_dag_runs_the_steps_after_it():
    calls = []
    with hw.DAG("load") as dag:

        @hw.task(writes=["staged"])
        def stage():
            calls.append("stage")
            return [1]

        @hw.task(writes=["live"])
        def publish(staged):
            calls.append(staged)

        stage() >> publish()

    with simulate(dag, hw.check("staged", name="never")(lambda: False)) as sim:
        sim.trigger("load")
        sim.advance("1m")
        assert calls == ["stage"]
        sim.accept("staged")
        sim.advance("1m")
        assert (calls, states(sim, "load", "live")) == (["stage", [1]], ["fresh", "fresh"])


@pytest.mark.parametrize("takes_context", [False, True])
def test_partitions_that_a_task_names_are_checked_one_by_one(takes_context):
    parts = hw.Asset("parts", partitions=hw.Keys(["eu", "us"]))

    @hw.task(writes=[parts])
    def split():
        yield hw.Output(1, partition="eu")
        yield hw.Output(-1, partition="us")

    test = (lambda context, parts: parts > 0) if takes_context else (lambda parts: parts > 0)
    reader = job("use", "parts", partitions=hw.Keys(["eu", "us"]))
    with simulate(split, hw.check(parts, name="positive")(test), reader) as sim:
        sim.trigger("split")
        sim.advance("1m")
        assert (sim.grid("parts"), keys(sim, "use")) == ({"eu": "fresh", "us": "failed"}, ["eu"])
        sim.accept("parts", "us")
        sim.advance("1m")
        assert (keys(sim, "use"), states(sim, "split")) == (["eu", "us"], ["fresh"])


def test_a_check_waits_for_what_it_compares_with_and_runs_again_when_that_changes():
    shop, known = Shop(), [0, 1, 2]

    @hw.check("orders")
    def have_customers(orders, customers):
        return set(orders) <= set(customers)

    customers = job("customers", seconds=30, body=lambda _: known)
    with simulate(shop.feed, shop.orders, customers, have_customers) as sim:
        sim.advance("1m")
        assert kinds(sim) == []
        shop.deliver(sim, 4)
        known.append(3)
        sim.trigger("customers")
        sim.advance("1m")
        assert (len(sim.value("orders")), counts(sim, "orders")) == (4, (2,))


def test_a_frozen_partition_is_not_held_and_cannot_be_accepted():
    good = [True]
    jobs = [
        job("sales", partitions=DAYS, body=lambda _: good[0]),
        hw.check("sales", name="good")(lambda sales: sales),
        job("books", "sales", partitions=DAYS),
    ]
    with simulate(*jobs) as sim:
        sim.advance("1m")
        good[0] = False
        sim.trigger("sales", "2026-03-06")
        sim.advance("1m")
        sim.freeze("books", "2026-03-06", "2026-03-06")
        sim.freeze("sales", "2026-03-06", "2026-03-06")
        assert sim.status("books", "2026-03-06").state == "fresh"
        with pytest.raises(hw.UsageError, match="Thaw it first"):
            sim.accept("sales", "2026-03-06")


@pytest.mark.parametrize("options", [{}, {"max_lag": "10m"}])
@pytest.mark.parametrize("has_news", [False, True])
def test_freezing_a_partition_frees_those_that_were_held_through_it(options, has_news):
    good, day = [True], "2026-03-06"
    jobs = [
        hw.Asset("rates"),
        job("sales", partitions=DAYS, body=lambda _: good[0]),
        hw.check("sales", name="good")(lambda sales: sales),
        job("books", "sales", partitions=DAYS, schedule="manual"),
        job("report", "books", "rates", partitions=DAYS, **options),
    ]
    with simulate(*jobs) as sim:
        sim.update("rates")
        sim.trigger("books", day)
        sim.advance("1h")
        good[0] = False
        sim.trigger("sales", day)
        sim.advance("1m")
        sim.pause("sales")
        if has_news:
            sim.update("rates")
        sim.advance("1h")
        assert len(sim.runs("report")) == 1
        sim.freeze("books", day, day)
        sim.advance("1m")
        assert len(sim.runs("report")) == 1 + has_news
        told = [alert.kind for alert in sim.alerts() if alert.asset == "report"]
        assert told == (["late", "recovered"] if options else [])


def test_a_refused_partition_that_freezes_keeps_its_job_failed_while_it_holds_readers():
    good = [True]
    jobs = [
        job("sales", partitions=DAYS, catchup=True, freeze_after="5d", body=lambda _: good[0]),
        hw.check("sales", name="good")(lambda sales: sales),
        job("total", "sales"),
    ]
    with simulate(*jobs) as sim:
        sim.advance("1m")
        good[0] = False
        sim.trigger("sales", "2026-03-04")
        sim.advance("1m")
        good[0] = True
        sim.advance("5d")
        assert sim.status("sales", "2026-03-04").frozen
        assert states(sim, "sales", "total") == ["failed", "stale"]
        why = sim.status("sales").why
        assert "until it is thawed" in why
        assert "quality accept" not in why
        sim.thaw("sales", "2026-03-04", "2026-03-04")
        sim.accept("sales", "2026-03-04")
        sim.advance("1m")
        assert states(sim, "sales", "total") == ["fresh", "fresh"]


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: hw.check("orders")(lambda: True), ": check: this function has no name"),
        (lambda: hw.check("a")(hw.check("b")(states)), "decorated function states is not a plain"),
        (lambda: hw.check(hw.task(states)), "To check a task, name what it writes"),
    ],
)
def test_a_misplaced_check_says_what_is_wrong(declare, words):
    with pytest.raises(hw.DefinitionError, match=words):
        declare()


@pytest.mark.parametrize("lazy", [False, True])
def test_a_pandera_failure_reads_well(lazy):
    pa = pytest.importorskip("pandera.pandas")
    schema = pa.DataFrameSchema({"amount": pa.Column(int, pa.Check.ge(0))})
    amounts = [5, -7]
    orders = job("orders", body=lambda _: pd.DataFrame({"amount": amounts}))
    check = hw.check(orders, name="shape")(lambda orders: schema.validate(orders, lazy=lazy))
    with simulate(orders, check) as sim:
        sim.advance("1m")
        message = sim.quality()[0].message
        assert "Column 'amount' failed" in message
        assert "greater_than_or_equal_to(0) failure cases: -7" in message
        amounts.pop()
        sim.trigger("orders")
        sim.advance("1m")
        assert states(sim, "orders") == ["fresh"]


@pytest.mark.parametrize(
    ("answer", "passed"),
    [
        (None, True),
        (pd.Series([1]).gt(0).all(), True),
        (pd.Series([0]).gt(0).all(), False),
        (hw.CheckResult(pd.Series([0]).gt(0).all(), extra={"n": pd.Series([2]).sum()}), False),
        (pd.Series([False]), False),
        (pd.DataFrame({"a": [False]}), False),
        ("3 rows are bad", False),
    ],
)
def test_only_a_plain_yes_passes(answer, passed):
    with simulate(job("orders"), hw.check("orders", name="test")(lambda: answer)) as sim:
        sim.advance("1m")
        assert [each.passed for each in sim.quality("orders")] == [passed]


def test_materialize_raises_for_a_blocking_check_and_warns_of_others():
    shop = Shop()
    steady = hw.check("orders", name="steady", severity="warn")(lambda orders: len(orders) > 5)
    with pytest.warns(UserWarning, match="steady"):
        built = hw.materialize([shop.orders, shop.check, steady], inputs={"feed": 1})
    assert built["orders"] == [0, 1, 2]
    shop.rows = 0
    with pytest.raises(hw.CheckFailed, match=r"has_rows \(0 rows\); enough"):
        hw.materialize([shop.orders, shop.check, at_least(1)], inputs={"feed": 1})
    with pytest.raises(hw.CheckFailed, match="has_rows"):
        hw.materialize([job("report", "orders"), shop.check], inputs={"orders": []})


def test_the_cost_of_a_target_below_refused_days_grows_with_their_number():
    def cost(count):
        days = hw.Daily((date(2026, 3, 7) - timedelta(count)).isoformat())
        jobs = [
            job("sales", partitions=days, catchup=True),
            hw.check("sales", name="good")(lambda: False),
            job("books", "sales", partitions=days, catchup=True),
            job("total", "books", max_lag="1d"),
        ]
        with simulate(*jobs, workers=1) as sim:
            entered = calls(sim.advance, f"{count + 1}s")
            assert (len(sim.quality()), sim.runs("books")) == (count, [])
        return entered

    assert cost(450) < 3.5 * cost(150)
