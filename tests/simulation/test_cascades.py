"""`Previous()`: a correction goes forward, in order, until it changes nothing."""

import random
from datetime import date, timedelta

import pytest

import headwater as hw
from headwater.plan.validation import validate
from headwater.service.replay import replay
from tests.support.counting import growth
from tests.support.effort import effort
from tests.support.simulated import job, keys

START = "2026-01-11T06:00:00Z"
DAYS = [f"2026-01-{day:02}" for day in range(1, 11)]
days = hw.Daily("2026-01-01")
SKIP, FAIL = "skip", "fail"


def step(before, amount):
    """A balance cannot go below zero, so a correction may come to nothing."""
    return max((before or 0) + amount, 0)


def bank(rows, partitions=days, *, reader=None, cleaning=None, **options):
    payments = hw.Asset("payments", partitions=partitions, complete="time")

    @hw.asset(partitions=partitions, reads=[payments], **(cleaning or {}))
    def clean(context):
        return rows.get(context.partition.key, 0)

    @hw.asset(
        partitions=partitions, reads={"before": hw.Previous()}, expected_duration="10s", **options
    )
    def balance(before, clean):
        if clean == SKIP:
            raise hw.Skip
        return step(before, clean or 0)

    @hw.asset(partitions=partitions, catchup=True)
    def statement(balance):
        return balance

    @hw.asset(**(reader or {}))
    def overview(balance):
        return balance

    return [payments, clean, balance, statement, overview]


def rebuilt(rows, periods=DAYS, frozen=None):
    """The balances, worked out from nothing."""
    found, before = {}, None
    for key in periods:
        if frozen and key in frozen:
            before = found[key] = frozen[key]
        elif rows.get(key) != SKIP:
            before = found[key] = step(before, rows.get(key, 0))
    return found


def opened(rows, start=START, workers=8, **options):
    sim = hw.Simulation(bank(rows, **options), start=start, workers=workers)
    for key in rows:
        sim.update("payments", key)
    sim.backfill("balance")
    sim.advance("2h")
    return sim


def correct(sim, rows, key, amount):
    rows[key] = amount
    sim.update("payments", key)


MODES = [
    {},
    {"schedule": "*/20 * * * *"},
    {"max_lag": "20m"},
    {"max_lag": "downstream", "reader": {"max_lag": "20m"}},
    {"reader": {"max_lag": "20m"}},
    {"cleaning": {"max_lag": "10m"}},
]


@pytest.mark.parametrize("options", MODES)
def test_a_correction_cascades_in_order_until_a_period_is_unchanged(options):
    rows = {DAYS[0]: 10, DAYS[2]: SKIP, DAYS[5]: -1000, DAYS[7]: 3}
    with opened(rows, **options) as sim:
        assert sim.value("overview") == rebuilt(rows)
        before, overviews = len(sim.runs("balance")), len(sim.runs("overview"))
        correct(sim, rows, DAYS[1], 5)
        sim.advance("30m")
        assert keys(sim, "balance", before) == DAYS[1:6]
        assert sim.value("overview") == rebuilt(rows)
        assert len(sim.runs("overview")) == overviews + 1
        assert set(sim.grid("balance").values()) == {"fresh", "empty"}
        assert not sim.alerts()


def test_nothing_later_is_fresh_while_it_cascades_even_after_a_restart():
    rows = dict.fromkeys(DAYS, 1)
    with opened(rows) as sim:
        correct(sim, rows, DAYS[1], 5)
        for _ in range(9):
            for name in ("balance", "statement"):
                assert sim.grid(name)[DAYS[-1]] != "fresh"
                assert sim.status(name, DAYS[0]).state == "fresh"
            assert sim.status("overview").state == "stale"
            sim.advance("10s")
            if sim.now.second == 30:
                assert "balance[2026-01-04]" in sim.status("statement", DAYS[-1]).why
                sim.outage("1s")
        sim.advance("1h")
        assert sim.value("statement", DAYS[-1]) == 14


@pytest.mark.parametrize("backfill", [None, "clean", "clean+", "balance"])
def test_corrections_that_come_together_share_one_cascade(backfill):
    rows = dict.fromkeys(DAYS, 1)
    with opened(rows, workers=3) as sim:
        before = len(sim.runs("balance"))
        if backfill:
            rows.update(dict.fromkeys(DAYS[1:], 2))
            sim.backfill(backfill, DAYS[1], DAYS[-1], force=True)
        else:
            for key in (DAYS[7], DAYS[4], DAYS[1]):
                correct(sim, rows, key, 2)
        sim.advance("1h")
        assert keys(sim, "balance", before) == DAYS[1:]


