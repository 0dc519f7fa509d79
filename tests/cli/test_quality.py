"""Checks through the real command, the API and the stores."""

import pytest

from tests.lineage.collector import Collector
from tests.support.project import project  # noqa: F401

SHOP = """
from pathlib import Path
import os
import pandas as pd

feed = hw.Asset("feed", uri="feed.txt")
LIMITS = {"least": 1}

@hw.asset
def orders(feed):
    return pd.DataFrame({"amount": [int(word) for word in Path(feed).read_text().split()]})

@hw.check(orders)
def positive(orders):
    bad = int((orders.amount < LIMITS["least"]).sum())
    return hw.CheckResult(not bad, f"{bad} bad for {os.environ['SHOP_PASSWORD']}", {"rows": bad})

@hw.check(feed)
def not_empty(feed):
    assert Path(feed).read_text(), "the file is empty"

@hw.asset
def report(orders):
    return orders.amount.sum()
"""


@pytest.fixture
def shop(project):  # noqa: F811
    project.env["SHOP_PASSWORD"] = "hunter2-hunter2"
    project.write(SHOP)
    return project


def deliver(project, text, *options):  # noqa: F811
    (project.folder / "feed.txt").write_text(text)
    return project.json("assets", "update", "feed", *options)["updates"]


def test_a_refused_value_outlasts_gc_and_a_move_and_is_accepted(shop, postgres_url):
    for text, code in (("1", 0), ("5 -7", 1)):
        deliver(shop, text)
        done = shop.run("run", expect=code)
    assert "Check positive refused orders: 1 bad for" in done.stderr
    assert shop.json("gc", "--keep", "0s")["checks"] == 2
    shop.run("db", "copy", postgres_url)
    shop.env["HEADWATER_DB"] = postgres_url
    failed, passed = shop.json("quality", expect=1)
    assert (failed["check"], failed["extra"], passed["passed"]) == ("positive", {"rows": 1}, True)
    assert "hunter2" not in failed["message"]
    assert shop.json("quality", "show", "orders")["table"]["rows"] == [[5], [-7]]
    shop.run("quality", "accept", "orders", "--reason", "a refund")
    assert [run["job"] for run in shop.json("run")["runs"]] == ["report"]
    assert "accepted: a refund" in shop.run("quality", "--history").stdout
    assert shop.json("gc", "--keep", "0s")["checks"] == 1


def test_run_waits_for_the_checks_of_an_update_and_of_an_edit(shop):
    assert deliver(shop, "", "--id", "first")
    assert "feed failed the check not_empty" in shop.run("run", expect=1).stdout
    assert not deliver(shop, "3", "--id", "first")
    deliver(shop, "3")
    shop.run("run")
    shop.write("\n\n" + SHOP)
    shop.run("run")
    assert shop.ledger.runs(job="orders:checks") == []
    shop.write(SHOP.replace('"least": 1', '"least": 4'))
    assert "orders failed the check positive" in shop.run("run", "orders", expect=1).stdout
    assert len(shop.ledger.runs(job="orders")) == 1


def test_results_are_in_the_api_the_metrics_the_pages_and_openlineage(shop):
    (shop.folder / "feed.txt").write_text("-1")
    with Collector() as collector:
        shop.env["OPENLINEAGE_URL"] = collector.url
        server = shop.serve()
        server.post("/api/v1/updates", {"asset": "feed"})
        server.until(lambda: server.get("/api/v1/quality?asset=orders").json()["items"])
        assert 'failing{name="orders",check="positive",severity="error"} 1' in (
            server.get("/metrics").text
        )
        assert server.get("/api/v1/quality/refused/orders").json()["table"]["rows"] == [[-1]]
        assert "1 bad for" in server.get("/assets/orders").text
        for page in ("/", "/runs", "/runs/1", "/alerts", "/assets/feed", "/assets/feed:checks"):
            assert server.get(page).status_code < 500, page
        accept = "/api/v1/quality/accept"
        assert server.post(accept, {"name": "orders", "reason": " "}).json()["field"] == "reason"
        assert server.post(accept, {"name": "orders", "reason": "fine"}).status_code == 200
        server.until(lambda: shop.ledger.runs(job="report", states=["succeeded"]))
        server.stop()
    assertions = {
        (dataset["name"].rsplit("/")[-1], each["assertion"], each["success"])
        for event in collector.events
        for dataset in event["inputs"]
        for facet in dataset.get("inputFacets", {}).values()
        for each in facet["assertions"]
    }
    assert assertions == {("feed.txt", "not_empty", True), ("orders", "positive", False)}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("@hw.check('order')\ndef a(): ...", "Closest match: 'orders'"),
        ("@hw.check\ndef a(): ...", "say which asset"),
        ("@hw.check(orders, severity='fatal')\ndef a(): ...", "a severity"),
        ("@hw.check(orders)\ndef a(order): ...", "no asset or resource has that name"),
        ("[hw.check(orders, name='a')(lambda: 1) for _ in 'ab']", "already has a check"),
        ("@hw.check(orders, reads={'x': hw.Window(orders, -1)})\ndef a(x): ...", "do not map"),
    ],
)
def test_a_bad_declaration_names_its_line_and_the_fix(project, source, words):  # noqa: F811
    project.write(f"@hw.asset\ndef orders(): ...\n{source}\n")
    error = project.run("check", expect=2).stderr
    assert "definitions.py:4" in error
    assert words in error
    assert "Traceback" not in error
