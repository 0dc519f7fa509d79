"""A helper process under supervision: it can be called, and is killed if it gets stuck.

def main(connection):                                  # in the module `tables`
    answer(connection, {"count": (str, count_rows)})

with closing(Helper("The table reader", partial(spawn, "tables"))) as helper:
    helper.call("count", path, int).result(timeout)
"""

import math
import select
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from headwater.processes.channel import PING, Channel, Methods
from headwater.processes.launch import Child, describe_exit, kill
from headwater.processes.pulse import FROZEN, Pulse

PATIENCE_SECONDS = 120.0


class Ending(NamedTuple):
    status: int  # an exit code, or the negative of a signal
    frozen: bool  # it was killed for being stuck

    def __str__(self) -> str:
        """Complete "The helper ..."."""
        return FROZEN if self.frozen else describe_exit(self.status)


class Helper:
    """Making one starts the process, or raises `OSError`. Any thread may use it.

    `name` begins the error of a call that it did not live to answer. `methods` are what it may
    call here. Once hung up on, it has `grace_seconds` to leave.
    """

    def __init__(
        self,
        name: str,
        start: Callable[[], Child],
        methods: Methods | None = None,
        *,
        patience_seconds: float = PATIENCE_SECONDS,
        grace_seconds: float = 0.0,
    ) -> None:
        self.ended: Future[Ending] = Future()  # set once the process is dead
        self._name = name
        self._patience_seconds = patience_seconds
        self._grace_seconds = grace_seconds
        self._closing = False
        started: Future[None] = Future()
        # On Linux a helper dies with the thread that started it, so that is a thread of its own.
        self._thread = threading.Thread(
            target=self._run, args=(start, methods or {}, started), name="helper", daemon=True
        )
        self._thread.start()
        started.result()

    def call(self, method: str, argument: object = None, returns: Any = Any) -> Future[Any]:
        """The future gets the answer as the type `returns`, or a `CallError`."""
        return self._channel.call(method, argument, returns)

    def close(self) -> None:
        """Return once the process is dead."""
        self._closing = True
        self._child.hang_up()
        self._thread.join()

    def _run(self, start: Callable[[], Child], methods: Methods, started: Future[None]) -> None:
        try:
            self._child = child = start()
            self._channel = Channel(child.connection, methods)
        except BaseException as error:
            started.set_exception(error)
            return
        started.set_result(None)
        frozen = False
        try:
            if frozen := not self._listen():
                kill(child.pid)
        finally:
            # One that hung up by itself is on its way out, and its own status says why.
            status = child.end(self._grace_seconds if self._closing else 1.0)
            ending = Ending(status, frozen)
            self._channel.close(f"{self._name} {ending}.")
            child.connection.close()
            self.ended.set_result(ending)

    def _listen(self) -> bool:
        """Take messages until the socket closes. Return False if the process is stuck instead."""
        pulse = Pulse(self._child.pid, self._patience_seconds)
        poll = select.poll()
        poll.register(self._child.connection, select.POLLIN)
        while True:
            if poll.poll(max(math.ceil((pulse.due - time.monotonic()) * 1000), 0)):
                if not self._channel.receive():
                    return True
                pulse.heard()
            elif pulse.beat():
                self._channel.call(PING)
            else:
                return False
