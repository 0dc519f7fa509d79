"""Calls in both directions between two processes."""

import contextlib
import itertools
import queue
import signal
import socket
import threading
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, NoReturn

from msgspec import Struct, convert

from headwater.model.encoding import Decoder
from headwater.model.errors import HeadwaterError
from headwater.processes.launch import leave_with_group, signal_when_orphaned
from headwater.processes.wire import Reader, exact_line

#: By name: the type of the one argument, and a function that does not block. The function returns
#: the answer or a `Future` of it, and refuses by raising `HeadwaterError`.
Methods = Mapping[str, tuple[Any, Callable[[Any], object]]]

PING = "ping"


class CallError(HeadwaterError):
    """The other process refused a call, or went away before it answered."""


class GoneError(CallError):
    """The other process went away before it answered."""


class _Call(Struct, tag=True):
    number: int
    method: str
    argument: Any


class _Answer(Struct, tag=True, omit_defaults=True):
    number: int
    value: Any = None
    error: str | None = None


_MESSAGE = Decoder[_Call | _Answer](_Call | _Answer)


class Channel:
    """Sending never blocks, so the scheduler's loop may answer a call. Any thread may use it."""

    def __init__(self, connection: socket.socket, methods: Methods) -> None:
        self._connection = connection
        self._methods: Methods = {PING: (None, lambda _: None), **methods}
        self._reader = Reader(_MESSAGE)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._waiting: dict[int, tuple[Future[Any], Any]] = {}
        self._gone: str | None = None
        self._sender = threading.Thread(target=self._write, name="channel sender", daemon=True)
        self._sender.start()

    def call(self, method: str, argument: object = None, returns: Any = Any) -> Future[Any]:
        """The future gets the answer as the type `returns`, or a `CallError`."""
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # a call that is sent cannot be taken back
        number = next(self._numbers)
        data = exact_line(_Call(number, method, argument))
        with self._lock:
            if self._gone is not None:
                future.set_exception(GoneError(self._gone))
                return future
            self._waiting[number] = future, returns
        self._outbox.put(data)
        return future

    def receive(self) -> bool:
        """Take what the socket has, and return whether more can come. For one thread only."""
        messages = self._reader.receive(self._connection)
        for message in messages or ():
            if isinstance(message, _Answer):
                self._settle(message)
            else:
                self._take(message)
        return messages is not None

    def close(self, why: str) -> None:
        """Fail the calls that wait, and all later ones. The socket must be shut down already."""
        with self._lock:
            self._gone = why
            waiting, self._waiting = self._waiting, {}
        for future, _ in waiting.values():
            future.set_exception(GoneError(why))
        self._outbox.put(None)
        self._sender.join()

    def _take(self, call: _Call) -> None:
        kind, function = self._methods[call.method]
        outcome: Future[Any] = Future()
        _fill(outcome, lambda: function(convert(call.argument, kind, str_keys=True)))
        self._respond(call.number, outcome)

    def _respond(self, number: int, outcome: Future[Any]) -> None:
        try:
            value = outcome.result()
            if isinstance(value, Future):
                value.add_done_callback(partial(self._respond, number))
                return
            data = exact_line(_Answer(number, value))
        except HeadwaterError as error:
            data = exact_line(_Answer(number, error=str(error)))
        except BaseException as error:
            traceback.print_exc()
            fault = f"Headwater met a fault of its own ({type(error).__name__}). See its log."
            data = exact_line(_Answer(number, error=fault))
        self._outbox.put(data)

    def _settle(self, answer: _Answer) -> None:
        with self._lock:
            future, returns = self._waiting.pop(answer.number)
        if answer.error is None:
            _fill(future, lambda: convert(answer.value, returns, str_keys=True))
        else:
            future.set_exception(CallError(answer.error))

    def _write(self) -> None:
        with contextlib.suppress(OSError):
            while (data := self._outbox.get()) is not None:
                self._connection.sendall(data)


def threaded(function: Callable[[Any], object]) -> Callable[[Any], Future[Any]]:
    """Make a method of a function that blocks: each call gets a thread."""

    def start(argument: Any) -> Future[Any]:
        future: Future[Any] = Future()
        work = partial(function, argument)
        threading.Thread(target=_fill, args=(future, work), daemon=True).start()
        return future

    return start


def attend(channel: Channel, before_leaving: Callable[[], object] = lambda: None) -> NoReturn:
    """In a helper, take calls until the parent hangs up. Then end, with all that was started."""
    try:
        while channel.receive():
            pass
        before_leaving()
    finally:
        leave_with_group()


def to_parent(connection: socket.socket, methods: Methods) -> Channel:
    """Open a helper's end of its channel. Call it on the main thread, then `attend` on any."""
    signal_when_orphaned(signal.SIGKILL)
    return Channel(connection, methods)


def answer(connection: socket.socket, methods: Methods) -> NoReturn:
    """All the `main` of a helper that only answers calls. Here the functions may block."""
    unblocking = {name: (kind, threaded(function)) for name, (kind, function) in methods.items()}
    attend(to_parent(connection, unblocking))


def _fill(future: Future[Any], work: Callable[[], object]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
