"""A dbt project in a temporary folder, with a real dbt behind a script that counts its starts."""

import json
import subprocess
import textwrap

import headwater as hw
from tests.support.environments import environment

DUCKDB = {
    "type": "duckdb",
    "path": "shop.duckdb",
    "threads": 2,
    "settings": {"autoinstall_known_extensions": False},
}
TABLE = "{{ config(materialized='table') }}"
EPHEMERAL = "{{ config(materialized='ephemeral') }}"

# dbt's own DuckDB opens the file, since another release might not be able to.
_QUERY = """
import duckdb, json, sys
with duckdb.connect(sys.argv[1], config={"autoinstall_known_extensions": False}) as db:
    print(json.dumps([db.execute(each).fetchall() for each in sys.argv[2:]], default=str))
"""


class Shop:
    def __init__(self, folder, run=None):
        self.folder = folder
        self._bin = environment("dbt") / "bin"
        self._log = folder / "starts.txt"
        self.executable = folder / "bin" / "dbt"
        # With no `exec`, so that a signal must get past the script.
        run = run or f'{self._bin}/dbt "$@"; exit $?'
        self.write({"bin/dbt": f'#!/bin/bash\necho "$1" >> {self._log}\n{run}\n'})
        self.executable.chmod(0o755)
        self.write({"starts.txt": "", "dbt_project.yml": {"name": "shop", "profile": "shop"}})
        self.connect(DUCKDB)

    def write(self, files):
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = textwrap.dedent(content) if isinstance(content, str) else json.dumps(content)
            path.write_text(text)

    def connect(self, output):
        self.write({"profiles.yml": {"shop": {"target": "dev", "outputs": {"dev": output}}}})

    def project(self, **options):
        return hw.dbt.Project(self.folder, executable=self.executable, **options)

    def starts(self):
        """The commands that dbt has been started with since the last call."""
        found = self._log.read_text().split()
        self._log.write_text("")
        return found

    def sql(self, *statements):
        """Return the rows of each statement."""
        command = [self._bin / "python", "-c", _QUERY, self.folder / "shop.duckdb", *statements]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


def source(*tables, **config):
    """The YAML of the source `raw`. A table is a name or a dict."""
    listed = [{"name": each} if isinstance(each, str) else each for each in tables]
    return {"name": "raw", "tables": listed, "config": config}


def columns(**tests):
    return [{"name": name, "data_tests": each} for name, each in tests.items()]


def states(sim, *names):
    return " ".join(sim.status(name).state for name in names)
