"""The steps of the example's README, in order."""

import json
import pickle
import shutil
from pathlib import Path

from tests.support.project import project  # noqa: F401

EXAMPLE = Path(__file__).parents[2] / "examples" / "two_teams"


def test_two_teams_deploy_apart_and_share_a_name(project):  # noqa: F811
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)

    def edit(name, old, new):
        path = project.folder / name
        path.write_text(path.read_text().replace(old, new))

    def diff(expect):
        return json.loads(project.run("diff", "--project", "shop", "--json", expect=expect).stdout)

    server = project.serve()
    [update] = server.until(lambda: project.ledger.updates("revenue"))
    stored = project.home / "store" / update.value.path
    assert pickle.loads(stored.read_bytes()) == {"gross": 10_000, "tax": 2000}
    assert "revenue (project finance) is" in project.run("why", "revenue").stdout
    assert "project%3Afinance" in server.get("/assets/revenue").text

    edit("shop/assets.py", 'code_version="1"', 'code_version="2"')
    assert [row["job"] for row in diff(0)["rebuilds"]] == ["orders", "revenue"]
    project.run("reload", "shop")
    project.run("run", "revenue")
    assert project.ledger.runs(job="orders")[0].code_version == "2"

    edit("shop/assets.py", "orders", "sales")
    assert [each["reader"] for each in diff(1)["breaks"]] == ["revenue"]

    edit("finance/assets.py", "def revenue(orders):", "def revenue(orders)")
    assert "SyntaxError" in project.run("reload", "finance", expect=2).stderr

    edit("shop/orders.csv", "2500", "-2500")
    project.run("trigger", "orders", "--wait", expect=1)
    assert "no_order_is_negative" in server.get("/api/v1/why/revenue").json()["why"]
