"""The process that loads the definitions, and runs their watchers and alert handlers."""

import os
import socket
import threading
import traceback
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future

from headwater.define import asking
from headwater.define.definitions import Definitions
from headwater.define.invoke import call_handler
from headwater.model.commands import RecordUpdates
from headwater.model.errors import DefinitionError, HeadwaterError
from headwater.model.facts import WatcherHealth
from headwater.model.graph import Asset, Origin
from headwater.model.names import redact
from headwater.model.questions import Answer, Question
from headwater.model.records import Alert
from headwater.model.watch import WatchSpec, watcher_ids
from headwater.processes.channel import Channel, attend, threaded, to_parent
from headwater.processes.launch import leave_with_group
from headwater.project.loading import load
from headwater.watch.loop import WatcherLoop


class _Sink:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def cursor(self, watcher: str) -> dict[str, str]:
        return dict(self._channel.call("cursor", watcher).result())

    def store(self, command: RecordUpdates) -> None:
        self._channel.call("store", command).result()

    def report(self, health: WatcherHealth) -> None:
        self._channel.call("report", health)


class _Child:
    def __init__(self, connection: socket.socket) -> None:
        self._channel = to_parent(
            connection,
            {"alert": (tuple[str, Alert], threaded(self._handle)), "stop": (None, self._stop)},
        )
        self._definitions: Future[Definitions] = Future()
        self._loop: WatcherLoop | None = None

    def run(self) -> None:
        threading.Thread(target=attend, args=[self._channel], name="receiver", daemon=True).start()
        origin, assets = self._channel.call("begin", None, tuple[Origin, list[Asset]]).result()
        try:
            os.chdir(origin.directory)
            definitions = load(origin)
        except (DefinitionError, OSError) as error:
            self._channel.call("broken", str(error).partition("\n")[0]).result()
            return
        watchers = list(_watchers(definitions, assets))
        self._loop = WatcherLoop(watchers, _Sink(self._channel))
        self._definitions.set_result(definitions)
        self._channel.call("ready", [id for id, _, _ in watchers])
        with asking.through(self._ask):
            self._loop.run()

    def _ask(self, question: Question) -> Answer:
        answer: Answer = self._channel.call("ask", question, Answer).result()
        return answer

    def _stop(self, _: None) -> None:
        if self._loop is None:
            leave_with_group()
        self._loop.stop()

    def _handle(self, call: tuple[str, Alert]) -> None:
        name, alert = call
        handler = self._definitions.result().alert_handlers.get(name)
        if handler is None:
            raise HeadwaterError("It is no longer in the definitions on disk. Load them again.")
        try:
            call_handler(handler, alert)
        except BaseException as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            raise HeadwaterError(
                redact(f"{type(error).__name__}: {error} ({frame.filename}:{frame.lineno})")
            ) from None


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


def main(connection: socket.socket) -> None:
    try:
        _Child(connection).run()
    except Exception:
        traceback.print_exc()
    leave_with_group()
