"""Posted updates. Those that arrive together share one transaction, and each has its own answer."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

from headwater.model.access import Signature
from headwater.model.commands import NewUpdate, RecordUpdates, Reply
from headwater.model.errors import UsageError
from headwater.scheduler.sending import deliver
from headwater.service import Service
from headwater.service.inputs import checked_update
from headwater.service.sending import accepted
from headwater.service.views.assets import Recorded
from headwater.web.wire import Refusal

MAX_GROUP = 500
MAX_WAITING_UPDATES = 5000
PATIENCE_SECONDS = 10.0

_Posted = tuple[NewUpdate, Signature]
_Outcomes = list[Reply | Exception]
_Lane = Callable[[Callable[[Service], _Outcomes]], Awaitable[_Outcomes]]


class Intake:
    def __init__(self, lane: _Lane) -> None:
        self._lane = lane
        self._waiting: deque[tuple[_Posted, asyncio.Future[Reply | Exception]]] = deque()
        self._sender: asyncio.Task[None] | None = None

    async def record(self, update: NewUpdate, by: Signature) -> Recorded:
        """Return once the scheduler has stored the update."""
        if len(self._waiting) >= MAX_WAITING_UPDATES:
            raise Refusal(429, f"{MAX_WAITING_UPDATES:,} updates are waiting. Try again shortly.")
        future: asyncio.Future[Reply | Exception] = asyncio.get_running_loop().create_future()
        self._waiting.append(((update, by), future))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send())
        if isinstance(outcome := await future, Exception):
            raise outcome
        return Recorded(list(accepted(outcome).updates))

    async def _send(self) -> None:
        # No timer gathers a group: it is whatever arrived during the last one's commit.
        while self._waiting:
            group = [self._waiting.popleft() for _ in range(min(len(self._waiting), MAX_GROUP))]
            try:
                outcomes = await self._lane(partial(_store, [update for update, _ in group]))
            except Exception as error:
                outcomes = [error] * len(group)
            for (_, future), outcome in zip(group, outcomes, strict=True):
                if not future.done():
                    future.set_result(outcome)


def _store(updates: list[_Posted], service: Service) -> _Outcomes:
    topology = service.topology
    if not topology.assets and not service.ledger.graph_revision():
        raise Refusal(503, "The definitions have not been loaded yet. Try again shortly.")
    outcomes: dict[int, Reply | Exception] = {}
    commands: dict[int, RecordUpdates] = {}
    for place, (update, by) in enumerate(updates):
        try:
            commands[place] = RecordUpdates((checked_update(topology, update),), signature=by)
        except UsageError as error:
            outcomes[place] = error
    if commands:
        replies = deliver(service.ledger, list(commands.values()), PATIENCE_SECONDS)
        outcomes.update(zip(commands, replies, strict=True))
    return [outcomes[place] for place in range(len(updates))]
