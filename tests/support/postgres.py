"""A throwaway PostgreSQL server on loopback.

Import both fixtures into a conftest: `postgres` is the server and `postgres_url` a new database.
"""

import contextlib
import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def programs():
    """The folder that holds the server's programs, or None."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default="")
    return Path(found).resolve().parent if found else None


class Server:
    def __init__(self, folder, durable):
        self.port = free_port()
        self._folder = folder
        self._durable = durable
        self._numbers = itertools.count(1)
        self._user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._run(
            "initdb", "--auth=trust", "--no-sync", "-U", "postgres", "-E", "UTF8", "--locale=C"
        )

    def _run(self, program, *arguments, check=True):
        done = subprocess.run(
            [programs() / program, "-D", self._folder / "data", *arguments],
            user=self._user,
            cwd=self._folder,
            capture_output=True,
            text=True,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr

    def start(self):
        options = f"-c listen_addresses=127.0.0.1 -p {self.port} -k '' -c fsync={self._durable}"
        self._run("pg_ctl", "-w", "-l", self._folder / "log", "-o", options, "start")

    def stop(self):
        """Stop as a crash would, with no checkpoint."""
        self._run("pg_ctl", "-w", "-m", "immediate", "stop", check=False)

    def url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def new_database(self, options=""):
        import psycopg

        name = f"ledger{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)


@contextlib.contextmanager
def running_server(durable=False):
    """Only a loss of power needs `durable`, and only a benchmark pays for it."""
    with tempfile.TemporaryDirectory(prefix="headwater-postgres-") as folder:
        server = Server(Path(folder), durable)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    if programs() is None:
        pytest.skip("PostgreSQL's server programs (initdb, pg_ctl) are not installed")
    with running_server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()
