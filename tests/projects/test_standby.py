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
