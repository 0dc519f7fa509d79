"""Several projects under one server, in environments that conflict."""

import sys

import psutil

import headwater as hw
from tests.daemon.workload import assert_nothing_left, notes
from tests.projects.driving import build, finish, listed, reload, start, states, value
from tests.support.waiting import eventually
from tests.support.workspaces import make_environment, site_packages, write_team, write_workspace

PRELUDE = """
import os, pathlib, shutil
ROOT = pathlib.Path(os.environ["HEADWATER_HOME"]).parent

def note(name, text):
    with open(ROOT / f"{name}.txt", "a") as file:
        print(text, file=file)

def surroundings():
    import money
    secrets = {name for name in os.environ if name.startswith("SECRET_")}
    return money.VERSION, sorted(secrets), shutil.which("python")
"""
SHOP = """
drop = hw.Asset("drop", watch=hw.watch.Files(str(ROOT / "inbox"), every="0.05s", settle="0s"))

@hw.asset(max_lag="downstream")
def orders():
    return surroundings()

@hw.asset(schedule="manual")
def coin():
    import money
    return money.Coin()

@hw.asset(schedule="manual")
def pid():
    return os.getpid(), os.getppid()

@hw.on_alert
def page(alert):
    note("shop", alert.asset)
"""
FINANCE = """
@hw.asset(max_lag="1h")
def revenue(orders):
    return orders, surroundings()

@hw.asset(schedule="manual", retries=2)
def till(coin):
    return 1

@hw.on_alert
def page(alert):
    note("finance", f"{alert.asset} {surroundings()[0]}")
"""


def simple(name, number=1, reads=""):
    return f"@hw.asset(schedule='manual')\ndef {name}({reads}):\n    return {number}\n"


def two_teams(project, pythons, **shop):
    (project.folder / "inbox").mkdir()
    write_team(project, "shop", PRELUDE + SHOP)
    write_team(project, "finance", PRELUDE + FINANCE)
    project.env["SECRET_OF_SHOP"] = "1"
    write_workspace(
        project.folder,
        shop={"python": pythons["2.0"], "own_env": ["SECRET_OF_SHOP"], **shop},
        finance={"python": pythons["1.0"], "env": {"SECRET_OF_FINANCE": "2"}},
    )
    return (
        ("2.0", ["SECRET_OF_SHOP"], str(pythons["2.0"])),
        ("1.0", ["SECRET_OF_FINANCE"], str(pythons["1.0"])),
    )


def test_projects_that_conflict_form_one_graph_and_deploy_apart(project, pythons):
    expected = two_teams(project, pythons, idle="0.3s")
    server = project.serve()
    server.until(lambda: project.ledger.updates("revenue"))
    assert value(project, "revenue") == expected

    finish(project, server, start(server, "coin"))
    run = finish(project, server, start(server, "till"))
    assert "Project finance cannot load coin, which project shop made" in run.error
    assert "Coin" in run.error and run.attempts == 1 and len(project.ledger.runs(job="coin")) == 1
    server.until(lambda: notes(project, "finance") == ["till 1.0"])

    worker, _ = build(project, server, "pid")
    eventually(lambda: not psutil.pid_exists(worker))
    worker, loader = build(project, server, "pid")
    psutil.Process(loader).kill()
    server.until(lambda: not psutil.pid_exists(loader))
    assert build(project, server, "orders") == expected[0], "a new loader has the same Python"

    before = listed(server)
    for number in range(2):
        (draft := project.folder / "draft").write_text("1")
        draft.rename(project.folder / "inbox" / f"{number}.csv")
        write_team(project, "shop", PRELUDE + SHOP + simple("extra", number))
        assert reload(server, "shop") is None
        assert build(project, server, "extra") == number
    server.until(lambda: len(project.ledger.updates("drop")) == 2)
    after = listed(server)
    assert after["finance"] == before["finance"] and after["shop"] != before["shop"]

    write_team(project, "finance", PRELUDE + FINANCE + simple("extra"))
    refusal = project.run("reload", "finance", expect=2).stderr
    assert all(word in refusal for word in ("extra", "shop", "finance"))
    assert states(server) == {"finance": "failed", "shop": "live"}
    write_team(project, "shop", PRELUDE + SHOP)
    assert reload(server) is None, "an asset moves when both are reloaded together"
    assert build(project, server, "extra") == 1
    assert project.ledger.runs(job="extra")[0].version == listed(server)["finance"]["version"]

    write_workspace(project.folder, finance={"python": pythons["1.0"]})
    assert reload(server) is None
    assert build(project, server, "revenue")[1][1] == [], "shop has left, and its secret with it"
    server.stop()
    assert_nothing_left(project)
    assert len(project.ledger.updates("drop")) == 2 and notes(project, "shop") == []


