"""A project that the real Airflow loads, and ways to run its DAGs and read what came of them."""

import contextlib
import shutil
from pathlib import Path

from tests.support.environments import environment
from tests.support.project import Project
from tests.support.waiting import eventually

HERE = Path(__file__).parent
_AIRFLOWS_WORDS = {"succeeded": "success"}


@contextlib.contextmanager
def airflow_project(folder, *dag_files, settings=""):
    project = Project(folder, environment("airflow") / "bin" / "headwater")
    (project.folder / "dags").mkdir()
    for name in dag_files:
        shutil.copy(HERE / "dags" / name, project.folder / "dags")
    (project.folder / "pyproject.toml").write_text(
        f'[tool.headwater]\nfile = "dags"\nruntime = "airflow"\n{settings}'
    )
    with contextlib.closing(project):
        yield project


def python():
    return environment("airflow") / "bin" / "python"


class Api:
    def __init__(self, server):
        self.server = server

    def get(self, path, **params):
        answer = self.server.get(f"/api/v1{path}", params=params)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def post(self, path, **body):
        answer = self.server.post(f"/api/v1{path}", body)
        assert answer.status_code < 300, answer.text
        return answer.json()

    def runs(self, dag):
        """Oldest first."""
        return self.get("/runs", job=dag)["items"][::-1]

    def start(self, dag, **body):
        """Trigger a DAG, and return the id of its run."""
        request = self.post("/trigger", job=dag, **body)["id"]
        return self.server.until(lambda: self.get("/runs", request=request)["items"])[0]["id"]

    def ended(self, run):
        eventually(lambda: self.get(f"/runs/{run}")["ended"], timeout=170)
        return self.get(f"/runs/{run}")

    def run(self, dag, expect="succeeded", **body):
        run = self.ended(self.start(dag, **body))
        assert run["state"] == expect, (run["error"], self.logs(run))
        return run

    def finished(self, dag, count=1):
        """Wait for so many runs of a DAG to end, and return them."""
        self.server.until(lambda: sum(bool(run["ended"]) for run in self.runs(dag)) >= count)
        return [self.get(f"/runs/{run['id']}") for run in self.runs(dag)]

    def waiting(self, run, count=1):
        """Wait until so many steps of a run have given their worker back."""

        def resting():
            lasts = [step["attempts"][-1:] for step in self.get(f"/runs/{run}")["steps"]]
            return sum(each["outcome"] == "waiting" for last in lasts for each in last)

        self.server.until(lambda: resting() >= count)

    def logs(self, run):
        attempts = [attempt["id"] for step in run["steps"] for attempt in step["attempts"]]
        return "".join(self.get(f"/runs/{run['id']}/logs", attempt=id)["text"] for id in attempts)


def task_states(run):
    """Each task instance of a run with its state, in Airflow's words."""
    states = {
        step["name"]: "upstream_failed"
        if step.get("upstream_failed")
        else _AIRFLOWS_WORDS.get(step["state"], step["state"])
        for step in run["steps"]
    }
    return {
        name: state
        for name, state in states.items()
        if f"{name}[0]" not in states and name != "dag:callbacks"
    }
