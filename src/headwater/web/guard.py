"""What every request passes first: its size, its Host and Origin, and the token."""

import hmac
import ipaddress
import os
import socket
import time
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, urlsplit

from starlette.requests import cookie_parser
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from headwater.web.wire import MAX_BODY_BYTES, Refusal, problem_response, too_large

MAX_QUERY_BYTES = 16 * 1024
SESSION_SECONDS = 14 * 86400
SESSION_COOKIE = "headwater_session"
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


@dataclass(frozen=True)
class Policy:
    """Who may call, and by which names."""

    token: str | None = None
    loopback: bool = True
    own_names: frozenset[str] = frozenset()
    allowed_names: frozenset[str] = frozenset()  # "*" stands for any

    @classmethod
    def from_environment(cls, token: str | None, host: str, *, loopback: bool) -> "Policy":
        listed = os.environ.get("HEADWATER_ALLOWED_HOSTS", "").replace(",", " ").split()
        own = {host.lower()} if loopback else {host.lower(), socket.gethostname().lower()}
        allowed = frozenset(_host_name(each.rpartition("://")[2]) for each in listed) - {""}
        return cls(token or None, loopback, frozenset(own), allowed)

    def knows_host(self, host: str) -> bool:
        """A name that is not ours may be a page elsewhere that points its DNS at this address."""
        name = _host_name(host)
        if name == "localhost" or name in self.own_names or self.allowed_names & {name, "*"}:
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or not self.loopback
        except ValueError:
            return False

    def knows_origin(self, origin: str, host: str) -> bool:
        place = origin.lower().partition("://")[2]
        if place == host.lower():
            return bool(place)
        # A proxy may rewrite Host. Another port of the same name is still another site.
        name = _host_name(place)
        return name in self.allowed_names - {"*"} and name != _host_name(host)

    def is_token(self, given: str) -> bool:
        return self.token is not None and hmac.compare_digest(
            os.fsencode(given.strip()), os.fsencode(self.token.strip())
        )

    def session(self, expires: int) -> str:
        """Return a cookie that proves the token was given, and does not hold it."""
        key = os.fsencode(self.token or "")
        return f"{expires}.{hmac.new(key, b'session %d' % expires, 'sha256').hexdigest()}"

    def is_session(self, cookie: str) -> bool:
        expires = cookie.partition(".")[0]
        return (
            cookie.isascii()
            and expires.isdigit()
            and len(expires) < 12
            and int(expires) > time.time()
            and hmac.compare_digest(cookie, self.session(int(expires)))
        )


class Guard:
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self.app = app
        self._policy = policy
        self._knows_host = lru_cache(64)(policy.knows_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        static = scope["path"].startswith("/static/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = message["headers"] + (_HEADERS if static else _PRIVATE_HEADERS)
            await send(message)

        headers = dict(scope["headers"])
        answer: ASGIApp = self.app
        if refusal := self._refusal(scope, headers):
            answer = problem_response(refusal)
        # The sign-in page needs its style sheet, and static files hold no data.
        elif not (static or scope["path"] in ("/health", SIGN_IN) or self._signed_in(headers)):
            answer = _ask_for_token(scope, headers)
        await answer(scope, receive, send_with_headers)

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

    def _signed_in(self, headers: dict[bytes, bytes]) -> bool:
        if self._policy.token is None:
            return True
        kind, _, given = os.fsdecode(headers.get(b"authorization", b"")).partition(" ")
        if kind.lower() == "bearer" and self._policy.is_token(given):
            return True
        cookies = cookie_parser(headers.get(b"cookie", b"").decode("latin-1"))
        return self._policy.is_session(cookies.get(SESSION_COOKIE, ""))


def _ask_for_token(scope: Scope, headers: dict[bytes, bytes]) -> Response:
    browsing = scope["method"] == "GET" and b"text/html" in headers.get(b"accept", b"")
    if browsing and not scope["path"].startswith(("/api/", "/metrics")):
        wanted = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))
        return RedirectResponse(f"{SIGN_IN}?next={quote(wanted, safe='')}", 303)
    message = "Send the value of HEADWATER_TOKEN in the header 'Authorization: Bearer TOKEN'."
    return problem_response(Refusal(401, message, "Authorization"))


def _host_name(place: str) -> str:
    """Return the name in "name:port", or "" if it is malformed."""
    try:
        return "" if "@" in place else (urlsplit(f"//{place}").hostname or "").rstrip(".")
    except ValueError:
        return ""
