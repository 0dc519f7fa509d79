"""The cases in `inside`, which run on the real Dagster in an environment of its own.

They share one process, and are one test so that no two of pytest's workers each pay for it.
"""

import json
import subprocess

import pytest

from tests.support.environments import ROOT, environment


@pytest.mark.timeout(3000)
def test_the_runtime_does_what_dagster_does(tmp_path):
    report = tmp_path / "report.json"
    modules = ["values", "partitions", "automation", "loading", "settings", "with_dbt"]
    python = environment("dagster") / "bin" / "python"
    done = subprocess.run(
        [python, "-m", "tests.runtimes.dagster.inside", report, *modules],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert report.exists(), done.stderr[-5000:]
    cases = json.loads(report.read_text())
    assert {each.partition(".")[0] for each in cases} == set(modules)
    failures = [f"{case}\n{failure}" for case, failure in cases.items() if failure]
    assert not failures, "\n".join(failures)
