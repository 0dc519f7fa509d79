"""Seeded random tables. The judge reads each printed cell back, and must get the real value."""

import ast
import json
import math
import os
import random
import re
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from headwater.execute.store import Store, StoreError

ROWS = 6
ZONES = ["UTC", "Europe/Berlin", "Asia/Kolkata", "America/St_Johns"]
TEXTS = ["", "null", "NaN", " a", "a  b", "a\nb", '"a"', "<b>", "é😀", "\u202e", "\\n", "1"]


def floats(rng):
    odd = [99999.9999, math.nan, math.inf, -0.0, 5e-324, 1e22, 0.1 + 0.2]
    return rng.choice([*odd, rng.uniform(-1, 1) * 10 ** rng.randint(-20, 20)])


def nanoseconds(rng):
    return rng.randint(-(10**18), 4 * 10**18) // (step := 10 ** rng.choice([0, 3, 6, 9])) * step


def read_text(text):
    return json.loads(text) if text.startswith('"') else text


def read_span(text):
    sign, days, *clock, part = re.fullmatch(
        r"(-?)\(?(?:(\d+) days?, )?(\d+):(\d\d):(\d\d)(?:\.(\d+))?\)?", text
    ).groups()
    seconds = int(days or 0) * 86400 + sum(int(n) * 60**p for p, n in enumerate(clock[::-1]))
    return (seconds * 10**9 + int((part or "").ljust(9, "0"))) * (-1 if sign else 1)


def read_instant(zone):
    def read(text):
        moment = pd.Timestamp(text)
        assert moment.utcoffset() == moment.tz_convert(zone).utcoffset()
        return moment.value

    return read


def kinds(rng):
    """For each: the Arrow type, how to make a value, and how to read one from its text."""
    zone = rng.choice(ZONES)
    record = pa.struct([("n", pa.int64()), ("tags", pa.list_(pa.string()))])
    return {
        "big": (pa.int64(), lambda: rng.choice([2**53 + 1, -(2**63), rng.getrandbits(62)]), int),
        "unsigned": (pa.uint64(), lambda: 2**64 - rng.randint(1, 99), int),
        "float": (pa.float64(), lambda: floats(rng), float),
        "narrow": (pa.float32(), lambda: np.float32(floats(rng)), np.float32),
        "flag": (pa.bool_(), lambda: rng.random() < 0.5, json.loads),
        "money": (
            pa.decimal128(30, 10),
            lambda: Decimal(rng.getrandbits(rng.choice([2, 80]))).scaleb(-10),
            Decimal,
        ),
        "text": (pa.string(), lambda: rng.choice(TEXTS), read_text),
        "raw": (pa.binary(), lambda: rng.randbytes(rng.randint(0, 5)), ast.literal_eval),
        "day": (
            pa.date32(),
            lambda: date(1970, 1, 1) + timedelta(rng.randint(-9999, 99999)),
            date.fromisoformat,
        ),
        "instant": (pa.timestamp("ns", zone), lambda: abs(nanoseconds(rng)), read_instant(zone)),
        "naive": (pa.timestamp("ns"), lambda: nanoseconds(rng), lambda t: pd.Timestamp(t).value),
        "span": (pa.duration("ns"), lambda: nanoseconds(rng) // rng.choice([1, 10**6]), read_span),
        "clock": (pa.time64("ns"), lambda: nanoseconds(rng) % (86400 * 10**9), read_span),
        "list": (pa.list_(pa.float64()), lambda: [rng.random(), None, 1e22], json.loads),
        "record": (record, lambda: {"n": 2**53 + 1, "tags": rng.sample(TEXTS, 3)}, json.loads),
    }


@pytest.fixture
def printed(tmp_path):
    store = Store(str(tmp_path))

    def columns(table, rows=ROWS):
        shown = store.preview(store.put(1, table), rows, as_text=True)
        cells = zip(*shown.rows, strict=True) if shown.rows else [()] * len(shown.columns)
        return list(zip(shown.columns, map(list, cells), strict=True))

    return columns


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 12))))
def test_each_cell_reads_back_as_the_value_that_was_returned(printed, seed):
    rng = random.Random(seed)
    every, library = kinds(rng), ("arrow", "polars", "pandas")[seed % 3]
    # A frame with these would be pickled.
    unkept = {"list", "record", "clock"} if library == "pandas" else set()
    names = [name for name in rng.sample(sorted(every), len(every)) if name not in unkept]
    real = {
        name: [None if rng.random() < 0.25 else every[name][1]() for _ in range(ROWS + 3)]
        for name in names
    }
    table = pa.table({name: pa.array(real[name], every[name][0]) for name in names})
    if library == "pandas":
        whole = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
        table = table.to_pandas(types_mapper=whole.get)
        for name in ("float", "narrow"):
            real[name] = list(table[name].to_numpy())  # whose gaps are now NaNs
        real["float"] = list(map(float, real["float"]))
    shown = printed(pl.from_arrow(table) if library == "polars" else table)
    assert [name for name, _ in shown] == names
    for name, cells in shown:
        read = [None if cell == "null" else every[name][2](cell) for cell in cells]
        assert list(map(repr, read)) == list(map(repr, real[name][:ROWS])), (name, cells)


def test_a_frames_index_comes_first_and_is_what_pandas_shows(printed):
    months = pd.period_range("2026-01", periods=3, freq="M", name="month")
    for index in (
        months,
        pd.period_range("2026-01-05", periods=3, freq="W"),
        pd.RangeIndex(2020, 2026, 2),
        pd.RangeIndex(3, name="id"),
        pd.Index([2**53 + 1, 5, 5], name="n"),
        pd.CategoricalIndex(["low", "high", "low"]),
        pd.interval_range(0, 3, closed="left"),
        pd.MultiIndex.from_arrays([["eu", "us", "us"], months, [1, 2, 3]]),
    ):
        levels = [index.get_level_values(at) for at in range(index.nlevels)]
        expected = [(each.name or "(index)", list(map(str, each[:2]))) for each in levels]
        frame = pd.DataFrame({"n": [1, 2, 3], "size": pd.Categorical([None, "s", "m"])}, index)
        assert printed(frame, 2) == [*expected, ("n", ["1", "2"]), ("size", ["null", "s"])]
    assert printed(pd.DataFrame({"n": [0.5]})) == [("n", ["0.5"])]
    assert printed(pd.DataFrame({"n": [0.5]}, months[:1])[:0]) == [("month", []), ("n", [])]


def test_rare_types_and_long_cells(printed):
    table = pa.table({
        "narrow": pa.array([0.1], pa.float32()),
        "far": pa.array([10**15], pa.timestamp("ms")),
        "pairs": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        "text": ["x" * 5000],
        "many": [[1] * 100_000],
    })  # fmt: skip
    cells = {name: cell for name, (cell,) in printed(table)}
    assert (cells["narrow"], cells["pairs"]) == ("0.1", '{"a": 1}')
    assert cells["far"] == f"{10**15} ms from 1970"
    assert cells["text"] == "x" * 2000 + "... (cut)" and cells["many"].endswith("... (cut)")
    frame = pl.DataFrame({
        "size": pl.Series(["s"], dtype=pl.Enum(["s", "m"])),
        "pair": pl.Series([[1, 2]], dtype=pl.Array(pl.Int8, 2)),
        "nothing": [None],
    })  # fmt: skip
    assert [cell for _, (cell,) in printed(frame.lazy())] == ["s", "[1, 2]", "null"]
    with pytest.raises(StoreError, match="more than 64 bits"):
        printed(pl.DataFrame({"huge": pl.Series([2**100], dtype=pl.Int128)}))
