"""The forecasts that pages show: what there is, at once, and how current it is."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from headwater.ledger import searches
from headwater.model.access import Action
from headwater.model.errors import HeadwaterError
from headwater.model.facts import Pause, Workforce
from headwater.service import Service
from headwater.service.views.forecasts import ForecastView
from headwater.service.views.timetable import TimetableView

KEEP_SECONDS = 60.0  # while the ledger stands still
_REST_FACTOR = 10  # so a page left open on a busy ledger costs at most a tenth of a core
_ACTIONS_READ = 20
_HARMLESS = ("sign in", "sign out", "create token", "revoke token", "gc")


class Prospect(Struct):
    """Two views of one rehearsal, so the pages cannot disagree."""

    forecast: ForecastView
    timetable: TimetableView


class Basis(NamedTuple):
    """What a forecast starts from. A change to any part but `revision` makes it out of date."""

    revision: int
    graph_revision: int
    paused: frozenset[str]
    workers: int
    actions: list[Action]  # the newest first

    @classmethod
    def read(cls, service: Service) -> "Basis":
        ledger = service.ledger
        actions, _ = searches.actions(
            ledger.database,
            actor=None,
            words=(),
            since=None,
            until=None,
            before=None,
            limit=_ACTIONS_READ,
        )
        return cls(
            ledger.revision(),
            ledger.graph_revision(),
            frozenset(pause.job for pause in ledger.facts(Pause)),
            sum(force.size() for force in ledger.facts(Workforce)),
            actions,
        )

    def change_since(self, old: "Basis") -> str:
        """What has been done since, in words that follow "made before"."""
        seen = old.actions[0].id if old.actions else 0
        new = [action for action in self.actions if action.id > seen]
        if self.graph_revision != old.graph_revision:
            return "the definitions changed"
        if command := next((each for each in new if each.action not in _HARMLESS), None):
            return f'the command "{command.action}"'
        if self.paused != old.paused or len(new) == _ACTIONS_READ:
            return "the last command"
        return "the workers changed" if self.workers != old.workers else ""


class Shown(NamedTuple):
    prospect: Prospect | None
    problem: str
    outdated_by: str  # empty while it is current
    moved: bool  # runs or watchers have changed the ledger since, as they do all the time
    renewing: bool


@dataclass
class _Kept:
    prospect: Prospect | None = None
    problem: str = ""
    basis: Basis | None = None
    made: float = 0.0
    cost_seconds: float = 0.0
    renewal: asyncio.Task[None] | None = None


class Prospects:
    def __init__(self, make: Callable[[str], Awaitable[Prospect]]) -> None:
        self._make = make
        self._by_span: dict[str, _Kept] = {}

    def get(self, span: str, basis: Basis) -> Shown:
        """`basis` is read before the forecast starts, so a command between the two outdates it."""
        kept = self._by_span.setdefault(span, _Kept())
        old = kept.basis
        change = basis.change_since(old) if old else ""
        moved = old is not None and old.revision != basis.revision
        rest_seconds = max(_REST_FACTOR * kept.cost_seconds, 0 if moved else KEEP_SECONDS)
        age_seconds = time.monotonic() - kept.made
        if kept.renewal is None and (old is None or change or age_seconds > rest_seconds):
            kept.renewal = asyncio.create_task(self._renew(kept, span, basis))
        renewing = kept.renewal is not None
        return Shown(kept.prospect, kept.problem, change, moved, renewing)

    async def _renew(self, kept: _Kept, span: str, basis: Basis) -> None:
        began = time.monotonic()
        try:
            kept.prospect, kept.problem = await self._make(span), ""
        except HeadwaterError as error:
            kept.prospect, kept.problem = None, str(error)
        finally:
            kept.basis, kept.made, kept.renewal = basis, time.monotonic(), None
            kept.cost_seconds = kept.made - began
