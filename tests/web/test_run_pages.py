"""The pages of runs, alerts and the audit trail, read against the ledger."""

import contextlib
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

import headwater as hw
from tests.support.project import Project
from tests.web.depot import BAD_FILES, FILES, LONG_ERROR, LONG_LOG


class Depot:
    def __init__(self, project):
        shutil.copy(Path(__file__).with_name("depot.py"), project.folder / "definitions.py")
        self.project, self.server = project, project.serve(workers=2)
        self.url, self.client = self.server.url, hw.Client(self.server.url)

    def ask(self, route, **body):
        """Return the newest run of a request, once that has ended."""
        answer = self.server.post(f"/api/v1/{route}", body)
        assert answer.is_success, answer.text
        request = answer.json()["id"]
        self.server.until(lambda: self.server.get(f"/api/v1/requests/{request}").json()["ended"])
        return self.project.ledger.runs(request=request)[0]


@pytest.fixture(scope="module")
def depot(tmp_path_factory):
    with contextlib.closing(Project(tmp_path_factory.mktemp("depot"))) as made:
        yield Depot(made)


@pytest.fixture(scope="module")
def chain(depot):
    return depot.ask("trigger", job="chain", reason="month end")


def step(page, name):
    return page.locator(f'[data-step="{name}"]')


def test_a_dag_shows_its_branches_its_failed_items_and_what_a_retry_kept(page, depot):
    run = depot.ask("trigger", job="load")
    page.goto(f"{depot.url}/runs/{run.id}")
    expect(page.locator(".step-box")).to_have_count(len(run.outline))
    expect(page.locator(".edge")).to_have_count(sum(map(len, run.outline.values())))
    expect(page.locator('[data-box="fetch"]')).to_contain_text(f"2 failed, {FILES - 2} succeeded")
    expect(page.locator('[data-box="full"]')).to_contain_text("choose chose not to run it")
    expect(step(page, "vacuum")).to_contain_text("It comes after full, which was skipped.")
    expect(step(page, "archive")).to_contain_text("nothing to archive, password=***")
    expect(step(page, "page_someone")).to_contain_text("'any_failed', and incremental succeeded")
    for number in BAD_FILES:
        expect(step(page, f"fetch[{number}]")).to_contain_text(f"file {number} is empty")
    expect(page.locator("#failure")).to_contain_text("Also in trouble: fetch[121]")
    page.get_by_role("link", name=f"{FILES - 10} more items of fetch").click()
    expect(page.locator(".step")).to_have_count(100)
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".step")).to_have_count(FILES - 100)
    expect(page.locator("#timeline h2")).to_be_in_viewport()

    (depot.project.folder / "files mended").touch()
    again = depot.ask(f"runs/{run.id}/retry")
    page.goto(f"{depot.url}/runs/{again.id}")
    expect(step(page, "incremental")).to_contain_text(f"Kept from run {run.id}")
    expect(step(page, "archive")).to_contain_text("nothing to archive")
    expect(step(page, "full")).to_contain_text("choose chose not to run it")
    expect(page.locator("#failure")).to_have_count(0)
    assert f"kept from run {run.id}" in depot.project.run("runs", "show", again.id).stdout


def test_the_failed_step_of_many_is_in_sight_and_a_long_error_opens(page, depot, chain):
    page.set_viewport_size({"width": 900, "height": 2600})
    page.goto(f"{depot.url}/runs/{chain.id}")
    expect(page.locator("#logs a[aria-current]")).to_have_text("a_step_of_a_long_chain_12")
    expect(page.locator("#logs a[aria-current]")).to_be_in_viewport(ratio=1)
    expect(page.locator(".step-box.is-failed")).to_be_in_viewport()
    expect(page.locator("#asker")).to_have_text("Asked by anonymous: month end")
    expect(page.locator("#facts")).to_contain_text(chain.version)
    page.goto(f"{depot.url}/alerts")
    alert = page.locator("tr", has_text="The bank said").last
    expect(alert).not_to_contain_text("that is all", use_inner_text=True)
    alert.get_by_role("button", name="Show all").click()
    expect(alert).to_contain_text(LONG_ERROR, use_inner_text=True)
    for path, field in (("alerts", "Asset or job"), ("runs", "Job")):
        page.goto(f"{depot.url}/{path}")
        page.get_by_label(field, exact=True).fill("hai")
        page.keyboard.press("Enter")
        page.locator("#meant").get_by_role("link", name="chain").click()
        expect(page.locator("tbody tr")).to_have_text([re.compile("chain.*The bank said", re.S)])


