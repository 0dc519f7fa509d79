"""Reading requests and writing JSON. A bad request is refused with the field to blame."""

import asyncio
import re
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from headwater.model.errors import (
    ForbiddenError,
    HeadwaterError,
    NotFoundError,
    UsageError,
    suggest,
)

MAX_BODY_BYTES = 1024 * 1024
BODY_WAIT_SECONDS = 30

Shape = TypeVar("Shape", bound=Struct)

_NAMED = re.compile(r"(missing required|unknown) field `(.*)`", re.DOTALL)
_PLACE = re.compile(r" - at `\$\.(\w+).*`$")
#: The layers below blame an idea. These are the fields by which requests give each.
_FIELDS_OF = {
    "job": ("name", "asset", "selection"),
    "asset": ("name",),
    "name": ("asset", "job"),
    "run": ("id",),
    "request": ("id",),
    "partition": ("from", "to"),
}


class Problem(Struct):
    """Why a request was refused, and the field to blame if there is one."""

    error: str
    field: str | None = None


class Refusal(HeadwaterError):
    """An error that has a status of its own."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.field = field


def status_of(error: HeadwaterError) -> int:
    if isinstance(error, Refusal):
        return error.status
    if isinstance(error, ForbiddenError):
        return 403
    if isinstance(error, NotFoundError):
        return 404
    return 400 if isinstance(error, UsageError) else 503


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def problem_response(error: HeadwaterError) -> Response:
    status = status_of(error)
    response = json_response(Problem(str(error), getattr(error, "field", None)), status)
    if status in (429, 503):
        response.headers["retry-after"] = "1"
    if status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


def field_to_blame(error: UsageError, given: Struct) -> str | None:
    """Return an error's field as this request spells it."""
    fields = dict(zip(given.__struct_encode_fields__, msgspec.structs.astuple(given), strict=True))
    if error.field in fields:
        return error.field
    suspects = [name for name in _FIELDS_OF.get(error.field or "", ()) if name in fields]
    quoted = [name for name in suspects if repr(fields[name]) in str(error)]
    longest_first = sorted(suspects, key=lambda name: -len(str(fields[name] or "")))
    return next(iter(quoted or longest_first), error.field)


def too_large() -> Refusal:
    message = "The body is over the limit of 1 MiB. Send a URI in place of the data."
    return Refusal(413, message, "body")


async def read_bytes(request: Request) -> bytes:
    """Return the body. A declared length was checked already; a chunked body is counted here."""
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_WAIT_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise too_large()
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"The body did not arrive within {BODY_WAIT_SECONDS} s.") from None
    return bytes(body)


async def read_body(request: Request, shape: type[Shape]) -> Shape:
    """Return a JSON body and the path's parameters as `shape`. No body is an empty object."""
    body = await read_bytes(request)
    try:
        fields = msgspec.json.decode(body.decode("utf-8-sig").strip() or "{}")
    except RecursionError:
        raise UsageError("The body is nested too deeply. Flatten it.", "body") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"The body is not JSON in UTF-8: {error}.", "body") from None
    if not isinstance(fields, dict):
        names = ", ".join(shape.__struct_encode_fields__)
        raise UsageError(f"The body must be a JSON object. Its fields are: {names}.", "body")
    if request.path_params:  # such a route has always taken its fields from the query too
        return _convert(fields | _query(request), shape, strict=False)
    return _convert(fields, shape, strict=True)


def read_query(request: Request, shape: type[Shape]) -> Shape:
    """Return the query and the path's parameters as `shape`. An empty one counts as absent."""
    return _convert(_query(request), shape, strict=False)


def _query(request: Request) -> dict[str, Any]:
    given = {name: value for name, value in request.query_params.items() if value.strip()}
    if len(terms := request.query_params.getlist("selection")) > 1:
        return given | {"selection": terms} | request.path_params
    return given | request.path_params


def _convert(fields: dict[str, Any], shape: type[Shape], *, strict: bool) -> Shape:
    try:
        return msgspec.convert(fields, shape, strict=strict)
    except msgspec.ValidationError as error:
        raise _invalid(str(error), shape.__struct_encode_fields__) from None


def _invalid(message: str, known: tuple[str, ...]) -> UsageError:
    if place := _PLACE.search(message):
        reason = message[: place.start()][:200].replace("`", "")
        return UsageError(f"The field {place[1]!r} is not valid. {reason}.", place[1])
    if (named := _NAMED.search(message)) is None:
        return UsageError(f"{message[:200]}.")
    name = named[2][:80]
    if named[1] == "unknown":
        hint = suggest(name, known) or f" The fields are: {', '.join(known) or 'none'}."
        return UsageError(f"There is no field {name!r}.{hint}", name)
    return UsageError(f"The field {name!r} is required.", name)
