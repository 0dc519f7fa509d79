"""Tells one DuckDB file from another, where the profile's relative path cannot.

Such a path leads elsewhere in each copy of a project, and the full path changes when a project is
only moved. So the file gets a random id, which a note beside it keeps.
"""

import contextlib
import fcntl
import os
import uuid
from pathlib import Path

import msgspec
from msgspec import Struct, json


class _Note(Struct, frozen=True):
    id: str
    file: bytes  # where the database was last seen. A path need not be text.
    made: bool  # it has existed. The id is needed before that, for the first load.


def identity(file: Path) -> str:
    """Return the file's id, which is new if it is not the database that was here or moved here."""
    path = file.with_name(f".{file.name}.id")
    with contextlib.suppress(OSError):  # one who may only read can still learn it
        if (note := _read(path.read_bytes())) and note == _brought_up_to_date(note, file):
            return note.id
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as kept:
            fcntl.flock(kept, fcntl.LOCK_EX)
            note = _brought_up_to_date(_read(path.read_bytes()), file)
            kept.truncate(0)
            kept.write(json.encode(note))
    except OSError:
        return str(file)
    return note.id


def _read(data: bytes) -> _Note | None:
    try:
        return json.decode(data, type=_Note)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def _brought_up_to_date(note: _Note | None, file: Path) -> _Note:
    id = note.id if note and _is_of(note, file) else uuid.uuid4().hex
    return _Note(id, bytes(file), os.path.exists(file))


def _is_of(note: _Note, file: Path) -> bool:
    if not os.path.exists(file):
        return note.file == bytes(file) and not note.made
    # While the original is there this one is a copy, which may lack what was built since.
    return not os.path.exists(note.file) or os.path.samefile(note.file, file)
