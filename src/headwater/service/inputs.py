"""Check what people and programs send, before it is stored."""

from typing import Any

import msgspec

from headwater.model.commands import MAX_EXTRA_BYTES, NewUpdate
from headwater.model.errors import UsageError
from headwater.model.keys import parse_key
from headwater.model.names import without_tokens
from headwater.model.topology import Topology

MAX_NESTING = 64
MAX_ID_LENGTH = 512


def checked_object(value: object, field: str) -> dict[str, Any] | None:
    """Return a JSON object of a size and depth that can be stored and shown."""
    if value is None:
        return None
    if not isinstance(value, dict):
        raise UsageError(f'{field} must be a JSON object, such as {{"rows": 10}}.', field)
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
        inside = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
        if not level:
            break
    else:
        raise UsageError(f"{field} is nested more than {MAX_NESTING} levels deep.", field)
    try:
        encoded = msgspec.json.encode(value)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{field} cannot be stored as JSON: {error}.", field) from None
    if (size_bytes := len(encoded)) > MAX_EXTRA_BYTES:
        raise UsageError(
            f"{field} takes {size_bytes:,} bytes and the limit is {MAX_EXTRA_BYTES:,}. "
            "Keep the data elsewhere and pass its location.",
            field,
        )
    _refuse_token(encoded.decode(), field)
    return value


def _refuse_token(text: str | None, field: str) -> None:
    if text and without_tokens(text) != text:
        raise UsageError(
            f"{field} holds a Headwater token, which the ledger would keep in clear. "
            "Give a job its token in an environment variable.",
            field,
        )


def checked_update(topology: Topology, update: NewUpdate) -> NewUpdate:
    """Return an update with its asset's name and its canonical key."""
    asset = topology.asset(update.asset)
    checked_object(update.extra, "extra")
    _refuse_token(update.partition, "partition")
    _refuse_token(update.data_version, "data_version")
    _refuse_token(update.receipt, "id")
    for field, text in (("id", update.receipt), ("data_version", update.data_version)):
        if text is not None and not (0 < len(text) <= MAX_ID_LENGTH and text.isprintable()):
            raise UsageError(f"{field} must be 1 to {MAX_ID_LENGTH} printable characters.", field)
    key = parse_key(asset.partitions, update.partition) if update.partition else None
    return msgspec.structs.replace(update, asset=asset.name, partition=key)
