"""What a table or a column holds, apart from how its library lays it out in memory.

Chunks, slices, blocks and the bytes behind a gap are layout. Types, names, order, gaps and the
sign of a zero are content. Nothing here imports a library that the value has not already brought.
"""

import io
import math
import sys
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

#: A description, packed values, or Python objects that the caller has to look into.
Piece = str | bytes | list[Any]


def is_a(value: object, module: str, *names: str) -> bool:
    library = sys.modules.get(module)
    return any(isinstance(value, getattr(library, name, ())) for name in names)


def pieces(value: Any) -> Iterator[Piece] | None:
    """Take apart a table or a column of pandas, polars or Arrow. Anything else gives None."""
    if is_a(value, "pandas", "DataFrame", "Series", "Index"):
        return _pandas(value)
    if is_a(value, "polars", "DataFrame", "Series"):
        return _polars(value)
    if is_a(value, "pyarrow", "Table", "RecordBatch", "ChunkedArray", "Array"):
        return _arrow(value)
    return None


def same(one: Any, other: Any) -> bool:
    """Whether two tables of one library hold the same, in every row."""
    if is_a(one, "polars", "DataFrame"):
        return _same_polars(one, other)
    pairs = zip_longest(pieces(one) or (), pieces(other) or ())
    # Objects that Python calls equal may differ, as True and 1 do, or Decimals with more places.
    return all(repr(a) == repr(b) if type(a) is list else a == b for a, b in pairs)


def is_flat(table: Any) -> bool:
    """Whether equal tables of this shape always make the same Parquet file.

    Nested columns carry the names of their inner fields, and a NaN its sign and payload.
    """
    if is_a(table, "polars", "DataFrame"):
        return not any(
            column.dtype.is_nested()
            or is_a(column.dtype, "polars", "Categorical", "BaseExtension")
            or (column.dtype.is_float() and column.is_nan().any())
            for column in table.get_columns()
        )
    if is_a(table, "pyarrow", "Table"):
        return all(map(_is_flat_arrow, table.columns))
    return type(table) is getattr(sys.modules.get("pandas"), "DataFrame", None) and all(
        _is_flat_arrow(column.array.__arrow_array__())
        for _, column in table.items()
        if is_a(column.dtype, "pandas", "ArrowDtype")
    )


def _is_flat_arrow(column: Any) -> bool:
    import pyarrow.compute

    if pyarrow.types.is_floating(column.type):
        return not pyarrow.compute.any(column.is_nan()).as_py()
    return not column.type.num_fields


def _arrow(value: Any) -> Iterator[Piece]:
    if not is_a(value, "pyarrow", "Table", "RecordBatch"):
        yield from _arrow_column(value)
        return
    yield repr((value.num_rows, sorted((value.schema.metadata or {}).items())))
    for field, column in zip(value.schema, value.columns, strict=True):
        yield repr((field.name, field.nullable, sorted((field.metadata or {}).items())))
        yield from _arrow_column(column)


def _arrow_column(column: Any) -> Iterator[Piece]:
    import pyarrow as pa
    import pyarrow.compute

    kind = column.type
    if isinstance(column, pa.ChunkedArray):
        column = pa.chunked_array([_unviewed(chunk) for chunk in column.chunks], _wide(kind))
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(kind, pa.BaseExtensionType):
        yield str(kind)
        yield from _arrow_column(column.storage)
    elif pa.types.is_dictionary(kind):
        yield f"dictionary {kind.ordered}"
        yield from _arrow_column(column.dictionary)
        yield from _arrow_column(column.indices)
    elif pa.types.is_struct(kind):
        yield repr([(field.name, field.nullable) for field in kind])
        yield _packed(column.is_valid())
        for child in column.flatten():
            yield from _arrow_column(child)
    elif pa.types.is_map(kind):
        yield f"map {kind.keys_sorted}"
        yield from _arrow_column(column.view(pa.list_(kind.field(0))))
    elif hasattr(kind, "value_field"):  # any kind of list
        yield repr((kind.id, kind.value_field.nullable, getattr(kind, "list_size", None)))
        yield from _arrow_column(pyarrow.compute.list_value_length(column))
        yield from _arrow_column(column.flatten())
    elif kind.num_fields:  # a union or runs, which are rare enough to go value by value
        yield str(kind)
        yield column.to_pylist()
    else:
        yield f"{kind} {len(column)}"
        column = _unviewed(column)
        if column.null_count:
            yield _packed(column.is_valid())
            column = column.drop_null()
        if pa.types.is_floating(kind):
            column = column.cast(pa.float64())
            column = pyarrow.compute.if_else(column.is_nan(), math.nan, column)
        yield _packed(column)


def _wide(kind: Any) -> Any:
    """Return the type for text or bytes that has no limit of size and a single layout."""
    pa = sys.modules["pyarrow"]
    if kind in (pa.string(), pa.string_view()):
        return pa.large_string()
    return pa.large_binary() if kind in (pa.binary(), pa.binary_view()) else kind


