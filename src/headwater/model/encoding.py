"""Records as JSON from which they are read back unchanged, whatever text and numbers they hold."""

import json
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")

strict = msgspec.json.Encoder(enc_hook=repr).encode


def encode(record: object) -> str:
    """Return a body from which the record is read back unchanged."""
    try:
        body = strict(record)
        if b"null" not in body:
            return body.decode()
    except UnicodeEncodeError:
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
