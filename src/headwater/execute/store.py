"""The value store: immutable files that steps return, and the logs of attempts.

    store.json                                   {"format": 1}
    values/<attempt // 1000>/<attempt>-<random>.parquet or .pickle
    logs/<run>/<attempt>.log

A crash can leave a value that the ledger never heard of, which `gc` removes. It cannot leave the
ledger pointing at part of a file, because a value is durable before its attempt reports.
"""

import contextlib
import errno
import hashlib
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from headwater.execute import formats
from headwater.execute.files import LocalFiles, StoredFile, open_files
from headwater.execute.lazy import Snapshots
from headwater.model.errors import HeadwaterError
from headwater.model.names import redact
from headwater.model.records import Value

if TYPE_CHECKING:
    from headwater.execute.printed_rows import PrintedRows

FORMAT = 1
MAX_PREVIEW_BYTES = 256 << 20
_MARKER = "store.json"


class StoreError(HeadwaterError):
    """The store, or a value in it, cannot be used."""


class StoreUnavailable(StoreError):
    """The store is full, or cannot be reached. That may pass."""


class Unstorable(StoreError):
    """No format can hold a value."""

    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(
            f"The returned {kind} cannot be stored ({cause}). "
            "Return a table (fetch a relation or a cursor first) or something that pickle can "
            "save, or write it yourself and return None."
        )
        self.cause = cause


class DamagedValue(StoreError):
    """A value's file is missing, is not what was written, or cannot be loaded."""


class UnloadableValue(DamagedValue):
    """The file is whole, but today's code and libraries cannot make the value from it."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


class Preview(NamedTuple):
    columns: list[str]
    rows: list[list[object]]
    total_rows: int


class _Marker(msgspec.Struct):
    format: int


class Store:
    """Making one touches nothing. Each use first refuses a store from a newer release."""

    def __init__(self, url: str) -> None:
        self.files = open_files(url)
        #: An absolute path or a URL, which means the same in every working directory.
        self.url = self.files.root if isinstance(self.files, LocalFiles) else url
        self._marked = False

    def check(self) -> None:
        """Raise `StoreError` unless this release can use the store. It writes nothing."""
        if self._marked:
            return
        with self.reaching("read"):
            try:
                data = self.files.read(_MARKER)
            except FileNotFoundError:
                return
        try:
            found = msgspec.json.decode(data, type=_Marker).format
        except msgspec.DecodeError:
            raise StoreError(
                f"{self._show(_MARKER)} is not Headwater's, or is damaged. "
                "Remove it, or set HEADWATER_STORE to another place."
            ) from None
        if found > FORMAT:
            raise StoreError(
                f"The value store {redact(self.url)} is from a newer Headwater (format {found}; "
                f"this release knows {FORMAT}). It was left untouched. Upgrade Headwater."
            )
        self._marked = True

    def prepare(self) -> None:
        """Get ready to write, and mark a new store with its format."""
        self.check()
        if not self._marked:
            with self.reaching("write to"):
                self.files.write(_MARKER, msgspec.json.encode(_Marker(FORMAT)) + b"\n")
            self._marked = True

    def put(self, attempt: int, value: object, snapshots: Snapshots | None = None) -> Value | None:
        """Store a value durably. None takes no file."""
        if value is None:
            return None
        try:
            format, data = formats.encode(value, snapshots)
        except Exception as error:
            raise Unstorable(type(value).__name__, _describe(error)) from None
        suffix = "parquet" if formats.is_parquet(format) else "pickle"
        path = f"values/{attempt // 1000}/{attempt}-{os.urandom(8).hex()}.{suffix}"
        self.prepare()
        with self.reaching("write to"):
            self.files.write(path, data, unseen=True)
        return Value(path, format, len(data), _checksum(data))

    def get(self, value: Value) -> object:
        data = self.read(value)
        try:
            return formats.decode(value.format, data)
        except (MemoryError, HeadwaterError):  # a rebuild would not cure these
            raise
        except Exception as error:
            raise UnloadableValue(
                f"{self._show(value.path)} is intact but cannot be loaded ({_describe(error)}), "
                "as when the code or the libraries that made it have changed. If it is not "
                "rebuilt by itself, use `headwater run --force`",
                _describe(error),
            ) from None

    def preview(
        self, value: Value, rows: int = 20, as_text: bool = False
    ) -> "Preview | PrintedRows | None":
        """Return the start of a Parquet value; None for a pickle or a very large file.

        `as_text` gives each cell as it is printed. JSON would lose infinities and zones.
        """
        if not formats.is_parquet(value.format) or value.size > MAX_PREVIEW_BYTES:
            return None
        from headwater.execute.printed_rows import printed_rows  # which no worker needs

        data = self.read(value)
        try:
            if as_text:
                return printed_rows(value.format, data, rows)
            return Preview(*formats.first_rows(data, rows))
        except (MemoryError, HeadwaterError):
            raise
        except Exception as error:  # polars has types that Arrow lacks
            raise StoreError(f"pyarrow cannot read the table ({_describe(error)}).") from None

    def list_values(self) -> Iterator[StoredFile]:
        """Yield every value file, and any part of one that a crash left."""
        return self._list("values")

    def list_logs(self) -> Iterator[tuple[int, StoredFile]]:
        """Yield every log with the id of its run."""
        for file in self._list("logs"):
            if (run := file.path.split("/")[1]).isdecimal():
                yield int(run), file

    def delete_values(self, paths: Iterable[str]) -> None:
        self.check()
        with self.reaching("delete from"):
            self.files.delete(list(paths))

    def delete_logs(self, run: int) -> int:
        """Remove the logs of a run, and return the bytes freed."""
        logs = list(self._list(f"logs/{run}"))
        with self.reaching("delete from"):
            self.files.delete([log.path for log in logs])
        if isinstance(self.files, LocalFiles):
            with contextlib.suppress(OSError):
                os.rmdir(self.files.locate(f"logs/{run}"))
        return sum(log.size for log in logs)

    @contextlib.contextmanager
    def reaching(self, verb: str) -> Iterator[None]:
        """Turn whatever the file system raises into a message for people."""
        try:
            yield
        except HeadwaterError:
            raise
        except Exception as error:  # fsspec passes on the errors of each service's own client
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                message = (
                    f"The value store {self.url} is full ({error.strerror}). "
                    "Free some space, for example with `headwater gc`."
                )
            else:
                message = (
                    f"Cannot {verb} the value store {self.url} ({_describe(error)}). "
                    "Check HEADWATER_STORE, and that this machine can reach it and may use it."
                )
            raise StoreUnavailable(redact(message)) from None

    def _list(self, folder: str) -> Iterator[StoredFile]:
        self.check()
        with self.reaching("list"):
            yield from self.files.list(folder)

    def read(self, value: Value) -> bytes:
        """Return a value's file as it was written."""
        self.check()
        with self.reaching("read"):
            try:
                data = self.files.read(value.path)
            except FileNotFoundError:
                raise DamagedValue(f"{self._show(value.path)} is missing") from None
        if len(data) != value.size:
            raise DamagedValue(f"{self._show(value.path)} has {len(data)} bytes, not {value.size}")
        if _checksum(data) != value.checksum:
            raise DamagedValue(f"{self._show(value.path)} does not match its checksum")
        return data

    def _show(self, path: str) -> str:
        return redact(f"{self.url.rstrip('/')}/{path}")


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
