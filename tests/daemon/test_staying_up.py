"""What is frozen or stuck is said and replaced, and no command keeps schedulers down."""

import signal

import psutil
import pytest

from headwater.model.commands import NewUpdate, RecordUpdates, Trigger
from tests.daemon.workload import notes
from tests.support.executors import alive
from tests.support.waiting import eventually

DEFINITIONS = """
import os, pathlib, time

def stay(name):
    with open(name + ".txt", "a") as file:
        file.write(f"{os.getpid()}\\n")
    while not os.path.exists("go"):
        time.sleep(0.02)

clicks = hw.Asset("clicks")

@hw.asset(schedule="manual")
def slow(): stay("slow")

@hw.asset(schedule="manual", timeout="2s")
def limited(): stay("limited")

@hw.asset(schedule="manual")
def quick(): return 1
"""

# Faults that the planner has no cause to have, put into the scheduler's process as it starts.
FAULTS = """
import os, signal, sys, threading, time
if "serve" in sys.argv:
    from headwater.ledger import sqlite
    from headwater.plan import Planner
    from headwater.scheduler import heartbeat
    heartbeat.STALL_SECONDS, sqlite.POLL_SECONDS = 1.5, 0.25
    apply, decide, due = Planner.apply, Planner.decide, []

    def applying(self, command):
        due.extend(name for name in FAULTS if f"fault-{name}" in repr(command))
        return apply(self, command)

    def deciding(self, *arguments):
        while due:
            FAULTS[due.pop()]()
        return decide(self, *arguments)

    def grow():
        kept = []
        while True:
            kept.append([object() for _ in range(1000)])

    def until_go(pause):
        open("began", "w").close()
        while not os.path.exists("go"):
            pause()

    def compute():
        began = time.monotonic()
        sum(range(100_000))
        with open("seconds.txt", "a") as file:
            file.write(f"{time.monotonic() - began}\\n")

    FAULTS = {
        "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "raise": lambda: 1 / 0,
        "grow": grow,
        "hang": threading.Event().wait,
        "wait": lambda: until_go(lambda: time.sleep(0.1)),
        "compute": lambda: until_go(compute),
    }
    Planner.apply, Planner.decide = applying, deciding
"""


@pytest.fixture
def faulty(project):
    project.write(DEFINITIONS)
    (project.folder / "faults").mkdir()
    (project.folder / "faults/sitecustomize.py").write_text(FAULTS)
    project.env["PYTHONPATH"] = str(project.folder / "faults")
    return project


def started(project, server, job):
    server.post("/api/v1/trigger", {"job": job}).raise_for_status()
    return psutil.Process(int(server.until(lambda: notes(project, job))[0]))


def outcomes(project, job):
    attempts = (a for run in project.ledger.runs(job=job) for a in project.ledger.attempts(run.id))
    return [a.failure.kind if a.failure else a.outcome for a in attempts]


def update(note=""):
    return RecordUpdates((NewUpdate("clicks", extra={"note": note}),))


def test_a_frozen_scheduler_is_said_and_a_timeout_holds_meanwhile(project, on_each_database):
    project.write(DEFINITIONS)
    server = project.serve()
    worker = started(project, server, "limited")
    server.signal(signal.SIGSTOP)
    eventually(lambda: not alive(worker.pid))
    eventually(lambda: not server.healthy())
    said = project.run("health", expect=1).stdout
    if not project.ledger.shared:
        assert server.get("/health").json() == {"scheduling": False, "state": "stuck"}
        assert "is stuck" in said
    server.signal(signal.SIGCONT)
    server.until(server.healthy)
    server.until(lambda: "timeout" in outcomes(project, "limited"))


@pytest.mark.parametrize("generations", [1, 2], ids=["loader", "keeper"])
def test_a_frozen_host_is_replaced_at_no_cost_in_retries(project, generations):
    project.write(DEFINITIONS)
    server = project.serve()
    frozen = started(project, server, "slow").parents()[generations - 1]
    started(project, server, "limited")
    frozen.suspend()
    server.says("stopped answering, and is being replaced")
    server.until(lambda: "timeout" in outcomes(project, "limited"))
    (project.folder / "go").touch()
    server.until(lambda: outcomes(project, "slow") == ["lost", "succeeded"])
    assert not alive(frozen.pid)
    server.stop()


def test_a_frozen_web_server_sidecar_and_idle_worker_are_replaced(project):
    project.write(DEFINITIONS + "@hw.on_alert\ndef page(alert): pass")
    server = project.serve(workers=1)
    worker = started(project, server, "slow")
    (project.folder / "go").touch()
    server.until(lambda: outcomes(project, "slow") == ["succeeded"])
    helpers = [each for each in psutil.Process(server.pid).children() if not each.children()]
    assert len(helpers) == 2
    for each in (*helpers, worker):
        each.suspend()
    server.says("The web server stopped answering")
    server.says("alert handlers stopped answering")
    eventually(lambda: not any(alive(each.pid) for each in (*helpers, worker)))
    server.until(server.healthy)
    server.post("/api/v1/trigger", {"job": "quick"}).raise_for_status()
    server.until(lambda: outcomes(project, "quick") == ["succeeded"])
    server.until(lambda: not server.get("/api/v1/system").json()["notices"])
    server.stop()
    eventually(lambda: not project.processes())


