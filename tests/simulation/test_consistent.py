"""A consistent join never mixes versions of an ancestor, and nothing starves or is late for it."""

from datetime import timedelta

import pytest

import headwater as hw
from benchmarks.growth import joins_of_two_sides
from headwater.define.loading import collect
from headwater.plan.joins.mixing import mixing_joins
from headwater.plan.memory.durations import expected_seconds
from tests.simulation.diamonds import START, Diamond
from tests.support.counting import growth
from tests.support.effort import effort
from tests.support.simulated import counts, fail, job, simulate


def played(seed, minutes=45, **options):
    diamond = Diamond(seed, **options)
    with hw.Simulation(diamond.jobs, START, diamond.workers) as sim:
        diamond.play(sim, minutes)
        queued = [(run.job, run.id) for run in sim.runs() if run.state == "queued"]
        late = [alert.asset for alert in sim.alerts() if alert.kind == "late"]
        sim.advance("10m")
        stuck = [(run.job, run.id) for run in sim.runs() if run.state == "queued"]
    return diamond, late, set(queued) & set(stuck)


@pytest.mark.parametrize("seed", range(effort(5, 12)))
def test_random_diamonds_never_mix_starve_or_miss_a_target(seed):
    diamond, late, stuck = played(seed)
    assert (diamond.mixed(), late, stuck) == ([], [], set())
    assert all(len(diamond.began[name]) > 1 for name in diamond.joins if name in diamond.lags)


@pytest.mark.parametrize("seed", [*range(effort(4, 12)), 61])
def test_random_diamonds_never_mix_through_failures_restarts_and_people(seed):
    diamond, _, stuck = played(seed, troubled=True)
    assert (diamond.mixed(), stuck) == ([], set())
    assert diamond.reads


def test_the_judge_finds_mixed_joins_without_the_option():
    assert sum(bool(played(seed, consistent=False)[0].mixed()) for seed in range(6)) >= 3


class Tables:
    """A diamond written in place, in which each table holds the version of the top."""

    def __init__(self, top=None, left=None, right=None, join=None):
        self.held = {"top": 0}
        self.joined = []
        self.jobs = [
            hw.Asset("top") if top is None else job("top", body=self.change, **top),
            job("left", "top", body=self.copy, **{"seconds": 3, **(left or {})}),
            job("right", "top", **{"seconds": 20, "body": self.copy, **(right or {})}),
            job("join", "left", "right", body=self.join, consistent=True, **(join or {})),
        ]

    def change(self, context=None):
        self.held["top"] += 1

    def copy(self, context):
        self.held[context.job] = self.held["top"]

    def join(self, context):
        self.joined.append((self.held["left"], self.held["right"]))

    def agreed(self):
        assert all(left == right for left, right in self.joined)
        return len(set(self.joined))


def test_an_ancestor_that_never_rests_and_its_join_both_go_on():
    tables = Tables(top={"schedule": "* * * * *", "seconds": 70})
    with simulate(*tables.jobs) as sim:
        sim.advance("1h")
        assert tables.agreed() >= 8
        assert counts(sim, "top")[0] >= 30


def test_an_external_ancestor_that_changes_every_second_does_not_starve_the_join():
    tables = Tables()
    with simulate(*tables.jobs) as sim:
        for _ in range(300):
            tables.change()
            sim.update("top")
            sim.advance("1s")
        assert tables.agreed() >= 5


@pytest.mark.parametrize("join", [{}, {"max_lag": "30m"}])
def test_a_side_with_a_schedule_keeps_it_and_the_join_runs_with_it(join):
    top = {"schedule": "* * * * *", "seconds": 5}
    tables = Tables(top=top, right={"schedule": "*/10 * * * *"}, join=join)
    with simulate(*tables.jobs) as sim:
        sim.advance("125m")
        assert counts(sim, "right") == (12,)
        assert tables.agreed() == 12
        assert not sim.alerts()
        assert join or "waits for the next run of right" in sim.status("join").why


