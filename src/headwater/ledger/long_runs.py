"""The steps of a long live run, which are stored apart from it, a row each.

Storing the whole run again after each step would cost the square of its length. The rows are
written in the transaction that stores the run, and go once it has ended and is stored whole.
They lie among the facts, under a kind of their own.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from itertools import islice
from typing import Any

from msgspec.structs import replace

from headwater.ledger import codec
from headwater.ledger.schema import facts
from headwater.ledger.statements import (
    Statement,
    Values,
    upsert,
)
from headwater.model.flow import is_item
from headwater.model.records import Run, StepProgress
from headwater.model.storage import Changes

MOST_STEPS_INLINE = 16

IS_STEP = "kind = 'step'"
IS_FACT = "kind <> 'step'"
_APART = ',"apart":true}'  # ends the body of a run whose steps are in rows
_Row = tuple[int, int, str, StepProgress]  # the run, the step's place in it, and its name
_ROW = codec.Decoder[_Row](_Row)
_OF_RUN = f"{IS_STEP} AND subject > :low AND subject < :high"
_PUT = upsert(facts, "body")
_DROP = Statement(f"DELETE FROM facts WHERE {_OF_RUN}")
# One statement sees one moment, so the run cannot end between the reading of it and of its steps.
_WHOLE = Statement(
    f"SELECT 0, body FROM runs WHERE id = :id UNION ALL SELECT 1, body FROM facts WHERE {_OF_RUN}"
)


def _subjects(run: int) -> dict[str, str]:
    return {"low": f"{run}:", "high": f"{run};"}  # ";" comes directly after ":"


def body(run: Run) -> str:
    if len(run.steps) > MOST_STEPS_INLINE and run.live:
        return codec.encode(replace(run, steps={}))[:-1] + _APART
    return codec.encode(run)


def joined(run_rows: list[Any], step_rows: list[Any]) -> list[Run]:
    """Put together runs and steps that were read as of one moment."""
    found = {run.id: run for run in codec.RUN.all(run_rows)}
    for id, _, name, progress in sorted(_ROW.all(step_rows), key=lambda row: row[:2]):
        found[id].steps[name] = progress
    return list(found.values())


def read(rows: Iterable[Any], query: Callable[..., list[Any]]) -> list[Run]:
    """Decode runs, and fetch the steps of those that have them apart."""
    found = []
    for (stored,) in rows:
        run = codec.RUN.one(stored)
        if stored.endswith(_APART):
            parts = query(_WHOLE, id=run.id, **_subjects(run.id))
            found += joined(*([row[1:] for row in parts if row[0] == n] for n in (0, 1)))
        else:
            found.append(run)
    return found


class _Stored:
    """What has been written of one run.

    A run only gains steps, at its end, and a step that is over never changes. So only new steps
    and those that are not over need a look. Thousands of items may be waiting at once, so one of
    those gets a look only if the changes name it.
    """

    def __init__(self) -> None:
        self.count = 0
        self.unfinished: dict[str, tuple[int, StepProgress]] = {}
        self.unfinished_items: dict[str, int] = {}

    def take_changes(self, run: Run, named: Iterable[str]) -> list[_Row]:
        steps = run.steps
        changed = [(at, name) for name, (at, was) in self.unfinished.items() if steps[name] != was]
        items = self.unfinished_items
        changed += ((items[name], name) for name in named if name in items)
        newest_first = list(islice(reversed(steps), len(steps) - self.count))
        changed += enumerate(reversed(newest_first), self.count)
        self.count = len(steps)
        for place, name in changed:
            if steps[name].outcome is not None:
                self.unfinished.pop(name, None)
                items.pop(name, None)
            elif is_item(run, name):
                items[name] = place
            else:
                self.unfinished[name] = place, copy(steps[name])
        return [(run.id, place, name, steps[name]) for place, name in changed]


class StepRows:
    """A writer's memory of the rows. Of a run that it does not know, it writes them all."""

    def __init__(self) -> None:
        self._runs: dict[int, _Stored] = {}

    def work_for(self, changes: Changes) -> list[tuple[Statement, Sequence[Values]]]:
        if not (long := [run for run in changes.runs if len(run.steps) > MOST_STEPS_INLINE]):
            return []
        put: list[Values] = []
        dropped: list[Values] = []
        named: defaultdict[int, set[str]] = defaultdict(set)
        for id, name in [*changes.steps, *((a.run, a.step) for a in changes.attempts)]:
            named[id].add(name)
        for run in long:
            if run.live:
                stored = self._runs.setdefault(run.id, _Stored())
                put += (
                    {"kind": "step", "subject": f"{row[0]}:{row[1]}", "body": codec.encode(row)}
                    for row in stored.take_changes(run, named[run.id])
                )
            else:
                self._runs.pop(run.id, None)
                dropped.append(_subjects(run.id))
        return [(each, rows) for each, rows in ((_PUT, put), (_DROP, dropped)) if rows]

    def forget(self) -> None:
        """Call it when the work that was last given may not have been stored."""
        self._runs.clear()
