"""Running totals, frozen periods, calendars, retired keys and renames, used together."""

import random
from datetime import date, timedelta

import pytest

import headwater as hw
from headwater.plan.validation import validate
from tests.support.simulated import job, simulate

START = "2026-01-10T06:00:00Z"
DAYS = [str(date(2026, 1, 1) + timedelta(each)) for each in range(9)]
NAMES = ("a", "b")


def books(amounts, holidays=(), start=DAYS[0], **options):
    work = hw.Calendar("mon-sun", list(holidays), since="2025-01-01", until="2030-01-01")
    scheme = hw.Daily(start, calendar=work) * hw.Keys(NAMES)
    payments = hw.Asset("payments", partitions=scheme, complete="time")
    reads = [payments, {"before": hw.Previous()}]

    @hw.asset(partitions=scheme, reads=reads, expected_duration="10s", **options)
    def balance(context, before):
        return (before or 0) + amounts.get(context.partition.key, 1)

    return balance


def assert_right(sim, amounts, days, name="balance"):
    expected = {}
    for key in NAMES:
        total = 0
        for day in days:
            total += amounts.get(f"{day}|{key}", 1)
            expected[f"{day}|{key}"] = total
    assert sim.grid(name) == dict.fromkeys(expected, "fresh")
    assert {key: sim.value(name, key) for key in expected} == expected
    assert not sim.status(name).outdated


@pytest.mark.parametrize("seed", range(12))
def test_whatever_happens_the_balances_end_up_as_a_plain_rebuild_gives_them(seed):
    rng, amounts = random.Random(seed), {}
    holidays, start, options, name = set(), DAYS[0], {}, "balance"
    with simulate(books(amounts), start=START, workers=2) as sim:
        sim.advance("10m")
        retired = False
        for _ in range(14):
            days = [day for day in DAYS if day >= start and day not in holidays]
            day = rng.choice(days)
            match rng.choice(("pay", "pay", "holiday", "start", "freeze", "thaw", "key", "rename")):
                case "pay":
                    key = f"{day}|{rng.choice(NAMES)}"
                    amounts[key] = rng.randrange(2, 1000)
                    sim.update("payments", key)
                case "holiday":
                    holidays ^= {rng.choice(DAYS[:-1])}
                case "start":
                    start = rng.choice(DAYS[:3])
                case "freeze":
                    sim.freeze(name, day, day)
                case "thaw":
                    sim.thaw(name, days[0], days[-1])
                case "key":
                    (sim.reinstate if retired else sim.retire)(name, "b")
                    retired = not retired
                case "rename":
                    name, options = "total", {"name": "total", "renamed_from": "balance"}
            sim.reload([books(amounts, holidays, start, **options)])
            sim.advance(rng.choice(("1s", "15s", "5m")))
            validate(sim._world.scheduler.planner.parts)
            if rng.random() < 0.2:
                sim.outage("1s")
        days = [day for day in DAYS if day >= start and day not in holidays]
        sim.thaw(name, days[0], days[-1])
        sim.reinstate(name, "b")
        sim.advance("1h")
        assert_right(sim, amounts, days, name)
        kinds = [alert.kind for alert in sim.alerts()]
        assert kinds.count("frozen") == kinds.count("recovered")


@pytest.mark.parametrize("edit", [{"holidays": [DAYS[3]]}, {"start": DAYS[2]}])
def test_a_period_that_is_given_another_before_it_runs_again(edit):
    with simulate(books({}), start=START) as sim:
        sim.advance("10m")
        sim.reload([books({}, **edit)])
        assert sim.status("balance", f"{DAYS[-1]}|a").state == "stale"
        sim.advance("10m")
        assert_right(sim, {}, DAYS[2:] if "start" in edit else DAYS[:3] + DAYS[4:])
        sim.reload([books({})])
        sim.advance("10m")
        assert_right(sim, {}, DAYS)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_cascade_goes_on_when_its_key_is_reinstated(frozen):
    amounts = {}
    with simulate(books(amounts), start=START) as sim:
        sim.advance("10m")
        if frozen:
            sim.freeze("balance", DAYS[1], DAYS[1])
        amounts[f"{DAYS[0]}|b"] = 100
        sim.update("payments", f"{DAYS[0]}|b")
        sim.advance("15s")
        sim.retire("balance", "b")
        sim.advance("10m")
        sim.thaw("balance", DAYS[1], DAYS[1])
        sim.reinstate("balance", "b")
        sim.advance("10m")
        assert_right(sim, amounts, DAYS)


