"""Records as JSON bodies, and users' text as indexed columns, whatever that text holds."""

import hashlib
import json
from typing import Any, Generic, TypeVar

import msgspec

from headwater.model.commands import Command, Reply
from headwater.model.errors import UsageError
from headwater.model.facts import Fact
from headwater.model.records import Alert, Attempt, Request, Run, Slot, Update

T = TypeVar("T")

# Three such columns fit in the 2,704 bytes that PostgreSQL allows an index entry.
MAX_COLUMN_BYTES = 600
_DIGESTED = "\x01"

_encode = msgspec.json.Encoder(enc_hook=repr).encode


def column(text: str) -> str:
    """Return what stands for a text in a column: itself, or a digest if a database may refuse it.

    Such a column is only compared. The text itself is read back from the body.
    """
    try:
        size = len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        return digest(text)
    if size > MAX_COLUMN_BYTES or "\0" in text or _DIGESTED in text:
        return digest(text)
    return text


def digest(text: str) -> str:
    return _DIGESTED + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def encode(record: object) -> str:
    """Return a body from which the record is read back unchanged."""
    try:
        body = _encode(record)
        if b"null" not in body:
            return body.decode()
    except UnicodeEncodeError:
        pass
    # msgspec refuses lone surrogates, and writes NaN and infinity as a null that no float field
    # would take back. The standard library is slower and keeps them all.
    plain = msgspec.to_builtins(record, enc_hook=repr, str_keys=True)
    return json.dumps(plain, separators=(",", ":"))


def encode_command(command: Command) -> str:
    """Return strict JSON, so that what comes from outside can be passed on to any process."""
    try:
        try:
            return _encode(command).decode()
        except UnicodeEncodeError:
            return _encode(_spell_out(msgspec.to_builtins(command, enc_hook=repr))).decode()
    except RecursionError:
        raise UsageError("The JSON is nested too deeply to store. Flatten it.") from None


def _spell_out(value: object) -> object:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_spell_out(key): _spell_out(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spell_out(item) for item in value]
    return value


class Decoder(Generic[T]):
    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._strict = msgspec.json.Decoder(kind).decode

    def one(self, body: str) -> T:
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


ALERT = Decoder[Alert](Alert)
ATTEMPT = Decoder[Attempt](Attempt)
COMMAND = Decoder[Command](Command)
CURSOR_ENTRY = Decoder[tuple[str, str]](tuple[str, str])
FACT = Decoder[Fact](Fact)
REPLY = Decoder[Reply](Reply)
REQUEST = Decoder[Request](Request)
RUN = Decoder[Run](Run)
SLOT = Decoder[Slot](Slot)
UPDATE = Decoder[Update](Update)
