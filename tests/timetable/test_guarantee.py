"""On random shapes that the guarantee covers, no target is late and explanations come true."""

import pytest

from tests.timetable.driver import play
from tests.timetable.judge import faults, promises, summary
from tests.timetable.shapes import scenario

SEEDS, BATCH = 200, 20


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
