"""Whole layered graphs, judged from run times alone by the benchmark's own code."""

import pytest

from benchmarks.layered import Node, late_seconds, layered, lower_bound, targets
from benchmarks.least_work import simulate
from tests.support.effort import effort

HALF_A_DAY = 43200
OVERLOAD = {"workers": 2, "variation": 0.3, "seconds": 4 * 3600, "warm_up_seconds": 2 * 3600}


def test_the_judge_counts_late_time():
    nodes = {"a": Node([], 1, None), "t": Node(["a"], 1, 10)}
    runs = {"a": [(0, 1), (12, 13)], "t": [(1, 2), (13, 14)]}
    assert late_seconds(nodes, runs, 5, 25) == {"t": 4 + 3}
    assert lower_bound(nodes) == 2 / 8


def test_work_is_near_the_lower_bound_and_never_late():
    nodes = layered(1)
    work, late = simulate(nodes, workers=200, seconds=HALF_A_DAY)
    assert 1 <= work / lower_bound(nodes) <= 1.18
    assert set(late.values()) == {0}


# In the graph of seed 3, looser targets also pull the urgent one.
@pytest.mark.parametrize(
    ("seed", "most", "least_without"), [*effort([], [(1, 0.001, 0.001)]), (3, 0.005, 0.1)]
)
def test_under_overload_the_highest_priority_holds(seed, most, least_without):
    nodes = layered(seed)
    urgent = min(targets(nodes), key=lambda name: nodes[name].lag_seconds)
    if effort(False, True):  # the soak also shows that it is the priority which does it
        assert simulate(nodes, **OVERLOAD)[1][urgent] > least_without
    nodes[urgent] = nodes[urgent]._replace(priority=1)
    _, late = simulate(nodes, **OVERLOAD)
    assert late[urgent] < most
    assert max(late.values()) > least_without, "the workers are not overloaded"
