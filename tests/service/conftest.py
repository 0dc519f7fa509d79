"""A service over the real scheduler and ledger, on a virtual clock."""

from contextlib import ExitStack

import pytest

from headwater.define.loading import collect
from headwater.ledger import Holder, Ledger
from headwater.model.records import Failure, Outcome
from headwater.model.times import parse_time
from headwater.model.work import Result
from headwater.plan.memory.durations import expected_seconds
from headwater.service import Service
from headwater.simulate.pretending import pretend, step_of
from headwater.simulate.world import World
from tests.support.postgres import postgres, postgres_url  # noqa: F401

START = parse_time("2026-03-10T00:00:00Z")


class Bench:
    """Steps take their expected duration and succeed, but for those named in `failing`."""

    def __init__(self, ledger, writer, objects, store):
        self.ledger = ledger
        self.failing = set()
        self._store = store
        self._definitions = collect(objects)
        self.world = World(writer, self._definitions.graph, START, 2, self._perform)
        self.service = self.another_service()

    def another_service(self, **options):
        options = {"deliver": self.world.apply, "clock": lambda: self.world.now, **options}
        return Service(self.ledger, self._store, **options)

    def advance(self, seconds):
        self.world.run_until(self.world.now + seconds)
        self.service = self.another_service()

    def reload(self, objects):
        self._definitions = collect(objects)
        self.world.load(self._definitions.graph)

    def _perform(self, assignment):
        topology = self._definitions.topology
        result = pretend(topology, assignment)
        if assignment.step in self.failing:
            failure = Failure("error", "ValueError: no rows", "Traceback")
            result = Result(assignment.attempt, Outcome.FAILED, failure=failure)
        return result, expected_seconds(step_of(topology, assignment))


@pytest.fixture
def bench(tmp_path):
    with ExitStack() as stack:

        def make(*objects):
            ledger = stack.enter_context(Ledger.open(f"sqlite:///{tmp_path / 'ledger.db'}"))
            writer = ledger.lock(Holder.here("serve"))
            stack.callback(writer.release)
            return Bench(ledger, writer, objects, str(tmp_path / "store"))

        yield make