def test_why_says_what_the_join_and_those_that_it_holds_wait_for():
    tables = Tables(top={"seconds": 1}, right={"max_lag": "1d"})
    with simulate(*tables.jobs) as sim:
        sim.advance("1m")
        sim.trigger("top")
        sim.advance("6s")
        sim.trigger("top")
        sim.advance("1s")
        assert "waits for right, so that its inputs derive from one version of top" in (
            sim.status("join").why
        )
        assert "waits for the consistent join join" in sim.status("top").why
        sim.advance("5m")
        assert tables.joined == [(1, 1), (2, 2), (3, 3)]


def test_a_side_that_fails_blocks_the_join_and_frees_the_ancestor():
    tables = Tables(top={"schedule": "* * * * *"}, right={"max_lag": "1d"})
    broken = job("right", "top", body=fail, max_lag="1d")
    with simulate(*tables.jobs) as sim:
        sim.advance("150s")
        sim.reload([*tables.jobs[:2], broken, tables.jobs[3]])
        sim.advance("10m")
        assert "waits for right, which failed" in sim.status("join").why
        assert (tables.agreed(), *counts(sim, "top")) == (2, 12)
        sim.reload(tables.jobs)
        sim.trigger("right")
        sim.advance("2m")
        assert tables.agreed() > 2


def test_a_retry_does_not_read_an_external_ancestor_that_has_moved_on():
    held, joined = {"top": 1}, []

    def join(context):
        joined.append((held["top"], held["side"]))
        assert len(joined) > 1

    side = job("side", "top", body=lambda context: held.update(side=held["top"]))
    retried = job("join", "top", "side", body=join, consistent=True, retries=1, retry_delay="1m")
    with simulate(hw.Asset("top"), side, retried) as sim:
        sim.update("top")
        sim.advance("30s")
        held["top"] = 2
        sim.update("top")
        sim.advance("5m")
        assert joined == [(1, 1), (2, 2)]
        assert sim.status("join").state == "fresh"


def test_a_backfill_of_days_agrees_on_an_unpartitioned_ancestor():
    days, versions, joined = hw.Daily("2026-02-01"), iter(range(1000)), []
    rates = job("rates", body=lambda context: next(versions), schedule="* * * * *", seconds=5)
    sides = [
        hw.asset(name, partitions=days, expected_duration=timedelta(seconds=seconds))(
            lambda rates: rates
        )
        for name, seconds in (("left", 7), ("right", 31))
    ]

    @hw.asset(partitions=days, consistent=True)
    def both(context, left, right):
        joined.append((context.partition.key, left == right))

    with simulate(rates, *sides, both, workers=3) as sim:
        sim.advance("90s")
        sim.backfill("both")
        sim.advance("90m")
        assert len({key for key, _ in joined}) == 34
        assert all(agreed for _, agreed in joined)


def test_a_frozen_side_that_is_behind_holds_the_join_until_it_is_thawed():
    keys = hw.Keys(["eu"])
    sides = [job(name, "top", partitions=keys) for name in ("left", "right")]
    with simulate(job("top"), *sides, job("join", "left", "right", consistent=True)) as sim:
        sim.advance("1m")
        sim.freeze("right", "eu", "eu")
        sim.trigger("top")
        sim.advance("1m")
        assert counts(sim, "join") == (1,)
        assert "right[eu] is frozen" in sim.status("join").why
        sim.thaw("right", "eu", "eu")
        sim.advance("1m")
        assert counts(sim, "join") == (2,)


def test_why_names_the_lagging_side_of_a_target_that_is_not_due():
    tables = Tables(top={"seconds": 1}, right={"max_lag": "1d"}, join={"max_lag": "1d"})
    with simulate(*tables.jobs) as sim:
        sim.advance("1m")
        sim.trigger("top")
        sim.advance("1m")
        assert "waits for right, so that" in sim.status("join").why


def test_the_assets_that_one_task_writes_count_as_one_ancestor():
    held, joined = {"load": 0}, []
    load = hw.task("load", writes=["orders", "refunds"], schedule="* * * * *")(
        lambda: held.update(load=held["load"] + 1)
    )
    sides = [
        job(name, asset, body=lambda c: held.update({c.job: held["load"]}), max_lag=lag)
        for name, asset, lag in (("left", "orders", "5m"), ("right", "refunds", "1h"))
    ]

    def join(context):
        joined.append(held["left"] == held["right"])

    with simulate(load, *sides, job("join", "left", "right", body=join, consistent=True)) as sim:
        sim.advance("30m")
        assert len(joined) >= 5
        assert all(joined)


