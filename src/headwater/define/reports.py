"""The reports of one call: each member's is kept once, and only after those of its parents."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Protocol

from msgspec.structs import replace

from headwater.define.invoke import Returned
from headwater.model.records import Outcome, Verdict
from headwater.model.work import Assignment, Result

Verdicts = Mapping[tuple[str, str], Verdict]  # those that a tool gave, by asset and check
NONE_GIVEN: Verdicts = {}


class Recorder(Protocol):
    """What becomes of reports: a worker stores and sends them, and `materialize` collects them."""

    def keep(self, member: Assignment, returned: Returned, verdicts: Verdicts) -> Result: ...

    def fail(self, member: Assignment, error: BaseException) -> Result: ...

    def send(self, results: list[Result]) -> None: ...

    def started(self, member: Assignment) -> None: ...

    def log(self, member: Assignment, text: str) -> None: ...


class Reports:
    """Members are known by their runs' ids."""

    def __init__(self, members: tuple[Assignment, ...], recorder: Recorder) -> None:
        self.lock = threading.RLock()
        self.open = {member.run: member for member in members}
        self.results: dict[int, Result] = {}
        self._recorder = recorder
        self._attempts = {member.run: member.attempt for member in members}
        self._unmet = {member.run: set(member.after) for member in members if member.after}
        self._children: dict[int, list[int]] = {}
        for member in members:
            for parent in member.after:
                self._children.setdefault(parent, []).append(member.run)
        self._early: dict[int, tuple[Callable[[], Result], float]] = {}
        self._unsent: list[Result] = []
        self._last = time.monotonic()

    def lap(self) -> float:
        """The seconds since this was last asked, or since the call began."""
        before, self._last = self._last, time.monotonic()
        return self._last - before

    def add(self, run: int, result: Callable[[], Result], seconds: float) -> None:
        """Take a member's report. That of one which was released is dropped."""
        if self.open.pop(run, None) is None:
            return
        self._early[run] = result, seconds
        due = [] if self._unmet.get(run) else [run]
        while due:
            result, seconds = self._early.pop(run := due.pop())
            made = self.results[run] = replace(result(), seconds=seconds)
            self._unsent.append(made)
            if run not in self._children:
                continue
            if not has_passed(made):
                self._release_below(run)
                continue
            for child in self._children[run]:
                self._unmet[child].discard(run)
                if not self._unmet[child] and child in self._early:
                    due.append(child)

    def flush(self) -> None:
        if self._unsent:
            results, self._unsent = self._unsent, []
            self._recorder.send(results)

    def _release_below(self, run: int) -> None:
        below = [run]
        while below:
            for child in self._children.pop(below.pop(), ()):
                if child not in self.results:
                    self.open.pop(child, None)
                    self._early.pop(child, None)
                    released = Result(self._attempts[child], Outcome.CANCELLED, released=True)
                    self._unsent.append(self.results.setdefault(child, released))
                    below.append(child)


def has_passed(result: Result) -> bool:
    made = result.outcome is Outcome.SUCCEEDED or result.outcome is Outcome.SKIPPED
    return made and not any(each.blocks for output in result.outputs for each in output.verdicts)
