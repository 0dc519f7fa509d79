"""polars. A scan counts as a read when it is made, whether or not it is collected."""

from types import ModuleType

from headwater.lineage.capture import Capture
from headwater.lineage.wrapping import Call, source, wrap

_FORMATS = ("avro", "csv", "delta", "excel", "ipc", "ipc_stream", "json", "lines", "ndjson", "ods")


def patch(polars: ModuleType) -> None:
    read = source("read", 0, "source")
    for name in (*_FORMATS, "parquet"):
        wrap(polars, f"read_{name} scan_{name}", read)
        wrap(polars.DataFrame, f"write_{name}", _write)
        wrap(polars.LazyFrame, f"sink_{name}", _write)
    wrap(polars, "scan_iceberg scan_lance read_parquet_schema read_parquet_metadata", read)
    wrap(polars, "read_database_uri scan_database scan_external_reader", Capture.unseen)


def _write(capture: Capture, call: Call) -> None:
    target = call.argument(1, "file", "path", "target", "workbook")
    partitioned = getattr(target, "_pl_partition_by", None)
    capture.source("write", partitioned.base_path if partitioned else target)
