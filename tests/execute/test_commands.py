"""Faults of jobs, workers and the store, met through the real command."""

import contextlib
import itertools
import os
import signal
import socket
import textwrap

from tests.support.executors import PRELUDE, alive, told
from tests.support.waiting import eventually


def write(project, source):
    project.write(PRELUDE + textwrap.dedent(source))


def attempts(project, job):
    """Return the attempts of a job's newest run."""
    return project.ledger.attempts(project.ledger.runs(job=job, limit=1)[0].id)


def states(project):
    return {row["name"]: row["state"] for row in project.json("status")}


def test_retries_timeouts_crashes_floods_and_litter(project):
    write(
        project,
        """
        import ctypes, resource

        @hw.asset(retries=2, retry_delay="0.1s")
        def flaky(context):
            print("attempt", context.attempt)
            if context.attempt == 1:
                raise OSError("not yet")
            if context.attempt == 2:
                os._exit(1)

        @hw.asset(timeout="0.3s")
        def slow(): hold("never")

        @hw.asset
        def segfault():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)

        @hw.asset
        def floods():
            subprocess.run("yes a line of output | head -c 1500000000", shell=True, check=True)
            print("the end")

        @hw.asset
        def litters():
            subprocess.Popen(["sleep", "600"])
            subprocess.run("setsid sleep 600 &", shell=True, check=True)
        """,
    )
    output = project.run("run", "--workers", 2, expect=1)
    assert not project.processes()
    assert "SIGSEGV" in output.stdout + output.stderr
    assert states(project) == {
        **dict.fromkeys(["flaky", "floods", "litters"], "fresh"),
        **dict.fromkeys(["slow", "segfault"], "failed"),
    }
    first, second, third = attempts(project, "flaky")
    assert (first.failure.kind, second.failure.kind) == ("error", "crash")
    assert second.started - first.ended >= 0.09
    assert third.started - second.ended >= 0.19
    assert "attempt 3" in project.run("runs", "logs", third.run).stdout
    assert attempts(project, "slow")[0].failure.kind == "timeout"
    flood = project.run("runs", "logs", attempts(project, "floods")[0].run).stdout
    assert "the end" in flood[-200:]
    assert sum(path.stat().st_size for path in project.home.rglob("*.log")) < 10 << 20


def test_cancel_ends_a_frozen_worker_and_its_child(project):
    write(
        project,
        """
        @hw.asset(retries=3)
        def waits():
            tell("child", subprocess.Popen(["sleep", "600"]).pid)
            tell("worker")
            hold("never")
        """,
    )
    server = project.serve()
    [worker] = server.until(lambda: told(project.folder, "worker"))
    os.kill(worker, signal.SIGSTOP)
    [run] = project.ledger.runs()
    project.run("runs", "cancel", run.id)
    server.until(lambda: project.ledger.run(run.id).state == "cancelled")
    assert not any(map(alive, [worker, *told(project.folder, "child")]))
    assert [attempt.outcome for attempt in attempts(project, "waits")] == ["cancelled"]
    server.stop()
    assert not project.processes()


def test_workers_are_killed_and_frozen_under_load(project):
    write(
        project,
        """
        import fcntl

        keys = hw.Keys([f"{n:03}" for n in range(300)])

        @hw.asset(partitions=keys, retries=40, retry_delay="0.01s", timeout="2s")
        def part(context):
            key = context.partition.key
            with open(HERE / f"{key}.lock", "w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    tell("overlaps")
                if key.endswith("7") and not (HERE / f"{key}.hit").exists():
                    subprocess.Popen(["sleep", "600"], pass_fds=[lock.fileno()])
                    tell("victims")
                    (HERE / f"{key}.hit").touch()
                    hold("never")
            return int(key)

        @hw.asset
        def total(part): tell("total", sum(part.values()))
        """,
    )
    run = project.start("run", "--workers", 4)
    blows = itertools.cycle([signal.SIGKILL] * 5 + [signal.SIGSTOP])
    for count in range(30):
        victim = run.until(lambda count=count: told(project.folder, "victims")[count:])[0]
        with contextlib.suppress(ProcessLookupError):  # its timeout may come first
            os.kill(victim, next(blows))
    assert run.wait() == 0, run.output
    assert told(project.folder, "total")[-1] == sum(range(300))
    assert not told(project.folder, "overlaps")
    assert not project.processes()


CHAIN = """
@hw.asset
def orders():
    tell("built")
    return [1, 2]

@hw.asset(schedule="manual")
def total(orders): tell("total", sum(orders))
"""


def test_a_damaged_value_is_named_and_rebuilt(project):
    write(project, CHAIN)
    server = project.serve()
    server.until(lambda: project.ledger.runs(job="orders", states=["succeeded"]))
    [file] = project.home.rglob("*.pickle")
    file.write_bytes(file.read_bytes()[::-1])
    project.run("trigger", "total", expect=None)
    server.until(lambda: told(project.folder, "total") == [3])
    assert len(told(project.folder, "built")) == 2
    [failed] = project.ledger.runs(job="total", states=["failed"])
    assert "orders is damaged" in failed.error
    assert file.name in failed.error


def test_a_full_store_fails_the_attempt_and_keeps_the_last_value(project):
    full_disk = """
if (HERE / "full").exists():
    def fsync(descriptor):
        raise OSError(28, "No space left on device")
    os.fsync = fsync
"""
    write(project, full_disk + CHAIN)
    project.run("run", "orders")
    before = list(project.home.rglob("values/*/*"))
    (project.folder / "full").touch()
    output = project.run("run", "orders", "--force", expect=1)
    assert "is full" in output.stdout + output.stderr
    assert list(project.home.rglob("values/*/*")) == before
    (project.folder / "full").unlink()
    project.run("run", "orders")
    assert states(project)["orders"] == "fresh"


def test_an_unreachable_store_fails_the_attempt_until_it_is_back(project, aws):
    write(project, CHAIN)
    project.env["HEADWATER_STORE"] = store = f"s3://{aws.bucket()}/values"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        project.run("run", "orders", expect=1)
    [attempt] = attempts(project, "orders")
    assert f"the value store {store}" in attempt.failure.message
    assert attempt.failure.kind == "error"
    del project.env["AWS_ENDPOINT_URL"]
    project.run("run", "+total")
    assert eventually(lambda: told(project.folder, "total")) == [3]


def test_a_newer_store_is_refused_before_anything_runs(project, tmp_path):
    write(project, CHAIN)
    project.env["HEADWATER_STORE"] = str(tmp_path)
    (tmp_path / "store.json").write_text('{"format": 99}')
    assert "newer Headwater" in project.run("run", expect=2).stderr
    assert not told(project.folder, "built")
    assert not project.processes()