def test_commands_work_with_no_server_and_go_round_a_broken_project(project, pythons):
    expected = two_teams(project, pythons)
    assert project.json("check")["jobs"] == 5
    project.run("run", "revenue")
    assert value(project, "revenue") == expected

    write_team(project, "finance", "def broken(:")
    assert "Project finance" in project.run("check", expect=2).stderr
    shown = project.run("status")
    assert "revenue" in shown.stdout and "finance did not load" in shown.stderr
    project.run("trigger", "pid")
    assert "project finance is not loaded" in project.run("trigger", "revenue", expect=2).stderr
    assert [bool(each["error"]) for each in project.json("projects")] == [True, False]


def test_each_fault_of_a_project_is_named_and_the_others_run(project, tmp_path):
    def imitation(name, files):
        python = make_environment(tmp_path / name, headwater=False)
        for path, text in files.items():
            (file := site_packages(python) / "headwater" / path).parent.mkdir(exist_ok=True)
            file.write_text(text)
        return {"python": python}

    newer = {"__init__.py": "__version__ = '9.0'", "processes/protocol.py": "PROTOCOL = 999"}
    twin = {"__init__.py": f"__version__ = {hw.__version__!r}"}
    faults = {
        "missing": ({"python": "nowhere/bin/python"}, "does not exist. Create that environment"),
        "bare": (imitation("bare", {}), "has no Headwater"),
        "older": (imitation("older", {"__init__.py": "__version__ = '0.0.1'"}), "Headwater 0.0.1"),
        "twin": (imitation("twin", twin), "Install the server's own build"),
        "newer": (imitation("newer", newer), "Upgrade the server"),
        "other": ({"python": "/bin/true"}, "does not answer as Python does"),
        "typo": ({"pyton": "x"}, "Closest match: 'python'"),
    }
    for name in ("good", "added", *faults):
        write_team(project, name, simple(name))
    teams = {name: settings for name, (settings, _) in faults.items()}
    write_workspace(project.folder, good={}, **teams)
    server = project.serve()
    assert build(project, server, "good") == 1
    for name, (_, told) in faults.items():
        shown = listed(server)[name]
        assert shown["state"] == "down" and told in shown["error"] and told in server.output
    assert "Traceback" not in server.output
    assert f"headwater=={hw.__version__}" in listed(server)["older"]["error"]

    (project.folder / "headwater.toml").write_text("[projects")
    assert "not valid TOML" in reload(server)
    assert build(project, server, "good") == 1
    write_workspace(project.folder, bare={}, added={})
    assert reload(server) is None
    assert states(server) == {"added": "live", "bare": "live"}
    assert build(project, server, "added") == 1
    assert server.post("/api/v1/trigger", {"job": "good"}).status_code == 404
    assert project.run("health").returncode == 0

    write_team(project, "bare", "import os\nos._exit(3)")
    server.kill()
    server = project.serve()
    request = start(server, "bare")
    assert states(server) == {"added": "live", "bare": "down"}
    assert build(project, server, "added") == 1
    write_team(project, "bare", simple("bare", 2))
    assert reload(server, "bare") is None
    assert finish(project, server, request).attempts == 1 and value(project, "bare") == 2


def test_dev_reloads_only_the_project_that_was_edited(project):
    for name in ("one", "two", "three"):
        write_team(project, name, simple(name))
    write_workspace(project.folder, one={}, two={})
    server = project.serve(command="dev")
    before = listed(server)
    write_team(project, "two", simple("two", 2))
    server.says("Project two: Reloaded")
    assert build(project, server, "two") == 2 and listed(server)["one"] == before["one"]
    write_workspace(project.folder, one={}, two={}, three={})
    server.until(lambda: states(server).get("three") == "live")


def test_the_first_start_waits_for_a_writer_that_is_slow_to_load(project):
    slow = "import time\nwhile not (ROOT / 'loaded.txt').exists():\n    time.sleep(0.5)\n"
    write_team(project, "shop", f"{PRELUDE}{slow}@hw.asset\ndef orders():\n    return 7\n")
    reader = "@hw.asset(reads={'n': hw.Asset('orders', present=True)})\ndef total(n):\n    return n"
    write_team(project, "finance", f"{PRELUDE}note('loaded', '')\n{reader}\n")
    write_workspace(project.folder, shop={}, finance={})
    hasty = project.folder / "hasty"
    hasty.write_text(
        f"#!{sys.executable}\nimport runpy\nfrom headwater.scheduler.projects import lineup\n"
        "lineup.GATHER_SECONDS = 0.01\nrunpy.run_module('headwater', run_name='__main__')\n"
    )
    hasty.chmod(0o755)
    project.command = str(hasty)
    project.serve().until(lambda: project.ledger.updates("total"))
    assert value(project, "total") == 7
