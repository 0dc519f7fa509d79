"""Start a process, fresh or forked, and end it.

Each has a session of its own. That keeps the terminal's Ctrl-C from it, and lets one signal end
it with whatever it started.
"""

import contextlib
import ctypes
import gc
import importlib
import io
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

LINUX = sys.platform == "linux"
libc = ctypes.CDLL(None)

_PR_SET_PDEATHSIG = 1
_SIGNAL_HINTS = {
    signal.SIGKILL: ", which is how the system ends a process when memory runs out",
    signal.SIGSEGV: " (a segmentation fault)",
}


class Child:
    """A process of ours, and our end of its socket."""

    def __init__(self, pid: int, connection: socket.socket, poll: Callable[[], int | None]) -> None:
        self.pid = pid
        self.connection = connection
        self._poll = poll
        self._status: int | None = None

    def hang_up(self) -> None:
        """Tell it to leave. Any thread may call this."""
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def end(self, grace_seconds: float = 0.0) -> int:
        """Hang up, kill it and its group once it has left or had its time, and give its status."""
        self.hang_up()
        if self._status is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGCONT)  # or one that is stopped could not clean up
            deadline, pause_seconds = time.monotonic() + grace_seconds, 0.0005
            while (status := self._poll()) is None:
                if time.monotonic() >= deadline:
                    kill(self.pid)
                time.sleep(pause_seconds)
                pause_seconds = min(2 * pause_seconds, 0.01)
            kill_group(self.pid)
            self._status = status
        return self._status


def spawn(
    module: str,
    *arguments: str,
    descriptors: Sequence[int] = (),
    python: str | None = None,
    environment: Mapping[str, str] | None = None,
) -> Child:
    """Run `main(connection, *arguments)` of a module in a new interpreter.

    Anyone on the machine can read the arguments, so secrets go by the socket.
    """
    import subprocess  # the processes that it starts import this module, and need none of that

    ours, theirs = socket.socketpair()
    with theirs, contextlib.ExitStack() as unless_started:
        unless_started.enter_context(ours)
        process = subprocess.Popen(
            [
                *(python or sys.executable, "-P"),  # which keeps the user's folder off the path
                *("-c", f"from {__name__} import enter; enter()"),
                *(module, str(theirs.fileno()), *arguments),
            ],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=2,  # what user code prints must not mix with a command's JSON
            pass_fds=[theirs.fileno(), *descriptors],
            start_new_session=True,
        )
        unless_started.pop_all()
    return Child(process.pid, ours, process.poll)


def enter() -> NoReturn:
    """The first call in a process that `spawn` starts."""
    module, descriptor, *arguments = sys.argv[1:]
    del sys.argv[1:]  # definitions may parse arguments
    connection = socket.socket(fileno=int(descriptor))
    connection.set_inheritable(False)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    gc.disable()  # imports make many objects that stay, and no garbage
    main = importlib.import_module(module).main
    gc.freeze()
    gc.enable()
    _run(lambda: main(connection, *arguments))


def fork(work: Callable[[], None]) -> int:
    """Run `work` in a copy of this process, which must have one thread, and return its id."""
    _flush()
    parent = os.getpid()
    # Blocked across the fork, so that an early Ctrl-C cannot unwind the child.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})

    def begin() -> None:
        os.setsid()
        signal_when_orphaned(signal.SIGKILL)
        signal.set_wakeup_fd(-1)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if os.getppid() == parent:
            work()

    try:
        return os.fork() or _run(begin)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def fork_child(main: Callable[[socket.socket], None]) -> Child:
    """Like `spawn`, but the process shares the memory and the imports of this one."""
    ours, theirs = socket.socketpair()

    def work() -> None:
        ours.close()
        main(theirs)

    def poll() -> int | None:
        ended, status = os.waitpid(pid, os.WNOHANG)
        return os.waitstatus_to_exitcode(status) if ended else None

    with theirs:
        pid = fork(work)
    return Child(pid, ours, poll)


def signal_when_orphaned(number: signal.Signals) -> None:
    """The end of the socket says the same, but only while Python code gets to run."""
    if LINUX:
        libc.prctl(_PR_SET_PDEATHSIG, int(number), 0, 0, 0)


def give_back_memory() -> None:
    """Return to the system what a large load has freed. The GNU allocator would keep it."""
    if trim := getattr(libc, "malloc_trim", None):
        trim(0)


def kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)  # it may not have made its group yet
    kill_group(pid)


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def leave(status: int) -> NoReturn:
    """End this process without waiting for its threads or returning into its parent's code."""
    _flush()
    os._exit(status)


def leave_with_group() -> NoReturn:
    """End this process and whatever user code has started in it."""
    _flush()
    kill_group(os.getpid())
    os._exit(0)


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


def _run(work: Callable[[], object]) -> NoReturn:
    status = 1
    try:
        work()
        status = 0
    except (ConnectionError, KeyboardInterrupt):
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        leave(status)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
