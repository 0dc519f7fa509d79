"""The first rows of tables, read in a passing process.

pyarrow doubles the memory of a process that imports it, and cannot be unloaded.
"""

import os
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from multiprocessing.connection import Connection, Pipe
from subprocess import DEVNULL, Popen

import msgspec

from headwater.execute import formats
from headwater.execute.store import Preview, Store, StoreError
from headwater.model.errors import HeadwaterError
from headwater.model.records import Value

LINGER_SECONDS = 10.0  # so that going from one asset to the next pays for one start
PATIENCE_SECONDS = 60.0
_KEPT_PREVIEWS = 16


class PreviewingStore(Store):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._turn = threading.Lock()
        self._reader: tuple[Popen[bytes], Connection] | None = None
        self._dismissal: threading.Timer | None = None
        # A value never changes, and an open page asks for it again every few seconds.
        self._remembered = lru_cache(_KEPT_PREVIEWS)(self._ask)

    def preview(self, value: Value, rows: int = 20) -> Preview | None:
        return self._remembered(value, rows) if formats.is_parquet(value.format) else None

    def _ask(self, value: Value, rows: int) -> Preview | None:
        with self._turn:
            if self._dismissal is not None:
                self._dismissal.cancel()
            _, pipe = self._reader = self._reader or _start()
            answer = None
            # The store's URL may hold secrets, so it goes by pipe.
            with suppress(EOFError, OSError):
                pipe.send_bytes(msgspec.msgpack.encode((self.url, value, rows)))
                answer = pipe.recv_bytes() if pipe.poll(PATIENCE_SECONDS) else None
            if answer is None:
                self._end_reader()
                raise StoreError("The table could not be read. The server's log may say why.")
            self._dismissal = threading.Timer(LINGER_SECONDS, self._dismiss)
            self._dismissal.daemon = True
            self._dismissal.start()
        found: Preview | str | None = msgspec.msgpack.decode(answer, type=Preview | str | None)
        if isinstance(found, str):
            raise StoreError(found)
        return found

    def _dismiss(self) -> None:
        with self._turn:
            self._end_reader()

    def _end_reader(self) -> None:
        if self._reader is not None:
            (process, pipe), self._reader = self._reader, None
            pipe.close()
            process.kill()
            process.wait()


def _start() -> tuple[Popen[bytes], Connection]:
    ours, theirs = Pipe()
    with theirs:
        # -P keeps the user's folder off the path.
        command = [sys.executable, "-P", "-m", __name__]
        return Popen(command, stdin=theirs.fileno(), stdout=DEVNULL), ours


def _answer(pipe: Connection) -> None:
    while True:
        url, value, rows = msgspec.msgpack.decode(pipe.recv_bytes(), type=tuple[str, Value, int])
        answer: Preview | str | None
        try:
            answer = Store(url).preview(value, rows)
        except HeadwaterError as error:
            answer = str(error)
        pipe.send_bytes(msgspec.msgpack.encode(answer, enc_hook=str))


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):  # the server has gone
        _answer(Connection(os.dup(sys.stdin.fileno())))
