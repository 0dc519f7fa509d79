"""/api/v1, its OpenAPI description, the event stream and /metrics."""

import json
import re
from urllib.parse import quote

import jsonschema
import pytest
from openapi_spec_validator import validate

from headwater.scheduler.settings import Settings
from headwater.web.app import create_app
from headwater.web.backend import Backend
from headwater.web.guard import Policy
from tests.web.shop import MARKUP, day


class Api:
    """Calls the API, and holds each answer against the description."""

    def __init__(self, server):
        self.server = server
        self.description = server.get("/api/v1/openapi.json").json()

    def call(self, method, route, expect, fields):
        operation = self.description["paths"][f"/api/v1{route}"][method]
        path = re.sub(r"\{(\w+)\}", lambda m: quote(str(fields.pop(m[1])), safe=""), route)
        given = {"json" if "requestBody" in operation else "params": fields}
        answer = self.server.client.request(method, f"/api/v1{path}", **given)
        assert answer.status_code == expect, answer.text
        content = operation["responses"]["200" if expect == 200 else "default"]["content"]
        schema = content["application/json"]["schema"]
        jsonschema.Draft202012Validator(
            schema | {"components": self.description["components"]}
        ).validate(answer.json())
        return answer.json()

    def get(self, route, expect=200, **fields):
        return self.call("get", route, expect, fields)

    def post(self, route, expect=200, **fields):
        return self.call("post", route, expect, fields)

    def ended(self, request):
        self.server.until(lambda: self.get("/requests/{id}", id=request["id"])["ended"])
        return self.get("/requests/{id}", id=request["id"])

    def states(self, name, **range):
        return [
            cell["state"] for cell in self.get("/partitions/{name}", name=name, **range)["items"]
        ]


@pytest.fixture(scope="module")
def api(site):
    return Api(site)


def between(first, last):
    return {"from": day(first), "to": day(last)}


def test_the_description_is_valid_and_lists_exactly_the_routes(api, tmp_path):
    validate(api.description)
    app = create_app(Backend(Settings.at(tmp_path)), Policy()).app
    routed = {
        (method.lower(), route.path_format)
        for route in app.routes
        for method in route.methods - {"HEAD"}
        if route.path.startswith(("/api", "/health", "/metrics"))
    }
    paths = api.description["paths"]
    assert {(method, path) for path in paths for method in paths[path]} == routed


def test_states_are_those_that_the_command_line_shows(api, shop):
    def lasting(rows):
        return {row["name"]: (row["state"], row["late"], sorted(row)) for row in rows}

    served = api.get("/assets", selection="+statements")["items"]
    assert lasting(served).items() <= lasting(shop.json("status", expect=None)).items()
    assert [row["name"] for row in served] == ["orders", "ledger_feed", "balances", "statements"]
    late = api.get("/assets", state="LATE, failed", selection="+statements")["items"]
    assert [row["name"] for row in late] == ["ledger_feed", "statements"]


@pytest.mark.parametrize("route", ["/assets", "/runs"])
def test_pages_join_up(api, route):
    first = api.get(route, limit=3)
    second = api.get(route, limit=3, cursor=first["next"])
    key = "name" if route == "/assets" else "id"
    joined = [row[key] for row in first["items"] + second["items"]]
    everything = [row[key] for row in api.get(route, limit=10_000)["items"]]
    start = everything.index(joined[0])
    assert joined == everything[start : start + 6]


def test_trouble_is_traced_to_its_root(api):
    assert api.get("/why/{name}", name="statements")["root"]["name"] == "ledger_feed"
    (trouble,) = [each for each in api.get("/troubles") if each["root"]["name"] == "ledger_feed"]
    assert {row["name"] for row in trouble["affected"]} == {"ledger_feed", "statements"}
    assert api.get("/summary")["late"] == 1
    assert api.get("/alerts", asset="ledger_feed")["items"][0]["kind"] == "failed"


