"""Conditions over inputs of different shapes."""

import pytest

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


@pytest.mark.parametrize(
    ("options", "built"),
    [({}, ["2026-03-06"]), ({"depends_on_past": True}, ["2026-03-04", "2026-03-05", "2026-03-06"])],
)
def test_an_unpartitioned_update_runs_the_past_only_of_a_job_that_catches_up(options, built):
    days = hw.Daily("2026-03-04")
    with simulate(job("c", partitions=days, schedule=[hw.Asset("whole")], **options)) as sim:
        sim.update("whole")
        sim.advance("1m")
        assert keys(sim, "c") == built
