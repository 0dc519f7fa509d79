"""Observation changes no job, and keeps each attempt to itself."""

import asyncio
import inspect
import json
import pickle
import sqlite3
import subprocess
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import headwater as hw
from headwater.lineage.capture import MAX_UNNAMED
from headwater.lineage.wrapping import wrap
from tests.lineage.worker import Worker, both_ways, found

ORDERS = hw.Asset("orders", uri="orders.csv")


@pytest.fixture
def read():
    Path("orders.csv").write_text("n")
    return lambda: Path("orders.csv").read_text()


def in_new_process(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_an_attempt_is_not_charged_with_the_one_before(read):
    worker = Worker(ORDERS)
    assert found(worker.run(read)) == [("undeclared_read", "orders")]
    read()
    assert found(worker.run(lambda: None)) == []


def test_threads_and_tasks_that_the_job_starts_are_its_own(read):
    def in_thread():
        thread = threading.Thread(target=read)
        thread.start()
        thread.join()

    both_ways("read", in_thread, ORDERS)
    both_ways("read", lambda: asyncio.run(asyncio.to_thread(read)), ORDERS)


def test_a_pool_that_outlasts_an_attempt_works_for_whoever_asks(read):
    with ThreadPoolExecutor(1) as pool:
        Worker().run(lambda: pool.submit(int).result())
        both_ways("read", lambda: pool.submit(read).result(), ORDERS)


@pytest.mark.parametrize("declared", [[], ["orders"]])
def test_a_thread_left_running_is_not_charged_to_the_next_attempt(read, declared):
    go = threading.Event()
    thread = threading.Thread(target=lambda: (go.wait(), read()))
    Worker().run(thread.start)
    observation = Worker(ORDERS, reads=declared).run(lambda: (go.set(), thread.join()))
    assert (found(observation), observation.reads) == ([], ())


def test_memory_does_not_grow_with_the_number_of_files():
    parts = hw.Asset("parts", uri="parts", partitions=hw.Keys())

    def announce(numbers):
        for n in numbers:  # what `open` tells the interpreter, without the disk
            sys.audit("open", f"parts/k={n}/a.csv", "r", 0)
            sys.audit("open", f"other/{n}/a.csv", "r", 0)

    with Worker(parts).watch() as watching:
        tracemalloc.start()
        announce(range(8000))
        size, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert size < 900_000  # keeping each path would take twice this
    assert found(watching.observation(True)) == [("undeclared_read", "parts")]


def test_only_so_many_unnamed_files_are_kept():
    observation = Worker().run(lambda: [Path(f"{n}.csv").touch() for n in range(MAX_UNNAMED + 9)])
    assert len(observation.unnamed_writes) == MAX_UNNAMED


@pytest.mark.parametrize(
    "get",
    [
        lambda: pd.read_parquet,
        lambda: pd.DataFrame.to_parquet,
        lambda: pl.scan_csv,
        lambda: pl.DataFrame.write_csv,
        lambda: pq.read_table,
        lambda: pyarrow.csv.read_csv,
        lambda: sqlite3.connect,
    ],
)
def test_a_wrapped_function_looks_and_pickles_as_before(get):
    function = get()
    original = function.__wrapped__
    assert pickle.loads(pickle.dumps(function)) is function
    assert (function.__name__, function.__doc__) == (original.__name__, original.__doc__)
    if not inspect.isbuiltin(original):
        assert inspect.signature(function) == inspect.signature(original)


def test_a_call_that_we_cannot_follow_fails_only_as_the_library_has_it():
    class Odd:
        def __fspath__(self):
            raise ZeroDivisionError

    worker = Worker(ORDERS, reads=["orders"])
    with worker.watch() as watching:
        with pytest.raises(ZeroDivisionError):
            pq.read_table(Odd())
        with pytest.raises(TypeError, match="required positional argument"):
            pd.read_parquet()
    assert found(watching.observation(True)) == []


SCRIPT = """
import json, sys
{before}
from headwater import lineage
from headwater.model.graph import Asset, Graph, Job, Read, Step
from headwater.model.topology import Topology
from headwater.model.work import Assignment

lineage.install()
job = Job("job", (Step("job", reads=(Read("declared"),)),))
assets = (Asset("declared", "declared.csv"), Asset("hidden", "hidden.csv"))
observer = lineage.Observer(Topology(Graph((job,), assets)), [])
{imports}
with observer.watch(Assignment(1, 1, "job", "job", 1, 0, 0)) as watching:
    {body}
findings = [[each.kind, each.asset] for each in watching.observation(True).findings]
print(json.dumps([findings, sorted(name for name, module in sys.modules.items() if module)]))
"""


def test_no_library_is_imported_unless_the_user_imports_it():
    Path("hidden.csv").write_text("n\n1")
    findings, modules = in_new_process(
        SCRIPT.format(
            before="",
            imports="from polars import read_csv; import polars\n"
            "assert type(polars.__loader__).__name__ == 'SourceFileLoader'",
            body="read_csv('hidden.csv')",
        )
    )
    assert findings == [["undeclared_read", "hidden"], ["unused_read", "declared"]]
    others = "boto3 deltalake duckdb fsspec pandas psycopg pyarrow pyiceberg sqlalchemy sqlglot"
    assert set(others.split()).isdisjoint(modules)


def test_without_sqlglot_jobs_run_and_no_read_is_called_unused():
    Path("declared.csv").write_text("n\n1")
    findings, _ = in_new_process(
        SCRIPT.format(
            before="sys.modules['sqlglot'] = None",
            imports="import duckdb",
            body="assert duckdb.sql(\"from 'declared.csv'\").fetchall() == [(1,)]",
        )
    )
    assert findings == []


def test_a_librarys_warning_names_the_users_line():
    library = SimpleNamespace(read=lambda: warnings.warn("old", FutureWarning, stacklevel=2))
    wrap(library, "read", lambda capture, call: None)
    with pytest.warns(FutureWarning) as caught:
        Worker().run(lambda: library.read())
    assert caught[0].filename == __file__


def test_a_pattern_reads_the_assets_that_fit_it():
    Path("orders.csv").write_text("n\n1\n")
    Path("other.csv").write_text("n\n1\n")
    both_ways("read", lambda: pl.read_csv("o*.csv"), ORDERS)
    assert found(Worker(ORDERS).run(lambda: pl.read_csv("ot*.csv"))) == []
