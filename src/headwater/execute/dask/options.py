"""What people set for the Dask executor: the cluster's address and the length of a lease."""

import contextlib
import os
from urllib.parse import urlsplit

from headwater.model.errors import UsageError
from headwater.model.names import redact
from headwater.model.times import parse_duration

_DEFAULT_LEASE = "15s"
_MIN_LEASE_SECONDS = 2.0
_SCHEMES = {"dask": "tcp", "tcp": "tcp", "tls": "tls"}


def address_of(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.scheme in _SCHEMES and parts.hostname and "@" not in parts.netloc:
            port = "" if parts.port else ":8786"
            return f"{_SCHEMES[parts.scheme]}://{parts.netloc}{port}"
    raise UsageError(
        f"Unknown executor {redact(url)!r}. Use local, dask://host:port or tls://host:port.",
        "executor",
    )


def configured_lease_seconds() -> float:
    try:
        seconds = parse_duration(os.environ.get("HEADWATER_LEASE") or _DEFAULT_LEASE)
    except ValueError as error:
        raise UsageError(f"HEADWATER_LEASE: {error}") from None
    if seconds < _MIN_LEASE_SECONDS:
        raise UsageError(f"HEADWATER_LEASE must be at least {_MIN_LEASE_SECONDS:.0f}s.")
    return seconds
