"""Random tables, and a judge of whether two are the same that looks at each cell in Python."""

import datetime as dt
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

BIG = [2**60 + 1, -(2**60) - 3, 0, 7]
FLOATS = [0.0, -0.0, 0.1, math.inf, math.nan, 5e-324]
TEXTS = ["", "a", "None", 'é\n"x",', "long " * 9]
TIMES = [dt.datetime(2026, 11, 1, 5, 30, 0, 1), dt.datetime(1999, 1, 1)]
DAYS = [dt.date(2026, 1, 1), dt.date(1, 1, 1)]
LISTS = [[], [1, None], [2**60 + 1], [1], [None]]
ROWS = [{"x": -0.0, "y": ["a"]}, {"x": 0.0, "y": []}, {"x": None, "y": None}]
MONEY = [Decimal("1.50"), Decimal("-0.01")]

ARROW = [
    *((kind, BIG) for kind in (pa.int64(), pa.timestamp("ns", "Asia/Tokyo"), pa.duration("ns"))),
    *((kind, [1, 2]) for kind in (pa.uint8(), pa.timestamp("s"), pa.time32("s"), pa.time64("ns"))),
    *((kind, FLOATS) for kind in (pa.float64(), pa.float32())),
    *((kind, TEXTS) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *((kind, DAYS) for kind in (pa.date32(), pa.date64())),
    *((kind(pa.int64()), LISTS) for kind in (pa.list_, pa.large_list)),
    (pa.dictionary(pa.int8(), pa.string()), TEXTS),
    (pa.dictionary(pa.int32(), pa.int64(), ordered=True), BIG),
    (pa.bool_(), [True, False]),
    (pa.binary(), [b"", b"\0"]),
    (pa.null(), [None]),
    (pa.decimal128(9, 2), MONEY),
    (pa.list_(pa.float64(), 2), [[0.0, math.nan], [-0.0, None]]),
    (pa.struct({"x": pa.float64(), "y": pa.list_(pa.string())}), ROWS),
    (pa.map_(pa.string(), pa.int8()), [[], [("k", 1), ("l", None)], [("l", 2)]]),
]
POLARS = [
    *((kind, BIG) for kind in (pl.Int64, pl.Int128, pl.Datetime("ns", "UTC"), pl.Duration("ns"))),
    *((kind, FLOATS) for kind in (pl.Float64, pl.Float32)),
    *((kind, TEXTS) for kind in (pl.String, pl.Categorical, pl.Enum(["unused", *TEXTS]))),
    (pl.Boolean, [True, False]),
    (pl.Binary, [b"", b"\0"]),
    (pl.Null, [None]),
    (pl.Date, DAYS),
    (pl.Time, [dt.time(1, 2, 3, 4), dt.time()]),
    (pl.Decimal(9, 2), MONEY),
    (pl.List(pl.Int64), LISTS),
    (pl.Map(pl.String, pl.Float64), [{}, {"k": 0.0, "l": None}, {"k": -0.0}]),
    (pl.List(pl.Categorical), [["a"], [], ["b", None]]),
    (pl.Array(pl.Float64, 2), [[0.0, math.nan], [-0.0, None]]),
    (pl.Struct({"x": pl.Float64, "y": pl.List(pl.String)}), ROWS),
]
PANDAS = [
    *((kind, BIG) for kind in ("Int64", "int64[pyarrow]", "category", object)),
    *((kind, FLOATS) for kind in ("float64", "float32", "Float64", "double[pyarrow]", object)),
    *((kind, TEXTS) for kind in ("str", "string", "string[python]", "category", object)),
    *((kind, TIMES) for kind in ("datetime64[ns]", "datetime64[us, America/New_York]", object)),
    *((kind, [True, False]) for kind in ("boolean", object)),
    *((object, pool) for pool in (DAYS, MONEY, [b"", b"x"], [*DAYS, TIMES[0]], [1, True, "1"])),
    (object, [*MONEY, Decimal("1.5"), Decimal("-0.00")]),
    (pd.CategoricalDtype(["z", *TEXTS], ordered=True), TEXTS),
    ("datetime64[s]", [TIMES[1]]),
    ("timedelta64[ns]", [dt.timedelta(days=1), dt.timedelta(microseconds=-1)]),
    ("period[M]", ["2026-01", "1999-12"]),
    ("interval[float64, right]", [pd.Interval(0.0, 1.0), pd.Interval(1.0, 3.5)]),
]
PANDAS_COLUMNS = [
    *PANDAS,
    (object, LISTS),
    (object, ROWS),
    (pd.ArrowDtype(pa.list_(pa.int64())), LISTS),
]


def cells(random, pool, rows, gap=None):
    """Values with no gap, a single one anywhere, a run of them at either end, or many."""
    values = [random.choice(pool[: 1 + row // 4]) for row in range(rows)]  # odd ones come late
    at = random.randrange(rows + 1)
    many = random.sample(range(rows), rows // 2)
    gaps = random.choice([(), (), [at], [rows - 1], range(at), range(at, rows), many])
    return [gap if row in gaps else value for row, value in enumerate(values)]


def columns(random, kinds):
    """Return the number of rows, and the type and cells of each column by name."""
    rows = random.choice([0, 1, 9, 10, 40, 70])
    chosen = random.sample(kinds, random.choice([1, 1, 2, 3]))
    return rows, {
        f"c{n}": (kind, cells(random, pool, rows)) for n, (kind, pool) in enumerate(chosen)
    }


def arrow_table(given):
    return pa.table({name: pa.array(values, kind) for name, (kind, values) in given.items()})


def polars_frame(given):
    return pl.DataFrame([pl.Series(name, values, kind) for name, (kind, values) in given.items()])


def pandas_frame(given):
    return pd.DataFrame(
        {name: pd.Series(values, dtype=kind) for name, (kind, values) in given.items()}
    )


def pandas_index(random, rows):
    def level():
        kind, pool = random.choice(PANDAS[:-1])
        return pd.Index(pd.Series(cells(random, pool, rows), dtype=kind))

    def whole_numbers_with_gaps():
        codes = cells(random, range(len(BIG)), rows, gap=-1)
        return pd.MultiIndex([BIG, range(rows)], [codes, range(rows)], names=["id", None])

    return random.choice(
        [
            lambda: pd.RangeIndex(rows),
            lambda: pd.RangeIndex(rows),
            lambda: pd.RangeIndex(5, 5 + 2 * rows, 2, name=random.choice(["n", 3, "c0"])),
            lambda: pd.date_range("2026-03-07", periods=rows, tz="America/New_York"),
            lambda: pd.MultiIndex.from_arrays([range(rows), cells(random, TEXTS, rows)]),
            lambda: pd.MultiIndex.from_arrays([cells(random, BIG, rows)], names=["only"]),
            whole_numbers_with_gaps,
            level,
        ]
    )()


def spelled(table):
    """Return all that a reader could find out about a table, as text."""
    if isinstance(table, pa.Table):
        found = []
        for field, column in zip(table.schema, table.columns, strict=True):
            if pa.types.is_time64(field.type):
                column = column.cast(pa.int64())
            kind = str(field.type).replace("element:", "item:").replace(f" ('{field.name}')", "")
            found.append((field.name, kind, column.to_pylist()))
        return repr(found)
    if isinstance(table, pl.DataFrame):
        exact = table.with_columns(pl.selectors.temporal().to_physical())
        return repr((table.schema, exact.rows()))
    found = [table.attrs, _axis(table.index), _axis(table.columns)]
    return repr(found + [_values(column) for _, column in table.items()])


def _axis(index):
    if isinstance(index, pd.MultiIndex):
        return index.names, [
            (str(level.dtype), [None if code < 0 else level.tolist()[code] for code in codes])
            for level, codes in zip(index.levels, index.codes, strict=True)
        ]
    return index.name, getattr(index, "freq", None), _values(index)


def _values(column):
    kind = column.dtype
    if isinstance(kind, pd.CategoricalDtype):
        kind = kind.ordered, _values(kind.categories)
    values = [each.item() if isinstance(each, np.number) else each for each in column.array]
    return repr(kind).replace("element:", "item:"), values