def test_the_log_follows_the_running_step_and_a_wait_says_until_when(page, depot):
    request = depot.client.trigger("pair")
    run = depot.server.until(lambda: depot.client.runs(request=request.id))[0]
    page.goto(f"{depot.url}/runs/{run.id}")
    expect(step(page, "export")).to_contain_text("Waiting for export 17")
    wait = depot.project.ledger.run(run.id).steps["export"].wait
    for words, time in (("looks again", wait.until), ("times out", wait.since + 7200)):
        when = datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        expect(step(page, "export")).to_contain_text(f"It {words} at {when}")
    expect(page.get_by_role("log")).to_have_text("90% done\nuploading")
    (depot.project.folder / "uploaded").touch()
    expect(page.get_by_role("log")).to_have_text("the last step")
    page.locator("#logs").get_by_role("link", name="slow").click()
    expect(page.get_by_role("log")).to_have_text("90% done\nuploading over")
    page.get_by_role("button", name="Cancel", exact=True).click()
    page.get_by_label("Reason").fill("stuck")
    page.get_by_role("button", name="Cancel the run").click()
    expect(page.locator(".heading .badge")).to_have_text("Cancelled")
    page.get_by_role("link", name="Audit trail").click()
    expect(page.locator("#audit tbody tr")).to_have_text(
        [re.compile(r"cancel.*stuck", re.S), re.compile("trigger")]
    )


def test_a_long_log_is_whole_and_opens_at_its_end(page, depot):
    page.goto(f"{depot.url}/runs/{depot.ask('trigger', job='chatty').id}")
    log = page.locator("pre.log")
    page.wait_for_function(
        "() => document.querySelector('pre.log').lastChild?.textContent.endsWith('\N{GHOST}\\n')"
    )
    assert log.text_content() == f"{LONG_LOG}\n"
    assert log.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 40


def test_a_run_shows_its_batch_its_checks_and_its_skip(page, depot):
    depot.ask("backfills", selection="sales")
    runs = {run.key: run for run in depot.project.ledger.runs(job="sales")}
    run = runs["2026-01-05"]
    page.goto(f"{depot.url}/runs/{run.id}")
    expect(page.locator("#checks tbody tr")).to_have_text(
        [re.compile(f"Passed.*5 sold.*{5 / 7}", re.S)]
    )
    expect(page.locator("#batch header")).to_contain_text("One call for 15 runs")
    expect(page.locator("#batch tbody tr").first).to_contain_text(
        re.compile("2026-01-13.*Failed", re.S)
    )
    page.get_by_role("link", name="5 more in this call").click()
    expect(page.locator("#count")).to_have_text("15 runs")
    listed = depot.project.json("runs", "list", "--batch", run.batch)
    assert {each["id"] for each in listed} == {each.id for each in runs.values()}
    assert [each.passed for each in depot.client.run_checks(runs["2026-01-13"].id)] == [False]
    page.goto(f"{depot.url}/runs/{runs['2026-01-01'].id}")
    expect(page.locator("#skipped")).to_contain_text("a holiday")


