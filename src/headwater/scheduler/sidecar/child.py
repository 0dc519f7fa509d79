"""The process that loads the definitions, and runs their watchers and alert handlers."""

import ctypes
import os
import signal
import socket
import sys
import threading
import traceback
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress

from headwater.define.definitions import Definitions
from headwater.define.invoke import call_handler
from headwater.define.loading import load
from headwater.model.commands import RecordUpdates
from headwater.model.errors import DefinitionError
from headwater.model.facts import WatcherHealth
from headwater.model.graph import Asset
from headwater.model.names import redact
from headwater.model.records import Alert
from headwater.model.watch import WatchSpec, watcher_ids
from headwater.scheduler.sidecar.channel import Channel, Respond
from headwater.watch.loop import WatcherLoop

_PR_SET_PDEATHSIG = 1


class _Sink:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def cursor(self, watcher: str) -> dict[str, str]:
        return dict(self._channel.send("cursor", watcher).result())

    def store(self, command: RecordUpdates) -> None:
        self._channel.send("store", command).result()

    def report(self, health: WatcherHealth) -> None:
        self._channel.send("report", health)


class _Child:
    def __init__(self, connection: socket.socket) -> None:
        self._channel = Channel(connection)
        self._definitions: Future[Definitions] = Future()
        self._loop: WatcherLoop | None = None

    def run(self) -> None:
        threading.Thread(target=self._listen, name="sidecar receiver", daemon=True).start()
        origin, assets = self._channel.send("begin", None).result()
        try:
            os.chdir(origin.directory)
            definitions = load(origin)
        except (DefinitionError, OSError) as error:
            self._channel.send("broken", str(error).partition("\n")[0]).result()
            return
        watchers = list(_watchers(definitions, assets))
        self._loop = WatcherLoop(watchers, _Sink(self._channel))
        self._definitions.set_result(definitions)
        self._channel.send("ready", [id for id, _, _ in watchers])
        self._loop.run()

    def _listen(self) -> None:
        try:
            self._channel.serve(
                {"alert": self._alert, "stop": self._stop, "ping": lambda _, respond: respond()}
            )
        finally:
            _leave()

    def _stop(self, _: None, respond: Respond) -> None:
        if self._loop is None:
            _leave()
        else:
            self._loop.stop()

    def _alert(self, argument: tuple[str, Alert], respond: Respond) -> None:
        threading.Thread(target=self._handle, args=(*argument, respond), daemon=True).start()

    def _handle(self, name: str, alert: Alert, respond: Respond) -> None:
        handler = self._definitions.result().alert_handlers.get(name)
        if handler is None:
            respond(error="It is no longer in the definitions on disk. Load them again.")
            return
        try:
            call_handler(handler, alert)
        except BaseException as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            respond(
                error=redact(f"{type(error).__name__}: {error} ({frame.filename}:{frame.lineno})")
            )
        else:
            respond()


def _watchers(
    definitions: Definitions, assets: list[Asset]
) -> Iterator[tuple[str, Asset, WatchSpec]]:
    """Yield those that the scheduler knows too: the files may have changed since it loaded them."""
    specs: dict[str, list[WatchSpec]] = defaultdict(list)
    for name, spec in definitions.watchers:
        specs[name].append(spec)
    expected = {id: asset for asset in assets for id in watcher_ids(asset)}
    for asset in definitions.graph.assets:
        for id, spec in zip(watcher_ids(asset), specs[asset.name], strict=True):
            if id in expected:
                yield id, expected[id], spec


def _leave() -> None:
    """End now, with whatever user code has started. Threads of clients would hold up an exit."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    connection = socket.socket(fileno=int(sys.argv[1]))
    connection.set_inheritable(False)
    if sys.platform == "linux":
        # The end of the connection says the same, but only while Python code gets to run.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    try:
        _Child(connection).run()
    except Exception:
        traceback.print_exc()
    _leave()
