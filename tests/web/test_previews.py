"""Tables are previewed in a process that does not stay."""

import threading
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import psutil
import pyarrow as pa
import pytest

from headwater.execute.store import StoreError
from headwater.model.records import Update, Value
from headwater.scheduler.settings import Settings
from headwater.web import previews
from headwater.web.backend import Backend
from headwater.web.pages.stored import stored
from tests.support.waiting import eventually


def readers():
    children = {each.pid for each in psutil.Process().children()}
    found = (each.info for each in psutil.process_iter(["pid", "cmdline"]) if each.pid in children)
    return [each for each in found if previews.__name__ in (each["cmdline"] or ())]


def test_the_reader_leaves_and_what_it_read_is_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr(previews, "LINGER_SECONDS", 0)
    store = previews.PreviewingStore(str(tmp_path))
    when = datetime(2026, 3, 8, tzinfo=UTC)
    columns = {"at": [when], "price": [Decimal("1.50")], "raw": [b"\xff"], "tags": [["a"]]}
    value, lost = store.put(1, pa.table(columns)), store.put(2, pa.table(columns))
    expected = (list(columns), [[when, "1.50", b"\xff", ["a"]]], 1)
    assert store.preview(value) == expected
    for each in (value, lost):
        Path(tmp_path, each.path).unlink()
    assert store.preview(value) == expected
    with pytest.raises(StoreError, match="missing"):
        store.preview(lost)
    eventually(lambda: not readers())


def test_a_slow_table_does_not_hold_up_its_page_and_its_failure_is_seen():
    may_end = threading.Event()

    def preview(*_):
        may_end.wait()
        may_end.clear()  # any read after this one is slow too
        raise StoreError("It is missing.")

    service = SimpleNamespace(store=SimpleNamespace(preview=preview))
    update = Update(1, "orders", "", "", 0.0, value=Value("a.parquet", "arrow", 1, ""))
    try:
        assert stored(service, [update], 10, 0)[0].pending
    finally:
        may_end.set()
    eventually(lambda: stored(service, [update], 10, 0)[0].problem == "It is missing.")


def test_the_server_reads_no_table_itself(tmp_path):
    assert isinstance(Backend(Settings.at(tmp_path))._open().store, previews.PreviewingStore)
