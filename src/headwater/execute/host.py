"""The definitions, loaded in another process, so that this one never imports user code."""

import contextlib
import select
import socket
import threading
import time

from msgspec import json

from headwater.execute.forker import Exited, Forker
from headwater.execute.messages import Loaded, Refused, Setup
from headwater.execute.spawner import PLAIN, Spawner
from headwater.model.encoding import Decoder
from headwater.model.errors import DefinitionError
from headwater.model.graph import Origin
from headwater.model.interning import intern_texts
from headwater.processes.launch import describe_exit
from headwater.processes.pulse import FROZEN, Pulse
from headwater.processes.wire import Reader, line

__all__ = ["Host", "Loaded"]

LOADER = 0  # its number among the keeper's children
_EXIT_SECONDS = 2.0  # for the `atexit` functions of the definitions
_SWEEP_SECONDS = 10.0  # for the keeper to kill what is below it
_SILENCE_SECONDS = 60.0  # neither forker runs user code, so only a starved machine needs this long
_ANSWER = Decoder[Loaded | Refused](Loaded | Refused)


class Host:
    """Starts to load at once. `keeper.py` describes its processes."""

    def __init__(self, origin: Origin, spawner: Spawner = PLAIN) -> None:
        self.origin = origin
        self.spawner = spawner
        self._answer: Loaded | Refused | None = None
        self._lock = threading.Lock()
        self._closing = threading.Lock()
        self._process = spawner.spawn("headwater.execute.keeper", json.encode(origin).decode())
        to_loader, loaders_end = socket.socketpair()
        self.keeper = Forker(self._process.connection)
        self.loader = Forker(to_loader)
        with loaders_end:
            self.keeper.fork(LOADER, [loaders_end.fileno()], vital=True)
            to_loader.sendall(line(Setup()))
        # The keeper itself sees a loader that a signal has stopped.
        self._pulses = {self.keeper: Pulse(self._process.pid, _SILENCE_SECONDS)}

    @property
    def beat_due(self) -> float:
        return self._pulses[self.keeper].due

    def beat(self) -> bool:
        """Ping the processes that fork, and return whether they still count as alive."""
        for forker, pulse in self._pulses.items():
            if not pulse.beat():
                return False
            forker.ping()
        return True

    def heard(self, forker: Forker) -> None:
        self._pulses[forker].heard()

    def wait(self) -> Loaded:
        """Return what was loaded, or raise `DefinitionError`. It may be called again."""
        with self._lock:
            if self._answer is None:
                self._answer = self._receive()
        if isinstance(self._answer, Refused):
            self.close()
            error = DefinitionError(self._answer.message, self._answer.location)
            vars(error)["files"] = self._answer.files
            raise error
        return self._answer

    def close(self) -> None:
        """End all its processes. Any thread may call it, even while another waits."""
        loader = self.loader.connection
        if isinstance(self._answer, Loaded):
            with contextlib.suppress(OSError):
                loader.shutdown(socket.SHUT_WR)
                loader.settimeout(_EXIT_SECONDS)
                while loader.recv(4096):
                    pass
        with contextlib.suppress(OSError):
            loader.shutdown(socket.SHUT_RDWR)
        with self._closing:
            self._process.end(_SWEEP_SECONDS)
        with self._lock:
            self.keeper.connection.close()
            loader.close()

    def _receive(self) -> Loaded | Refused:
        """An import may take any time, so long as its process and the keeper are alive."""
        answer: Loaded | Refused | None = None
        reader, poll = Reader(_ANSWER), select.poll()
        keeper, loader = self.keeper.connection.fileno(), self.loader.connection.fileno()
        if min(keeper, loader) < 0:
            return self._lost(describe_exit(None))
        poll.register(keeper, select.POLLIN)
        poll.register(loader, select.POLLIN)
        while True:
            ready = dict(poll.poll(max(self.beat_due - time.monotonic(), 0) * 1000))
            if loader in ready:
                messages = reader.receive(self.loader.connection)
                if messages != []:
                    poll.unregister(loader)
                if messages:
                    answer = messages[0]
                    if isinstance(answer, Refused):
                        return answer
                    intern_texts(answer.graph)
                    if answer.forks:
                        self._pulses[self.loader] = Pulse(None, _SILENCE_SECONDS)
                        return answer
                    # Await its exit: it may hold a lock that the workers will need.
                    self.keeper.kill(LOADER, time.monotonic() + _EXIT_SECONDS)
            elif keeper in ready:
                if (news := self.keeper.receive()) is None:
                    return answer or self._lost(describe_exit(None))
                self.heard(self.keeper)
                for each in news:
                    if isinstance(each, Exited):
                        how = FROZEN if each.frozen else describe_exit(each.status)
                        return answer or self._lost(how)
            elif not self.beat():
                return self._lost(FROZEN)

    def _lost(self, how: str) -> Refused:
        advice = "" if how == FROZEN else " Look for what it does at import, outside any function."
        return Refused(f"The process that imports {self.origin.target} {how}.{advice}")
