"""On random shapes that the guarantee covers, no target is late and explanations come true."""

import pytest

from tests.support.effort import effort
from tests.timetable.driver import play
from tests.timetable.judge import faults, promises, summary
from tests.timetable.shapes import scenario

SEEDS, BATCH = effort(20, 200), 10


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_targets_are_met_and_explanations_come_true(first):
    failed, checked = [], 0
    for seed in range(first, first + BATCH):
        made = scenario(seed)
        history = play(made)
        checked += len(list(promises(made, history)))
        if found := faults(made, history):
            failed.append(f"{seed} [{made.label}] {summary(found)}")
    assert not failed, "\n".join(["See: python -m tests.timetable.soak --show SEED", *failed])
    assert checked >= 3 * BATCH, "`why` must not pass by naming no next run"


RARE_CASES = {
    660: "after an outage, the next pull is due before the late one has ended",
    874: "an overdue pull delays another that could share its runs",
    907: "news for an eager parent comes just before a pull",
    952: "a crowded pool fits only in the order of the deadlines",
    1113: "news for eager partitions comes just before a pull",
    1730: "several hours fall due during a failure",
    1751: "a tick pulls its upstream just before a deadline",
    1866: "news for an eager parent would take the only worker",
    2044: "two pulls with different thresholds ask for what is one run",
    2204: "a small pull takes a slot that another target needs with newer data",
    2316: "a tick asks again for a source that is running",
    2532: "a small pull is ready for a slot while a larger one still waits for a parent",
    2612: "the partitions of a target share runs, and are pulled one after the other",
    2654: "an eager job is ready just as a pull starts its other parent",
    3851: "a partition that was pulled early would take the room of one that is due sooner",
    3943: "a pull that has been made is owed a head start that it can no longer get",
    4176: "with no limits, a small pull takes a slot that a pull under way is about to need",
    4414: "a pull is made early to share runs, and must then take their threshold",
}


@pytest.mark.parametrize("seed", RARE_CASES)
def test_targets_are_met_in_rare_cases(seed):
    made = scenario(seed)
    assert faults(made, play(made, ask=False)) == [], RARE_CASES[seed]


CASES_WITH_CALLS = {
    1: "eager followers would lengthen the call of a target",
    6: "partitions share calls under `max_active_runs`",
    28: "a `due_by` would pass over old changes, as another target has just taken its source",
    36: "pulls with later deadlines are ready to join a call that has no time for them",
}


@pytest.mark.parametrize("seed", CASES_WITH_CALLS)
def test_targets_over_calls_are_met_and_explanations_come_true(seed):
    made = scenario(seed, calls=True)
    assert faults(made, play(made)) == [], CASES_WITH_CALLS[seed]