def test_an_asset_shows_its_neighbours_lag_and_rows(api):
    assert api.get("/assets/{name}", name="s3://lake/drops/a b")["kind"] == "external"
    consumers = api.get("/consumers/{name}", name="orders")["items"]
    assert {link["job"] for link in consumers} == {"revenue", "margins", "ledger_feed"}
    assert api.get("/lag/{name}", name="statements")[-1]["lag_seconds"] > 1
    assert api.get("/rows/{name}", name="orders", limit=1)["rows"] == [[1, MARKUP]]
    assert "publish" in [each["job"] for each in api.get("/upcoming")]
    (finding,) = api.get("/lineage")["findings"]
    assert (finding["job"], finding["asset"]) == ("margins", "prices")
    assert api.get("/check")["assets"] > 20


def test_a_forecast_plans_tomorrow_and_runs_nothing(api):
    before = api.get("/runs", job="publish")["items"]
    runs = {job["job"]: job["runs"] for job in api.get("/forecast", **{"for": "2d"})["jobs"]}
    assert (runs["publish"], runs["hourly"]) == (2, 48)
    assert api.get("/runs", job="publish")["items"] == before


def test_a_pickle_is_never_loaded(api, shop):
    assert api.get("/rows/{name}", name="model") is None
    assert "pickle" in api.server.get("/assets/model").text
    assert not (shop.folder / "unpickled").exists()


def test_a_failed_run_shows_its_attempts_and_log(api):
    id = api.get("/runs", job="ledger_feed", state="failed")["items"][0]["id"]
    (step,) = api.get("/runs/{id}", id=id)["steps"]
    assert [attempt["outcome"] for attempt in step["attempts"]] == ["failed", "failed"]
    log = api.get("/runs/{id}/logs", id=id, attempt=step["attempts"][0]["id"])
    assert log["text"].startswith("calling the bank")
    assert api.get("/runs/{id}/logs", id=id, offset=log["next_offset"])["text"] == ""


def test_a_backfill_is_previewed_and_then_run(api):
    assert api.post("/backfills/preview", selection="returns", **between(9, 7))["runs"] == 3
    assert api.states("returns", **between(9, 7)) == ["missing"] * 3
    request = api.ended(api.post("/backfills", selection=["returns"], **between(9, 7)))
    assert (request["state"], request["done"]) == ("succeeded", 3)
    assert api.states("returns", **between(10, 7)) == ["missing"] + ["fresh"] * 3
    assert api.get("/backfills")["items"][0]["id"] == request["id"]


def test_a_backfill_is_paused_resumed_and_cancelled(api):
    id = api.post("/backfills", selection="archive", concurrency=1, **between(9, 7))["id"]
    steered = [
        api.post(f"/requests/{{id}}/{action}", id=id)["state"]
        for action in ("pause", "resume", "cancel")
    ]
    assert steered == ["paused", "open", "cancelled"]


def test_a_run_is_triggered_cancelled_and_retried(api):
    def run_of(request):
        return api.server.until(lambda: api.get("/runs", request=request["id"])["items"])[0]

    request = api.post("/trigger", job="slow", params={"go": "never"})
    for _ in range(2):
        run = run_of(request)
        api.post("/runs/{id}/cancel", id=run["id"])
        api.ended(request)
        assert api.get("/runs/{id}", id=run["id"])["state"] == "cancelled"
        if run["cause"]["kind"] != "retried":
            request = api.post("/runs/{id}/retry", id=run["id"])
    assert run["cause"]["kind"] == "retried"


def test_build_mark_pause_and_gc(api):
    built = api.ended(api.post("/build", selection="weekly", partition="2020-01-13"))
    assert (built["state"], built["done"]) == ("succeeded", 1)
    assert api.post("/mark", name="adopted", **between(5, 4))["count"] == 2
    assert api.states("adopted", **between(5, 3)) == ["fresh", "fresh", "missing"]
    assert api.post("/freeze", name="adopted", **between(5, 3))["count"] == 3
    assert api.get("/why/{name}", name="adopted", partition=day(5))["frozen"]
    assert api.post("/thaw", name="adopted")["count"] == 3
    assert api.post("/pause", selection="adopted")["paused_jobs"] == ["adopted"]
    assert api.post("/resume", selection="adopted")["paused_jobs"] == []
    assert api.post("/gc", dry_run=True)["runs"] == 0
    assert "scheme" in api.get("/carry/{name}", 400, name="adopted")["error"]


