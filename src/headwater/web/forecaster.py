"""Forecasts and diffs, each made in a passing process, so that they hold up no other answer."""

import asyncio
import os
import socket
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec import Struct

from headwater.ledger import Ledger
from headwater.model.errors import DefinitionError, HeadwaterError, UsageError
from headwater.model.times import parse_duration
from headwater.processes.channel import CallError, answer
from headwater.processes.helper import Helper
from headwater.processes.launch import spawn
from headwater.scheduler.settings import Settings
from headwater.service import Service
from headwater.service.diffing import DiffView, diff
from headwater.service.forecast import forecast
from headwater.service.proposals import unpacked
from headwater.service.views.forecasts import ForecastView
from headwater.web.wire import Refusal, status_of

MAX_RUNS = 20_000
MAX_WAITING_FORECASTS = 4
PATIENCE_SECONDS = 120
KEEP_SECONDS = 60.0
_NICENESS = 10


class _Question(Struct):
    db_url: str
    store_url: str
    seconds: float = 0.0
    workers: int | None = None
    definitions: bytes | None = None  # for a diff


class _Answer(Struct):
    view: ForecastView | None = None
    diff: DiffView | None = None
    refusal: tuple[int, str, str | None] | None = None


@dataclass
class Standing:
    """The latest forecast of one span, and the work on its successor."""

    view: ForecastView | None = None
    problem: str = ""
    graph_revision: int = -1
    until: float = 0.0
    renewal: asyncio.Task[None] | None = None


class Forecaster:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._turn = asyncio.Lock()
        self._waiting = 0
        self._standing: dict[str, Standing] = {}

    async def make(self, span: str, workers: int | None = None) -> ForecastView:
        try:
            seconds = parse_duration(span)
        except UsageError as error:
            raise UsageError(str(error), "for") from None
        found = await self._in_turn(seconds=seconds, workers=workers)
        assert found.view is not None
        return found.view

    async def diff(self, definitions: bytes) -> DiffView:
        found = await self._in_turn(definitions=definitions)
        assert found.diff is not None
        return found.diff

    async def _in_turn(self, **asked: Any) -> _Answer:
        if self._waiting >= MAX_WAITING_FORECASTS:
            raise Refusal(429, f"{MAX_WAITING_FORECASTS} forecasts are waiting. Try again shortly.")
        self._waiting += 1
        try:
            async with self._turn:
                settings = self._settings
                return await _ask(_Question(settings.db_url, settings.store_url, **asked))
        finally:
            self._waiting -= 1

    def standing(self, span: str, graph_revision: int) -> Standing:
        """Return at once what there is, and have it renewed if it is old."""
        standing = self._standing.setdefault(span, Standing())
        old = standing.graph_revision != graph_revision or time.monotonic() > standing.until
        if old and standing.renewal is None:
            standing.graph_revision = graph_revision
            standing.renewal = asyncio.create_task(self._renew(standing, span))
        return standing

    async def _renew(self, standing: Standing, span: str) -> None:
        began = time.monotonic()
        try:
            standing.view, standing.problem = await self.make(span), ""
        except HeadwaterError as error:
            standing.view, standing.problem = None, str(error)
        finally:
            # A page left open on a slow forecast costs at most a tenth of a core.
            now = time.monotonic()
            standing.until, standing.renewal = now + max(KEEP_SECONDS, 10 * (now - began)), None


async def _ask(question: _Question) -> _Answer:
    helper = await asyncio.to_thread(Helper, "The forecaster", partial(spawn, __name__))
    what, command = ("forecast", "simulate") if question.definitions is None else ("diff", "diff")
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            found: _Answer = await asyncio.wrap_future(helper.call("forecast", question, _Answer))
    except TimeoutError:
        message = f"It took over {PATIENCE_SECONDS} s. Run `headwater {command}` beside the ledger."
        raise Refusal(503, message) from None
    except CallError as error:
        raise Refusal(500, f"The {what} failed. {error}") from None
    finally:
        await asyncio.to_thread(helper.close)
    if found.refusal is not None:
        raise Refusal(*found.refusal)
    return found


def _forecast(question: _Question) -> _Answer:
    from headwater import simulate

    try:
        service = Service(Ledger.open(question.db_url), question.store_url)
        if question.definitions is not None:
            return _Answer(diff=diff(service, unpacked(question.definitions)))
        bounded = partial(simulate.forecast, max_runs=MAX_RUNS)
        return _Answer(forecast(service, bounded, question.seconds, question.workers))
    except DefinitionError as error:
        return _Answer(refusal=(400, str(error), "definitions"))
    except HeadwaterError as error:
        return _Answer(refusal=(status_of(error), str(error), getattr(error, "field", None)))


def main(connection: socket.socket) -> None:
    os.nice(_NICENESS)
    answer(connection, {"forecast": (_Question, _forecast)})
