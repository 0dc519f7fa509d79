"""One suite for the command line and the client: on the ledger, over HTTP, and through nginx."""

import contextlib
import json
import os
import pwd
import re
import socket

import httpx
import pytest

import headwater as hw
from tests.support.nginx import nginx
from tests.support.postgres import free_port
from tests.support.project import Project, project  # noqa: F401
from tests.web.conftest import browser, console  # noqa: F401

DEFINITIONS = """
import datetime, os, threading
import pyarrow

drop = hw.Asset("s3://bucket/a drop?", partitions=hw.Keys(["x", "y/z"]))

@hw.asset(schedule="manual")
def prices():
    print("pricing")
    when = datetime.datetime(2026, 1, 2, 3, tzinfo=datetime.UTC)
    return pyarrow.table({"price": [1.5, float("inf")], "when": [when, None]})

@hw.asset(partitions=hw.Daily("2026-01-01", end="2026-01-04"), schedule="manual")
def days(context):
    return {"day": context.partition.key}

@hw.asset(schedule="manual")
def broken():
    raise ValueError("no luck")

@hw.asset(schedule="manual")
def doubtful():
    return 0

@hw.check(doubtful)
def positive(doubtful):
    return doubtful > 0

@hw.asset(schedule="manual")
def gated(context):
    print("before the gate", flush=True)
    while not os.path.exists(context.params["gate"]):
        threading.Event().wait(0.02)
    print("after the gate")
"""


class Site:
    def __init__(self, stack, folder):
        def new(name):
            (folder / name).mkdir()
            return stack.enter_context(contextlib.closing(Project(folder / name)))

        home, port = new("server"), free_port()
        home.write(DEFINITIONS)
        self.token = home.json("tokens", "create", "ana", "--role", "admin")["token"]
        self.public_url = home.env["HEADWATER_PUBLIC_URL"] = f"https://127.0.0.1:{port}/data/hw"
        self.server, self.log = home.serve(), folder / "access.log"
        self.places = {"local": home, "http": new("http"), "nginx": new("nginx")}
        location = f"location /data/hw/ {{ proxy_pass {self.server.url}; }}"
        self.certificate = stack.enter_context(nginx(folder, port, location))
        for name, url in (("http", self.server.url), ("nginx", self.public_url)):
            (self.places[name].folder / "pyproject.toml").unlink()
            self.places[name].env |= {"HEADWATER_URL": url, "HEADWATER_TOKEN": self.token}
            self.places[name].env["SSL_CERT_FILE"] = str(self.certificate)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Site(stack, tmp_path_factory.mktemp("site"))


@pytest.fixture(params=["local", "nginx"])
def place(site, request):
    yield site.places[request.param]
    assert request.param == "local" or not site.places[request.param].home.exists()


def actor_at(place):
    return "ana" if "HEADWATER_URL" in place.env else pwd.getpwuid(os.getuid()).pw_name


def test_commands_act_and_are_recorded(place):
    def act(*command, action, target, expect=0):
        done = place.run(*command, "--reason", f"to {action}", expect=expect)
        entry = client.audit(limit=1)[0]
        assert (entry.actor, entry.action, entry.reason) == (
            actor_at(place),
            action,
            f"to {action}",
        )
        assert target in entry.target
        return done.stdout + done.stderr

    with as_at(place), hw.Client() as client:
        ran = act("trigger", "prices", "--wait", action="trigger", target="prices")
        assert re.search(r"succeeded +prices", ran)
        assert client.runs("prices")[0].asked_by == actor_at(place)
        failed = act("trigger", "broken", "--wait", action="trigger", target="broken", expect=1)
        assert 'raise ValueError("no luck")' in failed
        run = client.runs("broken")[0].id
        act("runs", "retry", run, "--wait", action="retry", target=f"run {run} of broken", expect=1)
        filled = act("backfill", "days", "--force", action="backfill", target="days (forced)")
        assert re.search(r"(\d) of \1 done", filled)
        assert "succeeded" in act("run", "days", "--force", action="run", target="days")
        act("pause", "days", action="pause", target="days")
        act("resume", "days", action="resume", target="days")
        days = ("partitions", "days", "--to", "2026-01-02")
        assert "Froze 2" in act(*days, "--freeze", action="freeze", target="days to 2026-01-02")
        assert "Thawed 2" in act(*days, "--thaw", action="thaw", target="days to 2026-01-02")
        update = ("assets", "update", "s3://bucket/a drop?", "-p", "x", "-p", "y/z")
        assert "Recorded 2 updates" in act(*update, action="update", target="drop?[y/z]")
        act("trigger", "doubtful", "--wait", action="trigger", target="doubtful", expect=1)
        place.run("quality", expect=1)
        act("quality", "accept", "doubtful", action="accept", target="doubtful")
        act("gc", action="gc", target="older than 30d")
        act("reload", action="reload", target="")


