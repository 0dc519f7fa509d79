"""Serves the endpoints of `api` over HTTP."""

from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from headwater.model.access import Signature
from headwater.model.errors import UsageError
from headwater.scheduler.signing import signature
from headwater.service import Service
from headwater.service.diffing import DiffView
from headwater.service.views.assets import Download, Recorded
from headwater.service.views.forecasts import ForecastView
from headwater.service.views.timetable import TimetableView
from headwater.web import api, shapes
from headwater.web.backend import Backend
from headwater.web.guard import GuardedRoute, actor_of
from headwater.web.wire import field_to_blame, json_response, read_body, read_query


def route(endpoint: api.Endpoint, backend: Backend) -> GuardedRoute:
    lane = backend.query if endpoint.method == "GET" else backend.command
    lane = backend.deploy if endpoint.handler is api.reload else lane
    on_loop = _ON_THE_LOOP.get(endpoint.handler)

    async def answer(request: Request) -> Response:
        if endpoint.method == "GET":
            given = read_query(request, endpoint.shape)
        else:
            # An ignored `?selection=` would turn a small command into one on everything.
            if request.scope["query_string"] and not request.path_params:
                read_query(request, shapes.Input)
            given = await read_body(request, endpoint.shape)
        try:
            by = signature(actor_of(request), getattr(given, "reason", None))
            if on_loop:
                return json_response(await on_loop(backend, given, by))
            return await lane(lambda service: _respond(endpoint, service.signed(by), given))
        except UsageError as error:
            error.field = field_to_blame(error, given)
            raise

    return GuardedRoute(
        api.PREFIX + endpoint.path,
        answer,
        endpoint.role,
        [endpoint.method],
        takes_updates=endpoint.handler in (api.record_update, api.record_updates),
    )


def _respond(endpoint: api.Endpoint, service: Service, given: shapes.Input) -> Response:
    if isinstance(answer := endpoint.handler(service, given), Download):
        headers = {api.FORMAT_HEADER: answer.format}
        return Response(answer.data, headers=headers, media_type="application/octet-stream")
    return json_response(answer)


async def _record(backend: Backend, given: shapes.UpdateBody, by: Signature) -> Recorded:
    return await backend.intake.record(api.new_update(given), by)


async def _forecast(backend: Backend, given: shapes.SelectedHorizon, _: Signature) -> ForecastView:
    return await backend.forecaster.forecast(
        given.span, given.workers, shapes.terms(given.selection)
    )


async def _timetable(backend: Backend, given: shapes.Horizon, _: Signature) -> TimetableView:
    return await backend.forecaster.timetable(given.span, given.workers)


async def _diff(backend: Backend, given: shapes.DiffBody, _: Signature) -> DiffView:
    return await backend.forecaster.diff(given.definitions)


#: What a server does its own way: updates share transactions, and looking ahead gets a process.
_ON_THE_LOOP: dict[object, Callable[[Backend, Any, Signature], Awaitable[object]]] = {
    api.record_update: _record,
    api.forecast: _forecast,
    api.timetable: _timetable,
    api.diff: _diff,
}
