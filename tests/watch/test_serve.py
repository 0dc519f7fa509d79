"""Watchers and alerts through the real command, with real processes."""

import json
import signal
import threading

import psutil
import pytest

from headwater.ledger import Holder
from headwater.model.facts import Notice, Tick, WatcherHealth
from headwater.model.storage import Changes
from tests.support.waiting import eventually
from tests.watch.rig import write
from tests.watch.servers import serving
from tests.watch.test_aws import depth

DROP = """
from pathlib import Path

landing = hw.Asset("landing", watch=hw.watch.Files("{folder}/*", marker="_SUCCESS"))

@hw.task(reads=[landing], per_update=True, lineage="off")
def take(context):
    with open("taken", "a") as file:
        print(Path(context.events[0].uri).name, file=file)
"""
RECORDER = """
@hw.on_alert
def record(alert):
    with open("alerts", "a") as file:
        print(alert.kind, alert.asset, file=file)
"""


def lines(project, name):
    path = project.folder / name
    return path.read_text().splitlines() if path.exists() else []


def sidecars(project):
    found = []
    for process in project.processes():
        try:
            found += [process] if "sidecar.child" in " ".join(process.cmdline()) else []
        except psutil.Error:
            continue
    return found


def kinds(project):
    return [alert.kind for alert in reversed(project.ledger.alerts())]


def test_markers_start_runs_through_crashes_of_either_process(project):
    project.write(DROP.format(folder="drop") + RECORDER)
    server = project.serve(workers=1)
    write(project.folder / "drop/1/_SUCCESS")
    server.until(lambda: lines(project, "taken") == ["1"])

    (first,) = sidecars(project)
    first.kill()
    write(project.folder / "drop/2/_SUCCESS")
    server.until(lambda: lines(project, "alerts") == ["watcher landing", "recovered landing"])
    assert "killed by SIGKILL" in project.ledger.alerts(kind="watcher")[0].message
    server.until(lambda: len(project.ledger.runs(states=["succeeded"])) == 2)

    server.kill()
    eventually(lambda: not sidecars(project))
    write(project.folder / "drop/3/_SUCCESS")
    server = project.serve(workers=1)
    server.until(lambda: len(lines(project, "taken")) >= 3)
    server.interrupt()
    assert server.wait() == 0
    assert lines(project, "taken") == ["1", "2", "3"]
    assert len(project.ledger.updates("landing")) == 3
    assert kinds(project) == ["watcher", "recovered"]
    assert not sidecars(project)
    assert "Traceback" not in server.output


def test_reloads_start_change_and_end_the_sidecar(project):
    plain = "@hw.asset\ndef plain(): return 1"
    project.write(plain)
    server = project.serve(command="dev", workers=1)
    server.until(lambda: project.ledger.updates("plain"))
    assert not sidecars(project)
    project.write(DROP.format(folder="nowhere://drop"))
    server.until(lambda: kinds(project) == ["watcher"])
    assert "nowhere:// cannot be opened" in project.run("why", "landing").stdout
    write(project.folder / "drop/1/_SUCCESS")
    project.write(DROP.format(folder="drop"))
    server.until(lambda: lines(project, "taken") == ["1"])
    server.until(lambda: [each.error for each in project.ledger.facts(WatcherHealth)] == [None])
    project.write(plain)
    server.until(lambda: not sidecars(project))


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_around_storing_loses_and_repeats_no_message(aws, project, moment):
    queue = aws.queue(VisibilityTimeout="2")
    for number in range(3):
        aws.client("sqs").send_message(QueueUrl=queue, MessageBody=json.dumps({"n": number}))
    # The first sidecar kills the scheduler once it has the messages, or as it is to delete them.
    event = (
        "after-call.sqs.ReceiveMessage"
        if moment == "before"
        else "before-call.sqs.DeleteMessageBatch"
    )
    project.write(f"""
        import os, threading, botocore.handlers

        def crash(**_):
            if not os.path.exists("crashed"):
                open("crashed", "w").close()
                os.kill(os.getppid(), {int(signal.SIGKILL)})
                threading.Event().wait()

        botocore.handlers.BUILTIN_HANDLERS.append(({event!r}, crash))
        orders = hw.Asset("orders", watch=hw.watch.SQS({queue!r}, wait="1s"))
    """)
    assert project.serve(workers=1, wait=False).wait() == -signal.SIGKILL
    assert len(project.ledger.updates("orders")) == (0 if moment == "before" else 3)
    assert depth(aws, queue) == 3
    project.serve(workers=1).until(lambda: depth(aws, queue) == 0)
    assert sorted(update.extra["n"] for update in project.ledger.updates("orders")) == [0, 1, 2]


