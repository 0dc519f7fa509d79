"""The overview, the list, the finder and the projects, on a workspace with trouble of each kind."""

import contextlib
import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.project import Project
from tests.support.workspaces import write_team, write_workspace

SHOP = """
regions = hw.Keys(["eu", "us"])
drops = hw.Asset("drops", uri="s3://lake/drops", partitions=regions)

@hw.asset(partitions=regions, tags=["core", "owner=ana"])
def closed(drops): return 1

@hw.check(closed, severity="warn")
def has_rows(closed): return hw.CheckResult(False, "only 3 rows")

@hw.asset(retries=1, retry_delay="1h")
def bank(): raise ValueError("the bank does not answer")

@hw.asset(max_lag="1s")
def rates(): return 1

with hw.DAG("export", schedule="manual") as export:
    @hw.task
    def send(): raise ValueError("the partner refuses")

    @hw.task
    def archive(): raise hw.Wait("1h")
"""
FINANCE = """
@hw.asset(tags=["core"])
def budget(): return 1

for n in range(14):
    globals()[f"feed_{n}"] = hw.Asset(f"feed_{n}")
"""


@pytest.fixture(scope="module")
def teams(tmp_path_factory):
    with contextlib.closing(Project(tmp_path_factory.mktemp("teams"))) as made:
        write_team(made, "shop", SHOP)
        write_team(made, "finance", FINANCE)
        write_workspace(made.folder, shop={}, finance={})
        server = made.serve("--workspace", "headwater.toml", workers=1)

        def asset(name, **query):
            return server.get(f"/api/v1/assets/{name}", params=query).json()

        server.post("/api/v1/updates", {"asset": "drops", "partition": "eu"})
        server.post("/api/v1/build", {"selection": "bank,budget,export"})
        server.until(lambda: asset("export")["failing"])
        server.until(lambda: asset("rates")["updated"] and asset("bank")["retrying"])
        server.post("/api/v1/pause", {"selection": "rates"})
        server.until(lambda: asset("closed")["check_failing"] and asset("budget")["updated"])
        server.post("/api/v1/freeze", {"name": "closed", "from": "eu", "to": "eu"})
        server.post("/api/v1/updates", {"asset": "drops", "partition": "eu"})
        server.until(lambda: asset("closed")["outdated"] and asset("rates")["shown"] == "late")
        yield made, server


def test_the_overview_shows_each_kind_of_trouble(page, teams):
    server = teams[1]
    rows = server.get("/api/v1/assets").json()["items"]
    fresh = [row for row in rows if row["state"] == "fresh" and not row["late"]]
    page.goto(server.url)
    expect(page.locator(".tile.failed")).to_have_text(re.compile(r"Failed\s*2\s*1 being retried"))
    expect(page.locator(".tile.broad strong")).to_have_text(f"{len(fresh)} of {len(rows)}")
    expect(page.locator(".trouble", has_text="bank")).to_contain_text("the bank does not answer")
    rates = page.locator(".trouble", has_text="rates")
    expect(rates.locator(".badge")).to_have_text(["Late", "Paused"])
    expect(rates.locator(".cause")).to_have_text("rates is paused.")
    export = page.locator(".trouble", has_text="export")
    expect(export.locator(".badge")).to_have_text(["Running", "A step failed"])
    expect(page.locator("#checks")).to_contain_text(re.compile(r"closed eu.*has_rows only 3", re.S))
    expect(page.locator("#outdated li")).to_have_text(re.compile(r"closed\s*eu"))
    expect(page.locator("#running")).to_contain_text("the bank does not answer")
    page.goto(f"{server.url}/runs?state=running")
    expect(page.locator("#runs tbody tr")).to_have_count(2)
    for error in ("bank does not answer", "partner refuses"):
        expect(page.locator("#runs tbody")).to_contain_text(error)
    page.goto(f"{server.url}/assets/export")
    expect(page.locator("main header .badge").first).to_have_text("Running")
    expect(page.locator("main header .badge", has_text="A step failed")).to_be_visible()
    page.goto(f"{server.url}/graph?around=export")
    expect(page.locator('.node[data-name="export"] .state')).to_have_text("Failed, running")


def test_an_alert_tells_its_time_in_the_readers_zone(teams):
    server = teams[1]
    alerts = server.until(lambda: server.get("/api/v1/alerts?kind=late").json()["items"])
    since = datetime.fromisoformat(re.search(r"from (.*) UTC", alerts[0]["message"])[1])
    shown = server.get("/alerts?asset=rates", headers={"cookie": "headwater_zone=Asia/Tokyo"})
    assert f"from {since + timedelta(hours=9)} JST" in shown.text


def test_the_list_and_the_finder_search_uris_tags_owners_and_projects(page, teams):
    page.goto(f"{teams[1].url}/assets")
    names, filters = page.locator("#assets td .name"), page.locator("#filters .segments a")
    page.get_by_role("searchbox").fill("tag:core")
    expect(names).to_have_count(2)
    expect(filters.filter(has_text="All")).to_have_text("All 2")
    expect(filters.filter(has_text="Failed")).to_have_text("Failed")
    page.get_by_label("Project", exact=True).select_option("finance")
    expect(names).to_have_text(["budget"])

    page.get_by_label("Find an asset or job").first.click()
    search, found = page.get_by_role("combobox", name="Name"), page.locator("#found")
    search.fill("feed")
    expect(found.locator("#match-all")).to_have_text("All 14 matches")
    search.fill("owner:ana")
    expect(found.locator("#match-1")).to_contain_text("owner=ana")
    search.fill("s3a://lake/drops/eu/part-0.csv")
    expect(found.locator("#match-1 .note")).to_have_text("s3://lake/drops")
    search.fill("s3://lake/drops/")
    expect(found.locator("#match-1 .name")).to_have_text("drops")
    search.press("Enter")
    expect(page.locator("h1")).to_have_text("drops")


def test_a_project_that_fails_to_load_is_seen_and_reloaded(page, teams, console):
    made, server = teams

    def version():
        rows = server.get("/api/v1/projects").json()
        return next(row["version"] for row in rows if row["name"] == "finance")

    def reload():
        card.get_by_role("button", name="Reload", exact=True).first.click()
        card.locator("dialog").get_by_role("button", name="Reload", exact=True).click()

    before, card = version(), page.locator("#project-finance")
    write_team(made, "finance", "raise RuntimeError('no ledger module')")
    page.goto(f"{server.url}/projects")
    reload()
    expect(card.locator("dialog .problem")).to_contain_text("no ledger module")
    page.goto(server.url)
    expect(page.locator("#broken li")).to_contain_text(f"Version {before} keeps running")
    page.locator("#broken").get_by_role("link", name="finance", exact=True).click()
    expect(card.locator(".load-error")).to_contain_text("no ledger module")
    expect(page.locator("#project-shop header .badge")).to_have_text("Live")

    write_team(made, "finance", FINANCE.replace("return 1", "return 2"))
    reload()
    expect(card.locator("header .badge")).to_have_text("Live")
    assert version() != before
    expect(card.locator(".version")).to_have_text(version())
    assert all("400" in line for line in console)  # the answer to the first reload
    console.clear()
