"""One DAG with a branch, items, a wait and a clean-up, through the real commands and pages."""

from tests.support.waiting import eventually

DEFINITIONS = """
import os, pathlib

HERE = pathlib.Path(__file__).parent

with hw.DAG("load", schedule="manual"):
    @hw.task
    def choose(): return hw.Branch("export")

    @hw.task
    def reuse(): ...

    @hw.task
    def export(context):
        if context.state is None:
            with open(HERE / "submitted", "a") as file:
                file.write("once")
            raise hw.Wait("0.2s", state={"token": "hunter2-kept"}, reason="job <17>")
        if not (HERE / "ready").exists():
            raise hw.Wait("0.2s", reason="job <17>, with password=hunter2")
        return [context.state["token"]] * 24

    @hw.task(concurrency=3)
    def fetch(context, token):
        print("fetching", context.item)
        assert context.item != 22 or (HERE / "mended").exists(), "no such file"
        return context.item

    @hw.task
    def total(parts): print("got", parts)

    @hw.task(when="all_done")
    def clean_up(context): print("failed:", context.failed)

    choose >> [reuse, export]
    total(fetch.map(export())) >> clean_up
"""


def check_served(project, *options):
    def steps(run):
        return {step["name"]: step for step in server.get(f"/api/v1/runs/{run}").json()["steps"]}

    def state(run):
        return server.get(f"/api/v1/runs/{run}").json().get("state")

    def waiting_step():
        return state(1) and (found := steps(1)["export"])["waiting_since"] and found

    project.write(DEFINITIONS)
    server = project.serve(*options, workers=1)
    project.run("trigger", "load")
    assert "job <17>" in server.until(waiting_step)["waits_for"]
    eventually(lambda: "aiting for job &lt;17&gt;" in server.get("/runs/1").text)
    server.stop()
    assert "export waits for job <17>" in project.run("why", "load").stdout
    assert "hunter2" not in project.run("runs", "show", 1, "--json").stdout

    (project.folder / "ready").touch()
    server = project.serve(*options, workers=1)
    server.until(lambda: state(1) == "failed")
    found = steps(1)
    assert (project.folder / "submitted").read_text() == "once"
    assert found["fetch"]["items"] == {"succeeded": 23, "failed": 1}
    assert (found["reuse"]["state"], found["total"]["upstream_failed"]) == ("skipped", True)
    page, shown = server.get("/runs/1").text, project.run("runs", "show", 1).stdout
    assert "23 of 24 items succeeded" in page and "fetch[22]" in page
    assert "23 succeeded, 1 failed" in shown and "fetch[22]: Traceback" in shown
    assert project.run("runs", "logs", 1, "--step", "fetch[3]").stdout == "fetching 3\n"
    assert project.run("runs", "logs", 1, "--step", "fetch").stdout.count("fetching") == 24
    assert "failed: ['fetch']" in project.run("runs", "logs", 1, "--step", "clean_up").stdout

    (project.folder / "mended").touch()
    assert "fetching 22" in project.run("runs", "debug", 1).stdout
    project.run("gc")
    project.run("runs", "retry", 1, "--wait")
    assert [name for name, step in steps(2).items() if step["attempts"]] == [
        "fetch[22]", "total", "clean_up",
    ]  # fmt: skip
    assert f"got {list(range(24))}" in project.run("runs", "logs", 2).stdout
    server.stop()