def test_it_stops_at_a_frozen_period():
    rows = dict.fromkeys(DAYS, 1)
    with opened(rows) as sim:
        sim.freeze("balance", DAYS[4], DAYS[4])
        correct(sim, rows, DAYS[1], 5)
        assert list(sim.grid("balance").values()) == ["fresh"] + ["stale"] * 3 + ["fresh"] * 6
        sim.advance("1h")
        assert sim.value("overview") == rebuilt(rows, frozen={DAYS[4]: 5})
        assert [(alert.kind, alert.partition) for alert in sim.alerts()] == [("frozen", DAYS[4])]
        sim.thaw("balance")
        sim.advance("1h")
        assert sim.value("overview") == rebuilt(rows)


def test_a_failure_holds_the_later_periods_stale():
    rows = dict.fromkeys(DAYS, 1)
    with opened(rows) as sim:
        correct(sim, rows, DAYS[2], FAIL)
        sim.advance("1h")
        assert list(sim.grid("balance").values()) == ["fresh"] * 2 + ["failed"] + ["stale"] * 7
        correct(sim, rows, DAYS[2], 1)
        sim.advance("1h")
        assert set(sim.grid("balance").values()) == {"fresh"}


def test_a_refused_correction_holds_the_period_that_falls_due_later():
    @hw.check("balance")
    def is_modest(balance):
        return balance < 100

    rows = {}
    with hw.Simulation([*bank(rows), is_modest], START) as sim:
        sim.advance("1h")
        rows[DAYS[3]] = 500
        sim.update("payments", DAYS[3])
        sim.advance("1d")
        assert "2026-01-11" not in keys(sim, "balance")
        assert "is_modest" in sim.status("balance", "2026-01-11").why
        rows[DAYS[3]] = 5
        sim.update("payments", DAYS[3])
        sim.advance("1h")
        assert sim.value("balance", "2026-01-11") == 5


def test_a_value_that_a_check_refuses_goes_on_once_it_is_accepted():
    @hw.check("balance")
    def is_not_seven(balance):
        return balance != 7 or rows[DAYS[1]] == 1

    rows = dict.fromkeys(DAYS, 1)
    with hw.Simulation([*bank(rows), is_not_seven], START) as sim:
        for key in DAYS:
            sim.update("payments", key)
        sim.advance("1h")
        correct(sim, rows, DAYS[1], 5)
        sim.advance("1h")
        assert "fresh" not in list(sim.grid("balance").values())[2:]
        sim.accept("balance", DAYS[2])
        sim.advance("1h")
        assert sim.value("overview") == rebuilt(rows)


@pytest.mark.parametrize("ask", ["build", "backfill"])
def test_a_manual_job_goes_on_only_when_asked(ask):
    rows = dict.fromkeys(DAYS, 1)
    with opened(rows, schedule="manual") as sim:
        correct(sim, rows, DAYS[1], 5)
        sim.advance("1m")
        sim.trigger("balance", DAYS[1])
        sim.advance("1h")
        assert list(sim.grid("balance").values()) == ["fresh"] * 2 + ["stale"] * 8
        getattr(sim, ask)("balance")
        sim.advance("1h")
        assert sim.value("overview") == rebuilt(rows)


@pytest.mark.parametrize("names", [["a", "b"], None])
def test_each_key_has_its_own_past(names):
    rows = {"2026-01-02|a": 1, "2026-01-05|b": 10}
    scheme = days * (hw.Keys(names) if names else hw.Keys())
    with hw.Simulation(bank(rows, scheme), start=START) as sim:
        for key in rows:
            sim.update("payments", key)
        sim.advance("1h")
        if names:
            sim.backfill("balance")
        else:
            sim.backfill("clean")
        sim.advance("1d")
        before = len(sim.runs("balance"))
        correct(sim, rows, "2026-01-08|b", 5)
        sim.advance("1h")
        assert keys(sim, "balance", before) == [f"2026-01-{day:02}|b" for day in range(8, 12)]
        assert [sim.value("balance", f"2026-01-11|{name}") for name in "ab"] == [1, 15]


