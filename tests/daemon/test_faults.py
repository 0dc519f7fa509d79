"""Real faults under load. Set KILLS to have more of them."""

import contextlib
import math
import os
import random
import signal

import psutil
import pytest

from headwater.execute.store import Store
from headwater.model.commands import Reload
from headwater.model.records import Outcome
from headwater.scheduler.upkeep import gc
from tests.daemon.workload import DEFINITIONS, KEYS, Load, assert_nothing_left, await_slow, notes
from tests.support.dask import Cluster
from tests.support.waiting import eventually
from tests.support.workspaces import write_team, write_workspace

# SQLite, PostgreSQL, a workspace and Dask share them. A step that is lost ten times fails, so
# they come in rounds, each on a new ledger.
_EACH = max(int(os.environ.get("KILLS", 0)) // 4, 2)
KILLS = min(_EACH, 5)
in_rounds = pytest.mark.parametrize("seed", range(math.ceil(_EACH / KILLS)))


def busy_server(project):
    project.write(DEFINITIONS)
    server = project.serve(workers=3)
    project.run("trigger", "slow")
    await_slow(project, server, 1)
    return server


def assert_survived(project, load, *others):
    load.flows()
    load.assert_nothing_lost()
    for server in (*others, load.server):
        server.stop()
    assert_nothing_left(project)


@in_rounds
def test_kill_9_loses_nothing(project, on_each_database, seed):
    moments = random.Random(seed)
    with Load(project, busy_server(project)) as load:
        for kills in range(1, KILLS + 1):
            load.server.signal(signal.SIGHUP)
            load.flows(moments.randint(2, 12))
            load.server.kill()
            load.server = project.serve(workers=3)
            await_slow(project, load.server, kills + 1)
        assert_survived(project, load)
    (run,) = project.ledger.runs(job="slow")
    *lost, last = [attempt.outcome for attempt in project.ledger.attempts(run.id)]
    assert (set(lost), last) == ({Outcome.LOST}, Outcome.SUCCEEDED)


@in_rounds
def test_kill_9_amid_reloads_of_single_projects_loses_nothing(project, seed):
    def deploy(name, number):
        marked = f"@hw.asset(schedule='manual')\ndef {name}_{number}(): ...\n"
        write_team(project, *((".", DEFINITIONS + marked) if name == "busy" else (name, marked)))
        return project.ledger.send([Reload(name)])[0]

    moments = random.Random(seed)
    write_workspace(project.folder, busy={"path": "."}, other={})
    write_team(project, "other", "@hw.asset(schedule='manual')\ndef other_0(): ...")
    with Load(project, busy_server(project)) as load:
        for kills in range(1, KILLS + 1):
            answered = deploy("busy", kills)
            assert project.ledger.replies([answered], 60)[answered].error is None
            load.flows(moments.randint(1, 6))
            under_way = deploy(moments.choice(["busy", "other"]), f"late_{kills}")
            load.flows(moments.randint(1, 30))
            load.server.kill()
            load.server = project.serve(workers=3)
            assert project.ledger.replies([under_way], 60)[under_way].error is None
            assert any(job.endswith(f"late_{kills}") for job in project.ledger.topology().jobs)
            await_slow(project, load.server, kills + 1)
        assert_survived(project, load)
    assert len(notes(project, "slow")) == KILLS + 1, "no reload started the long step again"


@in_rounds
def test_kill_9_of_the_scheduler_or_a_dask_worker_loses_nothing(project, tmp_path_factory, seed):
    moments = random.Random(seed)
    project.env["HEADWATER_LEASE"] = "5s"
    # A Dask worker would otherwise leave its notes in its own copy of the project.
    project.write(f"{DEFINITIONS}\nos.chdir({str(project.folder)!r})\n")
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        worker = cluster.add_worker("first", threads=3)
        server = project.serve("--executor", cluster.url)
        project.run("trigger", "slow")
        await_slow(project, server, 1)
        with Load(project, server) as load:
            for kills in range(1, KILLS + 1):
                load.flows(moments.randint(2, 12))
                if kills % 2:
                    load.server.kill()
                    load.server = project.serve("--executor", cluster.url)
                else:
                    cluster.kill(worker)
                    worker = cluster.add_worker(f"after-{kills}", threads=3)
                await_slow(project, load.server, kills + 1)
            assert_survived(project, load)


def test_a_frozen_scheduler_on_sqlite_keeps_its_lock_and_carries_on(project):
    server = busy_server(project)
    with Load(project, server) as load:
        load.flows()
        server.signal(signal.SIGSTOP)
        assert f"process {server.pid}" in project.run("serve", "--port", 0, expect=2).stderr
        server.signal(signal.SIGCONT)
        assert_survived(project, load)
    assert len(notes(project, "slow")) == 1


def test_a_standby_takes_over_from_a_frozen_leader_and_then_from_a_killed_one(project, on_postgres):
    first = busy_server(project)
    second = project.serve(workers=3)
    second.says("Standing by")
    with Load(project, second) as load:
        load.flows()
        assert project.ledger.holder().pid == first.pid
        first.signal(signal.SIGSTOP)
        await_slow(project, second, 2)
        load.flows()
        first.signal(signal.SIGCONT)
        first.says("Standing by")
        assert project.ledger.holder().pid == second.pid
        load.server = first
        load.flows()
        second.kill()
        await_slow(project, first, 3)
        assert_survived(project, load)


def test_a_restart_of_postgresql_loses_nothing(project, postgres, on_postgres):
    server = busy_server(project)
    with Load(project, server) as load:
        load.flows()
        postgres.stop()
        try:
            server.says("Check that the server is up")
            assert not server.healthy()
            eventually(lambda: not psutil.pid_exists(int(notes(project, "slow")[0])))
        finally:
            postgres.start()
        await_slow(project, server, 2)
        assert_survived(project, load)


def test_a_disk_that_takes_no_more_loses_nothing(project):
    """A limit on the size of files fails the ledger's writes as a full disk does, without root."""
    server = busy_server(project)
    scheduler = psutil.Process(server.pid)
    _, most = scheduler.rlimit(psutil.RLIMIT_FSIZE)
    with Load(project, server) as load:
        load.flows()
        scheduler.rlimit(psutil.RLIMIT_FSIZE, (4000, most))
        server.says("Check its disk's free space")
        eventually(lambda: not server.healthy())
        for process in (scheduler, *scheduler.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, (most, most))
        await_slow(project, server, 2)
        assert_survived(project, load)


def test_gc_that_keeps_no_history_harms_no_work_under_way(project):
    project.write(DEFINITIONS + "@hw.asset\ndef overall(totals):\n    return len(totals)\n")
    store = Store(str(project.home / "store"))
    removed = 0
    with Load(project, project.serve()) as load:
        while removed < 60:
            load.flows(1)
            removed += gc(project.ledger, store.url, keep_seconds=0).values
        assert_survived(project, load)
    assert not project.ledger.run_counts().keys() & {("totals", "failed"), ("overall", "failed")}
    gc(project.ledger, store.url, keep_seconds=0)
    assert store.get(project.ledger.updates("overall")[0].value) == len(KEYS)
    assert len(list(store.list_values())) <= len(KEYS) + 2
