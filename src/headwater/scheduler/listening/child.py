"""Loads the definitions, and runs the `listen` coroutine of each waiting step's function."""

import asyncio
import os
import socket
import threading
from concurrent.futures import Future
from functools import partial
from typing import Any

from msgspec import Struct

from headwater.define import asking
from headwater.define.definitions import Definitions
from headwater.execute.store import Store
from headwater.model.errors import DefinitionError, HeadwaterError
from headwater.model.graph import Origin
from headwater.model.questions import Answer, Question
from headwater.model.records import Value
from headwater.processes.channel import Methods, attend, to_parent
from headwater.project.loading import load


class Wanted(Struct, frozen=True):
    attempt: int  # the one that left the step listening
    job: str
    step: str
    state: Value | None


class _Child:
    def __init__(self, connection: socket.socket) -> None:
        methods: Methods = {
            "listen": (Wanted, self._listen),
            "drop": (tuple[int, bool], self._drop),
        }
        self._channel = to_parent(connection, methods)
        self._loop = asyncio.new_event_loop()
        self._tasks: dict[int, asyncio.Task[Any]] = {}
        self._definitions: Definitions | None = None
        self._trouble = ""

    def run(self) -> None:
        """Calls that come during the load wait in the event loop, which starts after it."""
        threading.Thread(target=attend, args=[self._channel], name="receiver", daemon=True).start()
        origin, store_url = self._channel.call("begin", None, tuple[Origin, str]).result()
        self._store = Store(store_url)
        try:
            os.chdir(origin.directory)
            self._definitions = load(origin)
        except (DefinitionError, OSError) as error:
            self._trouble = str(error).partition("\n")[0]
        with asking.through(self._ask):
            self._loop.run_forever()

    def _ask(self, question: Question) -> Answer:
        answer: Answer = self._channel.call("ask", question, Answer).result()
        return answer

    def _listen(self, wanted: Wanted) -> Future[Any]:
        event: Future[Any] = Future()

        def over(task: asyncio.Task[Any]) -> None:
            self._tasks.pop(wanted.attempt, None)
            if not task.cancelled() and (error := task.exception()):
                event.set_exception(HeadwaterError(str(error) or type(error).__name__))
            else:
                event.set_result(None if task.cancelled() else task.result())

        def start() -> None:
            task = self._tasks[wanted.attempt] = self._loop.create_task(self._event(wanted))
            task.add_done_callback(over)

        self._loop.call_soon_threadsafe(start)
        return event

    async def _event(self, wanted: Wanted) -> Any:
        if self._definitions is None:
            raise HeadwaterError(f"It cannot load the definitions. {self._trouble}")
        body = self._definitions.bodies.get((wanted.job, wanted.step))
        if (listen := getattr(body and body.function, "listen", None)) is None:
            raise HeadwaterError(f"{wanted.job}.{wanted.step} is not in the definitions on disk.")
        return await listen(wanted.state and self._store.get(wanted.state))

    def _drop(self, call: tuple[int, bool]) -> None:
        attempt, stops_work = call

        def cancel() -> None:
            if task := self._tasks.get(attempt):
                task.cancel("kill" if stops_work else None)

        # Two turns later, so that a task which was only just made has begun and can hear of it.
        self._loop.call_soon_threadsafe(partial(self._loop.call_soon, cancel))


def main(connection: socket.socket) -> None:
    _Child(connection).run()
