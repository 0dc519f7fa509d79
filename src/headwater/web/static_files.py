"""Styles, scripts and the icon. Their URLs change with their content, so browsers keep them."""

import zlib
from functools import cache
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def _files() -> dict[str, bytes]:
    paths = sorted(Path(__file__).with_name("static").iterdir())
    return {path.name: path.read_bytes() for path in paths if path.suffix in _MEDIA_TYPES}


@cache
def version() -> str:
    return f"{zlib.crc32(b''.join(_files().values())):08x}"


def url(name: str) -> str:
    return f"/static/{version()}/{name}"


async def serve(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _files():
        raise HTTPException(404)
    current = request.path_params["version"] == version()
    return Response(
        _files()[name],
        media_type=_MEDIA_TYPES[Path(name).suffix],
        headers={"cache-control": "max-age=31536000, immutable" if current else "no-store"},
    )
