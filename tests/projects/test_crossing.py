"""Checks, explanations and lineage, where the two ends are in different projects."""

from tests.projects.driving import build, finish, start, value
from tests.support.workspaces import write_team, write_workspace

SHARED = """
import os, pathlib
ROOT = pathlib.Path(os.environ["HEADWATER_HOME"]).parent
"""
SHOP = """
@hw.asset(uri=str(ROOT / "prices.csv"))
def prices():
    (ROOT / "prices.csv").write_text("3")

@hw.asset(schedule="manual")
def orders():
    return int((ROOT / "rows").read_text())

@hw.check(orders)
def has_rows(orders):
    return orders > 0

@hw.asset(partitions=hw.Daily("2024-01-01", end="2024-01-04"), batch=3, catchup=True)
def sales(context):
    return {each.key: each.start.day for each in context.partitions}
"""
FINANCE = """
@hw.asset
def revenue(orders):
    return orders * 10

@hw.asset
def total(sales):
    return sum(sales.values())

@hw.asset(schedule="manual")
def sneaky():
    return (ROOT / "prices.csv").read_text()

@hw.asset(reads=["prices"])
def honest():
    return (ROOT / "prices.csv").read_text()
"""


def test_a_check_holds_and_lineage_sees_across_projects(project):
    write_team(project, "shop", SHARED + SHOP)
    write_team(project, "finance", SHARED + FINANCE)
    write_workspace(project.folder, shop={}, finance={})
    (project.folder / "rows").write_text("0")
    server = project.serve()
    finish(project, server, start(server, "orders"))
    server.until(lambda: project.ledger.alerts(kind="check"))
    assert "has_rows" in project.run("why", "revenue").stdout
    assert not project.ledger.updates("revenue")
    (project.folder / "rows").write_text("2")
    finish(project, server, start(server, "orders"))
    server.until(lambda: project.ledger.updates("revenue"))
    assert value(project, "revenue") == 20
    server.until(lambda: project.ledger.updates("total") and value(project, "total") == 6)

    server.until(lambda: project.ledger.updates("honest"))
    assert build(project, server, "sneaky") == "3"
    found = project.json("lineage", expect=1)
    assert [(each["job"], each["asset"], each["kind"]) for each in found] == [
        ("sneaky", "prices", "undeclared_read")
    ]
