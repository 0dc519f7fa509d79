"""Delta logs in object stores, read by helper processes.

`deltalake` holds Python's interpreter lock while it waits for a store, so in the watchers' process
one silent store would stop them all. Each call has a helper to itself. One helper serves every
table while the stores answer, and another is started only when a call has had to wait.
"""

import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

from msgspec import Struct

from headwater.model.errors import HeadwaterError
from headwater.processes.channel import GoneError, answer
from headwater.processes.helper import Helper
from headwater.processes.launch import spawn
from headwater.watch.api import Site, WatchError
from headwater.watch.delta_log import Action, DeltaLog, Log, State, local_path, unreadable
from headwater.watch.faults import describe_error

TURN_SECONDS = 1.0  # the wait for a busy helper, before another is started
IDLE_SECONDS = 600.0
MAX_CALLS_PER_STORE = 4  # and so the helpers that one silent store can hold
_MAX_OPEN_LOGS = 1024


class _Request(Struct):
    uri: str
    options: dict[str, str]
    staged: dict[int, str]
    version: int | None


def open_log(uri: str, options: Mapping[str, str], site: Site) -> Log:
    if local_path(uri):
        return DeltaLog(uri, options)
    return _RemoteLog(uri, options, site.shared("delta helpers", _Helpers))


class _Helpers:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._all: set[Helper] = set()
        self._idle: list[tuple[float, Helper]] = []  # the longest idle first
        self._turns: dict[object, threading.Semaphore] = {}

    @contextmanager
    def borrow(self, store: object) -> Iterator[Helper]:
        with self._turns.setdefault(store, threading.Semaphore(MAX_CALLS_PER_STORE)):
            helper = self._take()
            try:
                yield helper
            finally:
                with self._changed:
                    self._idle.append((time.monotonic(), helper))
                    self._changed.notify()

    def close(self) -> None:
        for helper in list(self._all):
            helper.close()

    def _take(self) -> Helper:
        with self._changed:
            self._changed.wait_for(lambda: self._idle or not self._all, TURN_SECONDS)
            while len(self._idle) > 1 and time.monotonic() - self._idle[0][0] > IDLE_SECONDS:
                self._drop(self._idle.pop(0)[1])
            while self._idle:
                helper = self._idle.pop()[1]
                if not helper.ended.done():
                    return helper
                self._drop(helper)
            helper = Helper("The process that reads its log", partial(spawn, __name__))
            self._all.add(helper)
            return helper

    def _drop(self, helper: Helper) -> None:
        self._all.discard(helper)
        helper.close()


class _RemoteLog:
    def __init__(self, uri: str, options: Mapping[str, str], helpers: _Helpers) -> None:
        self._uri = uri
        self._options = {name: str(value) for name, value in options.items()}
        self._helpers = helpers
        endpoints = [value for name, value in self._options.items() if "endpoint" in name.lower()]
        self._store = (*uri.split("/")[:3], *endpoints)
        self.staged: Mapping[int, str] = {}

    def stamp(self, version: int) -> str | None:
        stamp: str | None = self._call("stamp", version, str | None)
        return stamp

    def commit(self, version: int) -> list[Action] | None:
        actions: list[Action] | None = self._call("commit", version, list[Action] | None)
        return actions

    def state(self, version: int | None = None) -> State | None:
        state: State | None = self._call("state", version, State | None)
        return state

    def _call(self, method: str, version: int | None, returns: Any) -> Any:
        request = _Request(self._uri, self._options, dict(self.staged), version)
        with self._helpers.borrow(self._store) as helper:
            try:
                return helper.call(method, request, returns).result()
            except GoneError as error:
                raise WatchError(f"{error} Check that the table's store answers.") from None


def main(connection: socket.socket) -> None:
    methods = ("stamp", "commit", "state")
    answer(connection, {name: (_Request, partial(_serve, name)) for name in methods})


def _serve(method: str, request: _Request) -> object:
    try:
        log = _opened(request.uri, tuple(request.options.items()))
        log.staged = request.staged
        return getattr(log, method)(request.version)
    except OSError as error:
        raise unreadable(error) from None
    except Exception as error:  # the channel would print any other kind, secrets and all
        raise HeadwaterError(describe_error(error)) from None


@lru_cache(_MAX_OPEN_LOGS)
def _opened(uri: str, options: tuple[tuple[str, str], ...]) -> DeltaLog:
    return DeltaLog(uri, dict(options))
