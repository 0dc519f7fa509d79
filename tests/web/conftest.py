"""Two real servers that the tests share, one open and one with a token, and a browser."""

import contextlib
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.project import Project, project  # noqa: F401

TOKEN = "correct horse battery staple"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    with contextlib.closing(Project(tmp_path_factory.mktemp("shop"))) as made:
        shutil.copy(Path(__file__).with_name("shop.py"), made.folder / "definitions.py")
        (made.folder / "prices.csv").write_text("1\n")
        yield made


@pytest.fixture(scope="session")
def site(shop):
    """The shop's server, once its first runs are over."""
    server = shop.serve(workers=3)

    def settled():
        rows = {row["name"]: row for row in server.get("/api/v1/assets").json()["items"]}
        system = server.get("/api/v1/system").json()
        return (
            rows["ledger_feed"]["state"] == "failed"
            and rows["statements"]["late"]
            and all(rows[name]["state"] == "fresh" for name in ("revenue", "margins", "model"))
            and not (system["running"] or system["queued"])
        )

    server.until(settled)
    return server


@pytest.fixture(scope="session")
def locked(tmp_path_factory):
    with contextlib.closing(Project(tmp_path_factory.mktemp("locked"))) as made:
        made.write("clicks = hw.Asset('clicks')")
        made.env |= {"HEADWATER_TOKEN": TOKEN, "HEADWATER_ALLOWED_HOSTS": "Data.Example"}
        yield made.serve(workers=1)


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium,
            args=[
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
            ],
        )


@pytest.fixture
def console():
    """The browser's errors. Any that a test leaves here fails it."""
    return []


@pytest.fixture
def page(browser, console):
    context = browser.new_context(viewport={"width": 1400, "height": 900}, reduced_motion="reduce")
    context.set_default_timeout(60_000)
    page = context.new_page()
    page.on("console", lambda line: line.type == "error" and console.append(line.text))
    page.on("pageerror", lambda error: console.append(str(error)))
    yield page
    errors = list(console)
    context.close()
    assert errors == []
