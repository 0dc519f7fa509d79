import pytest

import headwater as hw
from headwater.define.loading import collect
from headwater.ledger import Holder, Ledger
from headwater.model.commands import NewUpdate, RecordUpdates, Trigger
from headwater.plan.control.steering import Steering
from headwater.simulate.world import World
from tests.support.simulated import job


def test_a_command_that_breaks_the_planner_is_refused_and_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(Steering, "trigger", lambda self, command: 1 / 0)
    graph = collect([job("a", "x", schedule="manual")]).graph
    with Ledger.throwaway() as ledger:

        def serve(commands):
            writer = ledger.lock(Holder.here("test"))
            try:
                scheduler = World(writer, graph, 0.0, 1, None).scheduler
                rows.extend(ledger.send(commands))
                scheduler.nudge()
                scheduler.run(lambda: True)
            finally:
                writer.release()

        rows = []
        update = RecordUpdates((NewUpdate("x"),))
        with pytest.raises(hw.HeadwaterError, match="fault of its own"):
            serve([update, Trigger("a")])
        serve([update])
        replies = ledger.replies(rows, 0)
        assert [replies[row].error is None for row in rows] == [True, False, True]
        assert len(ledger.updates("x")) == 2
