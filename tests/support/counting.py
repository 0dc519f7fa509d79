"""Cost measured in Python calls, which is the same on a busy machine as on an idle one."""

import sys


def calls(function, *args):
    """Return how many Python functions are entered, or generators resumed, on this thread."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += event == "call"

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        function(*args)
    finally:
        sys.setprofile(before)
    return count


def growth(shape, size):
    """How many times as much `shape` costs at ten times the size, without its fixed cost."""
    shape(2)  # imports and caches
    fixed, small, large = (calls(shape, each) for each in (2, size + 2, 10 * size + 2))
    return (large - fixed) / (small - fixed)
