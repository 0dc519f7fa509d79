"""The pages in Chromium. An error on its console fails a test."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.conftest import TOKEN
from tests.web.shop import LONG_NAME, MARKUP, day

PAGES = [
    "/",
    "/graph?node=statements",
    "/assets",
    "/assets/orders",
    "/completeness",
    "/completeness/sales",
    "/runs",
    "/runs/1",
    "/backfills",
    "/forecast",
    "/timetable",
    "/alerts",
    "/lineage",
]


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def cell(page, job, ago):
    return page.locator(f'[data-job="{job}"] [data-key="{day(ago)}"]')


def test_every_page_fits_a_narrow_screen_and_loads_nothing_from_elsewhere(page, site):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.set_viewport_size({"width": 380, "height": 760})
    busy = site.post("/api/v1/trigger", {"job": "slow", "params": {"go": "never"}}).json()
    for path in [*PAGES, f"/requests/{busy['id']}"]:
        page.goto(site.url + path)
        expect(page.locator("h1")).to_have_count(1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, path
    site.post(f"/api/v1/requests/{busy['id']}/cancel", {})
    assert all(url.startswith(site.url) for url in fetched)


def test_long_names_and_errors_push_no_column_out_of_sight(page, site):
    request = site.post("/api/v1/trigger", {"job": LONG_NAME}).json()
    site.until(lambda: site.get(f"/api/v1/requests/{request['id']}").json()["ended"])
    for path in ("/", "/assets", "/runs", "/alerts"):
        page.goto(site.url + path)
        for width in (380, 800, 900, 1130, 1280):
            page.set_viewport_size({"width": width, "height": 760})
            hidden = page.locator(".scroll").evaluate("box => box.scrollWidth - box.clientWidth")
            assert hidden == 0, (path, width)


def test_a_cell_of_named_keys_shows_its_key(page, site):
    page.goto(f"{site.url}/completeness?q=regions")
    page.get_by_role("button", name="us", exact=True).click()
    expect(page.get_by_label("From", exact=True)).to_have_value("us")


def test_the_cause_of_lateness_is_one_click_from_the_overview(page, site):
    page.goto(site.url)
    trouble = page.locator(".trouble", has_text="ledger_feed")
    expect(trouble.locator(".affected")).to_contain_text(re.compile("statements.*Late"))
    trouble.get_by_role("link", name=re.compile(r"Run \d+")).click()
    expect(page.locator("#failure h2")).to_contain_text(MARKUP)
    expect(page.locator("#failure pre")).to_contain_text("raise ValueError")
    expect(page.get_by_role("log")).to_contain_text("calling the bank")
    page.locator("#logs").get_by_role("link", name="Attempt 1").click()
    expect(page.locator("#failure")).to_contain_text("attempt 1")


def test_users_text_stays_text(page, site):
    page.goto(f"{site.url}/assets/orders")
    expect(page.locator("#value")).to_contain_text(MARKUP)
    expect(page.locator("#updates")).to_contain_text(MARKUP)
    page.locator("#runs li a").first.click()
    expect(page.get_by_role("log")).to_have_text(MARKUP)  # without its terminal colours
    expect(page.locator("main img, main b")).to_have_count(0)


def test_the_graph_pans_zooms_searches_and_focuses(page, site):
    page.goto(f"{site.url}/graph")
    orders = page.locator('.node[data-name="orders"]')
    expect(page.locator("#scene .arrow.undeclared")).to_have_count(1)
    before = orders.bounding_box()
    page.mouse.move(before["x"] + 20, before["y"] + 10)
    page.mouse.down()
    page.mouse.move(before["x"] + 70, before["y"] + 40, steps=3)
    page.mouse.up()
    assert orders.bounding_box()["x"] == pytest.approx(before["x"] + 50, abs=2)
    assert "node=" not in page.url  # a drag is not a click
    button(page, "Zoom in").click()
    assert orders.bounding_box()["width"] == pytest.approx(before["width"] * 1.25, rel=0.02)

    page.get_by_role("searchbox").fill("LEDGER")
    page.get_by_role("option", name="ledger_feed").click()
    expect(page.locator("#panel")).to_contain_text("no answer")
    page.locator("#panel").get_by_role("link", name="Upstream", exact=True).click()
    expect(page.locator(".node")).to_have_count(2)
    assert "selection=%2Bledger_feed" in page.url
    page.get_by_role("link", name="Whole graph").click()
    expect(page.locator('.node[data-name="sales"]')).to_have_count(1)


def test_a_node_changes_live_and_a_selection_is_built(page, site):
    site.post("/api/v1/updates", {"asset": "clicks"})
    page.goto(f"{site.url}/graph?selection=live_only")
    node = page.locator(".node")
    expect(node).to_contain_text("Missing")
    page.evaluate("window.kept = true")
    site.post("/api/v1/trigger", {"job": "live_only"})
    expect(node).to_contain_text("Fresh")
    assert page.evaluate("window.kept")
    button(page, "Build selection").click()
    page.get_by_label("Rebuild what is fresh too").check()
    button(page.locator("#build"), "Build").click()
    expect(page.locator("#runs tr", has_text="live_only")).to_contain_text("Succeeded")


def test_a_dragged_range_is_previewed_started_and_followed(page, site):
    page.goto(f"{site.url}/completeness")
    cell(page, "sales", 6).hover()
    page.mouse.down()
    cell(page, "sales", 9).hover()
    page.mouse.up()
    expect(page.locator(".verdict")).to_contain_text("4 partitions: up to 4 runs")
    page.reload()  # the URL holds the choice
    expect(page.locator(".cell.chosen")).to_have_count(4)
    button(page, "Start backfill").click()
    expect(page.locator("#progress")).to_contain_text("4 of 4")
    page.get_by_role("link", name="Partitions").click()
    expect(page.locator(f'[data-key="{day(9)}"]')).to_have_attribute("title", f"{day(9)}: fresh")


def test_a_backfill_is_chosen_by_keyboard_then_paused_and_cancelled(page, site):
    page.goto(f"{site.url}/completeness/archive")
    page.locator(f'[data-key="{day(15)}"]').focus()
    for key in ("ArrowRight", "Shift+ArrowRight", "Shift+ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".verdict")).to_contain_text("3 partitions")
    expect(page.get_by_label("From", exact=True)).to_have_value(day(14))
    page.get_by_label("At once").fill("1")
    button(page, "Start backfill").click()
    expect(page.locator("#progress")).to_contain_text("1 run")
    button(page, "Pause").click()
    expect(page.locator(".heading .badge")).to_have_text("Paused")
    button(page, "Cancel").click()
    button(page, "Cancel the backfill").click()
    expect(page.locator(".heading .badge")).to_have_text("Cancelled")


def test_a_log_grows_live_and_its_run_is_cancelled(page, site, shop):
    page.goto(f"{site.url}/assets/slow")
    button(page, "Trigger").click()
    dialog = page.locator("#trigger")
    dialog.get_by_label("Parameters").fill("{go")
    button(dialog, "Trigger").click()
    expect(dialog.get_by_role("alert")).to_contain_text("'params' is not JSON")
    dialog.get_by_label("Parameters").fill('{"go": "second"}')
    button(dialog, "Trigger").click()
    page.wait_for_url("**/requests/*")
    page.locator("#runs td a").first.click()
    expect(page.get_by_role("log")).to_have_text("first line")
    (shop.folder / "second").touch()
    expect(page.get_by_role("log")).to_have_text("first line second line")
    button(page, "Cancel").click()
    button(page, "Cancel the run").click()
    expect(page.locator(".heading .badge")).to_have_text("Cancelled")


def test_a_failed_run_is_retried(page, site, shop):
    site.post("/api/v1/trigger", {"job": "flaky"})
    page.goto(f"{site.url}/runs?job=flaky&state=failed")
    page.locator("#runs td a").first.click()
    (shop.folder / "mended").touch()
    button(page, "Retry").click()
    expect(page.locator("#runs tr", has_text="flaky")).to_contain_text("Succeeded")


def test_the_forecast_fills_in_by_itself(page, site):
    page.goto(f"{site.url}/forecast?for=6h")
    expect(page.locator("#lanes")).to_contain_text(re.compile(r"hourly\s*6 runs"))


def test_a_refusal_is_shown_in_its_form(page, site, console):
    page.goto(f"{site.url}/assets/s3://lake/drops/a b")
    button(page, "Record an update").click()
    page.get_by_label("Partition", exact=True).fill("soon")
    button(page, "Record").click()
    expect(page.locator("#update").get_by_role("alert")).to_contain_text("Keys look like")
    assert "400" in console.pop()
    page.get_by_label("Partition", exact=True).fill(day(12))
    button(page, "Record").click()
    expect(page.locator("#updates")).to_contain_text(day(12))


def test_the_keyboard_reaches_pages_and_assets(page, site):
    page.goto(site.url)
    page.keyboard.type("ga")
    page.wait_for_url("**/assets")
    page.get_by_label("Filter by name").press_sequentially("regio")
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(page.get_by_label("Filter by name")).to_be_focused()
    page.keyboard.press("Control+k")
    page.keyboard.type("reve")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("revenue")


def test_the_theme_follows_the_system_until_it_is_switched(page, site):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    page.emulate_media(color_scheme="dark")
    page.goto(site.url)
    assert is_dark()
    button(page, "Switch between light and dark").click()
    page.goto(f"{site.url}/runs")
    assert not is_dark()


def test_signing_in_and_out(page, locked):
    page.goto(f"{locked.url}/assets/clicks")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    button(page, "Record an update").click()
    page.get_by_label("Extra").fill('{"id": 9007199254740993}')
    button(page, "Record").click()
    expect(page.locator("#updates")).to_contain_text("Outside")
    expect(page.locator("#updates")).to_contain_text("9007199254740993")
    button(page, "Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")


def test_a_failed_update_is_found_from_the_overview_and_given_up(page, project):
    project.write("@hw.task(reads=['inbox'], per_update=True)\ndef handle():\n    1 / 0\n")
    server = project.serve(workers=1)
    server.post("/api/v1/updates", {"asset": "inbox"})
    page.goto(server.url)
    page.locator(".trouble").get_by_role("link", name="Run 1").click()
    button(page, "Give up").click()
    button(page, "Give it up").click()
    expect(page.locator("#toasts")).to_contain_text("given up")
    page.goto(server.url)
    expect(page.locator("#troubles")).to_contain_text("Everything is on time")
