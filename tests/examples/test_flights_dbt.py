import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.environments import environment
from tests.support.project import project  # noqa: F401

EXAMPLE = Path(__file__).parents[2] / "examples" / "flights_dbt"


def test_a_drop_reaches_the_report_through_dbt(project):  # noqa: F811
    made = shutil.ignore_patterns("drop", "target", "*.duckdb", ".headwater", "report.json")
    shutil.copytree(EXAMPLE, project.folder, ignore=made, dirs_exist_ok=True)
    project.env["PATH"] = f"{environment('dbt') / 'bin'}:{os.environ['PATH']}"
    subprocess.run([sys.executable, "partner.py", "2013-02-08"], cwd=project.folder, check=True)
    project.run("run")
    day = json.loads((project.folder / "report.json").read_text())["2013-02-08"]
    assert (day["flights"], day["cancelled"]) == (930, 472)
    assert [row["passed"] for row in project.json("quality")] == [True, True]
