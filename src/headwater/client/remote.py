"""The side of a client that calls a server over HTTP. A local command does not import it."""

import http.client
import re
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from headwater.client.sides import UNSURE, Answer, Given, noting_interrupts, refuse_tokens
from headwater.model.errors import ForbiddenError, HeadwaterError, NotFoundError, UsageError
from headwater.model.names import redact
from headwater.service import Service
from headwater.service.views.assets import Download
from headwater.web import api, shapes
from headwater.web.policy import is_loopback

PATIENCE_SECONDS = 180.0
#: How long a question is asked again of a server that answered before, to outlast a failover.
OUTAGE_SECONDS = 60.0
_PASSING = (429, 502, 503, 504)
_ERRORS = {400: UsageError, 401: ForbiddenError, 403: ForbiddenError, 404: NotFoundError}


class _Problem(msgspec.Struct):
    error: str
    field: str | None = None


class _Away(HeadwaterError):
    """The server gave no answer, or one that may be another in a moment."""


class _StayPut(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the token to wherever it leads, and turn a POST into a GET."""

    def redirect_request(self, *_: Any) -> None:
        return None


class HttpSide:
    is_remote = True

    def __init__(self, url: str, token: str | None) -> None:
        self.url = _checked_url(url)
        self._headers = {"content-type": "application/json"}
        if token := (token or "").strip():
            if not token.isprintable():
                raise UsageError("The token holds a line break or the like. Copy it again.")
            self._headers["authorization"] = f"Bearer {token}".encode().decode("latin-1")
        on_this_machine = is_loopback(urlsplit(self.url).hostname or "")
        proxies = urllib.request.ProxyHandler({} if on_this_machine else None)
        self._opener = urllib.request.build_opener(_StayPut, proxies)
        self._answered = False

    def call(self, handler: Callable[[Service, Given], Answer], given: Given) -> Answer:
        refuse_tokens(given)
        endpoint = api.endpoint_of(handler)
        request = self._request(endpoint, given)
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                with noting_interrupts(handler):
                    answer: Answer = self._exchange(request, endpoint.answer)
                return answer
            except _Away as error:
                if endpoint.method != "GET" or not self._answered or time.monotonic() > deadline:
                    raise HeadwaterError(str(error)) from None
                time.sleep(0.5)

    def _request(self, endpoint: api.Endpoint, given: shapes.Input) -> urllib.request.Request:
        try:
            fields = msgspec.to_builtins(given)
            body = msgspec.json.encode(fields) if endpoint.method == "POST" else None
        except (TypeError, UnicodeError) as error:
            raise UsageError(f"That cannot be sent as JSON: {error}.") from None

        def place(found: re.Match[str]) -> str:
            return quote(str(fields.pop(found[1])), safe="", errors="backslashreplace")

        url = self.url + api.PREFIX + re.sub(r"\{(\w+)[^}]*\}", place, endpoint.path)
        if body is None and fields:
            url += f"?{urlencode(fields, doseq=True, errors='backslashreplace')}"
        return urllib.request.Request(url, body, self._headers, method=endpoint.method)

    def _exchange(self, request: urllib.request.Request, shape: Any) -> Any:
        try:
            with self._opener.open(request, timeout=PATIENCE_SECONDS) as response:
                body, format = response.read(), response.headers[api.FORMAT_HEADER]
        except urllib.error.HTTPError as refusal:
            with refusal:
                raise self._refused(refusal) from None
        except (OSError, http.client.HTTPException) as error:
            # urllib wraps what went wrong before the request was out, and nothing after.
            sent = request.data is not None and not isinstance(error, urllib.error.URLError)
            advice = (
                UNSURE
                if sent
                else "Check the URL and that the server runs. For a certificate from your "
                "company's own authority, set SSL_CERT_FILE."
            )
            cause = getattr(error, "reason", error)
            raise _Away(f"No answer came from {self.url} ({cause}). {advice}") from None
        self._answered = True
        if shape is Download and format:
            return Download(format, body)
        try:
            return msgspec.json.decode(body, type=shape)
        except msgspec.DecodeError as error:
            raise HeadwaterError(
                f"The answer of {self.url} is not what this release of Headwater expects "
                f"({error}). Check the URL, and that the server's release is not older."
            ) from None

    def _refused(self, refusal: urllib.error.HTTPError) -> HeadwaterError:
        try:
            problem = msgspec.json.decode(refusal.read(1 << 20), type=_Problem)
        except (msgspec.DecodeError, OSError, http.client.HTTPException):
            onward = refusal.headers["location"]
            where = f", and points to {redact(onward)}" if onward else ""
            message = (
                f"{self.url} answered with status {refusal.code}{where}. That is not Headwater's "
                "own answer. Check the URL with its path, and any proxy in between."
            )
            return (_Away if refusal.code in _PASSING else HeadwaterError)(message)
        if refusal.code in _PASSING:
            return _Away(problem.error)
        if refusal.code >= 500:
            return HeadwaterError(problem.error)
        return _ERRORS.get(refusal.code, UsageError)(problem.error, problem.field)


def _checked_url(url: str) -> str:
    url = url.strip().rstrip("/")
    if not re.fullmatch(
        r"(?i)https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:/[\w.~%/-]*)?", url
    ):
        # It is not repeated, since what is wrong with it may be that it holds a token.
        raise UsageError(
            "The server's URL (HEADWATER_URL) must be like https://data.example.com/headwater, "
            "with no password and no query. A token goes in HEADWATER_TOKEN.",
            "url",
        )
    return url