def test_a_log_is_followed_while_it_grows_and_a_run_is_cancelled(place, tmp_path):
    with as_at(place), hw.Client() as client:
        for gate, ending in ((tmp_path / "gate", "after the gate"), (tmp_path / "never", None)):
            request = client.trigger("gated", params={"gate": str(gate)})
            run = client.runs(request=request.id)[0].id
            following = place.start("runs", "logs", run, "--follow")
            following.says("before the gate")
            if ending:
                gate.touch()
                following.says(ending)
            else:
                assert "cancelled" in place.run("runs", "cancel", run).stdout
            assert following.wait() == 0


LOOKS = [
    ["status", "days", "prices", "--json"],
    ["why", "days", "-p", "2026-01-02"],
    ["why", "dayz"],
    ["partitions", "days"],
    ["partitions", "prices"],
    ["assets", "list", "--json"],
    ["assets", "show", "prices"],
    ["assets", "list-updates", "s3://bucket/a drop?", "--json"],
    ["assets", "list-consumers", "prices"],
    ["runs", "list", "days", "-n", "2"],
    ["runs", "show", "1", "--json"],
    ["runs", "logs", "1"],
    ["runs", "show", "999999"],
    ["backfill", "days", "--force", "--dry-run", "--workers", "3", "--json"],
    ["backfills", "list", "--json"],
    ["quality", "--history", "--json"],
    ["alerts", "--json"],
    ["lineage"],
    ["check"],
    ["projects", "--json"],
    ["audit", "--json"],
    ["tokens", "list", "--json"],
]


def test_ctrl_c_says_that_the_work_goes_on_and_how_to_end_it(place, tmp_path):
    gate = tmp_path / "never"
    command = place.start("run", "gated", "--params", json.dumps({"gate": str(gate)}))
    command.says("0 of 1 done")  # a line of progress, so it is following by now
    command.interrupt()
    assert command.wait() == 130
    assert "Stopped following at 0 of 1 done. The build goes on" in command.output
    advice = re.search("`headwater (.*)`", command.output)[1]
    assert "Build is cancelled" in place.run(*advice.split()).stdout


