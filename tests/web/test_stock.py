"""Values, checks, grids and backfills in Chromium, on PostgreSQL with the values on S3."""

import contextlib
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import headwater as hw
from tests.support.aws import aws  # noqa: F401
from tests.support.project import Project

ADMIN = "the admin's own long token"
ABOVE_THE_FORM = """(cell) =>
    cell.getBoundingClientRect().bottom < document.getElementById("range").getBoundingClientRect().top"""  # noqa: E501


class Stock:
    def __init__(self, project):
        self.project = project
        self.server = project.serve(workers=1)
        self.url = self.server.url
        self.admin = hw.Client(self.url, ADMIN)
        self.tokens = {"admin": ADMIN}
        for role in ("operator", "viewer"):
            self.tokens[role] = self.admin.create_token(role, role).token

    def run(self, job, partition=None):
        return self.admin.wait(self.admin.trigger(job, partition))

    def open(self, page, path, role="admin"):
        page.set_extra_http_headers({"authorization": f"Bearer {self.tokens[role]}"})
        assert page.goto(self.url + path).ok, path


@pytest.fixture(scope="module")
def stock(tmp_path_factory, postgres, aws):  # noqa: F811
    with contextlib.closing(Project(tmp_path_factory.mktemp("stock"))) as made:
        shutil.copy(Path(__file__).with_name("stock.py"), made.folder / "definitions.py")
        made.env |= {
            "HEADWATER_DB": postgres.new_database(),
            "HEADWATER_STORE": f"s3://{aws.bucket()}/values",
            "HEADWATER_TOKEN": ADMIN,
        }
        stock = Stock(made)
        with stock.admin:
            yield stock


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def cell(page, key):
    return page.locator(f'[data-key="{key}"]')


def confirm(page, dialog, name):
    page.locator(f'[data-opens="{dialog}"]').click()
    button(page.locator(f"#{dialog}"), name).click()


def test_the_value_is_the_newest_partitions_as_the_command_prints_it(page, stock):
    for day in ("2024-06-30", "2024-01-05"):
        stock.run("prices", day)
    first = ["2026-01", "2024-06-30", "99999.9999", "9007199254740993"]
    first += ["2024-03-31 03:00:00.000000001+02:00", "1 day, 2:00:00", "two  spaces"]
    second = ["2026-02", "2024-06-30", "NaN", "null", "null", "-0:00:01", '""']
    stock.open(page, "/assets/prices")
    expect(page.locator("#value td")).to_have_text(first + second)
    expect(page.locator("#value .column")).to_contain_text(["month", "day", "price"])
    expect(page.locator("#details")).to_contain_text(
        re.compile(r"Updated.*2024-06-30\s*Last write.*2024-01-05", re.S)
    )
    for text in ("mean 1234567.891011", "last 9223372036854775809", "gap null"):
        expect(page.locator("#updates")).to_contain_text(text)
    printed = stock.project.run("assets", "show", "prices").stdout.splitlines()
    for row, line in zip((first, second), printed[-3:-1], strict=True):
        assert re.fullmatch(" +".join(map(re.escape, row)), line)
    assert "2024-06-30" in printed[-1]
    assert stock.admin.rows("prices").rows[0][1:3] == [99999.9999, 2**53 + 1]


def test_what_is_not_shown_says_so_and_leads_to_the_rest(page, stock):
    for job in ("wide", "total"):
        stock.run(job)
    stock.open(page, "/assets/wide")
    expect(page.locator("#value footer")).to_contain_text("10 of 30 rows, columns 1 to 50 of 120")
    page.get_by_role("link", name="Next columns").click()
    expect(page.locator("#value footer")).to_contain_text("columns 51 to 100")
    page.get_by_role("link", name="More rows").click()
    expect(page.locator("#value td:first-child")).to_have_text([str(n) for n in range(50, 80)])

    stock.open(page, "/assets/total")
    expect(page.locator("#value")).to_contain_text("pickle")
    expect(page.locator("#value code")).to_have_text("hw.load('total', unpickle=True)")
    page.get_by_role("link", name="98 more").click()
    expect(page.locator("#downstream .name")).to_have_text([f"reader_{n:03}" for n in range(123)])


def test_a_refused_version_is_shown_and_only_that_one_is_accepted(page, stock, console):
    def make(rows):
        (stock.project.folder / "orders").write_text(str(rows))
        stock.run("orders")

    for rows in (9, 5, 3):
        make(rows)
    stock.open(page, "/assets/orders", "operator")
    expect(page.locator("#refused td")).to_have_text(["0", "1", "2"])
    expect(page.locator("#value td")).to_have_count(5)
    expect(page.locator("#checks circle")).to_have_text(
        [re.compile(text) for text in ("^9, passed", "^5, passed", "^3, failed")]
    )
    expect(button(page, "Accept")).to_have_count(0)

    stock.open(page, "/assets/orders")
    expect(page.locator("#refused td")).to_have_count(3)
    button(page, "Accept").click()
    dialog = page.locator("#accept")
    dialog.get_by_label("Reason").fill("A holiday")
    make(2)
    button(dialog, "Accept").click()
    expect(dialog).to_contain_text("Another version has been refused")
    assert "400" in console.pop()
    stock.open(page, "/assets/orders")
    expect(page.locator("#refused td")).to_have_count(2)
    button(page, "Accept").click()
    dialog.get_by_label("Reason").fill("A holiday")
    button(dialog, "Accept").click()
    expect(page.locator("#value td")).to_have_count(2)
    page.get_by_role("link", name="History and plots").click()
    expect(page.locator("#history .badge")).to_have_text(
        ["Accepted", "Failed", "Failed", "Passed", "Passed"]
    )


