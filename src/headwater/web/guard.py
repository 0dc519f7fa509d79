"""What every request passes first: its size, its Host and Origin, who sends it, and their role."""

from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from headwater.model.access import Actor, Role
from headwater.web.door import Door
from headwater.web.policy import Policy
from headwater.web.wire import MAX_BODY_BYTES, Refusal, problem_response, too_large

MAX_QUERY_BYTES = 16 * 1024
SIGN_IN = "/sign-in"

_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        b"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]
_PRIVATE_HEADERS = [*_HEADERS, (b"cache-control", b"no-store")]


class GuardedRoute(Route):
    """A route with the role that it needs. None leaves it open to all.

    One that `takes_updates` also lets in a token that may do nothing else.
    """

    def __init__(
        self,
        path: str,
        answer: Callable[[Request], Awaitable[Response]],
        role: Role | None,
        methods: Sequence[str] = ("GET",),
        *,
        takes_updates: bool = False,
    ) -> None:
        async def guarded(request: Request) -> Response:
            if role is not None and not (takes_updates and actor_of(request).assets):
                actor_of(request).require(role)
            return await answer(request)

        super().__init__(path, guarded, methods=list(methods))
        self.role = role


def actor_of(request: Request) -> Actor:
    actor: Actor = request.scope["visitor"].actor
    return actor


class Guard:
    def __init__(
        self, app: ASGIApp, routes: Sequence[GuardedRoute], policy: Policy, door: Door
    ) -> None:
        self.app = app
        self.routes = routes
        self._open = [route.path_regex for route in routes if route.role is None]
        self._policy = policy
        self._base = policy.base_path
        self._door = door
        self._knows_host = lru_cache(64)(policy.knows_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        base = scope["base_path"] = self._base
        # A proxy may pass the path on whole, or without the part that leads to this server.
        if base and f"{scope['path']}/".startswith(f"{base}/"):
            scope["path"] = scope["path"][len(base) :] or "/"
            scope["raw_path"] = scope["raw_path"].removeprefix(base.encode()) or b"/"
        static = scope["path"].startswith("/static/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                given = _under(base, message["headers"]) if base else message["headers"]
                message["headers"] = given + (_HEADERS if static else _PRIVATE_HEADERS)
            await send(message)

        await (await self._answerer(scope))(scope, receive, send_with_headers)

    async def _answerer(self, scope: Scope) -> ASGIApp:
        headers = dict(scope["headers"])
        if refusal := self._refusal(scope, headers):
            return problem_response(refusal)
        if any(pattern.match(scope["path"]) for pattern in self._open):
            return self.app
        try:
            scope["visitor"] = await self._door.visitor(scope, headers)
        except Refusal as error:
            return problem_response(error)
        return self.app if scope["visitor"] else _ask_for_token(scope, headers)

    def _refusal(self, scope: Scope, headers: dict[bytes, bytes]) -> Refusal | None:
        host = headers.get(b"host", b"localhost").decode("latin-1")
        if not self._knows_host(host):
            return Refusal(
                403,
                f"The Host {host[:100]!r} is not a name of this server. If it should be, add it "
                "to HEADWATER_ALLOWED_HOSTS.",
                "Host",
            )
        origin = headers.get(b"origin")
        if origin is not None and not self._policy.knows_origin(origin.decode("latin-1"), host):
            return Refusal(
                403,
                "The request comes from a page of another site. If that is a proxy of this "
                "server, add its name to HEADWATER_ALLOWED_HOSTS.",
                "Origin",
            )
        if len(scope["query_string"]) + len(scope["path"]) > MAX_QUERY_BYTES:
            return Refusal(414, "The URL is over the limit of 16 KiB.")
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return too_large()
        return None


def _under(base: str, headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [
        (name, base.encode() + value if name == b"location" and value[:1] == b"/" else value)
        for name, value in headers
    ]


def _ask_for_token(scope: Scope, headers: dict[bytes, bytes]) -> Response:
    browsing = scope["method"] == "GET" and b"text/html" in headers.get(b"accept", b"")
    if browsing and not scope["path"].startswith(("/api/", "/metrics")):
        wanted = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))
        return RedirectResponse(f"{SIGN_IN}?next={quote(wanted, safe='')}", 303)
    if b"authorization" in headers:
        message = "The token is wrong, has expired or was revoked. An admin can make a new one."
    else:
        message = (
            "This server needs a token. Set HEADWATER_TOKEN for a command, or send the header "
            "'Authorization: Bearer TOKEN'."
        )
    return problem_response(Refusal(401, message, "Authorization"))
