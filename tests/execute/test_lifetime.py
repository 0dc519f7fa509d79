"""Loading, reloading and ending the processes that hold user code."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from headwater.execute.host import Host
from headwater.model.errors import DefinitionError, UsageError
from tests.support.executors import Rig, alive, told, write_definitions
from tests.support.waiting import eventually

VERSIONED = """
tell("imports")

@hw.asset
def version(context):
    if context.params:
        tell("began")
        hold("go")
    return {version}

@hw.asset
def crash(): os._exit(1)
"""
WITH_THREAD = """
import concurrent.futures
pool = concurrent.futures.ThreadPoolExecutor(1)
pool.submit(int).result()
"""


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import no_such_module", r"jobs.py:\d+.*no_such_module"),
        ("os._exit(4)", "exited with code 4"),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
        ("sys.exit()", "exit"),
    ],
)
def test_a_load_that_fails_says_how(tmp_path, source, words):
    host = Host(write_definitions(tmp_path, "tell('loader')\n" + source))
    with pytest.raises(DefinitionError, match=words):
        host.wait()
    assert not alive(*told(tmp_path, "loader"))


def test_closing_ends_an_import_that_hangs(tmp_path):
    host = Host(write_definitions(tmp_path, "tell('loader'); hold('never')"))
    [loader] = eventually(lambda: told(tmp_path, "loader"))
    host.close()
    assert not alive(loader)


def test_the_digest_follows_the_code_and_not_its_place(tmp_path):
    hosts = []
    for name, version in [("a", 1), ("b", 1), ("c", 2)]:
        (tmp_path / name).mkdir()
        hosts.append(Host(write_definitions(tmp_path / name, VERSIONED.format(version=version))))
    first, moved, edited = (host.wait().digest for host in hosts)
    for host in hosts:
        host.close()
    assert first == moved != edited


def test_pandas_is_imported_once_for_all_workers(tmp_path):
    with Rig(tmp_path, "import pandas, pyarrow" + VERSIONED.format(version=1)) as rig:
        rig.run("crash")
        assert rig.value(rig.run("version")) == 1
    assert len(told(tmp_path, "imports")) == 1


def test_forked_workers_draw_different_random_numbers(tmp_path):
    source = """
    import numpy.random
    @hw.asset
    def draw():
        tell("draws", numpy.random.randint(1, 2**31))
        os._exit(0)
    """
    with Rig(tmp_path, source, workers=1) as rig:
        rig.run("draw"), rig.run("draw")
    assert len(set(told(tmp_path, "draws"))) == 2


@pytest.mark.parametrize(
    ("at_import", "expression"),
    [
        (WITH_THREAD, "pool.submit(int, 3).result()"),
        (
            "import polars as pl\n"
            "def total(): return pl.LazyFrame({'a': [1, 2]}).sort('a').sum().collect().item()\n"
            "total()",
            "total()",
        ),
        (
            "import duckdb; db = duckdb.connect()",
            "db.sql('select sum(range) from range(3)').fetchall()[0][0]",
        ),
        ("file = open(__file__, 'rb', buffering=0)", "3 * bool(file.read())"),
    ],
    ids=["thread", "polars", "duckdb", "file"],
)
def test_definitions_that_a_fork_would_break(tmp_path, at_import, expression):
    with Rig(tmp_path, at_import + VERSIONED.format(version=expression), workers=1) as rig:
        assert rig.value(rig.run("version")) == 3
        rig.run("crash")
        assert rig.value(rig.run("version")) == 3


def test_a_reload_lets_running_attempts_finish(tmp_path):
    with Rig(tmp_path, VERSIONED.format(version=1)) as rig:
        old = rig.start("version", params={"hold": True})
        [worker] = rig.told("began")
        rig.reload(VERSIONED.format(version=22))
        assert rig.value(rig.run("version")) == 22
        rig.release("go")
        assert rig.value(rig.result(old)) == 1
        eventually(lambda: not any(map(alive, [worker, rig.told("imports")[0]])))


def test_a_worker_with_other_code_takes_no_work_and_says_so(tmp_path):
    source = WITH_THREAD + VERSIONED.format(version=1)
    with Rig(tmp_path, source, workers=1) as rig:
        rig.run("version")
        write_definitions(tmp_path, WITH_THREAD + VERSIONED.format(version=22))
        rig.run("crash")
        assert rig.run("version").outcome == "lost"
        assert "definitions differ" in rig.problems()[0]
        assert rig.usable_slots() == 0
        write_definitions(tmp_path, source)
        eventually(rig.usable_slots)
        assert rig.value(rig.run("version")) == 1


@pytest.mark.parametrize("generations", [1, 2], ids=["loader", "keeper"])
def test_the_pool_outlives_the_processes_above_its_workers(tmp_path, generations):
    with Rig(tmp_path, VERSIONED.format(version=1)) as rig:
        attempt = rig.start("version", params={"hold": True})
        [worker] = rig.told("began")
        psutil.Process(worker).parents()[generations - 1].kill()
        assert rig.result(attempt).failure.kind == "crash"
        eventually(lambda: not alive(worker))
        # Until a worker is back, attempts are handed back, and a scheduler would start them again.
        result = eventually(lambda: (tried := rig.run("version")).outcome != "lost" and tried)
        assert rig.value(result) == 1


def test_resources_are_built_once_and_cleaned_up_at_exit(tmp_path, caplog):
    source = """
    import atexit
    atexit.register(tell, "exits")

    @hw.resource
    def connection():
        tell("opened")
        yield 1
        tell("closed")
        raise OSError("it would not close")

    @hw.asset
    def uses(connection): return connection
    """
    with Rig(tmp_path, source, workers=1) as rig:
        assert [rig.value(rig.run("uses")) for _ in range(3)] == [1, 1, 1]
        assert not told(tmp_path, "closed")
    assert [len(told(tmp_path, name)) for name in ("opened", "closed", "exits")] == [1, 1, 1]
    assert "it would not close" in caplog.text


def test_closing_gives_back_what_runs_and_what_waits(tmp_path):
    with Rig(tmp_path, VERSIONED.format(version=1), workers=1) as rig:
        attempts = [rig.start("version", params={"hold": True}) for _ in range(2)]
        [worker] = rig.told("began")
    assert [rig.results[attempt].outcome for attempt in attempts] == ["lost", "lost"]
    assert not alive(worker)


def test_a_lease_that_lapses_ends_the_work_for_good(tmp_path):
    with Rig(tmp_path, VERSIONED.format(version=1)) as rig:
        assert rig.executor.renew(time.monotonic() + 600)
        attempt = rig.start("version", params={"hold": True})
        [worker] = rig.told("began")
        rig.executor.renew(time.monotonic() + 0.05)
        assert rig.result(attempt).outcome == "lost"
        assert not alive(worker)
        assert not rig.executor.renew(time.monotonic() + 600)
        assert rig.run("version").outcome == "lost"
        eventually(lambda: rig.problems() == ["its lease has run out"])


def test_the_workers_of_a_machine_share_what_it_provides(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADWATER_PROVIDES", " gpu = 1, big,")
    with Rig(tmp_path, VERSIONED.format(version=1)) as rig:
        [worker] = rig.workforce.workers
        assert (worker.slots, worker.provides["gpu"], set(worker.provides)) == (
            2,
            1,
            {"gpu", "big"},
        )
        first = rig.start("version", params={"hold": True}, requires=(("gpu", 1),))
        rig.told("began")
        second = rig.start("version", requires=(("gpu", 1),))
        assert rig.value(rig.run("version", requires=(("big", 1),))) == 1
        assert second not in rig.results
        rig.release("go")
        assert rig.result(first).outcome == rig.result(second).outcome == "succeeded"


@pytest.mark.parametrize("text", ["gpu=many", "=1", "gpu=-1", "gpu=nan"])
def test_bad_tags_are_refused(tmp_path, monkeypatch, text):
    monkeypatch.setenv("HEADWATER_PROVIDES", text)
    with pytest.raises(UsageError, match="gpu=1,big"):
        Rig(tmp_path, VERSIONED.format(version=1))


SCHEDULER = """
import pathlib, signal, sys
from tests.support.executors import Rig
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
rig = Rig(pathlib.Path(sys.argv[1]), '''
@hw.asset
def litters():
    tell("left", subprocess.Popen(["sleep", "600"]).pid)
    command = "env -i setsid sleep 600 > /dev/null 2>&1 & echo $!"
    tell("left", subprocess.check_output(command, shell=True, text=True).strip())

@hw.asset
def waits():
    tell("began")
    hold("go")
''')
rig.run("litters")
print(rig.run("waits").outcome, flush=True)
rig.run("waits", timeout_seconds=600)
sys.stdin.read()
"""


def test_ctrl_c_spares_workers_and_kill_9_leaves_no_process(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", SCHEDULER, tmp_path],
        cwd=os.path.dirname(os.path.dirname(os.path.dirname(__file__))),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as scheduler:
        try:
            [worker] = eventually(lambda: told(tmp_path, "began"))
            os.killpg(scheduler.pid, signal.SIGINT)
            tmp_path.joinpath("go").touch()
            lines = {scheduler.stdout.readline() for _ in range(2)}
            assert lines == {"interrupted\n", "succeeded\n"}
            family = [child.pid for child in psutil.Process(scheduler.pid).children(recursive=True)]
            assert set(family) > {worker, *told(tmp_path, "left")}
            os.kill(worker, signal.SIGSTOP)
        finally:
            scheduler.kill()
    eventually(lambda: not any(map(alive, family)))
