"""Workers and schedulers that die or freeze, and tasks that Dask runs again."""

import os
import shutil
import signal
import time

import distributed
import pytest

from tests.dask.jobs import LIGHT_JOBS
from tests.support.dask import Cluster
from tests.support.executors import Rig, alive, told
from tests.support.waiting import eventually

LEASE_SECONDS = 5


@pytest.fixture(scope="module")
def empty_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def rig(empty_cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADWATER_LEASE", f"{LEASE_SECONDS}s")
    with Rig(tmp_path, LIGHT_JOBS, url=empty_cluster.url) as rig:
        yield rig


@pytest.fixture
def worker(empty_cluster, rig):
    process = empty_cluster.add_worker("victim")
    eventually(rig.usable_slots)
    yield process
    empty_cluster.kill(process)


def begin(rig):
    attempt = rig.start("waits", params={"name": "work"})
    return attempt, rig.told("work") + rig.told("work-child")


def test_a_killed_workers_attempt_is_lost_after_its_lease_and_never_rerun(
    empty_cluster, rig, worker
):
    attempt, processes = begin(rig)
    worker.kill()
    killed = time.monotonic()
    spare = empty_cluster.add_worker("spare")
    assert rig.result(attempt).outcome == "lost"
    assert time.monotonic() - killed > LEASE_SECONDS / 2
    assert not any(map(alive, processes))
    eventually(lambda: [worker.name for worker in rig.workforce.workers] == ["spare"])
    assert rig.run("version").worker == "spare"
    assert len(told(rig.folder, "work")) == 1
    empty_cluster.kill(spare)


def test_an_attempt_ends_itself_when_its_worker_freezes(rig, worker):
    attempt, processes = begin(rig)
    os.kill(worker.pid, signal.SIGSTOP)
    assert rig.result(attempt).outcome == "lost"
    assert not any(map(alive, processes))
    os.kill(worker.pid, signal.SIGCONT)
    eventually(rig.usable_slots)
    assert rig.value(rig.run("version")) == "first"
    assert len(told(rig.folder, "work")) == 1


def test_a_worker_that_is_retired_mid_attempt(empty_cluster, rig, worker):
    attempt, processes = begin(rig)
    with distributed.Client(empty_cluster.address, set_as_default=False) as client:
        assert client.retire_workers(names=["victim"], close_workers=True)
    assert rig.result(attempt).outcome == "lost"
    assert not any(map(alive, processes))


def test_a_worker_that_cannot_see_the_store_takes_no_work(rig, worker):
    rig.run("version")
    shutil.rmtree(rig.store.url)
    rig.reload(LIGHT_JOBS.replace("first", "second"))
    assert rig.run("version").outcome == "lost"
    assert "cannot see the value store" in rig.problems()[0]


def test_closing_waits_out_the_lease_of_a_frozen_worker(rig, worker):
    attempt, processes = begin(rig)
    os.kill(worker.pid, signal.SIGSTOP)
    rig.executor.close()
    assert not any(map(alive, processes))
    assert rig.results[attempt].outcome == "lost"


def test_a_task_that_is_run_again_does_not_run_user_code_again(
    empty_cluster, rig, worker, monkeypatch
):
    def executing(dask_worker):
        return dask_worker.state.executing_count

    submitted = []
    submit = distributed.Client.submit

    def note(client, *arguments, **options):
        submitted.append(arguments)
        return submit(client, *arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", note)
    attempt, _ = begin(rig)
    [task] = submitted
    assert task[0](*task[1:]) == b"null"  # anywhere but at its station
    with distributed.Client(empty_cluster.address, set_as_default=False) as client:
        during = client.submit(*task, pure=False)
        eventually(lambda: list(client.run(executing).values()) == [2])
        rig.release("work-go")
        assert rig.result(attempt).outcome == "succeeded"
        assert b"succeeded" in during.result()
        eventually(lambda: client.submit(*task, pure=False).result() == b"null")
    assert len(told(rig.folder, "work")) == 1


def test_a_result_arrives_even_if_dask_drops_its_task(empty_cluster, rig, worker):
    def drop(dask_scheduler):
        [client] = [name for name in dask_scheduler.clients if "headwater" in name]
        dask_scheduler.stimulus_cancel(list(dask_scheduler.tasks), client, True, "test", "")

    attempt, _ = begin(rig)
    with distributed.Client(empty_cluster.address, set_as_default=False) as client:
        client.run_on_scheduler(drop)
    rig.release("work-go")
    assert rig.result(attempt).outcome == "succeeded"


def test_the_dask_scheduler_is_restarted(empty_cluster, rig, worker):
    attempt, processes = begin(rig)
    empty_cluster.kill(empty_cluster.scheduler)
    assert rig.result(attempt).outcome == "lost"
    assert not any(map(alive, processes))
    empty_cluster.start_scheduler()
    spare = empty_cluster.add_worker("spare")
    eventually(rig.usable_slots)
    assert rig.value(rig.run("version")) == "first"
    empty_cluster.kill(spare)
