"""Calls in both directions between the scheduler's process and the one beside it."""

import itertools
import pickle
import queue
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol

from headwater.model.errors import HeadwaterError


class CallError(HeadwaterError):
    """The other process refused a call, or went away before it answered."""


class Respond(Protocol):
    def __call__(self, value: object = None, error: str | None = None) -> None: ...


class Channel:
    """Sending never blocks, so the scheduler's loop may answer a call. Any thread may use it."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._waiting: dict[int, Future[Any]] = {}
        self._ended = False
        threading.Thread(target=self._write, name="sidecar sender", daemon=True).start()

    def send(self, method: str, argument: object) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            if self._ended:
                future.set_exception(_gone())
                return future
            number = next(self._numbers)
            self._waiting[number] = future
        self._outbox.put(pickle.dumps((number, method, argument)))
        return future

    def serve(self, methods: Mapping[str, Callable[[Any, Respond], None]]) -> None:
        """Take calls and answers until the other side goes. A method must not block."""
        try:
            with self._connection.makefile("rb") as reader:
                while True:
                    try:
                        number, method, argument = pickle.load(reader)
                    except (EOFError, OSError, pickle.UnpicklingError):
                        return
                    if method is None:
                        self._settle(number, *argument)
                    else:
                        methods[method](argument, self._responder(number))
        finally:
            with self._lock:
                self._ended = True
                waiting, self._waiting = self._waiting, {}
            for future in waiting.values():
                future.set_exception(_gone())
            self._outbox.put(None)

    def hang_up(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def _responder(self, number: int) -> Respond:
        def respond(value: object = None, error: str | None = None) -> None:
            self._outbox.put(pickle.dumps((number, None, (value, error))))

        return respond

    def _settle(self, number: int, value: object, error: str | None) -> None:
        with self._lock:
            future = self._waiting.pop(number)
        if error is None:
            future.set_result(value)
        else:
            future.set_exception(CallError(error))

    def _write(self) -> None:
        with suppress(OSError):
            while (data := self._outbox.get()) is not None:
                self._connection.sendall(data)


def _gone() -> CallError:
    return CallError("The process that runs watchers and alert handlers has stopped.")
