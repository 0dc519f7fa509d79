"""Single sign-on against a real OpenID Connect provider on loopback."""

import contextlib
import os
import threading
from datetime import timedelta
from unittest import mock

import httpx
import oidc_provider_mock
import pytest
from werkzeug.serving import make_server

import headwater as hw
from tests.access.conftest import ADMIN, browser_of
from tests.support.project import Project

PEOPLE = {
    "boss": {"email": "Boss@Corp.Example"},
    "engineer": {"email": "e@contractor.example", "groups": ["staff", "Data Team"]},
    "analyst": {"email": "a@corp.example", "email_verified": True},
    "seller": {"email": "s@corp.example", "groups": ["sellers"]},
    "stranger": {"email": "x@elsewhere.example", "groups": ["staff"]},
    "impostor": {"email": "boss@corp.example", "email_verified": False},
}
SECRET = "the client's own secret"


class Provider:
    """It can be made to issue tokens that have expired, or to fail."""

    def __init__(self):
        users = [oidc_provider_mock.User(sub=sub, claims=claims) for sub, claims in PEOPLE.items()]
        self.mode, self._apps = "well", {}
        for mode, hours in (("well", 1), ("expired", -1)):
            age = timedelta(hours=hours)
            self._apps[mode] = oidc_provider_mock.app(
                user_claims=users, require_nonce=True, access_token_max_age=age
            )
        self.server = make_server("127.0.0.1", 0, self, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def __call__(self, environ, start_response):
        return self._apps[self.mode](environ, start_response)

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


@contextlib.contextmanager
def serving(folder, mode="well"):
    provider = Provider()
    provider.mode = mode
    insecure = mock.patch.dict(os.environ, AUTHLIB_INSECURE_TRANSPORT="1")  # the provider's need
    with contextlib.closing(Project(folder)) as project:
        project.write("clicks = hw.Asset('clicks')")
        project.env |= {
            "HEADWATER_TOKEN": ADMIN,
            "HEADWATER_OIDC_ISSUER": provider.url,
            "HEADWATER_OIDC_CLIENT_ID": "headwater",
            "HEADWATER_OIDC_CLIENT_SECRET": SECRET,
            "HEADWATER_OIDC_ADMINS": "boss@corp.example",
            "HEADWATER_OIDC_OPERATORS": "group:Data Team, group:sellers=sales",
            "HEADWATER_OIDC_VIEWERS": "@corp.example",
        }
        server = project.serve(workers=1)
        try:
            with insecure:
                yield server, provider
        finally:
            provider.stop()
        assert SECRET not in server.output and "Traceback" not in server.output


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("sso")) as (server, _):
        yield server


def way_back(browser, person):
    """Begin to sign in, and return where the provider then sends the browser."""
    there = browser.get("/sign-in/sso", params={"next": "/runs?state=failed"}).headers["location"]
    assert "code_challenge=" in there
    return httpx.post(there, data={"sub": person}, trust_env=False, verify=False).headers[
        "location"
    ]


def me(browser):
    response = browser.get("/api/v1/me")
    return response.json() if response.status_code == 200 else None


@pytest.mark.parametrize(
    ("person", "name", "role", "project"),
    [
        ("boss", "boss@corp.example", "admin", None),
        ("engineer", "e@contractor.example", "operator", None),
        ("seller", "s@corp.example", "operator", "sales"),
        ("analyst", "a@corp.example", "viewer", None),
    ],
)
def test_roles_come_from_addresses_and_groups(site, person, name, role, project):
    with browser_of(site) as browser:
        assert "single sign-on" in browser.get("/sign-in").text
        assert browser.get(way_back(browser, person)).headers["location"] == "/runs?state=failed"
        assert me(browser) == {"name": name, "via": "sso", "role": role, "project": project}
        assert hw.Client(site.url, ADMIN).revoke_token(name).sessions == 1
        assert me(browser) is None


@pytest.mark.parametrize("person", ["stranger", "impostor"])
def test_nobody_has_access_by_default(site, person):
    with browser_of(site) as browser:
        refused = browser.get(way_back(browser, person))
        assert refused.status_code == 403 and "need the role viewer" in refused.text
        assert me(browser) is None


def test_a_wrong_state_and_a_replayed_code_are_refused(site):
    with browser_of(site) as browser, browser_of(site) as victim:
        back = way_back(browser, "engineer")
        begun = dict(browser.cookies)
        assert victim.get(back).status_code == 400
        way_back(victim, "analyst")
        assert victim.get(back).status_code == 400 and me(victim) is None
        assert browser.get(back).status_code == 303 and me(browser)
        victim.cookies = begun
        assert victim.get(back).status_code == 401 and me(victim) is None
        assert browser.post("/sign-out").status_code == 303


def test_denying_consent_says_that_access_was_denied(site):
    with browser_of(site) as browser:
        there = browser.get("/sign-in/sso").headers["location"]
        back = httpx.post(there, data={"action": "deny"}, trust_env=False, verify=False)
        refused = browser.get(back.headers["location"])
        assert refused.status_code == 403 and "Access was denied" in refused.text
        assert me(browser) is None


def test_an_expired_token_and_a_provider_that_is_down(tmp_path):
    with serving(tmp_path, "expired") as (server, provider), browser_of(server) as browser:
        refused = browser.get(way_back(browser, "boss"))
        assert refused.status_code == 401 and "expired" in refused.text and me(browser) is None
        back = way_back(browser, "boss")
        provider.stop()
        away = browser.get(back)
        assert away.status_code == 503 and "use a token" in away.text
        assert browser.post("/sign-in", data={"token": ADMIN}).status_code == 303 and me(browser)


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        ({"CLIENT_SECRET": ""}, "Set HEADWATER_OIDC_CLIENT_SECRET too"),
        ({"ISSUER": "http://login.example"}, "start with https://"),
        ({"VIEWERS": "everyone"}, "an address, @domain or group:NAME"),
    ],
)
def test_a_mistaken_setting_stops_the_start(project, changed, complaint):
    project.write("")
    settings = {"ISSUER": "http://127.0.0.1:9", "CLIENT_ID": "a", "CLIENT_SECRET": "b", **changed}
    project.env |= {f"HEADWATER_OIDC_{name}": value for name, value in settings.items()}
    assert complaint in project.run("serve", "--port", 0, expect=2).stderr
