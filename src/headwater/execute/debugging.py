"""Run one assignment in a person's terminal, under pdb. It reads the real store and writes none."""

import bdb
import os
import pdb
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from types import TracebackType

from msgspec import json

from headwater.define.definitions import Definitions
from headwater.define.invoke import Resources
from headwater.define.location import is_machinery
from headwater.execute import worker
from headwater.execute.attempt import Runner
from headwater.execute.lazy import Snapshots
from headwater.execute.logs import read_log
from headwater.execute.store import Store
from headwater.model.errors import HeadwaterError
from headwater.model.graph import Origin
from headwater.model.reasons import label
from headwater.model.records import Outcome, Value
from headwater.model.work import Assignment, Result
from headwater.project.loading import load

_ENDINGS = {
    Outcome.CANCELLED: "was stopped",
    Outcome.SKIPPED: "was skipped",
    Outcome.WAITING: "asked to wait, and would run again later",
}


class _Scratch(Store):
    """Values are written to a folder that goes away, so that storing and checks are tried too."""

    def __init__(self, folder: str, real_url: str) -> None:
        super().__init__(folder)
        self._real = Store(real_url)
        self._made: set[Value | None] = set()

    def put(self, attempt: int, value: object, snapshots: Snapshots | None = None) -> Value | None:
        self._made.add(made := super().put(attempt, value, snapshots))
        return made

    def get(self, value: Value) -> object:
        return super().get(value) if value in self._made else self._real.get(value)


class _Debugger(Runner):
    def failed(self, assignment: Assignment, error: BaseException) -> Result:
        """Open the debugger where it raised, while its resources are still open."""
        if isinstance(error, bdb.BdbQuit):
            return Result(assignment.attempt, Outcome.CANCELLED)
        result = super().failed(assignment, error)
        if (failure := result.failure) is None:
            return result
        sys.stdout.flush()
        print((failure.traceback or failure.message).rstrip(), file=sys.stderr)
        if trace := _without_ours(error.__traceback__):
            print("This is pdb: p NAME prints a value, u goes up a frame, q ends.", file=sys.stderr)
            pdb.post_mortem(trace)
        return result


def _without_ours(trace: TracebackType | None) -> TracebackType | None:
    """Cut the frames of Headwater and Python off both ends, so that pdb starts in other code."""
    theirs = []
    while trace:
        if not is_machinery(trace.tb_frame.f_code.co_filename):
            theirs.append(trace)
        trace = trace.tb_next
    if not theirs:
        return None
    theirs[-1].tb_next = None
    return theirs[0]


def debug(definitions: Definitions, assignment: Assignment, store_url: str) -> bool:
    """Say how it ended, and return whether it passed."""
    worker.keep_logging()
    reported: list[Result] = []
    with (
        tempfile.TemporaryDirectory("-headwater") as folder,
        closing(Resources(definitions)) as resources,
    ):
        store = _Scratch(folder, store_url)
        runner = _Debugger(definitions, store, resources, None)
        last = runner.run(assignment, lambda partial: reported.extend(partial.results))
        for member in assignment.members if len(assignment.members) == 1 else ():
            print(read_log(store, member.run, member.attempt, 0)[0], end="")
    passed = True
    for result in (*reported, last):
        passed &= result.outcome not in (Outcome.FAILED, Outcome.CANCELLED)
        for output in result.outputs:
            for verdict in (each for each in output.verdicts if not each.passed):
                passed &= not verdict.blocks
                print(f"{label(output.asset, output.key)} fails the check {verdict}.")
    ending = _ENDINGS.get(last.outcome, "succeeded" if passed else "failed")
    print(f"The step {ending}. Nothing was recorded.")
    return passed


def main(path: str) -> int:
    """For a project of a workspace, which has a Python and an environment of its own."""
    origin, assignment, store_url = json.decode(
        Path(path).read_bytes(), type=tuple[Origin, Assignment, str]
    )
    os.chdir(origin.directory)
    try:
        return int(not debug(load(origin), assignment, store_url))
    except HeadwaterError as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
