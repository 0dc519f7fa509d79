"""Values to bytes and back: Parquet for the tables that it keeps exactly, else pickle."""

import io
import pickle
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from headwater.model.errors import import_extra

PICKLE = "pickle"
_SAMPLE_ROWS = 8
# What a pandas column of Python objects may hold. Lists would come back as arrays, and dicts
# with each other's keys.
_PLAIN_OBJECTS = frozenset({"string", "bytes", "date", "decimal", "boolean", "empty"})


class _Table(NamedTuple):
    module: str
    type_name: str
    write: Callable[[Any], bytes]
    read: Callable[[bytes], Any]
    survives: Callable[[Any], bool]


def _parquet() -> Any:
    return import_extra("pyarrow.parquet", "parquet", "Reading a Parquet value")


def _write_arrow(table: Any) -> bytes:
    buffer = io.BytesIO()
    # The layout of the file, and with it the fingerprint, would otherwise follow the chunks.
    _parquet().write_table(table.combine_chunks(), buffer)
    return buffer.getvalue()


def _open_arrow(data: bytes) -> Any:
    return _parquet().ParquetFile(sys.modules["pyarrow"].BufferReader(data))


def _read_arrow(data: bytes) -> Any:
    return _open_arrow(data).read()


def _arrow_survives(table: Any) -> bool:
    back = _read_arrow(_write_arrow(table.slice(0, _SAMPLE_ROWS)))
    return bool(table.num_columns and back.schema.equals(table.schema))


def _write_pandas(frame: Any) -> bytes:
    import pyarrow

    return _write_arrow(pyarrow.Table.from_pandas(frame))


def _read_pandas(data: bytes) -> Any:
    # Arrow hands over read-only memory for some columns, and jobs change frames in place.
    return _read_arrow(data).to_pandas().copy()


def _pandas_survives(frame: Any) -> bool:
    pandas = sys.modules["pandas"]
    columns = [column for _, column in frame.items()]
    columns += [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    rows = _SAMPLE_ROWS
    for column in columns:
        if column.dtype == object and len(column):
            kind = pandas.api.types.infer_dtype(column)
            if kind not in _PLAIN_OBJECTS:
                return False
            # A datetime among dates counts as one of them, and would lose its time.
            if kind != "string" and len(set(map(type, column)) - {type(None)}) > 1:
                return False
            if kind == "decimal" and not _has_one_scale(column):
                return False
            rows = max(rows, column.notna().argmax() + 1)  # its first value decides its type
    sample = frame.head(rows)
    back = _read_pandas(_write_pandas(sample))
    pandas.testing.assert_frame_equal(back, sample, check_exact=True)
    return bool(back.attrs == frame.attrs)


def _has_one_scale(decimals: Any) -> bool:
    """Parquet gives a column's decimals the same number of places, and has no NaN for them."""
    scales = {each.as_tuple().exponent for each in decimals if each is not None}
    return len(scales) == 1 and isinstance(scales.pop(), int)


def _write_polars(frame: Any) -> bytes:
    buffer = io.BytesIO()
    frame.rechunk().write_parquet(buffer)
    return buffer.getvalue()


def _read_polars(data: bytes) -> Any:
    import polars

    return polars.read_parquet(io.BytesIO(data))


def _polars_survives(frame: Any) -> bool:
    back = _read_polars(_write_polars(frame.head(_SAMPLE_ROWS)))
    return bool(frame.width and back.schema == frame.schema)


_TABLES = {
    "pandas": _Table("pandas", "DataFrame", _write_pandas, _read_pandas, _pandas_survives),
    "polars": _Table("polars", "DataFrame", _write_polars, _read_polars, _polars_survives),
    "arrow": _Table("pyarrow", "Table", _write_arrow, _read_arrow, _arrow_survives),
}


def is_parquet(format: str) -> bool:
    return format in _TABLES


def encode_table(value: object) -> tuple[str, bytes] | None:
    """Return the format and bytes of a table, or None if Parquet would not give it back as is."""
    for format, table in _TABLES.items():
        if type(value) is getattr(sys.modules.get(table.module), table.type_name, None):
            try:
                with warnings.catch_warnings(action="ignore"):
                    return (format, table.write(value)) if table.survives(value) else None
            except MemoryError:
                raise
            except Exception:  # each library has its own errors for a type that it cannot write
                return None
    return None


def encode(value: object) -> tuple[str, bytes]:
    return encode_table(value) or (PICKLE, pickle.dumps(value, protocol=5))


def decode(format: str, data: bytes) -> object:
    return pickle.loads(data) if format == PICKLE else _TABLES[format].read(data)


def first_rows(data: bytes, rows: int) -> tuple[list[str], list[list[object]], int]:
    """Return the columns, the first rows and the row count of a Parquet file."""
    file = _open_arrow(data)
    batch = next(file.iter_batches(batch_size=max(rows, 1)), None)
    columns = [] if batch is None else [column.to_pylist()[:rows] for column in batch.columns]
    cells = [list(row) for row in zip(*columns, strict=True)]
    return file.schema_arrow.names, cells, file.metadata.num_rows
