"""Tokens and sessions end when they should, everywhere, and guessing is slowed."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import headwater as hw
from tests.access.conftest import ADMIN, browser_of

SUMMARY = "/api/v1/summary"


@contextlib.contextmanager
def signed_in(server, token):
    with browser_of(server) as browser:
        assert browser.post("/sign-in", data={"token": token}).status_code == 303
        yield browser


def status(server, cookies):
    header = "; ".join(f"{name}={value}" for name, value in cookies.items())
    return server.get(SUMMARY, headers={"cookie": header}).status_code


@pytest.mark.parametrize("ending", ["sign out", "revoke", "expire"])
def test_an_ended_session_is_over_for_a_copy_and_for_its_open_stream(company, ending):
    admin, server, name = company.client("admin"), company.server, ending.replace(" ", "-")
    token = admin.create_token(name, "viewer", expires="4s" if ending == "expire" else None).token
    with signed_in(server, token) as browser:
        copied = dict(browser.cookies)
        assert token not in str(copied) and status(server, copied) == 200
        with browser.stream("GET", "/api/v1/events") as stream:
            lines = stream.iter_lines()
            assert next(lines).startswith("retry")
            if ending == "sign out":
                assert browser.post("/sign-out").status_code == 303
                assert browser.post("/sign-out").headers["location"] == "/sign-in"
            elif ending == "revoke":
                assert admin.revoke_token(name).sessions == 1
            if ending != "expire":
                assert status(server, copied) == 401
            list(lines)  # which returns only once the server ends the stream
        assert status(server, copied) == 401
    with browser_of(server, token) as program:
        assert program.get(SUMMARY).status_code == (200 if ending == "sign out" else 401)


def test_a_standby_honours_and_ends_the_same_sessions(project, postgres_url):
    project.write("clicks = hw.Asset('clicks')")
    project.env |= {"HEADWATER_DB": postgres_url, "HEADWATER_TOKEN": ADMIN}
    leader = project.serve(workers=1)
    standby = project.serve(workers=1)
    project.env["HEADWATER_TOKEN"] = "a later secret"
    rotated = project.serve(workers=1)
    token = project.json("tokens", "create", "ana", "--role", "operator")["token"]
    assert hw.Client(standby.url, token).update("clicks", reason="by the standby").updates
    with signed_in(leader, token) as named, signed_in(leader, ADMIN) as shared:
        with signed_in(standby, ADMIN) as beside:  # a browser sends all ports the same cookies
            assert not set(beside.cookies) & set(named.cookies)
        assert status(standby, named.cookies) == status(standby, shared.cookies) == 200
        assert (status(rotated, named.cookies), status(rotated, shared.cookies)) == (200, 401)
        copied = dict(shared.cookies)
        shared.post("/sign-out")
        project.run("tokens", "revoke", "ana")
        assert status(standby, named.cookies) == status(standby, copied) == 401
    done = [(row["actor"], row["action"]) for row in project.json("audit", "--actor", "ana")]
    assert done == [("ana", "sign in"), ("ana", "update")]


def test_the_first_token_closes_an_open_server_for_good_and_is_stored_nowhere(project):
    project.write("@hw.asset(schedule='manual')\ndef leak(context): print(context.params)")
    server = project.serve(workers=1)
    assert server.post("/api/v1/pause", {}).status_code == 200
    made = project.json("tokens", "create", "ci", "--role", "admin", "--expires", "2099-01-01")
    assert server.get(SUMMARY).status_code == 401
    token = made["token"]
    client = hw.Client(server.url, token)
    client.resume(reason=f"pasted {token} by mistake")
    with pytest.raises(hw.UsageError, match="params holds a Headwater token"):
        client.trigger("leak", params={"deep": [f"Bearer {token}"]})
    with browser_of(server, token) as program:
        for field, value in (("extra", {"by": token}), ("id", token), ("data_version", token)):
            refusal = program.post("/api/v1/updates", json={"asset": "leak", field: value})
            assert refusal.json()["error"].startswith(f"{field} holds a Headwater token")
    with signed_in(server, token) as browser:
        assert browser.get("/").status_code == 200
    assert [(row["name"], row["role"]) for row in project.json("tokens", "list")] == [
        ("ci", "admin")
    ]
    assert "already" in project.run("tokens", "create", "CI", "--role", "viewer", expect=2).stderr
    project.run("tokens", "revoke", "ci")
    assert server.get(SUMMARY).status_code == 401
    actors = [(row["actor"], row["action"]) for row in project.json("audit")]
    assert ("anonymous", "pause") in actors and ("ci", "resume") in actors
    server.stop()
    stored = b"".join(path.read_bytes() for path in project.home.rglob("*") if path.is_file())
    assert token.encode() not in stored and token not in server.output


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("a b", {"role": "viewer"}, "letters, digits"),
        ("HEADWATER_TOKEN", {"role": "viewer"}, "audit trail uses"),
        ("x", {}, "Give the token a role"),
        ("x", {"role": "boss"}, "'role' is not valid"),
        ("x", {"role": "viewer", "project": "finanse"}, "Closest match: 'finance'"),
        ("x", {"assets": ["dorp"]}, "Closest match: 'drop'"),
        ("x", {"role": "admin", "assets": ["drop"]}, "only posts"),
        ("x", {"role": "viewer", "expires": "2001-01-01"}, "next hundred years"),
        ("x", {"role": "viewer", "expires": "soon"}, "such as 90d"),
    ],
)
def test_a_mistaken_token_is_refused(company, name, options, complaint):
    with pytest.raises(hw.UsageError, match=re.escape(complaint)):
        company.client("admin").create_token(name, **options)


def test_guesses_are_throttled_and_nobody_else_is_locked_out(company):
    def from_address(address):
        transport = httpx.HTTPTransport(local_address=address, verify=False)
        return httpx.Client(base_url=company.server.url, transport=transport, timeout=60)

    def answer(client, token):
        return client.get(SUMMARY, headers={"authorization": f"Bearer {token}"}).status_code

    with from_address("127.0.0.7") as guesser, from_address("127.0.0.8") as other:
        assert answer(guesser, "guess") == 401
        with ThreadPoolExecutor(12) as pool:
            answers = list(pool.map(lambda n: answer(guesser, f"guess {n}"), range(24)))
        assert set(answers) == {401, 429}
        assert guesser.post("/sign-in", data={"token": "guess"}).status_code == 429
        assert answer(other, "guess") == 401
        # Behind a proxy, everyone has the guesser's address.
        for token in (company.tokens["viewer"], ADMIN):
            assert answer(guesser, token) == answer(other, token) == 200
