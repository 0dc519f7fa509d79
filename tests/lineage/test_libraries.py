"""Each library that reads files or tables, for real and both ways."""

import os
from pathlib import Path

import boto3
import deltalake
import fsspec
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import headwater as hw
from tests.lineage.worker import Worker, both_ways, found

ROWS = pa.table({"n": [1, 2], "k": ["a", "b"]})
PARQUET, CSV, ARROW = "data/a.parquet", "data/a.csv", "data/a.arrow"

READS = {
    "fsspec open": lambda: fsspec.open(CSV).open().close(),
    "fsspec cat": lambda: fsspec.filesystem("file").cat(CSV),
    "pandas csv": lambda: pd.read_csv(CSV),
    "pandas parquet": lambda: pd.read_parquet(path=Path(PARQUET)),
    "pandas feather": lambda: pd.read_feather(ARROW),
    "polars csv": lambda: pl.read_csv(CSV),
    "polars list": lambda: pl.read_parquet([PARQUET]),
    "polars glob": lambda: pl.scan_parquet(source="data/*.parquet").collect(),
    "polars ipc": lambda: pl.read_ipc(ARROW),
    "pyarrow table": lambda: pq.read_table(PARQUET),
    "pyarrow file": lambda: pq.ParquetFile(PARQUET).read(),
    "pyarrow csv": lambda: pa.csv.read_csv(CSV),
    "pyarrow dataset": lambda: pa.dataset.dataset([PARQUET]).to_table(),
    "pyarrow map": lambda: pa.ipc.open_file(pa.memory_map(ARROW)).read_all(),
    "pyarrow subtree": lambda: pq.read_table(
        "a.parquet",
        filesystem=pa.fs.SubTreeFileSystem(os.path.abspath("data"), pa.fs.LocalFileSystem()),
    ),
}
WRITES = {
    "fsspec": lambda: fsspec.filesystem("file").pipe(CSV, b"n"),
    "pandas csv": lambda: ROWS.to_pandas().to_csv(CSV),
    "pandas parquet": lambda: ROWS.to_pandas().to_parquet(PARQUET),
    "pandas partitioned": lambda: ROWS.to_pandas().to_parquet("data", partition_cols=["k"]),
    "polars parquet": lambda: pl.from_arrow(ROWS).write_parquet(PARQUET),
    "polars sink": lambda: pl.from_arrow(ROWS).lazy().sink_csv(path=CSV),
    "polars partitioned": lambda: (
        pl.from_arrow(ROWS).lazy().sink_parquet(pl.PartitionBy("data/by", key="k"), mkdir=True)
    ),
    "pyarrow table": lambda: pq.write_table(ROWS, PARQUET),
    "pyarrow writer": lambda: pq.ParquetWriter(PARQUET, ROWS.schema).close(),
    "pyarrow csv": lambda: pa.csv.write_csv(ROWS, CSV),
    "pyarrow dataset": lambda: pa.dataset.write_dataset(
        ROWS, "data/set", format="parquet", existing_data_behavior="delete_matching"
    ),
}


@pytest.fixture
def data():
    os.mkdir("data")
    pq.write_table(ROWS, PARQUET)
    pa.csv.write_csv(ROWS, CSV)
    pl.from_arrow(ROWS).write_ipc(ARROW, compat_level=pl.CompatLevel.oldest())
    return hw.Asset("orders", uri="data")


@pytest.mark.parametrize("name", READS)
def test_reads(data, name):
    assert both_ways("read", READS[name], data).unnamed_reads == ()
    # The call was understood, so it does not excuse a declaration that is not used.
    worker = Worker(data, hw.Asset("idle", uri="idle.csv"), reads=["orders", "idle"])
    assert found(worker.run(READS[name])) == [("unused_read", "idle")]


@pytest.mark.parametrize("name", WRITES)
def test_writes(data, name):
    assert both_ways("write", WRITES[name], data).unnamed_writes == ()