def test_warnings_hide_no_refusal_and_a_plot_says_what_it_lacks(page, stock):
    stock.admin.wait(stock.admin.backfill("sales", first="2024-01-01", last="2024-01-08"))
    stock.open(page, "/assets/sales")
    expect(page.locator("#refused header")).to_contain_text("2024-01-08")
    expect(page.locator("#checks .badge")).to_have_text(["Failed", *["Warning"] * 5])
    expect(page.locator("#checks tbody tr").nth(2)).to_contain_text("2024-01-07")
    expect(page.locator("#checks figcaption")).to_contain_text("8 results, 1 without a number")
    days = (1, 3, 4, 5, 6, 7, 8)
    dots = page.locator("#checks circle")
    expect(dots).to_have_text([re.compile(f"^{day / 4}, .*2024-01-0{day}") for day in days])
    across = dots.evaluate_all("all => all.map((dot) => parseFloat(dot.getAttribute('cx')))")
    assert across == pytest.approx([100 * (day - 1) / 7 for day in days], abs=0.1)
    expect(page.locator("#runs li").first).to_contain_text("2024-01-0")

    stock.admin.accept("sales", "2024-01-08", reason="A holiday")
    stock.run("sales", "2024-06-30")
    stock.open(page, "/graph?q=sales")
    expect(page.locator('.node[data-name="sales"] .state')).to_have_text("Warned")


def test_a_backfill_is_what_was_previewed_and_its_failures_are_rerun(page, stock):
    (stock.project.folder / "broken").touch()
    stock.admin.freeze("loads", "2024-01-06", "2024-01-06")
    page.set_viewport_size({"width": 380, "height": 700})
    stock.open(page, "/completeness/loads")
    verdict, start = page.locator("#previewed"), button(page, "Start backfill")
    cell(page, "2024-01-01").click()
    expect(verdict).to_contain_text("1 partition")
    expect(start).to_be_in_viewport()
    page.set_viewport_size({"width": 1400, "height": 900})

    # While the preview of an edit is on its way, nothing can be started.
    held = []
    page.route("**/*to=2024-01-06*", lambda route: held.append(route))
    page.get_by_label("To", exact=True).fill("2024-01-06")
    expect(start).to_be_disabled()
    expect(verdict).to_be_hidden()
    page.unroute_all()
    page.get_by_label("At once").fill("1.5")
    expect(verdict).to_contain_text("a whole number of runs")
    page.get_by_label("At once").fill("")
    expect(verdict).to_contain_text("up to 10 runs in 7 calls")
    expect(verdict).to_contain_text("leaves out 1 frozen partition")
    page.get_by_label("Do not wake consumers").check()
    expect(verdict).to_contain_text("up to 5 runs in 2 calls")
    page.get_by_label("With all downstream").check()
    expect(verdict).to_contain_text("12 partitions")
    page.get_by_label("To", exact=True).fill("2024-01-05")
    expect(verdict).to_contain_text("10 partitions")
    page.get_by_label("api_key").fill("hunter2hunter2")
    page.get_by_label("Reason (optional)").and_(page.locator("#range-start *")).fill("New rates")
    assert "hunter2" not in page.url
    start.click()

    expect(page.locator(".heading .badge")).to_have_text("Failed")
    made = stock.admin.backfills()[0]
    assert (made.jobs, made.last, made.wake) == (["loads", "summary"], "2024-01-05", False)
    expect(page.locator("#progress")).to_contain_text(
        re.compile(r"9 of 10.*by HEADWATER_TOKEN.*New rates.*not woken.*api_key \*\*\*", re.S)
    )
    expect(page.locator("#calls header")).to_contain_text("10 runs in 7 calls")
    (stock.project.folder / "broken").unlink()
    confirm(page, "rerun", "Rerun")
    expect(page.locator(".heading")).to_contain_text(f"what failed in backfill {made.id}")
    expect(page.locator("#runs tbody tr")).to_contain_text(
        [re.compile(r"summary\s*2024-01-02\s*Succeeded")]
    )
    stock.open(page, f"/requests/{made.id}")
    page.get_by_role("link", name="Partitions").click()
    expect(page.locator(".cell.fresh.chosen")).to_have_count(10)


