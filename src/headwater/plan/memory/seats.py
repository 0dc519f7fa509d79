"""The members of a batch take one place together under each limit.

Limits count runs and attempts. A *rider* is a member beyond the first of its batch under one limit,
and is taken off that count.
"""

from collections import Counter
from collections.abc import Iterable

from headwater.model.records import Attempt, Run

Gate = str | int  # the name of a job, or the id of a request


class Seats:
    def __init__(self, runs: Iterable[Run] = (), attempts: Iterable[Attempt] = ()) -> None:
        #: The attempts under way in each batch, in the order in which they began.
        self.batches: dict[int, dict[int, None]] = {}
        self.riding_attempts = 0
        self.riding_runs: Counter[Gate] = Counter()
        self._batch_of: dict[int, int] = {}  # by live run
        self._members: dict[tuple[int, Gate], int] = {}
        for run in runs:
            self.note_run(run)
        for attempt in attempts:
            self.note_attempt(attempt)

    def note_run(self, run: Run) -> None:
        """A run that waits for a retry stays with its batch, whose members will go again as one."""
        before, batch = self._batch_of.get(run.id, 0), run.batch if run.live else 0
        if before == batch:
            return
        if before:
            del self._batch_of[run.id]
            self._count(before, run, -1)
        if batch:
            self._batch_of[run.id] = batch
            self._count(batch, run, 1)

    def note_attempt(self, attempt: Attempt) -> None:
        if attempt.batch is None:
            return
        members = self.batches.setdefault(attempt.batch.id, {})
        before = max(len(members) - 1, 0)
        if attempt.outcome is None:
            members[attempt.id] = None
        else:
            members.pop(attempt.id, None)
        self.riding_attempts += max(len(members) - 1, 0) - before
        if not members:
            del self.batches[attempt.batch.id]

    def _count(self, batch: int, run: Run, change: int) -> None:
        for gate in (run.job,) if run.request is None else (run.job, run.request):
            before = self._members.pop((batch, gate), 0)
            if after := before + change:
                self._members[batch, gate] = after
            if before and after:
                self.riding_runs[gate] += change
                if not self.riding_runs[gate]:
                    del self.riding_runs[gate]