@pytest.mark.parametrize(("writer", "rebuilt"), [("first", False), ("second", True)])
def test_a_side_is_rebuilt_for_a_write_beside_it_and_not_for_a_clean_up(writer, rebuilt):
    def step(name):
        writes = ["top"] if name == "first" else ["other"] if name == writer else []
        return hw.task(name=name, writes=writes, expected_duration="30s")(lambda: None)()

    with hw.DAG("load", schedule="manual") as load:
        step("first") >> step("second") >> step("clean_up")
    side, join = job("side", "top", seconds=90), job("join", "top", "side", consistent=True)
    with simulate(load, side, join) as sim:
        sim.trigger("load")
        sim.advance("10m")
        assert counts(sim, "side", "join") == (1 + rebuilt, 1)


def warned(*definitions):
    topology = collect(definitions).topology
    found = mixing_joins(topology, lambda node: expected_seconds(node.job.steps[0]), 0.0)
    return " ".join(message for _, message in found)


HOURLY, LAZY, PULLED = {"schedule": "@hourly"}, {"max_lag": "1h"}, {"max_lag": "downstream"}


@pytest.mark.parametrize(
    ("top", "left", "right", "join", "expected"),
    [
        ({}, LAZY, LAZY, {}, "join can mix versions of top"),
        ({}, {}, HOURLY, {}, "right runs at a pace of its own"),
        ({"schedule": "* * * * *"}, {}, {"seconds": 90}, {}, "top can change again"),
        ({}, HOURLY, {"schedule": "@daily"}, {"consistent": True}, "on different schedules"),
        ({}, LAZY, LAZY, {"consistent": True}, ""),
        (HOURLY, {}, {}, {}, ""),
        ({}, PULLED, PULLED, LAZY, ""),
        (HOURLY, HOURLY, {}, {}, ""),
    ],
)
def test_check_points_out_only_joins_that_can_mix(top, left, right, join, expected):
    sides = job("left", "top", **left), job("right", "top", **right)
    message = warned(job("top", **top), *sides, job("join", "left", "right", **join))
    assert expected in message
    assert bool(message) == bool(expected)


def test_check_passes_over_what_lies_above_the_fork_and_unrelated_inputs():
    above = job("top"), job("fork", "top", **LAZY), job("other", **LAZY)
    sides = job("left", "fork"), job("right", "fork")
    assert not warned(*above, *sides, job("join", "left", "right", "other"))


@pytest.mark.parametrize(
    ("writers", "options", "why"),
    [("a", {"per_update": True}, "is written once for each update"), ("ab", {}, "has several")],
)
def test_check_points_out_an_ancestor_that_a_consistent_join_cannot_follow(writers, options, why):
    tasks = [hw.task(name, reads=["top"], writes=["log"], **options)(fail) for name in writers]
    above = job("top"), *tasks, job("left", "log"), job("right", "top")
    message = warned(*above, job("join", "left", "right", consistent=True))
    assert f"join is consistent, but can still mix versions of top: log {why}" in message
    assert not warned(*above, job("join", "left", "log", consistent=True))
    assert not warned(*above, job("join", hw.Latest("left"), "right", "top", consistent=True))


@pytest.mark.parametrize("fork", ["top", "copy"])
def test_check_points_out_eager_sides_that_an_external_ancestor_can_overtake(fork):
    def diamond(seconds):
        sides = job("left", fork), job("right", fork, seconds=seconds)
        return job("copy", "top", seconds=30), *sides, job("join", "left", "right")

    assert f"join can mix versions of {fork}" in warned(*diamond(60))
    assert bool(warned(*diamond(5))) == (fork == "top")


