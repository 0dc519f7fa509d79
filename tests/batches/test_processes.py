"""Batches on real workers, through the commands, the API and the pages."""

from tests.batches.served import DEFINITIONS, crash_in_mid_call

GROUP = """
import os, time
from headwater.define.groups import Group

def run(call):
    print("the tool starts")
    for member in call.members:
        member.start()
        member.log(f"building {member.job} with {os.environ['WAREHOUSE_PASSWORD']}")
        if member.job == "hangs":
            time.sleep(600)
        member.succeed(hw.Output(extra={"rows": 3}), seconds=0.001)

tool = Group("tool", run, exclusive=True)
tool.add(hw.asset(name="first")(lambda: None))
tool.add(hw.asset(name="hangs", reads=["first"], timeout="0.3s")(lambda: None))
tool.add(hw.asset(name="innocent", reads=["first"])(lambda: None))
tool.add(hw.asset(name="below", reads=["hangs"])(lambda: None))
"""


def test_a_crash_in_mid_call_keeps_what_was_reported_and_every_front_end_names_the_batch(project):
    project.write(DEFINITIONS)
    assert "10 runs in 1 call," in project.run("backfill", "sales", "--dry-run").stdout
    server = project.serve()
    first, *_, last = crash_in_mid_call(project, server)
    assert f"{last['batch']}, one call for 7 runs" in project.run("runs", "show", last["id"]).stdout
    assert "One call for 10 runs" in server.get(f"/runs/{first['id']}").text
    logs = project.run("runs", "logs", last["id"]).stdout
    assert "for 10 days" in logs and "for 7 days" in logs
    attempts = server.get(f"/api/v1/runs/{last['id']}").json()["steps"][0]["attempts"]
    assert [(each["failure"], each["batch_size"]) for each in attempts] == [
        ("crash", 10),
        (None, 7),
    ]


def test_a_member_of_a_group_has_its_own_log_duration_and_timeout(project):
    project.write(GROUP)
    project.env["WAREHOUSE_PASSWORD"] = "correct-horse-battery"
    project.run("run", expect=1)
    runs = {run["job"]: run for run in project.json("runs", "list")}
    assert {name: run["state"] for name, run in runs.items()} == {
        "first": "succeeded",
        "hangs": "failed",
        "innocent": "succeeded",
        "below": "cancelled",
    }
    assert "Timed out" in runs["hangs"]["error"] and runs["first"]["duration_seconds"] < 0.1
    own = project.run("runs", "logs", runs["first"]["id"]).stdout
    assert "building first" in own and "horse" not in own and "hangs" not in own
    assert project.run("runs", "logs", runs["first"]["id"], "--batch").stdout == "the tool starts\n"


def test_strict_lineage_fails_a_range_before_it_records_what_it_read_undeclared(project):
    (project.folder / "rates.csv").write_text("1")
    project.write("""
        rates = hw.Asset("rates", uri="rates.csv")

        @hw.asset(partitions=hw.Keys(["a", "b", "c"]), batch=3, lineage="strict")
        def sales(context):
            yield hw.Output(1, partition="a")
            open("rates.csv").read()
            yield hw.Output(2, partition="b")
    """)
    project.run("run", expect=1)
    runs = {run["partition"]: run["error"] for run in project.json("runs", "list")}
    assert runs["a"] is None and "Strict lineage" in runs["b"] and runs["b"] == runs["c"]


def test_a_call_that_fails_after_its_last_result_is_told_of_by_a_command_and_a_server(project):
    source = """
        @hw.asset(partitions=hw.Keys(["eu", "us"]), batch=2)
        def {name}(context):
            yield from (hw.Output(partition=each) for each in context.partitions)
            raise ValueError("no grants on {name}")
    """
    project.write(source.format(name="sales"))
    assert "no grants on sales" in project.run("run").stderr
    project.write(source.format(name="returns"))
    project.serve().says("no grants on returns")
