"""Delta tables, by their location."""

from types import ModuleType

from headwater.lineage.capture import Access, Capture
from headwater.lineage.wrapping import Call, Describe, source, wrap


def patch(deltalake: ModuleType) -> None:
    table = deltalake.DeltaTable
    wrap(table, "__init__", source("read", 1, "table_uri"))
    # A table may have been opened before the attempt, by a resource.
    wrap(table, "to_pyarrow_dataset scan load_cdf file_uris", _table("read", 0))
    wrap(table, "merge update delete restore create_write_transaction", _table("write", 0))
    wrap(deltalake, "write_deltalake", _table("write", 0, "table_or_uri"))
    wrap(deltalake.QueryBuilder, "register", _table("read", 2, "delta_table"))


def _table(access: Access, position: int, *names: str) -> Describe:
    def describe(capture: Capture, call: Call) -> None:
        table = call.argument(position, *names)
        capture.source(access, getattr(table, "table_uri", table))

    return describe
