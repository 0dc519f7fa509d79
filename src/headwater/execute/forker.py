"""A process that forks children on request, and sees to it that none of them leaves anything.

It reports a child's exit only when all that the child started is dead too. When its socket
closes, which `kill -9` of the scheduler also does, or when its lease runs out, it kills everything
below it. On Linux that includes daemons, since orphans are handed to it; elsewhere it reaches
each child's process group.
"""

import contextlib
import math
import os
import select
import signal
import socket
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial

from msgspec import Struct

from headwater.model.encoding import Decoder
from headwater.processes.launch import LINUX, fork, kill, kill_group, libc
from headwater.processes.pulse import BEAT_SECONDS, process_fields
from headwater.processes.wire import CHUNK_BYTES, Reader, line

_PR_SET_CHILD_SUBREAPER = 36
_OWNER = "HEADWATER_WORKER_PID"
_HANDLED = (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM)
_SEND_SECONDS = 10.0
_MAX_SLEEP_SECONDS = 86_400.0  # the system refuses a wait of weeks


class _Fork(Struct, tag=True):
    child: int
    descriptors: int  # how many came with this message
    vital: bool


class _Kill(Struct, tag=True):
    child: int
    at: float | None  # by `time.monotonic()`; None takes back an earlier order


class _Lease(Struct, tag=True):
    until: float


class Ping(Struct, tag=True):
    """It is sent straight back."""


class Exited(Struct, tag=True):
    child: int
    status: int
    frozen: bool = False  # it was killed for staying stopped


class Stopped(Struct, tag=True):
    """A signal has stopped a child."""

    child: int


_Order = _Fork | _Kill | _Lease | Ping
News = Exited | Stopped | Ping
_ORDER = Decoder[_Order](_Order)
_NEWS = Decoder[News](News)