def test_a_range_crosses_pages_and_the_legend_counts_what_is_in_view(page, stock):
    stock.open(page, "/completeness/stores")
    expect(page.locator(".legend")).to_contain_text(f"Missing {25 * 56:,}")
    # The form rises over the foot of a laptop's screen, and must leave the chosen cell in sight.
    page.set_viewport_size({"width": 1366, "height": 680})
    cell(page, "2024-05-07|s15").click()
    expect(page.locator("#slot")).to_contain_text("2024-05-07|s15")
    page.wait_for_function(ABOVE_THE_FORM, arg=cell(page, "2024-05-07|s15").element_handle())
    cell(page, "2024-05-07|s01").click()
    expect(page.locator("#slot")).to_contain_text("2024-05-07|s01")
    expect(page.locator("#previewed")).to_contain_text("1 partition")
    page.get_by_role("link", name="Earlier").click()
    expect(cell(page, "2024-05-04|s01")).to_be_attached()
    page.get_by_role("link", name="Next").click()
    cell(page, "2024-05-04|s26").click(modifiers=["Shift"])
    expect(page.locator("#previewed")).to_contain_text(f"{4 * 26} partitions")
    expect(page.get_by_label("From", exact=True)).to_have_value("2024-05-04|s01")
    expect(page.get_by_label("To", exact=True)).to_have_value("2024-05-07|s26")

    stock.open(page, "/completeness/hours")
    left = "cell => cell.getBoundingClientRect().left"
    noons = [page.locator(f'[data-key^="2024-11-0{n}T12"]').evaluate(left) for n in (2, 3, 4)]
    heading = page.locator(".heads i", has_text="12").evaluate(left)
    assert noons == pytest.approx([heading] * 3, abs=1)
    expect(page.locator('[data-key^="2024-11-03"]')).to_have_count(25)


def test_freezing_thawing_and_retiring_by_role(page, stock):
    chosen = "/completeness/prices?from=2024-02-01&to=2024-02-03"
    stock.open(page, chosen, "viewer")
    expect(page.locator("#previewed")).to_contain_text("3 partitions")
    expect(page.locator("#start, #range [data-opens]")).to_have_count(0)
    stock.open(page, chosen, "operator")
    expect(button(page, "Thaw")).to_have_count(0)
    confirm(page, "freeze", "Freeze")
    expect(page.locator("#toasts")).to_contain_text("Partitions frozen: 3")
    expect(page.locator("button.cell.frozen")).to_have_count(3)
    stock.open(page, "/assets/prices?partition=2024-02-02")
    expect(page.locator("#why h2")).to_have_text("Why it is frozen")
    expect(page.locator(".heading button:visible")).to_have_text(["Thaw", "Pause job"])
    confirm(page, "thaw", "Thaw")
    expect(page.locator("#toasts")).to_contain_text("Partitions thawed: 1")
    frozen = [each.partition for each in stock.admin.partitions("prices").cells if each.frozen]
    assert frozen == ["2024-02-01", "2024-02-03"]

    stock.open(page, "/assets/regions?partition=us", "operator")
    confirm(page, "retire", "Retire")
    expect(page.locator(".heading .badge")).to_have_text(["Retired"])
    expect(page.locator(".heading button:visible")).to_have_text(["Pause job"])
    stock.open(page, "/completeness/regions", "operator")
    expect(page.locator("button.cell")).to_have_text(["eu"])
    expect(page.locator("#retired > p")).to_contain_text("us")
    confirm(page, "reinstate", "Reinstate")
    expect(page.locator("button.cell")).to_have_text(["eu", "us"])


def test_a_viewer_is_offered_nothing_that_would_be_refused(stock):
    def offered(path, role):
        headers = {"authorization": f"Bearer {stock.tokens[role]}"}
        text = stock.server.get(path, headers=headers).text
        return re.findall(r'<form (?!id="range-start")[^>]*data-post="/api/v1/(.*?)"', text)

    paths = ("/graph?node=total", "/assets/stores?partition=2024-01-01|s00", "/completeness/stores")
    for path in paths:
        assert offered(path, "operator") and not offered(path, "viewer"), path


def test_every_main_page_opens_and_a_cancelled_run_is_no_failure(page, stock):
    request = stock.admin.trigger("stuck")
    (run,) = stock.server.until(lambda: stock.admin.runs(request=request.id, states=["running"]))
    stock.admin.cancel_run(run.id)
    stock.open(page, f"/requests/{request.id}")
    expect(page.locator("#progress")).to_contain_text(re.compile(r"Failed\s*0\s*Cancelled\s*1"))
    pages = "/ /graph /assets /completeness /runs /backfills /alerts /lineage /audit /checks/orders"
    for path in (*pages.split(), "/projects", f"/requests/{request.id}", f"/runs/{run.id}"):
        stock.open(page, path, "viewer")
        expect(page.locator("h1")).to_have_count(1)
        expect(page.locator("form[data-post] button")).to_have_count(0)
    stock.open(page, f"/runs/{run.id}", "operator")
    expect(button(page, "Retry")).to_be_visible()