def _unviewed(array: Any) -> Any:
    return array if (wide := _wide(array.type)) == array.type else array.cast(wide)


def _packed(array: Any) -> bytes:
    """Return the values of a flat array that has no gaps."""
    pa = sys.modules["pyarrow"]
    if not len(array):
        return b""
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.uint8())  # the spare bits of a last byte may be anything
    return bytes(pa.record_batch([pa.concat_arrays([array])], ["values"]).serialize())


def _polars(value: Any) -> Iterator[Piece]:
    frame = value.to_frame() if is_a(value, "polars", "Series") else value
    yield repr(frame.shape)
    for column in frame.get_columns():
        yield repr((column.name, column.dtype))
        for leaf in _polars_leaves(column):
            if is_a(leaf.dtype, "polars", "Object", "Null"):
                yield leaf.to_list()
                continue
            if is_a(leaf.dtype, "polars", "Binary"):
                leaf = leaf.bin.encode("hex")
            text = io.BytesIO()  # the one exact form that needs neither pyarrow nor NumPy
            leaf.to_physical().to_frame("values").write_csv(text, quote_style="non_numeric")
            yield text.getvalue()


def _polars_leaves(column: Any) -> Iterator[Any]:
    """Yield flat columns that together hold all of one."""
    kind = column.dtype
    if is_a(kind, "polars", "Array"):
        yield from _polars_leaves(column.arr.to_list())
    elif is_a(kind, "polars", "List"):
        yield (lengths := column.list.len())
        yield from _polars_leaves(column.filter(lengths > 0).explode())
    elif is_a(kind, "polars", "Struct"):
        yield column.is_null()
        present = column.drop_nulls()
        for field in kind.fields:
            yield from _polars_leaves(present.struct.field(field.name))
    elif is_a(kind, "polars", "BaseExtension"):
        yield from _polars_leaves(column.ext.storage())
    elif kind.is_nested():  # a map, which is a list of pairs
        yield from _polars_leaves(column.to_physical())
    elif is_a(kind, "polars", "Categorical"):  # its codes follow what else the process has seen
        yield column.cast(str)
    else:
        yield column


def _same_polars(one: Any, other: Any) -> bool:
    if one.schema != other.schema or not one.equals(other):
        return False
    # polars takes 0.0 and -0.0 for equal. Their reciprocals are not.
    return all(
        (1 / ours).equals(1 / theirs)
        for name in one.columns
        for ours, theirs in zip(
            _polars_leaves(one.get_column(name)),
            _polars_leaves(other.get_column(name)),
            strict=True,
        )
        if ours.dtype.is_float()
    )


def _pandas(value: Any) -> Iterator[Piece]:
    if is_a(value, "pandas", "Index"):
        yield from _pandas_index(value)
        return
    own = [getattr(value, name, None) for name in value._metadata]  # a name; a subclass's fields
    yield [value.attrs, value.flags.allows_duplicate_labels, own]
    for axis in value.axes:
        yield from _pandas_index(axis)
    for column in [value] if value.ndim == 1 else (column for _, column in value.items()):
        yield from _pandas_column(column)


def _pandas_index(index: Any) -> Iterator[Piece]:
    yield [list(index.names), getattr(index, "freq", None)]
    if not is_a(index, "pandas", "MultiIndex"):
        yield from _pandas_column(index)
        return
    # `get_level_values` would turn whole numbers into floats to make room for a gap.
    for level, codes in zip(index.levels, index.codes, strict=True):
        yield (codes < 0).tobytes()
        yield from _pandas_column(level.take(codes[codes >= 0]))


def _pandas_column(column: Any) -> Iterator[Piece]:
    kind, array = column.dtype, column.array
    if is_a(kind, "pandas", "CategoricalDtype"):
        yield f"category {kind.ordered}"
        yield from _pandas_index(kind.categories)
        yield array.codes.astype("int64").tobytes()
    elif is_a(array, "pandas.arrays", "ArrowExtensionArray"):
        yield f"{type(kind).__name__} {getattr(kind, 'na_value', None)}"
        yield from _arrow_column(array.__arrow_array__())
    else:
        yield repr(kind)
        if is_a(kind, "numpy", "dtype"):
            yield _numpy_values(column.to_numpy())
        elif is_a(array, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
            yield (gaps := array.isna()).tobytes()
            yield _numpy_values(array[~gaps].to_numpy(kind.numpy_dtype))
        elif is_a(array, "pandas.arrays", "DatetimeArray", "PeriodArray"):
            yield array.asi8.tobytes()
        else:
            yield list(array)


def _numpy_values(array: Any) -> Piece:
    if array.dtype.kind == "O":
        return list(array)
    if array.dtype.kind == "f":
        array = array.copy()
        array[array != array] = math.nan
    return bytes(array.tobytes())
