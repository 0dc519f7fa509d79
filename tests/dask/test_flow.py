"""Branches, items, waits and a gentle stop are the same on Dask."""

from tests.flow import stops
from tests.flow.served import check_served
from tests.support.executors import Rig
from tests.support.waiting import eventually


def test_a_dag_goes_through_a_restart_a_failure_and_a_retry(cluster, project):
    check_served(project, "--executor", cluster.url)


def test_a_cancel_and_a_timeout_leave_a_step_its_grace(cluster, tmp_path):
    with Rig(tmp_path, stops.JOBS, url=cluster.url) as rig:
        eventually(lambda: rig.usable_slots() == 3)
        stops.check_cancel(rig)
        stops.check_timeout(rig)