@pytest.mark.parametrize("names", [hw.Keys(NAMES), hw.Keys()])
@pytest.mark.parametrize("periods", [[""], [f"{day}|" for day in DAYS[-2:]]])
def test_a_complete_read_does_not_wait_for_a_retired_key(names, periods):
    scheme = hw.Daily(DAYS[-2]) * names if periods[0] else names
    rows = hw.Asset("rows", partitions=scheme)
    sales = job("sales", rows, partitions=scheme, body=lambda c: 1 / (c.partition.name == "a"))
    total = hw.asset("total", reads={"all": hw.Complete("sales")})(lambda all: list(all))
    with simulate(sales, total, start=START) as sim:
        for key in (period + name for period in periods for name in NAMES):
            sim.update("rows", key)
        sim.advance("10m")
        assert not sim.runs("total")
        sim.retire("sales", "b")
        sim.advance("10m")
        assert sim.status("total").state == "fresh"
        assert sim.value("total") == [f"{period}a" for period in periods]


def test_a_frozen_alert_that_makes_room_for_a_newer_one_is_closed():
    names = [f"k{number}" for number in range(101)]
    rows = hw.Asset("rows", partitions=hw.Keys(names), present=True)
    with simulate(job("booked", rows, partitions=hw.Keys(names)), execute=False) as sim:
        sim.mark("booked", names[0], names[-1])
        sim.freeze("booked", names[0], names[-1])
        for name in names[:-1]:
            sim.update("rows", name)
        sim.advance("2d")
        sim.update("rows", names[-1])
        sim.thaw("booked", names[0], names[-1])
        for kind in ("frozen", "recovered"):
            assert sorted(a.partition for a in sim.alerts() if a.kind == kind) == sorted(names)


def test_a_reinstated_key_takes_up_the_code_that_came_while_it_was_away():
    amounts = {}
    with simulate(books(amounts), start=START) as sim:
        sim.advance("10m")
        sim.retire("balance", "b")
        amounts[f"{DAYS[0]}|b"] = 100
        sim.reload([books(amounts, code_version="2")])
        sim.advance("10m")
        sim.reinstate("balance", "b")
        sim.advance("10m")
        assert_right(sim, amounts, DAYS)


def working(*holidays, start=DAYS[5]):
    work = hw.Calendar("mon-sun", list(holidays), since="2025-01-01", until="2030-01-01")
    return hw.Daily(start, calendar=work)


def test_a_window_of_a_reinstated_key_follows_a_holiday_that_came_while_it_was_away():
    def jobs(*holidays):
        options = {"partitions": working(*holidays) * hw.Keys(NAMES), "catchup": True}
        pair = hw.asset("pair", reads={"two": hw.Window("sales", -1, 0)}, **options)
        return [job("sales", **options), pair(lambda two: list(two))]

    with simulate(*jobs(), start=START) as sim:
        sim.advance("10m")
        sim.retire("sales", "b")
        sim.reload(jobs(DAYS[6]))
        sim.advance("10m")
        sim.reinstate("sales", "b")
        sim.advance("10m")
        assert sim.value("pair", f"{DAYS[7]}|b") == [f"{DAYS[5]}|b", f"{DAYS[7]}|b"]
        assert len(sim.runs("pair", f"{DAYS[8]}|b")) == 1


@pytest.mark.parametrize("before", [working(DAYS[6]), working(start=DAYS[6])])
def test_a_complete_read_takes_in_a_past_day_that_an_edit_adds(before):
    total = hw.asset("total", reads={"all": hw.Complete("sales")})(lambda all: list(all))
    with simulate(job("sales", partitions=before), total, start=START) as sim:
        sim.advance("10m")
        sim.reload([job("sales", partitions=working()), total])
        assert sim.status("total").state != "fresh"
        sim.advance("10m")
        assert sim.value("total") == DAYS[5:]


def test_previous_of_another_asset_is_refused_with_the_fix():
    with pytest.raises(hw.DefinitionError, match=r"takes no argument.*hw\.Window"):
        hw.Previous("sales")
