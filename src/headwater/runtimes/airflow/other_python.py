"""A task's function that runs in another Python, as with `@task.virtualenv`.

If that Python can import Airflow, it expects to inherit a socket to the task's supervisor.
"""

import contextlib
import contextvars
import json
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from airflow.providers.standard.operators.python import (
    ExternalPythonOperator,
    PythonVirtualenvOperator,
)
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.log import mask_secret
from pydantic import TypeAdapter

from headwater.runtimes.airflow.internals import comms, masked
from headwater.runtimes.airflow.messages import Supervisor, missing

_VARIABLE = "__AIRFLOW_SUPERVISOR_FD"
_LENGTH_BYTES = 4
_log = logging.getLogger("airflow.task")


@contextlib.contextmanager
def served(task: Any, supervisor: Supervisor) -> Iterator[None]:
    """Answer the other Python of a task, if it has one."""
    kind = task.operator_class if task.is_mapped else type(task)
    if not issubclass(kind, ExternalPythonOperator | PythonVirtualenvOperator):
        yield
        return
    with _read_by(_relay) as log, _read_by(lambda ours: _answer(ours, supervisor, log)) as theirs:
        theirs.set_inheritable(True)
        os.environ[_VARIABLE] = str(theirs.fileno())
        try:
            yield
        finally:
            os.environ.pop(_VARIABLE, None)


@contextlib.contextmanager
def _read_by(read: Callable[[socket.socket], None]) -> Iterator[socket.socket]:
    """Give one end of a connection, whose other end a thread reads."""
    ours, theirs = socket.socketpair()

    def run() -> None:
        with ours, contextlib.suppress(ConnectionError):  # the other Python was stopped
            read(ours)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    thread.start()
    with theirs:
        try:
            yield theirs
        finally:
            # Closing would not end the thread while a process that is left over holds a copy.
            with contextlib.suppress(OSError):
                theirs.shutdown(socket.SHUT_RDWR)
            thread.join()


def _answer(ours: socket.socket, supervisor: Supervisor, log: socket.socket) -> None:
    requests: Any = TypeAdapter(comms.ToSupervisor)
    with ours.makefile("rb") as stream:
        while length := int.from_bytes(stream.read(_LENGTH_BYTES), "big"):
            request = msgspec.msgpack.decode(stream.read(length), type=comms._RequestFrame)
            if request.body["type"] == "ResendLoggingFD":
                frame = comms._ResponseFrame(request.id, comms.SentFDs(fds=[]).model_dump())
                socket.send_fds(ours, [frame.as_bytes()], [log.fileno()])
                continue
            try:
                msg = requests.validate_python(request.body)
                if type(msg) is comms.MaskSecret:  # it leaves the hiding of secrets to us
                    mask_secret(msg.value, msg.name)
                answer = supervisor.send(msg)
                body = None if answer is None else answer.model_dump()
                reply = comms._ResponseFrame(request.id, body).as_bytes()
            except Exception as error:  # it is raised in the code that asked
                told = missing(ErrorType.GENERIC_ERROR, message=masked(str(error)))
                told = error.error if isinstance(error, AirflowRuntimeError) else told
                reply = comms._ResponseFrame(request.id, error=told.model_dump()).as_bytes()
            ours.sendall(reply)


def _relay(ours: socket.socket) -> None:
    """Put what the other Python logs, a JSON object on each line, in the task's log."""
    levels = logging.getLevelNamesMapping()
    with ours.makefile(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            try:
                record = json.loads(line)
            except ValueError:  # it was stopped in the middle of a line
                continue
            level = levels.get(str(record.pop("level", "")).upper(), logging.INFO)
            own = ("event", "timestamp", "logger", "filename", "lineno")
            fields = (f"{key}={value}" for key, value in record.items() if key not in own)
            _log.log(level, "%s", masked(" ".join([str(record.get("event", "")), *fields])))
