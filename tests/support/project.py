"""A project in a temporary folder, driven through the real `headwater` command.

Import the `project` fixture into a conftest:

    project.write("@hw.asset\\ndef orders(): return 1")    # definitions.py, with `hw` imported
    project.run("run")                                     # asserts exit 0, or `expect=`
    project.json("status")
    server = project.serve()                               # returns once /health is 200
    server.get("/health"); server.post("/api/v1/updates", {...}); server.stop()

Set `project.env["HEADWATER_DB"]` for PostgreSQL. Whatever is still running is killed afterwards.
"""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import textwrap
import uuid
from pathlib import Path

import httpx
import psutil
import pytest

from headwater.ledger import Ledger
from headwater.scheduler.settings import Settings
from tests.support import warm
from tests.support.postgres import free_port
from tests.support.waiting import eventually

COMMAND = str(Path(sys.executable).with_name("headwater"))
_MARK = "PROJECT_UNDER_TEST"


class Running:
    """A command in the background, in a process group of its own."""

    def __init__(self, project, arguments, log):
        self._log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [project.command, *map(str, arguments)],
                cwd=project.folder,
                env={**os.environ, **project.env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.pid = self.process.pid

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def signal(self, number):
        self.process.send_signal(number)

    def interrupt(self):
        """Ctrl-C, which a terminal sends to the whole group."""
        os.killpg(self.pid, signal.SIGINT)

    def wait(self):
        return self.process.wait(90)

    def until(self, check):
        """Like `eventually`, but fail at once, with the output, if the command ends first."""

        def checked():
            ended = self.process.poll() is not None
            value = check()
            assert value or not ended, f"exit {self.process.returncode}:\n{self.output}"
            return value

        return eventually(checked)

    def says(self, text, times=1):
        self.until(lambda: self.output.count(text) >= times)

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.wait() == 0, self.output

    def kill(self):
        self.process.kill()
        self.wait()


class Server(Running):
    def __init__(self, project, arguments, log):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=60)
        super().__init__(project, [*arguments, "--port", self.port], log)

    def get(self, path, **options):
        return self.client.get(path, **options)

    def post(self, path, body, **options):
        return self.client.post(path, json=body, **options)

    def healthy(self):
        try:
            return self.get("/health").status_code == 200
        except httpx.TransportError:
            return False


class Project:
    def __init__(self, folder, command=COMMAND):
        """`command` may be the `headwater` of another environment."""
        self.command = str(command)
        self.folder = folder / "project"
        self.folder.mkdir()
        self.home = self.folder / ".headwater"
        self.env = {"HEADWATER_HOME": str(self.home), _MARK: uuid.uuid4().hex, "COLUMNS": "200"}
        self._logs = (folder / f"output-{number}.txt" for number in itertools.count())
        self._started = []
        self._ledger = None
        (self.folder / "pyproject.toml").write_text('[tool.headwater]\nfile = "definitions.py"\n')

    def write(self, source, name="definitions.py"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")  # so that `dev` never reads half a file
        draft.write_text("import headwater as hw\n" + textwrap.dedent(source))
        return draft.replace(path)

    def run(self, *arguments, expect=0):
        """Run a command to its end. `expect=None` takes any exit code."""
        command, env = [self.command, *map(str, arguments)], {**os.environ, **self.env}
        options = {"cwd": self.folder, "env": env, "timeout": 150}
        # Python reads these only as it starts.
        settings = any(name.startswith(("PYTHON", "LC_", "LANG")) for name in self.env)
        if settings or self.command != COMMAND:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
            )
        else:
            done = warm.run(command, **options)
        assert expect in (None, done.returncode), f"{done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def json(self, *arguments, expect=0):
        return json.loads(self.run(*arguments, "--json", expect=expect).stdout)

    def start(self, *arguments):
        self._started.append(Running(self, arguments, next(self._logs)))
        return self._started[-1]

    def serve(self, *arguments, command="serve", workers=2, wait=True):
        server = Server(self, [command, "--workers", workers, *arguments], next(self._logs))
        self._started.append(server)
        if wait:
            server.until(server.healthy)
        return server

    @property
    def db_url(self):
        return self.env.get("HEADWATER_DB", Settings.at(self.home).db_url)

    @property
    def ledger(self):
        if self._ledger is None:
            self._ledger = Ledger.open(self.db_url)
        return self._ledger

    def processes(self):
        """Every live process that this project's commands started, however far removed."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(_MARK) == self.env[_MARK]:
                    found.append(process)
        return found

    def close(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        for started in self._started:
            started.kill()
            if isinstance(started, Server):
                started.client.close()
            print(f"--- {' '.join(started.process.args[1:])}\n{started.output}")  # shown on failure
        if self._ledger:
            self._ledger.close()


@pytest.fixture
def project(tmp_path):
    with contextlib.closing(Project(tmp_path)) as made:
        yield made
