"""One worker process, as the pool sees it: its socket, its output and its attempt."""

import contextlib
import fcntl
import functools
import logging
import os
import select
import socket
import sys
import termios
import time
from collections.abc import Callable

from msgspec.structs import replace

from headwater.execute.forker import Forker
from headwater.execute.logs import LogWriter
from headwater.execute.messages import Answered, Asked, Finished, Partial, Ready, Refused, Setup
from headwater.execute.redaction import scrub, with_params
from headwater.execute.store import Store
from headwater.model.encoding import Decoder
from headwater.model.records import Failure, Outcome
from headwater.model.times import format_duration
from headwater.model.work import Assignment, Result
from headwater.processes.launch import describe_exit
from headwater.processes.wire import CHUNK_BYTES, Reader, exact_line, line

CLEANUP_SECONDS = 10.0  # for resources, when a worker is told to exit
_BACKSTOP_SECONDS = 0.5  # after a timeout, the forker kills the worker if the pool has not
_MAX_FAREWELL_BYTES = 16 << 10
_MESSAGE = Decoder[Ready | Refused | Asked | Partial | Finished](
    Ready | Refused | Asked | Partial | Finished
)
_logger = logging.getLogger(__name__)


class WorkerProcess:
    def __init__(self, number: int, forker: Forker, store: Store) -> None:
        self.number = number
        self.ready = False
        self.leaving = False  # it takes no more work
        self.assignment: Assignment | None = None
        self.deadline: float | None = None  # when it is killed, by `time.monotonic()`
        self.secrets: list[str] = []
        self.unsent = b""
        self._forker = forker
        self._store = store
        self._result: Result | None = None  # what to report once it is dead
        self._stopped = False  # its attempt is in its grace period, and what it answers is too late
        self._log: LogWriter | None = None
        self._reader = Reader(_MESSAGE)
        self._farewell = b""
        self._unreported = 0  # members of its batch
        self._last_members: list[Result] = []
        self._timed: int | None = None  # the member whose timeout the deadline is
        self.connection, theirs = socket.socketpair()
        self.output, pipe = os.pipe()
        with theirs:
            self.connection.sendall(line(Setup(store.url)))
            forker.fork(number, [theirs.fileno(), pipe])
        os.close(pipe)
        self.connection.setblocking(False)

    def skip_output(self) -> None:
        """Drop what its import printed, which the loader has shown already."""
        self.read_output()
        self._farewell = b""

    def begin(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self._unreported, self._timed = len(assignment.members), None
        if assignment.timeout_seconds is not None:
            self.deadline = time.monotonic() + assignment.timeout_seconds
            self._set_backstop()
        self.unsent = line(assignment)
        self.send()

    def _set_backstop(self) -> None:
        grace = (self.assignment and self.assignment.grace_seconds) or 0.0
        self._forker.kill(self.number, self.deadline and self.deadline + grace + _BACKSTOP_SECONDS)

    def tell(self, answered: Answered) -> None:
        self.unsent += exact_line(answered)
        self.send()

    def send(self) -> None:
        try:
            self.unsent = self.unsent[self.connection.send(self.unsent) :]
        except BlockingIOError:
            pass
        except OSError:  # it is dead, as its forker will report
            self.unsent = b""

    def receive(self) -> list[Ready | Refused | Asked | Partial | Finished] | None:
        """Return the whole messages that have come, or None once no more can."""
        data = b""
        try:
            while chunk := self.connection.recv(CHUNK_BYTES):
                data += chunk
                if len(chunk) < CHUNK_BYTES:
                    break
        except BlockingIOError:
            if not data:
                return []
        except OSError:
            pass
        if not data:
            return None
        try:
            return self._reader.feed(data)
        except ValueError as error:
            self.kill(Outcome.FAILED, Failure("crash", f"The worker's answer is garbled ({error})"))
            return []

    def read_output(self) -> bool:
        """Take what waits in the pipe and no more, and return whether there was any."""
        size = int.from_bytes(fcntl.ioctl(self.output, termios.FIONREAD, bytes(4)), sys.byteorder)
        if not size:
            return False
        data = os.read(self.output, size)
        if (assignment := self.assignment) is not None:
            if self._log is None:
                secrets = with_params(self.secrets, assignment.params)
                self._log = LogWriter(self._store, assignment.run, assignment.attempt, secrets)
            self._log.write(data)
        elif self.leaving == self.ready:  # it is starting, or stopping after work
            self._farewell = (self._farewell + data)[-_MAX_FAREWELL_BYTES:]
        return True

    def output_closed(self) -> bool:
        poll = select.poll()
        poll.register(self.output, select.POLLIN)
        return any(events & select.POLLHUP for _, events in poll.poll(0))

    def pass_on(self, message: Partial, report: Callable[[Result], None]) -> None:
        """Report members of a batch. The last wait for the end of the call, as the worker does."""
        if self.assignment is None:
            return
        if message.retimed and not self.leaving:
            left, self._timed = message.seconds_left, message.timed
            self.deadline = None if left is None else time.monotonic() + left
            self._set_backstop()
        self._unreported -= len(message.results)
        if not self._unreported:
            self._last_members += message.results
        elif members := tuple(message.results):
            self.read_output()
            report(
                Result(self.assignment.attempt, Outcome.SUCCEEDED, members=members, partial=True)
            )

    def finish(self, result: Result, report: Callable[[Result], None]) -> None:
        """Report the attempt's result once its log is whole."""
        self.read_output()
        if self._last_members:
            result, self._last_members = replace(result, members=tuple(self._last_members)), []
        elif self._timed is not None and result.failure and result.failure.kind == "timeout":
            result = _timeout_of_member(result, self._timed)
        log, self._log = self._log, None
        if self.deadline is not None and not self.leaving:
            self._forker.kill(self.number, None)
        self.assignment = self.deadline = self._result = None
        if log is None:
            report(result)
        else:
            log.finish(functools.partial(report, result))

    def retire(self, result: Result | None = None) -> None:
        """Let it clean up and exit."""
        if result and not self._stopped:
            self._result = result
        if not self.leaving:
            self.leaving = True
            self.deadline = time.monotonic() + CLEANUP_SECONDS
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_WR)

    def stop(self, outcome: Outcome, failure: Failure | None = None) -> None:
        """End its attempt, after the grace period if it has one."""
        assignment = self.assignment
        if self._stopped and not self.overdue:
            return
        if assignment is None or not assignment.grace_seconds or self.leaving or self.unsent:
            self.kill(outcome, failure)
            return
        self.retire(Result(assignment.attempt, outcome, failure=failure))  # the worker sees this
        self._stopped, self.deadline = True, time.monotonic() + assignment.grace_seconds
        self._forker.kill(self.number, self.deadline + _BACKSTOP_SECONDS)

    def kill(self, outcome: Outcome, failure: Failure | None = None) -> None:
        if self.assignment is not None and self._result is None:
            self._result = Result(self.assignment.attempt, outcome, failure=failure)
        self.leaving = True
        self.deadline = None
        self._forker.kill(self.number)

    @property
    def overdue(self) -> bool:
        return self.deadline is not None and self.deadline <= time.monotonic()

    def time_out(self) -> None:
        members = self.assignment.members if self.assignment else ()
        timed = next((each for each in members if each.attempt == self._timed), self.assignment)
        seconds = timed and timed.timeout_seconds
        message = f"Timed out after {format_duration(seconds or 0)}"
        self.stop(Outcome.FAILED, Failure("timeout", message))

    def bury(self, status: int | None, report: Callable[[Result], None]) -> None:
        """Close a process that has ended, and report on the attempt that it had."""
        if self.assignment is not None:
            failure = Failure("crash", f"The worker {describe_exit(status)}")
            crash = Result(self.assignment.attempt, Outcome.FAILED, failure=failure)
            self.finish(self._result or crash, report)
        else:
            self.read_output()
        if text := self._farewell.decode(errors="replace").strip():
            _logger.warning("A worker printed as it stopped: %s", scrub(text, self.secrets))
        self.connection.close()
        os.close(self.output)


def _timeout_of_member(result: Result, attempt: int) -> Result:
    """The other members were only stopped with it, which costs them no retry."""
    own = Result(attempt, Outcome.FAILED, failure=result.failure)
    return Result(result.attempt, Outcome.CANCELLED, members=(own,))
