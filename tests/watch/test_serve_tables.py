"""From commits to runs, through the real command."""

from collections import Counter

from deltalake import DeltaTable
from pyiceberg.catalog import load_catalog

from tests.watch.test_delta import ONE, THREE, TWO, append, expire
from tests.watch.test_iceberg import compact, create, rows


def test_a_commit_wakes_its_day_alone_and_upkeep_wakes_nobody(project):
    folder = project.folder
    delta = folder / "delta"
    append(delta, ONE, TWO, THREE)
    properties = {"type": "sql", "uri": f"sqlite:///{folder}/c.db", "warehouse": f"file://{folder}"}
    catalog = load_catalog("default", **properties)
    catalog.create_namespace("sales")
    iceberg = create(catalog)
    iceberg.append(rows(ONE, TWO, THREE))
    project.write(f"""
        days = hw.Daily({ONE!r}, end="2025-08-04")
        delta = hw.Asset("delta", partitions=days, watch=hw.watch.Delta("delta"))
        iceberg = hw.Asset(
            "iceberg", partitions=days, watch=hw.watch.Iceberg("sales.orders", {properties!r})
        )

        @hw.asset(partitions=days, lineage="off")
        def from_delta(delta): ...

        @hw.asset(partitions=days, lineage="off")
        def from_iceberg(iceberg): ...
    """)
    expected = Counter()

    def serve_until(*runs):
        """Commits are made while it is down, so that they all fall between two looks."""
        expected.update(runs)
        server = project.serve(workers=1)
        server.until(lambda: len(project.ledger.runs(states=["succeeded"])) >= expected.total())
        server.stop()
        assert Counter((run.job, run.key) for run in project.ledger.runs()) == expected

    serve_until(("from_delta", THREE), ("from_iceberg", THREE))  # history runs only the newest

    append(delta, ONE)
    DeltaTable(delta).optimize.compact()
    DeltaTable(delta).vacuum(0, dry_run=False, enforce_retention_duration=False)
    for _ in range(5):
        compact(iceberg, ONE)
    iceberg.append(rows(TWO))
    serve_until(("from_delta", ONE), ("from_iceberg", TWO))

    DeltaTable(delta).delete(f"day = '{TWO}'")
    append(delta, ONE)
    expire(delta)
    serve_until(*(("from_delta", day) for day in (ONE, TWO, THREE)))
