"""The processes behind a `Host`.

    keeper            runs no user code, so that it can always kill everything below it
      loader          imports the definitions
        worker ...    forked with them loaded

A fork copies no threads, and shares open files and connections. So where importing the
definitions leaves any of those, the loader exits, and each worker is forked from the keeper and
imports them for itself.
"""

import atexit
import contextlib
import faulthandler
import functools
import gc
import hashlib
import os
import signal
import socket
import threading
import warnings

from msgspec import json
from msgspec.structs import replace

from headwater.define.code import code_of
from headwater.define.definitions import Definitions
from headwater.execute import worker
from headwater.execute.failures import describe_error
from headwater.execute.forker import has_children, serve_forks
from headwater.execute.messages import Loaded, Refused, Setup
from headwater.execute.redaction import environment_secrets, printable, scrub
from headwater.execute.screening import without_secrets
from headwater.execute.seeds import Unseeded
from headwater.lineage import install
from headwater.model.errors import DefinitionError
from headwater.model.graph import Origin
from headwater.model.release import RELEASE
from headwater.processes.launch import LINUX, give_back_memory, signal_when_orphaned
from headwater.processes.wire import line
from headwater.project.loading import load

_HARMLESS_THREADS = frozenset({"jemalloc_bg_thd"})  # the allocator handles forks itself
_unseeded = Unseeded()


def main(connection: socket.socket, encoded_origin: str) -> None:
    origin = json.decode(encoded_origin, type=Origin)
    signal_when_orphaned(signal.SIGCONT)  # even if it is stopped, it must then kill all below it
    with contextlib.suppress(OSError):  # another machine may have the module but not the folder
        os.chdir(origin.directory)
    worker.open_streams()
    faulthandler.enable()
    gc.freeze()  # or a collection in a child would copy every page that it shares
    serve_forks(connection, functools.partial(_load, origin))


def _connect(descriptors: list[int]) -> tuple[socket.socket, Setup]:
    """Take over a socket, and the pipe for output if there is one."""
    for output in descriptors[1:]:
        worker.capture(output)
    connection = socket.socket(fileno=descriptors[0])
    # Nothing more is sent until this process answers, so the reader cannot take too much.
    with connection.makefile("rb") as reader:
        if not (first := reader.readline()):
            raise ConnectionResetError
    return connection, json.decode(first, type=Setup)


def _load(origin: Origin, descriptors: list[int]) -> None:
    connection, setup = _connect(descriptors)
    opened = _open_files()
    try:
        install()
        with _unseeded.noting():
            definitions = load(origin)
    except BaseException as error:
        connection.sendall(line(_refusal(error)))
        return
    gc.freeze()  # the definitions stay for good, and scanning a large graph takes seconds
    digest = _digest(definitions)
    if setup.store_url is not None:
        worker.work(connection, definitions, digest, setup.store_url)
    else:
        forks = _can_fork(opened)
        graph = replace(without_secrets(definitions.graph), code=code_of(definitions))
        connection.sendall(line(Loaded(graph, definitions.files, digest, forks)))
        if forks:
            del graph
            give_back_memory()
            worker.flush()
            gc.freeze()
            serve_forks(connection, functools.partial(_work, definitions, digest))
    atexit._run_exitfuncs()


def _work(definitions: Definitions, digest: str, descriptors: list[int]) -> None:
    connection, setup = _connect(descriptors)
    assert setup.store_url is not None
    atexit._clear()  # those are the loader's, and may remove what other workers use
    _unseeded.reseed()
    worker.work(connection, definitions, digest, setup.store_url)
    atexit._run_exitfuncs()


def _refusal(error: BaseException) -> Refused:
    if isinstance(error, DefinitionError):
        message = scrub(printable(error.message), environment_secrets())
        return Refused(message, error.location, getattr(error, "files", []))
    return Refused(f"Loading the definitions failed. {describe_error(error, ()).message}")


def _digest(definitions: Definitions) -> str:
    """Identify the release, the graph and the source, wherever on a machine they are."""
    graph = definitions.graph
    jobs = tuple(
        # The source stands for the params, whose defaults may be today's date or a variable.
        replace(
            job,
            location="",
            params=None,
            steps=tuple(replace(step, location="") for step in job.steps),
        )
        for job in graph.jobs
    )
    assets = tuple(replace(asset, location="") for asset in graph.assets)
    sources = []
    for path in definitions.files:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            sources.append(hashlib.sha256(file.read().replace(b"\r\n", b"\n")).digest())
    placeless = json.encode((RELEASE, replace(graph, jobs=jobs, assets=assets, remarks=())))
    return hashlib.sha256(placeless + b"".join(sorted(sources))).hexdigest()[:16]


def _open_files() -> set[str]:
    found = set()
    for name in os.listdir("/proc/self/fd") if LINUX else ():
        with contextlib.suppress(OSError):
            found.add(os.readlink(f"/proc/self/fd/{name}"))
    return {target for target in found if not target.startswith("/dev/")}


def _can_fork(opened_before: set[str]) -> bool:
    if not LINUX or threading.active_count() > 1 or has_children():
        return False
    if _open_files() - opened_before:
        return False
    if _native_threads():
        # A pool that is safe to fork, such as that of OpenBLAS, stops its threads when it sees one.
        with warnings.catch_warnings(action="ignore"):
            pid = os.fork()
        if not pid:
            os._exit(0)
        os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)
    return not _native_threads()


def _native_threads() -> set[str]:
    names = set()
    for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm", "rb") as file:
            names.add(file.read().decode(errors="replace").strip())
    return names - _HARMLESS_THREADS
