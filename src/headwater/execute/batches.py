"""Run the call of a batch in this process, and pass on each member's result as it is reported."""

import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from headwater.define.context import Reader
from headwater.define.definitions import Definitions
from headwater.define.groups import call_group
from headwater.define.invoke import Resources, Returned
from headwater.define.ranges import call_range
from headwater.define.reports import Verdicts
from headwater.execute.logs import LogWriter
from headwater.execute.messages import Partial
from headwater.execute.redaction import environment_secrets, printable, with_params
from headwater.execute.store import Store
from headwater.model.records import Failure, Outcome
from headwater.model.work import Assignment, Result

if TYPE_CHECKING:
    from headwater.lineage.observer import Watching

Keep = Callable[[Assignment, Returned, Verdicts], Result]
Fail = Callable[[Assignment, BaseException], Result]


class _Undeclared(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class BatchRun:
    """The recorder of one call."""

    def __init__(
        self,
        assignment: Assignment,
        store: Store,
        keep: Keep,
        fail: Fail,
        tell: Callable[[Partial], None],
        watching: "Watching | None",
    ) -> None:
        self._assignment = assignment
        self._store = store
        self._keep = keep
        self.fail = fail
        self._tell = tell
        self._watching = watching
        self._logs: dict[int, LogWriter] = {}
        self._params: Mapping[str, Any] | None = None
        self._secrets: list[str] | None = None
        self._unsent = len(assignment.members)
        self._times_members = False
        self._deadlines: dict[int, float] = {}  # of the started members that have a timeout
        self._working: set[int] = set()

    def run(self, definitions: Definitions, read: Reader, resources: Resources) -> Result:
        """Return the outcome of the members that were not reported."""
        assignment, watching, observation = self._assignment, self._watching, None
        result, whole = Result(assignment.attempt, Outcome.SUCCEEDED), False
        self._params = definitions.with_defaults(assignment.params)
        self._times_members = any(member.timeout_seconds for member in assignment.members)
        try:
            if definitions.topology.jobs[assignment.job].job.group:
                call_group(definitions, assignment, read, resources, self)
            else:
                with watching or nullcontext():
                    record = watching.record if watching else None
                    call_range(definitions, assignment, read, resources, self, record)
            whole = True
        except KeyboardInterrupt:
            raise
        except _Undeclared as error:
            result = Result(assignment.attempt, Outcome.FAILED, failure=error.failure)
        except BaseException as error:
            result = self.fail(assignment, error)
            if not self._unsent and (failure := result.failure):
                heading = "The call raised after its last result was recorded:"
                print(heading, failure.traceback or failure.message, sep="\n", file=sys.stderr)
        finally:
            self._close_logs(list(self._logs))
            observation = watching.observation(whole) if watching else None
        return replace(result, observation=observation)

    def keep(self, member: Assignment, returned: Returned, verdicts: Verdicts) -> Result:
        watching = self._watching
        seen = watching.observation(False) if watching and watching.is_strict else None
        if watching and (failure := watching.violation(seen)):
            raise _Undeclared(failure)
        try:
            # What the store and the checks touch is not the job's doing.
            with watching.paused() if watching else nullcontext():
                return self._keep(member, returned, verdicts)
        except Exception as error:
            return self.fail(member, error)

    def send(self, results: list[Result]) -> None:
        self._unsent -= len(results)
        if self._logs:
            self._close_logs([result.attempt for result in results])
        for result in results if self._working else ():
            self._working.discard(result.attempt)
            self._deadlines.pop(result.attempt, None)
        self._tell(self._partial(results))

    def started(self, member: Assignment) -> None:
        if self._times_members:
            self._working.add(member.attempt)
            if member.timeout_seconds is not None:
                self._deadlines[member.attempt] = time.monotonic() + member.timeout_seconds
            self._tell(self._partial([]))

    def log(self, member: Assignment, text: str) -> None:
        if member.attempt not in self._logs:
            if self._secrets is None:
                self._secrets = list(with_params(environment_secrets(), self._params))
            writer = LogWriter(self._store, member.run, member.attempt, self._secrets)
            self._logs[member.attempt] = writer
        self._logs[member.attempt].write(printable(text).encode())

    def _partial(self, results: list[Result]) -> Partial:
        """In a group, the time that is left is that of the started member with the least."""
        if not self._times_members:
            return Partial(results)
        if self._deadlines:
            first = min(self._deadlines, key=self._deadlines.__getitem__)
            return Partial(results, True, self._deadlines[first] - time.monotonic(), first)
        return Partial(results, True, None if self._working else self._assignment.timeout_seconds)

    def _close_logs(self, attempts: list[int]) -> None:
        for writer in filter(None, (self._logs.pop(attempt, None) for attempt in attempts)):
            stored = threading.Event()
            writer.finish(stored.set)
            stored.wait()
