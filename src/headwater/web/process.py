"""The web server's process, as the command that starts it sees it.

It is apart from the scheduler so that no client and no page can delay a decision. This module
imports nothing heavy: the child does that while its parent loads the definitions.
"""

import contextlib
import errno
import gc
import ipaddress
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable

from headwater.model.errors import UsageError
from headwater.scheduler.settings import Settings

BACKLOG = 2048
CLOSE_WAIT_SECONDS = 3.0
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 30.0


class WebProcess:
    """Binds at once, so that a bad address is reported before anything else starts."""

    def __init__(self, settings: Settings, host: str, port: int) -> None:
        self._settings = settings
        self._host = host.strip().strip("[]")
        self._socket = _bind(self._host, port, has_token=bool(settings.token))
        address, port = self._socket.getsockname()[:2]
        shown = "localhost" if ipaddress.ip_address(address).is_unspecified else self._host
        self.url = f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"
        self._pid: int | None = None
        self._lifeline: int | None = None

    def start(self) -> None:
        """Fork the server. Call this before any thread starts or a ledger is opened."""
        watched, self._lifeline = os.pipe()
        # The server ends when the pipe closes, so no child of ours may hold it open.
        os.register_at_fork(after_in_child=self._cut_lifeline)
        gc.freeze()  # a collection writes to every object, which would unshare their memory
        self._pid = _fork(self._keep_serving, watched)
        os.close(watched)
        self._socket.close()

    def close(self) -> None:
        """Let the answers under way finish, then end the server."""
        self._socket.close()
        self._cut_lifeline()
        pid, self._pid = self._pid, None
        if pid is None:
            return
        deadline = time.monotonic() + CLOSE_WAIT_SECONDS
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(pid, os.WNOHANG)[0] == 0:
                if time.monotonic() > deadline:
                    os.kill(pid, signal.SIGKILL)
                time.sleep(0.005)

    def _cut_lifeline(self) -> None:
        if self._lifeline is not None:
            os.close(self._lifeline)
            self._lifeline = None

    def _keep_serving(self, lifeline: int) -> None:
        """Replace a server that dies. Our caller cannot: by then it has threads and a ledger."""
        # Signals to the whole group are the caller's: pages stay up while it drains.
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        pause_seconds = _FIRST_PAUSE_SECONDS
        while True:
            began = time.monotonic()
            code = os.waitstatus_to_exitcode(os.waitpid(_fork(self._serve, lifeline), 0)[1])
            if time.monotonic() - began > _LONGEST_PAUSE_SECONDS:
                pause_seconds = _FIRST_PAUSE_SECONDS
            if select.select([lifeline], [], [], pause_seconds)[0]:
                return
            how = f"by signal {-code}" if code < 0 else f"with status {code}"
            print(f"The web server ended {how}, and is being started again.", file=sys.stderr)
            pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)

    def _serve(self, lifeline: int) -> None:
        from headwater.web.server import serve

        serve(self._settings, self._host, self._socket, lifeline)


def _fork(work: Callable[[int], None], lifeline: int) -> int:
    """Run `work` in a child that never returns to our callers, and return its process id."""
    sys.stdout.flush()
    sys.stderr.flush()
    # Blocked across the fork, so that an early Ctrl-C cannot unwind the child.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    if pid := os.fork():
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return pid
    code = 1
    try:
        work(lifeline)
        code = 0
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(code)


def _bind(host: str, port: int, *, has_token: bool) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UsageError(f"{port} is not a port. Use 1 to 65535, or 0 for any free one.", "port")
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        raise UsageError(
            f"{host!r} is not an address of this machine. Use one such as 127.0.0.1.", "host"
        ) from None
    family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not has_token and not ipaddress.ip_address(address[0]).is_loopback:
        raise UsageError(
            f"Other machines could reach {host} and start or cancel work. Set HEADWATER_TOKEN to "
            "a long random secret, or leave out --host to listen on loopback only.",
            "host",
        )
    listener = socket.socket(family, kind, protocol)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(BACKLOG)
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise UsageError(
                f"Port {port} on {host} is already in use. Stop what uses it, or choose another "
                "with --port (0 picks a free one).",
                "port",
            ) from None
        raise UsageError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another --host or --port.",
            "host",
        ) from None
    return listener
