"""What an attempt printed. A log only grows, so a reader can follow it by offset."""

import codecs
import contextlib
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from headwater.execute.files import LocalFiles
from headwater.execute.redaction import harmless_start, scrub
from headwater.execute.store import Store, StoreError
from headwater.model.errors import HeadwaterError

HEAD_BYTES = 8 << 20
TAIL_BYTES = 1 << 20
_LINE_BYTES = 64 << 10  # a longer line is written before it ends
_SECRET_BYTES = 4 << 10  # how far from a cut a secret may reach
_UPLOAD_WAIT_SECONDS = 10.0
_logger = logging.getLogger(__name__)


def _path(run: int, attempt: int) -> str:
    return f"logs/{run:d}/{attempt:d}.log"


def read_log(
    store: Store, run: int, attempt: int, offset: int = 0, limit: int = 1 << 20
) -> tuple[str, int]:
    """Return up to `limit` bytes of a log as text, and the offset from which to go on.

    `attempt` is the attempt's id. One that has printed nothing has an empty log.
    """
    store.check()
    with store.reaching("read"):
        try:
            data = store.files.read(_path(run, attempt), offset, max(limit, 4))
        except FileNotFoundError:
            return "", offset
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(data)
    return text, offset + len(data) - len(decoder.getstate()[0])


class LogWriter:
    """Keeps the head of the output as it comes, and its tail once it ends.

    Secrets are removed from whole lines, so that none slips through in two halves. Of a line
    that has yet to end, the start that can hold none is written at once. A log that cannot be
    stored never fails its attempt.
    """

    def __init__(self, store: Store, run: int, attempt: int, secrets: Sequence[str]) -> None:
        path = _path(run, attempt)
        files = store.files
        self._sink = (
            _Append(store, files.locate(path))
            if isinstance(files, LocalFiles)
            else _Upload(store, path)
        )
        self._secrets = secrets
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._room_bytes = HEAD_BYTES
        self._tail: deque[bytes] = deque()
        self._tail_bytes = 0
        self._dropped_bytes = 0
        self._open_line = b""
        self._written_early = ""  # of the open line

    def write(self, data: bytes) -> None:
        if self._room_bytes <= 0:
            self._tail.append(data)
            self._tail_bytes += len(data)
            while self._tail_bytes - len(self._tail[0]) >= TAIL_BYTES:
                dropped = len(self._tail.popleft())
                self._tail_bytes -= dropped
                self._dropped_bytes += dropped
            return
        data = self._open_line + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - end > _LINE_BYTES:
            end = data.rfind(b" ", end, -_SECRET_BYTES) + 1 or len(data) - _SECRET_BYTES
        self._open_line = data[end:]
        self._room_bytes -= end
        self._keep(data[:end])
        if self._room_bytes <= 0:
            self._sink.write(
                b"\n[The log is at its limit. Its end follows when the attempt ends.]\n"
            )
            rest, self._open_line = self._open_line, b""
            self.write(rest)
        elif 0 < len(self._open_line) <= _SECRET_BYTES:
            begun = self._decoder.getstate()[0]  # a long line may be cut inside a character
            line, _ = codecs.utf_8_decode(begun + self._open_line, "replace", False)
            start = harmless_start(line, self._secrets)
            if len(start) > len(self._written_early):
                self._sink.write(start[len(self._written_early) :].encode())
                self._written_early = start

    def finish(self, then: Callable[[], None]) -> None:
        """Store the rest and call `then`, at once or from another thread."""
        rest = self._open_line + b"".join(self._tail)
        if self._dropped_bytes:
            start = rest.find(b"\n", 0, _SECRET_BYTES) + 1 or _SECRET_BYTES
            self._sink.write(f"[{self._dropped_bytes + start:,} bytes left out]\n".encode())
            rest = rest[start:]
        self._keep(rest, final=True)
        self._sink.close(then)

    def _keep(self, data: bytes, final: bool = False) -> None:
        if text := self._decoder.decode(data, final):
            text = scrub(text, self._secrets)
            if early := self._written_early:
                written = os.path.commonprefix([early, text])  # noqa: RUF071, as it is no path
                text, self._written_early = text.removeprefix(written), ""
            self._sink.write(text.encode())


class _Append:
    def __init__(self, store: Store, target: str) -> None:
        self._store = store
        self._descriptor: int | None = None
        with self._guard():
            store.prepare()
            os.makedirs(os.path.dirname(target), exist_ok=True)
            self._descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)

    def write(self, data: bytes) -> None:
        with self._guard():
            while data and self._descriptor is not None:
                data = data[os.write(self._descriptor, data) :]

    def close(self, then: Callable[[], None]) -> None:
        self._release()
        then()

    def _release(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(self._descriptor)
            self._descriptor = None

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            with self._store.reaching("write to"):
                yield
        except StoreError as error:
            _logger.warning("A log was cut short. %s", error)
            self._release()


class _Upload:
    """Object stores cannot append, so a thread puts the whole log again as it grows."""

    def __init__(self, store: Store, path: str) -> None:
        self._store = store
        self._path = path
        self._data = bytearray()
        self._grown = threading.Event()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._upload, name="headwater-log", daemon=True)
        self._thread.start()

    def write(self, data: bytes) -> None:
        self._data += data
        self._grown.set()

    def close(self, then: Callable[[], None]) -> None:
        def wait() -> None:
            self._thread.join(_UPLOAD_WAIT_SECONDS)
            then()

        self._ended.set()
        self._grown.set()
        threading.Thread(target=wait, name="headwater-log-end").start()

    def _upload(self) -> None:
        stored_bytes = 0
        last = False
        while not last:
            self._grown.wait()
            last = self._ended.wait(0.5 + stored_bytes / 1e6)  # a long log is put less often
            if not last:
                self._grown.clear()
                last = self._ended.is_set()
            data = bytes(self._data)
            try:
                if len(data) > stored_bytes:
                    self._store.prepare()
                    with self._store.reaching("write to"):
                        self._store.files.write(self._path, data)
                    stored_bytes = len(data)
            except HeadwaterError as error:
                self._grown.set()
                if last:
                    _logger.warning("A log was cut short. %s", error)
