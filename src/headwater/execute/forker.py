"""A process that forks children on request, and sees to it that none of them leaves anything.

It reports a child's exit only when all that the child started is dead too. When its socket
closes, which `kill -9` of the scheduler also does, or when its lease runs out, it kills everything
below it. On Linux that includes daemons, since orphans are handed to it; elsewhere it reaches
each child's process group.
"""

import contextlib
import ctypes
import os
import select
import signal
import socket
import struct
import sys
import time
import traceback
from collections.abc import Callable, Collection
from typing import NoReturn

_FORK, _KILL, _LEASE = range(3)
_REQUEST = struct.Struct("=Bqd")  # verb, child, time
_EXIT = struct.Struct("=qi")  # child, status
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_OWNER = "HEADWATER_WORKER_PID"
_HANDLED = (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM)
_SIGNAL_HINTS = {
    signal.SIGKILL: ", which is how the system ends a process when memory runs out",
    signal.SIGSEGV: " (a segmentation fault)",
}
LINUX = sys.platform == "linux"
libc = ctypes.CDLL(None)


class Forker:
    """The end from which requests are made. Children are known by numbers that the caller picks."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection

    def fork(self, child: int, descriptors: list[int]) -> None:
        self._send(_FORK, child, descriptors=descriptors)

    def kill(self, child: int) -> None:
        self._send(_KILL, child)

    def lease(self, until: float) -> None:
        """Have everything killed at this `time.monotonic()`, unless a later lease comes first."""
        self._send(_LEASE, until=until)

    def next_exit(self) -> tuple[int, int] | None:
        """Wait for a child to end and return it with its status, or None if the forker has."""
        try:
            data = self.connection.recv(_EXIT.size, socket.MSG_WAITALL)
        except OSError:
            return None
        return _EXIT.unpack(data) if len(data) == _EXIT.size else None

    def _send(
        self, verb: int, child: int = 0, until: float = 0.0, descriptors: Collection[int] = ()
    ) -> None:
        request = _REQUEST.pack(verb, child, until)
        with contextlib.suppress(OSError):  # `next_exit` tells of a forker that is gone
            if descriptors:
                socket.send_fds(self.connection, [request], descriptors)
            else:
                self.connection.sendall(request)


def serve_forks(connection: socket.socket, main: Callable[[list[int]], None]) -> None:
    """Answer a `Forker` until it is gone. Each child runs `main` with its descriptors."""
    if LINUX:
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    handlers = {number: signal.signal(number, lambda *_: None) for number in _HANDLED}
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    poll.register(woken, select.POLLIN)
    children: dict[int, int] = {}  # by process id
    lease: float | None = None

    def start(descriptors: list[int]) -> None:
        signal.set_wakeup_fd(-1)
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        for own in (connection, woken, wake):
            own.close()
        main(descriptors)

    try:
        while lease is None or time.monotonic() < lease:
            wait_ms = None if lease is None else max(lease - time.monotonic(), 0) * 1000
            ready = dict(poll.poll(wait_ms))
            if woken.fileno() in ready:
                woken.recv(4096)
                for child, status in _reap(children):
                    connection.sendall(_EXIT.pack(child, status))
            if connection.fileno() not in ready:
                continue
            request, descriptors, _, _ = socket.recv_fds(connection, _REQUEST.size, 2)
            if not request:
                break
            verb, child, until = _REQUEST.unpack(request)
            if verb == _FORK:
                try:
                    children[_fork(start, descriptors)] = child
                except OSError as error:  # out of memory or processes, which spares the others
                    os.write(descriptors[-1], f"Cannot fork: {error}".encode())
                    connection.sendall(_EXIT.pack(child, 1))
                for descriptor in descriptors:
                    os.close(descriptor)
            elif verb == _KILL:
                _kill(*(pid for pid in children if children[pid] == child))
            else:
                lease = until
    except ConnectionError:
        pass
    finally:
        _kill(*children)
        for pid in children:
            os.waitpid(pid, 0)
        _sweep(())


def describe_exit(status: int | None) -> str:
    """Complete "The worker ...", given an exit code or the negative of a signal."""
    if status is None:
        return "was lost with the process that started it"
    if status >= 0:
        return f"exited with code {status}"
    try:
        number = signal.Signals(-status)
    except ValueError:
        return f"was killed by signal {-status}"
    return f"was killed by {number.name}{_SIGNAL_HINTS.get(number, '')}"


def leave(status: int) -> NoReturn:
    """End a forked process without returning into the code of its parent."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(status)


def has_children() -> bool:
    return bool(_children())


def _fork(start: Callable[[list[int]], None], descriptors: list[int]) -> int:
    parent = os.getpid()
    if pid := os.fork():
        return pid
    status = 1
    try:
        os.setsid()
        if LINUX:
            libc.prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
        os.environ[_OWNER] = str(os.getpid())
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        if os.getppid() == parent:
            start(descriptors)
            status = 0
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        leave(status)


def _kill(*pids: int) -> None:
    for pid in pids:
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(pid, signal.SIGKILL)


def _reap(children: dict[int, int]) -> list[tuple[int, int]]:
    ended = []
    with contextlib.suppress(ChildProcessError):
        while (waited := os.waitpid(-1, os.WNOHANG))[0]:
            pid, status = waited
            if pid in children:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(pid, signal.SIGKILL)
                ended.append((children.pop(pid), os.waitstatus_to_exitcode(status)))
    if ended:
        _sweep(children)
    return ended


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
    me = os.getpid()
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == me:
                found.append(int(name))
    return found
