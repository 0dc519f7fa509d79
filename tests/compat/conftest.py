import contextlib

import pytest

import headwater as hw
from tests.define.conftest import folder
from tests.support.project import project

__all__ = ["folder", "project"]


@pytest.fixture
def simulate(folder):
    """Simulate a file as it would be written for the other tool."""
    with contextlib.ExitStack() as stack:

        def start(source, header="", at="2026-03-05T12:00:30Z", **options):
            path = folder.write("theirs.py", source, header)
            return stack.enter_context(hw.Simulation(path, start=at, **options))

        yield start
