"""Records as JSON from which they are read back unchanged, whatever text and numbers they hold."""

import json
import re
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")

strict = msgspec.json.Encoder(enc_hook=repr).encode
# JSON has one null for None, NaN and infinity, and MessagePack tells them apart: this is how it
# begins a float that is not finite. Other bytes that look the same only cost the slower way.
_packed = msgspec.msgpack.Encoder(enc_hook=repr).encode
_NOT_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")


def encode(record: object) -> str:
    """Return a body from which the record is read back unchanged."""
    try:
        body = strict(record)
        if b"null" not in body or not _NOT_FINITE.search(_packed(record)):
            return body.decode()
    except (UnicodeEncodeError, OverflowError):
        pass
    # msgspec refuses lone surrogates, and writes NaN and infinity as a null that no float field
    # would take back. The standard library is slower and keeps them all.
    plain = msgspec.to_builtins(record, enc_hook=repr, str_keys=True)
    return json.dumps(plain, separators=(",", ":"))


class Decoder(Generic[T]):
    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._strict = msgspec.json.Decoder(kind).decode

    def one(self, body: str | bytes | bytearray) -> T:
        record: T
        try:
            record = self._strict(body)
        except msgspec.DecodeError:
            record = msgspec.convert(json.loads(body), self._kind, str_keys=True)
        return record

    def first(self, rows: list[Any]) -> T | None:
        return self.one(rows[0][0]) if rows else None

    def all(self, rows: list[Any]) -> list[T]:
        return [self.one(row[0]) for row in rows]
