from datetime import date

import pytest

import headwater as hw
from headwater.model.errors import DefinitionError, UsageError
from tests.support.simulated import job, simulate

START = "2026-03-21T00:30:00Z"  # twenty days are due
DAYS = hw.Daily("2026-03-01")


def day(number):
    return f"2026-03-{number:02}"


class Ranged:
    """A job with `batch` that notes the first and last day of each call."""

    def __init__(self, name="sales", *reads, body=None, partitions=DAYS, batch=8, **options):
        self.calls = []

        def noted(context):
            self.calls.append([each.key for each in context.partitions])
            return body(context) if body else None

        options.setdefault("seconds", 80)
        self.job = job(name, *reads, body=noted, partitions=partitions, batch=batch, **options)

    def spans(self):
        calls, self.calls = self.calls, []
        return sorted((int(call[0][8:10]), int(call[-1][8:10])) for call in calls)


def one_by_one(context):
    for each in context.partitions:
        yield hw.Output(each.start.day, partition=each)


def days_in(sim, name, state):
    return [int(key[-2:]) for key, each in sim.grid(name).items() if each == state]


def test_a_backfill_makes_the_fewest_calls_and_each_partition_keeps_its_own_records():
    sales = Ranged(body=lambda c: {p.start.date(): p.start.day for p in c.partitions})
    with simulate(sales.job, start=START) as sim:
        sim.backfill("sales")
        sim.advance("1h")
        assert sales.spans() == [(1, 8), (9, 16), (17, 20)]
        assert [sim.value("sales", day(n)) for n in range(1, 21)] == list(range(1, 21))
        runs = sim.runs("sales")
        assert len(runs) == 20 and len({run.batch for run in runs}) == 3
        assert {(run.state, run.attempts) for run in runs} == {("succeeded", 1)}


def test_a_built_a_frozen_and_a_running_partition_each_split_the_range():
    sales = Ranged(batch=100, schedule="manual")
    with simulate(sales.job, start=START) as sim:
        sim.mark("sales", day(5), day(5))
        sim.freeze("sales", day(10), day(11))
        sim.trigger("sales", day(15))
        sim.advance("1s")
        sim.backfill("sales")
        sim.advance("1h")
        assert sales.spans() == [(1, 4), (6, 9), (12, 14), (15, 15), (16, 20)]


def test_catch_up_and_late_corrections_share_calls_and_inputs_come_by_key():
    seen = []

    @hw.asset(partitions=DAYS, batch=15, catchup=True, reads={"week": hw.Window("raw", -1, 0)})
    def sales(context, raw, rates, week):
        seen.append(
            (list(raw), rates, list(week), sorted({e.partition or "" for e in context.events}))
        )

    raw = hw.Asset("raw", uri="s3://lake/{partition}", partitions=DAYS)
    with simulate(raw, hw.asset(name="rates")(lambda: 7), sales, start=START) as sim:
        for number in range(1, 21):
            sim.update("raw", day(number))
        sim.advance("1h")
        assert sorted(len(keys) for keys, *_ in seen) == [5, 15]
        seen.clear()
        sim.update("raw", day(3))
        sim.update("raw", day(4))
        sim.advance("1h")
        assert seen == [
            ([day(3), day(4), day(5)], 7, list(map(day, (2, 3, 4, 5))), [day(3), day(4)])
        ]


def test_a_failure_touches_only_the_unreported_and_their_retry_is_one_call():
    def body(context):
        for output in one_by_one(context):
            if output.value == 4 and context.attempt == 1:
                raise ValueError("the warehouse went away")
            yield output

    sales = Ranged(body=body, schedule="manual", retries=1)
    with simulate(sales.job, start=START) as sim:
        sim.backfill("sales", day(1), day(8))
        sim.advance("1h")
        assert sales.spans() == [(1, 8), (4, 8)]
        attempts = {run.partition: run.attempts for run in sim.runs("sales")}
        assert [attempts[day(n)] for n in range(1, 9)] == [1, 1, 1, 2, 2, 2, 2, 2]


