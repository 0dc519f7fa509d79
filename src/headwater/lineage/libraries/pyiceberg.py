"""Iceberg tables, by their name in the catalog or their location."""

from types import ModuleType
from typing import Any

from headwater.lineage import places
from headwater.lineage.catalog import Table
from headwater.lineage.wrapping import wrap


def patch(module: ModuleType) -> None:
    wrap(
        module.Table,
        "scan incremental_append_scan to_polars",
        lambda capture, call: capture.table("read", _table(call.args[0])),
    )
    # A table's own writing methods all open a transaction.
    wrap(
        module.Transaction,
        "append overwrite dynamic_partition_overwrite delete upsert add_files",
        lambda capture, call: capture.table("write", _table(call.args[0]._table)),
    )


def _table(table: Any) -> Table:
    *namespace, name = table.name()
    qualifiers = [table.catalog.name, *namespace]
    return Table.parse(".".join([*qualifiers[-2:], name]))._replace(
        file=places.normal(table.location())
    )
