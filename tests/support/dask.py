"""A real Dask scheduler and workers, as processes on loopback."""

import os
import signal
import socket
import subprocess
import sys

from tests.support.waiting import eventually

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, tls_options=()):
        self._folder = folder
        self._options = [*_LOOPBACK, *tls_options, "--protocol", "tls" if tls_options else "tcp"]
        self._processes = []
        with socket.socket() as spare:
            spare.bind(("127.0.0.1", 0))
            self._port = spare.getsockname()[1]
        self.address = f"{'tls' if tls_options else 'tcp'}://127.0.0.1:{self._port}"
        self.url = self.address.replace("tcp", "dask")
        self.scheduler = None

    def __enter__(self):
        self.start_scheduler()
        return self

    def __exit__(self, *error):
        for process in self._processes:
            self.kill(process)

    def start_scheduler(self):
        self.scheduler = self._start("scheduler", "--port", str(self._port))
        eventually(lambda: self.scheduler.poll() is not None or self._listening())
        assert self.scheduler.poll() is None, (self._folder / "dask.log").read_text()

    def add_worker(self, name, *options, threads=2, nanny=False, env=None):
        return self._start(
            *("worker", self.address, "--name", name, "--nthreads", str(threads), *options),
            *("--local-directory", str(self._folder), "--nanny" if nanny else "--no-nanny"),
            env=env,
        )

    def kill(self, process):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _start(self, *arguments, env=None):
        with open(self._folder / "dask.log", "a") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *self._options],
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=os.environ | (env or {}),
                start_new_session=True,
            )
        self._processes.append(process)
        return process

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