@pytest.mark.parametrize("how", ["outage", "timeout", "cancel"])
def test_what_was_reported_before_the_call_was_cut_short_is_kept(how):
    sales = Ranged(body=one_by_one, schedule="manual", timeout="35s" if how == "timeout" else None)
    with simulate(sales.job, start=START) as sim:
        backfill = sim.backfill("sales", day(1), day(8))
        sim.advance("32s")
        if how == "outage":
            sim.outage("1m")
        elif how == "cancel":
            sim.steer(backfill, "cancel")
        sim.advance("1h")
        assert sales.spans() == [(1, 8), (4, 8)][: 1 + (how == "outage")]
        assert days_in(sim, "sales", "fresh") == list(range(1, 9 if how == "outage" else 4))
        assert days_in(sim, "sales", "failed") == ([4, 5, 6, 7, 8] if how == "timeout" else [])


def test_cancelling_one_request_leaves_the_members_that_another_wants():
    sales = Ranged(body=one_by_one, schedule="manual")
    with simulate(sales.job, start=START) as sim:
        first = sim.backfill("sales", day(1), day(8))
        sim.backfill("sales", day(3), day(4))
        sim.advance("1s")
        sim.steer(first, "cancel")
        sim.advance("1h")
        assert sales.spans() == [(1, 8)]
        assert days_in(sim, "sales", "fresh") == [1, 2, 3, 4]  # then nobody wanted the rest


def test_each_partition_has_its_own_checks_and_one_left_out_is_empty():
    sales = Ranged(body=lambda c: {p: p.start.day for p in c.partitions if p.start.day != 2})
    check = hw.check("sales", name="not_three")(lambda sales: sales != 3)
    with simulate(sales.job, check, start=START) as sim:
        sim.backfill("sales", day(1), day(4))
        sim.advance("1h")
        assert list(sim.grid("sales", day(1), day(4)).values()) == [
            "fresh",
            "empty",
            "failed",
            "fresh",
        ]
        assert sim.refused("sales", day(3)) == 3


@pytest.mark.parametrize(
    ("options", "concurrency", "at_once"),
    [
        ({}, None, 5),
        ({}, 2, 2),
        ({"max_active_runs": 3}, None, 3),
        ({"pool": hw.Pool("w", 1)}, None, 1),
    ],
)
def test_limits_count_calls(options, concurrency, at_once):
    sales = Ranged(batch=4, schedule="manual", **options)
    with simulate(sales.job, start=START) as sim:
        sim.backfill("sales", concurrency=concurrency)
        sim.advance("1s")
        assert [len(call) for call in sales.calls] == [4] * at_once
        sim.advance("1h")
        assert len(sales.calls) == 5


def test_a_person_s_trigger_does_not_wait_for_the_range_of_a_backfill_beside_it():
    sales = Ranged(batch=5, schedule="manual")
    with simulate(sales.job, start=START) as sim:
        sim.backfill("sales", day(1), day(10), concurrency=1)
        sim.trigger("sales", day(11))
        sim.advance("1h")
        assert sales.spans() == [(1, 5), (6, 10), (11, 11)]


@pytest.mark.parametrize("upstream", [{}, {"batch": 8, "body": one_by_one}])
def test_a_range_waits_for_neighbours_whose_parents_come_one_by_one(upstream):
    total = Ranged("total", "raw")
    raw = job("raw", partitions=DAYS, seconds=80, schedule="manual", **upstream)
    with simulate(raw, total.job, start=START, workers=3) as sim:
        sim.backfill("raw", day(1), day(16))
        sim.advance("1h")
        assert total.spans() == [(1, 8), (9, 16)]


def test_a_correction_that_a_call_reports_one_by_one_is_one_call_below():
    clean, total = Ranged("clean", "raw", body=one_by_one), Ranged("total", "clean")
    with simulate(hw.Asset("raw", partitions=DAYS), clean.job, total.job, start=START) as sim:
        for number in range(3, 9):
            sim.update("raw", day(number))
        sim.advance("1h")
        assert clean.spans() == total.spans() == [(3, 8)]


def test_previous_is_the_period_before_the_range_and_a_correction_cascades_by_ranges():
    amounts, calls = dict.fromkeys(range(1, 21), 1), []

    @hw.asset(partitions=DAYS, batch=8, reads={"before": hw.Previous()})
    def balance(context, before):
        calls.append((context.partitions[0].start.day, context.partitions[-1].start.day))
        for each in context.partitions:
            before = (before or 0) + amounts[each.start.day]
            yield hw.Output(before, partition=each.key)

    assert hw.materialize([balance], day(10))["balance"][day(10)] == 10
    assert calls == [(1, 8), (9, 10)]
    with simulate(balance, start=START) as sim:
        calls.clear()
        sim.advance("1h")
        assert calls == [(1, 8), (9, 16), (17, 20)] and sim.value("balance", day(20)) == 20
        calls.clear()
        amounts[2], amounts[5] = 4, -2  # the two cancel out from the fifth on
        sim.trigger("balance", day(2))
        sim.advance("1h")
        assert calls == [(2, 9)]
        assert [sim.value("balance", day(n)) for n in (2, 4, 5, 20)] == [5, 7, 5, 20]
        assert set(sim.grid("balance").values()) == {"fresh"}


