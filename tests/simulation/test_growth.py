"""Ten times the size costs at most fifteen times as much, counted in calls and in queries."""

import pytest

import headwater as hw
from benchmarks import growth as shapes
from tests.support.counting import calls, growth
from tests.support.effort import effort
from tests.support.simulated import job, simulate


@pytest.mark.parametrize(
    "shape",
    [
        shapes.fan_in,
        shapes.fan_in_of_chains,
        shapes.fan_in_of_externals,
        shapes.fan_out,
        shapes.chain,
        shapes.steps_in_a_row,
        shapes.steps_side_by_side,
        shapes.parts_of_asset_all,
        shapes.keys_crossed_with_hours,
        shapes.many_keys,
        shapes.long_window,
        shapes.join_over_a_running_total,
        shapes.open_backfills,
        shapes.backfill_of_many_jobs,
        shapes.triggers_of_one_job,
        shapes.ad_hoc_runs,
    ],
)
def test_calls_grow_with_the_work(shape):
    # At this size a quadratic term is still small, so the bound is tighter than the promise.
    assert growth(shape, 25) <= 12


@pytest.mark.parametrize(
    "shape",
    [
        shapes.separate_targets,
        *effort(
            [],
            [
                shapes.targets_on_one_source,
                shapes.chain_of_targets,
                shapes.target_over_keys,
                shapes.target_over_a_history,
            ],
        ),
    ],
)
def test_calls_grow_with_the_number_of_targets(shape):
    # A small timetable is planned again more often, so both sizes are past that.
    assert calls(shape, 1600) <= 12 * calls(shape, 160)


@pytest.mark.parametrize("keyed", [True, False])
def test_after_a_restart_the_parents_of_a_slot_are_fetched_together(keyed):
    few, many = (shapes.queries_after_a_restart(size, keyed=keyed) for size in (2, 20))
    assert 0 < few == many <= 5


def test_after_a_restart_the_rows_of_many_slots_are_fetched_together():
    def queries(size):
        crossed = hw.Daily("2026-03-05") * hw.Keys(shapes.names(size))
        jobs = shapes.asset("a", partitions=crossed), shapes.asset("b", "a", partitions=crossed)
        with shapes.simulate(*jobs) as sim:
            sim.mark("a")
            sim.advance("10m")
            sim.outage("1m")
            asked, before = shapes.noting_queries(sim), len(sim.runs("b"))
            sim.backfill("b", "2026-03-05", "2026-03-05")
            sim.advance("10m")
            count = len(asked)
            assert len(sim.runs("b")) == before + size
            return count

    assert queries(10) == queries(40)


def test_a_long_queue_of_triggers_keeps_its_order_its_sharing_and_its_cancellations():
    seen = []
    with simulate(job("a", schedule="manual", body=lambda c: seen.append(c.params["n"]))) as sim:
        for n in [*range(30), 20, 3]:
            sim.trigger("a", params={"n": n})
        sim.steer(26, "cancel")  # the request for 25
        sim.advance("1h")
        assert seen == [n for n in range(30) if n != 25]
