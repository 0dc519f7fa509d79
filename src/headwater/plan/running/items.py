"""The items of one mapped step in one run: which are over, and which may be open at once."""

import heapq
from collections.abc import Iterator

from headwater.model.graph import Mapped, Step
from headwater.model.records import Outcome, Run, StepProgress
from headwater.model.work import Result


class Items:
    __slots__ = ("_ready", "active", "left", "mapped", "seen", "step", "unjudged")

    def __init__(self, step: Step, count: int) -> None:
        self.step = step
        self.mapped = (step.flow and step.flow.map) or Mapped()  # a reload may have unmapped it
        self.left = count  # not over
        self.seen: set[Outcome] = set()  # of those that are over
        self.unjudged: set[int] = set()  # they wait for the items that they follow
        self.active = 0  # open or under way
        self._ready: list[int] = []  # they wait only for room under the limit

    def count(self, outcome: Outcome) -> None:
        self.left -= 1
        self.seen.add(outcome)

    def line_up(self, index: int) -> None:
        heapq.heappush(self._ready, index)

    def let_in(self) -> Iterator[int]:
        """Take the first of the ready items, as many as the limit has room for."""
        while self._ready and (self.mapped.limit is None or self.active < self.mapped.limit):
            self.active += 1
            yield heapq.heappop(self._ready)

    @property
    def shown(self) -> set[Outcome]:
        """What later steps count. Success does not count until the step's writes are recorded."""
        return self.seen - {Outcome.SUCCEEDED} if self.mapped.gathers else self.seen


def note_success(progress: StepProgress, step: Step | None, result: Result, now: float) -> None:
    """Record an attempt that ran to its end. One that only listed items does not end its step."""
    if result.items is not None:
        progress.items, progress.parts, progress.listed = result.items, result.parts, now
        progress.continues = True
        return
    progress.outcome, progress.value, progress.skips = result.outcome, result.value, result.skips
    if step is not None and not step.mapped:  # a reload may have unmapped it since
        progress.items, progress.parts = None, ()


def note_length(run: Run, step: Step, now: float) -> None:
    """A mapped step takes as long as all of its items. Call it when an attempt has ended."""
    whole = run.steps[step.base]
    if whole.outcome is Outcome.SUCCEEDED and whole.listed is not None:
        whole.seconds = max(now - whole.listed, 0.0)