def test_a_helper_that_stays_down_fails_health_and_so_does_a_drain(project):
    broken = "import sys\nassert 'headwater.watch.loop' not in sys.modules or os.path.exists('ok')"
    project.write(f"{DEFINITIONS}@hw.on_alert\ndef page(alert): pass\n{broken}")
    server = project.serve(workers=1)
    server.until(lambda: server.get("/api/v1/system").json()["notices"])
    assert "cannot load the definitions" in project.run("health", expect=1).stdout
    (project.folder / "ok").touch()
    server.until(lambda: not server.get("/api/v1/system").json()["notices"])
    started(project, server, "slow")
    server.signal(signal.SIGTERM)
    server.says("Letting 1 running step finish")
    answer = server.get("/health")
    assert (answer.status_code, answer.json()) == (503, {"scheduling": False, "state": "draining"})
    assert "is draining" in project.run("health", expect=1).stdout
    assert "draining" in server.get("/").text


def test_an_import_that_is_frozen_ends_with_a_reason(project):
    project.write("import os, signal\nos.kill(os.getpid(), signal.SIGSTOP)")
    assert "stopped answering" in project.run("check", expect=2).stderr


def test_a_loop_that_waits_is_stuck_and_one_that_computes_is_not(faulty, on_each_database):
    server, ledger = faulty.serve(workers=1), faulty.ledger
    ledger.send([update("fault-wait")])
    server.until(lambda: server.get("/health").json().get("state") == "stuck")
    (faulty.folder / "go").touch()
    server.until(server.healthy)
    (faulty.folder / "go").unlink()
    revision = ledger.revision()
    ledger.send([update("fault-compute")])
    server.until(lambda: not server.healthy() or sum(map(float, notes(faulty, "seconds"))) > 2.5)
    assert server.healthy()
    assert ledger.revision() == revision, "a heartbeat is no change"


@pytest.mark.parametrize(
    ("fault", "database"),
    [("kill", ""), ("kill", "on_postgres"), ("raise", ""), ("grow", ""), ("hang", "")],
)
def test_the_next_scheduler_refuses_the_command_that_ended_one(faulty, request, fault, database):
    if database:
        request.getfixturevalue(database)
    if fault == "hang":
        faulty.env["HEADWATER_LONGEST_PASS"] = "4s"
    server = faulty.serve(workers=1)
    scheduler = psutil.Process(server.pid)
    cap = scheduler.memory_info().vms + (100 << 20)
    scheduler.rlimit(psutil.RLIMIT_AS, (cap, cap))
    poison = Trigger("quick", params={"x": f"fault-{fault}"})
    rows = faulty.ledger.send([update(), Trigger("quick"), poison, update(), Trigger("slow")])
    if fault in ("kill", "hang"):
        assert server.wait() != 0
        server = faulty.serve(workers=1)
    replies = faulty.ledger.replies(rows, 60)
    assert [bool(replies[row].error) for row in rows] == [False, False, True, False, False]
    assert "This command is refused" in replies[rows[2]].error
    server.until(lambda: notes(faulty, "slow"))
    assert "Traceback" not in server.output


def test_of_updates_that_shared_a_lost_pass_only_the_guilty_one_is_refused(faulty):
    rows = faulty.ledger.send([update(), update("fault-kill"), update()])
    for _ in range(2):
        assert faulty.serve(workers=1, wait=False).wait() == -signal.SIGKILL
    faulty.serve(workers=1)
    replies = faulty.ledger.replies(rows, 60)
    assert [bool(replies[row].error) for row in rows] == [False, True, False]
    assert len(faulty.ledger.updates("clicks")) == 2


def test_a_watcher_whose_updates_end_schedulers_is_shut_out_and_says_so(faulty):
    faulty.write("""
        def look(cursor):
            return [hw.Output(extra={"note": "fault-raise"})], "seen"

        bad = hw.Asset("bad", watch=hw.watch.Poll(look, every="1s"))
        clicks = hw.Asset("clicks")
    """)
    server = faulty.serve(workers=1, wait=False)
    server.says("fault of its own", times=2)
    server.until(lambda: faulty.ledger.alerts(kind="watcher"))
    assert "watcher sends is refused" in faulty.ledger.alerts(kind="watcher")[0].message
    assert server.post("/api/v1/updates", {"asset": "clicks"}).status_code == 200


def test_a_standby_is_told_of_other_definitions_and_alerts_for_what_it_drops(project, on_postgres):
    project.write(DEFINITIONS)
    project.write(DEFINITIONS.partition('@hw.asset(schedule="manual")\ndef quick')[0], "less.py")
    leader = project.serve(workers=1)
    standby = project.serve("-f", "less.py", workers=1)
    standby.says("A takeover would stop quick.")
    leader.stop()
    (alert,) = standby.until(project.ledger.alerts)
    assert (alert.kind, alert.asset) == ("dropped", "quick")
    assert "a standby took over" in standby.get("/alerts").text
    standby.stop()
    project.serve("-f", "less.py", workers=1).stop()
    assert project.ledger.alerts() == [alert]
    project.serve(workers=1)
    assert [(a.kind, a.asset) for a in project.ledger.alerts()] == [
        ("recovered", "quick"),
        ("dropped", "quick"),
    ]
