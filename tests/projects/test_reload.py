"""`reload`, with a single project."""

import signal

from tests.daemon.workload import assert_nothing_left
from tests.projects.driving import build, finish, listed, reload, start, states, value
from tests.support.workspaces import point

RELEASE = """
import os, pathlib, time
ROOT = pathlib.Path(os.environ["HEADWATER_HOME"]).parent

@hw.asset(schedule="manual")
def quick():
    return {number}

@hw.asset(schedule="manual")
def slow():
    (ROOT / "began").touch()
    while not (ROOT / "go").exists():
        time.sleep(0.01)
    import late
    return {number}, late.NUMBER
"""
HANGS = "import time\nopen('hangs', 'w').close()\ntime.sleep(600)"


def release(project, number, source=None, under="releases"):
    project.write(f"NUMBER = {number}", f"{under}/{number}/late.py")
    project.write(source or RELEASE.format(number=number), f"{under}/{number}/definitions.py")
    return project.folder / under / str(number)


def deploy(project, number, source=None):
    point(project.folder / "current", release(project, number, source))


def test_old_steps_finish_in_the_old_folder_while_new_ones_start_in_the_new(project):
    assert "No server is running" in project.run("reload", expect=2).stderr
    deploy(project, 1)
    server = project.serve("-f", "current/definitions.py")
    (first,) = project.json("projects")
    slow = start(server, "slow")
    server.until((project.folder / "began").exists)

    deploy(project, 2)
    (second,) = project.json("reload")
    assert (second["name"], second["state"], second["error"]) == ("default", "live", None)
    assert second["version"] != first["version"] and second["loaded"] > first["loaded"]
    assert build(project, server, "quick") == 2
    (project.folder / "go").touch()
    run = finish(project, server, slow)
    assert value(project, "slow") == (1, 1)
    assert [each.outcome for each in project.ledger.attempts(run.id)] == ["succeeded"]
    shown = {each["job"]: each["version"] for each in project.json("runs", "list")}
    assert shown == {"slow": first["version"], "quick": second["version"]}

    deploy(project, 3)
    server.signal(signal.SIGHUP)
    server.says("Reloaded", times=2)
    assert build(project, server, "quick") == 3
    assert "The server has: default" in reload(server, "finance")
    server.stop()
    assert_nothing_left(project)
    assert [each["state"] for each in project.json("projects")] == ["stopped"]


def test_a_broken_hanging_or_crashing_release_changes_nothing_even_across_a_restart(project):
    deploy(project, 1)
    server = project.serve("-f", "current/definitions.py")
    good, graph = listed(server)["default"], project.ledger.definitions()
    for number, (source, told) in enumerate(
        [
            (HANGS, "timed out after 1s"),
            ("import os\nos.abort()", "killed by SIGABRT"),
            ("def broken(:", "SyntaxError"),
        ],
        start=2,
    ):
        deploy(project, number, source)
        options = ["--timeout", "1s"] if source is HANGS else []
        refusal = project.run("reload", *options, expect=2).stderr
        assert told in refusal and "go on running" in refusal
        now = listed(server)["default"]
        assert (now["state"], now["version"]) == ("failed", good["version"])
        assert told in now["error"] and project.ledger.definitions() == graph
        assert build(project, server, "quick") == 1
    assert "The definitions have an error" in server.get("/").text

    server.kill()
    server = project.serve("-f", "current/definitions.py")
    assert build(project, server, "quick") == 1
    assert states(server) == {"default": "failed"} and project.ledger.definitions() == graph

    hanging = release(project, 5, HANGS.replace("'hangs'", "'hangs again'"))
    point(project.folder / "current", hanging)
    waiting = project.start("reload")
    server.until((project.folder / "hangs again").exists)
    assert states(server) == {"default": "loading"}
    deploy(project, 6)
    assert reload(server) is None and waiting.wait() == 0
    assert build(project, server, "quick") == 6
    assert "The definitions have an error" not in server.get("/").text
    server.stop()
    assert_nothing_left(project)


def test_code_broken_in_place_leaves_its_graph_and_its_work_waiting_after_a_restart(project):
    project.write(RELEASE.format(number=1))
    server = project.serve()
    project.write("1 / 0")
    assert "ZeroDivisionError" in reload(server)
    server.stop()
    server = project.serve()
    request = start(server, "quick")
    assert states(server) == {"default": "down"}
    assert "ZeroDivisionError" in project.run("why", "quick").stdout
    project.write(RELEASE.format(number=2))
    assert reload(server) is None
    assert finish(project, server, request).attempts == 1 and value(project, "quick") == 2


def test_a_reload_reaches_standbys_and_a_failover_never_goes_back(project, on_postgres):
    """The third has files of its own, as on another machine, which the deploy has missed."""
    deploy(project, 1)
    elsewhere = project.folder / "elsewhere"
    point(elsewhere, release(project, 1, under="copies"))
    leader = project.serve("-f", "current/definitions.py")
    standby = project.serve("-f", "current/definitions.py")
    missed = project.serve("-f", "elsewhere/definitions.py")
    for each in (standby, missed):
        each.says("Standing by")
    deploy(project, 2)
    project_view = missed.post("/api/v1/reload", {}).json()[0]
    assert [each.split()[1] for each in project_view["standbys_behind"]] == [str(missed.pid)]
    deploy(project, 3, "1 / 0")  # it has loaded already, and must not need the files again

    leader.kill()
    standby.says("Scheduling")
    assert build(project, standby, "quick") == 2
    version = listed(standby)["default"]["version"]

    (project.folder / "releases").rename(project.folder / "out of reach")
    standby.stop()
    missed.says("Scheduling")
    missed.until(lambda: states(missed) == {"default": "down"})
    request, shown = start(missed, "quick"), listed(missed)["default"]
    assert shown["version"] == version and "never goes back" in shown["error"]
    point(elsewhere, release(project, 2, under="copies"))
    assert reload(missed) is None
    assert finish(project, missed, request).version == version and value(project, "quick") == 2
