"""Renaming, retiring and forgetting from the command line, on both databases and both stores."""

import pytest

from headwater.execute.store import Store
from tests.support.waiting import eventually

SHOP = """
regions = hw.Keys(["eu", "us"])

@hw.asset(partitions=regions{options})
def {name}(context):
    print("building")
    return context.partition.key

@hw.asset
def total({name}):
    return sorted({name})
"""
OTHER = """
@hw.asset
def other():
    return 1
"""


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("HEADWATER_DB", request.getfixturevalue("postgres_url"))


def shop(name, old=None):
    return SHOP.format(name=name, options=f", renamed_from={old!r}" if old else "")


def jobs_run(cli):
    return sorted(run["job"] for run in cli.json("runs", "list"))


def test_a_rename_carries_everything_and_one_onto_history_is_refused(cli, database):
    cli.write(shop("sales") + OTHER)
    cli("run", "-f", "defs.py")
    cli.write(shop("revenue", "sales"))
    assert cli.states("-f", "defs.py") == {"revenue": "fresh", "total": "fresh"}
    cli("run", "-f", "defs.py")
    assert jobs_run(cli) == ["other", "revenue", "revenue", "total"]
    assert len(cli.json("assets", "list-updates", "revenue")) == 2

    cli.write(shop("other", "revenue"))
    for command in ("check", "run"):
        refusal = cli.refusal(command, "-f", "defs.py")
        assert "defs.py:5" in refusal
        assert "headwater assets forget other" in refusal
    cli("assets", "forget", "other", "-f", "defs.py")
    cli("run", "-f", "defs.py")
    assert jobs_run(cli) == ["other", "other", "total"]


@pytest.mark.parametrize("place", ["local", "s3"])
def test_forgetting_removes_the_stored_values_and_no_others(cli, place, request, monkeypatch):
    url = str(cli.folder / "store")
    if place == "s3":
        url = f"s3://{request.getfixturevalue('aws').bucket()}/store"
    monkeypatch.setenv("HEADWATER_STORE", url)
    cli.write(shop("sales") + OTHER)
    cli("run", "-f", "defs.py")
    assert "Remove it from the definitions" in cli.refusal("assets", "forget", "sales")
    logged = {run["id"] for run in cli.json("runs", "list") if run["job"] == "sales"}
    assert logged <= {run for run, _ in Store(url).list_logs()}
    cli.write(OTHER)
    gone = cli.json("assets", "forget", "sales")
    assert (gone["runs"], gone["updates"], gone["values"]) == (2, 2, 2)
    assert len(list(Store(url).list_values())) == 2
    assert not logged & {run for run, _ in Store(url).list_logs()}
    assert jobs_run(cli) == ["other", "total"]


def test_a_key_is_retired_and_reinstated(cli):
    cli.write(shop("sales"))
    cli("run", "-f", "defs.py")
    assert "Retired us" in cli("partitions", "sales", "--retire", "us").out
    assert (cli.grid("sales"), cli.states()["total"]) == (["fresh"], "stale")
    assert "Retired, and left out: us" in cli("partitions", "sales").err
    cli("run")
    assert cli.json("partitions", "sales", "--reinstate", "us") == {"count": 1}
    assert (cli.grid("sales"), cli.states()["total"]) == (["fresh", "fresh"], "stale")


def test_check_and_status_tell_of_a_lost_writer(cli):
    cli.write(shop("sales"))
    cli("run", "-f", "defs.py")
    cli.write("@hw.asset(reads=['total'])\ndef report(): ...")
    assert "total has lost its writer" in cli("check", "-f", "defs.py").out
    shown = cli("status", "-f", "defs.py")
    assert "total has lost its writer" in shown.out + shown.err


def test_dev_follows_a_rename_and_outlasts_one_that_is_refused(cli):
    cli.write(shop("sales") + OTHER)
    with cli.process("dev", "-f", "defs.py", "--port", "0") as process:
        next(line for line in process.stderr if "Scheduling" in line)
        eventually(lambda: set(cli.states().values()) == {"fresh"})
        cli.write(shop("other", "sales"))
        next(line for line in process.stderr if "has a history of its own" in line)
        cli.write(shop("revenue", "sales"))
        next(line for line in process.stderr if "Reloaded" in line)
        cli("trigger", "total", "--wait")
        assert jobs_run(cli) == ["other", "revenue", "revenue", "total", "total"]
