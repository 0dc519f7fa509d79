"""The sidecar's own faults, with a real scheduler in this process."""

import os
import signal
import threading
from contextlib import closing
from types import SimpleNamespace

import headwater as hw
from headwater.define.loading import collect
from headwater.ledger import Holder, Ledger
from headwater.model.facts import WatcherHealth
from headwater.model.graph import Origin
from headwater.scheduler.core import Scheduler
from headwater.scheduler.sidecar import Sidecar, supervisor
from tests.support.waiting import eventually
from tests.watch.rig import write

DEFINITIONS = """
import os, pathlib, headwater as hw
pathlib.Path("pid").write_text(str(os.getpid()))
landing = hw.Asset("landing", watch=hw.watch.Files("drop"))
"""


def test_a_frozen_process_is_replaced_and_a_broken_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "SILENCE_SECONDS", 2.0)
    file = write(tmp_path / "definitions.py", DEFINITIONS)
    origin = Origin("file", str(file), str(tmp_path))
    graph = collect([hw.Asset("landing", watch=hw.watch.Files("drop"))]).graph
    ledger = Ledger.open(f"sqlite:///{tmp_path}/ledger.db")
    writer = ledger.lock(Holder.here("test"))
    scheduler = Scheduler(writer)
    scheduler.load(graph, origin, SimpleNamespace(lease_seconds=0.0))  # there is no job to run
    done = threading.Event()
    loop = threading.Thread(target=scheduler.run, args=(done.is_set,))
    loop.start()

    def errors():
        return [each.error for each in ledger.facts(WatcherHealth)]

    try:
        with closing(Sidecar(scheduler, ledger)) as sidecar:
            sidecar.load(origin, graph)
            eventually(lambda: errors() == [None])
            file.write_text("1 / 0")
            os.kill(int((tmp_path / "pid").read_text()), signal.SIGSTOP)
            eventually(lambda: "ZeroDivisionError" in errors()[0] if errors()[0] else False)
            assert "stopped answering" in ledger.alerts(kind="watcher")[0].message
            file.write_text(DEFINITIONS)
            eventually(lambda: errors() == [None])
    finally:
        done.set()
        scheduler.nudge()
        loop.join()
        writer.release()
        ledger.close()
