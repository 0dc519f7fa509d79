"""A standby of a workspace whose list of projects changes."""

import pytest

from tests.projects.driving import build, reload
from tests.support.workspaces import write_team, write_workspace

ORDERS = "@hw.asset(schedule='manual')\ndef orders(): return {}\n"


@pytest.mark.usefixtures("on_postgres")
def test_it_follows_projects_that_come_and_go_with_no_false_warning(project):
    write_team(project, "shop", ORDERS.format(1))
    write_workspace(project.folder, shop={})
    leader = project.serve(workers=1)
    standby = project.serve(workers=1)
    standby.says("Standing by")

    write_team(project, "store", "def broken(:")
    write_workspace(project.folder, shop={}, store={})
    assert "SyntaxError" in reload(leader, "store")
    assert reload(leader, "shop") is None  # which waits until the standby has seen both
    write_team(project, "store", ORDERS.format(2))
    write_workspace(project.folder, store={})
    assert reload(standby) is None
    leader.stop()
    standby.says("Scheduling")
    assert build(project, standby, "orders") == 2
    assert "other definitions" not in standby.output


@pytest.mark.usefixtures("on_postgres")
def test_a_stale_workspace_file_neither_brings_back_a_project_nor_drops_one(project):
    for team in ("kept", "removed", "added"):
        write_team(project, team, f"@hw.asset(schedule='manual')\ndef {team}(): return 1\n")
    write_workspace(project.folder, kept={}, removed={})
    leader = project.serve(workers=1)
    write_workspace(project.folder, kept={}, added={})
    assert reload(leader) is None

    write_workspace(project.folder, kept={}, removed={})
    standby = project.serve(workers=1)
    standby.says("Standing by")
    leader.stop()
    standby.says("Scheduling")
    assert set(project.ledger.topology().jobs) == {"kept", "added"}
    assert "Project removed: The leader does not run it" in standby.output
    assert "does not list it on this machine" in standby.output
    assert build(project, standby, "kept") == 1

    write_workspace(project.folder, kept={}, added={})
    assert reload(standby, "added") is None
    assert build(project, standby, "added") == 1
