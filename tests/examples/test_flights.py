import subprocess
import sys
from pathlib import Path

import pytest

import headwater as hw

FLIGHTS = Path(__file__).parents[2] / "examples" / "flights"


def test_the_known_figures_of_the_real_data():
    with hw.Simulation(FLIGHTS / "pipeline.py", start="2026-01-01T00:00:00Z") as sim:
        sim.pause()
        sim.build("carrier_report", "airport_report")
        sim.trigger("daily_delays", "2013-02-08")
        sim.advance("1m")
        flights, day = sim.value("flights"), sim.value("daily_delays", "2013-02-08").iloc[0]
        assert (len(flights), flights.cancelled.sum()) == (336_776, 8_255)
        assert flights.groupby(["month", "day"]).ngroups == len(sim.grid("daily_delays")) == 365
        for report in ("carrier_report", "airport_report"):
            assert sim.value(report)[["flights", "cancelled"]].sum().tolist() == [336_776, 8_255]
        assert (day.flights, day.cancelled) == (930, 472)
        assert day.mean_delay == pytest.approx(14.855895, abs=1e-6)


@pytest.mark.timeout(400)
def test_the_demo_builds_the_year_and_corrects_one_day():
    done = subprocess.run([sys.executable, FLIGHTS / "demo.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "365 of 365 complete" in done.stdout
    assert "Check plausible_delay refused daily_delays[2013-02-08]" in done.stdout
    assert "held back, because daily_delays[2013-02-08]" in " ".join(done.stdout.split())
    assert "Reran: 1 of daily_delays, 1 of monthly_delays, 7 of trailing_week." in done.stdout
    assert "less work than one cron per target" in done.stdout
    assert len(done.stdout.splitlines()) <= 48  # two screens of a plain terminal
