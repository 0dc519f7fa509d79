"""The inside of the web process: uvicorn, asleep while idle, for as long as its parent lives."""

import asyncio
import contextlib
import gc
import ipaddress
import os
import resource
import socket
import threading
import time
from collections.abc import Callable, Iterator

import uvicorn

from headwater.scheduler.settings import Settings
from headwater.web.app import create_app
from headwater.web.backend import Backend
from headwater.web.guard import Policy

GRACE_SECONDS = 1
_OPEN_FILES = 10_000
_ALLOCATIONS_PER_COLLECTION = 50_000
KEEP_ALIVE_SECONDS = 75  # longer than the idle time of the usual load balancers


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, lifeline: int, on_end: Callable[[], None]) -> None:
        super().__init__(config)
        self._lifeline = lifeline
        self._on_end = on_end

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        """Sleep until the parent has gone. uvicorn's own loop wakes ten times a second."""
        loop = asyncio.get_running_loop()
        orphaned = asyncio.Event()

        def watch() -> None:
            os.read(self._lifeline, 1)
            loop.call_soon_threadsafe(orphaned.set)
            time.sleep(2 * GRACE_SECONDS)
            os._exit(0)  # a query that hangs must not keep the process alive

        threading.Thread(target=watch, name="lifeline", daemon=True).start()
        await orphaned.wait()
        self._on_end()


def serve(settings: Settings, host: str, listener: socket.socket, lifeline: int) -> None:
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
    _Server(config, lifeline, backend.changes.close).run([listener])
