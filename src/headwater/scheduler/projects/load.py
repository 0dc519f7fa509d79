"""One try at loading one project."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from headwater.execute.host import Host, Loaded
from headwater.execute.spawner import Spawner
from headwater.model.deployments import Deployment
from headwater.model.errors import DefinitionError, UsageError
from headwater.model.graph import Origin
from headwater.model.times import format_duration, parse_duration

TIMEOUT_VARIABLE = "HEADWATER_LOAD_TIMEOUT"
_DEFAULT_TIMEOUT = "60s"


def load_seconds() -> float:
    try:
        return parse_duration(os.environ.get(TIMEOUT_VARIABLE, "").strip() or _DEFAULT_TIMEOUT)
    except ValueError as error:
        raise UsageError(f"{TIMEOUT_VARIABLE}: {error}") from None


class Load:
    """Once it is `done` it has `loaded` or an `error`. Any thread may use it."""

    def __init__(
        self, name: str, spawner: Spawner, locate: Callable[[], tuple[Origin, str | None]]
    ) -> None:
        """`locate` gives its definitions and its Python, or raises `UsageError`."""
        self.name = name
        self.began = time.time()
        self.origin: Origin | None = None
        self.spawner = spawner
        self.loaded: Loaded | None = None
        self.error: DefinitionError | None = None
        self.done = threading.Event()
        self.asked = False  # it is a reload
        self.inherited = False  # it was made to carry on from another scheduler
        self.must_be: str | None = None  # the only version that will do
        self.instead_of: Load | None = None  # the failed one that it stands in for
        self._host: Host | None = None
        self._lock = threading.Lock()
        self._started = self._closed = False
        self._on_done: Callable[[], None] = lambda: None
        try:
            self.origin, python = locate()
            self.spawner = replace(spawner, python=python)
        except UsageError as error:
            self.fail(DefinitionError(str(error)))

    @classmethod
    def refused(cls, name: str, error: UsageError) -> "Load":
        def locate() -> NoReturn:
            raise error

        # Its variables are unknown, and it must not be given another project's.
        return cls(name, Spawner(environment={}), locate)

    @property
    def version(self) -> str | None:
        return self.loaded.digest if self.loaded else None

    def begin(self) -> None:
        """Get ahead without a thread, for a caller that has yet to fork."""
        if self.origin and self.spawner.python is None:
            self._host = Host(self.origin, self.spawner)

    def disown(self) -> None:
        """A host dies when its sockets close, so a forked child must not keep them open."""
        if self._host:
            self._host.keeper.connection.close()
            self._host.loader.connection.close()

    def start(self, seconds: float | None) -> None:
        """Load on another thread, and give up after so long. A second call does nothing."""
        if not (self._started or self.done.is_set()):
            self._started = True
            threading.Thread(target=self._run, args=(seconds,), name="load", daemon=True).start()

    def when_done(self, call: Callable[[], None]) -> None:
        self._on_done = call
        if self.done.is_set():
            call()

    def fail(self, error: DefinitionError) -> None:
        """Refuse it, even if it has loaded. The first reason stands."""
        with self._lock:
            self.error, self.loaded = self.error or error, None
        self.done.set()
        self._on_done()

    def hand_over(self) -> Host:
        """Return its host, which is then the caller's to close."""
        with self._lock:
            host, self._host = self._host, None
        assert host is not None
        return host

    def close(self) -> None:
        with self._lock:
            host, self._host, self._closed = self._host, None, True
        if host:
            host.close()

    def fallback(self, stored: Deployment | None) -> "Load | None":
        """After a failure, a load of the last good release, if that has a folder of its own."""
        if stored is None or stored.origin is None or self.instead_of:
            return None
        if self.spawner.environment == {}:  # see `refused`
            return None
        if (stored.origin, stored.python) == (self.origin, self.spawner.python):
            return None
        place = stored.origin, stored.python
        load = Load(self.name, self.spawner, lambda: place)
        load.must_be, load.instead_of = stored.version, self
        return load

    def _run(self, seconds: float | None) -> None:
        timer = threading.Timer(min(seconds or 0, threading.TIMEOUT_MAX), self._give_up, [seconds])
        timer.daemon = True
        if seconds is not None:
            timer.start()
        try:
            loaded = self._started_host().wait()
        except DefinitionError as error:
            self.fail(error)
        except OSError as error:
            self.fail(DefinitionError(f"No process can be started to load it ({error})."))
        else:
            with self._lock:
                self.loaded = None if self.error else loaded
            self.done.set()
            self._on_done()
        timer.cancel()

    def _started_host(self) -> Host:
        assert self.origin is not None
        self.spawner.vet()
        with self._lock:
            if self._closed:
                raise DefinitionError("Its load was called off.")
            self._host = self._host or Host(self.origin, self.spawner)
            return self._host

    def _give_up(self, seconds: float) -> None:
        assert self.origin is not None
        error = DefinitionError(
            f"Importing {self.origin.target} timed out after {format_duration(seconds)}. Look for "
            f"what it waits for outside any function, or give the server a longer "
            f"{TIMEOUT_VARIABLE}."
        )
        with self._lock:
            if self.loaded:
                return
            self.error = self.error or error
        self.close()
        self.fail(error)
