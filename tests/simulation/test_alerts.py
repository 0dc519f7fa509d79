"""Alert handlers in a simulation."""

import headwater as hw
from tests.support.simulated import counts, fail, job, simulate


def test_a_broken_handler_is_logged_and_stops_nothing(caplog):
    @hw.on_alert
    def page(alert):
        raise RuntimeError("the pager is down")

    with simulate(job("a", body=fail, schedule="*/10 * * * *"), page) as sim:
        sim.advance("25m")
        assert counts(sim, "a") == (2,)
    assert "the pager is down" in caplog.text


def test_a_day_that_is_late_through_an_input_with_no_periods_recovers_once_it_is_not_the_newest():
    rates = job("rates", "feed")
    sales = job("sales", "rates", partitions=hw.Daily("2026-03-06"), max_lag="10m")
    with simulate(hw.Asset("feed"), rates, sales) as sim:
        sim.update("feed")
        sim.advance("1h")
        sim.pause("rates")
        sim.update("feed")
        sim.advance("23h1m")
        assert sim.status("sales", "2026-03-06").state == "fresh"
        told = [each.kind for each in sim.alerts() if each.partition == "2026-03-06"]
        assert told == ["late", "recovered"]
