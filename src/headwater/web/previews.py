"""The first rows of tables, read in a passing process.

pyarrow doubles the memory of a process that imports it, and cannot be unloaded.
"""

import socket
import threading
from functools import lru_cache, partial

import msgspec

from headwater.execute import formats
from headwater.execute.printed_rows import PrintedRows
from headwater.execute.store import Preview, Store, StoreError
from headwater.model.records import Value
from headwater.processes.channel import CallError, GoneError, answer
from headwater.processes.helper import Helper
from headwater.processes.launch import spawn

LINGER_SECONDS = 10.0  # so that going from one asset to the next pays for one start
PATIENCE_SECONDS = 60.0
_KEPT_PREVIEWS = 16


class PreviewingStore(Store):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._turn = threading.Lock()
        self._reader: Helper | None = None
        self._dismissal: threading.Timer | None = None
        # A value never changes, and an open page asks for it again every few seconds.
        self._remembered = lru_cache(_KEPT_PREVIEWS)(self._ask)

    def preview(
        self, value: Value, rows: int = 20, as_text: bool = False
    ) -> Preview | PrintedRows | None:
        return self._remembered(value, rows, as_text) if formats.is_parquet(value.format) else None

    def _ask(self, value: Value, rows: int, as_text: bool) -> Preview | PrintedRows | None:
        with self._turn:
            if self._dismissal is not None:
                self._dismissal.cancel()
            if self._reader is None or self._reader.ended.done():
                self._reader = Helper("The table reader", partial(spawn, __name__))
            try:
                asked = self._reader.call("read", (self.url, value, rows, as_text), bytes)
                cells = asked.result(PATIENCE_SECONDS)
            except (GoneError, TimeoutError):
                self._end_reader()
                message = "The table could not be read. The server's log may say why."
                raise StoreError(message) from None
            except CallError as error:
                raise StoreError(str(error)) from None
            finally:
                self._dismissal = threading.Timer(LINGER_SECONDS, self._dismiss)
                self._dismissal.daemon = True
                self._dismissal.start()
        shape = PrintedRows | None if as_text else Preview | None
        found: Preview | PrintedRows | None = msgspec.msgpack.decode(cells, type=shape)
        return found

    def _dismiss(self) -> None:
        with self._turn:
            self._end_reader()

    def _end_reader(self) -> None:
        if self._reader is not None:
            self._reader.close()
            self._reader = None


def _read(question: tuple[str, Value, int, bool]) -> bytes:
    """The cells travel packed, because as plain JSON their times and bytes would become text."""
    url, value, rows, as_text = question
    return msgspec.msgpack.encode(Store(url).preview(value, rows, as_text), enc_hook=str)


def main(connection: socket.socket) -> None:
    answer(connection, {"read": (tuple[str, Value, int, bool], _read)})
