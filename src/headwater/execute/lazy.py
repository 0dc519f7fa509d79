"""Values that only say where their data is, and would give each reader whatever is there then."""

import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from headwater.execute.tables import is_a

_LIBRARIES = ("polars", "pyarrow.dataset", "dask")


class Snapshot(NamedTuple):
    """The data of a lazy value, and how a reader gets a value of the same kind over it."""

    data: Any
    wrap: Callable[[Any], Any]


class Snapshots:
    """Reads each lazy value once, so that its file and its fingerprint are of the same data."""

    def __init__(self) -> None:
        # Each is kept with its value, whose id could otherwise pass to another object.
        self._taken: dict[int, tuple[object, Snapshot | None]] = {}
        self._eager: set[type] = set()

    @staticmethod
    def may_be_needed() -> bool:
        return any(name in sys.modules for name in _LIBRARIES)

    def of(self, value: Any) -> Snapshot | None:
        """Return None for a value that holds its own data."""
        if type(value) in self._eager:
            return None
        if id(value) not in self._taken:
            if (snapshot := self._take(value)) is None:
                self._eager.add(type(value))
                return None
            self._taken[id(value)] = value, snapshot
        return self._taken[id(value)][1]

    def _take(self, value: Any) -> Snapshot | None:
        if is_a(value, "polars", "LazyFrame"):
            return Snapshot(value.collect(), operator.methodcaller("lazy"))
        if is_a(value, "pyarrow.dataset", "Dataset"):
            return Snapshot(value.to_table(), sys.modules["pyarrow.dataset"].InMemoryDataset)
        if is_dask(value):
            held = value.persist(scheduler="threads")  # and not on a cluster, which would keep it
            self._taken[id(held)] = held, None
            return Snapshot([held], operator.itemgetter(0))
        return None


def is_dask(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "persist")
