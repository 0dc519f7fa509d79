"""Hosts, origins, sizes and the token."""

import re

import httpx
import pytest

from headwater.web.api import ENDPOINTS
from headwater.web.policy import Policy
from tests.web.conftest import TOKEN

BEARER = {"authorization": f"Bearer {TOKEN}"}
MIB = 1024 * 1024


@pytest.fixture
def visitor(locked):
    """A client with no cookies yet."""
    with httpx.Client(base_url=locked.url, trust_env=False, verify=False, timeout=60) as client:
        yield client


@pytest.mark.parametrize("host", ["localhost:1", "LOCALHOST", "127.0.0.1:80", "[::1]:3400"])
def test_loopback_names_are_taken(site, host):
    assert site.get("/api/v1/summary", headers={"host": host}).status_code == 200


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example", "192.0.2.1", "a@localhost", "[::1"]
)
def test_a_foreign_host_is_refused(site, host):
    refused = site.get("/", headers={"host": host})
    assert (refused.status_code, refused.json()["field"]) == (403, "Host")
    assert "HEADWATER_ALLOWED_HOSTS" in refused.json()["error"]


@pytest.mark.parametrize("origin", ["http://other.example", "http://127.0.0.1:1", "null", ""])
def test_a_foreign_origin_is_refused_and_changes_nothing(site, origin):
    refused = site.post("/api/v1/pause", {}, headers={"origin": origin})
    assert (refused.status_code, refused.json()["field"]) == (403, "Origin")
    assert not site.get("/api/v1/system", headers={"origin": site.url}).json()["paused"]


def test_a_listed_name_serves_as_host_and_as_the_origin_of_a_proxy(visitor):
    def status(**headers):
        return visitor.get("/api/v1/summary", headers=BEARER | headers).status_code

    assert status(host="data.example", origin="https://data.example") == 200
    assert status(origin="https://data.example") == 200
    assert status(host="data.example", origin="https://data.example:8443") == 403
    assert status(host="other.example") == 403


def test_beyond_loopback_an_address_is_a_name_of_the_server():
    policy = Policy(TOKEN, loopback=False, own_names=frozenset({"box"}))
    assert policy.knows_host("192.0.2.1:3400") and policy.knows_host("BOX:3400")
    assert not policy.knows_host("other.example")
    anywhere = Policy(TOKEN, loopback=False, allowed_names=frozenset("*"))
    assert anywhere.knows_host("other.example")
    assert not anywhere.knows_origin("http://other.example", "box")


def test_a_body_may_be_one_mebibyte_and_no_more(site):
    def post(size, wrap=bytes):
        body = b'{"asset": "clicks"}'.ljust(size)
        return site.client.post("/api/v1/updates", content=wrap(body)).status_code

    assert post(MIB) == 200
    assert post(MIB + 1) == 413
    assert post(MIB + 1, lambda body: iter([body[:9], body[9:]])) == 413  # chunked
    assert site.get("/assets", params={"q": "x" * 20_000}).status_code == 414


@pytest.mark.parametrize("path", ["/", "/api/v1/assets", "/nowhere", "/runs/x"])
def test_every_answer_carries_the_policy(site, path):
    headers = site.get(path).headers
    assert "default-src 'none'; script-src 'self';" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")


def test_everything_but_health_needs_the_token(visitor):
    routes = [("GET", path) for path in ("/", "/metrics", "/api/v1/events", "/find", "/nowhere")]
    routes += [(each.method, "/api/v1" + re.sub(r"\{.*\}", "1", each.path)) for each in ENDPOINTS]
    for method, path in routes:
        assert visitor.request(method, path).status_code == 401, path
    assert visitor.get("/health").status_code == 200
    for wrong in (f"Bearer {TOKEN}x", "Bearer", f"Basic {TOKEN}", "Bearer é".encode()):
        assert visitor.get("/metrics", headers={"authorization": wrong}).status_code == 401
    assert visitor.get("/metrics", headers=BEARER).status_code == 200


def test_signing_in_gives_a_cookie_that_does_not_hold_the_token(visitor, locked):
    asked = visitor.get("/runs?state=failed", headers={"accept": "text/html"})
    assert visitor.post(asked.headers["location"], data={"token": "wrong"}).status_code == 401
    assert not visitor.cookies
    signed = visitor.post(asked.headers["location"], data={"token": TOKEN})
    assert signed.headers["location"] == "/runs?state=failed"
    cookie = signed.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "horse" not in cookie
    page = visitor.get("/")
    assert page.status_code == 200 and TOKEN not in page.text + locked.output
    visitor.post("/sign-out")
    assert visitor.get("/").status_code == 401


def test_an_altered_cookie_is_refused(visitor):
    visitor.post("/sign-in", data={"token": TOKEN})
    ((name, good),) = visitor.cookies.items()
    visitor.cookies.clear()

    def status(cookie):
        return visitor.get("/", headers={"cookie": f"{name}={cookie}"}).status_code

    assert [status(each) for each in (good, good[1:], "9" * 5000)] == [200, 401, 401]


@pytest.mark.parametrize("onward", ["//other.example", "https://other.example", "/\\x", "/\t/x"])
def test_signing_in_leads_to_no_other_site(visitor, onward):
    signed = visitor.post("/sign-in", params={"next": onward}, data={"token": TOKEN})
    assert signed.headers["location"] == "/"
