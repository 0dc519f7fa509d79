"""The web server's process, as the command that starts it sees it.

It is apart from the scheduler so that no client and no page can delay a decision. This module
imports nothing heavy: the child does that while its parent loads the definitions.
"""

import errno
import gc
import ipaddress
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Any

from headwater.model.errors import UsageError
from headwater.processes.helper import Helper
from headwater.processes.launch import Child, fork_child, spawn
from headwater.processes.pulse import FROZEN, Backoff
from headwater.scheduler.settings import Settings
from headwater.web.policy import Policy

BACKLOG = 2048
CLOSE_WAIT_SECONDS = 3.0
SILENCE_SECONDS = 60.0
_NAME = "The web server"


class WebProcess:
    """Binds at once, so that a bad address is reported before anything else starts."""

    def __init__(self, settings: Settings, host: str, port: int) -> None:
        self._settings = settings
        self._host = host.strip().strip("[]")
        policy = Policy.from_environment(settings.token, self._host, loopback=True)
        self._socket = _bind(self._host, port, lambda: policy.is_locked or _had_token(settings))
        address, port = self._socket.getsockname()[:2]
        shown = "localhost" if ipaddress.ip_address(address).is_unspecified else self._host
        self.url = f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"
        self.public_url = policy.public_url
        self._closed: Future[None] = Future()
        self._thread: threading.Thread | None = None

    def start(self, on_trouble: Callable[[str | None], None] = lambda _: None) -> None:
        """Fork the server. Call this before any thread starts or a ledger is opened.

        `on_trouble` is told why the server is down, and None whenever one has come up.
        """
        gc.freeze()  # a collection writes to every object, which would unshare their memory
        first = fork_child(partial(_serve, self._socket))
        self._thread = threading.Thread(
            target=self._keep, args=[first, on_trouble], name="web", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Let the answers under way finish, then end the server."""
        if not self._closed.done():
            self._closed.set_result(None)
        if self._thread is not None:
            self._thread.join()
        self._socket.close()

    def _keep(self, first: Child, on_trouble: Callable[[str | None], None]) -> None:
        """Replace a server that dies or freezes. This process has threads, so not by a fork."""
        listener, backoff = self._socket.fileno(), Backoff(0.1, 30.0)
        start: Callable[[], Child] = lambda: first  # noqa: E731
        while True:
            began = time.monotonic()
            how = self._attend(start, partial(on_trouble, None))
            if self._closed.done():
                return
            trouble = f"{_NAME} {how}, and is being started again."
            print(trouble, file=sys.stderr)
            on_trouble(trouble)
            if wait([self._closed], backoff.next(time.monotonic() - began)).done:
                return
            start = partial(spawn, __name__, str(listener), descriptors=[listener])

    def _attend(self, start: Callable[[], Child], on_up: Callable[[], object]) -> str:
        settings = self._settings
        setup = self._host, str(settings.home), settings.db_url, settings.store_url, settings.token
        try:
            helper = Helper(
                _NAME, start, patience_seconds=SILENCE_SECONDS, grace_seconds=CLOSE_WAIT_SECONDS
            )
        except OSError as error:
            return f"could not be started ({error})"
        helper.call("begin", setup).add_done_callback(lambda begun: begun.exception() or on_up())
        either: list[Future[Any]] = [helper.ended, self._closed]
        wait(either, return_when=FIRST_COMPLETED)
        helper.close()
        status, frozen = helper.ended.result()
        if frozen:
            return FROZEN
        return f"ended by signal {-status}" if status < 0 else f"ended with status {status}"


def main(connection: socket.socket, descriptor: str) -> None:
    listener = socket.socket(fileno=int(descriptor))
    listener.set_inheritable(False)
    _serve(listener, connection)


def _serve(listener: socket.socket, connection: socket.socket) -> None:
    # Signals to all of the service are the scheduler's: pages stay up while it drains.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    from headwater.web.server import serve

    serve(listener, connection)


def _had_token(settings: Settings) -> bool:
    from headwater.ledger import Ledger

    if not Ledger.exists(settings.db_url):
        return False
    with Ledger.open(settings.db_url) as ledger:
        return ledger.access.keys().had_token


def _bind(host: str, port: int, is_locked: Callable[[], bool]) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UsageError(f"{port} is not a port. Use 1 to 65535, or 0 for any free one.", "port")
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        raise UsageError(
            f"{host!r} is not an address of this machine. Use one such as 127.0.0.1.", "host"
        ) from None
    family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not (ipaddress.ip_address(address[0]).is_loopback or is_locked()):
        raise UsageError(
            f"Other machines could reach {host} and start or cancel work. Make a token with "
            "`headwater tokens create`, set HEADWATER_TOKEN to a long random secret, or leave out "
            "--host to listen on loopback only.",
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
