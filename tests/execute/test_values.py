"""What a reader gets equals what was returned, and a version follows the content alone."""

import dataclasses
import errno
import fcntl
import os
from collections import Counter
from random import Random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import headwater as hw
from headwater.execute.fingerprint import fingerprint
from headwater.execute.store import Store, StoreError, StoreUnavailable
from tests.execute import frames
from tests.support.effort import effort

SEEDS = effort(100, 1000)
LIBRARIES = {
    "pandas": (frames.PANDAS_COLUMNS, frames.pandas_frame),
    "polars": (frames.POLARS, frames.polars_frame),
    "arrow": (frames.ARROW, frames.arrow_table),
}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return Store(str(tmp_path / "store"))


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_table_comes_back_the_same(store, library):
    kinds, build = LIBRARIES[library]
    formats = Counter()
    for seed in range(SEEDS):
        random = Random(seed)
        rows, given = frames.columns(random, kinds)
        table = build(given)
        if library == "pandas":
            table.index = frames.pandas_index(random, rows)
            table.attrs = random.choice([{}, {}, {"unit": "m"}, {"span": (1, 2)}])
        table = table[random.choice([0, 0, 3]) :]
        value = store.put(seed, table)
        back = store.get(value)
        assert type(back) is type(table)
        assert frames.spelled(back) == frames.spelled(table), f"seed {seed}"
        formats[value.format] += 1
    assert formats[library] > SEEDS / 10, "tables that Parquet can keep are stored as Parquet"


def test_a_late_gap_among_large_numbers_in_an_index(store):
    index = pd.MultiIndex([[2**60 + 1], range(5000)], [[0] * 4999 + [-1], range(5000)])
    back = store.get(store.put(1, pd.DataFrame({"a": range(5000)}, index=index)))
    assert back.index.levels[0].tolist() == [2**60 + 1]


def test_tables_with_nan_are_still_parquet(store):
    data = {"x": [1.0, float("nan"), None]}
    for table in (pd.DataFrame(data), pl.DataFrame(data), pa.table(data)):
        assert store.preview(store.put(1, table)).total_rows == 3


def in_another_way(table, cut):
    """The same rows, from two slices of larger tables."""
    if isinstance(table, pa.Table):
        twice = pa.concat_tables([table, table]).combine_chunks()
        return pa.concat_tables([twice[:cut], twice[len(table) + cut :]])
    if isinstance(table, pl.DataFrame):
        twice = pl.concat([table, table], rechunk=True)
        return pl.concat([twice[:cut], twice[len(table) + cut :]], rechunk=False)
    other = pd.DataFrame(index=table.index)
    for name, column in table.items():
        other[name] = pd.concat([column, column]).iloc[len(table) :]
    return other