@pytest.mark.parametrize(
    ("method", "route", "fields", "status", "field"),
    [
        ("get", "/assets", {"limit": "many"}, 400, "limit"),
        ("get", "/assets", {"limit": 0}, 400, "limit"),
        ("get", "/assets", {"cursor": "-1"}, 400, "cursor"),
        ("get", "/assets", {"state": "sad"}, 400, "state"),
        ("get", "/assets", {"stat": "late"}, 400, "stat"),
        ("get", "/assets", {"selection": "ordrs"}, 404, "selection"),
        ("get", "/runs", {"job": "a\0b"}, 404, "job"),
        ("get", "/runs/{id}", {"id": "x"}, 400, "id"),
        ("get", "/runs/{id}", {"id": 2**63}, 404, "id"),
        ("get", "/forecast", {"for": "soon"}, 400, "for"),
        ("get", "/forecast", {"for": "0s"}, 400, "for"),
        ("get", "/updates", {}, 400, "asset"),
        ("get", "/why/{name}", {"name": "sales", "partition": "soon"}, 400, "partition"),
        ("post", "/trigger", {"job": "clicks"}, 404, "job"),
        ("post", "/build", {"force": "yes"}, 400, "force"),
        ("post", "/backfills", {"selection": "sales", "only": "some"}, 400, "only"),
        ("post", "/backfills", {"selection": "sales", **between(2, 5)}, 400, "from"),
        ("post", "/requests/{id}/cancel", {"id": 10**6}, 404, "id"),
        ("get", "/why/{name}", {"name": "ordrs"}, 404, "name"),
        ("post", "/mark", {"name": "adopted", "from": "", "to": day(5)}, 400, "from"),
        ("get", "/alerts", {"asset": "ordrs"}, 404, "asset"),
        ("get", "/partitions/{name}", {"name": "sales", "from": day(5), "to": "x"}, 400, "to"),
        ("post", "/backfills", {"selection": "sales", "from": "x", "to": day(5)}, 400, "from"),
    ],
)
def test_a_bad_request_names_its_field(api, method, route, fields, status, field):
    assert api.call(method, route, status, dict(fields))["field"] == field


def test_a_command_meant_for_a_selection_never_falls_on_everything(api, site):
    assert site.post("/api/v1/pause?selection=sales", {}).status_code == 400
    assert api.post("/pause", 400, selection="")["field"] == "selection"
    assert not api.get("/system")["paused"]


def test_a_wrong_path_or_method_is_answered_in_json(site):
    assert "openapi.json" in site.get("/api/v1/nothing").json()["error"]
    refused = site.get("/api/v1/build")
    assert (refused.status_code, refused.headers["allow"]) == (405, "POST")


def test_the_stream_tells_of_a_change(site):
    with site.client.stream("GET", "/api/v1/events") as stream:
        data = (line.removeprefix("data:") for line in stream.iter_lines() if line[:5] == "data:")
        before = json.loads(next(data))["revision"]
        site.post("/api/v1/updates", {"asset": "clicks"})
        assert json.loads(next(data))["revision"] > before


def test_metrics_give_lag_lateness_the_queue_and_outcomes(site):
    lines = site.get("/metrics").text.splitlines()
    samples = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    values = {name.removeprefix("headwater_"): float(text) for name, text in samples.items()}
    assert values['lag_seconds{name="statements"}'] > values['max_lag_seconds{name="statements"}']
    assert (values['late{name="statements"}'], values['late{name="revenue"}']) == (1, 0)
    assert values['runs_total{name="ledger_feed",outcome="failed"}'] >= 1
    assert values["scheduler_up"] == 1 and "queue_depth" in values


def test_a_key_is_retired_and_reinstated_and_a_defined_name_is_not_forgotten(api):
    def keys():
        return [c["partition"] for c in api.get("/partitions/{name}", name="regions")["items"]]

    assert api.post("/retire", name="regions", key="us")["count"] == 1
    try:
        assert keys() == ["eu"]
        for page in ("/assets/regions", "/completeness", "/completeness/regions"):
            assert api.server.get(page).status_code == 200
    finally:
        assert api.post("/reinstate", name="regions", key="us")["count"] == 1
    assert keys() == ["eu", "us"]
    assert "still defined" in str(api.post("/forget", expect=400, name="regions"))