def test_a_period_that_is_retried_does_not_build_on_a_refused_one_in_its_call():
    amounts, failures = dict.fromkeys(range(1, 21), 1), []
    options = {"retries": 1, "retry_delay": "1s", "expected_duration": "10s"}

    @hw.asset(partitions=DAYS, batch=8, reads={"before": hw.Previous()}, **options)
    def balance(context, before):
        if failures:
            raise failures.pop()
        for each in context.partitions:
            before = (before or 0) + amounts[each.start.day]
            yield hw.Output(before, partition=each.key)

    check = hw.check(balance, name="positive")(lambda balance: balance > 0)
    hog = job("hog", schedule="manual", seconds=600, priority=1)
    with simulate(balance, check, hog, start=START, workers=1) as sim:
        sim.advance("1h")
        failures.append(OSError("no connection"))
        sim.trigger("balance", day(20))
        sim.advance("1s")
        sim.trigger("hog")
        sim.advance("1m")
        amounts[19], amounts[20] = -100, 1000
        sim.trigger("balance", day(19))
        sim.advance("1h")
        assert [sim.value("balance", day(n)) for n in (19, 20)] == [19, 1019]


@pytest.mark.parametrize(("news", "broken"), [(False, 0), (True, 0), (True, 3)])
def test_a_period_that_freezes_in_mid_call_lacks_only_what_the_call_did_not_give_it(news, broken):
    amounts = dict.fromkeys(range(1, 21), 1)
    reads = {"before": hw.Previous(), "rates": "rates"}

    @hw.asset(partitions=DAYS, batch=8, reads=reads, expected_duration="80s")
    def balance(context, before, rates):
        for each in context.partitions:
            before = (before or 0) + amounts[each.start.day]
            yield hw.Output(before, partition=each.key)

    with simulate(hw.Asset("rates", partitions=DAYS), balance, start=START) as sim:
        for number in amounts:
            sim.update("rates", day(number))
        sim.advance("1h")
        amounts[2] = 2
        amounts.pop(broken, None)
        sim.trigger("balance", day(2))
        sim.advance("1s")
        sim.freeze("balance", day(4), day(4))
        if news:
            sim.update("rates", day(4))
        sim.advance("1h")
        assert sim.value("balance", day(4)) == (4 if broken else 5)
        assert ("frozen" in [alert.kind for alert in sim.alerts()]) == news
        made = len(sim.runs("balance", day(4)))
        sim.thaw("balance", day(4), day(4))
        sim.advance("1h")
        assert len(sim.runs("balance", day(4))) == made + news


def test_with_depends_on_past_nothing_after_a_failed_period_is_recorded():
    sales = Ranged(body=one_by_one, depends_on_past=True)
    check = hw.check("sales", name="not_three")(lambda sales: sales != 3)
    with simulate(sales.job, check, start=START) as sim:
        sim.advance("1h")
        assert days_in(sim, "sales", "fresh") == [1, 2] and days_in(sim, "sales", "failed") == [3]
        assert sales.spans() == [(1, 8)]


def test_a_consistent_join_and_its_sides_take_ranges_and_still_agree():
    version, calls = [0], []

    def ranged(name, function, **options):
        return hw.asset(name=name, partitions=DAYS, batch=8, **options)(function)

    def net(context, left, right):
        calls.append(len(context.partitions))
        assert left == right

    jobs = [
        ranged("raw", lambda context: dict.fromkeys(context.partitions, version[0])),
        ranged("left", lambda raw: raw),
        ranged("right", lambda raw: raw, max_lag="1d"),
        ranged("net", net, consistent=True),
    ]
    with simulate(*jobs, start=START, workers=3) as sim:
        sim.backfill("net", day(1), day(16))
        sim.advance("1h")
        assert sorted(calls) == [1, 8, 8]  # and the newest day
        version[0] += 1
        sim.backfill("raw", day(1), day(8), force=True)
        sim.advance("1h")
        assert [run.state for run in sim.runs("net")] == ["succeeded"] * 25
        assert sim.value("right", day(3)) == 1


