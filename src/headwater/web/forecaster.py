"""Forecasts and diffs, each made in a passing process, so that they hold up no other answer."""

import asyncio
import os
import socket
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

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
from headwater.service.forecast import forecast, forecast_view, played
from headwater.service.proposals import unpacked
from headwater.service.timetable import timetable_view
from headwater.service.views.forecasts import ForecastView
from headwater.service.views.timetable import TimetableView
from headwater.web.prospects import Prospect, Prospects
from headwater.web.wire import Refusal, status_of

MAX_RUNS = 20_000
MAX_WAITING_FORECASTS = 4
PATIENCE_SECONDS = 120
_NICENESS = 10


class _Question(Struct):
    db_url: str
    store_url: str
    kind: Literal["forecast", "timetable", "prospect", "diff"]
    seconds: float = 0.0
    workers: int | None = None
    selection: Sequence[str] = ()
    definitions: bytes = b""  # for a diff


class _Answer(Struct):
    forecast: ForecastView | None = None
    timetable: TimetableView | None = None
    diff: DiffView | None = None
    refusal: tuple[int, str, str | None] | None = None


class Forecaster:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._turn = asyncio.Lock()
        self._waiting = 0
        self.prospects = Prospects(self._prospect)

    async def forecast(
        self, span: str, workers: int | None, selection: Sequence[str]
    ) -> ForecastView:
        asked = {"seconds": _seconds(span), "workers": workers, "selection": selection}
        found = await self._in_turn(kind="forecast", **asked)
        assert found.forecast is not None
        return found.forecast

    async def timetable(self, span: str, workers: int | None) -> TimetableView:
        found = await self._in_turn(kind="timetable", seconds=_seconds(span), workers=workers)
        assert found.timetable is not None
        return found.timetable

    async def diff(self, definitions: bytes) -> DiffView:
        found = await self._in_turn(kind="diff", definitions=definitions)
        assert found.diff is not None
        return found.diff

    async def _prospect(self, span: str) -> Prospect:
        found = await self._in_turn(kind="prospect", seconds=_seconds(span))
        assert found.forecast is not None and found.timetable is not None
        return Prospect(found.forecast, found.timetable)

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


def _seconds(span: str) -> float:
    try:
        return parse_duration(span)
    except UsageError as error:
        raise UsageError(str(error), "for") from None


async def _ask(question: _Question) -> _Answer:
    helper = await asyncio.to_thread(Helper, "The forecaster", partial(spawn, __name__))
    what, command = ("diff", "diff") if question.kind == "diff" else ("forecast", "simulate")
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
    try:
        return _answer(Service(Ledger.open(question.db_url), question.store_url), question)
    except DefinitionError as error:
        return _Answer(refusal=(400, str(error), "definitions"))
    except HeadwaterError as error:
        return _Answer(refusal=(status_of(error), str(error), getattr(error, "field", None)))


def _answer(service: Service, question: _Question) -> _Answer:
    from headwater import simulate

    if question.kind == "diff":
        return _Answer(diff=diff(service, unpacked(question.definitions)))
    seconds, workers = question.seconds, question.workers
    if question.kind == "forecast":
        bounded = partial(simulate.forecast, max_runs=MAX_RUNS)
        return _Answer(forecast(service, bounded, seconds, workers, question.selection))
    found, workers = played(
        service, partial(simulate.occupancy, max_runs=MAX_RUNS), seconds, workers
    )
    if question.kind == "timetable":
        return _Answer(timetable=timetable_view(found))
    whole = forecast_view(found.forecast, workers, found.forecast.runs)
    return _Answer(whole, timetable_view(found))


def main(connection: socket.socket) -> None:
    os.nice(_NICENESS)
    answer(connection, {"forecast": (_Question, _forecast)})
