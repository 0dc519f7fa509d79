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
from headwater.scheduler.settings import Settings
from headwater.web import previews
from headwater.web.backend import Backend
from headwater.web.pages import asset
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


def test_a_slow_table_does_not_hold_up_its_page():
    read = threading.Event()
    service = SimpleNamespace(assets=SimpleNamespace(rows=lambda *_: read.wait() and "rows"))
    try:
        assert asset._table(service, "orders", None)["table_pending"]
    finally:
        read.set()
    eventually(lambda: asset._table(service, "orders", None)["table"] == "rows")


def test_the_server_reads_no_table_itself(tmp_path):
    assert isinstance(Backend(Settings.at(tmp_path))._open().store, previews.PreviewingStore)
