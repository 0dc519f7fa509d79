"""The timetable and the forecast as a person reads them, beside the API's answers."""

import contextlib
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from headwater.web import zones
from headwater.web.pages.axis import Axis
from tests.support.project import Project

DEFINITIONS = """
    import time

    api = hw.Pool("api", 1)

    def job(name, **options):
        # No run ends, so the declared durations are never replaced by measured ones.
        return hw.asset(name=name, **options)(lambda: time.sleep(3600))

    for n in range(4):
        job(f"crm.page_{n}", pool=api, expected_duration="10m")
    job("board", reads=[f"crm.page_{n}" for n in range(4)], max_lag="1h", expected_duration="1m")
    for n in range(45):
        job(f"export_{n}", schedule=f"0 {(time.gmtime().tm_hour + 3) % 24} * * *", tags=[f"t{n}"])
"""


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    with contextlib.closing(Project(tmp_path_factory.mktemp("crowded"))) as made:
        made.write(DEFINITIONS)
        server = made.serve(workers=2)
        server.until(lambda: server.get("/api/v1/system").json()["running"])
        yield server


def test_the_timetable_says_what_is_late_when_and_why_and_the_forecast_follows_a_pause(
    page, crowded
):
    (late,) = crowded.get("/api/v1/timetable?for=6h").json()["late"]
    assert (late["job"], late["limits"]) == ("board", ["pool:api"])
    page.goto(f"{crowded.url}/timetable")
    expect(page.locator("#late h2")).to_have_text("1 job will be late")
    row = page.locator('#late [data-job="board"]')
    expect(row).to_contain_text("pool api: 1 slot; 2 would do")
    shown = datetime.fromisoformat(row.locator("time").first.get_attribute("datetime"))
    assert abs(shown - datetime.fromisoformat(late["spans"][0][0])).total_seconds() < 120
    expect(page.locator('[data-limit="pool:api"]')).to_contain_text("Causes lateness")
    row.get_by_role("link", name="Pool api").click()
    expect(page.locator('[data-limit="pool:api"] + #stints .stints')).to_have_count(1)
    expect(page.locator("#stints")).not_to_contain_text("export")

    page.goto(f"{crowded.url}/forecast?for=6h")
    expect(page.locator('[data-job="board"]')).to_contain_text("Late from")
    expect(page.locator("#totals")).to_contain_text("With one cron per target")
    page.get_by_role("link", name="Next", exact=True).click()
    expect(page.locator("[data-job]")).to_have_count(10)
    page.get_by_role("searchbox").fill("tag:t44")
    expect(page.locator("[data-job]")).to_have_count(1)
    page.get_by_role("link", name="1 run", exact=True).click()
    expect(page.locator("#planned tbody tr")).to_have_text([re.compile("export_44")])

    # The very next answer has the old forecast, or else one that a refresh of the page has made.
    crowded.post("/api/v1/pause", {"selection": "export_44 board"})
    text = crowded.get("/forecast?for=6h&show=runs&q=export_44").text
    assert "made before the command &#34;pause&#34;" in text or "Nothing here" in text
    expect(page.locator("#planned")).to_contain_text("Nothing here")
    expect(page.locator("#outdated")).to_have_count(0)
    # With the only target paused, nothing is saved over a cron for each.
    expect(page.locator("#totals")).not_to_contain_text("With one cron per target")


@pytest.mark.parametrize(
    ("day", "hours"),
    [((3, 8), "01 03 04 05 06"), ((11, 1), "01 01 02 03 04")],
)
def test_the_axis_follows_the_readers_clock_when_it_changes(day, hours):
    zone = ZoneInfo("America/New_York")
    start = datetime(2026, *day, 0, 0, tzinfo=zone).astimezone(UTC)
    before = zones.reader_zone.set(zone)
    try:
        ticks = Axis(start, start + timedelta(hours=6)).ticks()
    finally:
        zones.reader_zone.reset(before)
    assert ticks == [(n / 6, f"{hour}:00") for n, hour in enumerate(hours.split(), 1)]
