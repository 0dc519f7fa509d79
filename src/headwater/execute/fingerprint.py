"""A version for a value that depends on its content alone.

A pickle will not do: its bytes follow the order of sets, which changes with each process, and
whether equal parts happen to be one object.
"""

import copyreg
import hashlib
import types
from typing import Any

from headwater.execute import formats, tables
from headwater.execute.lazy import Snapshots, is_dask

_ATOMS = frozenset({type(None), bool, float, complex, str})
_NAMED = (type, types.FunctionType, types.BuiltinFunctionType)


def fingerprint(value: object, snapshots: Snapshots | None = None) -> str:
    snapshots = snapshots or Snapshots()
    try:
        return _digest(value, snapshots).hex()[:32]
    except (RecursionError, TypeError):  # it holds itself, or only pickle can take it apart
        return hashlib.sha256(formats.encode(value, snapshots)[1]).hexdigest()[:32]


def _digest(value: Any, snapshots: Snapshots) -> bytes:
    kind = type(value)
    digest = hashlib.sha256(f"{kind.__module__}.{kind.__qualname__}:".encode())
    if kind in _ATOMS:
        digest.update(ascii(value).encode())
    elif kind is int:
        digest.update(hex(value).encode())
    elif kind is bytes or kind is bytearray:
        digest.update(value)
    elif kind is list or kind is tuple:
        for item in value:
            digest.update(_digest(item, snapshots))
    elif kind is dict or kind is set or kind is frozenset:
        items = value.items() if kind is dict else value
        digest.update(b"".join(sorted(_digest(item, snapshots) for item in items)))
    elif isinstance(value, _NAMED):
        owner = getattr(value, "__self__", None)
        digest.update(f"{value.__module__}.{value.__qualname__}".encode())
        if not isinstance(owner, types.ModuleType):
            digest.update(_digest(owner, snapshots))
    elif snapshot := snapshots.of(value):
        data = snapshot.data[0].compute(scheduler="threads") if is_dask(value) else snapshot.data
        digest.update(_digest(data, snapshots))
    elif (pieces := tables.pieces(value)) is None:
        digest.update(_digest(_parts(value), snapshots))
    elif tables.is_flat(value) and (table := formats.encode_table(value)):
        digest.update(table[1])  # the version that such a table has in ledgers of 0.1.0
    else:
        for piece in pieces:
            digest.update(_digest(piece, snapshots))
    return digest.digest()


def _parts(value: Any) -> object:
    """Return what pickle would rebuild an object from."""
    if tables.is_a(value, "numpy", "ndarray") and not value.flags.c_contiguous:
        value = value.copy(order="C")
    reduce = copyreg.dispatch_table.get(type(value))
    parts: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(parts, str):
        return parts
    return [*parts[:3], *(list(items or ()) for items in parts[3:5])]