@pytest.mark.parametrize("library", LIBRARIES)
def test_tables_have_one_version_exactly_if_they_are_the_same(library):
    kinds, build = LIBRARIES[library]
    for seed in range(SEEDS // 2):
        random = Random(seed)
        rows, given = frames.columns(random, kinds)
        table = build(given)
        version = fingerprint(table)
        assert fingerprint(in_another_way(table, rows // 3)) == version, f"seed {seed}"
        if rows:
            values = given["c0"][1]
            values[random.randrange(rows)] = random.choice([None, *values])
            edited = build(given)
            if frames.spelled(edited) != frames.spelled(table):
                assert fingerprint(edited) != version, f"seed {seed}"


def test_layout_is_no_part_of_a_version():
    lists, grid, n = [[1], [2, 3]], np.arange(6).reshape(2, 3), 300_000
    grown = pd.DataFrame({"a": [1, 2], "l": lists})
    grown["b"] = [3, 4]
    grouped = pl.DataFrame({"k": [1, 2, 2], "l": [1, 2, 3]}).group_by("k").agg("l").sort("k")
    texts = pl.DataFrame({"n": range(n), "t": [f"row number {i:020}" for i in range(n)]})
    renamed = pa.array(lists, pa.list_(pa.field("element", pa.int64())))
    for one, other in [
        (grown, pd.DataFrame({"a": [1, 2], "l": lists, "b": [3, 4]})),
        (grouped, pl.DataFrame({"k": [1, 2], "l": lists})),
        (texts, pl.concat([texts, texts.reverse()]).unique("n").sort("n")),
        (texts[:9], texts.filter(pl.col("n") < 9).sort("n")),
        (pa.table({"l": lists}), pa.table({"l": renamed})),
        (pa.table({"x": [np.nan]}), pa.table({"x": [-np.nan]})),
        (pl.DataFrame({"x": [np.nan]}), pl.DataFrame({"x": [-np.nan]})),
        (pd.Series(["a", "b"]), pd.concat([pd.Series(["a"]), pd.Series(["b"])], ignore_index=True)),
        (pl.Series([1, 2]), pl.Series([2, 1]).sort()),
        (pa.array([1, 2]), pa.array([0, 1, 2])[1:]),
        (grid, np.asfortranarray(grid)),
    ]:
        assert fingerprint(one) == fingerprint(other), one


@dataclasses.dataclass
class Box:
    inside: object


def dask_frame(path):
    return pytest.importorskip("dask.dataframe").read_csv(path)


def dask_bag(path):
    return pytest.importorskip("dask.bag").read_text(str(path))


@pytest.mark.parametrize("boxed", [False, True])
@pytest.mark.parametrize(
    ("scan", "first"),
    [
        (pl.scan_csv, lambda lazy: lazy.collect()["n"][0]),
        (lambda path: pa.dataset.dataset(path, format="csv"), lambda d: d.to_table()[0][0].as_py()),
        (dask_frame, lambda lazy: lazy.compute(scheduler="sync")["n"][0]),
        (dask_bag, lambda lazy: int(lazy.compute(scheduler="sync")[1])),
    ],
)
def test_the_data_of_a_lazy_value_is_stored(tmp_path, scan, first, boxed):
    path = tmp_path / "rows.csv"
    path.write_text("n\n1\n")
    scan(path)

    @hw.asset(fingerprint=True)
    def rows():
        return {"deep": Box(scan(path))} if boxed else scan(path)

    @hw.asset
    def head(rows):
        return first(rows["deep"].inside if boxed else rows)

    with hw.Simulation([rows, head]) as sim:
        sim.advance("1m")
        path.write_text("n\n2\n")
        sim.trigger("head")
        sim.advance("1m")
        assert sim.value("head") == 1
        for _ in range(2):
            sim.trigger("rows")
            sim.advance("1m")
        assert (sim.value("head"), len(sim.runs("head"))) == (2, 3)


def test_a_lazy_frame_has_a_preview_and_a_relation_is_refused(store):
    assert store.preview(store.put(1, pl.LazyFrame({"a": [1]}))).rows == [[1]]
    with pytest.raises(StoreError, match="fetch a relation"):
        store.put(1, pytest.importorskip("duckdb").connect().sql("select 1"))


def test_a_value_whose_class_has_moved_is_rebuilt(tmp_path):
    source = (
        "import dataclasses, headwater as hw\n"
        "@dataclasses.dataclass\nclass Point: x: int\n"
        "@hw.asset\ndef point(): return Point(3)\n"
        "@hw.asset\ndef reader(point): return point.x\n"
    )
    (tmp_path / "before.py").write_text(source)
    with hw.Simulation(tmp_path) as sim:
        sim.advance("1m")
        (tmp_path / "before.py").rename(tmp_path / "after.py")
        sim.reload(tmp_path)
        sim.trigger("reader")
        sim.advance("1m")
        assert Counter(run.state for run in sim.runs("point")) == {"succeeded": 2}
        assert (sim.status("reader").state, sim.value("reader")) == ("fresh", 3)


@pytest.mark.parametrize(
    ("scheme", "key"), [(None, None), (hw.Daily("2026-03-01"), "2026-03-03"), (hw.Keys(["a"]), "a")]
)
def test_a_previous_value_that_cannot_be_loaded_causes_no_endless_rebuilds(scheme, key):
    tries = []

    class Fragile:
        def __reduce__(self):
            return int, ("not a number",)

    @hw.asset(partitions=scheme, catchup=key == "2026-03-03")
    def total(context):
        tries.append(1)
        if len(tries) > 40:  # which ends a loop, for the assertion to see
            raise hw.Skip
        return [context.previous, Fragile()]

    with hw.Simulation([total], start="2026-03-04T01:00Z", workers=1) as sim:
        sim.advance("1h")
        sim.trigger("total", key)
        sim.advance("1h")
        assert len(tries) < 20
        assert any("cannot be loaded" in (run.error or "") for run in sim.runs())


@pytest.mark.parametrize("refusal", [None, errno.ENOTSUP, errno.EIO])
def test_values_are_synced_fully_where_the_system_has_that(tmp_path, monkeypatch, refusal):
    full, plain = [], []

    def control(descriptor, command):
        if refusal:
            raise OSError(refusal, os.strerror(refusal))
        full.append((command, os.fstat(descriptor).st_ino))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda fd: plain.append((51, os.fstat(fd).st_ino)))
    store = Store(str(tmp_path))
    if refusal == errno.EIO:
        with pytest.raises(StoreUnavailable):
            store.put(1, "x")
        return
    path = tmp_path / store.put(1, "x").path
    wanted = [(51, each.stat().st_ino) for each in (path, path.parent)]
    assert (plain if refusal else full)[-2:] == wanted
