"""Signing in with a token or by single sign-on, which opens a session, and signing out."""

import secrets
import time
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, quote, unquote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from headwater.model.access import Actor, Session
from headwater.service import access
from headwater.web.backend import Backend
from headwater.web.door import SESSION_COOKIE, Door, cookie_name
from headwater.web.guard import SIGN_IN, GuardedRoute
from headwater.web.policy import Policy
from headwater.web.render import render
from headwater.web.wire import Refusal, read_bytes

if TYPE_CHECKING:
    from headwater.web.sso import SingleSignOn

SESSION_SECONDS = 14 * 86400
SSO_SESSION_SECONDS = 12 * 3600  # the longest that someone keeps a role which the provider ended
_BEGUN_SECONDS = 600
_BEGUN_COOKIE = "headwater_sign_in"
_CALLBACK = f"{SIGN_IN}/callback"


class SignIn:
    def __init__(self, backend: Backend, policy: Policy, door: Door) -> None:
        self._backend = backend
        self._policy = policy
        self._door = door

    def routes(self) -> list[GuardedRoute]:
        return [
            GuardedRoute(SIGN_IN, self._with_token, None, ["GET", "POST"]),
            GuardedRoute(f"{SIGN_IN}/sso", self._begin, None),
            GuardedRoute(_CALLBACK, self._finish, None),
            GuardedRoute("/sign-out", self._sign_out, None, ["POST"]),
        ]

    async def _with_token(self, request: Request) -> Response:
        onward = _own_path(request.query_params.get("next", ""))
        if await self._door.keyring.is_open():
            return RedirectResponse(onward, 303)
        if request.method != "POST":
            return self._page(request, onward)
        form = parse_qs((await read_bytes(request)).decode(errors="replace"))
        try:
            visitor = await self._door.by_token(request.scope, form.get("token", [""])[0].strip())
            if visitor is None:
                raise Refusal(401, "That is not a token of this server, or no longer one.")
            if visitor.actor.assets:
                raise Refusal(403, "The pages need the role viewer. That token only posts updates.")
        except Refusal as refusal:
            return self._page(request, onward, refusal)
        cookie, now, token = secrets.token_hex(32), time.time(), visitor.credential
        session = Session(
            access.digest(cookie),
            visitor.actor.name,
            now,
            min(now + SESSION_SECONDS, (token and token.expires) or now + SESSION_SECONDS),
            token=token.digest if token else "",
            seal="" if token else self._door.keyring.seal(cookie),
        )
        return await self._enter(request, onward, cookie, session, visitor.actor)

    async def _begin(self, request: Request) -> Response:
        onward, secret = _own_path(request.query_params.get("next", "")), secrets.token_hex(32)
        try:
            response = RedirectResponse(await self._sso.begin(secret, self._callback(request)), 303)
        except Refusal as refusal:
            return self._page(request, onward, refusal)
        begun = f"{secret}.{quote(onward[:1000], safe='')}"
        self._set_cookie(request, response, _begun_cookie(request), begun, _BEGUN_SECONDS)
        return response

    async def _finish(self, request: Request) -> Response:
        secret, _, wanted = request.cookies.get(_begun_cookie(request), "").partition(".")
        onward = _own_path(unquote(wanted))
        try:
            callback = self._callback(request)
            name, claims = await self._sso.finish(secret, callback, request.query_params)
            assert self._policy.provider is not None
            if (actor := self._policy.provider.actor(name, claims)) is None:
                raise Refusal(403, f"The pages need the role viewer, and {name} has no role here.")
            cookie, now = secrets.token_hex(32), time.time()
            ends = now + SSO_SESSION_SECONDS
            session = Session(access.digest(cookie), name, now, ends, claims=claims)
            response = await self._enter(request, onward, cookie, session, actor)
        except Refusal as refusal:
            response = self._page(request, onward, refusal)
        self._set_cookie(request, response, _begun_cookie(request), "", 0)
        return response

    async def _sign_out(self, request: Request) -> Response:
        response = RedirectResponse(SIGN_IN, 303)
        own = cookie_name(dict(request.scope["headers"]))
        for name, cookie in request.cookies.items():
            ours = name.startswith(SESSION_COOKIE) and await self._end(cookie)
            if ours or name == own:
                self._set_cookie(request, response, name, "", 0)
        return response

    async def _end(self, cookie: str) -> bool:
        visitor = await self._door.keyring.by_cookies([cookie])
        if visitor is None or not isinstance(session := visitor.credential, Session):
            return False
        actor = visitor.actor
        await self._backend.command(lambda s: access.end_session(s.ledger, session, actor))
        return True

    async def _enter(
        self, request: Request, onward: str, cookie: str, session: Session, actor: Actor
    ) -> Response:
        await self._backend.command(lambda s: access.open_session(s.ledger, session, actor))
        response, seconds = RedirectResponse(onward, 303), int(session.expires - session.created)
        name = cookie_name(dict(request.scope["headers"]))
        self._set_cookie(request, response, name, cookie, max(seconds, 1))
        return response

    @cached_property
    def _sso(self) -> "SingleSignOn":
        if self._policy.provider is None:
            raise Refusal(404, "Single sign-on is not set up on this server. Use a token.")
        from headwater.web.sso import SingleSignOn

        return SingleSignOn(self._policy.provider)

    def _callback(self, request: Request) -> str:
        return (self._policy.public_url or f"http://{request.url.netloc}") + _CALLBACK

    def _page(self, request: Request, onward: str, refusal: Refusal | None = None) -> Response:
        context = {"onward": onward, "problem": refusal, "has_sso": bool(self._policy.provider)}
        return render(request, "sign_in.html", context, refusal.status if refusal else 200)

    def _set_cookie(
        self, request: Request, response: Response, name: str, value: str, seconds: int
    ) -> None:
        # Behind a proxy that ends TLS, the server itself sees only plain HTTP.
        seen_as = request.headers.get("origin") or self._policy.public_url
        path, secure = self._policy.base_path or "/", seen_as.lower().startswith("https:")
        response.set_cookie(name, value, seconds, path=path, httponly=True, secure=secure)


def _begun_cookie(request: Request) -> str:
    return cookie_name(dict(request.scope["headers"]), _BEGUN_COOKIE)


def _own_path(path: str) -> str:
    """Return a path of this site: a link to the sign-in page must not lead on to another."""
    plain = path.isprintable() and "\\" not in path
    return path if plain and path.startswith("/") and not path.startswith("//") else "/"