def test_an_overdue_drop_alerts_once_with_what_arrived_and_a_late_marker_releases_it(project):
    write(project.folder / "drop/a.csv")
    write(project.folder / "drop/manifest.json", '{"count": 1}')
    project.write("""
        landing = hw.Asset(
            "landing",
            due_by="0 0 29 2 *",
            watch=hw.watch.Files("drop", marker="_SUCCESS", manifest="manifest.json"),
        )

        @hw.asset(reads=[landing], lineage="off")
        def loaded(): ...
    """)
    server = project.serve(workers=1)
    server.until(lambda: any(each.notes for each in project.ledger.facts(WatcherHealth)))
    server.stop()

    # The test cannot wait for a deadline, so it makes the scheduler's absence long enough for one.
    (tick,) = project.ledger.facts(Tick)
    tick.last -= 4 * 366 * 86400
    writer = project.ledger.lock(Holder.here("test"))
    writer.commit(Changes(facts=[tick]))
    writer.release()
    server = project.serve(workers=1)
    (alert,) = server.until(project.ledger.alerts)
    assert "have arrived (1 of 1), but the marker _SUCCESS is missing" in alert.message
    assert "the marker _SUCCESS is missing" in project.run("why", "landing").stdout
    assert project.ledger.runs() == []
    write(project.folder / "drop/_SUCCESS")
    server.until(lambda: project.ledger.updates("loaded"))
    assert kinds(project) == ["overdue", "recovered"]


def test_each_destination_gets_each_incident_once_whatever_the_others_do(project):
    release = threading.Event()
    refusals = [500]
    received = []

    def answer(request):
        if "hung" in request.path:
            release.wait()
        elif refusals:
            return refusals.pop(), "{}"
        else:
            received.append(json.loads(request.body))
        return 200, "{}"

    project.write(
        """
import os, threading

def partner(cursor):
    with open("looks", "a") as file:
        print(file=file)
    if not os.path.exists("mended"):
        raise OSError("the partner is down")
    return [], cursor

feed = hw.Asset("feed", watch=hw.watch.Poll(partner, every="20ms"))

@hw.on_alert
def hangs(alert):
    threading.Event().wait()

@hw.on_alert
def fails(alert):
    raise RuntimeError("no pager")
"""
        + RECORDER
    )
    with serving(answer) as hook:
        base = hook.url.replace("http", "json")
        project.env["HEADWATER_ALERT_URLS"] = f"{base}/hung-s3cret, bad://s3cret {base}/s3cret"
        server = project.serve(workers=1)
        server.until(lambda: len(lines(project, "looks")) >= 3 and received)
        write(project.folder / "mended")
        server.until(lambda: len(received) == len(lines(project, "alerts")) == 2)
        notices = server.until(lambda: len(found := project.ledger.facts(Notice)) >= 2 and found)
        server.stop()
        release.set()
    assert lines(project, "alerts") == ["watcher feed", "recovered feed"]
    assert [each["title"] for each in received] == [
        "Headwater: watcher: feed",
        "Headwater: recovered: feed",
    ]
    assert "the partner is down" in received[0]["message"]
    assert [each["kind"] for each in project.json("alerts")] == ["recovered", "watcher"]
    shown = " ".join(notice.message for notice in notices)
    assert "the handler fails" in shown
    assert "URL 2 of HEADWATER_ALERT_URLS" in shown
    assert "s3cret" not in shown + server.output

    # What a handler missed is kept for it, and what it has had is not sent again.
    del project.env["HEADWATER_ALERT_URLS"]
    project.write(
        "feed = hw.Asset('feed')"
        + RECORDER
        + RECORDER.replace("record", "fails").replace('"alerts"', '"paged"')
    )
    server = project.serve(workers=1)
    server.until(lambda: len(lines(project, "paged")) == 2 and not project.ledger.facts(Notice))
    server.stop()
    assert lines(project, "paged") == lines(project, "alerts")
    stored = [each.read_bytes() for each in project.home.rglob("*") if each.is_file()]
    assert not any(b"s3cret" in each for each in stored)


def test_a_missed_change_has_an_alert_of_its_own_until_its_cause_ends(project):
    source = """
        watch = hw.watch.Files("{}/{{partition}}.csv", settle="0s", every="0.1s")
        landing = hw.Asset("landing", partitions=hw.Daily("2025-01-01"), watch=watch)
    """

    def alerts(count):
        server.until(lambda: len(kinds(project)) >= count)
        newest = project.ledger.alerts()[0]
        return newest.kind, newest.key, newest.message

    project.write(source.format("drop"))
    stray = write(project.folder / "drop/01.02.2025.csv")
    server = project.serve(workers=1)
    kind, key, message = alerts(1)
    assert (kind, key) == ("watcher", "") and "01.02.2025.csv" in message
    (watcher,) = project.json("health")["watchers"]
    assert watcher["healthy"] and "01.02.2025.csv" in watcher["missed"][0]

    sidecars(project)[0].kill()  # a failure is not hidden by it, and does not end it
    assert "is being watched again" in alerts(3)[2]
    server.stop()
    server = project.serve(workers=1)
    stray.rename(stray.with_name("2025-02-01.csv"))
    assert "was taken in, or removed" in alerts(4)[2]

    write(stray)
    alerts(5)
    server.stop()
    project.write(source.format("other"))
    server = project.serve(workers=1)
    assert "has been removed or replaced" in alerts(6)[2]
    assert kinds(project) == [
        "watcher",
        "watcher",
        "recovered",
        "recovered",
        "watcher",
        "recovered",
    ]
