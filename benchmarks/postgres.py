"""A backfill of empty partitions with the ledger on PostgreSQL, which syncs each commit."""

import sys

from benchmarks.figures import Figure
from benchmarks.rig import backfill_rate
from tests.support.postgres import programs, running_server


def measure() -> list[Figure]:
    if programs() is None:
        print("PostgreSQL's server is not installed, so it is not measured.", file=sys.stderr)
        return []
    with running_server(durable=True) as server:
        return [backfill_rate(" on PostgreSQL", 5000, db_url=server.new_database(), goal=1000)]
