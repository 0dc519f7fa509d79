"""Params and `publish` in the forms of the pages."""

from playwright.sync_api import expect


def test_the_forms_send_params_and_show_a_refusal(page, project, console):
    project.write(
        """
        from dataclasses import dataclass

        @dataclass
        class Login:
            api_key: str

        @hw.asset(params=Login, partitions=hw.Daily("2026-01-01", end="2026-01-03"))
        def sales(context):
            return len(context.params.api_key)
        """
    )
    server = project.serve(workers=1)
    page.goto(f"{server.url}/assets/sales")
    page.get_by_role("button", name="Trigger").first.click()
    form = page.locator("#trigger")
    expect(form).to_contain_text("api_key (required)")
    form.get_by_label("Parameters").fill('{"api_key": 1}')
    form.get_by_label("Publish the result").uncheck()
    form.get_by_role("button", name="Trigger").click()
    expect(form.get_by_role("alert")).to_contain_text("'api_key' must be text")
    assert "400" in console.pop()
    form.get_by_label("Parameters").fill('{"api_key": "hunter2hunter2"}')
    form.get_by_role("button", name="Trigger").click()
    expect(page.locator("#progress")).to_contain_text("1 of 1")
    assert "is not published" in server.get("/runs/1").text
    assert server.get("/api/v1/assets/sales").json()["last_update"] is None

    page.goto(f"{server.url}/completeness/sales")
    page.get_by_label("Parameters").fill('{"api_key": "hunter2hunter2"}')
    page.get_by_label("From", exact=True).fill("2026-01-01")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator(".verdict")).to_contain_text("up to")
    assert "hunter2" not in page.url
    page.get_by_role("button", name="Start backfill").click()
    page.wait_for_url("**/requests/*")
    assert server.get("/api/v1/backfills").json()["items"][0]["params"] == {"api_key": "***"}
