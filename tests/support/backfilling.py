"""Steers a real backfill whose asset has consumers, on whatever a project is set up to use."""

from tests.support.executors import PRELUDE, told

CHAIN = """
days = hw.Daily("2026-01-01", end="2026-01-07")

@hw.asset(partitions=days, schedule="manual")
def raw(): ...

@hw.asset(partitions=days, reads=["raw"])
def clean():
    tell("cleaning")
    hold(f"go{len((HERE / 'cleaning').read_text().split())}")

@hw.asset(partitions=days, reads=["clean"])
def report(): ...

@hw.asset(schedule="manual")
def probe(): ...
"""


def assert_a_backfill_owns_its_consumers(project, *serve_options):
    project.write(PRELUDE + CHAIN)
    server = project.serve(*serve_options)

    def ask(path, **body):
        return server.post(f"/api/v1/{path}", body).raise_for_status().json()

    def started_once_at_rest():
        """A run that is asked for later has ended, so all that was about to start has."""
        server.until(lambda: not project.ledger.runs(states=["running"]))
        probe = ask("trigger", job="probe")["id"]
        server.until(lambda: project.ledger.runs(request=probe, states=["succeeded"]))
        return [run for run in project.ledger.runs() if run.started and run.job != "probe"]

    assert ask("backfills/preview", selection="raw")["runs"] == 18
    id = ask("backfills", selection="raw", concurrency=1)["id"]
    server.until(lambda: told(project.folder, "cleaning"))
    ask(f"requests/{id}/pause")
    (project.folder / "go1").touch()
    assert [run.job for run in started_once_at_rest()] == ["clean", "raw"]
    server.stop()
    server = project.serve(*serve_options)
    shown = server.get(f"/api/v1/requests/{id}").json()
    assert (shown["done"], shown["total"]) == (2, 18)
    ask(f"requests/{id}/resume")
    server.until(lambda: len(told(project.folder, "cleaning")) == 2)
    ask(f"requests/{id}/cancel")
    runs = started_once_at_rest()
    assert [run.job for run in runs] == ["clean", "raw", "report", "clean", "raw"]
    assert {run.request for run in runs} == {id}
    server.stop()
