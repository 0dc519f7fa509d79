"""Short attempts share Dask tasks, and nothing is lost or repeated when that goes wrong."""

import itertools

import dask
import distributed
import pytest

from headwater.execute.dask import executor, link
from tests.dask.jobs import LIGHT_JOBS
from tests.support.executors import Rig, alive, told
from tests.support.waiting import eventually

GPU = (("gpu", 1),)
_names = (f"berth{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def rig(cluster, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("jobs"), LIGHT_JOBS, url=cluster.url) as rig:
        eventually(lambda: rig.usable_slots() == 3)
        yield rig


@pytest.fixture
def submitted(monkeypatch):
    """The resources of each task that Dask is given."""
    found, submit = [], distributed.Client.submit

    def note(client, *arguments, **options):
        found.append(options["resources"])
        return submit(client, *arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", note)
    return found


def begin_in_a_berth(rig, submitted):
    """On a busy machine the berth may be gone too soon, so this tries until one is not."""
    for name in _names:
        rig.run("version", requires=GPU)
        before = len(submitted)
        attempt = rig.start("waits", params={"name": name}, requires=GPU)
        processes = rig.told(name) + rig.told(f"{name}-child")
        if len(submitted) == before:
            return attempt, name, processes
        rig.release(f"{name}-go")
        rig.result(attempt)


def test_dask_counts_an_attempt_in_a_berth_and_a_cancel_ends_it(cluster, rig, submitted):
    def free_gpus(dask_worker):
        return dask_worker.state.available_resources.get("gpu")

    attempt, _, processes = begin_in_a_berth(rig, submitted)
    with distributed.Client(cluster.address, set_as_default=False) as client:
        assert set(client.run(free_gpus).values()) == {None, 0}
        rig.executor.stop(attempt)
        assert rig.result(attempt).outcome == "cancelled"
        assert not any(map(alive, processes))
        eventually(lambda: set(client.run(free_gpus).values()) == {None, 1})


def test_a_berth_takes_no_attempt_with_other_resources(rig, submitted):
    rig.run("version", requires=GPU)
    assert rig.run("version", requires=(("gpu", 0.5),)).outcome == "succeeded"
    assert submitted[-1] == {"gpu": 0.5}


def test_an_offer_that_never_arrives_is_lost_and_runs_nothing(rig, monkeypatch):
    monkeypatch.setattr(link.Link, "offer", lambda link, task: True)
    monkeypatch.setattr(executor, "_OFFER_SECONDS", 0.0)
    assert rig.run("waits", params={"name": "offered"}).outcome == "lost"
    assert not told(rig.folder, "offered")


def test_attempts_go_on_when_the_shortcut_is_cut(cluster, rig, submitted):
    def cut(dask_worker):
        comms = [comm for comm, op in dask_worker._comms.items() if op == "headwater_shortcut"]
        return len([comm.abort() for comm in comms])

    attempt, name, _ = begin_in_a_berth(rig, submitted)
    with distributed.Client(cluster.address, set_as_default=False) as client:
        assert all(client.run(cut).values())
    rig.release(f"{name}-go")
    assert rig.result(attempt).outcome == "succeeded"
    assert len(told(rig.folder, name)) == 1
    assert rig.value(rig.run("version", requires=GPU)) == "first"


def test_it_can_be_switched_off(cluster, tmp_path, submitted):
    only_scheduler = dask.config.set({"distributed.client.direct-to-workers": False})
    with only_scheduler, Rig(tmp_path, LIGHT_JOBS, url=cluster.url) as rig:
        eventually(lambda: rig.usable_slots() == 3)
        assert [rig.value(rig.run("version")) for _ in range(10)] == ["first"] * 10
    assert len(submitted) == 10
