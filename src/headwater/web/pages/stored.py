"""A stored value for a page: its first rows, or why there are none."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from headwater.execute import formats
from headwater.model.errors import HeadwaterError
from headwater.model.records import Update, Value
from headwater.service import Service
from headwater.service.assets import first_rows, update_view
from headwater.service.views.assets import TableView, UpdateView

FEW_ROWS = 10
MOST_ROWS = 100
PAGE_COLUMNS = 50
WAIT_SECONDS = 0.1
_KEPT_READS = 32

_reader = ThreadPoolExecutor(1, "table")
_lock = threading.Lock()
# A read that outlasts its page is kept for the page's next drawing, or a slow failure would
# never be seen.
_reads: dict[tuple[Value, int], Future[TableView | None]] = {}


class Stored(NamedTuple):
    update: UpdateView
    table: TableView | None = None
    columns: range = range(0)  # those in view, after the index
    pending: bool = False
    problem: str = ""


def stored(
    service: Service, updates: list[Update | None], rows: int, column: int
) -> list[Stored | None]:
    """A value that is slow or cannot be read is no reason to withhold the rest of a page."""
    reads = [_begin(service, update, rows) for update in updates]
    wait(filter(None, reads), WAIT_SECONDS)
    return [
        _outcome(update, read, rows, column) if update else None
        for update, read in zip(updates, reads, strict=True)
    ]


def _begin(service: Service, update: Update | None, rows: int) -> Future[TableView | None] | None:
    if update is None or update.value is None or not formats.is_parquet(update.value.format):
        return None
    with _lock:
        if (key := (update.value, rows)) not in _reads:
            _reads[key] = _reader.submit(first_rows, lambda: service.store, update, rows, True)
        read = _reads[key]
        if len(_reads) > _KEPT_READS:  # of pages that were closed
            _reads.pop(next(iter(_reads))).cancel()
        return read


def _outcome(
    update: Update, read: Future[TableView | None] | None, rows: int, column: int
) -> Stored:
    view = update_view(update)
    if read is None or update.value is None:
        return Stored(view)
    if not read.done() or read.cancelled():
        return Stored(view, pending=True)
    with _lock:
        _reads.pop((update.value, rows), None)
    try:
        table = read.result()
    except HeadwaterError as error:
        return Stored(view, problem=str(error))
    if table is None:
        return Stored(view)
    after_index = range(table.index_columns, len(table.columns))
    return Stored(view, table, after_index[column:][:PAGE_COLUMNS] or after_index[:PAGE_COLUMNS])