@pytest.mark.parametrize("right", [{"max_lag": "9h"}, HOURLY])
def test_the_cost_of_a_keyed_join_grows_with_its_keys(right):
    def play(size):
        names = {"partitions": hw.Keys([f"k{number}" for number in range(size + 20)])}
        top, sides = job("top", **HOURLY, **names), job("right", "top", **right, **names)
        join = job("join", "left", "right", consistent=True, **names)
        with simulate(top, job("left", "top", **names), sides, join, execute=False) as sim:
            sim.advance("100m")
            assert set(sim.grid("join").values()) == {"fresh"}

    assert growth(play, 10) < 14


@pytest.mark.parametrize("keyed_top", [False, True])
def test_more_keys_than_are_prepared_at_once_neither_mix_nor_starve(keyed_top):
    names = [f"k{number}" for number in range(24)]
    keyed, joined = {"partitions": hw.Keys(names)}, {}

    @hw.asset(schedule="* * * * *", **(keyed if keyed_top else {}))
    def top(context):
        return context.run_id

    @hw.asset(consistent=True, max_active_runs=3, **keyed)
    def join(context, left, right):
        joined.setdefault(context.partition.key, []).append(left == right)

    left = hw.asset("left", **keyed)(lambda top: top)
    right = hw.asset("right", max_lag="9h", **keyed)(lambda top: top)
    with simulate(top, left, right, join, workers=2) as sim:
        sim.advance("4m")
        assert len(sim.runs("top")) > 2
    assert all(len(joined[name]) > 1 and all(joined[name]) for name in names)


@pytest.mark.parametrize("schedule", ["manual", "* * * * *"])
def test_a_running_total_among_the_sides_is_rebuilt_through_to_its_last_period(schedule):
    days, joined = hw.Daily("2026-03-01"), []

    @hw.asset(partitions=days, reads={"before": hw.Previous()}, expected_duration="20s")
    def balance(rate, before):
        return [*(before or ()), rate]

    @hw.asset(consistent=True)
    def report(total, rate):
        joined.append({each for rates in total.values() for each in rates} == {rate})

    rate = job("rate", schedule=schedule, seconds=5, body=lambda context: context.run_id)
    with simulate(rate, balance, hw.asset("total")(lambda balance: balance), report) as sim:
        for _ in range(2):
            sim.trigger("rate")
            sim.advance("5m")
    assert joined[:2] == [True, True]
    assert all(joined)


def test_a_target_is_not_pulled_without_a_break_for_a_round_that_is_longer_than_its_lag():
    jobs = [
        job("source", seconds=10),
        job("side", "source", "feed", max_lag="downstream", seconds=10),
        job("slow", "side", max_lag="downstream", seconds=320),
        job("join", "slow", "feed", consistent=True, max_lag="1d"),
        job("tight", "side", max_lag="10m", seconds=10),
    ]
    with simulate(hw.Asset("feed", present=True), *jobs) as sim:
        sim.advance("1h")
        assert len(sim.runs("source")) < 40
        assert not sim.alerts()


def test_a_side_that_still_has_a_retired_key_in_it_is_rebuilt_for_the_join():
    joined = []

    @hw.asset(partitions=hw.Keys(["eu", "us"]), schedule="manual")
    def prices(rate):
        return rate

    @hw.asset(max_lag="1d")
    def total(prices):
        return sorted(set(prices.values()))

    @hw.asset(consistent=True, schedule="manual")
    def report(total, rate):
        joined.append(total == [rate])

    rate = job("rate", schedule="manual", body=lambda context: context.run_id)
    with simulate(rate, prices, total, report) as sim:
        for slot in [("prices", "eu"), ("rate",), ("prices", "us"), ("total",)]:
            sim.trigger(*slot)
            sim.advance("1m")
        assert len(sim.value("total")) == 2
        sim.retire("prices", "eu")
        sim.trigger("report")
        sim.advance("5m")
    assert joined == [True]