class Forker:
    """The end from which requests are made. Children are known by numbers that the caller picks."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._reader = Reader(_NEWS)
        connection.settimeout(_SEND_SECONDS)

    def fork(self, child: int, descriptors: list[int], *, vital: bool = False) -> None:
        """Others depend on a `vital` child, so it is killed if a signal stops it for a beat."""
        self._send(_Fork(child, len(descriptors), vital), descriptors)

    def kill(self, child: int, at: float | None = 0.0) -> None:
        """Have a child killed: now, at a `time.monotonic()`, or with None not after all."""
        self._send(_Kill(child, at))

    def lease(self, until: float) -> None:
        """Have everything killed at this `time.monotonic()`, unless a later lease comes first."""
        self._send(_Lease(until))

    def ping(self) -> None:
        self._send(Ping())

    def receive(self) -> list[News] | None:
        """Return what it has reported, or None if it is gone."""
        return self._reader.receive(self.connection)

    def _send(self, order: _Order, descriptors: Sequence[int] = ()) -> None:
        try:
            if descriptors:
                socket.send_fds(self.connection, [line(order)], descriptors)
            else:
                self.connection.sendall(line(order))
        except OSError:  # it is gone or takes no orders, and `receive` is to say so
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)


def serve_forks(connection: socket.socket, main: Callable[[list[int]], None]) -> None:
    """Answer a `Forker` until it is gone. Each child runs `main` with its descriptors."""
    if LINUX:
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _Parent(connection, main).serve()


class _Offspring:
    def __init__(self, order: _Fork) -> None:
        self.number = order.child
        self.vital = order.vital
        self.frozen = False
        self.kill_at = math.inf


class _Parent:
    def __init__(self, connection: socket.socket, main: Callable[[list[int]], None]) -> None:
        self._connection = connection
        self._main = main
        self._children: dict[int, _Offspring] = {}  # by process id
        self._descriptors: list[int] = []  # received, for orders that are not yet carried out
        self._lease = math.inf
        self._woken, self._wake = socket.socketpair()
        self._wake.setblocking(False)
        signal.set_wakeup_fd(self._wake.fileno(), warn_on_full_buffer=False)
        self._handlers = {number: signal.signal(number, lambda *_: None) for number in _HANDLED}

    def serve(self) -> None:
        reader, poll = Reader(_ORDER), select.poll()
        poll.register(self._connection, select.POLLIN)
        poll.register(self._woken, select.POLLIN)
        try:
            while (now := time.monotonic()) < self._lease:
                due = min([self._lease, *(child.kill_at for child in self._children.values())])
                ready = dict(poll.poll(min(max(due - now, 0), _MAX_SLEEP_SECONDS) * 1000))
                if self._woken.fileno() in ready:
                    self._woken.recv(4096)
                    self._reap()
                if self._connection.fileno() in ready:
                    data, descriptors, _, _ = socket.recv_fds(self._connection, CHUNK_BYTES, 2)
                    if not data:
                        break
                    self._descriptors += descriptors
                    for order in reader.feed(data):
                        self._obey(order)
                self._kill_due()
        except ConnectionError:
            pass
        finally:
            for pid in self._children:
                kill(pid)
            for pid in self._children:
                os.waitpid(pid, 0)
            _sweep(())

    def _obey(self, order: _Order) -> None:
        match order:
            case _Fork():
                self._fork(order)
            case _Kill():
                for child in self._children.values():
                    if child.number == order.child:
                        child.kill_at = math.inf if order.at is None else order.at
            case _Lease():
                self._lease = order.until
            case Ping():
                self._connection.sendall(line(order))

    def _kill_due(self) -> None:
        now = time.monotonic()
        for pid, child in self._children.items():
            if child.kill_at <= now:
                child.kill_at = math.inf
                kill(pid)

    def _fork(self, order: _Fork) -> None:
        descriptors = self._descriptors[: order.descriptors]
        del self._descriptors[: order.descriptors]
        try:
            self._children[fork(partial(self._become_child, descriptors))] = _Offspring(order)
        except OSError as error:  # out of memory or processes, which spares the others
            os.write(descriptors[-1], f"Cannot fork: {error}".encode())
            self._connection.sendall(line(Exited(order.child, 1)))
        for descriptor in descriptors:
            os.close(descriptor)

    def _become_child(self, descriptors: list[int]) -> None:
        os.environ[_OWNER] = str(os.getpid())
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        for own in (self._connection, self._woken, self._wake):
            own.close()
        self._main(descriptors)

    def _reap(self) -> None:
        news: list[News] = []
        with contextlib.suppress(ChildProcessError):
            while (waited := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))[0]:
                pid, status = waited
                if (child := self._children.get(pid)) is None:
                    continue
                if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                    kill_group(pid)
                    del self._children[pid]
                    code = os.waitstatus_to_exitcode(status)
                    news.append(Exited(child.number, code, child.frozen))
                elif child.vital:
                    child.frozen = os.WIFSTOPPED(status)
                    child.kill_at = time.monotonic() + BEAT_SECONDS if child.frozen else math.inf
                elif os.WIFSTOPPED(status):
                    news.append(Stopped(child.number))
        if any(isinstance(each, Exited) for each in news):
            _sweep(self._children)
        self._connection.sendall(b"".join(map(line, news)))


def has_children() -> bool:
    return bool(_children())


def _sweep(living: Collection[int]) -> None:
    """Kill the orphans that were handed to this process, but for those of living children."""
    spared = set(living)
    while strays := [pid for pid in _children() if pid not in spared]:
        for pid in strays:
            if _belongs(pid, living):
                spared.add(pid)
                continue
            try:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            except OSError:  # it runs as another user
                spared.add(pid)


def _belongs(pid: int, owners: Collection[int]) -> bool:
    try:
        if os.getsid(pid) in owners:
            return True
        with open(f"/proc/{pid}/environ", "rb") as file:
            variables = file.read().split(b"\0")
    except OSError:
        return False
    return any(f"{_OWNER}={owner}".encode() in variables for owner in owners)


def _children() -> list[int]:
    if not LINUX:
        return []
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    me = [b"%d" % os.getpid()]
    pids = map(int, filter(str.isdecimal, os.listdir("/proc")))
    return [pid for pid in pids if process_fields(pid)[1:2] == me]
