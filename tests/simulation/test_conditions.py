"""Conditions over inputs of different shapes."""

import headwater as hw
from tests.support.simulated import job, keys, simulate

DAYS = hw.Daily("2026-03-01")


def test_an_unpartitioned_update_releases_an_older_partition_and_reruns_none():
    days, whole = hw.Asset("days", partitions=DAYS), hw.Asset("whole")
    with simulate(days, job("c", partitions=DAYS, schedule=days & whole)) as sim:
        sim.update("days", "2026-03-03")
        sim.advance("1m")
        assert keys(sim, "c") == []
        for _ in range(2):
            sim.update("whole")
            sim.advance("1m")
            assert keys(sim, "c") == ["2026-03-03"]
