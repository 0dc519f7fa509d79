"""A gentle stop, on real workers."""

import pytest

from tests.flow import stops
from tests.support.executors import Rig, alive


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("jobs"), stops.JOBS) as rig:
        yield rig


def test_a_cancel_lets_a_step_clean_up_and_is_reported_only_once_all_of_it_is_dead(rig):
    stops.check_cancel(rig)


def test_a_timeout_calls_the_handler_that_interrupts_a_query(rig):
    stops.check_timeout(rig)


def test_an_async_step_is_unwound(rig):
    attempt = rig.start("awaits", grace_seconds=600.0)
    rig.told("awaits")
    rig.executor.stop(attempt)
    assert (rig.result(attempt).outcome, rig.log(attempt)) == ("cancelled", "unwound\n")


def test_a_step_that_does_not_stop_is_killed_when_its_grace_is_over(rig):
    attempt = rig.start("deaf", grace_seconds=0.3)
    (worker,) = rig.told("deaf")
    rig.executor.stop(attempt)
    assert rig.result(attempt).outcome == "cancelled" and not alive(worker)


def test_a_grace_period_that_is_not_needed_leaves_nothing_behind(rig):
    assert rig.value(rig.run("quick", grace_seconds=5.0)) is False
    assert rig.value(rig.run("quick")) is True


def test_a_handler_with_no_grace_period_is_refused(rig):
    assert 'as in grace="30s"' in rig.run("query").failure.message
