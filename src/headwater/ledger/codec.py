"""Records as JSON bodies, and users' text as indexed columns, whatever that text holds."""

import hashlib
from functools import lru_cache

import msgspec

from headwater.model.commands import Command, Reply
from headwater.model.encoding import Decoder as Decoder
from headwater.model.encoding import encode as encode
from headwater.model.encoding import strict
from headwater.model.errors import UsageError
from headwater.model.facts import Fact
from headwater.model.records import Alert, Attempt, CheckRecord, Request, Run, Slot, Update

# Three such columns fit in the 2,704 bytes that PostgreSQL allows an index entry.
MAX_COLUMN_BYTES = 600
_DIGESTED = "\x01"


@lru_cache(maxsize=1024)  # a commit has the same few names in many rows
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


def encode_command(command: Command) -> str:
    """Return strict JSON, so that what comes from outside can be passed on to any process."""
    try:
        try:
            return strict(command).decode()
        except UnicodeEncodeError:
            return strict(_spell_out(msgspec.to_builtins(command, enc_hook=repr))).decode()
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


ALERT = Decoder[Alert](Alert)
ATTEMPT = Decoder[Attempt](Attempt)
CHECK = Decoder[CheckRecord](CheckRecord)
COMMAND = Decoder[Command](Command)
CURSOR_ENTRY = Decoder[tuple[str, str]](tuple[str, str])
FACT = Decoder[Fact](Fact)
REPLY = Decoder[Reply](Reply)
REQUEST = Decoder[Request](Request)
RUN = Decoder[Run](Run)
SLOT = Decoder[Slot](Slot)
UPDATE = Decoder[Update](Update)
