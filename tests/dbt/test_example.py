import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "flights_dbt"


def test_a_drop_reaches_the_report_through_dbt(project, shop):
    made = shutil.ignore_patterns("drop", "target", "*.duckdb", ".headwater", "report.json")
    shutil.copytree(EXAMPLE, project.folder, ignore=made, dirs_exist_ok=True)
    project.env["PATH"] = f"{shop.executable.parent}:{os.environ['PATH']}"
    subprocess.run([sys.executable, "partner.py", "2013-02-08"], cwd=project.folder, check=True)
    run = project.start("run")
    eventually(lambda: run.process.poll() is not None, 500)
    assert run.wait() == 0, run.output
    day = json.loads((project.folder / "report.json").read_text())["2013-02-08"]
    assert (day["flights"], day["cancelled"]) == (930, 472)
    assert [row["passed"] for row in project.json("quality")] == [True, True]