def test_params_are_typed_fields_and_a_trial_shows_what_it_made(page, depot, console):
    page.goto(f"{depot.url}/assets/sample?partition=2026-01-02")
    assert "opensesame" not in page.content()
    page.get_by_role("button", name="Trigger").first.click()
    form = page.locator("#trigger")
    expect(form.get_by_label("source.password")).to_have_attribute("type", "password")
    expect(form.get_by_label("mode").locator("option")).to_have_text(
        ["Default: fast", "fast", "full"]
    )
    form.get_by_label("source.password").fill("hunter2hunter2")
    form.get_by_label("rows").fill("1.5")
    form.get_by_label("Publish the result").uncheck()
    for name, words, mended in (
        ("source.host", "has no default", "db"),
        ("rows", "must be a whole number", "9007199254740993"),
    ):
        form.get_by_role("button", name="Trigger").click()
        expect(form.locator(f'[data-beside="{name}"]')).to_contain_text(words)
        expect(form.get_by_label(name)).to_be_focused()
        assert "400" in console.pop()
        form.get_by_label(name).fill(mended)
    form.get_by_label("rate").fill("0.123456789012")
    form.get_by_label("dry").select_option("false")
    form.get_by_label("day", exact=True).fill("2026-02-03")
    form.get_by_label("tags").fill('["a"]')
    form.get_by_role("button", name="Trigger").click()
    expect(page.locator("#progress")).to_contain_text("1 of 1")
    run = depot.project.ledger.runs(job="sample")[0]
    assert run.unpublished and run.params == {
        "source": {"host": "db", "password": "hunter2hunter2"},
        "rows": 9007199254740993,
        "rate": 0.123456789012,
        "dry": False,
        "day": "2026-02-03",
        "tags": ["a"],
    }
    page.goto(f"{depot.url}/runs/{run.id}")
    expect(page.locator("#facts")).to_contain_text("rate 0.123456789012")
    expect(page.locator("#made td")).to_have_text(["9007199254740993", "db"])
    assert "hunter2" not in page.content()


def test_times_are_in_the_readers_zone_or_utc_and_filter_the_runs(browser, depot, chain):
    created, zone = datetime.fromtimestamp(chain.created, UTC), ZoneInfo("Asia/Kolkata")
    with contextlib.closing(browser.new_context(timezone_id=zone.key)) as context:
        page = context.new_page()
        page.goto(f"{depot.url}/runs?job=chain")
        time = page.locator(f"#run-{chain.id} time")
        expect(time).to_have_text(f"{created.astimezone(zone):%Y-%m-%d %H:%M:%S} IST")
        page.get_by_label("Since").fill(
            f"{created.astimezone(zone) + timedelta(minutes=1):%Y-%m-%dT%H:%M}"
        )
        expect(page.locator("#count")).to_have_text("0 runs")
        page.get_by_label("Since").fill(f"{created.astimezone(zone):%Y-%m-%dT%H:%M}")
        expect(page.locator("#count")).to_have_text("1 run")
        page.get_by_role("button", name="Switch between your time zone and UTC").click()
        expect(time).to_have_text(f"{created:%Y-%m-%d %H:%M:%S} UTC")
        expect(page.locator("#since")).to_have_attribute("value", f"{created:%Y-%m-%dT%H:%M}:00")

        page.goto(f"{depot.url}/runs")
        expect(time).to_contain_text("UTC")
        page.get_by_label("Job", exact=True).fill("holiday")
        page.get_by_role("link", name="Succeeded").click()
        expect(page.locator("#count")).to_have_text("0 runs")
        depot.client.trigger("holiday")
        expect(page.locator("#runs tbody tr")).to_have_text([re.compile("holiday.*UTC", re.S)])


def test_the_trail_and_the_runs_are_filtered_alike_everywhere(depot, chain):
    client, created = depot.client, datetime.fromtimestamp(chain.created, UTC)
    before, after = created - timedelta(milliseconds=1), created + timedelta(milliseconds=1)
    assert [run.id for run in client.runs("chain", since=before, until=after)] == [chain.id]
    assert client.runs("chain", until=before) == client.runs("chain", since=after) == []
    assert client.count_runs("chain", since=timedelta(hours=1)).counts["failed"] == 1
    assert [
        run["reason"] for run in depot.project.json("runs", "list", "chain", "--since", "1h")
    ] == ["month end"]
    assert "not a time" in depot.project.run("runs", "list", "--until", "soon", expect=2).stderr
    assert "not a time" in depot.server.get("/runs?since=soon").text
    for ends in ("since=0001-01-01&zone=Asia/Tokyo", "until=9999-12-31T23:59&zone=America/Lima"):
        assert f'id="run-{chain.id}"' in depot.server.get(f"/runs?job=chain&{ends}").text

    for name in ("sales", "sample"):
        client.pause(name)
        client.resume(name)
    assert [(each.action, each.target) for each in client.audit(about="sales", limit=2)] == [
        ("resume", "sales"),
        ("pause", "sales"),
    ]
    assert client.audit(about="sale") == client.audit(about="%") == []
    assert [each.reason for each in client.audit(run=chain.id)] == ["month end"]
    assert [each["target"] for each in depot.project.json("audit", "--action", "pause")] == [
        "sample",
        "sales",
    ]