def test_ctrl_c_before_the_answer_says_that_the_command_may_have_been_applied(project):  # noqa: F811
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        project.env["HEADWATER_URL"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        command = project.start("run")
        with silent.accept()[0]:
            command.interrupt()
            assert command.wait() == 130
    assert command.output.startswith("Interrupted. The command may have been applied")


def test_commands_that_look_print_the_same_on_both_sides(site):
    client = hw.Client(site.server.url, site.token)
    for request in (client.trigger("prices"), client.backfill("days"), client.trigger("broken")):
        client.wait(request)

    def printed(side, command):
        done = site.places[side].run(*command, expect=None)
        text = re.sub(r"(now|(\d+[hms] ?)+ ago)", "THEN", done.stdout)
        return done.returncode, re.sub(" +", " ", text), done.stderr

    for command in LOOKS:
        assert printed("local", command) == printed("http", command), command
    assert "inf" in printed("http", ["assets", "show", "prices"])[1]


def test_values_load_and_a_server_is_unpickled_only_when_asked(place):
    with as_at(place), hw.Client() as client:
        client.wait(client.run("prices", "days"))
        assert hw.load("prices")["price"].to_pylist() == [1.5, float("inf")]
        assert hw.load("days", "2026-01-02", unpickle=True) == {"day": "2026-01-02"}
        if "HEADWATER_URL" in place.env:
            with pytest.raises(hw.UsageError, match="unpickle=True"):
                hw.load("days", "2026-01-02")
        else:
            assert hw.load("days", "2026-01-02") == {"day": "2026-01-02"}
        for name, complaint in (("days", "name a partition"), ("broken", "no version yet")):
            with pytest.raises(hw.UsageError, match=complaint):
                hw.load(name)


def test_a_token_in_place_of_a_name_is_not_sent_or_repeated(site, place):
    with as_at(place), hw.Client() as client:
        for mistake in (
            client.why,
            client.status,
            client.revoke_token,
            lambda token: client.audit(actor=token),
            lambda token: client.update("s3://bucket/a drop?", token),
        ):
            with pytest.raises(hw.UsageError, match="where a name belongs") as refusal:
                mistake(site.token)
            assert site.token not in str(refusal.value)
    assert site.token not in site.log.read_text()


def test_a_server_that_cannot_be_used_is_named_with_the_fix(site):
    laptop = site.places["nginx"]
    usual = dict(laptop.env)
    for changed, complaint in (
        ({"HEADWATER_TOKEN": ""}, "Set HEADWATER_TOKEN"),
        ({"HEADWATER_TOKEN": site.token[:-1]}, "wrong, has expired or was revoked"),
        ({"SSL_CERT_FILE": os.devnull}, "set SSL_CERT_FILE"),
        ({"HEADWATER_URL": site.public_url.removesuffix("/hw")}, "Check the URL with its path"),
        ({"HEADWATER_URL": f"http://127.0.0.1:{free_port()}"}, "that the server runs"),
        ({"HEADWATER_URL": f"http://me:{site.token}@127.0.0.1"}, "no password"),
    ):
        laptop.env |= changed
        said = laptop.run("status", expect=2).stderr
        laptop.env |= usual
        assert complaint in said and site.token[:-1] not in said
    assert site.token[:-1] not in site.log.read_text()


def test_the_pages_work_under_a_path_behind_nginx(site, browser, console):  # noqa: F811
    from playwright.sync_api import expect

    context = browser.new_context(ignore_https_errors=True, viewport={"width": 1400, "height": 900})
    with contextlib.closing(context):
        page, asked = context.new_page(), []
        page.on("response", lambda response: asked.append((response.url, response.status)))
        page.goto(f"{site.public_url}/assets/prices")
        page.get_by_label("Token").fill(site.token)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name="Trigger").first.click()
        page.get_by_role("dialog").get_by_role("button", name="Trigger").click()
        expect(page.locator("#progress")).to_contain_text("by ana")
        page.locator("#runs a").first.click()
        expect(page.get_by_role("log")).to_contain_text("pricing")
        page.keyboard.press("/")
        page.keyboard.type("doubt")
        expect(page.get_by_role("option")).to_contain_text(["doubtful"])
        expect(page.get_by_role("option")).to_have_count(1)
        page.goto(f"{site.public_url}/audit")
        hw.Client(site.server.url, site.token).resume(reason="<b>seen live</b>")
        expect(page.locator("#audit")).to_contain_text("<b>seen live</b>")
        (cookie,) = context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["path"]) == (True, True, "/data/hw")
        for path in ("/", "/graph", "/completeness", "/runs", "/backfills"):
            html = context.request.get(site.public_url + path).text()
            assert re.findall(r'="/(?!data/hw/)[^"]*', html) == []
        page.get_by_role("button", name="Sign out").click()
        expect(page).to_have_url(f"{site.public_url}/sign-in")
    assert [(url, status) for url, status in asked if not url.startswith(site.public_url)] == []
    assert any(url.endswith("/events") and status == 200 for url, status in asked)


def test_a_proxy_may_also_take_the_path_off(site):
    page = httpx.get(f"{site.server.url}/runs", headers={"accept": "text/html"}, trust_env=False)
    assert page.headers["location"] == "/data/hw/sign-in?next=%2Fruns"


@contextlib.contextmanager
def as_at(place):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(place.folder)
        for name, value in place.env.items():
            if name.startswith(("HEADWATER_", "SSL_")):
                patch.setenv(name, value)
        yield
