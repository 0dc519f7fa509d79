"""Commands with no scheduler, or with one that comes or goes meanwhile."""

import pytest

from headwater.model.commands import NewUpdate, RecordUpdates, SetPaused, Trigger
from headwater.model.errors import DefinitionError, UsageError
from headwater.model.graph import Origin
from headwater.model.records import RunState
from headwater.scheduler.settings import Settings
from headwater.scheduler.standin import StandIn
from tests.daemon.workload import DEFINITIONS, assert_nothing_left, await_slow, finish_slow, notes

DAYS = """
@hw.asset(partitions=hw.Daily("2024-01-01", "2024-01-09"))
def days(context):
    with alone(context.partition.key):
        time.sleep(0.05)
"""


def test_many_commands_at_once_never_run_a_partition_twice_at_once(project, on_each_database):
    project.write(DEFINITIONS + DAYS)
    span = ("--from", "2024-01-01", "--to", "2024-01-08", "--workers", 2)
    commands = [project.start("backfill", "days", "--force", *span) for _ in range(4)]
    assert [command.wait() for command in commands] == [0] * 4
    runs = project.ledger.runs(limit=1000)
    assert {(run.job, run.state) for run in runs} == {("days", RunState.SUCCEEDED)}
    assert len({run.key for run in runs}) == 8
    assert_nothing_left(project)


def test_a_command_hands_over_to_serve_and_still_sees_its_end(project):
    project.write(DEFINITIONS + "@hw.asset\ndef after(slow):\n    return 1\n")
    command = project.start("run", "slow", "after", "--workers", 1)
    await_slow(project, command, 1)
    server = project.serve(wait=False)
    server.says(f"Waiting for `headwater run` (process {command.pid}")
    assert not server.healthy()
    finish_slow(project)
    assert command.wait() == 0
    server.until(server.healthy)
    assert len(notes(project, "slow")) == len(project.ledger.updates("after")) == 1


def test_a_command_carries_on_when_its_scheduler_dies(project):
    project.write(DEFINITIONS)
    server = project.serve()
    command = project.start("run", "slow")
    await_slow(project, command, 1)
    server.kill()
    await_slow(project, command, 2)
    finish_slow(project)
    assert command.wait() == 0
    assert_nothing_left(project)


def test_a_command_whose_workers_never_start_says_why_and_ends(project):
    project.write(
        """
        import os, threading
        threading.Timer(600, print).start()  # so that each worker imports this for itself
        if os.path.exists("imported"):
            os._exit(3)
        open("imported", "w").close()

        @hw.asset
        def orders(): ...
        """
    )
    refusal = project.run("run", expect=2).stderr
    assert "No worker can be started: it exited with code 3" in refusal
    assert_nothing_left(project)


def errand(project, command, named=True):
    origin = Origin("file", str(project.folder / "definitions.py"), str(project.folder))
    settings = Settings.at(project.home)
    with StandIn(settings, project.ledger, origin if named else None, work=False) as standin:
        return standin.ask(command)


def test_an_errand_imports_the_definitions_only_when_it_must_and_runs_nothing(project):
    source = "open('imports.txt', 'a').write('once\\n')\n@hw.asset\ndef orders():\n    return 1\n"
    project.write(source)
    with pytest.raises(UsageError, match="No definitions are named"):
        errand(project, SetPaused(True), named=False)
    assert errand(project, Trigger("orders")).request == 1
    assert errand(project, SetPaused(True)).error is None
    assert len(notes(project, "imports")) == 1

    update = RecordUpdates((NewUpdate("landing"),))
    assert errand(project, update).not_found
    project.write(source + "1 / 0")
    with pytest.raises(DefinitionError, match="ZeroDivisionError"):
        errand(project, update)
    project.write(source + "landing = hw.Asset('landing')")
    assert len(errand(project, update).updates) == 1
    assert project.ledger.holder() is None
    assert not any(run.attempts for run in project.ledger.runs())
