"""The work of `runs debug`."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import msgspec

from headwater.cli.options import Source
from headwater.cli.origin import find_settings, named_origin
from headwater.cli.output import note, warn
from headwater.cli.project import history, known_origin
from headwater.execute.debugging import debug
from headwater.execute.store import Store
from headwater.model.graph import Origin
from headwater.model.reasons import label
from headwater.model.topology import Topology
from headwater.model.work import Assignment
from headwater.project.loading import load
from headwater.project.workspace import read_workspace
from headwater.service.replay import chosen_attempt, replay


def debug_run(id: int, step: str | None, source: Source) -> int:
    store_url = Store(find_settings(source).store_url).url
    with history(source) as service:
        shown, ledger = service.runs.show(id), service.ledger
        run = ledger.run(id)
        assert run is not None
        attempt = chosen_attempt(ledger, run, step)
        origin = known_origin(named_origin(source), ledger)

        def assigned(topology: Topology) -> Assignment:
            made, absent = replay(ledger, topology, run, attempt, time.time())
            which = f", step {attempt.step}" if attempt.step != run.job else ""
            others = f", with {len(made.members) - 1:,} more of its call" * (len(made.members) > 1)
            title = f"Run {id} of {label(run.job, shown.partition)}"
            note(f"{title}{which}{others}, on the inputs that it had.")
            for name in absent:
                warn(f"It gets no value of {name}: there was none then, or `gc` has removed it.")
            return made

        if origin.kind == "workspace":
            project = service.topology.job(run.job).job.project
            return _in_project(origin, project, assigned(service.topology), store_url)
        with chdir(origin.directory):
            definitions = load(origin)
        assignment = assigned(definitions.topology)
    with chdir(origin.directory):
        return int(not debug(definitions, assignment, store_url))


def _in_project(origin: Origin, project: str, assignment: Assignment, store_url: str) -> int:
    """Run it in the project's own Python, which takes over this terminal."""
    workspace = read_workspace(Path(origin.target))
    entry = workspace.entry(project)
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        file.write(msgspec.json.encode((entry.origin(), assignment, store_url)))
        file.flush()
        command = [entry.interpreter(), "-P", "-m", "headwater.execute.debugging", file.name]
        before = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the debugger
        try:
            return subprocess.call(command, env=workspace.environment(project, os.environ))
        finally:
            signal.signal(signal.SIGINT, before)
