"""A worker has no terminal, so `breakpoint()` there says where it does work."""

import os
import sys

from headwater.define.outputs import FinalError
from headwater.model.errors import HeadwaterError
from headwater.model.work import Assignment


class _NoTerminal(FinalError, HeadwaterError):
    """Another attempt would stop at the same line."""


class Breakpoints:
    def __init__(self) -> None:
        self.assignment: Assignment | None = None
        # Whoever has chosen a remote debugger, or none, keeps that.
        if sys.breakpointhook is sys.__breakpointhook__ and not os.environ.get("PYTHONBREAKPOINT"):
            sys.breakpointhook = self._refuse

    def _refuse(self, *args: object, **kwargs: object) -> None:
        run = self.assignment.run if self.assignment else "ID"
        raise _NoTerminal(
            "breakpoint() needs a terminal, and a worker has none. To stop there, on the same "
            f"inputs: headwater runs debug {run}"
        )
