"""Every route, behind the guard."""

from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from headwater.model.errors import HeadwaterError
from headwater.web import api, metrics, openapi, pages, routing, static_files
from headwater.web.backend import Backend
from headwater.web.door import Door
from headwater.web.guard import Guard, GuardedRoute
from headwater.web.keyring import Keyring
from headwater.web.policy import Policy
from headwater.web.signin import SignIn
from headwater.web.wire import Refusal, json_response, problem_response


def create_app(backend: Backend, policy: Policy) -> Guard:
    door = Door(policy, Keyring(policy, backend.keys))

    async def health(request: Request) -> Response:
        try:
            activity = await backend.probe(lambda service: service.ledger.activity())
        except HeadwaterError:
            activity = None  # the cause is not for callers without the token
        if activity == "scheduling":
            return json_response({"scheduling": True})
        why = {"state": activity} if activity in ("draining", "stuck") else {}
        return json_response({"scheduling": False, **why}, 503)

    async def events(request: Request) -> Response:
        return backend.changes.response(
            partial(door.keyring.still_stands, request.scope["visitor"])
        )

    async def describe(request: Request) -> Response:
        return json_response(openapi.description())

    async def measure(request: Request) -> Response:
        return Response(await backend.query(metrics.metrics), media_type=metrics.MEDIA_TYPE)

    async def refuse(request: Request, error: Exception) -> Response:
        problem = _explained(request, error)
        if request.scope["path"].startswith(("/api", "/metrics", "/health", "/static/")):
            response = problem_response(problem)
        else:
            response = await pages.error_page(backend, request, problem)
        if isinstance(error, HTTPException):
            response.headers.update(error.headers or {})
        return response

    routes = [
        *(routing.route(endpoint, backend) for endpoint in api.ENDPOINTS),
        GuardedRoute(f"{api.PREFIX}/events", events, "viewer"),
        GuardedRoute(f"{api.PREFIX}/openapi.json", describe, "viewer"),
        GuardedRoute("/health", health, None),
        GuardedRoute("/metrics", measure, "viewer"),
        # The sign-in page needs its style sheet, and static files hold no data.
        GuardedRoute("/static/{version}/{name}", static_files.serve, None),
        *SignIn(backend, policy, door).routes(),
        *pages.routes(backend),
    ]
    app = Starlette(
        routes=routes,
        exception_handlers=dict.fromkeys((HeadwaterError, HTTPException, Exception), refuse),
    )
    return Guard(app, routes, policy, door)


def _explained(request: Request, error: Exception) -> HeadwaterError:
    if isinstance(error, HeadwaterError):
        return error
    if not isinstance(error, HTTPException):
        return Refusal(500, "Headwater failed to answer. Its log has the details.")
    path = request.scope["path"][:200]
    if error.status_code == 405:
        return Refusal(405, f"{path} does not take {request.method}.")
    hint = f" {api.PREFIX}/openapi.json lists the routes." if path.startswith("/api") else ""
    return Refusal(error.status_code, f"There is nothing at {path}.{hint}")
