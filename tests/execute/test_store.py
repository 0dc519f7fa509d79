import datetime
import decimal
import errno
import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from headwater.execute.fingerprint import fingerprint
from headwater.execute.logs import LogWriter
from headwater.execute.store import DamagedValue, Store, StoreError, StoreUnavailable


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "a store"))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


MIXED = pd.DataFrame(
    {
        "n": [1, 2, 3],
        "x": [0.5, np.nan, 2.0],
        "text": ["a", None, "é"],
        "kind": pd.Categorical(["u", "v", "u"]),
        "at": pd.to_datetime(["2026-01-01", "2026-03-01", None], utc=True),
        "day": [datetime.date(2026, 1, 1)] * 3,
        "money": [decimal.Decimal("1.50")] * 3,
        "maybe": pd.array([1, None, 3], dtype="Int64"),
    }
)


@pytest.mark.parametrize(
    ("frame", "format"),
    [
        (MIXED, "pandas"),
        (MIXED.set_index(["n", "text"]), "pandas"),
        (MIXED[["n", "x"]].iloc[:0], "pandas"),
        (pd.DataFrame({"a": [[1, 2], [3]]}), "pickle"),
        (pd.DataFrame({"a": [{"x": 1}, {"y": 2}]}), "pickle"),
        (pd.DataFrame({"a": ["text"] * 50 + [1]}), "pickle"),
        (pd.DataFrame({"a": [2**70]}), "pickle"),
        (pd.DataFrame({"a": map(decimal.Decimal, ["1.5"] * 9 + ["1.25"])}), "pickle"),
        (pd.DataFrame({"a": map(decimal.Decimal, ["1.5"] * 9 + ["NaN"])}), "pickle"),
        (pd.DataFrame({"a": [*MIXED["day"]] * 9 + [datetime.datetime(2026, 1, 1, 5)]}), "pickle"),
        (pd.DataFrame({"a": [True, None] * 9 + [np.nan]}), "pickle"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "pickle"),
        (pd.DataFrame([[1, 2]], columns=["a", 1]), "pickle"),
        (pd.DataFrame({"a": [1j]}), "pickle"),
        (pd.DataFrame({"a": [1, 2]}, index=pd.date_range("2026-01-01", periods=2)), "pickle"),
        (pd.DataFrame(index=[1, 2]), None),
        (
            pd.DataFrame({"a": pd.Categorical(list("ab") * 9 + ["c"], categories=list("zcba"))}),
            None,
        ),
        (pd.DataFrame({"a": pd.Categorical([1] * 20 + [2], categories=[3, 2, 1])}), None),
        (pd.DataFrame({"a": pd.Series([None] * 20 + ["late"], dtype=object)}), None),
        (pd.DataFrame({"a": pd.Series([None] * 20 + [True], dtype=object)}), None),
        (pd.DataFrame({"a": pd.Series([True] * 20 + [None], dtype=object)}), None),
    ],
)
def test_a_pandas_frame_comes_back_as_it_was(store, frame, format):
    value = store.put(1, frame)
    pd.testing.assert_frame_equal(store.get(value), frame, check_exact=True)
    assert format in (value.format, None)


def test_a_frame_that_was_read_can_be_changed_in_place(store):
    frame = store.get(store.put(1, MIXED))
    frame.loc[0, "n"] = 9
    frame.loc[0, "kind"] = "v"
    assert frame["n"].tolist() == [9, 2, 3]


@pytest.mark.parametrize(
    ("table", "format"),
    [
        (pl.DataFrame({"a": [1, None], "b": [["x"], []]}), "polars"),
        (pl.DataFrame(), "pickle"),
        (pa.table({"a": [1, None], "b": [["x"], []]}), "arrow"),
        (pa.table({"at": pa.array([1], pa.timestamp("s"))}), "pickle"),
    ],
)
def test_polars_and_arrow_tables_come_back_as_they_were(store, table, format):
    value = store.put(1, table)
    back = store.get(value)
    assert (value.format, type(back), back.schema) == (format, type(table), table.schema)
    assert back.equals(table)


def test_none_takes_no_file_and_falsy_values_do(store, tmp_path):
    assert store.put(1, None) is None
    assert not files(tmp_path)
    assert [store.get(store.put(1, value)) for value in (0, "", [])] == [0, "", []]


def test_a_value_that_cannot_be_pickled_is_explained(store):
    with pytest.raises(StoreError, match=r"returned lock cannot be stored.*return None"):
        store.put(1, threading.Lock())


