"""The service as the event loop reaches it: opened on first need, and called on other threads."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from headwater.ledger import Ledger
from headwater.scheduler.settings import Settings
from headwater.service import Service
from headwater.web.events import Changes
from headwater.web.forecaster import Forecaster
from headwater.web.intake import Intake
from headwater.web.keeping_up import keep_up
from headwater.web.wire import Refusal

if TYPE_CHECKING:
    from headwater.execute.store import Store

MAX_WAITING_CALLS = 500

T = TypeVar("T")


class Lane:
    """Threads for one kind of call, so that a queue of one kind does not hold up another."""

    def __init__(self, name: str, threads: int, service: Callable[[], Service]) -> None:
        self._pool = ThreadPoolExecutor(threads, name)
        self._service = service
        self._waiting = 0

    async def __call__(self, work: Callable[[Service], T]) -> T:
        if self._waiting >= MAX_WAITING_CALLS:
            raise Refusal(429, f"{MAX_WAITING_CALLS} requests are waiting. Try again shortly.")
        self._waiting += 1
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._pool, self._do, work)
        finally:
            self._waiting -= 1

    def _do(self, work: Callable[[Service], T]) -> T:
        service = self._service()
        with service.one_moment():
            return work(service)


class _Service(Service):
    @cached_property
    def _store(self) -> "Store":
        from headwater.web.previews import PreviewingStore

        return PreviewingStore(self.store_url)


class Backend:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._service: Service | None = None
        self._opening = threading.Lock()
        self.query = Lane("query", 2, self._open)
        self.command = Lane("command", 8, self._open)  # each waits for the scheduler
        self.deploy = Lane("deploy", 8, self._open)  # each may wait for an import that hangs
        self.keys = Lane("keys", 1, self._open)
        self.probe = Lane("probe", 1, self._open)
        self.intake = Intake(Lane("intake", 1, self._open))
        self.changes = Changes(lambda: self.query(Service.revision))
        self.forecaster = Forecaster(settings)
        self._closed = threading.Event()

    def start(self) -> None:
        """Read the ledger before the first page asks for it, and keep up with it from then on."""
        arguments = self._look, self._closed
        threading.Thread(target=keep_up, args=arguments, name="statuses", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.changes.close()

    def _look(self) -> None:
        # Whether there is to be a ledger is for the scheduler to say.
        if self._service is not None or Ledger.exists(self._settings.db_url):
            self._open().revision()

    def _open(self) -> Service:
        with self._opening:
            if self._service is None:
                ledger = Ledger.open(self._settings.db_url)
                self._service = _Service(ledger, self._settings.store_url, serving=True)
            return self._service