def test_a_growing_key_skips_the_periods_that_lack_it():
    payments = hw.Asset("payments", partitions=days * hw.Keys())

    @hw.asset(partitions=days * hw.Keys(), reads=[payments, {"before": hw.Previous()}])
    def count(before):
        return (before or 0) + 1

    with hw.Simulation([count], start=START) as sim:
        for day in (DAYS[7], DAYS[3], DAYS[5]):
            sim.update("payments", f"{day}|a")
            assert sim.grid("count")[f"{DAYS[7]}|a"] != "fresh"
            sim.advance("1m")
        assert sim.value("count", f"{DAYS[7]}|a") == 3


def test_a_step_of_a_dag_reads_its_own_result():
    rows, seen = dict.fromkeys(DAYS, 1) | {DAYS[4]: -100}, {}

    @hw.task
    def close(context, before):
        seen[context.partition.key] = step(before, rows[context.partition.key])
        return seen[context.partition.key]

    with hw.DAG("books", partitions=days) as books:
        close(hw.Previous())

    with hw.Simulation([books], start=START) as sim:
        sim.advance("1h")
        rows[DAYS[1]] = 7
        sim.trigger("books", DAYS[1])
        sim.advance("1h")
        assert keys(sim, "books") == DAYS + DAYS[1:5]
        assert seen == rebuilt(rows)


def ledger_dag(rows, mishaps, when="all_succeeded"):
    """add >> post >> tidy, of which the first reads `Previous()` and the second publishes."""

    @hw.task
    def add(context, before):
        if rows[context.partition.key] == SKIP:
            raise hw.Skip
        return step(before, rows[context.partition.key])

    @hw.task(writes="total")
    def post(total):
        return total

    @hw.task(when=when, expected_duration="5m")
    def tidy():
        if mishaps:
            raise ValueError(mishaps.pop())

    with hw.DAG("books", partitions=days) as books:
        post(add(hw.Previous())) >> tidy()
    return books


@pytest.mark.parametrize(
    ("end", "was"), [("cancel", SKIP), ("cancel after an outage", 1), ("mark", 1), ("freeze", 1)]
)
def test_the_next_period_builds_on_what_a_run_published_though_it_did_not_succeed(end, was):
    rows, mishaps = dict.fromkeys(DAYS, 1) | {DAYS[6]: was}, []
    with hw.Simulation([ledger_dag(rows, mishaps)], start=START) as sim:
        sim.advance("2h")
        rows[DAYS[6]] = 50
        mishaps += [] if "cancel" in end else ["the clean-up fails"]
        sim.trigger("books", DAYS[6])
        sim.advance("4m")
        assert sim.value("total", DAYS[6]) == 56
        if "outage" in end:
            sim.outage("1s")
        if "cancel" in end:
            sim.cancel(sim.runs("books", DAYS[6])[-1])
        else:
            sim.advance("5m")
            getattr(sim, end)("books", DAYS[6], DAYS[6])
        sim.advance("2h")
        assert {key: sim.value("total", key) for key in DAYS} == rebuilt(rows)


def test_debugging_an_old_run_gives_it_the_result_that_a_cancelled_run_had_published():
    rows = dict.fromkeys(DAYS, 1)
    with hw.Simulation([ledger_dag(rows, [])], start=START) as sim:
        sim.advance("2h")
        for amount in (50, 70):
            rows[DAYS[8]] = amount
            sim.trigger("books", DAYS[8])
            sim.advance("4m")
            sim.cancel(sim.runs("books", DAYS[8])[-1])
            sim.advance("1h")
        ledger, topology, given = sim._ledger, sim._definitions.topology, []
        for run in ledger.runs(job="books", key=DAYS[9]):
            first = next(each for each in ledger.attempts(run.id) if each.step == "add")
            again = replay(ledger, topology, run, first, sim.now.timestamp()).assignment
            given.append(sim._store.get(again.previous["add"]))
        assert given == [78, 58, 9]


def test_a_step_that_skips_leaves_its_period_unchanged_though_another_step_ran():
    rows = dict.fromkeys(DAYS, 1)
    with hw.Simulation([ledger_dag(rows, [], "all_done")], start=START) as sim:
        sim.advance("2h")
        rows[DAYS[6]] = SKIP
        sim.trigger("books", DAYS[6])
        sim.advance("1h")
        assert (sim.value("total", DAYS[-1]), keys(sim, "books")) == (10, [*DAYS, DAYS[6]])