def test_the_file_and_its_folder_are_synced(store, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(os.fstat(fd).st_ino))
    path = os.path.join(store.url, store.put(1, "x").path)
    assert synced[-2:] == [os.stat(path).st_ino, os.stat(os.path.dirname(path)).st_ino]


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(b""), "has 0 bytes"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"good", b"evil")), "checksum"),
    ],
)
def test_damage_is_named(store, tmp_path, harm, words):
    value = store.put(7, "good")
    harm(tmp_path / "a store" / value.path)
    with pytest.raises(DamagedValue, match=f"{value.path}.*{words}"):
        store.get(value)


def test_a_newer_store_is_refused_untouched(store, tmp_path):
    value = store.put(1, "x")
    (tmp_path / "a store/store.json").write_text('{"format": 2, "new": true}')
    before = files(tmp_path)
    newer = Store(store.url)
    for use in (
        lambda: newer.put(2, "y"),
        lambda: newer.get(value),
        lambda: newer.delete_values([value.path]),
        lambda: newer.delete_logs(1),
    ):
        with pytest.raises(StoreError, match="newer Headwater"):
            use()
    assert files(tmp_path) == before


def test_a_full_disk_is_explained_and_leaves_no_part(store, monkeypatch):
    kept = store.put(1, "x")

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StoreUnavailable, match=r"is full.*headwater gc"):
        store.put(2, "y")
    assert [file.path for file in store.list_values()] == [kept.path]


@pytest.mark.parametrize("scheme", ["", "file://", "local://"])  # the last goes through fsspec
def test_listing_and_deleting(tmp_path, scheme):
    store = Store(f"{scheme}{tmp_path}/store")
    assert not list(store.list_values())
    first, second = store.put(1, "x"), store.put(1, "x")
    for run in (1, 10):
        done = threading.Event()
        log = LogWriter(store, run, 5, [])
        log.write(b"abc\n")
        log.finish(done.set)
        assert done.wait(60)
    listed = {file.path: file for file in store.list_values()}
    assert set(listed) == {first.path, second.path}
    assert listed[first.path][1:] == (first.size, (tmp_path / "store" / first.path).stat().st_mtime)
    store.delete_values([first.path, first.path])
    assert [file.path for file in store.list_values()] == [second.path]
    assert store.delete_logs(1) == 4
    assert [run for run, _ in store.list_logs()] == [10]


def test_a_preview_shows_tables_and_never_unpickles(store):
    preview = store.preview(store.put(1, pl.DataFrame({"a": range(100), "b": "x"})), 2)
    assert preview == (["a", "b"], [[0, "x"], [1, "x"]], 100)
    assert store.preview(store.put(1, pa.table({"a": pa.array([], pa.int8())}))) == (["a"], [], 0)
    assert store.preview(store.put(1, [1])) is None


def test_a_local_store_imports_nothing_heavy(tmp_path):
    code = (
        "import sys; from headwater.execute.store import Store; s = Store(sys.argv[1]);"
        "s.get(s.put(1, [1])); print(*{'fsspec', 'pandas', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path]).strip() == b""


def test_a_fingerprint_is_the_same_in_every_process():
    code = """
import dataclasses, datetime, pandas
from headwater.execute.fingerprint import fingerprint
@dataclasses.dataclass
class Point: tags: set
names = set("abcdefgh")
frame = pandas.DataFrame({"a": [1, None], "b": ["x", None]})
odd = pandas.DataFrame({"a": [names]})
day = datetime.date(2026, 1, 1)
print(fingerprint([names, dict.fromkeys(names), Point(names), day, frame, odd]))
"""
    prints = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "12"
    }
    assert len(prints) == 1


def test_a_fingerprint_follows_content_alone():
    text = "shared" * 3
    assert fingerprint([text, text]) == fingerprint([text, "".join(["shared"] * 3)])
    one = pa.table({"a": range(5000)})
    assert fingerprint(one) == fingerprint(pa.concat_tables([one.slice(0, 7), one.slice(7)]))
    loop = []
    loop.append(loop)
    different = [
        *(None, 1, 1.0, True, "1", b"1", [1], (1,), {1}, {1: None}, [[1], 2], [1, [2]], loop),
        *(MIXED, MIXED.assign(n=0), MIXED.rename(columns={"n": "m"}), MIXED.iloc[::-1]),
        *(pl.DataFrame({"a": [1]}), pl.DataFrame({"a": [2]}), pa.table({"a": [1]})),
        *(np.arange(4), np.arange(4).reshape(2, 2), pd.Series([1]), pd.Series([2])),
    ]
    assert len(set(map(fingerprint, different))) == len(different)
