"""Looking changes nothing: not the rows given, and not the answer to the next question."""

from contextlib import suppress
from random import Random

import pytest

import headwater as hw
from headwater.define.loading import collect
from headwater.model.commands import Backfill
from headwater.plan import Outlook
from tests.faults.test_any_use import act, random_definitions
from tests.faults.test_copies import contents
from tests.support.effort import effort


class Lending:
    """An archive that hands out the same rows each time, and remembers how they were."""

    def __init__(self, archive):
        self._archive, self._lent = archive, {}

    def __getattr__(self, name):
        def lend(*args):
            if (call := (name, repr(args))) not in self._lent:
                rows = getattr(self._archive, name)(*args)
                self._lent[call] = rows, repr(rows)
            return self._lent[call][0]

        return lend

    def changed(self):
        return [was for rows, was in self._lent.values() if repr(rows) != was]


def rows_of(state):
    """What the state holds, leaving out the rows that it has merely fetched."""
    pending = {place: book.pending for place, book in state._books.items() if book.pending}
    unsaved = {name: getattr(state, name) for name in ("_slots", "_runs", "_requests", "_facts")}
    return contents(
        {"edition": state.edition, "pending": pending, "runs": state.runs, **unsaved}
        | {"requests": state.requests, "counters": state.counters, "changes": state.changes}
    )


def ask_everything(outlook, snapshot, topology):
    answers = [outlook.why(status.name) for status in outlook.statuses()]
    answers += [outlook.waiting(run.id) for run in snapshot.runs]
    answers.append(outlook.upcoming(10))
    for name in topology.jobs:
        with suppress(hw.UsageError):
            answers += [outlook.why(name, key) for key, _ in outlook.grid(name, newest=2) if key]
        with suppress(hw.UsageError):
            answers.append(outlook.preview(Backfill((name,)), 2))
        with suppress(hw.UsageError):
            answers.append(outlook.preview_carry(name))
    return answers


@pytest.mark.parametrize("seed", range(effort(2, 10)))
def test_questions_write_nothing_and_leave_their_rows_as_they_were(seed):
    random = Random(seed)
    with hw.Simulation(random_definitions(random), start="2026-03-08T03:00:00Z", workers=2) as sim:
        for turn in range(24):
            sim.advance(random.choice(["0s", "20s", "2m", "20m"]))
            act(random, sim)  # which the scheduler has recorded, and has yet to act on
            if turn % 4:
                continue
            # The ledger may be older than the definitions and the clock of those who read it.
            topology = sim._definitions.topology
            if random.random() < 0.3:
                topology = collect(random_definitions(random)).topology
            now = sim._world.now + random.choice([0, 0, 7200])
            snapshot, archive = sim._ledger.snapshot(), Lending(sim._ledger.archive)
            given = repr(snapshot)
            outlook = Outlook(topology, snapshot, archive, now, effort=100)
            before, statuses = rows_of(outlook._state), outlook.statuses()
            answers = ask_everything(outlook, snapshot, topology)
            assert rows_of(outlook._state) == before
            assert outlook.statuses() == statuses
            assert ask_everything(outlook, snapshot, topology) == answers
            assert (repr(snapshot), archive.changed()) == (given, [])
