"""The first rows of a Parquet value as text, showing what the job returned.

Parquet keeps some of that only in its metadata: pandas' index, its periods and its NaNs. Python's
own types would lose more, such as nanoseconds. So each cell is printed from its Arrow type.
"""

import json
import math
import struct
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from headwater.execute import formats
from headwater.model.errors import HeadwaterError
from headwater.model.printing import NULL, cut, mapping, printed, sequence

MAX_CELL_CHARACTERS = 2000
_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_PACKED = {16: "e", 32: "f"}


class PrintedRows(NamedTuple):
    columns: list[str]
    rows: list[list[str]]
    total_rows: int
    types: list[str]
    index_columns: int  # how many of the first columns are pandas' index


class _Column(NamedTuple):
    name: str
    type: str
    cells: list[str]


def printed_rows(format: str, data: bytes, rows: int) -> PrintedRows:
    file = formats.open_arrow(data)
    schema, total = file.schema_arrow, file.metadata.num_rows
    batch = next(file.iter_batches(batch_size=max(rows, 1)), None)
    arrays = [[] for _ in schema] if batch is None else [c[:rows] for c in batch.columns]
    frame = schema.pandas_metadata if format == "pandas" else None
    described = {each["field_name"]: each for each in frame["columns"]} if frame else {}
    columns = [
        _column(field, array, described.get(field.name))
        for field, array in zip(schema, arrays, strict=True)
    ]
    index: list[_Column] = []
    if frame:
        by_field = dict(zip(schema.names, columns, strict=True))
        for level in frame["index_columns"]:
            index += [by_field.pop(level)] if isinstance(level, str) else _range(level, rows)
        columns = [*index, *by_field.values()]
    return PrintedRows(
        [column.name for column in columns],
        [list(row) for row in zip(*(column.cells for column in columns), strict=True)],
        total,
        [column.type for column in columns],
        len(index),
    )


def _range(level: dict[str, Any], rows: int) -> list[_Column]:
    """An index that only counts the rows says nothing, and is left out."""
    if (level["name"], level["start"], level["step"]) == (None, 0, 1):
        return []
    numbers = range(level["start"], level["stop"], level["step"])[:rows]
    return [_Column(_title(level["name"]), "int64", list(map(str, numbers)))]


def _title(name: object) -> str:
    return "(index)" if name is None else printed(str(name))


def _column(field: Any, array: Any, of_pandas: dict[str, Any] | None) -> _Column:
    kind = str(field.type)
    extension, details = _extension(field)
    scalars = getattr(array, "storage", array) if extension else array
    if extension == "pandas.period":
        kind, cells = f"period[{details['freq']}]", _periods(scalars, details["freq"])
    elif extension == "pandas.interval":
        kind, cells = "interval", [_interval(each, details["closed"]) for each in scalars]
    else:
        # Such a column cannot hold a null. pandas wrote its NaNs as nulls.
        has_nans = of_pandas and of_pandas["numpy_type"] in ("float16", "float32", "float64")
        cells = ["NaN" if has_nans and not s.is_valid else _cell(s, nested=False) for s in scalars]
    name = _title(of_pandas["name"]) if of_pandas else printed(field.name)
    return _Column(name, kind, [cut(cell, MAX_CELL_CHARACTERS) for cell in cells])


def _extension(field: Any) -> tuple[str, dict[str, Any]]:
    """Return a type of pandas' own. Arrow knows it only once pandas has used it in this process."""
    notes = field.metadata or {}
    if getattr(field.type, "extension_name", "").startswith("pandas."):
        return field.type.extension_name, json.loads(field.type.__arrow_ext_serialize__())
    if (name := notes.get(b"ARROW:extension:name", b"")).startswith(b"pandas."):
        return name.decode(), json.loads(notes[b"ARROW:extension:metadata"])
    return "", {}


def _periods(scalars: Any, freq: str) -> list[str]:
    try:
        import pandas
    except ImportError:
        raise HeadwaterError(
            "The table holds periods, which only pandas can name. Install pandas here."
        ) from None
    return [
        str(pandas.Period(ordinal=each.as_py(), freq=freq)) if each.is_valid else NULL
        for each in scalars
    ]


def _interval(scalar: Any, closed: str) -> str:
    if not scalar.is_valid:
        return NULL
    opens = "[" if closed in ("left", "both") else "("
    closes = "]" if closed in ("right", "both") else ")"
    return f"{opens}{_cell(scalar['left'])}, {_cell(scalar['right'])}{closes}"


def _cell(scalar: Any, *, nested: bool = True) -> str:
    import pyarrow as pa

    kind, types = scalar.type, pa.types
    if not scalar.is_valid:
        return NULL
    if types.is_dictionary(kind):
        return _cell(scalar.value, nested=nested)
    if isinstance(kind, pa.BaseExtensionType) and kind.storage_type.num_fields:
        return _cell(scalar.value)
    if types.is_map(kind):
        return mapping((_cell(each[0]), _cell(each[1])) for each in _enough(scalar.values))
    if types.is_struct(kind):
        names = (printed(field.name, nested=True) for field in kind)
        return mapping((name, _cell(scalar[at])) for at, name in enumerate(names))
    if hasattr(kind, "value_field"):  # any kind of list
        return sequence(map(_cell, _enough(scalar.values)))
    if types.is_temporal(kind):
        return _temporal(scalar)
    if types.is_floating(kind):
        return printed(_shortest(float(scalar.as_py()), kind.bit_width))
    value = scalar.as_py()
    if types.is_decimal(kind):
        return f"{value:f}"
    if isinstance(value, str | bytes):
        value = value[: MAX_CELL_CHARACTERS + 1]
    return printed(value, nested=nested)


def _enough(items: Iterable[Any]) -> Iterator[Any]:
    """Each item takes three characters or more, so any after these would be cut."""
    return (item for _, item in zip(range(MAX_CELL_CHARACTERS // 3 + 1), items, strict=False))


def _shortest(number: float, bits: int) -> float:
    """Return the shortest decimal that is this narrow float. Widened, 0.1 would get a tail."""
    if (code := _PACKED.get(bits)) is None or not math.isfinite(number):
        return number
    for digits in range(1, 10):
        short = float(f"{number:.{digits}g}")
        try:
            if struct.pack(code, short) == struct.pack(code, number):
                return short
        except OverflowError:  # rounded up, past the largest
            continue
    return number


def _temporal(scalar: Any) -> str:
    import pyarrow as pa

    kind = scalar.type
    try:
        if pa.types.is_date(kind):
            return str(scalar.as_py())
        digits = _DIGITS[kind.unit]
        count = abs(scalar.value) if pa.types.is_duration(kind) else scalar.value
        seconds, part = divmod(count, 10**digits)
        nanoseconds = f"{part * 10 ** (9 - digits):09}"
        fraction = f".{nanoseconds.removesuffix('000')}" if part else ""
        if pa.types.is_timestamp(kind):
            whole = str(pa.scalar(seconds, pa.timestamp("s", kind.tz)).as_py())
            return whole[:19] + fraction + whole[19:]
        span = f"{timedelta(seconds=seconds)}{fraction}"
        if pa.types.is_time(kind):
            return span.zfill(8 + len(fraction))
        # Python would write a second less than nothing as "-1 day, 23:59:59".
        return span if scalar.value >= 0 else f"-({span})" if "day" in span else f"-{span}"
    except (OverflowError, ValueError):  # beyond the years that Python has
        unit = getattr(kind, "unit", "days" if kind.bit_width == 32 else "ms")
        return f"{scalar.value} {unit}" + ("" if pa.types.is_duration(kind) else " from 1970")
