"""A range that dies in mid-call, on whichever executor a test serves it with."""

from tests.support.waiting import eventually

DEFINITIONS = """
import os, pathlib, signal, time

HERE = pathlib.Path(__file__).parent
days = hw.Daily("2024-01-01", end="2024-01-11")

@hw.asset(partitions=days, batch=10, schedule="manual", retries=1, retry_delay="0s")
def sales(context):
    print("one statement for", len(context.partitions), "days")
    for day in context.partitions:
        if day.start.day == 4 and context.attempt == 1:
            while not (HERE / "crash").exists():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
        yield hw.Output(day.start.day, partition=day)

@hw.check(sales)
def is_a_day(sales):
    return 1 <= sales <= 10
"""


def crash_in_mid_call(project, server):
    """Return the runs, oldest day first, once all have succeeded."""

    def succeeded():
        runs = server.get("/api/v1/runs", params={"job": "sales"}).json()["items"]
        return sorted((r for r in runs if r["state"] == "succeeded"), key=lambda r: r["partition"])

    assert server.post("/api/v1/backfills", {"selection": ["sales"]}).is_success
    eventually(lambda: len(succeeded()) == 3)  # while the call is still under way
    (project.folder / "crash").touch()
    eventually(lambda: len(succeeded()) == 10)
    runs = succeeded()
    assert [run["attempts"] for run in runs] == [1] * 3 + [2] * 7
    assert len({run["batch"] for run in runs}) == 2
    return runs
