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
