"""Whose commands may replace the graph of a server that is stopped."""

import shutil

import pytest

from tests.daemon.conftest import on_each_database  # noqa: F401

ORDERS = "@hw.asset\ndef orders(): return 1\n"
STOCK = "@hw.asset\ndef stock(): return 2\n"
# A real change of the host's name needs privileges.
OTHER_HOST = """
import os
real = os.uname()
os.uname = lambda: os.uname_result((real[0], "last-container", *real[2:]))
"""


def jobs(project):
    return [job.name for job in project.ledger.definitions()[0].jobs]


@pytest.mark.usefixtures("on_each_database")
def test_a_container_with_a_new_host_name_carries_on(project, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(OTHER_HOST)
    project.write(ORDERS)
    project.env["PYTHONPATH"] = str(tmp_path)
    project.serve(workers=1).stop()
    del project.env["PYTHONPATH"]
    assert project.ledger.deployments()[""].served.host == "last-container"

    project.serve(command="dev", workers=1).stop()
    project.write(ORDERS + STOCK)
    if project.ledger.shared:  # it may be a laptop that has the same path
        assert "--replace" in project.run("run", expect=2).stderr
        assert jobs(project) == ["orders"]
    else:
        project.run("run")
        assert jobs(project) == ["orders", "stock"]


def test_the_servers_own_definitions_may_be_named_otherwise_or_moved(project):
    project.write(ORDERS, "shop/assets.py")
    project.serve("-m", "shop.assets", workers=1).stop()
    project.run("run", "-f", "shop/assets.py")

    project.serve("-f", "shop/assets.py", workers=1).stop()
    project.write(ORDERS + STOCK, "src/assets.py")
    project.run("run", "-f", "src/assets.py", expect=2)
    shutil.rmtree(project.folder / "shop")
    project.run("run", "-f", "src/assets.py")
    assert jobs(project) == ["orders", "stock"]
    project.write(STOCK, "laptop/assets.py")
    assert "src/assets.py" in project.run("run", "-f", "laptop/assets.py", expect=2).stderr
