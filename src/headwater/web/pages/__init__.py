"""The pages. Each is a function from the service and its query to what its template shows."""

from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from headwater.model.access import Signature
from headwater.model.errors import HeadwaterError
from headwater.service import Service
from headwater.web.backend import Backend
from headwater.web.guard import GuardedRoute, actor_of
from headwater.web.pages import (
    alerts,
    asset,
    audit,
    checks,
    completeness,
    forecast,
    graph,
    lineage,
    listing,
    overview,
    projects,
    requests,
    run,
    runs,
    timetable,
)
from headwater.web.prospects import Basis, Prospect
from headwater.web.render import render
from headwater.web.wire import read_query, status_of

Page = Callable[[Service, Any], dict[str, Any]]
PageAhead = Callable[[Service, Any, Prospect], dict[str, Any]]

_PAGES: dict[str, Page] = {
    "/": overview.overview,
    "/projects": projects.projects,
    "/graph": graph.graph,
    "/graph/matches": graph.graph_matches,
    "/assets": listing.assets,
    "/assets/{name:path}": asset.asset,
    "/find": listing.found,
    "/checks/{name:path}": checks.checks,
    "/lineage": lineage.lineage,
    "/completeness": completeness.completeness,
    "/completeness/{name:path}": completeness.calendar,
    "/runs": runs.runs,
    "/runs/{id}": run.run,
    "/backfills": requests.backfills,
    "/requests/{id}": requests.request,
    "/alerts": alerts.alerts,
    "/audit": audit.audit,
}
# These show a forecast, which is made in another process while the page says so.
_PAGES_AHEAD: dict[str, PageAhead] = {
    "/forecast": forecast.forecast,
    "/timetable": timetable.timetable,
}


def routes(backend: Backend) -> list[GuardedRoute]:
    return [_route(backend, path, page) for path, page in (_PAGES | _PAGES_AHEAD).items()]


def _route(backend: Backend, path: str, page: Callable[..., dict[str, Any]]) -> GuardedRoute:
    async def answer(request: Request) -> Response:
        query = read_query(request, page.__annotations__["query"])
        by = Signature(actor_of(request))  # what a backfill would run depends on who asks
        shown = None
        if path in _PAGES_AHEAD:
            shown = backend.forecaster.prospects.get(query.span, await backend.query(Basis.read))

        def show(service: Service) -> Response:
            context = _frame(service) | {"query": query, "shown": shown}
            if shown is None:
                context |= page(service.signed(by), query)
            elif shown.prospect is not None:
                context |= page(service.signed(by), query, shown.prospect)
            return render(request, f"{page.__name__}.html", context, service=service)

        return await backend.query(show)

    return GuardedRoute(path, answer, "viewer")


async def error_page(backend: Backend, request: Request, error: HeadwaterError) -> Response:
    status = status_of(error)
    context: dict[str, Any] = {"health": None, "summary": None, "revision": 0}
    visitor = request.scope.get("visitor")
    if status in (400, 404) and visitor and visitor.actor.has("viewer"):
        context = await backend.query(_frame)
    return render(request, "error.html", context | {"status": status, "error": error}, status)


def _frame(service: Service) -> dict[str, Any]:
    """What every page shows around its content. The revision is read first, so it is not newer."""
    return {
        "revision": service.revision(),
        "health": service.operations.health(),
        "summary": service.assets.summary(),
    }