def test_a_file_whose_path_pyarrow_hides_rules_out_unused_read(data):
    assert (
        found(Worker(data, reads=["orders"]).run(lambda: pq.read_table(pa.OSFile(PARQUET)))) == []
    )


def test_fsspec_with_a_store_that_is_not_local(tmp_path):
    asset = hw.Asset("orders", uri=f"memory://{tmp_path.name}/orders")
    url = f"memory://{tmp_path.name}/orders/a.csv"
    both_ways("write", lambda: ROWS.to_pandas().to_csv(url), asset)
    both_ways("read", lambda: pd.read_csv(url), asset)


def test_deltalake():
    asset = hw.Asset("orders", uri="orders/_delta_log/")
    both_ways("write", lambda: deltalake.write_deltalake("orders", ROWS, mode="append"), asset)
    both_ways("read", lambda: deltalake.DeltaTable("orders").version(), asset)
    both_ways("read", lambda: pl.read_delta("orders"), asset)
    opened_before = deltalake.DeltaTable("orders")
    both_ways("read", lambda: opened_before.file_uris(), asset)
    both_ways("write", lambda: deltalake.DeltaTable("orders").delete("n = 1"), asset)


def test_pyiceberg(tmp_path):
    catalog = SqlCatalog("lake", uri="sqlite:///catalog.db", warehouse=tmp_path.as_uri())
    catalog.create_namespace("shop")
    location = catalog.create_table("shop.orders", ROWS.schema).location()
    for asset in (
        hw.Asset("shop.orders"),
        hw.Asset("lake.shop.orders"),
        hw.Asset("by_location", uri=location),
        hw.Asset("watched", watch=hw.watch.Iceberg(table="shop.orders", catalog="lake")),
    ):
        read = both_ways("read", lambda: catalog.load_table("shop.orders").scan().to_arrow(), asset)
        assert read.unnamed_reads == ()
    table = catalog.load_table("shop.orders")
    both_ways("write", lambda: table.append(ROWS), hw.Asset("shop.orders"))


def test_boto3(aws):
    bucket = aws.bucket()
    session = boto3.session.Session()
    s3, resource = session.client("s3"), session.resource("s3")
    asset = hw.Asset("orders", uri=f"s3a://{bucket}/orders/")
    where = {"Bucket": bucket, "Key": "orders/a.csv"}
    both_ways("write", lambda: s3.put_object(**where, Body=b"n\n1"), asset)
    both_ways("read", lambda: s3.get_object(**where)["Body"].read(), asset)
    both_ways("read", lambda: resource.Object(bucket, "orders/a.csv").get(), asset)
    both_ways("read", lambda: s3.download_file(bucket, "orders/a.csv", "copy.csv"), asset)
    both_ways("write", lambda: s3.upload_file("copy.csv", bucket, "orders/b.csv"), asset)
    both_ways("read", lambda: s3.copy_object(Bucket=bucket, Key="b", CopySource=where), asset)

    def touch_without_reading():
        s3.generate_presigned_url("get_object", where)
        s3.list_objects_v2(Bucket=bucket, Prefix="ord")

    assert found(Worker(asset).run(touch_without_reading)) == []
    assert found(Worker(asset, reads=["orders"]).run(touch_without_reading)) == []
    elsewhere = Worker(asset, reads=["orders"]).run(lambda: s3.get_object(Bucket=bucket, Key="b"))
    assert found(elsewhere) == [("unused_read", "orders")]


def test_s3_through_fsspec(aws):
    bucket = aws.bucket()
    store = fsspec.filesystem("s3", endpoint_url=aws.url, skip_instance_cache=True)
    asset = hw.Asset("orders", uri=f"s3://{bucket}/orders")
    both_ways("write", lambda: store.pipe(f"{bucket}/orders/a.csv", b"n\n1"), asset)
    both_ways("read", lambda: store.cat(f"{bucket}/orders/a.csv"), asset)
    both_ways("read", lambda: store.open(f"{bucket}/orders/a.csv").read(), asset)