@pytest.mark.parametrize("change", ["key", "input"])
def test_a_join_that_gains_an_input_between_two_attempts_starts_again(change):
    regions, joined, failures = hw.Keys(["eu", "us"]), [], [ValueError("no rows")]
    rate = job("rate", partitions=regions, schedule="manual", body=lambda context: context.run_id)
    prices = hw.asset(name="prices", partitions=regions, max_lag="1d")(lambda rate: rate)

    def report(*names):
        def join(**given):
            if failures:
                raise failures.pop()
            joined.append(given["prices"] == given["rate"])

        options = {"consistent": True, "schedule": "manual", "retries": 1, "retry_delay": "5m"}
        return hw.asset(name="report", reads={name: name for name in names}, **options)(join)

    whole = report("rate", "prices")
    with simulate(rate, prices, whole if change == "key" else report("rate")) as sim:
        for key in ("eu", "us", "us"):
            sim.trigger("rate", key)
            sim.advance("1m")
        if change == "key":
            sim.retire("rate", "us")
        sim.trigger("report")
        sim.advance("1m")
        sim.reinstate("rate", "us") if change == "key" else sim.reload([rate, prices, whole])
        sim.advance("10m")
    assert joined == [True]


def test_a_failed_partition_that_the_join_does_not_share_has_no_side_rebuilt_for_ever():
    regions, broken = hw.Keys(["eu", "us"]), []

    def load(context):
        assert context.partition.key not in broken

    jobs = [
        job("sales", partitions=regions, schedule="manual", body=load),
        job("total", "sales", seconds=10),
        job("share", "sales", "total", partitions=regions, consistent=True),
    ]
    with simulate(*jobs) as sim:
        sim.backfill("sales")
        sim.advance("5m")
        broken.append("us")
        for key in ("us", "eu"):
            sim.trigger("sales", key)
            sim.advance("10m")
        assert len(sim.runs("total")) < 5
        assert sim.runs("share", "eu")[-1].state == "succeeded"


def totalled(joined, amounts, **options):
    """A report that compares payments with their running total, once all of it is built."""
    days = hw.Daily("2026-03-01")

    @hw.asset(partitions=days, schedule="manual")
    def paid(context):
        return amounts.get(context.partition.key, 0)

    @hw.asset(partitions=days, reads={"before": hw.Previous()}, expected_duration="20s", **options)
    def balance(paid, before):
        return (before or 0) + paid

    @hw.asset(consistent=True)
    def report(balance, paid):
        joined.append((sum(paid.values()), balance[max(balance)]))

    sim = simulate(paid, balance, report, start="2026-03-07T06:01:00Z")
    sim.backfill([paid, balance])
    sim.advance("10m")
    joined.clear()
    amounts["2026-03-02"] = 5
    return sim


def test_a_join_waits_for_the_cascade_through_a_total_with_a_schedule():
    with totalled(joined := [], {}, schedule="0 * * * *") as sim:
        sim.trigger("paid", "2026-03-02")
        sim.advance("1h")
        assert (joined, sim.status("report").state) == ([(5, 5)], "fresh")


def test_a_join_carries_on_a_correction_that_woke_nobody():
    with totalled(joined := [], {}) as sim:
        sim.backfill(["paid", "balance"], "2026-03-02", "2026-03-02", force=True, quiet=True)
        sim.advance("5m")
        sim.trigger("report")
        sim.advance("5m")
        assert joined == [(5, 5)]


@pytest.mark.parametrize("frozen", [False, True])
def test_a_join_waits_for_a_cascade_that_only_a_person_can_take_further(frozen):
    with totalled(joined := [], {}, **({} if frozen else {"schedule": "manual"})) as sim:
        if frozen:
            sim.freeze("balance", "2026-03-03", "2026-03-03")
        sim.trigger("paid", "2026-03-02")
        sim.trigger("balance", "2026-03-02")
        sim.advance("10m")
        assert not joined
        assert "different versions of paid[2026-03-02]" in sim.status("report").why
        sim.thaw("balance") if frozen else sim.backfill("balance", "2026-03-03")
        sim.advance("10m")
        assert (joined, sim.status("report").state) == ([(5, 5)], "fresh")


