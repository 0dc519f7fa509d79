"""Server-sent events that say when the ledger changed. With no listener, nothing is polled."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from starlette.responses import Response, StreamingResponse

from headwater.model.errors import HeadwaterError
from headwater.web.wire import Refusal

MAX_STREAMS = 500
POLL_SECONDS = 0.2
RECHECK_SECONDS = 1
HEARTBEAT_SECONDS = 20  # so that a proxy does not take a quiet stream for a dead one


class Changes:
    """One poll serves every stream. A slow one skips to the newest revision, so none queue."""

    def __init__(self, revision: Callable[[], Awaitable[int]]) -> None:
        self._read_revision = revision
        self._revision: int | None = None
        self._streams: set[asyncio.Event] = set()
        self._poller: asyncio.Task[None] | None = None
        self._closed = False

    def response(self, allowed: Callable[[], Awaitable[bool]]) -> Response:
        """The stream ends once its reader is no longer `allowed`."""
        if len(self._streams) >= MAX_STREAMS:
            raise Refusal(429, f"{MAX_STREAMS} event streams are open. Close some pages.")
        return StreamingResponse(
            self._stream(allowed),
            media_type="text/event-stream",
            headers={"x-accel-buffering": "no"},
        )

    def close(self) -> None:
        self._closed = True
        self._wake()

    async def _stream(self, allowed: Callable[[], Awaitable[bool]]) -> AsyncIterator[str]:
        woken = asyncio.Event()
        self._streams.add(woken)
        if self._poller is None or self._poller.done():
            self._revision = None
            self._poller = asyncio.create_task(self._poll())
        try:
            yield "retry: 2000\n\n"
            sent, quiet_seconds = None, 0
            while not self._closed:
                woken.clear()
                with contextlib.suppress(HeadwaterError):  # with no ledger there is no news either
                    if not await allowed():
                        return
                if sent != self._revision:
                    sent = self._revision
                    yield f'event: change\ndata: {{"revision": {sent}}}\n\n'
                try:
                    await asyncio.wait_for(woken.wait(), RECHECK_SECONDS)
                except TimeoutError:
                    quiet_seconds += RECHECK_SECONDS
                    if quiet_seconds % HEARTBEAT_SECONDS == 0:
                        yield ":\n\n"
        finally:
            self._streams.discard(woken)

    async def _poll(self) -> None:
        while self._streams:
            # Pages report a ledger that is away. The stream just waits for its return.
            with contextlib.suppress(HeadwaterError):
                if (revision := await self._read_revision()) != self._revision:
                    self._revision = revision
                    self._wake()
            await asyncio.sleep(POLL_SECONDS)

    def _wake(self) -> None:
        for woken in self._streams:
            woken.set()
