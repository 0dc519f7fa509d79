"""A warm worker: it runs one attempt after another until its socket closes."""

import io
import logging
import os
import socket
import sys
import threading
import time
from contextlib import nullcontext

from msgspec import json
from msgspec.structs import replace

from headwater.define import asking
from headwater.define.definitions import Definitions
from headwater.define.invoke import Resources
from headwater.execute.asker import Asker
from headwater.execute.attempt import Runner
from headwater.execute.breakpoints import Breakpoints
from headwater.execute.failures import describe_error
from headwater.execute.forker import has_children
from headwater.execute.isolation import Isolation
from headwater.execute.messages import Finished, Partial, Ready
from headwater.execute.redaction import environment_secrets, with_params
from headwater.execute.stopping import stoppable
from headwater.execute.store import Store
from headwater.lineage import Observer
from headwater.model.records import Outcome
from headwater.model.work import Assignment
from headwater.processes.launch import leave, libc
from headwater.processes.wire import line

_HOME = os.path.abspath(os.environ.get("HEADWATER_HOME") or ".headwater")  # before any chdir


class _Unseekable(io.FileIO):
    def seekable(self) -> bool:
        return False


def open_streams() -> None:
    """Make stdout and stderr fit for the pipe that `capture` will put under them.

    Python's own remember that they began on a file, and would then fail in `reconfigure`.
    """
    for number, name in enumerate(("stdout", "stderr"), 1):
        raw = io.BufferedWriter(_Unseekable(number, "w", closefd=False))
        stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", line_buffering=True)
        vars(stream)["mode"] = "w"
        vars(sys).update({name: stream, f"__{name}__": stream})


def capture(pipe: int) -> None:
    """Send all output, that of C code and of subprocesses too, down a pipe."""
    os.dup2(pipe, 1)
    os.dup2(pipe, 2)
    os.close(pipe)


def flush() -> bool:
    """Write out what was printed, and return whether printing still works."""
    libc.fflush(None)
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except Exception:
        return False
    return True


def work(connection: socket.socket, definitions: Definitions, digest: str, store_url: str) -> None:
    keep_logging()
    store = Store(store_url)
    breakpoints = Breakpoints()
    isolation = Isolation()
    isolation.keep_imports()
    resources = Resources(definitions, building=isolation.keeping)
    ignore = [store.url, _HOME]
    runner = Runner(definitions, store, resources, Observer(definitions.topology, ignore))
    decode = json.Decoder(Assignment).decode
    pid = os.getpid()
    threads = set(threading.enumerate())
    lines = connection.makefile("rb")
    asker = Asker(connection, lines)

    def tell(message: Partial) -> None:
        if os.getpid() == pid:
            flush()
            connection.sendall(line(message))

    try:
        flush()
        secrets = with_params(environment_secrets(), definitions.with_defaults(None))
        connection.sendall(line(Ready(digest, secrets)))
        for request in lines:
            assignment = breakpoints.assignment = decode(request)
            asker.begin()
            gently = stoppable(connection) if assignment.grace_seconds else nullcontext()
            try:
                with asking.through(asker), gently:
                    result = runner.run(assignment, tell)
            except KeyboardInterrupt as error:
                result = runner.failed(assignment, error)
            if os.getpid() != pid:  # the step forked, and this is its child
                leave(int(result.outcome is Outcome.FAILED))
            flush()  # while the descriptors are still those that the step printed to
            usable = asker.end() and isolation.restore() and flush()
            # What a failed attempt started must not work on beside the retry.
            last = not usable or (result.outcome is Outcome.FAILED and _left_work(threads))
            try:
                answer = line(Finished(result, last))
            except UnicodeError as error:
                result = replace(result, observation=None)  # it may hold any file's name
                try:
                    answer = line(Finished(result, last))
                except UnicodeError:
                    answer = line(Finished(runner.failed(assignment, error), last))
            connection.sendall(answer)
            if last:
                break
    finally:
        try:
            resources.close()
        except Exception as error:
            failure = describe_error(error, definitions.files)
            print(f"A resource failed to clean up.\n{failure.traceback or failure.message}")


def _left_work(threads_before: set[threading.Thread]) -> bool:
    threads = set(threading.enumerate()) - threads_before
    return has_children() or any(not thread.daemon for thread in threads)


def keep_logging() -> None:
    """Have `logging` write to the attempt's log, unless the definitions already see to that."""
    root = logging.getLogger()
    if not root.handlers and root.level == logging.WARNING:
        root.setLevel(logging.INFO)
    if not any(getattr(h, "stream", None) in (sys.stdout, sys.stderr) for h in root.handlers):
        formatter = logging.Formatter(
            "%(asctime)s %(levelname)s %(name)s: %(message)s", "%Y-%m-%dT%H:%M:%SZ"
        )
        formatter.converter = time.gmtime
        handler = logging.StreamHandler()
        handler.setFormatter(formatter)
        root.addHandler(handler)