@pytest.mark.parametrize("mishap", ["fails", "frozen", "paused", "corrected", "absorbed"])
def test_a_long_cascade_that_a_join_carries_on_goes_no_further_than_it_can_or_must(mishap):
    days, first, middle = hw.Daily("2026-02-01"), "2026-02-01", "2026-02-11"
    amounts, broken, joined = {}, [], []

    @hw.asset(partitions=days, schedule="manual")
    def paid(context):
        return amounts.get(context.partition.key, 0)

    @hw.asset(partitions=days, reads={"before": hw.Previous()}, expected_duration="20s")
    def balance(context, paid, before):
        assert context.partition.key not in broken
        total = (before or 0) + paid
        return hw.Output(total, data_version=str(total))

    @hw.asset(consistent=True, schedule="manual")
    def report(balance, paid):
        joined.append((sum(paid.values()), balance[max(balance)]))

    def correct(day, amount):
        amounts[day] = amount
        sim.backfill("paid", day, day, force=True, quiet=True)

    with simulate(paid, balance, report) as sim:
        sim.backfill([paid, balance])
        sim.advance("1h")
        built = len(sim.runs("balance"))
        correct(first, 5)
        if mishap == "absorbed":
            correct(middle, -5)
        sim.advance("1m")
        sim.trigger("report")
        sim.advance("190s")  # the day before the middle one is running
        if mishap == "fails":
            broken.append(middle)
        elif mishap == "frozen":
            sim.freeze("balance", middle, middle)
        elif mishap == "paused":
            sim.cancel(sim.runs("report")[-1])
            sim.pause("balance")
        elif mishap == "corrected":
            correct(first, 7)  # it waits for the join
        sim.advance("1h")
        runs = len(sim.runs("balance")) - built
        assert (runs, joined) == {
            "fails": (11, []),
            "corrected": (built, [(5, 5)]),
            "absorbed": (11, [(0, 0)]),
        }.get(mishap, (10, []))
        assert sim.runs("report")[-1].state == ("succeeded" if joined else "cancelled")


def test_a_join_need_not_agree_on_an_ancestor_that_only_a_join_above_it_shares():
    jobs = [
        job("prices", "rates"),
        job("inner", "orders", "rates", "prices", consistent=True),
        job("notes", "rates", schedule="manual"),
        job("side", "inner", "notes"),
        job("outer", "side", "orders", consistent=True),
    ]
    with simulate(hw.Asset("orders", present=True), hw.Asset("rates", present=True), *jobs) as sim:
        sim.trigger("notes")
        sim.advance("1m")
        sim.update("rates")
        sim.advance("5m")
        assert counts(sim, "notes", "inner", "outer") == (1, 2, 2)


def test_a_frozen_join_does_not_follow_a_scheduled_side():
    keys = hw.Keys(["eu", "us"])
    jobs = [
        job("top", schedule="manual"),
        job("hourly", "top", schedule="@hourly"),
        job("join", "top", "hourly", partitions=keys, consistent=True),
    ]
    with simulate(*jobs) as sim:
        sim.build("join")
        sim.advance("10m")
        sim.freeze("join", "eu", "eu")
        before = len(sim.runs("join"))
        sim.trigger("top")
        sim.advance("1h")
        assert {run.partition for run in sim.runs("join")[before:]} == {"us"}


def test_joins_of_many_jobs_that_wait_for_workers_cost_in_proportion():
    assert growth(joins_of_two_sides, 25) <= 15


def test_joins_of_many_jobs_neither_mix_nor_starve_while_their_ancestor_moves():
    read, versions = {}, iter(range(10_000))

    def join(name):
        return hw.asset(name=name, consistent=True, expected_duration="1m")(
            lambda left, right: read.setdefault(name, []).append((left, right))
        )

    jobs = [
        hw.asset(name="top", schedule="*/5 * * * *")(lambda: next(versions)),
        hw.asset(name="left", expected_duration="1m")(lambda top: top),
        hw.asset(name="right", expected_duration="3m")(lambda top: top),
        *(join(f"join_{number}") for number in range(24)),
    ]
    with hw.Simulation(jobs, START, 2) as sim:
        sim.advance("2h")
    assert len(read) == 24
    assert all(left == right for pairs in read.values() for left, right in pairs)
    assert min(len(set(pairs)) for pairs in read.values()) >= 3
