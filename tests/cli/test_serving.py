"""`serve` and `dev`, and commands beside them."""

import signal
import socket
from contextlib import contextmanager, suppress

import httpx
import pytest

from tests.cli.driver import Shell
from tests.support.waiting import eventually

LIVE = """
import pathlib, time

landing = hw.Asset("landing")

@hw.asset(reads=[landing])
def imported(context):
    return [event.extra for event in context.events]

@hw.task(schedule="manual")
def slow(context):
    print("waiting", flush=True)
    while not pathlib.Path(context.params["until"]).exists():
        time.sleep(0.02)
    print("released")
"""


@contextmanager
def started(cli, command, *arguments):
    with (
        open(cli.folder / "server.log", "w") as log,
        cli.process(command, "-f", "defs.py", "--port", 0, *arguments, stderr=log) as process,
    ):
        url = process.stdout.readline().split()[-1]

        def healthy():
            assert process.poll() is None, (cli.folder / "server.log").read_text()
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/health", trust_env=False).status_code == 200

        eventually(healthy)
        yield url
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
        with pytest.raises(httpx.TransportError):
            httpx.get(f"{url}/health", trust_env=False)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    cli = Shell(tmp_path_factory.mktemp("served"))
    cli.write(LIVE)
    with started(cli, "serve", "--workers", 2) as cli.url:
        yield cli


def running(cli, until):
    request = cli.json("trigger", "slow", "--params", f'{{"until": "{until}"}}')["id"]
    (run,) = eventually(
        lambda: cli.json("runs", "list", "--request", request, "--state", "running")
    )
    return run["id"]


def test_an_update_wakes_its_consumer(served):
    served("assets", "update", "landing")
    eventually(lambda: served.states()["imported"] == "fresh")


def test_health_names_the_scheduler(served):
    assert served.json("health")["scheduler"]["url"] == served.url
    assert "2 steps at once" in served("health").out


def test_run_hands_its_work_to_the_scheduler(served):
    served("assets", "update", "landing")
    result = served("run", "imported", "--force", "--workers", 1)
    assert "--workers and --executor do not apply" in result.err
    assert "succeeded" in result.out


def test_an_env_file_that_the_servers_steps_would_not_get_is_refused(served, tmp_path):
    (staging := tmp_path / "staging.env").write_text("WAREHOUSE=staging\n")
    before = served.json("runs", "list", "imported")
    refused = served("trigger", "imported", "-f", "defs.py", "--env-file", staging, code=2)
    assert "its own variables" in refused.err
    assert served.json("runs", "list", "imported") == before


def test_trigger_returns_at_once_and_cancel_stops_the_run(served):
    run = running(served, "never")
    assert served.json("runs", "cancel", run)["state"] == "cancelled"


def test_a_failed_run_is_printed_by_the_scheduler(served):
    assert "KeyError" in served("trigger", "slow", "--wait", code=1).err
    eventually(lambda: "of slow failed: KeyError" in (served.folder / "server.log").read_text())


def test_logs_are_followed_to_the_end(served):
    run = running(served, "go")
    with served.process("runs", "logs", run, "--follow") as process:
        assert process.stdout.readline() == "waiting\n"
        (served.folder / "go").touch()
        assert process.stdout.read() == "released\n"
        assert process.wait() == 0


def test_other_definitions_are_pointed_out(served):
    served.write("@hw.asset\ndef other(): ...", "other.py")
    result = served("status", "-f", "other.py")
    assert "defs.py, not" in result.err
    assert "imported" in result.out
    assert "HEADWATER_HOME" in served.refusal("run", "-f", "other.py")
    assert served.json("check", "-f", "other.py")["jobs"] == 1


@pytest.mark.parametrize("same_port", [True, False])
def test_a_second_scheduler_is_refused_naming_the_first(served, same_port):
    port = served.url.rpartition(":")[2] if same_port else 0
    with served.process("serve", "--port", port) as process:
        out, err = process.communicate()
    assert process.returncode == 2
    assert served.url in err
    assert out == ""


def test_a_port_in_use_is_refused_before_anything_starts(cli):
    cli.write(LIVE)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "already in use" in cli.refusal("serve", "-f", "defs.py", "--port", port)
    assert not (cli.folder / ".headwater").exists()


def test_dev_reloads_and_a_broken_edit_leaves_the_last_good_graph(cli):
    cli.write(LIVE)
    with started(cli, "dev", "--workers", 1, "--paused"):
        cli.write(LIVE + "\n@hw.asset\ndef added(): ...")
        eventually(lambda: cli.states().get("added") == "missing")
        cli("resume")
        eventually(lambda: cli.states()["added"] == "fresh")
        cli.write(LIVE + "\n@hw.asset\ndef added(nothing): ...")
        eventually(lambda: "nothing" in cli("status").err)
        assert cli.states()["added"] == "fresh"
    log = (cli.folder / "server.log").read_text()
    assert "of added succeeded after" in log
    assert "'nothing'" in log


def test_a_trigger_that_cannot_run_says_why_and_a_failed_update_is_given_up(tmp_path):
    cli = Shell(tmp_path)
    cli.write("""
    @hw.task(reads=["inbox"], per_update=True)
    def handle():
        raise ValueError("poison")

    days = hw.Daily("2020-01-01")
    drops = hw.Asset("drops", partitions=days)

    @hw.asset(partitions=days)
    def report(drops): ...

    with hw.DAG("export", schedule="manual") as export:
        @hw.task
        def send(): raise ValueError("the partner refuses")

        @hw.task
        def archive(): raise hw.Wait("1h")
    """)
    with started(cli, "serve"):
        refused = cli("trigger", "report", "--partition", "2020-01-01", code=1)
        assert "It waits for the first update to drops[2020-01-01]" in refused.out
        cli("assets", "update", "inbox")
        eventually(lambda: "Updates: 1 failed" in cli("why", "handle").out)
        kept = cli("runs", "cancel", 1, "--keep-update", code=2)
        assert "has already ended: it is failed. Its update waits" in kept.err
        code, shown = cli.on_terminal("runs", "cancel", 1, typed="\n")
        assert (code, "Give up its update for good? [y/N]" in shown) == (1, True)
        assert "Updates: 1 failed" in cli("why", "handle").out
        code, shown = cli.on_terminal("runs", "cancel", 1, typed="y\n")
        assert (code, "Gave up the update of run 1" in shown) == (0, True)
        again = cli("runs", "cancel", 1, code=2)
        assert "Only the last run of an update that is still unhandled" in again.err
        cli("trigger", "export")
        eventually(lambda: "running, a step failed" in cli("status", "export").out)
        cli("runs", "cancel", 2)
        assert "failed" not in cli("why", "handle").out
