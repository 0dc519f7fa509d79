import json
import shutil
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "partner_drop"
STORM, HOLIDAY = "2013-02-08", "2013-07-04"


def test_from_a_drop_through_a_table_to_a_report(project):
    shutil.copy(EXAMPLE / "definitions.py", project.folder)

    def outside(*arguments):
        command = [sys.executable, EXAMPLE / "outside.py", *arguments]
        subprocess.run(command, cwd=project.folder, check=True)

    def report(day, runs):
        server.until(lambda: len(project.ledger.updates("report", key=day)) == runs)
        return json.loads((project.folder / f"data/reports/{day}.json").read_text())

    outside("set-up")
    outside("deliver", STORM, "--without", "LGA")
    outside("deliver", HOLIDAY)
    server = project.serve(workers=1)
    assert report(HOLIDAY, 1)["flights"] == 737
    server.until(lambda: "2 of 3" in project.run("why", "landing", "--partition", STORM).stdout)
    outside("deliver", STORM)
    assert report(STORM, 1) == {
        "flights": 930,
        "cancelled": 472,
        "mean_delay_minutes": 14.855895,
        "table_version": 2,
    }
    outside("remove-cancelled", STORM)
    assert report(STORM, 2)["flights"] == 458
    assert [(run.job, run.key) for run in reversed(project.ledger.runs())] == [
        ("load", HOLIDAY),
        ("report", HOLIDAY),
        ("load", STORM),
        ("report", STORM),
        ("report", STORM),
    ]
    assert project.ledger.alerts() == []
