"""The real command on a Dask cluster."""

import signal

from tests.support.backfilling import assert_a_backfill_owns_its_consumers
from tests.support.executors import PRELUDE, alive, told

# A second attempt that overlapped the first would fail to take the lock.
LONG = """
import fcntl

@hw.asset
def long():
    with open(HERE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        tell("began")
        hold("go")
"""


def assert_replaced_without_overlap(project, server, worker):
    server.until(lambda: len(told(project.folder, "began")) == 2)
    assert not alive(worker)
    (project.folder / "go").touch()
    [run] = server.until(lambda: project.ledger.runs(job="long", states=["succeeded"]))
    assert [attempt.outcome for attempt in project.ledger.attempts(run.id)] == ["lost", "succeeded"]


def test_a_backfill_with_values_on_s3(project, cluster, aws):
    project.env["HEADWATER_STORE"] = f"s3://{aws.bucket()}/headwater"
    project.write(
        PRELUDE
        + """
days = hw.Daily("2026-01-01", end="2026-01-11")

@hw.asset(partitions=days, retries=1, retry_delay="0.01s")
def day(context):
    if context.partition.start.day == 4 and context.attempt == 1:
        os._exit(1)
    return context.partition.start.day

@hw.asset(partitions=days, requires="gpu")
def double(day):
    print("doubling", day)
    tell("doubles", day * 2)
"""
    )
    span = ["--from", "2026-01-01", "--to", "2026-01-10"]
    project.run("backfill", "+double", *span, "--executor", cluster.url)
    assert sorted(told(project.folder, "doubles")) == list(range(2, 21, 2))
    [run] = project.ledger.runs(job="double", key="2026-01-04")
    assert [attempt.worker for attempt in project.ledger.attempts(run.id)] == ["gpu"]
    assert "doubling 4" in project.run("runs", "logs", run.id).stdout


def test_why_names_a_requirement_and_a_killed_schedulers_attempt_never_overlaps(project, cluster):
    project.env["HEADWATER_LEASE"] = "5s"
    project.write(PRELUDE + LONG + '@hw.asset(requires="tpu")\ndef picky(): ...')
    first = project.serve("--executor", cluster.url)
    [worker] = first.until(lambda: told(project.folder, "began"))
    assert "tpu" in project.run("why", "picky").stdout
    first.signal(signal.SIGKILL)
    first.wait()
    second = project.serve("--executor", cluster.url)
    assert_replaced_without_overlap(project, second, worker)
    second.stop()


def test_a_standby_takes_the_cluster_over_from_a_frozen_leader(project, cluster, postgres_url):
    project.env |= {"HEADWATER_LEASE": "5s", "HEADWATER_DB": postgres_url}
    project.write(PRELUDE + LONG)
    first = project.serve("--executor", cluster.url)
    [worker] = first.until(lambda: told(project.folder, "began"))
    second = project.serve("--executor", cluster.url)
    second.says("Standing by")
    first.signal(signal.SIGSTOP)
    second.until(lambda: len(told(project.folder, "began")) == 2)
    first.signal(signal.SIGCONT)
    first.says("Standing by")
    assert_replaced_without_overlap(project, second, worker)
    second.stop()
    project.run("trigger", "long")
    first.until(lambda: len(project.ledger.runs(job="long", states=["succeeded"])) == 2)
    first.stop()


def test_a_backfill_owns_its_consumers(project, cluster):
    assert_a_backfill_owns_its_consumers(project, "--executor", cluster.url)


def test_checks_run_on_the_cluster(project, cluster):
    project.write("""
        @hw.asset
        def orders(): return []

        @hw.check(orders)
        def has_rows(orders): return hw.CheckResult(False, "none", {"rows": len(orders)})

        @hw.check(hw.Asset("drop"))
        def arrived(): return True
    """)
    project.run("assets", "update", "drop")
    project.run("run", "--executor", cluster.url, expect=1)
    results = project.json("quality", expect=1)
    assert [(each["check"], each["passed"], each["extra"]) for each in results] == [
        ("has_rows", False, {"rows": 0}),
        ("arrived", True, {}),
    ]


def test_a_step_asks_the_scheduler_from_a_dask_worker(project, cluster):
    project.write(
        """
        from headwater.define import asking

        @hw.task
        def curious(context):
            asking.keep("notes", {"seen": str(asking.run("curious", context.run_id).state)})
            assert asking.kept("notes") == {"seen": "running"}
        """
    )
    project.run("run", "curious", "--executor", cluster.url)
    assert project.ledger.cursor("notes") == {"seen": "running"}