def test_a_total_goes_on_over_periods_in_which_only_its_own_step_has_always_skipped():
    rows = dict.fromkeys(DAYS, 1) | dict.fromkeys(DAYS[4:6], SKIP)
    with hw.Simulation([ledger_dag(rows, [], "all_done")], start=START) as sim:
        for day, amount in [(0, 1), (1, 50), (4, 7), (0, 3), (5, 2)]:
            rows[DAYS[day]] = amount
            sim.trigger("books", DAYS[day])
            sim.advance("3h")
            expected = rebuilt(rows)
            assert {key: sim.value("total", key) for key in expected} == expected
            sim.outage("1m")


def test_data_that_is_kept_elsewhere_is_never_taken_as_unchanged():
    given = {}

    @hw.asset(partitions=days, uri="s3://b/{partition}", reads={"before": hw.Previous()})
    def table(context, before):
        given[context.partition.key] = before

    with hw.Simulation([table], start=START) as sim:
        sim.advance("1h")
        sim.trigger("table", DAYS[6])
        sim.advance("1h")
        assert keys(sim, "table") == DAYS + DAYS[6:]
        assert (given[DAYS[0]], given[DAYS[1]]) == (None, "s3://b/2026-01-01")


def test_materialize_builds_the_periods_before():
    @hw.asset(partitions=days, reads={"before": hw.Previous()})
    def count(context, before):
        if context.partition.key == DAYS[1]:
            raise hw.Skip
        return (before or 0) + 1

    assert hw.materialize([count], DAYS[3])["count"] == {DAYS[0]: 1, DAYS[2]: 2, DAYS[3]: 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reads": {"before": hw.Previous()}}, "needs time partitions"),
        ({"reads": {"before": hw.Previous()}, "partitions": hw.Keys()}, "needs time partitions"),
        ({"reads": {"befor": hw.Previous()}, "partitions": days}, "no such parameter"),
        ({"reads": {"before": hw.Previous}, "partitions": days}, r"hw.Previous\(\)"),
    ],
)
def test_bad_declarations_are_refused(options, message):
    with pytest.raises(hw.DefinitionError, match=message):
        hw.materialize([hw.asset(name="x", **options)(lambda before: 1)])


@pytest.mark.parametrize("reader", [{}, {"max_lag": "10s"}])
def test_cost_grows_with_the_cascade(reader):
    def cascade(size):
        first = date(2026, 1, 11) - timedelta(days=size)

        @hw.asset(partitions=hw.Daily(first), reads={"before": hw.Previous()}, freeze_after="999d")
        def count(context, before):
            return (before or context.run_id) + 1

        with hw.Simulation([count], START) as sim:
            sim.advance("10m")
            sim.reload([count, job("last", count, **reader)])
            sim.advance("1m")
            sim.trigger("count", first)
            sim.advance("10m")
            assert len(sim.runs("count")) == 2 * size

    assert growth(cascade, 12) <= 12


@pytest.mark.parametrize("seed", range(effort(3, 6)))
def test_random_histories_match_a_plain_rebuild(seed):
    rng, frozen = random.Random(seed), {}
    rows = {key: rng.choice([SKIP, 1, 5, -7]) for key in rng.sample(DAYS, 6)}
    filled = [key for key in DAYS if rows.get(key) != SKIP]
    with opened(rows, workers=rng.choice([1, 4]), **MODES[seed % len(MODES)]) as sim:
        for _ in range(25):
            key = rng.choice(DAYS)
            match rng.choice(["correct"] * 4 + ["freeze", "thaw", "force", "trigger", "outage"]):
                case "correct":
                    correct(sim, rows, key, rng.randrange(-9, 9))
                case "freeze" if key in filled and sim.grid("balance")[key] != "running":
                    sim.freeze("balance", key, key)
                    frozen[key] = sim.value("balance", key)
                case "thaw":
                    sim.thaw("balance", key)
                    frozen = {each: value for each, value in frozen.items() if each < key}
                case "force":
                    sim.backfill(rng.choice(["clean", "balance"]), key, force=True)
                case "trigger":
                    sim.trigger("balance", key)
                case "outage":
                    sim.outage("15s")
            sim.advance(timedelta(seconds=rng.choice([1, 12, 35, 900])))
            validate(sim._world.scheduler.planner.parts)
            right = rebuilt(rows, frozen=frozen)
            for name in ("balance", "statement"):
                for each, state in sim.grid(name).items():
                    if state == "fresh":
                        assert sim.value(name, each) == right[each], (name, each)
        sim.advance("3h")
        assert sim.value("overview") == rebuilt(rows, frozen=frozen)
        assert sim.status("overview").state == "fresh"


