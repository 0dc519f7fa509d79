"""A retired key is no parent and no gap, there and in the jobs below that share it."""

import random

import pytest

import headwater as hw
from headwater.model.errors import UsageError
from tests.support.simulated import counts, job, keys, simulate

NAMES = ("acme", "bolt", "core")


def customers(scheme, broken=(), **options):
    def bill(context):
        if context.partition.name in broken:
            raise ValueError("no such customer")
        return 1

    return [
        hw.Asset("usage", partitions=scheme),
        job("bills", "usage", partitions=scheme, body=bill, seconds=10),
        hw.asset("letters", partitions=scheme)(lambda bills: bills),
        hw.asset("total", **options)(lambda letters: sorted(letters)),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_a_roll_up_always_ends_up_with_just_the_keys_that_are_not_retired(seed):
    rng = random.Random(seed)
    scheme = hw.Keys(NAMES) if seed % 2 else hw.Keys()
    options = rng.choice(({}, {"max_lag": "2m"}, {"schedule": "* * * * *"}))
    retired, at = set(), rng.choice(("usage", "bills", "letters"))
    with simulate(*customers(scheme, **options), workers=2) as sim:
        for name in NAMES:
            sim.update("usage", name)
        sim.advance("5m")
        for _ in range(6):
            for _ in range(3):
                name = rng.choice(NAMES)
                if rng.random() < 0.4:
                    sim.update("usage", name)
                elif rng.random() < 0.2:
                    sim.outage("1s")
                elif name in retired:
                    sim.reinstate(at, name)
                    retired.remove(name)
                elif len(retired) < 2:
                    sim.retire(at, name)
                    retired.add(name)
                sim.advance(rng.choice(("1s", "5s")))
            sim.advance("5m10s")
            left = sorted(set(NAMES) - retired)
            assert sim.value("total") == left
            assert sim.grid("letters") == dict.fromkeys(left, "fresh")
            assert sim.status(at).why.startswith(f"Partitions: {len(left)} fresh.")
            assert sim.status("total").state in ("fresh", "running")


def test_retiring_ends_a_failure_its_alert_and_its_gap_and_keeps_its_history():
    with simulate(*customers(hw.Keys(), broken=["bolt"])) as sim:
        for name in NAMES:
            sim.update("usage", name)
        sim.advance("5m")
        assert [sim.status(name).state for name in ("bills", "total")] == ["failed", "stale"]
        sim.retire("bills", "bolt")
        sim.update("usage", "bolt")
        sim.advance("5m")
        assert [sim.status(name).state for name in ("bills", "total")] == ["fresh", "fresh"]
        assert [(a.kind, a.partition) for a in sim.alerts()] == [
            ("failed", "bolt"),
            ("recovered", "bolt"),
        ]
        assert [run.state for run in sim.runs("bills", "bolt")] == ["failed"]
        assert "bolt" in sim.grid("usage")
        assert "partitions bills --reinstate bolt" in sim.status("letters", "bolt").why
        with pytest.raises(UsageError, match="is retired"):
            sim.trigger("letters", "bolt")
        with pytest.raises(UsageError, match="retired further up"):
            sim.reinstate("letters", "bolt")


@pytest.mark.parametrize("names", [hw.Keys(NAMES), hw.Keys()])
def test_a_day_no_longer_waits_for_a_departed_customer_and_the_past_is_not_rebuilt(names):
    days = hw.Daily("2026-03-04")
    daily = hw.asset("daily", partitions=days)(lambda usage: len(usage))
    with simulate(hw.Asset("usage", partitions=days * names), daily) as sim:
        for day in ("04", "05", "06"):
            for name in NAMES[: 2 if day == "06" else 3]:
                sim.update("usage", f"2026-03-{day}|{name}")
        sim.advance("1m")
        before = len(sim.runs("daily"))
        sim.retire("usage", "core")
        sim.advance("1m")
        assert set(keys(sim, "daily", before)) <= {"2026-03-06"}
        assert [sim.value("daily", f"2026-03-{day}") for day in ("05", "06")] == [3, 2]
        assert list(sim.grid("daily").values()) == ["stale", "stale", "fresh"]
        assert len(sim.grid("usage")) == 6


@pytest.mark.parametrize("checked", ["usage", "bills"])
def test_a_failed_check_of_a_retired_key_holds_nothing_back(checked):
    @hw.check(checked)
    def is_known(context):
        return context.partition.name != "bolt"

    with simulate(*customers(hw.Keys(NAMES)), is_known) as sim:
        for name in NAMES:
            sim.update("usage", name)
        sim.advance("5m")
        sim.retire(checked, "bolt")
        sim.update("usage", "bolt")
        sim.advance("5m")
        assert sim.value("total") == ["acme", "core"]
        assert [sim.status(name).state for name in (checked, "total")] == ["fresh", "fresh"]
        assert sim.alerts()[-1].kind == "recovered"
        assert {(r.partition, r.passed) for r in sim.quality()} == {("acme", True), ("core", True)}
        with pytest.raises(hw.UsageError, match="No check has refused"):
            sim.refused(checked, "bolt")
        sim.reinstate(checked, "bolt")
        sim.advance("5m")
        assert [r.partition for r in sim.quality() if not r.passed] == ["bolt"]


@pytest.mark.parametrize(
    ("before", "after", "state"),
    [(True, False, "failed"), (False, True, "fresh"), (False, None, "fresh")],
)
def test_a_key_that_returns_meets_the_checks_of_that_day(before, after, state):
    def defined(bolt_passes):
        def is_known(context):
            return bolt_passes or context.partition.name != "bolt"

        check = hw.check("bills", code_version=str(bolt_passes))(is_known)
        return customers(hw.Keys(NAMES)) + [check] * (bolt_passes is not None)

    with simulate(*defined(before)) as sim:
        for name in NAMES:
            sim.update("usage", name)
        sim.advance("5m")
        sim.retire("bills", "bolt")
        sim.reload(defined(after))
        sim.advance("5m")
        assert "bolt" not in [run.partition for run in sim.runs() if run.job == "bills:checks"]
        assert sim.value("total") == ["acme", "core"]
        assert sim.status("bills").why.startswith("Partitions: 2 fresh.")
        sim.reinstate("bills", "bolt")
        sim.advance("5m")
        assert sim.status("bills", "bolt").state == state
        assert ("bolt" in sim.value("total")) == (state == "fresh")


def test_a_tick_and_a_backfill_go_on_without_the_key():
    scheme = hw.Keys(NAMES)
    options = {"partitions": scheme, "seconds": 10, "max_active_runs": 1}
    with simulate(job("ticked", schedule="@hourly", **options)) as sim:
        sim.advance("3601s")
        sim.retire("ticked", "core")
        sim.advance("5m")
        sim.backfill("ticked", force=True)
        sim.advance("5m")
        assert sorted(keys(sim, "ticked")) == ["acme", "acme", "bolt", "bolt"]


@pytest.mark.parametrize(
    ("name", "key", "message"),
    [("bills", "acne", "Closest match: 'acme'"), ("total", "acme", "not partitioned by hw.Keys")],
)
def test_a_mistake_is_refused(name, key, message):
    with simulate(*customers(hw.Keys(NAMES))) as sim:
        with pytest.raises(UsageError, match=message):
            sim.retire(name, key)
        assert counts(sim, "bills") == (0,)


def test_a_late_target_that_is_retired_in_mid_run_is_not_late_again_and_is_not_pulled():
    scheme = hw.Keys(NAMES[:2])
    bills = job("bills", "usage", partitions=scheme, seconds=600, max_lag="1m")
    with simulate(hw.Asset("usage", partitions=scheme), bills) as sim:
        sim.update("usage", "acme")
        sim.advance("5m")
        sim.retire("usage", "acme")
        sim.advance("1h")
        assert [alert.kind for alert in sim.alerts() if alert.partition == "acme"] == [
            "late",
            "recovered",
        ]
        assert [run.state for run in sim.runs("bills", None) if run.partition == "acme"] == [
            "cancelled"
        ]


def test_a_freeze_or_a_thaw_that_spans_a_retired_key_holds_when_it_returns():
    with simulate(*customers(hw.Keys(NAMES))) as sim:
        for name in NAMES:
            sim.update("usage", name)
        sim.advance("1m")
        for decide, runs in ((sim.freeze, 1), (sim.thaw, 2)):
            sim.retire("usage", "bolt")
            assert decide("bills", "acme", "core") == 2
            sim.reinstate("usage", "bolt")
            sim.update("usage", "bolt")
            sim.advance("1m")
            assert len(sim.runs("bills", "bolt")) == runs
