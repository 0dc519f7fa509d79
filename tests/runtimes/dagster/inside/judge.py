"""What the cases share: Dagster's own `materialize` as the judge, and a project from a text."""

import os
import runpy
import textwrap
from pathlib import Path

import dagster as dg

import headwater as hw

PROJECTS = Path(__file__).parents[1] / "projects"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
START = "2026-03-10T12:00:00Z"


def project(text, file="definitions.py"):
    path = Path(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("import dagster as dg\n" + textwrap.dedent(text))
    return path


def simulation(path, start=START, **options):
    return hw.Simulation(path, start, runtime="dagster", **options)


def theirs(path):
    """The project as Dagster alone sees it."""
    return runpy.run_path(os.fspath(path))["defs"]


def materialize(defs, instance=None, **options):
    return dg.materialize(
        [*defs.assets, *(defs.asset_checks or ())],
        resources=defs.resources,
        instance=instance,
        raise_on_error=False,
        run_config=QUIET | options.pop("run_config", {}),
        **options,
    )


def name(key):
    return ".".join(key.path)


def remarks(path, kind):
    from headwater.project.loading import take

    return [each.message for each in take(path, "dagster", ()).graph.remarks if each.kind == kind]


def errors(sim):
    return {run.job: run.error for run in sim.runs() if run.error}
