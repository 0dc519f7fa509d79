"""Values to bytes and back: Parquet for the tables that it keeps exactly, else pickle."""

import io
import pickle
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from headwater.execute import tables
from headwater.execute.lazy import Snapshots
from headwater.model.errors import import_extra

PICKLE = "pickle"
_LAZY_POLARS = "polars-lazy"
# What a pandas column of Python objects may hold. Lists would come back as arrays, and dicts
# with each other's keys.
_PLAIN_OBJECTS = frozenset({"string", "bytes", "date", "decimal", "boolean", "empty"})


class _Table(NamedTuple):
    module: str
    type_name: str
    write: Callable[[Any], bytes]
    read: Callable[[bytes], Any]


def _parquet() -> Any:
    return import_extra("pyarrow.parquet", "parquet", "Reading a Parquet value")


def _write_arrow(table: Any) -> bytes:
    buffer = io.BytesIO()
    # The layout of the file, and with it the fingerprint, would otherwise follow the chunks.
    _parquet().write_table(table.combine_chunks(), buffer)
    return buffer.getvalue()


def open_arrow(data: bytes) -> Any:
    return _parquet().ParquetFile(sys.modules["pyarrow"].BufferReader(data))


def _read_arrow(data: bytes) -> Any:
    return open_arrow(data).read()


def _write_pandas(frame: Any) -> bytes:
    import pyarrow

    infer = sys.modules["pandas"].api.types.infer_dtype
    for _, column in frame.items():
        if column.dtype == object and infer(column) not in _PLAIN_OBJECTS:
            raise TypeError  # which saves writing a file that could not be kept
    return _write_arrow(pyarrow.Table.from_pandas(frame))


def _read_pandas(data: bytes) -> Any:
    # Arrow hands over read-only memory for some columns, and jobs change frames in place.
    return _read_arrow(data).to_pandas().copy()


def _write_polars(frame: Any) -> bytes:
    buffer = io.BytesIO()
    frame.rechunk().write_parquet(buffer)
    return buffer.getvalue()


def _read_polars(data: bytes) -> Any:
    import polars

    return polars.read_parquet(io.BytesIO(data))


_TABLES = {
    "pandas": _Table("pandas", "DataFrame", _write_pandas, _read_pandas),
    "polars": _Table("polars", "DataFrame", _write_polars, _read_polars),
    "arrow": _Table("pyarrow", "Table", _write_arrow, _read_arrow),
}


def is_parquet(format: str) -> bool:
    return format in _TABLES or format == _LAZY_POLARS


def encode_table(value: Any) -> tuple[str, bytes] | None:
    """Return the format and bytes of a table, or None if Parquet would not give it back as is.

    The whole file is read back and compared: one late gap can change the type of a column.
    """
    for format, table in _TABLES.items():
        if type(value) is getattr(sys.modules.get(table.module), table.type_name, None):
            try:
                with warnings.catch_warnings(action="ignore"):
                    data = table.write(value)
                    is_kept = value.shape[1] and tables.same(value, table.read(data))
                    return (format, data) if is_kept else None
            except (MemoryError, KeyboardInterrupt, SystemExit):
                raise
            except BaseException:  # each library has its own errors, and a panic is no Exception
                return None
    return None


class _Pickler(pickle.Pickler):
    """Saves the data of each lazy value, at any depth, in place of its plan."""

    def __init__(self, file: io.BytesIO, snapshots: Snapshots) -> None:
        super().__init__(file, protocol=5)
        self._snapshots = snapshots

    def reducer_override(self, value: Any) -> Any:
        snapshot = self._snapshots.of(value)
        return NotImplemented if snapshot is None else (snapshot.wrap, (snapshot.data,))


def encode(value: object, snapshots: Snapshots | None = None) -> tuple[str, bytes]:
    if table := encode_table(value):
        return table
    if not Snapshots.may_be_needed():
        return PICKLE, pickle.dumps(value, protocol=5)
    snapshots = snapshots or Snapshots()
    snapshot = snapshots.of(value) if tables.is_a(value, "polars", "LazyFrame") else None
    if snapshot and (table := encode_table(snapshot.data)):
        return _LAZY_POLARS, table[1]
    buffer = io.BytesIO()
    _Pickler(buffer, snapshots).dump(value)
    return PICKLE, buffer.getvalue()


def decode(format: str, data: bytes) -> object:
    if format == _LAZY_POLARS:
        return _read_polars(data).lazy()
    return pickle.loads(data) if format == PICKLE else _TABLES[format].read(data)


def first_rows(data: bytes, rows: int) -> tuple[list[str], list[list[object]], int]:
    """Return the columns, the first rows and the row count of a Parquet file."""
    file = open_arrow(data)
    batch = next(file.iter_batches(batch_size=max(rows, 1)), None)
    columns = [] if batch is None else [column.to_pylist()[:rows] for column in batch.columns]
    cells = [list(row) for row in zip(*columns, strict=True)]
    return file.schema_arrow.names, cells, file.metadata.num_rows
