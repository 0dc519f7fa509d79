"""Run the `headwater` command in a process forked from one that has its imports.

Imports are most of what a short command costs, and the tests give thousands of commands. Each is
still a process of its own, with its own folder, environment, output and exit code.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time

_IMPORTED = (
    "alembic.command",
    "cyclopts",
    "headwater.cli.app",
    "headwater.cli.building",
    "headwater.cli.status",
    "headwater.ledger.sqlite",
    "rich.console",
    "rich.table",
)


def run(command, cwd, env, timeout):
    """Like `subprocess.run` with no input and with its output captured as text."""
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        with theirs:
            socket.send_fds(_parent(), [b"."], [theirs.fileno(), out.fileno(), err.fileno()])
        ours.settimeout(timeout)
        with ours.makefile("rw") as lines:
            print(json.dumps([command, str(cwd), env]), file=lines, flush=True)
            pid = int(lines.readline())
            try:
                code = int(lines.readline())
            except TimeoutError:
                os.kill(pid, signal.SIGKILL)
                raise
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(command, code, out.read(), err.read())


@functools.cache
def _parent():
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
    atexit.register(process.wait)
    atexit.register(ours.close)  # first, which tells it to leave
    return ours


def _serve(requests):
    for name in _IMPORTED:
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        if os.fork() == 0:
            requests.close()
            _attend(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _attend(connection, out, err):
    """Fork the command, and report its id and then its exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with socket.socket(fileno=connection) as asker, asker.makefile("rw") as lines:
        sys.argv, folder, environment = json.loads(lines.readline())
        if pid := os.fork():
            print(pid, file=lines, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=lines, flush=True)
            os._exit(0)
    for stream, descriptor in ((1, out), (2, err)):
        os.dup2(descriptor, stream)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    sys.exit(importlib.import_module("headwater.cli").program())


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
