"""The sign-in page, which trades the token for a cookie."""

import time
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from headwater.web.guard import SESSION_COOKIE, SESSION_SECONDS, SIGN_IN, Policy
from headwater.web.render import render
from headwater.web.wire import read_bytes


def routes(policy: Policy) -> list[Route]:
    async def sign_in(request: Request) -> Response:
        onward = RedirectResponse(_own_path(request.query_params.get("next", "")), 303)
        if policy.token is None:
            return onward
        if request.method != "POST":
            return render(request, "sign_in.html", {"refused": False})
        form = parse_qs((await read_bytes(request)).decode(errors="replace"))
        if not policy.is_token(form.get("token", [""])[0]):
            return render(request, "sign_in.html", {"refused": True}, 401)
        onward.set_cookie(
            SESSION_COOKIE,
            policy.session(int(time.time()) + SESSION_SECONDS),
            max_age=SESSION_SECONDS,
            httponly=True,
            # Behind a proxy that ends TLS, only the browser knows that the site is https.
            secure=request.headers.get("origin", "").startswith("https:"),
        )
        return onward

    async def sign_out(request: Request) -> Response:
        response = RedirectResponse(SIGN_IN, 303)
        response.delete_cookie(SESSION_COOKIE)
        return response

    return [
        Route(SIGN_IN, sign_in, methods=["GET", "POST"]),
        Route("/sign-out", sign_out, methods=["POST"]),
    ]


def _own_path(path: str) -> str:
    """Return a path of this site: a link to the sign-in page must not lead on to another."""
    plain = path.isprintable() and "\\" not in path
    return path if plain and path.startswith("/") and not path.startswith("//") else "/"
