"""`make test` has to be quick, so the costliest cases and further seeds are left to `make soak`."""

import os


def effort(usual, soaking):
    return soaking if os.environ.get("SOAK") else usual
