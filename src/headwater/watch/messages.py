"""A message's body as an update's extra, and the partition that it names."""

import base64
from collections.abc import Sequence
from typing import Any

import msgspec

from headwater.model.errors import UsageError
from headwater.model.watch import BINARY_BODY
from headwater.watch.api import Site
from headwater.watch.partitioning import keys_for

MAX_JSON_DEPTH = 64


def read_body(body: str | bytes | None) -> dict[str, Any]:
    """Return a JSON object as it is, and anything else under "body"."""
    if body is None:
        return {"body": None}
    if isinstance(body, bytes):
        if not _is_text(body):
            return {BINARY_BODY: base64.b64encode(body).decode()}
        body = body.decode()
    try:
        value = msgspec.json.decode(body.removeprefix("\ufeff"))
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return {"body": body}
    if _too_deep(value):
        return {"body": body}
    return value if isinstance(value, dict) else {"body": value}


def keys_of(extra: dict[str, Any], fields: Sequence[str], site: Site) -> Sequence[str | None]:
    """Return the partitions that a message is for, or raise `UsageError`."""
    if not site.partitions:
        return [None]
    for field in fields:
        if field not in extra:
            raise UsageError(
                f"It has no field {field!r}. Set partition_by to the field that holds the key."
            )
    return keys_for(site.partitions, [extra[field] for field in fields], site.clock())


def _is_text(body: bytes) -> bool:
    try:
        return "\0" not in body.decode()
    except UnicodeDecodeError:
        return False


def _too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        level = [
            inner
            for each in level
            if isinstance(each, dict | list)
            for inner in (each.values() if isinstance(each, dict) else each)
        ]
        if not level:
            return False
    return True
