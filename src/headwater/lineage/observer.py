"""Watch one attempt at a time, and say what it showed."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, Self, get_args

from headwater.lineage import audit, hooks, scope
from headwater.lineage.capture import Capture
from headwater.lineage.catalog import Catalog
from headwater.lineage.findings import Declared, judge
from headwater.model.errors import UsageError
from headwater.model.graph import Asset, LineageMode
from headwater.model.lineage import Observation
from headwater.model.records import Failure
from headwater.model.topology import Topology
from headwater.model.work import Assignment

_MODES: dict[str, LineageMode] = {mode: mode for mode in get_args(LineageMode)}


def default_mode() -> LineageMode:
    """Return the mode of steps that set none."""
    text = os.environ.get("HEADWATER_LINEAGE", "").strip()
    if (mode := _MODES.get(text.lower() or "warn")) is None:
        raise UsageError(f"HEADWATER_LINEAGE is {text!r}. Set it to warn, strict or off.")
    return mode


def install() -> None:
    """Patch each library as it is imported. Names taken from one before this escape the patch."""
    if default_mode() != "off":  # else the first step with a mode of its own does it
        hooks.install()


class Observer:
    """`ignore` holds the locations of Headwater's own files."""

    def __init__(self, topology: Topology, ignore: Sequence[str]) -> None:
        self._topology = topology
        self._ignore = ignore
        self._catalog = Catalog(topology, ignore)
        self._default = default_mode()
        self._declared: defaultdict[str, dict[str, Declared]] = defaultdict(dict)
        self._kept: set[str] = set()

    def recognise(self, others: Callable[[], Sequence[Asset]]) -> None:
        """Know the assets of all projects too. They are listed only if a step touches something."""
        self._catalog = Catalog(self._topology, self._ignore, others)

    def watch(self, assignment: Assignment) -> "Watching":
        steps = self._declared[assignment.job]
        if (declared := steps.get(assignment.step)) is None:
            declared = steps[assignment.step] = Declared(
                self._topology, assignment.job, assignment.step, self._kept
            )
        return Watching(self._catalog, declared, assignment, declared.step.lineage or self._default)


class Watching:
    """A context manager around the call of a step's function."""

    def __init__(
        self, catalog: Catalog, declared: Declared, assignment: Assignment, mode: LineageMode
    ) -> None:
        self._declared = declared
        self._assignment = assignment
        self._mode = mode
        self._capture = Capture(catalog, declared.known, declared.step.location)

    def __enter__(self) -> Self:
        if self._mode != "off":
            hooks.install()
            audit.install()
            self._token = scope.enter(self._capture)
        return self

    def __exit__(self, *_: object) -> None:
        if self._mode != "off":
            scope.leave(self._capture, self._token)

    @property
    def is_strict(self) -> bool:
        return self._mode == "strict"

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Take no note of what this thread does meanwhile."""
        scope.reporting.now = True
        try:
            yield
        finally:
            scope.reporting.now = False

    def record(
        self, kind: Literal["read", "write"], name_or_uri: str, partition: str | None = None
    ) -> None:
        """Take the job's own word for a read or a write."""
        if self._mode != "off":
            scope.report_to(self._capture, Capture.named, kind, name_or_uri, partition)

    def observation(self, succeeded: bool) -> Observation | None:
        """Return what the attempt showed, or None if what the last one showed should stand.

        An attempt that failed or skipped may have stopped early: it adds findings and clears none.
        """
        if self._mode == "off":
            return None
        observation = judge(self._declared, self._assignment, self._capture, complete=succeeded)
        return observation if succeeded or observation.findings else None

    def violation(self, observation: Observation | None) -> Failure | None:
        """Return why strict mode fails the attempt.

        Only a missing declaration does: the other findings cost work, and leave the data right.
        """
        if self._mode != "strict" or observation is None:
            return None
        lines = [
            f"{finding.location}: {finding.message} {finding.fix}"
            for finding in observation.findings
            if finding.kind in ("undeclared_read", "undeclared_write")
        ]
        return Failure("lineage", f"Strict lineage: {' '.join(lines)}") if lines else None
