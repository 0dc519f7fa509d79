"""A copy of the planner's state stands alone, and so do the rows that a state was made from."""

from copy import deepcopy

import msgspec
import pytest

from headwater.ledger import Ledger
from headwater.model.facts import Worker, Workforce
from headwater.model.records import Outcome
from headwater.model.topology import Topology
from headwater.model.work import Result
from headwater.plan import Planner
from tests.faults.harness import Harness


def moments(seed):
    """Yield the fault simulation in the middle of its work, again and again."""
    with Ledger.throwaway() as ledger:
        harness = Harness(seed, ledger)
        harness.faulty = True
        try:
            for turn in range(24):
                harness.disturb()
                harness.advance(harness.random.choice([0, 3, 20, 200]))
                if turn % 4 == 3:
                    yield harness
        finally:
            harness.writer.release()


def contents(thing):
    """All that an object holds, as plain data."""
    if isinstance(thing, msgspec.Struct):
        return repr(thing)
    if isinstance(thing, dict):
        return {key: contents(value) for key, value in thing.items()}
    if hasattr(thing, "__slots__"):
        return {name: contents(getattr(thing, name)) for name in thing.__slots__}
    if hasattr(thing, "__dict__"):
        return contents(vars(thing))
    return deepcopy(thing)


def held_by(state):
    others = ("archive", "_followers", "capacity_of")  # the ledger's, the parts', and a cache
    return contents({name: value for name, value in vars(state).items() if name not in others})


def play_on(planner, graph):
    """Finish all that runs, for a while, and return what was started."""
    planner.load(Topology(graph))
    planner.staff(Workforce((Worker("w", 4),)))
    started = []
    for _ in range(12):
        planner.set_time(planner.state.now + 100)
        for attempt in list(planner.state.attempts):
            planner.parts.runs.finish(Result(attempt, Outcome.SUCCEEDED))
        started += [(run.job, run.key) for run, _ in planner.decide(0.0)[0]]
    return started


@pytest.mark.parametrize("seed", range(8))
def test_a_copy_equals_its_state_and_is_played_on_without_touching_it(seed):
    started = []
    for harness in moments(seed):
        snapshot, archive = harness.ledger.snapshot(), harness.ledger.archive
        stored = repr(snapshot)
        original, other = (Planner(snapshot, archive, harness.now + 500) for _ in range(2))
        original.load(Topology(harness.graph))  # which leaves changes that are not committed
        before = held_by(original.state)
        other.state = original.state.copy()
        assert held_by(other.state) == before
        started += (by_copy := play_on(other, harness.graph))
        assert held_by(original.state) == before
        assert play_on(original, harness.graph) == by_copy
        assert held_by(original.state) == held_by(other.state)
        assert repr(snapshot) == stored
    assert started
