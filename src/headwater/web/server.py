"""The inside of the web process: uvicorn, asleep while idle, for as long as its parent lives."""

import asyncio
import contextlib
import gc
import ipaddress
import resource
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path

import uvicorn

from headwater.processes.channel import PING, attend, to_parent
from headwater.scheduler.settings import Settings
from headwater.web.app import create_app
from headwater.web.backend import Backend
from headwater.web.policy import Policy

GRACE_SECONDS = 1
_OPEN_FILES = 10_000
_ALLOCATIONS_PER_COLLECTION = 50_000
KEEP_ALIVE_SECONDS = 75  # longer than the idle time of the usual load balancers


class _Parent:
    """The link to the process that started this one. The event loop answers its pings."""

    def __init__(self, connection: socket.socket) -> None:
        self.setup: Future[tuple[str, str, str, str, str | None]] = Future()
        self.gone: Future[None] = Future()
        self.loop: asyncio.AbstractEventLoop | None = None
        begin = tuple[str, str, str, str, str | None], self.setup.set_result
        channel = to_parent(connection, {"begin": begin, PING: (None, self._ping)})
        threading.Thread(target=attend, args=(channel, self._on_gone), daemon=True).start()

    def _ping(self, _: None) -> Future[None] | None:
        if self.loop is None:
            return None
        return asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self.loop)

    def _on_gone(self) -> None:
        self.gone.set_result(None)
        time.sleep(2 * GRACE_SECONDS)  # a query that hangs must not keep the process alive


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, parent: _Parent, on_end: Callable[[], None]) -> None:
        super().__init__(config)
        self._parent = parent
        self._on_end = on_end

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        """Sleep until the parent has gone. uvicorn's own loop wakes ten times a second."""
        self._parent.loop = asyncio.get_running_loop()
        await asyncio.wrap_future(self._parent.gone)
        self._on_end()


def serve(listener: socket.socket, connection: socket.socket) -> None:
    parent = _Parent(connection)
    host, home, db_url, store_url, token = parent.setup.result()
    settings = Settings(Path(home), db_url, store_url, token)
    loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    # Each connection is an open file, and the usual allowance is less than our own limits.
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else min(_OPEN_FILES, most)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), most))
    backend = Backend(settings)
    config = uvicorn.Config(
        create_app(backend, Policy.from_environment(settings.token, host, loopback=loopback)),
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    # Reading a large ledger makes many objects and no cycles. Looking for cycles at the default
    # pace doubles its time.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    backend.start()
    _Server(config, parent, backend.close).run([listener])