@pytest.mark.parametrize("arrived", [6, 9])
def test_a_correction_is_on_time_though_the_newest_periods_await_their_data(arrived):
    @hw.asset(
        partitions=days,
        reads={"before": hw.Previous(), "payments": hw.Asset("payments", partitions=days)},
        max_lag="20m",
        expected_duration="1m",
    )
    def balance(context, before, payments):
        return context.run_id

    with hw.Simulation([balance], START) as sim:
        for key in DAYS[:arrived]:
            sim.update("payments", key)
        sim.advance("15m")
        sim.update("payments", DAYS[1])
        sim.advance("1h")
        assert keys(sim, "balance", arrived) == DAYS[1:arrived]
        assert not {alert.partition for alert in sim.alerts()} & {*DAYS[:arrived]}


@pytest.mark.parametrize("restart", [False, True])
def test_readers_of_a_cascade_are_on_time_though_their_newest_periods_await_other_data(restart):
    payments, rates = (hw.Asset(name, partitions=days) for name in ("payments", "rates"))
    reads = {"before": hw.Previous(), "payments": payments}

    @hw.asset(partitions=days, reads=reads, max_lag="downstream", expected_duration="1m")
    def balance(context, before, payments):
        return context.run_id

    report = job("report", balance, rates, partitions=days, max_lag="20m", catchup=True)
    with hw.Simulation([balance, report], START) as sim:
        for key in DAYS:
            sim.update("payments", key)
        for key in DAYS[:8]:
            sim.update("rates", key)
        sim.backfill("balance")
        sim.advance("15m")
        sim.update("payments", DAYS[1])
        if restart:
            sim.outage("1s")
        sim.advance("1h")
        assert sorted(keys(sim, "report", 8)) == DAYS[1:8]
        assert {alert.partition for alert in sim.alerts()} == {*DAYS[8:]}


@pytest.mark.parametrize(
    ("built", "frozen", "pulled_by"),
    [
        (DAYS, [], {"max_lag": "20m"}),
        (DAYS[4:8], [], {"max_lag": "20m"}),
        (DAYS[3:4], [], {"max_lag": "20m"}),
        (DAYS[3:], DAYS[8:], {"max_lag": "20m"}),
        (DAYS[4:8], [], {"schedule": "5 7 * * *"}),
    ],
)
def test_one_pull_takes_in_each_reader_that_a_cascade_comes_to(built, frozen, pulled_by):
    payments, rates = (hw.Asset(name, partitions=days) for name in ("payments", "rates"))
    pulled = {"partitions": days, "max_lag": "downstream"}

    @hw.asset(reads=[payments, {"before": hw.Previous()}], expected_duration="1m", **pulled)
    def balance(context, before):
        return context.run_id

    report = job("report", balance, rates, **pulled)
    with hw.Simulation([balance, report, job("overview", report, **pulled_by)], START) as sim:
        for key in DAYS:
            sim.update("payments", key)
        for key in built:
            sim.update("rates", key)
        sim.backfill("balance")
        sim.backfill("report", built[0], built[-1])
        sim.advance("1h")
        for key in frozen:
            sim.freeze("report", key, key)
        before = len(sim.runs("overview"))
        sim.update("payments", DAYS[1])
        sim.advance("1s")
        validate(sim._world.scheduler.planner.parts)
        sim.advance("19m59s")
        assert keys(sim, "report", len(built)) == sorted({*built} - {DAYS[0], *frozen})
        [overview] = sim.runs("overview")[before:]
        assert sim.runs("report")[-1].ended <= overview.started < overview.ended


def test_a_tick_does_not_ask_without_end_for_a_total_that_has_nothing_to_gain():
    def total(name, parent, **options):
        reads = [parent, {"before": hw.Previous()}]
        declare = hw.asset(name=name, reads=reads, partitions=newest, **options)
        return declare(lambda before: hw.Output(0, data_version="same"))

    newest = hw.Daily(DAYS[-1])
    source = job("source", max_lag="downstream")
    report = job("report", "second", partitions=newest, schedule="*/15 * * * *")
    definitions = [source, total("first", source), total("second", "first"), report]
    with hw.Simulation(definitions, START) as sim:
        sim.advance("1h")
        assert len(sim.runs("second")) == 1 < len(sim.runs("source"))
        assert sim.status("report").state == "fresh"
