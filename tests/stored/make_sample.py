"""Write a release's sample ledger and store: `python -m tests.stored.make_sample [VERSION]`.

Run it once for each release. The samples of earlier releases are never changed or removed.
"""

import contextlib
import shutil
import socket
import sqlite3
import sys
import tempfile
from pathlib import Path

import headwater
from headwater.ledger import schema
from headwater.model.commands import NewUpdate, RecordUpdates
from headwater.service.access import digest
from tests.support.project import Project

SAMPLES = Path(__file__).parent / "samples"
PLACE = "/srv/sample"  # stands for the folder that the sample was made in
TOKEN = "hwt_" + "0" * 64  # and for the secret of its token, which opens only the sample

DEFINITIONS = """
from dataclasses import dataclass

import pyarrow as pa

days = hw.Daily("2024-03-01", "2024-03-04")


def look(cursor):
    return ([] if cursor else [hw.Output(extra={"page": 1})]), "page-1"


feed = hw.Asset("feed", watch=hw.watch.Poll(look))
landing = hw.Asset("landing")


@hw.asset
def rates():
    print("fetched two rates")
    return {"EUR": 1.1, "GBP": 1.3}


@hw.asset(partitions=days)
def sales(context, rates):
    return pa.table({"day": [context.partition.key], "total": [100 * rates["EUR"]]})


@hw.asset
def broken():
    raise ValueError("no rows")


@hw.task(schedule="manual")
def counter(context):
    return (context.previous or 0) + 1


@hw.asset(schedule="manual")
def waiting():
    return "ran after the upgrade"


till = hw.Asset("till")
work = hw.Calendar(days="mon-fri", skip=["2024-03-04"], since="2024-01-01", until="2099-12-31")


@hw.asset(reads=[till])
def orders(context):
    return [row for event in context.events for row in event.extra["rows"]]


@hw.check(orders)
def no_refunds(orders):
    return hw.CheckResult(min(orders) >= 0, f"the least is {min(orders)}", {"least": min(orders)})


@hw.check(orders, severity="warn")
def busy(orders):
    return len(orders) > 5


@hw.asset
def takings(orders):
    return sum(orders)


@hw.asset(partitions=hw.Daily("2024-03-01", "2024-03-07", calendar=work), catchup=True)
def books(context):
    return context.partition.key


@hw.asset(partitions=hw.Keys(["north", "south"]))
def shops(context):
    return context.partition.key


@hw.asset
def chain(shops):
    return list(shops)


@hw.asset(reads=[till], max_lag="36500d")  # so that it is not due however old the sample is
def archive(context):
    return len(context.events)


@dataclass
class Batch:
    size: int = 1


with hw.DAG("export", schedule="manual", params=Batch) as export:

    @hw.task
    def list_files(context):
        return list(range(context.params.size))

    @hw.task
    def send(context, number):
        if context.state is None:
            raise hw.Wait("0.1s", state=number)
        return context.state

    send.map(list_files())


@hw.on_alert
def tell(alert):
    with open("told.txt", "a") as file:
        print(alert.kind, alert.asset, file=file)
"""


def fill(project):
    """Return the secret of the token that it makes."""
    project.write(DEFINITIONS)
    server = project.serve()
    ledger = project.ledger
    project.run("backfill", "sales", "--from", "2024-03-01", "--to", "2024-03-03")
    project.run("trigger", "counter")
    body = {"asset": "landing", "id": "first", "extra": {"rows": 7}}
    server.post("/api/v1/updates", body).raise_for_status()

    def rests_with(*names):
        server.until(lambda: all(map(ledger.updates, names)) and not ledger.snapshot().runs)

    def ring_up(*rows):
        body = {"asset": "till", "extra": {"rows": rows}}
        server.post("/api/v1/updates", body).raise_for_status()

    ring_up(3, 4)
    rests_with("feed", "takings", "archive", "books", "chain")
    ring_up(5, -2)
    project.run("partitions", "books", "--freeze", "--from", "2024-03-01", "--to", "2024-03-01")
    project.run("partitions", "shops", "--retire", "south")
    server.until(lambda: len(ledger.runs(job="orders")) == len(ledger.runs(job="chain")) == 2)
    project.run("trigger", "export", "--params", '{"size": 2}', "--wait")
    rests_with()
    told = project.folder / "told.txt"
    server.until(lambda: told.exists() and told.read_text().count("\n") == len(ledger.alerts()))
    secret = project.json("tokens", "create", "ops", "--role", "operator")["token"]
    assert server.client.post("/sign-in", data={"token": secret}).is_redirect
    server.stop()
    project.run("pause", "broken", "--reason", "It has no rows.")
    project.run("trigger", "waiting", "--detach")
    ledger.send([RecordUpdates((NewUpdate("landing", receipt="second"),))])  # left in the inbox
    return secret


def copy_ledger(source, ledger, disguises):
    """Unlike `db backup`, this keeps the tables that only matter in passing."""
    with contextlib.closing(sqlite3.connect(source)) as connection:
        connection.execute("VACUUM INTO ?", (str(ledger),))
    with contextlib.closing(sqlite3.connect(ledger, isolation_level=None)) as connection:
        for name, table in schema.TABLES.items():
            for column in table.columns.keys() & {"body", "digest", "holder"}:
                replace = f"UPDATE {name} SET {column} = replace({column}, ?, ?)"
                connection.executemany(replace, disguises.items())
        connection.executescript("PRAGMA journal_mode=DELETE; PRAGMA page_size=1024; VACUUM")


def main():
    sample = SAMPLES / (sys.argv[1] if sys.argv[1:] else headwater.__version__)
    if sample.exists():
        sys.exit(f"{sample} exists. Remove it only if that version was never released.")
    with tempfile.TemporaryDirectory() as name, contextlib.closing(Project(Path(name))) as project:
        secret = fill(project)
        shutil.copytree(project.home / "store", sample / "store")
        disguises = {
            str(project.folder): PLACE,
            socket.gethostname(): "sample",
            digest(secret): digest(TOKEN),
        }
        copy_ledger(project.home / "ledger.db", sample / "ledger.db", disguises)
        for log in (sample / "store").rglob("*.log"):
            log.write_text(log.read_text().replace(str(project.folder), PLACE))
        shutil.copy(project.folder / "definitions.py", sample / "definitions.py.txt")


if __name__ == "__main__":
    main()
