"""Every route, behind the guard."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headwater.model.errors import HeadwaterError
from headwater.web import api, metrics, openapi, pages, signin, static_files
from headwater.web.backend import Backend
from headwater.web.guard import Guard, Policy
from headwater.web.wire import Refusal, json_response, problem_response


def create_app(backend: Backend, policy: Policy) -> Guard:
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
        return backend.changes.response()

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

    app = Starlette(
        routes=[
            *(endpoint.route(backend) for endpoint in api.ENDPOINTS),
            Route(f"{api.PREFIX}/events", events),
            Route(f"{api.PREFIX}/openapi.json", describe),
            Route("/health", health),
            Route("/metrics", measure),
            Route("/static/{version}/{name}", static_files.serve),
            *signin.routes(policy),
            *pages.routes(backend),
        ],
        exception_handlers=dict.fromkeys((HeadwaterError, HTTPException, Exception), refuse),
    )
    app.state.has_token = policy.token is not None
    return Guard(app, policy)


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
