"""The few file operations that the store needs, on a local folder or through fsspec."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from headwater.model.errors import import_extra
from headwater.model.names import is_uri


class StoredFile(NamedTuple):
    path: str  # relative to the store, as in `Value.path`
    size: int
    modified: float


class Files(Protocol):
    def read(self, path: str, offset: int = 0, limit: int | None = None) -> bytes:
        """Raises `FileNotFoundError` only if the store answers that there is no such file."""

    def write(self, path: str, data: bytes, *, unseen: bool = False) -> None:
        """Store a whole file durably. Nobody sees part of it.

        `unseen` says that nobody knows the name yet, which saves a rename and its journal commit.
        """

    def list(self, folder: str) -> Iterator[StoredFile]: ...

    def delete(self, paths: "Paths") -> None:
        """Remove files; those that are gone already are no error."""


Paths = list[str]


def open_files(url: str) -> Files:
    if url[:7].lower() == "file://":
        return LocalFiles(url[7:])
    return RemoteFiles(url) if is_uri(url) else LocalFiles(url)


class LocalFiles:
    def __init__(self, root: str) -> None:
        self.root = os.path.abspath(os.path.expanduser(root))

    def locate(self, path: str) -> str:
        return os.path.join(self.root, path)

    def read(self, path: str, offset: int = 0, limit: int | None = None) -> bytes:
        with open(self.locate(path), "rb") as file:
            file.seek(offset)
            return file.read(limit)

    def write(self, path: str, data: bytes, *, unseen: bool = False) -> None:
        target = self.locate(path)
        folder = os.path.dirname(target)
        _make_folder(folder)
        draft = target if unseen else f"{target}.{os.urandom(4).hex()}.part"
        try:
            with open(draft, "xb") as file:
                file.write(data)
                file.flush()
                _sync(file.fileno())
            if not unseen:
                os.replace(draft, target)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(draft)
            raise
        _sync_folder(folder)

    def list(self, folder: str) -> Iterator[StoredFile]:
        for parent, _, names in os.walk(self.locate(folder)):
            relative = os.path.relpath(parent, self.root)
            for name in names:
                try:
                    info = os.stat(os.path.join(parent, name))
                except FileNotFoundError:
                    continue
                yield StoredFile(f"{relative}/{name}", info.st_size, info.st_mtime)

    def delete(self, paths: Paths) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.locate(path))


def _make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        _make_folder(parent)
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder)
        _sync_folder(parent)


def _sync(descriptor: int) -> None:
    """On macOS a plain fsync stops at the drive's cache, where the ledger's does not."""
    if (full := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        try:
            fcntl.fcntl(descriptor, full)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):  # network shares
                raise
    os.fsync(descriptor)


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


class RemoteFiles:
    """Connects on first use, so that it can be made before a fork."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._opened: tuple[Any, str] | None = None

    def _locate(self, path: str) -> tuple[Any, str]:
        if self._opened is None:
            import fsspec

            options: dict[str, Any] = {"use_listings_cache": False}
            scheme, _, rest = self._url.partition("://")
            if (scheme := scheme.lower()) in ("s3", "s3a", "s3n"):
                scheme = "s3"
                import_extra("s3fs", "s3", "A value store on S3")
                # s3fs retries on top of botocore; together they take minutes to give up.
                own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
                options["config_kwargs"] = {"retries": {"total_max_attempts": 1}, **own}
            self._opened = fsspec.core.url_to_fs(f"{scheme}://{rest}", **options)
        system, root = self._opened
        return system, f"{root.rstrip('/')}/{path}"

    def read(self, path: str, offset: int = 0, limit: int | None = None) -> bytes:
        system, target = self._locate(path)
        if limit is None:
            return bytes(system.cat_file(target, start=offset or None))
        end = min(system.size(target), offset + limit)  # S3 refuses a range past the end
        return bytes(system.cat_file(target, start=offset, end=end)) if end > offset else b""

    def write(self, path: str, data: bytes, *, unseen: bool = False) -> None:
        system, target = self._locate(path)
        # Object stores, which are the asynchronous ones, have no folders and would make a bucket.
        if not system.async_impl:
            system.makedirs(target.rpartition("/")[0], exist_ok=True)
        system.pipe_file(target, data)

    def list(self, folder: str) -> Iterator[StoredFile]:
        system, target = self._locate(folder)
        for name, info in system.find(target, detail=True).items():
            stamps = (info.get(key) for key in ("LastModified", "last_modified", "mtime"))
            stamp = next(filter(None, stamps), None) or system.modified(name)
            modified = stamp.timestamp() if isinstance(stamp, datetime) else float(stamp)
            yield StoredFile(folder + name[len(target) :], info["size"], modified)

    def delete(self, paths: Paths) -> None:
        for path in paths:
            system, target = self._locate(path)
            with contextlib.suppress(FileNotFoundError):
                system.rm_file(target)
