"""A workspace on Dask workers that have different projects."""

from tests.projects.driving import build, reload, start
from tests.support.dask import Cluster
from tests.support.workspaces import make_environment, write_team, write_workspace

TEAM = """
import os

@hw.asset(schedule="manual")
def {name}({reads}):
    import money
    return {number}, money.VERSION, os.environ["TEAM"], os.environ["MACHINE"]
"""


def test_workers_serve_the_projects_that_they_have(project, tmp_path):
    teams = {
        name: {"python": make_environment(tmp_path / name, money), "env": {"TEAM": name}}
        for name, money in (("shop", "2.0"), ("finance", "1.0"), ("nowhere", "1.0"))
    }
    for name, reads in (("shop", ""), ("finance", "shop"), ("nowhere", "")):
        write_team(project, name, TEAM.format(name=name, reads=reads, number=1))
    write_workspace(project.folder, **teams)
    with Cluster(tmp_path) as cluster:
        for name in ("shop", "finance"):
            write_workspace(project.folder, f"{name}.toml", **{name: teams[name]})
            own = {"HEADWATER_WORKSPACE": str(project.folder / f"{name}.toml")}
            cluster.add_worker(name, threads=1, env={**own, "MACHINE": f"for {name}"})
        server = project.serve("--executor", cluster.url)
        start(server, "nowhere")
        assert build(project, server, "shop") == (1, "2.0", "shop", "for shop")
        assert build(project, server, "finance") == (1, "1.0", "finance", "for finance")
        assert "does not have the project" in project.run("why", "nowhere").stdout

        write_team(project, "shop", TEAM.format(name="shop", reads="", number=2))
        assert reload(server, "shop") is None
        assert build(project, server, "shop")[0] == 2

        cluster.add_worker("all", threads=1, env={"MACHINE": "for all"})
        server.until(lambda: project.ledger.updates("nowhere"))
        assert not any(each["problem"] for each in server.get("/api/v1/system").json()["workers"])
        server.stop()
