"""What the scheduler keeps of one Dask worker, and of the attempts that it has given to it."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from typing import Any

from headwater.execute.dask.shortcut import LINGER_SECONDS, OPERATION, Shortcut
from headwater.execute.dask.station import Answer, Reply, Task
from headwater.model import questions

_RECONNECT_SECONDS = 60.0


class Ticket:
    def __init__(self, task: Task, link: "Link") -> None:
        self.number = task.ticket
        self.assignment = task.assignment
        self.task = task
        self.link = link
        self.stopped = False
        #: From this `time.monotonic()`, beats tell the station not to begin it any more.
        self.revoke_at = math.inf
        self.taken = 0  # results of a batch's members


class Link:
    """One Dask worker, and the station on it."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.answer: Answer | None = None  # the latest
        self.expires = 0.0  # nothing runs there after this `time.monotonic()`
        self.heard = False  # it answered the latest beat in time
        self.error: str | None = None
        self.issued = 0
        self.tickets: dict[int, Ticket] = {}  # by attempt
        self.futures: set[Any] = set()  # of tasks that Dask has not finished
        self.answers: dict[int, questions.Answer | None] = {}  # None until the scheduler gives it
        self.tried = asyncio.Event()
        self.urgent = asyncio.Event()
        self.connecting: asyncio.Task[None] | None = None  # which keeps the shortcut open
        self._shortcut: Shortcut[Task, Reply] | None = None
        self._berth_until = 0.0

    def offer(self, task: Task) -> bool:
        """Send a task by the shortcut if a berth may be waiting, and return whether it went."""
        if self._shortcut is None or time.monotonic() > self._berth_until:
            return False
        self._shortcut.send(task)
        return True

    async def keep_shortcut(self, client: Any, station: str, take: Callable[[Reply], None]) -> None:
        from distributed.comm import connect

        def note(reply: Reply) -> None:
            if not isinstance(reply, int):
                self._berth_until = time.monotonic() + LINGER_SECONDS
            take(reply)

        while True:
            with contextlib.suppress(Exception):  # many networks lead only to Dask's scheduler
                comm = await connect(self.address, **client.connection_args)
                await comm.write({"op": OPERATION, "station": station, "reply": False})
                self._shortcut = Shortcut(comm, Reply)
                await self._shortcut.serve(note)
            self._shortcut = None
            await asyncio.sleep(_RECONNECT_SECONDS)
