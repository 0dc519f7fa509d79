"""One DAG with a branch, items, a wait and a clean-up, through a real server."""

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
            raise hw.Wait("1s", state={"token": "hunter2-kept"}, reason="job <17>")
        if not (HERE / "ready").exists():
            raise hw.Wait("1s", reason="job <17>, with password=hunter2")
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


def check_served(project, *options, while_waiting=None, once_failed=None):
    """It uses only the API. The two functions are for checks of the commands."""

    def shown(run):
        return server.get(f"/api/v1/runs/{run}").json()

    def steps(run):
        return {step["name"]: step for step in shown(run).get("steps", ())}

    def log(run, step):
        attempt = steps(run)[step]["attempts"][-1]["id"]
        return server.get(f"/api/v1/runs/{run}/logs?attempt={attempt}").json()["text"]

    project.write(DEFINITIONS)
    server = project.serve(*options, workers=1)
    server.post("/api/v1/trigger", {"job": "load"})
    assert "job <17>" in server.until(lambda: steps(1).get("export", {}).get("waits_for"))
    eventually(lambda: "aiting for job &lt;17&gt;" in server.get("/runs/1").text)
    server.stop()
    if while_waiting:
        while_waiting()

    (project.folder / "ready").touch()
    server = project.serve(*options, workers=1)
    server.until(lambda: shown(1)["state"] == "failed")
    found, page = steps(1), server.get("/runs/1").text
    assert (project.folder / "submitted").read_text() == "once"
    assert found["fetch"]["items"] == {"succeeded": 23, "failed": 1}
    assert (found["reuse"]["state"], found["total"]["upstream_failed"]) == ("skipped", True)
    assert all(words in page for words in ("Of 24 items", "23 succeeded", "fetch[22]"))
    assert (log(1, "fetch[3]"), log(1, "clean_up")) == ("fetching 3\n", "failed: ['fetch']\n")

    (project.folder / "mended").touch()
    if once_failed:
        once_failed()
    server.post("/api/v1/runs/1/retry", {})
    server.until(lambda: shown(2).get("state") == "succeeded")
    again = [name for name, step in steps(2).items() if step["attempts"]]
    assert again == ["fetch[22]", "total", "clean_up"]
    assert log(2, "total") == f"got {list(range(24))}\n"
    server.stop()
