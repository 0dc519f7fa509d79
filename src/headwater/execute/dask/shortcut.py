"""A connection straight to a Dask worker, by which short attempts follow one another.

A Dask task costs several milliseconds of three processes, which is more than many steps do. So a
task whose attempt is over stays for a moment, as a *berth*, and takes the next one that is offered
here. Dask still counts its thread and its resources. Nothing depends on the shortcut: what it
loses, the beats settle, and without it each attempt has a task of its own.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from msgspec import json

OPERATION = "headwater_shortcut"  # under which a Dask worker's server takes the connection
LINGER_SECONDS = 0.05  # for which a berth waits for the next attempt
BERTH_SECONDS = 2.0  # after which it takes no more, so that other users of the cluster get turns

Sent = TypeVar("Sent")
Received = TypeVar("Received")


class Shortcut(Generic[Sent, Received]):
    """Either end, on one of Dask's own `Comm`s, and so under the cluster's TLS."""

    def __init__(self, comm: Any, received: Any) -> None:
        self._comm = comm
        self._decode = json.Decoder(list[received]).decode
        self._loop = asyncio.get_running_loop()
        self._unsent: list[Sent] = []
        self._due = asyncio.Event()

    def send(self, message: Sent) -> None:
        """Any thread may call it. Messages that come close together go as one."""
        with contextlib.suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(self._queue, message)

    async def serve(self, take: Callable[[Received], None]) -> None:
        """Pass on all that arrives, and return once the connection is lost."""
        writing = asyncio.create_task(self._write())
        try:
            with contextlib.suppress(OSError):
                while True:
                    for message in self._decode(await self._comm.read()):
                        take(message)
        finally:
            writing.cancel()
            self._comm.abort()

    def _queue(self, message: Sent) -> None:
        self._unsent.append(message)
        self._due.set()

    async def _write(self) -> None:
        with contextlib.suppress(OSError):  # reading meets it too
            while await self._due.wait():
                self._due.clear()
                messages, self._unsent = self._unsent, []
                await self._comm.write(json.encode(messages))
