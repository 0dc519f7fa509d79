"""Every route as every kind of caller, and what an operator of one project cannot do."""

import re

import pytest

import headwater as hw
from headwater.scheduler.settings import Settings
from headwater.web.app import create_app
from headwater.web.backend import Backend
from headwater.web.policy import Policy

# Written out here, so that a route that is added or loosened has to be thought about twice.
OPEN = {"/health", "/sign-in", "/sign-in/sso", "/sign-in/callback", "/sign-out", "/static/0/0"}
FOR_ADMINS = {"reload", "thaw", "quality/accept", "forget", "gc", "tokens", "tokens/revoke"}
ONLY_LOOK = {"backfills/preview", "diff"}
RANK = {"viewer": 0, "operator": 1, "admin": 2}


def routes(tmp_path):
    """Those that the server's router really has."""
    app = create_app(Backend(Settings.at(tmp_path)), Policy())
    return [
        (method, re.sub(r"\{.*?\}", "0", route.path))
        for route in app.app.routes
        for method in sorted(route.methods - {"HEAD"})
    ]


def needed(method, path):
    name = path.removeprefix("/api/v1/")
    if name in FOR_ADMINS:
        return "admin"
    return "viewer" if method == "GET" or name in ONLY_LOOK else "operator"


def knock(client, method, path):
    """The body is no request's, so that whoever is let in changes nothing."""
    with client.stream(method, path, content=b"[]" if method == "POST" else None) as response:
        if "event-stream" not in response.headers.get("content-type", ""):
            response.read()
        return response


@pytest.mark.parametrize("who", ["nobody", "partner", "viewer", "operator", "sales", "root"])
def test_every_route_and_page_asks_for_its_role(company, who, tmp_path):
    role = {"sales": "operator", "root": "admin"}.get(who, who)
    guarded = [each for each in routes(tmp_path) if each[1] not in OPEN]
    assert len(guarded) > 70
    with company.http(who) as client:
        for method, path in guarded:
            response, need = knock(client, method, path), needed(method, path)
            posts_update = method == "POST" and path.startswith("/api/v1/updates")
            if who == "nobody":
                assert response.status_code == 401, path
            elif RANK.get(role, -1) >= RANK[need] or (who == "partner" and posts_update):
                assert response.status_code in (200, 400, 404), path
            else:
                assert response.status_code == 403, path
                assert f"needs the role {need}" in response.text, path
                assert who != "partner" or "slow_finance" not in response.text


def test_an_operator_of_one_project_cannot_touch_anothers_work(company, tmp_path):
    admin, sales = company.client("admin"), company.client("sales-admin")
    busy = admin.trigger("slow_finance")
    run = company.server.until(lambda: admin.runs(request=busy.id, states=["running"]))[0].id
    failed = admin.runs(request=admin.wait(admin.trigger("broken")).id)[0].id
    both = admin.run("slow_sales", "slow_finance", force=True)
    trail = admin.audit(limit=1)
    bodies = {
        "updates": [{"asset": "revenue", "partition": "2026-01-01"}, {"asset": "shared"}],
        "updates/together": [{"asset": "revenue", "partitions": ["2026-01-01"]}],
        "trigger": [{"job": "broken"}, {"job": "broken", "publish": False}],
        "build": [{}, {"selection": "orders+", "force": True}, {"selection": "*"}],
        "backfills": [{"selection": "orders+"}, {"selection": "project:finance"}],
        "pause": [{}, {"selection": "orders revenue"}, {"selection": "rev*"}],
        "resume": [{}, {"selection": "revenue"}],
        "mark": [{"name": "revenue"}],
        "freeze": [{"name": "revenue"}],
        "thaw": [{"name": "revenue"}],
        "retire": [{"name": "taxes", "key": "eu"}, {"name": "regions", "key": "eu"}],
        "reinstate": [{"name": "taxes", "key": "eu"}],
        "quality/accept": [{"name": "broken", "reason": "mine"}],
        "forget": [{"name": "long_gone"}],
        "gc": [{"keep": "1s"}],
        "reload": [{}, {"project": "finance"}],
        "tokens": [{"name": "wider", "role": "admin"}],
        "tokens/revoke": [{"name": "viewer"}],
        "carry/0": ["carry/revenue"],
        "runs/0/cancel": [f"runs/{run}/cancel"],
        "runs/0/retry": [f"runs/{failed}/retry"],
        **{
            f"requests/0/{verb}": [f"requests/{id}/{verb}" for id in (busy.id, both.id)]
            for verb in ("pause", "resume", "cancel", "rerun")
        },
    }
    acting = {path[8:] for method, path in routes(tmp_path) if method == "POST" and "/api/" in path}
    assert acting - ONLY_LOOK == bodies.keys()
    with company.http("sales-admin") as client:
        for route, tries in bodies.items():
            for each in tries:
                path, body = (each, {}) if isinstance(each, str) else (route, each)
                response = client.post(f"/api/v1/{path}", json=body)
                assert response.status_code == 403, (path, body, response.text)
                assert "limited to the project 'sales'" in response.json()["error"]
    assert admin.audit(limit=1) == trail and admin.show_run(run).state == "running"

    assert sales.pause("project:sales").paused_jobs == ["orders", "regions", "slow_sales"]
    assert sales.resume("project:sales").paused_jobs == []
    assert sales.update("drop").updates
    for request in (both, busy):
        admin.cancel_request(request.id)


def test_a_projects_backfill_cannot_silence_or_own_anothers_readers(company):
    admin, sales = company.client("admin"), company.client("sales")
    for wake in (False, True):
        before = len(admin.runs("revenue", states=["succeeded"]))
        preview = sales.preview_backfill("orders", force=True, wake=wake)
        request = sales.wait(sales.backfill("orders", force=True, wake=wake))
        assert (request.state, request.asked_by) == ("succeeded", "sales")
        own = sales.runs(request=request.id)
        assert {(run.job, run.asked_by) for run in own} == {("orders", "sales")}
        assert preview.runs_by_job == {"orders": len(own)}
        wanted = before + len(own)
        company.server.until(lambda n=wanted: len(admin.runs("revenue", states=["succeeded"])) == n)
    for who, runs in (("sales", len(own)), ("admin", 2 * len(own))):
        with company.http(who) as browser:
            page = browser.get("/completeness?selection=orders&force=true").text
        assert f"up to <strong>{runs} runs</strong>" in page


def test_a_token_for_assets_posts_those_alone(company):
    partner = company.client("partner")
    assert partner.update("drop", extra={"rows": 3}).updates
    with pytest.raises(hw.UsageError, match="may only post updates to drop"):
        partner.update("shared")
    with company.http() as browser:
        assert (
            browser.post("/sign-in", data={"token": company.tokens["partner"]}).status_code == 403
        )
        assert not browser.cookies
