"""A generated dbt project of 200 models on DuckDB: a full build, a load, and a simulated day."""

import json
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from random import Random
from statistics import median

import headwater as hw
from benchmarks.figures import Figure
from benchmarks.rig import COMMAND, project, seconds_of
from tests.support.environments import environment

SOURCES = 20
LAYERS = {"staged": 50, "joined": 50, "summed": 50, "mart": 50}  # the first are views
MODELS = sum(LAYERS.values())
LAG_MINUTES = {15: 5, 60: 15, 360: 15, 1440: 15}  # how many marts have each
PAIRS = 3
LOAD = """
import os
from headwater.model.graph import Origin
from headwater.project.loading import load
load(Origin("file", os.path.abspath("definitions.py"), os.getcwd()))
"""


def generate(folder: Path, dbt: Path) -> None:
    """Each model reads one or two of the layer before, and has one test."""
    random, models = Random(0), []
    (folder / "models").mkdir(parents=True)
    lags = [f"{minutes}m" for minutes, count in LAG_MINUTES.items() for _ in range(count)]
    before = [f"source('raw', 't{n}')" for n in range(SOURCES)]
    for layer, count in LAYERS.items():
        for number in range(count):
            # Every model has a reader, or it would never be needed and flatter the result.
            reads = {before[number % len(before)]}
            if layer != "staged" and random.random() < 0.5:
                reads.add(random.choice(before))
            sql = " union ".join(f"select id from {{{{ {each} }}}}" for each in sorted(reads))
            (folder / "models" / f"{layer}_{number}.sql").write_text(sql)
            lag = lags[number] if layer == "mart" else "downstream"
            config = {
                "materialized": "view" if layer == "staged" else "table",
                "meta": {"headwater": {"max_lag": lag}},
            }
            tests = [{"name": "id", "data_tests": ["unique"]}]
            models.append({"name": f"{layer}_{number}", "config": config, "columns": tests})
        before = [f"ref('{layer}_{number}')" for number in range(count)]
    sources = [{"name": "raw", "tables": [{"name": f"t{n}"} for n in range(SOURCES)]}]
    settings = {"autoinstall_known_extensions": False}
    output = {"type": "duckdb", "path": "db.duckdb", "threads": 2, "settings": settings}
    for name, content in {
        "models/properties.yml": {"sources": sources, "models": models},
        "dbt_project.yml": {"name": "generated", "profile": "generated"},
        "profiles.yml": {"generated": {"target": "dev", "outputs": {"dev": output}}},
    }.items():
        (folder / name).write_text(json.dumps(content))
    tables = "".join(f"create table raw.t{n} as from range(100) t(id);" for n in range(SOURCES))
    code = f"import duckdb; duckdb.connect('db.duckdb').execute('create schema raw; {tables}')"
    subprocess.run([dbt.with_name("python"), "-c", code], cwd=folder, check=True)


def build_ratio(folder: Path, dbt: Path) -> float:
    """Each starts from its own earlier parse. Headwater has a new ledger, and so builds all."""
    shutil.rmtree(folder / ".headwater", ignore_errors=True)
    bare = seconds_of([str(dbt), "build"], folder / "shop")
    return seconds_of([COMMAND, "run", "-f", "definitions.py"], folder) / bare


def simulated_day(shop: hw.dbt.Project) -> tuple[int, int, int, int]:
    """Return the runs, those of tables, the calls and the alerts, after a day of warm-up."""
    with hw.Simulation([shop], start="2026-03-01T00:00:00Z", execute=False) as sim:
        sim.advance("1d")
        start = sim.now
        sim.advance("1d")
        runs = [run for run in sim.runs() if run.started and run.started >= start]
        tables = [run for run in runs if not run.job.startswith("staged")]
        calls = {run.batch or -run.id for run in runs}
        return len(runs), len(tables), len(calls), len(sim.alerts())


def measure() -> list[Figure]:
    dbt = environment("dbt") / "bin" / "dbt"
    with project(f"hw.dbt.Project('shop', executable={str(dbt)!r})") as folder:
        generate(folder / "shop", dbt)
        load = [sys.executable, "-c", LOAD]
        first = seconds_of(load, folder)
        again = median(seconds_of(load, folder) for _ in range(5))
        listing = [COMMAND, "assets", "list", "-f", "definitions.py"]
        command = median(seconds_of(listing, folder) for _ in range(5))
        seconds_of([str(dbt), "parse"], folder / "shop")
        ratio = median(build_ratio(folder, dbt) for _ in range(PAIRS))
        runs, tables, calls, alerts = simulated_day(hw.dbt.Project(folder / "shop", executable=dbt))
    on_a_timer = MODELS * (timedelta(days=1) // timedelta(minutes=min(LAG_MINUTES)))
    return [
        Figure(f"A full build of {MODELS} dbt models, over bare `dbt build`", ratio, "x", 1.15),
        Figure("A new process that loads them, the first time", first, "s"),
        Figure("The same, unchanged", again, "s", 1.0),
        Figure("All of `headwater assets list`, unchanged", command, "s"),
        Figure("A day of `dbt build` at the tightest target's period", on_a_timer, "model runs"),
        Figure("The same day by lag targets", runs, "model runs"),
        Figure("Of those, the ones that build a table and are not a view's", tables, "model runs"),
        Figure("The invocations that they make", calls, "calls"),
        Figure("Alerts in it and in its warm-up", alerts, "alerts", 0),
    ]