def test_crossed_keys_range_over_periods_and_plain_keys_over_their_order():
    crossed = Ranged(partitions=DAYS * hw.Keys(["eu", "us"]), schedule="manual")
    plain = Ranged("shops", partitions=hw.Keys(["z", "y", "x"]), batch=2, schedule="manual")
    with simulate(crossed.job, plain.job, start=START) as sim:
        sim.backfill("sales", day(1), day(2))
        sim.backfill("shops")
        sim.advance("1h")
    assert sorted(crossed.calls) == [[f"{day(n)}|{name}" for n in (1, 2)] for name in ("eu", "us")]
    assert sorted(plain.calls) == [["x"], ["z", "y"]]


def test_a_task_s_partition_is_recorded_once_it_has_given_each_asset():
    @hw.task(partitions=DAYS, batch=3, writes=["left", "right"], schedule="manual")
    async def split(context):
        for name in ("left", "right"):
            for each in context.partitions:
                yield hw.Output(f"{name} {each.start.day}", asset=name, partition=each)

    with simulate(split, start=START) as sim:
        sim.backfill("split", day(1), day(3))
        sim.advance("1h")
        assert (sim.value("left", day(1)), sim.value("right", day(3))) == ("left 1", "right 3")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda c: [1, 2], "returned a list"),
        (lambda c: {day(1): 1, day(9): 9}, "builds '2026-03-01' to '2026-03-02', not '2026-03-09'"),
        (lambda c: {"rows": 3}, "gave a bad key"),
        (lambda c: (hw.Output(1) for _ in "a"), "with no partition"),
        (lambda c: [hw.Output(partition=date(2026, 3, 1))] * 2, "twice"),
        (lambda c: c.partition.key, "Use context.partitions"),
    ],
)
def test_a_wrong_answer_names_the_fix_and_records_nothing(body, words):
    with simulate(Ranged(body=body, schedule="manual").job, start=START) as sim:
        sim.backfill("sales", day(1), day(2))
        sim.advance("1h")
        assert [words in run.error for run in sim.runs("sales")] == [True, True]


def test_batch_is_refused_where_it_means_nothing():
    with pytest.raises(DefinitionError, match="batch needs partitions"):
        job("sales", batch=5)
    with pytest.raises(DefinitionError, match="from 1 to 10,000"):
        job("sales", partitions=DAYS, batch=0)
    with pytest.raises((DefinitionError, UsageError), match="one call of one function"):
        hw.DAG("load", partitions=DAYS, batch=5)


def test_a_function_can_be_tested_with_a_context_of_several_partitions():
    outputs = one_by_one(hw.Context([day(1), day(2)]))
    assert [output.value for output in outputs] == [1, 2]
    assert [each.key for each in hw.Context(day(1)).partitions] == [day(1)]


def test_a_call_that_fails_after_its_last_partition_alerts_once_until_one_ends_well():
    broken = [True]

    def body(context):
        yield from one_by_one(context)
        if broken:
            raise ValueError("no grants")

    sales = Ranged(body=body, schedule="manual")
    with simulate(sales.job, start=START) as sim:
        sim.backfill("sales", day(1), day(16))
        sim.advance("1h")
        sim.reload([sales.job, job("other")])
        sim.outage("1m")
        assert {run.state for run in sim.runs("sales")} == {"succeeded"}
        (alert,) = sim.alerts()
        assert (alert.kind, alert.asset) == ("failed", "sales") and "no grants" in alert.message
        broken.clear()
        sim.backfill("sales", day(17), day(18))
        sim.advance("1h")
        assert sorted(alert.kind for alert in sim.alerts()) == ["failed", "recovered"]


def test_the_room_that_one_backfill_frees_by_sharing_a_call_goes_to_another_at_once():
    single = job("single", partitions=DAYS, seconds=60, schedule="manual")
    with simulate(Ranged(schedule="manual").job, single, start=START, workers=4) as sim:
        sim.backfill("sales", day(1), day(2))
        sim.backfill("single", day(1), day(4))
        sim.advance("1s")
        assert [run.state for run in sim.runs("single")] == ["running"] * 2
